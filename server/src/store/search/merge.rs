//! Merges runs into one, a slice of work at a time, while searches go on using the inputs.
//!
//! First the IDs are merged, which gives every tweet its new doc. Then the keys are, and a list
//! too long for one slice is written in stretches of docs.

use std::ops::Range;
use std::sync::Arc;

use super::bits::partition_point;
use super::candidates::{List, Source};
use super::ids::IdsWriter;
use super::limits::MAX_FAN_IN;
use super::postings::{Doc, Posting, doc_of, posting};
use super::run::{Entry, Run, RunWriter};

/// The work for a tweet's ID and for a key, where a posting's is one.
const ID_WORK: usize = 3;
const KEY_WORK: usize = 4;
/// Above every key.
const NO_KEY: u64 = u64::MAX;

pub struct Merge {
    inputs: Vec<Input>,
    /// The key of each input's next entry, side by side so that the least is found without a branch.
    next_keys: [u64; MAX_FAN_IN],
    docs: usize,
    numbered: usize,
    ids: IdsWriter,
    output: RunWriter,
    open: Option<OpenList>,
    /// A list is written in stretches of about this many postings.
    stretch: usize,
    postings: Vec<Posting>,
}

struct Input {
    run: Arc<Run>,
    /// The new doc of each doc numbered so far.
    new_docs: Vec<Doc>,
    /// These docs all move up by `shift`, so they need no look at `new_docs`, which is mostly out of
    /// the cache. Unless runs overlap, that is all of them.
    steady: Range<Doc>,
    shift: Doc,
    next_id: Option<u64>,
    entry: Option<Entry>,
}

#[derive(Clone, Copy)]
struct OpenList {
    /// A bit for each input that has the key.
    holders: u32,
    next_doc: usize,
    stride: usize,
}

impl Merge {
    /// Takes up to `MAX_FAN_IN` runs of one level, those with the highest IDs first.
    pub fn new(runs: Vec<Arc<Run>>, stretch: usize) -> Merge {
        let total = |measure: fn(&Run) -> usize| runs.iter().map(|run| measure(run)).sum::<usize>();
        // Docs take more bits in a larger run. Growing instead would copy it all in one step.
        let with_room = |bytes: usize| bytes + bytes / 4;
        let docs = total(Run::docs);
        let ids = IdsWriter::new(docs, with_room(total(|run| run.ids.gaps.len())));
        let output =
            RunWriter::new(docs, total(|run| run.keys), with_room(total(|run| run.entries.len())));
        let input = |run: Arc<Run>| Input {
            new_docs: Vec::with_capacity(run.docs()),
            steady: 0..0,
            shift: 0,
            next_id: Some(run.highest),
            entry: run.next_entry(None),
            run,
        };
        let inputs: Vec<Input> = runs.into_iter().map(input).collect();
        let next_keys = std::array::from_fn(|at| inputs.get(at).map_or(NO_KEY, Input::next_key));
        Merge {
            inputs,
            next_keys,
            docs,
            numbered: 0,
            ids,
            output,
            open: None,
            stretch,
            postings: Vec::new(),
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.inputs.iter().map(|input| &input.run)
    }

    pub fn memory(&self) -> usize {
        self.output.memory() + self.numbered * (size_of::<Doc>() + size_of::<u64>())
    }

    /// Spends about `allowance` and says whether the merge is ready to `finish`.
    pub fn advance(&mut self, allowance: &mut usize) -> bool {
        while *allowance > 0 {
            let work = if self.numbered < self.docs {
                self.number_next_tweet();
                ID_WORK
            } else if let Some(list) = self.open.take().or_else(|| self.open_next_list()) {
                KEY_WORK + self.write_stretch(list)
            } else {
                return true;
            };
            *allowance = allowance.saturating_sub(work);
        }
        false
    }

    pub fn finish(self, level: u8) -> Run {
        self.output.finish(level, self.ids.finish())
    }

    fn number_next_tweet(&mut self) {
        if let Some(input) = self.inputs.iter_mut().max_by_key(|input| input.next_id)
            && let Some(id) = input.next_id
        {
            self.ids.push(id);
            input.new_docs.push(self.numbered as Doc);
            let next = input.new_docs.len();
            input.next_id = (next < input.run.docs()).then(|| input.run.id(next as Doc));
            if input.next_id.is_none() {
                input.find_steady();
            }
        }
        self.numbered += 1;
    }

    #[inline(always)]
    fn open_next_list(&mut self) -> Option<OpenList> {
        let key =
            Some(self.next_keys.into_iter().fold(NO_KEY, u64::min)).filter(|&key| key != NO_KEY)?;
        let holders =
            self.next_keys.iter().rfold(0, |bits, &next| bits << 1 | u32::from(next == key));
        let len: usize = set_bits(holders).map(|at| self.inputs[at].len()).sum();
        self.output.open(key, len);
        let stride = if len <= self.stretch {
            self.docs
        } else {
            self.docs.div_ceil(len.div_ceil(self.stretch))
        };
        Some(OpenList { holders, next_doc: 0, stride })
    }

    /// Gives the number of its postings.
    #[inline(always)]
    fn write_stretch(&mut self, list: OpenList) -> usize {
        let end = list.next_doc + list.stride;
        let is_last = end >= self.docs;
        let mut filled = 0;
        for at in set_bits(list.holders) {
            let input = &mut self.inputs[at];
            let Some(entry) = &input.entry else { continue };
            let old_doc = |new_doc: usize| {
                input.new_docs.partition_point(|&doc| (doc as usize) < new_doc) as Doc
            };
            let from = if list.next_doc == 0 { 0 } else { old_doc(list.next_doc) };
            let to = if is_last { Doc::MAX } else { old_doc(end) };
            let (steady, shift) = (input.steady.clone(), input.shift);
            let renumber = |old: Posting| match doc_of(old) {
                doc if steady.contains(&doc) => posting(doc + shift, old),
                doc => posting(input.new_docs[doc as usize], old),
            };
            let own = input.run.postings(entry);
            let (span, seam) = (own.span(from..to), filled);
            if self.postings.len() < seam + span.len() {
                self.postings.resize(seam + span.len(), 0);
            }
            let postings = &mut self.postings[..];
            own.decode(span, |old| {
                postings[filled] = renumber(old);
                filled += 1;
            });
            mend(&mut postings[..filled], seam);
            if is_last {
                input.entry = input.run.next_entry(Some(entry));
                self.next_keys[at] = input.next_key();
            }
        }
        self.output.extend(&self.postings[..filled]);
        self.open = (!is_last).then_some(OpenList { next_doc: end, ..list });
        filled
    }
}

impl Input {
    fn find_steady(&mut self) {
        let (docs, shift_of) = (self.new_docs.len(), |doc: usize| self.new_docs[doc] - doc as Doc);
        let shift = shift_of(docs / 2);
        let first_from = |least| partition_point(0..docs, |doc| shift_of(doc) < least) as Doc;
        (self.steady, self.shift) = (first_from(shift)..first_from(shift + 1), shift);
    }

    fn next_key(&self) -> u64 {
        self.entry.map_or(NO_KEY, |entry| entry.key)
    }

    fn len(&self) -> usize {
        self.entry.as_ref().map_or(0, |entry| self.run.postings(entry).len())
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
