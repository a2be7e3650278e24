//! One socket and the replies read from it.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Reply, Requests};

/// Sixteen pages fit, so one read takes a whole batch.
const READ_BYTES: usize = 128 * 1024;
const BULK_BATCH_BYTES: usize = 256 * 1024;
const CALL_LIMIT: Duration = Duration::from_secs(60);

pub struct Connection {
    socket: TcpStream,
    received: Vec<u8>,
    consumed: usize,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, received: Vec::new(), consumed: 0 })
    }

    /// Sends and empties `requests`. It reads meanwhile, since a server may stop reading until its
    /// replies are taken.
    pub async fn send(&mut self, requests: &mut Requests) -> Result<()> {
        let mut unsent = requests.bytes.as_slice();
        while !unsent.is_empty() {
            match self.socket.try_write(unsent) {
                Ok(written) => unsent = &unsent[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.await_room().await?,
                Err(error) => return Err(error.into()),
            }
        }
        requests.bytes.clear();
        Ok(())
    }

    pub async fn reply(&mut self) -> Result<Reply<'_>> {
        loop {
            let start = self.consumed;
            if let Some(length) = Reply::length(&self.received[start..])? {
                self.consumed += length;
                return Ok(Reply::new(&self.received[start..self.consumed]));
            }
            self.make_room();
            let read = self.socket.read_buf(&mut self.received).await?;
            ensure!(read > 0, "the server closed the connection");
        }
    }

    /// One command and its reply.
    pub async fn call(&mut self, words: &[&str]) -> Result<Reply<'_>> {
        let mut requests = Requests::default();
        requests.command(&words.iter().map(|word| word.as_bytes()).collect::<Vec<&[u8]>>());
        self.send(&mut requests).await?;
        let reply = timeout(CALL_LIMIT, self.reply()).await.unwrap_or_else(|late| Err(late.into()));
        reply.with_context(|| format!("{} failed", words.join(" ")))
    }

    pub async fn info(&mut self) -> Result<Info> {
        Ok(Info(self.call(&["INFO"]).await?.text()?.to_owned()))
    }

    /// Checks that the server is ready, and that no other process took its port.
    pub async fn expect_loaded(&mut self, pid: u32) -> Result<()> {
        let info = self.info().await?;
        info.expect("process_id", pid.into())?;
        info.expect("loading", 0)
    }

    /// Sends one command for each item, encoding the next batch while the server runs the last.
    pub async fn bulk<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        mut encode: impl FnMut(T, &mut Requests),
    ) -> Result<()> {
        let mut items = items.fuse();
        let mut requests = Requests::default();
        let mut unanswered: usize = 0;
        loop {
            let mut batch: usize = 0;
            while requests.size_bytes() < BULK_BATCH_BYTES {
                let Some(item) = items.next() else { break };
                encode(item, &mut requests);
                batch += 1;
            }
            self.send(&mut requests).await?;
            for _ in 0..unanswered {
                self.reply().await?;
            }
            if batch == 0 {
                return Ok(());
            }
            unanswered = batch;
        }
    }

    async fn await_room(&mut self) -> Result<()> {
        if self.socket.ready(Interest::READABLE | Interest::WRITABLE).await?.is_readable() {
            self.make_room();
            match self.socket.try_read_buf(&mut self.received) {
                Ok(read) => ensure!(read > 0, "the server closed the connection"),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn make_room(&mut self) {
        self.received.drain(..self.consumed);
        self.consumed = 0;
        self.received.reserve(READ_BYTES);
    }
}

/// The reply to `INFO`.
pub struct Info(String);

impl Info {
    pub fn text(&self, field: &str) -> Result<&str> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.with_context(|| format!("INFO has no {field}"))
    }

    pub fn number(&self, field: &str) -> Result<u64> {
        self.text(field)?.parse().with_context(|| format!("{field} in INFO is not a number"))
    }

    pub fn expect(&self, field: &str, expected: u64) -> Result<()> {
        let value = self.number(field)?;
        ensure!(value == expected, "INFO has {field}:{value}, not {expected}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    /// An echo is a valid server, since a command is also a valid reply. It reads no more while it
    /// cannot write.
    async fn connect_to_echo() -> Connection {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            let (mut reader, mut writer) = listener.accept().await?.0.into_split();
            tokio::io::copy(&mut reader, &mut writer).await
        });
        Connection::open(address).await.unwrap()
    }

    #[tokio::test]
    async fn a_pipeline_larger_than_the_socket_buffers_does_not_deadlock() {
        let mut connection = connect_to_echo().await;
        let mut requests = Requests::default();
        for number in 0..4000 {
            requests.begin(2).number(number).word(&[b'x'; 8000]);
        }
        connection.send(&mut requests).await.unwrap();
        for number in 0..4000 {
            let mut reply = connection.reply().await.unwrap();
            reply.array_of(2).unwrap();
            assert_eq!(reply.number().unwrap(), number);
        }
    }

    #[tokio::test]
    async fn a_bulk_load_reads_every_reply() {
        let mut connection = connect_to_echo().await;
        let encode = |_, requests: &mut Requests| requests.command(&[&[b'x'; 1000]]);
        connection.bulk(0..1000, encode).await.unwrap();
        assert_eq!(connection.call(&["end"]).await.unwrap().rest(), b"*1\r\n$3\r\nend\r\n");
    }

    #[test]
    fn info_fields_match_by_their_whole_name() {
        let info = Info("# Server\r\nloading_total:7\r\nloading:0\r\n".to_owned());
        assert_eq!(info.number("loading").unwrap(), 0);
        assert!(info.expect("loading", 1).is_err());
        assert!(info.number("load").is_err());
    }
}
