//! Runs of tweet records in anonymous huge pages. A full one never changes again, so it is written
//! to disk once and shared with every later snapshot.

use std::{io, sync::OnceLock};

use memmap2::MmapMut;

use crate::codec;

pub const OFFSET_BITS: u32 = 22;
/// Two huge pages. A snapshot copies the open segment while writes wait.
pub const SEGMENT_BYTES: usize = 1 << OFFSET_BITS;

pub struct Segment {
    pages: MmapMut,
    len: usize,
    digest: OnceLock<u64>,
}

impl Default for Segment {
    fn default() -> Self {
        let pages = MmapMut::map_anon(SEGMENT_BYTES).expect("out of memory");
        // A kernel without huge pages refuses, and the segment works without them.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Self { pages, len: 0, digest: OnceLock::new() }
    }
}

impl Segment {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.pages[..self.len]
    }

    /// The caller has checked that there is room.
    pub fn extend(&mut self, bytes: usize) -> &mut [u8] {
        self.len += bytes;
        &mut self.pages[self.len - bytes..self.len]
    }

    /// Names a sealed segment's content.
    pub fn digest(&self) -> u64 {
        *self.digest.get_or_init(|| xxhash_rust::xxh3::xxh3_64(self.bytes()))
    }

    pub fn save(bytes: &[u8], out: &mut impl io::Write) -> io::Result<()> {
        codec::write(&bytes.len(), out)?;
        out.write_all(bytes)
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
}
