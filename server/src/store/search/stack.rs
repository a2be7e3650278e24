//! A buffer on top of its runs.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::buffer::Buffer;
use super::candidates::Source;
use super::limits::{MAX_FULL_BUFFERS, Shape};
use super::run::Run;

#[derive(Default)]
pub struct Stack {
    pub shape: Shape,
    pub buffer: Buffer,
    /// Earlier buffers that have yet to become runs, the latest first.
    pub full: VecDeque<Arc<Buffer>>,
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
            let next = Buffer::with_room(self.buffer.docs(), self.buffer.postings());
            self.full.push_front(std::mem::replace(&mut self.buffer, next).into());
            self.seal_beyond(MAX_FULL_BUFFERS);
        }
    }

    /// The latest first.
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        std::iter::once(&self.buffer).chain(self.full.iter().map(Arc::as_ref))
    }

    pub fn memory(&self) -> usize {
        let runs: usize = self.runs.iter().map(|run| run.memory()).sum();
        runs + self.buffers().map(Buffer::memory).sum::<usize>()
            + 16 * (self.removed.len() + self.purging.len())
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

    /// Does nothing if the buffer has been sealed meanwhile.
    pub fn replace_buffer(&mut self, old: &Arc<Buffer>, new: Option<Run>) {
        if self.full.pop_back_if(|oldest| Arc::ptr_eq(oldest, old)).is_some() {
            self.replace(&[], new);
        }
    }

    /// Leaves every tweet in a run.
    pub fn seal(&mut self) {
        self.full.push_front(std::mem::take(&mut self.buffer).into());
        self.seal_beyond(0);
    }

    fn seal_beyond(&mut self, most_full: usize) {
        for oldest in self.full.split_off(most_full.min(self.full.len())) {
            self.replace(&[], oldest.seal());
        }
    }

    fn set_runs(&mut self, mut runs: Vec<Arc<Run>>) {
        runs.sort_by_key(|run| Reverse(run.highest));
        self.runs = runs.into();
    }
}
