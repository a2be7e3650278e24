//! Peer frames. Numbers are little-endian.
//!
//! ```text
//! length of the payload: 4 | CRC-32 of all that follows: 4 | version: 1 | call: 8 | payload
//! ```
//!
//! An answer has the number of its call. Call 0 is a ping, which is answered with the peer's clock.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::Notify,
};

use crate::codec;

pub const PING: u64 = 0;
const VERSION: u8 = 1;
const HEADER_BYTES: usize = 17;
/// The largest frame holds a page of the largest tweets, from each of a few shards.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 30;
const KEPT_BYTES: usize = 1 << 20;

pub fn append(call: u64, out: &mut Vec<u8>, payload: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 8]);
    out.push(VERSION);
    out.extend_from_slice(&call.to_le_bytes());
    payload(out);
    let frame = &mut out[start..];
    let (len, checksum) = ((frame.len() - HEADER_BYTES) as u32, crc32fast::hash(&frame[8..]));
    frame[..4].copy_from_slice(&len.to_le_bytes());
    frame[4..8].copy_from_slice(&checksum.to_le_bytes());
}

/// The frames coming in on a socket.
pub struct Inbound {
    bytes: BytesMut,
    pub max_payload: usize,
}

impl Inbound {
    pub fn new(max_payload: usize) -> Self {
        Self { bytes: BytesMut::new(), max_payload }
    }

    /// Safe to cancel. Memory grows with the bytes that have come, not with those announced.
    pub async fn fill(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        if self.bytes.capacity() - self.bytes.len() < 4096 {
            self.bytes.reserve(64 * 1024);
        }
        match socket.read_buf(&mut self.bytes).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    /// The next whole frame: its call and its payload.
    pub fn take(&mut self) -> io::Result<Option<(u64, Bytes)>> {
        let Some(mut header) = self.bytes.get(..HEADER_BYTES) else { return Ok(None) };
        let (len, checksum) = (header.get_u32_le() as usize, header.get_u32_le());
        let (version, call) = (header.get_u8(), header.get_u64_le());
        if version != VERSION {
            return Err(codec::invalid(format!(
                "it speaks version {version} of the peer protocol, and this node version {VERSION}"
            )));
        }
        if len > self.max_payload {
            return Err(codec::invalid("a peer frame is too long"));
        }
        let Some(frame) = self.bytes.get(..HEADER_BYTES + len) else { return Ok(None) };
        if crc32fast::hash(&frame[8..]) != checksum {
            return Err(codec::invalid("a peer frame fails its checksum"));
        }
        let payload = self.bytes.split_to(HEADER_BYTES + len).freeze().slice(HEADER_BYTES..);
        if len > KEPT_BYTES {
            self.bytes = BytesMut::from(&self.bytes[..]);
        }
        Ok(Some((call, payload)))
    }

    pub async fn next(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<(u64, Bytes)> {
        loop {
            if let Some(frame) = self.take()? {
                return Ok(frame);
            }
            self.fill(socket).await?;
        }
    }
}

/// The frames waiting for a socket. Each is queued whole, so a caller that gives up never leaves
/// half a frame behind, and those that are queued together go out in one write.
#[derive(Default)]
pub struct Outbound {
    bytes: Mutex<Vec<u8>>,
    ready: Notify,
}

impl Outbound {
    pub fn push(&self, call: u64, payload: impl FnOnce(&mut Vec<u8>)) {
        append(call, &mut self.bytes.lock(), payload);
        self.ready.notify_one();
    }

    pub fn backlog(&self) -> usize {
        self.bytes.lock().len()
    }

    /// Calls `progress` for each large piece that the peer takes. Returns only on failure.
    pub async fn drain(
        &self,
        mut socket: impl AsyncWrite + Unpin,
        progress: impl Fn(),
    ) -> io::Result<()> {
        const PIECE: usize = 256 * 1024;
        let mut writing = Vec::new();
        loop {
            self.ready.notified().await;
            tokio::task::yield_now().await;
            std::mem::swap(&mut writing, &mut self.bytes.lock());
            for piece in writing.chunks(PIECE) {
                socket.write_all(piece).await?;
                if piece.len() == PIECE {
                    progress();
                }
            }
            socket.flush().await?;
            writing.clear();
            writing.shrink_to(KEPT_BYTES);
        }
    }
}
