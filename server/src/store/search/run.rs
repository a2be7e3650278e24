//! An immutable index of some tweets.
//!
//! ```text
//! directory   for each slot, a range of hashes: where its table is (u32), and two marks for each of
//!             its keys (u32)
//! entries     for each slot that has keys: their postings, in order of key, and then its table
//! table       varint   the bytes of those postings
//!             varint   the number of keys, and for each:
//!               varint   (hash - the hash before, or the slot's first) * 4
//!                        + (it has a tail) * 2 + (more than one posting)
//!               varint   the tail, if it has one
//!               varint   the number of postings, if more than one
//! ```
//!
//! Most keys are in a single tweet, and cost about seven bytes with their posting. The marks
//! tell of nine in ten absent keys that they are absent, so the table is not read.

use std::hint::{black_box, select_unpredictable};
use std::ops::Range;

use bytes::Bytes;
use memmap2::MmapMut;

use super::bits::{PADDING, get_varint, load, load_u32, partition_point, put_varint, width_of};
use super::candidates::Source;
use super::ids::Ids;
use super::keys::{HASH_BITS, Key, TAIL_BITS, hash_of, tail_of};
use super::postings::{Doc, Layout, Posting, Postings, write_postings};
use crate::store::collections::prefetch;

/// At most. A merge counts a shared key once for each input, so the usual number is about six.
const KEYS_PER_SLOT: usize = 16;
const SLOT_BYTES: usize = 8;
const HAS_MANY: u64 = 1;
const HAS_TAIL: u64 = 2;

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
    pub fn new(level: u8, keys: usize, ids: Ids, directory: Vec<u8>, entries: Bytes) -> Run {
        let (lowest, highest) = (ids.lowest(), ids.get(0));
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
    #[inline]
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

    pub fn has(&self, id: u64) -> bool {
        (self.lowest..=self.highest).contains(&id) && !self.between(id, id).is_empty()
    }

    /// Whether the directory is in order and points into the entries.
    pub fn is_sound(&self) -> bool {
        let (slots, odd_bytes) = self.directory.as_chunks::<SLOT_BYTES>();
        slots.len().is_power_of_two()
            && odd_bytes.is_empty()
            && slots.iter().map(|slot| load_u32(slot, 0)).is_sorted()
            && self.slot(slots.len() - 1).0 + PADDING <= self.entries.len()
            && self.keys <= self.entries.len()
    }

    /// The entry after `previous`, or the first.
    #[inline(always)]
    pub fn next_entry(&self, previous: Option<&Entry>) -> Option<Entry> {
        if let Some(previous) = previous.filter(|previous| previous.later_keys > 0) {
            return Some(self.entry_after(previous));
        }
        let from = previous.map_or(0, |previous| self.slot_of(previous.key) + 1);
        (from..self.slots()).find(|&slot| self.slot(slot).1 != 0).map(|slot| self.first_entry(slot))
    }

    #[inline(always)]
    pub fn postings(&self, entry: &Entry) -> Postings<'_> {
        Postings::new(&self.entries[entry.start..], entry.layout)
    }

    /// Goes by the directory alone, and starts to load what [`Source::find`] would read.
    #[inline(always)]
    pub fn may_have(&self, key: Key) -> bool {
        let (table, marked) = self.slot(self.slot_of(key));
        let may_have = marks(key) & !marked == 0;
        prefetch(&self.entries[select_unpredictable(may_have, table, 0)]);
        may_have
    }

    /// Reads the postings of `key` in, if they are spilled. It blocks.
    pub fn page_in(&self, key: Key) {
        const PAGE_BYTES: usize = 4096;
        if let Some(list) = self.find(key).map(|list| list.bytes()) {
            black_box(list.iter().step_by(PAGE_BYTES).chain(list.last()).fold(0, |a, b| a ^ b));
        }
    }

    #[inline(always)]
    fn slots(&self) -> usize {
        self.directory.len() / SLOT_BYTES
    }

    #[inline(always)]
    fn slot_of(&self, key: Key) -> usize {
        (hash_of(key) >> slot_shift(self.slots())) as usize
    }

    /// Where its table is, and its marks.
    #[inline(always)]
    fn slot(&self, slot: usize) -> (usize, u32) {
        let both = load(&self.directory, 8 * SLOT_BYTES * slot);
        (both as u32 as usize, (both >> 32) as u32)
    }

    #[inline(always)]
    fn first_entry(&self, slot: usize) -> Entry {
        let table = self.slot(slot).0;
        let (list_bytes, at) = get_varint(&self.entries, table);
        let (keys, next_row) = get_varint(&self.entries, at);
        self.entry_after(&Entry {
            key: (slot as u64) << slot_shift(self.slots()) << TAIL_BITS,
            start: table - list_bytes as usize,
            layout: Layout::default(),
            next_row,
            later_keys: keys as usize,
        })
    }

    #[inline(always)]
    fn entry_after(&self, before: &Entry) -> Entry {
        let (header, at) = get_varint(&self.entries, before.next_row);
        let optional = |flag: u64, at: usize, otherwise: u64| {
            select_unpredictable(header & flag != 0, get_varint(&self.entries, at), (otherwise, at))
        };
        let (tail, at) = optional(HAS_TAIL, at, 0);
        let (len, next_row) = optional(HAS_MANY, at, 1);
        Entry {
            key: (u64::from(hash_of(before.key)) + (header >> 2)) << TAIL_BITS | tail,
            start: before.start + before.layout.bytes(),
            layout: Layout::new(len as usize, self.ids.len),
            next_row,
            later_keys: before.later_keys - 1,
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

    #[inline(always)]
    fn find(&self, key: Key) -> Option<Postings<'_>> {
        if !self.may_have(key) {
            return None;
        }
        let mut entry = self.first_entry(self.slot_of(key));
        while entry.key < key && entry.later_keys > 0 {
            entry = self.entry_after(&entry);
        }
        (entry.key == key).then(|| {
            prefetch(&self.entries[entry.start]);
            self.postings(&entry)
        })
    }
}

/// A key's place in a run.
#[derive(Clone, Copy)]
pub struct Entry {
    pub key: Key,
    start: usize,
    layout: Layout,
    /// What is left of its table.
    next_row: usize,
    later_keys: usize,
}

#[inline(always)]
fn slot_shift(slots: usize) -> u32 {
    HASH_BITS.saturating_sub(slots.trailing_zeros())
}

#[inline(always)]
fn marks(key: Key) -> u32 {
    let bits = hash_of(key).wrapping_mul(0x9E37_79B1);
    1 << (bits >> 27) | 1 << (bits >> 22 & 31)
}

/// Builds a run from its keys in ascending order.
pub struct RunWriter {
    docs: usize,
    slots: usize,
    keys: usize,
    directory: Vec<u8>,
    /// Runs are made on one thread and freed on another, which leaves gaps in a heap. A map comes
    /// zeroed, costs only the pages that are written, and goes straight back to the system.
    entries: MmapMut,
    /// How much of `entries` is written.
    end: usize,
    /// Of the slot that is next in the directory.
    table: Table,
}

#[derive(Default)]
struct Table {
    rows: Vec<u8>,
    rows_len: usize,
    keys: usize,
    list_bytes: usize,
    marks: u32,
    last_hash: u32,
}

/// Room for twice as much as is expected.
fn pages_for(expected_bytes: usize) -> MmapMut {
    let pages = MmapMut::map_anon(2 * expected_bytes).expect("out of memory");
    // Only where they will be filled. A kernel without huge pages refuses.
    #[cfg(target_os = "linux")]
    let _ = pages.advise_range(memmap2::Advice::HugePage, 0, expected_bytes / 4 * 3);
    pages
}

impl RunWriter {
    pub fn new(docs: usize, expected_keys: usize, expected_bytes: usize) -> RunWriter {
        let slots = 1 << width_of((expected_keys / KEYS_PER_SLOT) as u64);
        RunWriter {
            docs,
            slots,
            keys: 0,
            directory: Vec::with_capacity(SLOT_BYTES * slots),
            entries: pages_for(expected_bytes + PADDING),
            end: 0,
            table: Table::default(),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, key: Key, postings: &[Posting]) {
        let len = postings.len();
        self.close_slots((hash_of(key) >> slot_shift(self.slots)) as usize);
        let (layout, table, tail) = (Layout::new(len, self.docs), &mut self.table, tail_of(key));
        if table.rows.len() < table.rows_len + 3 * PADDING {
            table.rows.resize(2 * table.rows_len + 3 * PADDING, 0);
        }
        let flags = HAS_TAIL * u64::from(tail != 0) + HAS_MANY * u64::from(len > 1);
        let header = u64::from(hash_of(key) - table.last_hash) << 2 | flags;
        let mut at = put_varint(&mut table.rows, table.rows_len, header);
        at = select_unpredictable(tail != 0, put_varint(&mut table.rows, at, tail), at);
        at = select_unpredictable(len > 1, put_varint(&mut table.rows, at, len as u64), at);
        (table.rows_len, table.last_hash) = (at, hash_of(key));
        table.keys += 1;
        table.list_bytes += layout.bytes();
        table.marks |= marks(key);
        self.keys += 1;
        self.make_room(layout.bytes());
        write_postings(&mut self.entries[self.end..], layout, postings);
        self.end += layout.bytes();
    }

    pub fn finish(mut self, level: u8, ids: Ids) -> Run {
        self.close_slots(self.slots);
        let entries = Bytes::from_owner(self.entries).slice(..self.end + PADDING);
        Run::new(level, self.keys, ids, self.directory, entries)
    }

    /// For this much after the last list.
    #[inline(always)]
    fn make_room(&mut self, bytes: usize) {
        let needed = self.end + bytes + PADDING;
        if needed > self.entries.len() {
            let mut larger = pages_for(needed);
            larger[..self.end].copy_from_slice(&self.entries[..self.end]);
            self.entries = larger;
        }
    }

    #[inline(always)]
    fn close_slots(&mut self, until: usize) {
        while self.directory.len() < SLOT_BYTES * until {
            let Table { rows_len, keys, list_bytes, marks, .. } = self.table;
            let mut at = self.end;
            self.directory.extend((at as u64 | u64::from(marks) << 32).to_le_bytes());
            if keys > 0 {
                self.make_room(2 * PADDING + rows_len);
                at = put_varint(&mut self.entries, at, list_bytes as u64);
                at = put_varint(&mut self.entries, at, keys as u64);
                self.entries[at..][..rows_len].copy_from_slice(&self.table.rows[..rows_len]);
                self.end = at + rows_len;
            }
            let last_hash = ((self.directory.len() / SLOT_BYTES) << slot_shift(self.slots)) as u32;
            self.table =
                Table { rows: std::mem::take(&mut self.table.rows), last_hash, ..Table::default() };
        }
    }
}
