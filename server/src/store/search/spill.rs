//! Lets the postings of large runs leave RAM. A search stops at the newest runs that fill its page,
//! so it seldom reads the old ones. A spilled run merges no further.

use std::sync::Arc;

use bytes::Bytes;

use super::{index::Index, keys::Key, run::Run};

/// Runs of this level have a few megabytes. The smaller ones soon merge.
pub(super) const SPILL_LEVEL: u8 = 2;

pub struct Spillable(Arc<Run>);

impl Spillable {
    pub fn postings(&self) -> &[u8] {
        &self.0.entries
    }
}

/// Some keys' postings in spilled runs.
pub struct SpilledLists {
    pub(super) runs: Vec<Arc<Run>>,
    pub(super) keys: Vec<Key>,
}

impl SpilledLists {
    /// It blocks.
    pub fn page_in(&self) {
        self.runs.iter().for_each(|run| self.keys.iter().for_each(|&key| run.page_in(key)));
    }
}

impl Index {
    fn large_resident_runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        let runs = self.stacks().into_iter().flat_map(|stack| stack.runs.iter());
        runs.filter(|run| run.level >= SPILL_LEVEL && !run.is_spilled)
    }

    pub fn spillable_bytes(&self) -> usize {
        self.large_resident_runs().map(|run| run.entries.len()).sum()
    }

    /// The run with the oldest tweets.
    pub fn spillable(&self) -> Option<Spillable> {
        self.large_resident_runs().min_by_key(|run| run.highest).cloned().map(Spillable)
    }

    /// `entries` are the same bytes as the run's postings.
    pub fn replace(&mut self, Spillable(old): &Spillable, entries: Bytes) {
        let spilled = || Run { entries: entries.clone(), is_spilled: true, ..Run::clone(old) };
        self.stacks_mut()
            .into_iter()
            .any(|stack| stack.replace(std::slice::from_ref(old), Some(spilled())));
    }
}
