//! The postings of one key in one run, as an Elias-Fano list.
//!
//! A posting is `doc << FOLLOWER_BITS | follower`, and a list is in order of doc. The top bits of
//! a posting name its bucket, chosen so that a bucket holds about one; the rest are stored plainly.
//!
//! ```text
//! skips   u32 for every 64th bucket: the postings before it
//! highs   for each bucket, a one for each of its postings and then a zero
//! lows    the remaining bits of each posting
//! ```
//!
//! Any doc is found in constant time with nothing decoded before it. A short list is one bucket
//! and has only lows.

use std::ops::Range;

use super::bits::{
    BitWriter, WINDOW, load, load_u32, load_window, partition_point, select, width_of,
};
use super::candidates::List;
use super::keys::{FOLLOWER_BITS, FOLLOWER_MASK};

/// A tweet's place in a run or in the buffer. The newest is 0.
pub type Doc = u32;
pub type Posting = u32;

const SHORT_LIST: usize = 8;
const SKIP_BUCKETS: usize = 64;

pub fn doc_of(posting: Posting) -> Doc {
    posting >> FOLLOWER_BITS
}

pub fn posting(doc: Doc, follower: u32) -> Posting {
    doc << FOLLOWER_BITS | follower & FOLLOWER_MASK
}

/// Whether `posting` has the follower that a probe asks for, if it asks for one.
pub fn is_followed_by(posting: Posting, follower: Option<u32>) -> bool {
    follower.is_none_or(|follower| posting & FOLLOWER_MASK == follower)
}

/// Where the parts of a list lie. It follows from the two counts, so it is not stored.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    len: u32,
    docs: u32,
    low_bits: u32,
    highs: u32,
    lows: u32,
}

impl Layout {
    #[inline(always)]
    pub fn new(len: usize, docs: usize) -> Layout {
        let short = Layout {
            len: len as u32,
            docs: docs as u32,
            low_bits: width_of(docs as u64 - 1) + FOLLOWER_BITS,
            highs: 0,
            lows: 0,
        };
        if len <= SHORT_LIST {
            return short;
        }
        let doc_bits = (short.docs / short.len).max(1).ilog2();
        let last_bucket = (docs - 1) >> doc_bits;
        let highs = 4 * (last_bucket / SKIP_BUCKETS);
        let lows = highs + (len + last_bucket + 1).div_ceil(8);
        Layout {
            low_bits: doc_bits + FOLLOWER_BITS,
            highs: highs as u32,
            lows: lows as u32,
            ..short
        }
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.lows as usize + (self.len as usize * self.low_bits as usize).div_ceil(8)
    }

    fn is_short(self) -> bool {
        self.lows == 0
    }

    fn low_mask(self) -> u32 {
        (1 << self.low_bits) - 1
    }
}

#[derive(Clone, Copy, Default)]
pub struct Postings<'a> {
    /// From the list's first byte to the end of the run's padding.
    bytes: &'a [u8],
    layout: Layout,
}

impl<'a> Postings<'a> {
    pub fn new(bytes: &'a [u8], layout: Layout) -> Postings<'a> {
        Postings { bytes, layout }
    }

    /// Visits the postings of `docs` in order.
    #[inline(always)]
    pub fn for_each(&self, docs: Range<Doc>, mut visit: impl FnMut(Posting)) {
        let (from, to) = (self.rank(docs.start), self.rank(docs.end));
        if self.layout.is_short() {
            return (from..to).for_each(|index| visit(self.low(index)));
        }
        if from >= to {
            return;
        }
        let highs = &self.bytes[self.layout.highs as usize..];
        let mut bit = self.bucket_of(docs.start) + from;
        let mut ones = load_window(highs, bit);
        for index in from..to {
            while ones == 0 {
                bit += WINDOW;
                ones = load_window(highs, bit);
            }
            let bucket = (bit + ones.trailing_zeros() as usize - index) as u32;
            ones &= ones - 1;
            visit(bucket << self.layout.low_bits | self.low(index));
        }
    }

    /// How many postings come before those of `doc`.
    #[inline(always)]
    fn rank(&self, doc: Doc) -> usize {
        match doc {
            0 => 0,
            _ if doc >= self.layout.docs => self.len(),
            _ => self.seek(doc).start,
        }
    }

    /// From the first posting at or after `doc` to the end of the bucket of `doc`.
    #[inline(always)]
    fn seek(&self, doc: Doc) -> Range<usize> {
        let bucket =
            if self.layout.is_short() { 0..self.len() } else { self.bucket(self.bucket_of(doc)) };
        let low = posting(doc, 0) & self.layout.low_mask();
        partition_point(bucket.clone(), |index| self.low(index) < low)..bucket.end
    }

    #[inline(always)]
    fn bucket(&self, bucket: usize) -> Range<usize> {
        let highs = &self.bytes[self.layout.highs as usize..];
        let (skip, mut zeros) = (bucket / SKIP_BUCKETS, bucket % SKIP_BUCKETS);
        let mut bit =
            if skip == 0 { 0 } else { skip * SKIP_BUCKETS + load_u32(self.bytes, skip - 1) };
        while zeros > 0 {
            (bit, zeros) = match select(load_window(highs, bit) ^ ((1 << WINDOW) - 1), zeros - 1) {
                Ok(at) => (bit + at + 1, 0),
                Err(passed) => (bit + WINDOW, zeros - passed),
            };
        }
        let start = bit - bucket;
        loop {
            let ones = load_window(highs, bit).trailing_ones() as usize;
            bit += ones;
            if ones < WINDOW {
                return start..bit - bucket;
            }
        }
    }

    fn bucket_of(&self, doc: Doc) -> usize {
        (posting(doc, 0) >> self.layout.low_bits) as usize
    }

    #[inline(always)]
    fn low(&self, index: usize) -> u32 {
        let bit = 8 * self.layout.lows as usize + index * self.layout.low_bits as usize;
        load(self.bytes, bit) as u32 & self.layout.low_mask()
    }
}

impl List for Postings<'_> {
    fn len(&self) -> usize {
        self.layout.len as usize
    }

    fn collect(&self, docs: Range<Doc>, follower: Option<u32>, out: &mut Vec<Doc>) {
        self.for_each(docs, |posting| {
            if is_followed_by(posting, follower) {
                out.push(doc_of(posting));
            }
        });
    }

    fn retain(&self, follower: Option<u32>, docs: &mut Vec<Doc>) {
        docs.retain(|&doc| {
            let low_doc = doc & doc_of(self.layout.low_mask());
            let mut lows = self
                .seek(doc)
                .map(|index| self.low(index))
                .take_while(|&low| doc_of(low) == low_doc);
            lows.any(|low| is_followed_by(low, follower))
        });
    }
}

/// Writes a list into zeroed bytes, in as many pieces as the caller likes.
#[derive(Clone, Copy)]
pub struct PostingsWriter {
    layout: Layout,
    lows: BitWriter,
    written: usize,
    skips: usize,
}

impl PostingsWriter {
    pub fn new(layout: Layout) -> PostingsWriter {
        PostingsWriter { layout, lows: BitWriter::at(layout.lows as usize), written: 0, skips: 0 }
    }

    /// `bytes` start at the list and reach past its padding.
    #[inline(always)]
    pub fn extend(&mut self, bytes: &mut [u8], postings: &[Posting]) {
        // A local copy stays in registers.
        let mut this = *self;
        let layout = this.layout;
        if layout.is_short() {
            postings
                .iter()
                .for_each(|&posting| this.lows.push(bytes, posting.into(), layout.low_bits));
        } else {
            for &posting in postings {
                let bucket = (posting >> layout.low_bits) as usize;
                this.write_skips(bytes, bucket / SKIP_BUCKETS);
                let bit = bucket + this.written;
                bytes[layout.highs as usize + bit / 8] |= 1 << (bit % 8);
                this.lows.push(bytes, (posting & layout.low_mask()).into(), layout.low_bits);
                this.written += 1;
            }
            if this.written == layout.len as usize {
                this.write_skips(bytes, layout.highs as usize / 4);
            }
        }
        *self = this;
    }

    #[inline(always)]
    fn write_skips(&mut self, bytes: &mut [u8], until: usize) {
        while self.skips < until {
            bytes[4 * self.skips..][..4].copy_from_slice(&(self.written as u32).to_le_bytes());
            self.skips += 1;
        }
    }
}
