//! Takes deleted tweets out of the runs, whose keys would still tell their words. Searches need none
//! of this, as they pass over the deleted.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::candidates::Source;
use super::ids::IdsWriter;
use super::index::Index;
use super::postings::{Doc, doc_of, posting};
use super::run::{Run, RunWriter};
use super::stack::Stack;
use super::text::hashtags;

/// The rewriting of one run.
pub struct Purge {
    /// Which of the index's stacks has it.
    stack: usize,
    run: Arc<Run>,
    /// Ascending. Once it has run, only those that the run had.
    ids: Vec<u64>,
    /// What it leaves, if anything.
    rest: Option<Run>,
}

impl Index {
    /// Notes that a tweet which was added is deleted, or has moved away.
    pub fn remove(&mut self, id: u64, text: &str) {
        self.all.removed.insert(id);
        self.tags.removed.extend(hashtags(text).next().map(|_| id));
    }

    /// Call this before adding a tweet that may have been removed, or a purge would take it again.
    pub fn revive(&mut self, id: u64) {
        for stack in self.stacks_mut() {
            stack.removed.remove(&id);
            stack.purging.remove(&id);
        }
    }

    /// Whether it holds anything of a deleted tweet.
    pub fn has_removed(&self) -> bool {
        self.stacks().iter().any(|stack| stack.removed.len() + stack.purging.len() > 0)
    }

    /// Sets the tweets that are deleted by now aside for [`Self::next_purge`].
    pub fn begin_purges(&mut self) {
        for stack in self.stacks_mut().into_iter().filter(|stack| !stack.removed.is_empty()) {
            stack.seal();
            stack.purging.append(&mut stack.removed);
        }
    }

    pub fn next_purge(&self) -> Option<Purge> {
        (0..).zip(self.stacks()).find_map(|(nth, Stack { runs, purging, .. })| {
            let run = purging.iter().find_map(|&id| runs.iter().find(|run| run.has(id)))?.clone();
            let ids = purging.range(run.lowest..=run.highest).copied().collect();
            Some(Purge { stack: nth, run, ids, rest: None })
        })
    }

    /// Does nothing if the run has been merged or spilled meanwhile.
    pub fn finish_purge(&mut self, Purge { stack, run, ids, rest }: Purge) {
        let stack = &mut *self.stacks_mut()[stack];
        if stack.replace(&[run], rest) {
            // A tweet that moved away and came back is in two runs.
            for id in ids.iter().filter(|&&id| !stack.runs.iter().any(|run| run.has(id))) {
                stack.purging.remove(id);
            }
        }
    }
}

impl Purge {
    /// It blocks.
    pub fn run(mut self, spill: &dyn Fn(&[u8]) -> io::Result<Bytes>) -> io::Result<Self> {
        self.ids.retain(|&id| self.run.has(id));
        self.rest = without(&self.run, &self.ids);
        if let Some(rest) = self.rest.as_mut().filter(|_| self.run.is_spilled) {
            (rest.entries, rest.is_spilled) = (spill(&rest.entries)?, true);
        }
        Ok(self)
    }
}

fn without(run: &Run, gone: &[u64]) -> Option<Run> {
    let (mut kept, mut new_docs) = (Vec::new(), Vec::with_capacity(run.docs()));
    for id in (0..run.docs() as Doc).map(|doc| run.id(doc)) {
        let stays = gone.binary_search(&id).is_err();
        new_docs.push(stays.then_some(kept.len() as Doc));
        kept.extend(stays.then_some(id));
    }
    kept.first()?;
    let mut ids = IdsWriter::new(kept.len(), run.ids.gaps.len());
    kept.iter().for_each(|&id| ids.push(id));
    let (mut output, mut postings) =
        (RunWriter::new(kept.len(), run.keys, run.entries.len()), Vec::new());
    for entry in std::iter::successors(run.next_entry(None), |entry| run.next_entry(Some(entry))) {
        let list = run.postings(&entry);
        postings.clear();
        list.decode(list.span(0..Doc::MAX), |old| {
            postings.extend(new_docs[doc_of(old) as usize].map(|doc| posting(doc, old)));
        });
        if !postings.is_empty() {
            output.add(entry.key, &postings);
        }
    }
    Some(output.finish(run.level, ids.finish()))
}
