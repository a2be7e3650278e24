//! A client's socket, and what waits on either side of it.
//!
//! Stock clients send a whole pipeline before they read any of it. So when a client's socket is
//! full, its replies are held, and past that its requests, each up to a limit and all within one
//! budget for the node. Beyond that the client waits. One large reply or request must be held
//! whole, so those have a ceiling too, past which their connections are dropped.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use tokio::{
    io::{AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::spare::return_buffer;
use crate::env::Socket;

/// The replies to some 600,000 posts.
const HELD_REPLY_BYTES: usize = 16 << 20;
/// The requests for some 600,000 pages.
const HELD_REQUEST_BYTES: usize = 32 << 20;
const NODE_BUDGET_BYTES: usize = 128 << 20;
/// Room for two of the largest replies, on top of the budget.
const NODE_CEILING_BYTES: usize = 512 << 20;
/// A connection that holds no more than this is never dropped to save memory.
const MODEST_BYTES: usize = 512 * 1024;
/// A client that takes none of its replies, or sends no more of a large request, for this long is
/// dropped.
const STALL: Duration = Duration::from_secs(120);
/// A socket that is closed with unread input is reset, and the client may lose the last reply.
const LINGER: Duration = Duration::from_secs(1);
/// What is held is cut into pieces of one small size, which the allocator reuses without gaps.
const PIECE_BYTES: usize = 32 * 1024;
const FIRST_READ_BYTES: usize = 2048;
const LARGEST_READ_BYTES: usize = 256 * 1024;

/// The bytes that all connections hold.
#[derive(Default)]
pub struct Budget(AtomicUsize);

pub struct Wire<'a> {
    socket: Socket,
    unsent: VecDeque<Bytes>,
    unsent_bytes: usize,
    /// Requests that were read only to let the client get on to reading.
    early: VecDeque<Vec<u8>>,
    early_bytes: usize,
    /// Of a large request that has not all come.
    unfinished_bytes: usize,
    has_ended: bool,
    charge: Charge<'a>,
}

struct Charge<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Charge<'_> {
    /// Gives whether the node is within its budget.
    fn set(&mut self, bytes: usize) -> bool {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        self.budget.0.fetch_add(change, Relaxed).wrapping_add(change) < NODE_BUDGET_BYTES
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl<'a> Wire<'a> {
    pub fn new(socket: Socket, budget: &'a Budget) -> Self {
        Self {
            socket,
            unsent: VecDeque::new(),
            unsent_bytes: 0,
            early: VecDeque::new(),
            early_bytes: 0,
            unfinished_bytes: 0,
            has_ended: false,
            charge: Charge { budget, bytes: 0 },
        }
    }

    /// Appends more requests to `buffer`. Gives `false` once the client has sent its last.
    pub async fn receive(&mut self, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let unfinished = if buffer.len() > MODEST_BYTES { buffer.len() } else { 0 };
        if std::mem::replace(&mut self.unfinished_bytes, unfinished) != unfinished {
            self.check_ceiling()?;
        }
        if let Some(early) = self.early.pop_front() {
            self.early_bytes -= early.capacity();
            self.recharge();
            buffer.extend_from_slice(&early);
            return Ok(true);
        }
        let read = poll_fn(|cx| {
            _ = self.poll_unsent(cx)?;
            self.poll_read(cx, buffer)
        });
        if unfinished > 0 { timeout(STALL, read).await? } else { read.await }
    }

    /// Empties `replies`, and returns once there is room for more.
    pub async fn send(&mut self, replies: &mut Vec<u8>) -> io::Result<()> {
        let mut rest = &replies[..];
        if self.unsent.is_empty() {
            let socket = &mut self.socket;
            _ = tokio::task::unconstrained(poll_fn(|cx| {
                Poll::Ready(poll_write(socket, cx, &mut rest))
            }))
            .await?;
        }
        if !rest.is_empty() {
            self.unsent_bytes += rest.len();
            self.check_ceiling()?;
            self.unsent.extend(rest.chunks(PIECE_BYTES).map(Bytes::copy_from_slice));
        }
        replies.clear();
        if self.unsent.is_empty() {
            return Ok(());
        }
        return_buffer(std::mem::take(replies));
        while self.unsent_bytes > HELD_REPLY_BYTES || !(self.recharge() || self.unsent.is_empty()) {
            self.progress().await?;
        }
        Ok(())
    }

    /// Sends all that is held.
    pub async fn into_socket(mut self) -> io::Result<Socket> {
        while !self.unsent.is_empty() {
            self.progress().await?;
        }
        timeout(STALL, self.socket.flush()).await??;
        Ok(self.socket)
    }

    pub async fn close(self) -> io::Result<()> {
        let mut socket = self.into_socket().await?;
        socket.shutdown().await?;
        timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await?.map(drop)
    }

    /// Waits for the client to take some replies, and holds its requests meanwhile.
    async fn progress(&mut self) -> io::Result<()> {
        let before = self.unsent_bytes;
        let taken = poll_fn(|cx| {
            _ = self.poll_unsent(cx)?;
            while self.unsent_bytes == before {
                ready!(self.poll_early(cx))?;
            }
            Poll::Ready(Ok(()))
        });
        timeout(STALL, taken).await?
    }

    /// For a command that waits. Returns once the client has gone or has sent its last, and until
    /// then sends the replies that are held.
    pub async fn hangup(&mut self) {
        let ended = poll_fn(|cx| {
            _ = self.poll_unsent(cx)?;
            while !self.has_ended {
                ready!(self.poll_early(cx))?;
            }
            Poll::Ready(io::Result::Ok(()))
        });
        // The next write meets the same error.
        _ = ended.await;
    }

    /// Reads requests ahead of their turn, while there is room for them.
    fn poll_early(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.has_ended || self.early_bytes >= HELD_REQUEST_BYTES || !self.recharge() {
            return Poll::Pending;
        }
        let mut early = Vec::with_capacity(PIECE_BYTES);
        self.has_ended = ready!(pin!(self.socket.read_buf(&mut early)).poll(cx))? == 0;
        match self.early.back_mut() {
            Some(last) if last.len() + early.len() <= PIECE_BYTES => last.extend(early),
            _ => {
                self.early_bytes += early.capacity();
                self.early.push_back(early);
            }
        }
        Poll::Ready(Ok(()))
    }

    fn recharge(&mut self) -> bool {
        self.charge.set(self.unsent_bytes + self.early_bytes + self.unfinished_bytes)
    }

    fn check_ceiling(&mut self) -> io::Result<()> {
        self.recharge();
        if self.charge.bytes > MODEST_BYTES
            && self.charge.budget.0.load(Relaxed) > NODE_CEILING_BYTES
        {
            tracing::warn!(
                held_bytes = self.charge.bytes,
                "dropped a client: slow clients hold too much memory"
            );
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut Vec<u8>) -> Poll<io::Result<bool>> {
        if !self.has_ended {
            buffer.reserve(FIRST_READ_BYTES);
            let room = buffer.capacity() - buffer.len();
            let read = ready!(pin!(self.socket.read_buf(buffer)).poll(cx))?;
            self.has_ended = read == 0;
            // A client that fills the buffer has a deep pipeline, which should share a log entry.
            if read == room {
                buffer.reserve((4 * room).min(LARGEST_READ_BYTES));
            }
        }
        Poll::Ready(Ok(!self.has_ended))
    }

    fn poll_unsent(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(first) = self.unsent.front_mut() {
            let before = first.len();
            let written = poll_write(&mut self.socket, cx, first);
            self.unsent_bytes -= before - first.len();
            self.recharge();
            ready!(written)?;
            self.unsent.pop_front();
        }
        // TLS holds back what a full socket did not take.
        Pin::new(&mut *self.socket).poll_flush(cx)
    }
}

fn poll_write(
    socket: &mut Socket,
    cx: &mut Context<'_>,
    bytes: &mut impl Buf,
) -> Poll<io::Result<()>> {
    while bytes.has_remaining() {
        match ready!(Pin::new(&mut *socket).poll_write(cx, bytes.chunk()))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => bytes.advance(written),
        }
    }
    Poll::Ready(Ok(()))
}
