//! Runs of tweet records. The open one fills anonymous huge pages. A sealed one never changes, so it
//! is written to disk once and shared with every later snapshot, and it can leave RAM.

use std::{io, ops::Range, sync::OnceLock};

use bytes::Bytes;
use memmap2::MmapMut;
use roostdb_protocol::Id;

use super::record::Record;
use crate::codec;

pub const OFFSET_BITS: u32 = 22;
/// Two huge pages. A snapshot copies the open segment while writes wait.
pub const SEGMENT_BYTES: usize = 1 << OFFSET_BITS;
/// The unit in which a spilled segment is checked: a page of the system's cache.
const PAGE_BYTES: usize = 4096;

/// Moves bytes out of RAM, and gives a map of them.
pub type Spill<'a> = &'a dyn Fn(&[u8]) -> io::Result<Bytes>;

pub struct OpenSegment {
    pages: MmapMut,
    len: usize,
}

pub struct Segment {
    bytes: Bytes,
    digest: OnceLock<u64>,
    /// One for each page, if the bytes are a map of a file.
    checksums: Option<Box<[u32]>>,
    /// Of its tweets, if it is spilled.
    pub highest: Option<Id>,
}

/// A record's ID, and its offset before and after a compaction.
pub type Move = (Id, usize, usize);

impl Default for OpenSegment {
    fn default() -> Self {
        let pages = MmapMut::map_anon(SEGMENT_BYTES).expect("out of memory");
        // A kernel without huge pages refuses, and the segment works without them.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Self { pages, len: 0 }
    }
}

impl AsRef<[u8]> for OpenSegment {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.pages[..self.len]
    }
}

impl OpenSegment {
    /// The caller has checked that there is room.
    pub fn extend(&mut self, bytes: usize) -> &mut [u8] {
        self.len += bytes;
        &mut self.pages[self.len - bytes..self.len]
    }

    pub fn seal(self) -> Segment {
        let fills_its_pages = self.len > SEGMENT_BYTES / 8 * 7;
        let bytes = if fills_its_pages {
            Bytes::from_owner(self)
        } else {
            Bytes::copy_from_slice(self.as_ref())
        };
        Segment { bytes, digest: OnceLock::new(), checksums: None, highest: None }
    }

    pub fn load(input: &mut impl io::Read) -> io::Result<Self> {
        let len = codec::read(input)?;
        if len > SEGMENT_BYTES {
            return Err(codec::invalid("a segment is too long"));
        }
        let mut segment = Self::default();
        input.read_exact(segment.extend(len))?;
        Ok(segment)
    }

    /// The records of `bytes` but those at the `dead` offsets, and where they went.
    pub fn compacted(bytes: &[u8], mut dead: Vec<usize>) -> (Self, Vec<Move>) {
        dead.sort_unstable();
        let (mut kept, mut moves) = (Self::default(), Vec::new());
        for (span, record) in
            records(bytes).filter(|(span, _)| dead.binary_search(&span.start).is_err())
        {
            moves.push((record.id, span.start, kept.len));
            kept.extend(span.len()).copy_from_slice(&bytes[span]);
        }
        (kept, moves)
    }
}

impl Segment {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Names its content.
    pub fn digest(&self) -> u64 {
        *self.digest.get_or_init(|| xxhash_rust::xxh3::xxh3_64(self.bytes()))
    }

    pub fn is_spilled(&self) -> bool {
        self.checksums.is_some()
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.checksums.as_deref().map_or(self.bytes.len(), size_of_val)
    }

    pub fn spilled(&self, spill: Spill<'_>) -> io::Result<Self> {
        let checksums = Some(self.bytes.chunks(PAGE_BYTES).map(crc32fast::hash).collect());
        let highest = records(&self.bytes).map(|(_, record)| record.id).max();
        Ok(Self { bytes: spill(&self.bytes)?, digest: self.digest().into(), checksums, highest })
    }

    /// Reads a spilled record in from its file, and checks it. It blocks.
    pub fn page_in(&self, offset: usize) -> io::Result<()> {
        self.check(offset..offset + Record::MAX_HEADER_BYTES)?;
        let record = records(&self.bytes[offset..]).next();
        self.check(offset..offset + record.map_or(0, |(span, _)| span.end))
    }

    /// It blocks if the segment is spilled.
    pub fn check(&self, span: Range<usize>) -> io::Result<()> {
        let pages =
            self.bytes.chunks(PAGE_BYTES).zip(self.checksums.as_deref().unwrap_or_default());
        let mut pages = pages.take(span.end.div_ceil(PAGE_BYTES)).skip(span.start / PAGE_BYTES);
        if !pages.all(|(page, &checksum)| crc32fast::hash(page) == checksum) {
            return Err(codec::invalid(
                "tweets that were spilled to disk are damaged: restart the node to load them anew",
            ));
        }
        Ok(())
    }

    pub fn save(bytes: &[u8], out: &mut impl io::Write) -> io::Result<()> {
        codec::write(&bytes.len(), out)?;
        out.write_all(bytes)
    }

    pub fn load(input: &mut impl io::Read) -> io::Result<Self> {
        OpenSegment::load(input).map(OpenSegment::seal)
    }
}

/// Each record with the bytes that it takes, up to the end or to one that is malformed.
pub fn records(bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, Record<'_>)> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        let start = bytes.len() - rest.len();
        let record = Record::take(&mut rest)?;
        Some((start..bytes.len() - rest.len(), record))
    })
}
