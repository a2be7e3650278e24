//! Lets the postings of large runs leave RAM. A search stops at the newest runs that fill its page,
//! so it seldom reads the old ones. A spilled run merges no further.

use std::sync::Arc;

use bytes::Bytes;

use super::{index::Index, run::Run};

/// Runs of this level have a few megabytes. The smaller ones soon merge.
pub(super) const SPILL_LEVEL: u8 = 2;

pub struct Spillable(Arc<Run>);

impl Spillable {
    pub fn postings(&self) -> &[u8] {
        &self.0.entries
    }
}

impl Index {
    fn large_resident_runs(&self) -> impl DoubleEndedIterator<Item = &Arc<Run>> {
        self.runs.iter().filter(|run| run.level >= SPILL_LEVEL && !run.is_spilled)
    }

    pub fn spillable_bytes(&self) -> usize {
        self.large_resident_runs().map(|run| run.entries.len()).sum()
    }

    /// The run with the oldest tweets.
    pub fn spillable(&self) -> Option<Spillable> {
        self.large_resident_runs().next_back().cloned().map(Spillable)
    }

    /// `entries` are the same bytes as the run's postings.
    pub fn replace(&mut self, Spillable(old): &Spillable, entries: Bytes) {
        let spilled = || Run { entries: entries.clone(), is_spilled: true, ..Run::clone(old) };
        let runs = self
            .runs
            .iter()
            .map(|run| if Arc::ptr_eq(run, old) { spilled().into() } else { run.clone() });
        self.runs = runs.collect();
        for merge in &mut self.merges {
            merge.take_if(|merge| merge.inputs().any(|input| Arc::ptr_eq(input, old)));
        }
    }
}
