//! User names, interned to dense numbers that never leave their shard.

use std::io;

use compact_str::CompactString;

use super::collections::{CowVec, Hash, Index, prefetch};
use crate::codec;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct NameNo(pub u32);

impl NameNo {
    /// For a number read from a file.
    pub fn checked(number: u32, names: usize) -> io::Result<Self> {
        let is_known = (number as usize) < names;
        is_known.then_some(Self(number)).ok_or_else(|| codec::invalid("a user has an unknown name"))
    }
}

pub type NameList = CowVec<CompactString, 256>;

#[derive(Default)]
pub struct Names {
    list: NameList,
    index: Index,
    long_bytes: usize,
}

impl Names {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    #[inline]
    pub fn get(&self, NameNo(number): NameNo) -> &CompactString {
        &self.list[number as usize]
    }

    pub fn find(&self, name: &str) -> Option<NameNo> {
        self.find_hashed(name, Hash::of(name))
    }

    /// Starts the first of the loads that finding a name takes.
    #[inline]
    pub fn prefetch(&self, name: &str) {
        self.index.prefetch(Hash::of(name));
    }

    #[inline]
    fn find_hashed(&self, name: &str, hash: Hash) -> Option<NameNo> {
        let mut numbers = self.index.candidates(hash).map(|number| NameNo(number as u32));
        numbers.find(|&number| self.get(number) == name)
    }

    /// Takes each step for all the names together, so that their cache misses overlap.
    pub fn find_all(&self, names: &[&str]) -> Vec<Option<NameNo>> {
        let hashes: Vec<Hash> = names
            .iter()
            .map(|&name| Hash::of(name))
            .inspect(|&hash| self.index.prefetch(hash))
            .collect();
        for number in hashes.iter().filter_map(|&hash| self.index.candidates(hash).next()) {
            prefetch(&self.list[number as usize]);
        }
        names.iter().zip(hashes).map(|(name, hash)| self.find_hashed(name, hash)).collect()
    }

    pub fn intern(&mut self, name: &str) -> NameNo {
        self.find(name).unwrap_or_else(|| self.push(name.into()))
    }

    fn push(&mut self, name: CompactString) -> NameNo {
        let hash = Hash::of(name.as_str());
        self.long_bytes += if name.is_heap_allocated() { name.len() } else { 0 };
        let number = self.list.push(name);
        self.index.insert(hash, number as u64);
        NameNo(u32::try_from(number).expect("a shard has fewer than 2^32 names"))
    }

    pub fn memory(&self) -> usize {
        self.list.memory() + self.index.memory() + self.long_bytes
    }

    pub fn freeze(&self) -> NameList {
        self.list.clone()
    }

    pub fn load(input: &mut impl io::Read) -> io::Result<Self> {
        let mut names = Self::default();
        for _ in 0..codec::read::<u64>(input)? {
            names.push(codec::read(input)?);
        }
        Ok(names)
    }
}
