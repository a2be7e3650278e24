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

use std::hint::select_unpredictable;
use std::ops::Range;

use super::bits::{
    BitWriter, Counted, WINDOW, load, load_u32, load_window, partition_point, width_of,
};
use super::candidates::List;
use super::keys::{FOLLOWER_BITS, FOLLOWER_MASK};

/// A tweet's place in a run or in the buffer. The newest is 0.
pub type Doc = u32;
pub type Posting = u32;

const SHORT_LIST: usize = 8;
/// Nearly every bucket is this small, and is compared whole without a branch.
const SMALL_BUCKET: usize = 3;
const SKIP_BUCKETS: usize = 64;
/// A list is sifted if it has fewer postings than this for each doc asked about.
const SIFT_RATIO: usize = 10;
const SIFT_DOCS: usize = 64;
const SIFT_MARKS: usize = 4096;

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
        // The logarithm of `docs / len`, without the division.
        let roughly = width_of(docs as u64).saturating_sub(width_of(len as u64));
        let doc_bits = roughly.saturating_sub((len << roughly > docs).into());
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

pub struct Span {
    indexes: Range<usize>,
    first_doc: Doc,
}

impl<'a> Postings<'a> {
    pub fn new(bytes: &'a [u8], layout: Layout) -> Postings<'a> {
        Postings { bytes, layout }
    }

    pub fn bytes(&self) -> &'a [u8] {
        &self.bytes[..self.layout.bytes()]
    }

    /// Where the postings of `docs` lie.
    #[inline(always)]
    pub fn span(&self, docs: Range<Doc>) -> Span {
        Span { indexes: self.rank(docs.start)..self.rank(docs.end), first_doc: docs.start }
    }

    /// Visits postings in order.
    #[inline(always)]
    pub fn decode(&self, span: Span, mut visit: impl FnMut(Posting)) {
        self.walk(span, |posting| {
            visit(posting);
            true
        });
    }

    /// The same, for as long as `visit` gives true.
    #[inline(always)]
    pub fn walk(&self, span: Span, mut visit: impl FnMut(Posting) -> bool) {
        let Range { start: from, end: to } = span.indexes;
        if self.layout.is_short() {
            (from..to).all(|index| visit(self.low(index)));
            return;
        }
        if from >= to {
            return;
        }
        let highs = &self.bytes[self.layout.highs as usize..];
        let mut bit = self.bucket_of(span.first_doc) + from;
        let mut ones = load_window(highs, bit);
        for index in from..to {
            while ones == 0 {
                bit += WINDOW;
                ones = load_window(highs, bit);
            }
            let bucket = (bit + ones.trailing_zeros() as usize - index) as u32;
            ones &= ones - 1;
            if !visit(bucket << self.layout.low_bits | self.low(index)) {
                return;
            }
        }
    }

    /// How many postings come before those of `doc`.
    #[inline(always)]
    fn rank(&self, doc: Doc) -> usize {
        match doc {
            0 => 0,
            _ if doc >= self.layout.docs => self.len(),
            _ => self.seek(self.bucket(doc), doc),
        }
    }

    /// Drops most of the `docs` that are not in the list, by decoding it into a small table of
    /// marks. Where the list is not much denser than `docs`, that beats asking about each.
    fn sift(&self, follower: Option<u32>, docs: &mut Vec<Doc>) {
        let mut marks = [0u8; SIFT_MARKS];
        let mut kept = 0;
        for (round, start) in (0..docs.len()).step_by(SIFT_DOCS).enumerate() {
            // A new mark for each round spares clearing the table.
            let mark = round as u8 | 0x80;
            let end = docs.len().min(start + SIFT_DOCS);
            let span = self.span(docs[start]..docs[end - 1] + 1);
            let is_burst = span.indexes.len() > 2 * SIFT_RATIO * SIFT_DOCS;
            if !is_burst {
                self.decode(span, |posting| {
                    if is_followed_by(posting, follower) {
                        marks[doc_of(posting) as usize % SIFT_MARKS] = mark;
                    }
                });
            }
            for at in start..end {
                docs[kept] = docs[at];
                kept += usize::from(is_burst | (marks[docs[at] as usize % SIFT_MARKS] == mark));
            }
        }
        docs.truncate(kept);
    }

    #[inline(always)]
    fn has(&self, doc: Doc, follower: Option<u32>) -> bool {
        let bucket = self.bucket(doc);
        let mask = self.layout.low_mask() & if follower.is_some() { !0 } else { !FOLLOWER_MASK };
        let wanted = posting(doc, follower.unwrap_or(0));
        let is_wanted = |index: usize| (self.low(index) ^ wanted) & mask == 0;
        if bucket.len() > SMALL_BUCKET {
            let first = self.seek(bucket.clone(), doc);
            return (first..bucket.end.min(first + (1 << FOLLOWER_BITS))).any(is_wanted);
        }
        let last = self.len() - 1;
        (bucket.start..bucket.start + SMALL_BUCKET)
            .fold(false, |found, index| found | (index < bucket.end) & is_wanted(index.min(last)))
    }

    /// The first posting at or after `doc`, or the end of its `bucket`.
    #[inline(always)]
    fn seek(&self, bucket: Range<usize>, doc: Doc) -> usize {
        let low = posting(doc, 0) & self.layout.low_mask();
        partition_point(bucket, |index| self.low(index) < low)
    }

    /// The postings in the bucket of `doc`.
    #[inline(always)]
    fn bucket(&self, doc: Doc) -> Range<usize> {
        if self.layout.is_short() {
            return 0..self.len();
        }
        let bucket = self.bucket_of(doc);
        let highs = &self.bytes[self.layout.highs as usize..];
        let (skip, mut zeros) = (bucket / SKIP_BUCKETS, bucket % SKIP_BUCKETS);
        let mut bit =
            if skip == 0 { 0 } else { skip * SKIP_BUCKETS + load_u32(self.bytes, skip - 1) };
        let zeros_at = |bit: usize| Counted::new(load_window(highs, bit) ^ ((1 << WINDOW) - 1));
        if zeros > 0 {
            // Whether the bucket starts in the first window is a coin toss: do not branch on it.
            let passed = zeros_at(bit).ones();
            (bit, zeros) = select_unpredictable(
                passed < zeros,
                (bit + WINDOW, zeros.wrapping_sub(passed)),
                (bit, zeros),
            );
            let mut window = zeros_at(bit);
            while window.ones() < zeros {
                (bit, zeros) = (bit + WINDOW, zeros - window.ones());
                window = zeros_at(bit);
            }
            bit += window.select(zeros - 1) + 1;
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
        let span = self.span(docs);
        let start = out.len();
        out.resize(start + span.indexes.len(), 0);
        let (slots, mut kept) = (&mut out[start..], 0);
        self.decode(span, |posting| {
            slots[kept] = doc_of(posting);
            kept += usize::from(is_followed_by(posting, follower));
        });
        out.truncate(start + kept);
    }

    fn retain(&self, follower: Option<u32>, docs: &mut Vec<Doc>) {
        if let [first, .., last] = docs[..]
            && docs.len() >= SIFT_DOCS / 8
            && (last - first) as usize * self.len()
                < SIFT_RATIO * docs.len() * self.layout.docs as usize
        {
            self.sift(follower, docs);
        }
        let mut kept = 0;
        for at in 0..docs.len() {
            docs[kept] = docs[at];
            kept += usize::from(self.has(docs[at], follower));
        }
        docs.truncate(kept);
    }
}

/// Writes a whole list into zeroed `bytes`, which reach past its padding.
#[inline(always)]
pub fn write_postings(bytes: &mut [u8], layout: Layout, postings: &[Posting]) {
    let mut lows = BitWriter::at(layout.lows as usize);
    if layout.is_short() {
        postings.iter().for_each(|&posting| lows.push(bytes, posting.into(), layout.low_bits));
        return;
    }
    let mut skips = 0;
    let mut write_skips = |bytes: &mut [u8], until: usize, written: usize| {
        while skips < until {
            bytes[4 * skips..][..4].copy_from_slice(&(written as u32).to_le_bytes());
            skips += 1;
        }
    };
    // The last bit of the highs that was set, and its byte. Reading that back would stall.
    let (mut last_bit, mut highs) = (0, 0u8);
    for (written, &posting) in postings.iter().enumerate() {
        let bucket = (posting >> layout.low_bits) as usize;
        write_skips(bytes, bucket / SKIP_BUCKETS, written);
        let bit = bucket + written;
        let earlier = select_unpredictable(last_bit / 8 == bit / 8, highs, 0);
        (highs, last_bit) = (earlier | 1 << (bit % 8), bit);
        bytes[layout.highs as usize + bit / 8] = highs;
        lows.push(bytes, (posting & layout.low_mask()).into(), layout.low_bits);
    }
    write_skips(bytes, layout.highs as usize / 4, postings.len());
}
