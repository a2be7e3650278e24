//! The tweet IDs of a run, highest first, packed in blocks of 64.
//!
//! ```text
//! headers   for each block: its highest ID (u64), where its gaps start (u32), their width (u32)
//! gaps      for each ID, how far it lies below its block's highest
//! ```

use super::bits::{BitWriter, PADDING, WINDOW, load, load_u32, width_of};
use super::postings::Doc;

const BLOCK: usize = 64;
const HEADER_BYTES: usize = 16;

#[derive(Clone, Default)]
pub struct Ids {
    pub len: usize,
    pub headers: Vec<u8>,
    pub gaps: Vec<u8>,
}

impl Ids {
    #[inline(always)]
    pub fn get(&self, doc: Doc) -> u64 {
        let (highest, start, width) = self.header(doc as usize / BLOCK);
        let gap = load(&self.gaps, 8 * start + doc as usize % BLOCK * width);
        highest.wrapping_sub(gap & u64::MAX >> (64 - width))
    }

    pub fn lowest(&self) -> u64 {
        self.get(self.len as Doc - 1)
    }

    /// Whether every doc below `len` can be read.
    pub fn is_sound(&self) -> bool {
        let blocks = self.len.div_ceil(BLOCK);
        blocks > 0
            && self.headers.len() == blocks * HEADER_BYTES
            && (0..blocks).map(|block| self.header(block)).all(|(_, start, width)| {
                matches!(width, 1..=WINDOW | 64)
                    && start + BLOCK / 8 * width + PADDING <= self.gaps.len()
            })
    }

    #[inline(always)]
    fn header(&self, block: usize) -> (u64, usize, usize) {
        let header = &self.headers[block * HEADER_BYTES..][..HEADER_BYTES];
        (load(header, 0), load_u32(header, 2), load_u32(header, 3))
    }
}

pub struct IdsWriter {
    ids: Ids,
    block: Vec<u64>,
}

impl IdsWriter {
    pub fn new(len: usize, expected_bytes: usize) -> IdsWriter {
        let headers = Vec::with_capacity(len.div_ceil(BLOCK) * HEADER_BYTES);
        IdsWriter {
            ids: Ids { len, headers, gaps: Vec::with_capacity(expected_bytes) },
            block: Vec::with_capacity(BLOCK),
        }
    }

    /// `id` is no higher than the one before.
    pub fn push(&mut self, id: u64) {
        self.block.push(id);
        if self.block.len() == BLOCK {
            self.write_block();
        }
    }

    pub fn finish(mut self) -> Ids {
        self.write_block();
        self.ids.gaps.shrink_to_fit();
        self.ids
    }

    fn write_block(&mut self) {
        let (Some(&highest), Some(&lowest)) = (self.block.first(), self.block.last()) else {
            return;
        };
        let width = width_of((highest - lowest) | 1);
        // Wider gaps can be read in one access only from the start of a byte.
        let width = if width as usize > WINDOW { 64 } else { width };
        let Ids { headers, gaps, .. } = &mut self.ids;
        let start = gaps.len().saturating_sub(PADDING);
        headers.extend(highest.to_le_bytes());
        headers.extend([start as u32, width].map(u32::to_le_bytes).as_flattened());
        gaps.resize(start + BLOCK / 8 * width as usize + PADDING, 0);
        let mut writer = BitWriter::at(start);
        for gap in self.block.drain(..).map(|id| highest - id) {
            writer.push(gaps, gap & u64::from(u32::MAX), width.min(32));
            writer.push(gaps, gap >> 32, width.saturating_sub(32));
        }
    }
}
