//! One pipelined connection, shared by any number of calls.
//!
//! A call appends its request to the outgoing bytes and its waiter to a queue, both under one
//! lock, so replies meet waiters in order. A cancelled call leaves its waiter in place, and its
//! reply is dropped. One task writes whatever has gathered and reads whatever has come. A
//! connection never recovers: once closed, its node opens another.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use roostdb_protocol::{
    command::{Consistency, table},
    resp::{Framer, Request},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::{Notify, Semaphore, oneshot},
    time::{self, Instant},
};

use crate::{Error, Options, Reply, Result, Transport};

/// The most request bytes that await replies. A larger request waits to have the connection alone.
const ROOM_BYTES: usize = 8 << 20;
/// What a request counts for at least, which bounds the queue at 16,384 waiters.
const LEAST_REQUEST_BYTES: usize = 512;
/// One read takes a pipeline of about thirty pages.
const READ_BYTES: usize = 128 << 10;
const LEAST_READ_BYTES: usize = 16 << 10;
/// Writing this much shows that a node is reading, though it cannot answer yet.
const WRITE_BYTES: usize = 1 << 20;

/// What the connections to one node share.
pub struct Endpoint {
    pub addr: String,
    pub options: Arc<Options>,
    /// Set when a connection fails, and cleared when the node next answers a greeting or a probe.
    pub down: AtomicBool,
}

impl Endpoint {
    pub fn unreachable(&self, cause: impl ToString) -> Error {
        Error::Unreachable { addr: self.addr.clone(), cause: cause.to_string() }
    }
}

/// Why a request has no reply.
pub struct Lost {
    pub error: Error,
    /// Whether any of it may have left this process.
    pub sent: bool,
}

pub struct Connection {
    endpoint: Arc<Endpoint>,
    queue: Mutex<Queue>,
    /// Has no permits until the node has greeted us, so a call that never got any was never sent.
    room: Semaphore,
    gathered: Notify,
    closing: Notify,
}

struct Queue {
    outgoing: Vec<u8>,
    /// How many of the last waiters have their requests still in `outgoing`.
    unsent: usize,
    waiters: VecDeque<Waiter>,
    /// When the node last showed life, or began to owe a reply.
    quiet_since: Instant,
    closed: Option<Error>,
}

struct Waiter {
    reply: oneshot::Sender<Result<Bytes, Lost>>,
    room: usize,
}

/// The reply to a queued request.
pub struct Pending(oneshot::Receiver<Result<Bytes, Lost>>);

impl Pending {
    pub async fn reply(self) -> Result<Bytes, Lost> {
        self.0.await.expect("a waiter leaves the queue only with its outcome")
    }
}

impl Connection {
    /// Starts to connect. Calls wait for that in [`Self::send`].
    pub fn open(endpoint: Arc<Endpoint>, consistency: Consistency) -> Arc<Self> {
        let connection = Arc::new(Self {
            endpoint,
            queue: Mutex::new(Queue {
                outgoing: Vec::new(),
                unsent: 0,
                waiters: VecDeque::new(),
                quiet_since: Instant::now(),
                closed: None,
            }),
            room: Semaphore::new(0),
            gathered: Notify::new(),
            closing: Notify::new(),
        });
        let driver = Driver(Arc::clone(&connection));
        tokio::spawn(async move { driver.0.drive(consistency).await });
        connection
    }

    /// Waits for room, then queues a request. If this fails or is cancelled, nothing is sent.
    pub async fn send(&self, request: &Request) -> Result<Pending> {
        let room = request.size().clamp(LEAST_REQUEST_BYTES, ROOM_BYTES);
        if let Ok(permits) = self.room.acquire_many(room as u32).await {
            permits.forget();
        }
        let (reply, pending) = oneshot::channel();
        let mut queue = self.queue.lock();
        if let Some(error) = &queue.closed {
            return Err(error.clone());
        }
        if queue.waiters.is_empty() {
            queue.quiet_since = Instant::now();
        }
        request.write_to(&mut queue.outgoing);
        queue.waiters.push_back(Waiter { reply, room });
        queue.unsent += 1;
        if queue.unsent == 1 {
            self.gathered.notify_one();
        }
        Ok(Pending(pending))
    }

    /// The node owes nothing before `until`.
    pub fn excuse(&self, until: Instant) {
        self.queue.lock().quiet_since = until;
    }

    pub fn is_closed(&self) -> bool {
        self.room.is_closed()
    }

    /// How long the node has owed a reply and sent nothing.
    pub fn quiet_for(&self) -> Duration {
        let queue = self.queue.lock();
        if queue.waiters.is_empty() { Duration::ZERO } else { queue.quiet_since.elapsed() }
    }

    /// Fails every call that waits on this connection.
    pub fn close(&self, error: Error) {
        let mut queue = self.queue.lock();
        let error = queue.closed.get_or_insert(error).clone();
        self.room.close();
        self.closing.notify_one();
        queue.outgoing = Vec::new();
        let sent = queue.waiters.len() - mem::take(&mut queue.unsent);
        for (place, waiter) in queue.waiters.drain(..).enumerate() {
            let _ = waiter.reply.send(Err(Lost { error: error.clone(), sent: place < sent }));
        }
    }

    async fn drive(&self, consistency: Consistency) {
        tokio::select! {
            biased;
            () = self.closing.notified() => {}
            Err(error) = self.serve(consistency) => {
                self.endpoint.down.store(true, Ordering::Relaxed);
                self.close(error);
            }
        }
    }

    async fn serve(&self, consistency: Consistency) -> Result<Infallible> {
        let endpoint = &*self.endpoint;
        let limit = endpoint.options.connect_timeout;
        let transport = time::timeout(limit, greet(endpoint, consistency))
            .await
            .map_err(|_| endpoint.unreachable(format!("no greeting within {limit:?}")))??;
        endpoint.down.store(false, Ordering::Relaxed);
        self.room.add_permits(ROOM_BYTES);
        let (reader, writer) = tokio::io::split(transport);
        let Err(cause) = tokio::select! {
            biased;
            ended = self.read(reader) => ended,
            ended = self.write(writer) => ended,
            ended = self.watch() => ended,
        };
        Err(endpoint.unreachable(cause))
    }

    async fn write(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<Infallible> {
        let mut batch = Vec::new();
        loop {
            self.gathered.notified().await;
            // Callers that are ready to run get their requests into the same system call.
            tokio::task::yield_now().await;
            {
                let mut queue = self.queue.lock();
                mem::swap(&mut queue.outgoing, &mut batch);
                queue.unsent = 0;
            }
            for chunk in batch.chunks(WRITE_BYTES) {
                writer.write_all(chunk).await?;
                if chunk.len() == WRITE_BYTES {
                    self.queue.lock().quiet_since = Instant::now();
                }
            }
            writer.flush().await?;
            batch.clear();
            batch.shrink_to(WRITE_BYTES);
        }
    }

    async fn read(&self, mut reader: impl AsyncRead + Unpin) -> io::Result<Infallible> {
        let mut incoming = Incoming::default();
        let (mut replies, mut answered) = (Vec::new(), Vec::new());
        loop {
            incoming.fill(&mut reader).await?;
            while let Some(reply) = incoming.take()? {
                replies.push(reply);
            }
            {
                let mut queue = self.queue.lock();
                if replies.len() > queue.waiters.len() - queue.unsent {
                    return Err(io::Error::other("it sent a reply that nothing asked for"));
                }
                queue.quiet_since = Instant::now();
                answered.extend(queue.waiters.drain(..replies.len()));
            }
            self.room.add_permits(answered.iter().map(|waiter| waiter.room).sum());
            for (waiter, reply) in answered.drain(..).zip(replies.drain(..)) {
                let _ = waiter.reply.send(Ok(reply));
            }
        }
    }

    async fn watch(&self) -> io::Result<Infallible> {
        let silence = self.endpoint.options.silence;
        loop {
            match silence.saturating_sub(self.quiet_for()) {
                Duration::ZERO => return Err(io::Error::other(format!("silent for {silence:?}"))),
                left => time::sleep(left).await,
            }
        }
    }
}

/// Closes the connection if its task is dropped with its runtime, so that a client which outlives
/// that runtime connects afresh.
struct Driver(Arc<Connection>);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.close(self.0.endpoint.unreachable("the connection's runtime has stopped"));
    }
}

async fn greet(endpoint: &Endpoint, consistency: Consistency) -> Result<Box<dyn Transport>> {
    let mut requests = vec![Request::new([table::HELLO.name, "3"])];
    if let Some(password) = &endpoint.options.password {
        requests[0].word("AUTH").word("default").word(password);
    }
    if consistency == Consistency::Stale {
        requests.push(Request::new([table::CONSISTENCY.name, "STALE"]));
    }
    let mut bytes = Vec::new();
    requests.iter().for_each(|request| request.write_to(&mut bytes));

    let failed = |cause: io::Error| endpoint.unreachable(cause);
    let mut transport = endpoint.options.dialer.dial(&endpoint.addr).await.map_err(failed)?;
    transport.write_all(&bytes).await.map_err(failed)?;
    transport.flush().await.map_err(failed)?;
    let mut incoming = Incoming::default();
    for _ in requests {
        Reply::new(incoming.next(&mut transport).await.map_err(failed)?)?;
    }
    Ok(transport)
}

/// Bytes read and not yet handed out. A reply is a slice of this buffer, never a copy.
#[derive(Default)]
struct Incoming {
    bytes: BytesMut,
    framer: Framer,
}

impl Incoming {
    async fn fill(&mut self, reader: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        if self.bytes.capacity() - self.bytes.len() < LEAST_READ_BYTES {
            self.bytes.reserve(READ_BYTES.max(self.bytes.len()));
        }
        match reader.read_buf(&mut self.bytes).await? {
            0 => Err(io::Error::other("it closed the connection")),
            _ => Ok(()),
        }
    }

    fn take(&mut self) -> io::Result<Option<Bytes>> {
        let len = self.framer.frame(&self.bytes).map_err(|malformed| {
            io::Error::other(format!("it does not speak the Redis protocol: {malformed}"))
        })?;
        Ok(len.map(|len| self.bytes.split_to(len).freeze()))
    }

    async fn next(&mut self, reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
        loop {
            match self.take()? {
                Some(reply) => return Ok(reply),
                None => self.fill(reader).await?,
            }
        }
    }
}
