//! A hash index from a key's hash to the number of the record that holds the key.
//!
//! It differs from a general hash table in three ways that the store needs: a lookup can be
//! prefetched, an entry costs about 11 bytes, and it grows one 256th at a time without touching the
//! records, so that no write waits for a rehash of the whole.

use std::{hash::BuildHasher, sync::LazyLock};

use super::prefetch;

const PARTS: usize = 256;
const VALUE_BITS: u32 = 40;
const VALUE_MASK: u64 = (1 << VALUE_BITS) - 1;
const EMPTY: u64 = 0;

/// Differs in each process, so clients cannot aim at it and nothing stored may depend on it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Hash(u64);

impl Hash {
    #[inline]
    pub fn of(key: impl std::hash::Hash) -> Self {
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        Self(HASHER.hash_one(key))
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    /// The top 24 bits of the hash, over `value + 1`.
    fn slot(self, value: u64) -> u64 {
        assert!(value < VALUE_MASK, "the index is full");
        self.0 & !VALUE_MASK | (value + 1)
    }
}

pub struct Index {
    parts: Box<[Part; PARTS]>,
    memory: usize,
}

/// Linear probing, never more than four fifths full.
#[derive(Default)]
struct Part {
    slots: Box<[u64]>,
    len: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl Index {
    pub fn with_capacity(entries: usize) -> Self {
        let slots = entries / PARTS * 4 / 3 + 2;
        let part = |_| Part { slots: vec![EMPTY; slots].into(), len: 0 };
        Self { parts: Box::new(std::array::from_fn(part)), memory: PARTS * slots * 8 }
    }

    #[inline]
    pub fn prefetch(&self, hash: Hash) {
        let part = &self.parts[hash.0 as usize % PARTS];
        prefetch(&part.slots[part.home(hash.0)]);
    }

    /// The values stored under this hash, and now and then one stored under another.
    #[inline]
    pub fn candidates(&self, hash: Hash) -> impl Iterator<Item = u64> {
        let part = &self.parts[hash.0 as usize % PARTS];
        let mut at = part.home(hash.0);
        std::iter::from_fn(move || {
            loop {
                let slot = part.slots[at];
                if slot == EMPTY {
                    return None;
                }
                at = part.after(at);
                if (slot ^ hash.0) & !VALUE_MASK == 0 {
                    return Some((slot & VALUE_MASK) - 1);
                }
            }
        })
    }

    pub fn insert(&mut self, hash: Hash, value: u64) {
        let part = &mut self.parts[hash.0 as usize % PARTS];
        part.len += 1;
        if part.len * 5 > part.slots.len() * 4 {
            let more = part.slots.len() / 4 + 4;
            let grown = vec![EMPTY; part.slots.len() + more].into();
            for slot in std::mem::replace(&mut part.slots, grown) {
                if slot != EMPTY {
                    part.place(slot);
                }
            }
            self.memory += more * 8;
        }
        // The new entry takes its home and pushes the run along: pages read the newest tweets.
        let (mut moving, mut at) = (hash.slot(value), part.home(hash.0));
        while moving != EMPTY {
            moving = std::mem::replace(&mut part.slots[at], moving);
            at = part.after(at);
        }
    }

    pub fn replace(&mut self, hash: Hash, old: u64, new: u64) {
        let part = &mut self.parts[hash.0 as usize % PARTS];
        part.slots[part.position(hash.slot(old))] = hash.slot(new);
    }

    pub fn remove(&mut self, hash: Hash, value: u64) {
        let part = &mut self.parts[hash.0 as usize % PARTS];
        let mut at = part.position(hash.slot(value));
        part.slots[at] = EMPTY;
        part.len -= 1;
        // The rest of the run is placed anew, since the gap would hide it.
        loop {
            at = part.after(at);
            match std::mem::replace(&mut part.slots[at], EMPTY) {
                EMPTY => return,
                slot => part.place(slot),
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.memory
    }
}

impl Part {
    #[inline]
    fn home(&self, slot: u64) -> usize {
        (((slot >> VALUE_BITS) * self.slots.len() as u64) >> (64 - VALUE_BITS)) as usize
    }

    #[inline]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.slots.len() { 0 } else { at + 1 }
    }

    fn place(&mut self, slot: u64) {
        let mut at = self.home(slot);
        while self.slots[at] != EMPTY {
            at = self.after(at);
        }
        self.slots[at] = slot;
    }

    fn position(&self, slot: u64) -> usize {
        let mut at = self.home(slot);
        while self.slots[at] != slot {
            assert!(self.slots[at] != EMPTY, "the value is not in the index");
            at = self.after(at);
        }
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_through_growth_and_removal() {
        let mut index = Index::default();
        // Pairs of values share a hash.
        let hash = |value: u64| Hash::of(value / 2);
        (0..50_000).for_each(|value| index.insert(hash(value), value));
        (0..50_000).step_by(3).for_each(|value| index.remove(hash(value), value));
        for value in 0..50_000 {
            let found = index.candidates(hash(value)).filter(|&found| found == value).count();
            assert_eq!(found, usize::from(value % 3 != 0), "{value}");
        }
    }
}
