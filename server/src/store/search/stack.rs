//! A buffer on top of its runs.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::buffer::Buffer;
use super::candidates::Source;
use super::limits::Shape;
use super::run::Run;

#[derive(Default)]
pub struct Stack {
    pub shape: Shape,
    pub buffer: Buffer,
    /// By highest ID, descending.
    pub runs: Arc<[Arc<Run>]>,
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
        self.buffer.open(id);
        fill(&mut self.buffer);
        if self.buffer.postings() >= self.shape.buffer_postings
            || self.buffer.docs() >= self.shape.buffer_tweets
        {
            self.seal();
        }
    }

    pub fn memory(&self) -> usize {
        let runs: usize = self.runs.iter().map(|run| run.memory()).sum();
        runs + self.buffer.memory() + 16 * (self.removed.len() + self.purging.len())
    }

    /// Gives false, and changes nothing, unless all of `old` are still here.
    pub fn replace(&mut self, old: &[Arc<Run>], new: Option<Run>) -> bool {
        let stays = |run: &&Arc<Run>| !old.iter().any(|old| Arc::ptr_eq(run, old));
        let mut runs: Vec<_> = self.runs.iter().filter(stays).cloned().collect();
        let has_all = runs.len() + old.len() == self.runs.len();
        if has_all {
            runs.extend(new.map(Arc::new));
            self.set_runs(runs);
        }
        has_all
    }

    pub fn seal(&mut self) {
        let runs = self.runs.iter().cloned().chain(self.buffer.seal().map(Arc::new)).collect();
        self.set_runs(runs);
        self.buffer.clear();
    }

    fn set_runs(&mut self, mut runs: Vec<Arc<Run>>) {
        runs.sort_by_key(|run| Reverse(run.highest));
        self.runs = runs.into();
    }
}
