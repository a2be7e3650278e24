//! One frame is one write and one sync. Numbers are little-endian.
//!
//! ```text
//! "log" | version: 1 | length: 4 | CRC-32 of the payload: 4 | CRC-32 of the header: 4
//! | payload | zeros to a multiple of 8
//! ```
//!
//! The header's checksum also covers the node's identity, the file's number and the frame's offset.
//! So a frame is valid only where it was written, and no tweet's text can pass for one.

use crate::layout::Identity;

pub const VERSION: u8 = 1;
pub const HEADER_BYTES: usize = 16;
pub const ALIGN: usize = 8;
const MAGIC: &[u8; 3] = b"log";
/// The length that says: the log goes on in the next file.
const GOES_ON: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub file: u32,
    pub offset: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Header {
    Frame {
        len: usize,
        checksum: u32,
    },
    /// Written after each sync and overwritten by the next frame. It shows that the frame before it
    /// was once whole, so that damage there is not taken for a torn write.
    End,
    GoesOn,
    Later {
        version: u8,
    },
}

impl Header {
    pub fn of(payload: &[u8]) -> Self {
        Self::Frame { len: payload.len(), checksum: crc32fast::hash(payload) }
    }

    pub fn encode(self, identity: Identity, place: Place) -> [u8; HEADER_BYTES] {
        let (version, len, checksum) = match self {
            Self::Frame { len, checksum } => (VERSION, len as u32, checksum),
            Self::End => (VERSION, 0, 0),
            Self::GoesOn => (VERSION, GOES_ON, 0),
            Self::Later { version } => (version, 0, 0),
        };
        let mut bytes = [0; HEADER_BYTES];
        bytes[..3].copy_from_slice(MAGIC);
        bytes[3] = version;
        bytes[4..8].copy_from_slice(&len.to_le_bytes());
        bytes[8..12].copy_from_slice(&checksum.to_le_bytes());
        let own = bind(&bytes[..12], identity, place);
        bytes[12..].copy_from_slice(&own.to_le_bytes());
        bytes
    }

    /// Gives `None` unless `bytes` start with a header written for this place.
    pub fn decode(bytes: &[u8], identity: Identity, place: Place) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER_BYTES>().filter(|bytes| bytes.starts_with(MAGIC))?;
        let word = |nth: usize| u32::from_le_bytes(bytes.as_chunks().0[nth]);
        (word(3) == bind(&bytes[..12], identity, place)).then(|| match (bytes[3], word(1)) {
            (VERSION, 0) => Self::End,
            (VERSION, GOES_ON) => Self::GoesOn,
            (VERSION, len) => Self::Frame { len: len as usize, checksum: word(2) },
            (version, _) => Self::Later { version },
        })
    }
}

fn bind(fields: &[u8], identity: Identity, place: Place) -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(fields);
    checksum.update(&identity.0.to_le_bytes());
    checksum.update(&place.file.to_le_bytes());
    checksum.update(&place.offset.to_le_bytes());
    checksum.finalize()
}

pub fn frame_bytes(payload: usize) -> usize {
    (HEADER_BYTES + payload).next_multiple_of(ALIGN)
}
