//! Makes a run from a full buffer or from smaller runs, away from the shard's lock, while searches go
//! on using those.
//!
//! Of runs, first the IDs are merged, which gives every tweet its new doc, and then the keys.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::bits::partition_point;
use super::buffer::Buffer;
use super::candidates::{List, Source};
use super::ids::{Ids, IdsWriter};
use super::index::Index;
use super::limits::{MAX_FAN_IN, TOP_LEVEL};
use super::postings::{Doc, Posting, doc_of, posting};
use super::run::{Entry, Run, RunWriter};
use super::stack::Stack;

/// Those of the runs that merges make. Level 0 is made from a buffer.
pub const MERGE_LEVELS: RangeInclusive<u8> = 0..=TOP_LEVEL;
/// The work for a tweet's ID and for a key, where a posting's is one.
const ID_WORK: usize = 3;
const KEY_WORK: usize = 4;
/// About 100 µs.
const WORK_A_PAUSE: usize = 8192;
/// Above every key.
const NO_KEY: u64 = u64::MAX;

pub struct Merge {
    /// Which of the index's stacks it is for.
    stack: usize,
    parts: Parts,
    merged: Option<Run>,
}

enum Parts {
    Buffer(Arc<Buffer>),
    /// Those with the highest IDs first.
    Runs(Vec<Arc<Run>>),
}

impl Index {
    /// How many full buffers and runs it has. That changes whenever a merge may have become due.
    pub fn parts(&self) -> [usize; 2] {
        let [all, tags] = self.stacks();
        [all.full.len() + tags.full.len(), all.runs.len() + tags.runs.len()]
    }

    /// The merge of the oldest parts that make a run of this level, if there are enough of them.
    pub fn next_merge(&self, level: u8) -> Option<Merge> {
        (0..).zip(self.stacks()).find_map(|(nth, Stack { full, runs, shape, .. })| {
            let parts = match level.checked_sub(1) {
                None => Parts::Buffer(full.back()?.clone()),
                Some(below) => {
                    let peers = || runs.iter().filter(|run| run.level == below && !run.is_spilled);
                    let spare = peers().count().checked_sub(shape.fan_in)?;
                    Parts::Runs(peers().skip(spare).cloned().collect())
                }
            };
            Some(Merge { stack: nth, parts, merged: None })
        })
    }

    /// Does nothing if one of the parts has been sealed, purged or spilled meanwhile. The parts are
    /// freed with the merge, which takes a while.
    pub fn finish_merge(&mut self, Merge { stack, parts, merged }: &mut Merge) {
        let (stack, merged) = (&mut *self.stacks_mut()[*stack], merged.take());
        match parts {
            Parts::Buffer(buffer) => stack.replace_buffer(buffer, merged),
            Parts::Runs(runs) => _ = stack.replace(runs, merged),
        }
    }

    /// Does every merge that is due, here and now.
    pub fn merge_all(&mut self) {
        for level in MERGE_LEVELS {
            while let Some(merge) = self.next_merge(level) {
                self.finish_merge(&mut merge.run(&mut || ()));
            }
        }
    }
}

impl Merge {
    /// It blocks. A merge of runs calls `pause` often.
    pub fn run(mut self, pause: &mut dyn FnMut()) -> Self {
        self.merged = match &self.parts {
            Parts::Buffer(buffer) => buffer.seal(),
            Parts::Runs(runs) => Some(merged(runs, pause)),
        };
        self
    }
}

fn merged(runs: &[Arc<Run>], pause: &mut dyn FnMut()) -> Run {
    let mut unpaused = 0;
    let mut spend = |work: usize| {
        unpaused += work;
        if unpaused >= WORK_A_PAUSE {
            unpaused = 0;
            pause();
        }
    };
    let total = |measure: fn(&Run) -> usize| runs.iter().map(|run| measure(run)).sum::<usize>();
    // Docs take more bits in a larger run.
    let with_room = |bytes: usize| bytes + bytes / 4;
    let ids = IdsWriter::new(total(Run::docs), with_room(total(|run| run.ids.gaps.len())));
    let (ids, new_docs) = number_tweets(runs, ids, &mut spend);
    let mut output = RunWriter::new(ids.len, total(|run| run.keys), total(|run| run.entries.len()));

    let mut inputs: Vec<_> =
        runs.iter().zip(new_docs).map(|(run, it)| Input::new(run, it)).collect();
    // Side by side, so that the least is found without a branch.
    let mut next_keys: [u64; MAX_FAN_IN] =
        std::array::from_fn(|at| inputs.get(at).map_or(NO_KEY, Input::next_key));
    let mut postings = Vec::new();
    while let key = next_keys.into_iter().fold(NO_KEY, u64::min)
        && key != NO_KEY
    {
        let holders = next_keys.iter().rfold(0, |bits, &next| bits << 1 | u32::from(next == key));
        let mut filled = 0;
        for at in set_bits(holders) {
            let seam = filled;
            filled = inputs[at].take_list(&mut postings, seam);
            next_keys[at] = inputs[at].next_key();
            mend(&mut postings[..filled], seam);
            spend(filled - seam);
        }
        output.add(key, &postings[..filled]);
        spend(KEY_WORK);
    }
    output.finish(runs[0].level + 1, ids)
}

/// Gives all the IDs, and for each run the new doc of each of its docs.
fn number_tweets(
    runs: &[Arc<Run>],
    mut ids: IdsWriter,
    spend: &mut impl FnMut(usize),
) -> (Ids, Vec<Vec<Doc>>) {
    let mut new_docs: Vec<Vec<Doc>> =
        runs.iter().map(|run| Vec::with_capacity(run.docs())).collect();
    let mut next_ids: Vec<Option<u64>> = runs.iter().map(|run| Some(run.highest)).collect();
    for doc in 0.. {
        let highest = next_ids.iter().enumerate().max_by_key(|&(_, &id)| id);
        let Some((at, &Some(id))) = highest else { break };
        ids.push(id);
        new_docs[at].push(doc);
        let next = new_docs[at].len();
        next_ids[at] = (next < runs[at].docs()).then(|| runs[at].id(next as Doc));
        spend(ID_WORK);
    }
    (ids.finish(), new_docs)
}

struct Input<'r> {
    run: &'r Run,
    entry: Option<Entry>,
    new_docs: Vec<Doc>,
    /// These docs all move up by `shift`, so they need no look at `new_docs`, which is mostly out of
    /// the cache. Unless runs overlap, that is all of them.
    steady: Range<Doc>,
    shift: Doc,
}

impl<'r> Input<'r> {
    fn new(run: &'r Run, new_docs: Vec<Doc>) -> Self {
        let shift_of = |doc: usize| new_docs[doc] - doc as Doc;
        let shift = shift_of(run.docs() / 2);
        let first_from = |least| partition_point(0..run.docs(), |doc| shift_of(doc) < least) as Doc;
        let steady = first_from(shift)..first_from(shift + 1);
        Self { run, entry: run.next_entry(None), new_docs, steady, shift }
    }

    fn next_key(&self) -> u64 {
        self.entry.map_or(NO_KEY, |entry| entry.key)
    }

    /// Writes the next key's postings, renumbered, from `filled` on. Gives where they end.
    #[inline(always)]
    fn take_list(&mut self, postings: &mut Vec<Posting>, mut filled: usize) -> usize {
        let Some(entry) = &self.entry else { return filled };
        let own = self.run.postings(entry);
        if postings.len() < filled + own.len() {
            postings.resize(filled + own.len(), 0);
        }
        let (postings, steady, shift) = (&mut postings[..], self.steady.clone(), self.shift);
        own.decode(own.span(0..Doc::MAX), |old| {
            postings[filled] = match doc_of(old) {
                doc if steady.contains(&doc) => posting(doc + shift, old),
                doc => posting(self.new_docs[doc as usize], old),
            };
            filled += 1;
        });
        self.entry = self.run.next_entry(Some(entry));
        filled
    }
}

#[inline(always)]
fn set_bits(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// Orders postings that are in order on both sides of `seam`. Runs mostly overlap little or not at
/// all, so only the overlap is sorted.
#[inline(always)]
fn mend(postings: &mut [Posting], seam: usize) {
    let (left, right) = postings.split_at(seam);
    if let (Some(&last), Some(&first)) = (left.last(), right.first())
        && last > first
    {
        let start = left.partition_point(|&posting| posting < first);
        let end = seam + right.partition_point(|&posting| posting < last);
        postings[start..end].sort_by_key(|&posting| doc_of(posting));
    }
}
