//! An immutable index of some tweets.
//!
//! ```text
//! directory   u32 for each slot, a range of keys: where its entries start; then where the last end
//! entries     in order of key:
//!               varint   (key - the key before, or the slot's first) * 2 + (more than one posting)
//!               varint   the number of postings, if more than one
//!               the postings
//! ```
//!
//! Most keys are in a single tweet, and cost about six bytes with their posting.

use std::ops::Range;

use bytes::Bytes;

use super::bits::{PADDING, get_varint, load_u32, partition_point, put_varint, width_of};
use super::candidates::Source;
use super::ids::Ids;
use super::keys::{KEY_BITS, Key};
use super::postings::{Doc, Layout, Posting, Postings, PostingsWriter};

/// At most. A merge counts a shared key once for each input, so the usual number is about six.
const KEYS_PER_SLOT: usize = 16;
const MAX_HEADER_BYTES: usize = 10;
/// Entries are zeroed this far ahead, so that most need no call to do it.
const ZEROING_STRIDE: usize = 4096;

#[derive(Clone)]
pub struct Run {
    /// How many merges its tweets have been through.
    pub level: u8,
    pub keys: usize,
    pub ids: Ids,
    pub directory: Vec<u8>,
    pub entries: Bytes,
    /// `entries` is a map of a file.
    pub is_spilled: bool,
    pub lowest: u64,
    pub highest: u64,
}

impl Run {
    pub fn new(level: u8, keys: usize, ids: Ids, directory: Vec<u8>, entries: Vec<u8>) -> Run {
        let (lowest, highest, entries) = (ids.lowest(), ids.get(0), entries.into());
        Run { level, keys, lowest, highest, ids, directory, entries, is_spilled: false }
    }

    pub fn parts(&self) -> [&[u8]; 4] {
        [&self.ids.headers, &self.ids.gaps, &self.directory, &self.entries]
    }

    pub fn memory(&self) -> usize {
        let resident = self.parts().into_iter().take(if self.is_spilled { 3 } else { 4 });
        size_of::<Run>() + resident.map(<[u8]>::len).sum::<usize>()
    }

    /// The docs whose IDs lie between the bounds, inclusive.
    pub fn between(&self, lowest: u64, highest: u64) -> Range<Doc> {
        let docs = self.docs();
        let start = if highest >= self.highest {
            0
        } else {
            partition_point(0..docs, |doc| self.id(doc as Doc) > highest)
        };
        let end = if lowest <= self.lowest {
            docs
        } else {
            partition_point(0..docs, |doc| self.id(doc as Doc) >= lowest)
        };
        start as Doc..end as Doc
    }

    /// Whether the directory is in order and spans the entries.
    pub fn is_sound(&self) -> bool {
        let (starts, odd_bytes) = self.directory.as_chunks::<4>();
        starts.len().saturating_sub(1).is_power_of_two()
            && odd_bytes.is_empty()
            && starts.iter().map(|&start| u32::from_le_bytes(start)).is_sorted()
            && load_u32(&self.directory, self.slots()) + PADDING == self.entries.len()
            && self.keys <= self.entries.len()
    }

    /// The entry after `previous`, or the first.
    #[inline(always)]
    pub fn next_entry(&self, previous: Option<&Entry>) -> Option<Entry> {
        let (mut slot, mut key, at) =
            previous.map_or((0, 0, 0), |entry| (entry.slot, entry.key, entry.end()));
        if at + PADDING >= self.entries.len() {
            return None;
        }
        while at >= self.slot_bytes(slot).end {
            slot += 1;
            key = first_key(slot, slot_shift(self.slots()));
        }
        Some(self.entry(slot, key, at))
    }

    #[inline(always)]
    pub fn postings(&self, entry: &Entry) -> Postings<'_> {
        Postings::new(&self.entries[entry.start..], entry.layout)
    }

    fn slots(&self) -> usize {
        self.directory.len() / 4 - 1
    }

    #[inline(always)]
    fn slot_bytes(&self, slot: usize) -> Range<usize> {
        load_u32(&self.directory, slot)..load_u32(&self.directory, slot + 1)
    }

    #[inline(always)]
    fn entry(&self, slot: usize, key_before: Key, at: usize) -> Entry {
        let (header, at) = get_varint(&self.entries, at);
        let (len, start) = if header & 1 == 1 { get_varint(&self.entries, at) } else { (1, at) };
        Entry {
            key: key_before + (header >> 1) as Key,
            slot,
            start,
            layout: Layout::new(len as usize, self.ids.len),
        }
    }
}

impl Source for Run {
    type List<'a> = Postings<'a>;

    fn docs(&self) -> usize {
        self.ids.len
    }

    #[inline]
    fn id(&self, doc: Doc) -> u64 {
        self.ids.get(doc)
    }

    #[inline]
    fn find(&self, key: Key) -> Option<Postings<'_>> {
        let shift = slot_shift(self.slots());
        let slot = slot_of(key, shift);
        let Range { start: mut at, end } = self.slot_bytes(slot);
        let mut key_before = first_key(slot, shift);
        while at < end {
            let entry = self.entry(slot, key_before, at);
            if entry.key >= key {
                return (entry.key == key).then(|| self.postings(&entry));
            }
            (key_before, at) = (entry.key, entry.end());
        }
        None
    }
}

/// A key's place in a run.
#[derive(Clone, Copy)]
pub struct Entry {
    pub key: Key,
    slot: usize,
    start: usize,
    layout: Layout,
}

impl Entry {
    #[inline(always)]
    fn end(&self) -> usize {
        self.start + self.layout.bytes()
    }
}

fn slot_shift(slots: usize) -> u32 {
    KEY_BITS.saturating_sub(slots.trailing_zeros())
}

fn slot_of(key: Key, shift: u32) -> usize {
    (key >> shift) as usize
}

fn first_key(slot: usize, shift: u32) -> Key {
    (slot << shift) as Key
}

/// Builds a run from its keys in ascending order.
pub struct RunWriter {
    docs: usize,
    slots: usize,
    keys: usize,
    directory: Vec<u8>,
    entries: Vec<u8>,
    last_key: Key,
    list: PostingsWriter,
    list_bytes: Range<usize>,
}

impl RunWriter {
    pub fn new(docs: usize, expected_keys: usize, expected_bytes: usize) -> RunWriter {
        let slots = 1 << width_of((expected_keys / KEYS_PER_SLOT) as u64);
        RunWriter {
            docs,
            slots,
            keys: 0,
            directory: Vec::with_capacity(4 * (slots + 1)),
            entries: Vec::with_capacity(expected_bytes + 2 * ZEROING_STRIDE),
            last_key: 0,
            list: PostingsWriter::new(Layout::default()),
            list_bytes: 0..0,
        }
    }

    /// Opens the list of `key`, to be filled with exactly `len` postings.
    #[inline(always)]
    pub fn open(&mut self, key: Key, len: usize) {
        let layout = Layout::new(len, self.docs);
        let mut at = self.list_bytes.end;
        let needed = at + MAX_HEADER_BYTES + layout.bytes() + PADDING;
        if needed > self.entries.len() {
            self.entries.resize(needed + ZEROING_STRIDE, 0);
        }
        let shift = slot_shift(self.slots);
        let slot = slot_of(key, shift);
        self.start_slots(slot);
        let gap = key - self.last_key.max(first_key(slot, shift));
        at = put_varint(&mut self.entries, at, u64::from(gap) << 1 | u64::from(len > 1));
        if len > 1 {
            at = put_varint(&mut self.entries, at, len as u64);
        }
        self.keys += 1;
        self.last_key = key;
        self.list = PostingsWriter::new(layout);
        self.list_bytes = at..at + layout.bytes();
    }

    #[inline(always)]
    pub fn extend(&mut self, postings: &[Posting]) {
        self.list.extend(&mut self.entries[self.list_bytes.start..], postings);
    }

    pub fn finish(mut self, level: u8, ids: Ids) -> Run {
        self.start_slots(self.slots);
        self.entries.resize(self.list_bytes.end + PADDING, 0);
        self.entries.shrink_to_fit();
        Run::new(level, self.keys, ids, self.directory, self.entries)
    }

    /// The bytes written so far: the room reserved beyond them is not yet touched.
    pub fn memory(&self) -> usize {
        self.directory.len() + self.entries.len()
    }

    #[inline(always)]
    fn start_slots(&mut self, through: usize) {
        while self.directory.len() <= 4 * through {
            self.directory.extend((self.list_bytes.end as u32).to_le_bytes());
        }
    }
}
