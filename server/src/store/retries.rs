//! The retry keys of the last 24 hours, as fingerprints: 32 bytes each, however long the key.

use std::io;

use roostdb_protocol::{Id, limits::RETRY_KEY_LIFE};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    collections::{CowVec, Hash, Index},
    names::NameNo,
};
use crate::codec;

/// The author stays exact, so one user's keys can never meet another's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RetryKey {
    pub author: u32,
    pub fingerprint: [u8; 12],
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Retry {
    pub key: RetryKey,
    pub content: u64,
    pub id: Id,
}

pub type RetryList = CowVec<Retry, 256>;

#[derive(Default)]
pub struct Retries {
    /// The oldest first.
    list: RetryList,
    index: Index,
}

impl RetryKey {
    pub fn new(NameNo(author): NameNo, key: &[u8]) -> Self {
        let hash = xxh3_128(key).to_le_bytes();
        Self { author, fingerprint: std::array::from_fn(|nth| hash[nth]) }
    }
}

impl Retry {
    fn has_expired(&self, now_ms: u64) -> bool {
        self.id.parts().time_ms + (RETRY_KEY_LIFE.as_millis() as u64) < now_ms
    }
}

impl Retries {
    pub fn get(&self, key: RetryKey, now_ms: u64) -> Option<Retry> {
        let retries = self.index.candidates(Hash::of(key)).map(|at| self.list[at as usize]);
        retries
            .filter(|retry| retry.key == key && !retry.has_expired(now_ms))
            .max_by_key(|retry| retry.id)
    }

    pub fn insert(&mut self, retry: Retry) {
        let at = self.list.push(retry);
        self.index.insert(Hash::of(retry.key), at as u64);
    }

    /// Forgets up to `most` expired keys, so that a day's worth never goes in one step.
    pub fn expire(&mut self, now_ms: u64, most: usize) {
        for at in self.list.numbers().take(most) {
            if !self.list[at].has_expired(now_ms) {
                break;
            }
            self.index.remove(Hash::of(self.list[at].key), at as u64);
            self.list.drop_first();
        }
    }

    pub fn memory(&self) -> usize {
        self.list.memory() + self.index.memory()
    }

    pub fn freeze(&self) -> RetryList {
        self.list.clone()
    }

    pub fn load(input: &mut impl io::Read) -> io::Result<Self> {
        let mut retries = Self::default();
        for _ in 0..codec::read::<u64>(input)? {
            retries.insert(codec::read(input)?);
        }
        Ok(retries)
    }
}
