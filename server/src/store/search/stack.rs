//! A buffer on top of its runs, and the merges that each `add` pays a little of.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::buffer::Buffer;
use super::candidates::Source;
use super::limits::{MAX_SLICES_PER_ADD, MERGE_PACE, Shape, TOP_LEVEL};
use super::merge::Merge;
use super::run::Run;

#[derive(Default)]
pub struct Stack {
    pub shape: Shape,
    pub buffer: Buffer,
    /// By highest ID, descending.
    pub runs: Arc<[Arc<Run>]>,
    /// The merge under way from each level.
    pub merges: [Option<Merge>; TOP_LEVEL as usize],
    /// Merged runs, freed one at a time because giving memory back is slow.
    retired: Vec<Arc<Run>>,
    owed_work: usize,
    /// Deleted tweets that it still holds, and those of them that are being purged.
    pub removed: BTreeSet<u64>,
    pub purging: BTreeSet<u64>,
}

impl Stack {
    pub fn new(shape: Shape, runs: Vec<Arc<Run>>) -> Stack {
        let mut stack = Stack { shape, ..Stack::default() };
        stack.set_runs(runs);
        stack
    }

    /// `fill` pushes the tweet's postings.
    #[inline]
    pub fn add(&mut self, id: u64, fill: impl FnOnce(&mut Buffer)) {
        let postings_before = self.buffer.postings();
        self.buffer.open(id);
        fill(&mut self.buffer);
        self.owed_work += MERGE_PACE * (self.buffer.postings() - postings_before);
        let is_full = self.buffer.postings() >= self.shape.buffer_postings
            || self.buffer.docs() >= self.shape.buffer_tweets;
        if is_full {
            self.seal();
        }
        // A seal is pause enough for one tweet, unless tweets are so long that most bring one.
        if self.owed_work >= self.shape.merge_slice * if is_full { 2 } else { 1 } {
            self.merge();
        }
    }

    pub fn memory(&self) -> usize {
        let runs: usize = self.runs.iter().chain(&self.retired).map(|run| run.memory()).sum();
        let merges: usize = self.merges.iter().flatten().map(Merge::memory).sum();
        runs + merges + self.buffer.memory() + 16 * (self.removed.len() + self.purging.len())
    }

    /// Gives false if `old` is no longer here. A merge that reads it starts anew.
    pub fn replace(&mut self, old: &Arc<Run>, new: Option<Run>) -> bool {
        let is_old = |run: &Arc<Run>| Arc::ptr_eq(run, old);
        if !self.runs.iter().any(is_old) {
            return false;
        }
        let others = self.runs.iter().filter(|run| !is_old(run)).cloned();
        self.set_runs(others.chain(new.map(Arc::new)).collect());
        for merge in &mut self.merges {
            merge.take_if(|merge| merge.inputs().any(is_old));
        }
        self.retired.clear();
        true
    }

    pub fn seal(&mut self) {
        let runs = self.runs.iter().cloned().chain(self.buffer.seal().map(Arc::new)).collect();
        self.set_runs(runs);
        self.buffer.clear();
    }

    /// Lower levels go first, since their runs pile up fastest.
    fn merge(&mut self) {
        let mut allowance = self.owed_work.min(self.shape.merge_slice * MAX_SLICES_PER_ADD);
        self.owed_work -= allowance;
        self.retired.pop();
        for level in 0..TOP_LEVEL {
            let Some(mut merge) =
                self.merges[usize::from(level)].take().or_else(|| self.start_merge(level))
            else {
                continue;
            };
            if merge.advance(&mut allowance) {
                self.finish_merge(merge, level + 1);
                self.owed_work += allowance;
            } else {
                self.merges[usize::from(level)] = Some(merge);
            }
            return;
        }
        self.owed_work = 0;
    }

    fn start_merge(&self, level: u8) -> Option<Merge> {
        let peers = || self.runs.iter().filter(|run| run.level == level && !run.is_spilled);
        let spare = peers().count().checked_sub(self.shape.fan_in)?;
        Some(Merge::new(peers().skip(spare).cloned().collect(), self.shape.merge_slice / 4))
    }

    fn finish_merge(&mut self, merge: Merge, level: u8) {
        let is_input = |run: &Arc<Run>| merge.inputs().any(|input| Arc::ptr_eq(input, run));
        let (inputs, mut runs): (Vec<Arc<Run>>, Vec<Arc<Run>>) =
            self.runs.iter().cloned().partition(is_input);
        self.retired.extend(inputs);
        runs.push(Arc::new(merge.finish(level)));
        self.set_runs(runs);
    }

    fn set_runs(&mut self, mut runs: Vec<Arc<Run>>) {
        runs.sort_by_key(|run| Reverse(run.highest));
        self.runs = runs.into();
    }
}
