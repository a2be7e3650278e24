//! A blocking, pipelined connection that frames replies without parsing them.
//!
//! The client library would pipeline at a depth of its own choosing, and would spend more on
//! decoding a page than the server does on making it.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Result, ensure};
use roostdb_protocol::resp::{Framer, Request, Value};

const STALL_LIMIT: Duration = Duration::from_secs(60);
const READ_BYTES: usize = 128 * 1024;

pub struct Connection {
    stream: TcpStream,
    requests: Vec<u8>,
    replies: Vec<u8>,
    /// The requests that the server gave up on, as it does when it is starved of CPU.
    pub timed_out: usize,
}

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(STALL_LIMIT))?;
        stream.set_write_timeout(Some(STALL_LIMIT))?;
        Ok(Self { stream, requests: Vec::new(), replies: vec![0; READ_BYTES], timed_out: 0 })
    }

    /// Sends the requests at once and returns their replies. Any error but a timeout fails them.
    pub fn exchange(&mut self, batch: &[Request]) -> Result<&[u8]> {
        self.requests.clear();
        batch.iter().for_each(|request| request.write_to(&mut self.requests));
        self.stream.write_all(&self.requests)?;
        let (mut framer, mut start, mut end, mut awaited) = (Framer::default(), 0, 0, batch.len());
        while awaited > 0 {
            if let Some(length) = framer.frame(&self.replies[start..end])? {
                let reply = &self.replies[start..start + length];
                let is_late = reply.starts_with(b"-UNKNOWN") || reply.starts_with(b"-TRYAGAIN");
                self.timed_out += usize::from(is_late);
                ensure!(
                    is_late || reply[0] != b'-',
                    "{}",
                    String::from_utf8_lossy(&reply[1..]).trim_end()
                );
                (start, awaited) = (start + length, awaited - 1);
                continue;
            }
            if end == self.replies.len() {
                self.replies.resize(end + READ_BYTES, 0);
            }
            let read = self.stream.read(&mut self.replies[end..])?;
            ensure!(read > 0, "the server closed the connection");
            end += read;
        }
        Ok(&self.replies[..end])
    }

    pub fn ask(&mut self, words: &[&str]) -> Result<Value<'_>> {
        let reply = self.exchange(&[Request::new(words)])?;
        ensure!(reply[0] != b'-', "{} timed out", words[0]);
        Ok(Value::parse(reply)?)
    }
}
