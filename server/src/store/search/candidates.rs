//! Finds the docs of a run, or of the buffer, that have a query's keys.
//!
//! The cheapest clause leads: its docs are decoded a stretch at a time, and the
//! other lists are asked only about those.

use std::ops::Range;

use smallvec::SmallVec;

use super::keys::{FOLLOWER_BITS, Key, Probe};
use super::postings::Doc;

/// The work of finding a key, of decoding a posting, and of asking a list about a doc.
const FIND_WORK: u64 = 150;
const DECODE_WORK: u64 = 2;
const ASK_WORK: u64 = 16;

/// A run or the buffer.
pub trait Source {
    type List<'a>: List
    where
        Self: 'a;

    fn docs(&self) -> usize;
    fn id(&self, doc: Doc) -> u64;
    fn find(&self, key: Key) -> Option<Self::List<'_>>;
}

/// The postings of one key.
pub trait List: Copy {
    /// At least as many as there are.
    fn len(&self) -> usize;
    /// Appends those of `docs` that are in the list, in order but perhaps more than once.
    fn collect(&self, docs: Range<Doc>, follower: Option<u32>, out: &mut Vec<Doc>);
    /// Keeps those of the ascending `docs` that are in the list.
    fn retain(&self, follower: Option<u32>, docs: &mut Vec<Doc>);
}

#[derive(Clone, Copy)]
struct Check<L> {
    clause: u8,
    term: u8,
    follower: Option<u32>,
    list: L,
}

impl<L: List> Check<L> {
    /// The work of leading with it. A follower leaves few docs to ask the other lists about.
    fn lead_work(&self) -> u64 {
        let asking = if self.follower.is_some() { ASK_WORK >> FOLLOWER_BITS } else { ASK_WORK };
        self.list.len() as u64 * (DECODE_WORK + asking)
    }
}

/// A query's lists in one source.
pub struct Plan<L> {
    /// By clause, then by term; within a term, the cheapest to lead with first.
    checks: SmallVec<[Check<L>; 4]>,
    /// The checks of the leading clause.
    leaders: Range<usize>,
    /// The postings of the first list of each leading term.
    lead_len: usize,
    docs: usize,
}

impl<L: List> Plan<L> {
    pub fn new() -> Plan<L> {
        Plan { checks: SmallVec::new(), leaders: 0..0, lead_len: 0, docs: 0 }
    }

    /// Looks the keys up in `source`. False if no doc there can pass `filter`.
    #[inline]
    pub fn open<'a, S>(&mut self, source: &'a S, filter: &[Vec<Vec<Probe>>], work: &mut u64) -> bool
    where
        S: Source<List<'a> = L>,
    {
        self.checks.clear();
        self.docs = source.docs();
        let mut least_work = u64::MAX;
        for (clause, terms) in (0..).zip(filter) {
            let clause_start = self.checks.len();
            let (mut clause_len, mut clause_work) = (0, 0);
            for (term, probes) in (0..).zip(terms) {
                let start = self.checks.len();
                *work += FIND_WORK * probes.len() as u64;
                for &Probe { key, follower } in probes {
                    let Some(list) = source.find(key) else {
                        self.checks.truncate(start);
                        break;
                    };
                    self.checks.push(Check { clause, term, follower, list });
                }
                self.checks[start..].sort_unstable_by_key(Check::lead_work);
                if let Some(first) = self.checks.get(start) {
                    clause_len += first.list.len();
                    clause_work += first.lead_work();
                }
            }
            if clause_len == 0 {
                return false;
            }
            if clause_work < least_work {
                least_work = clause_work;
                (self.leaders, self.lead_len) = (clause_start..self.checks.len(), clause_len);
            }
        }
        true
    }

    /// How many docs in a row hold about `postings` of the leading clause.
    pub fn span(&self, postings: usize) -> Doc {
        if postings >= self.lead_len {
            self.docs as Doc
        } else {
            (postings * self.docs / self.lead_len) as Doc + 1
        }
    }

    /// The most docs to `narrow` at once, so that it takes a fraction of a step.
    pub fn max_batch(&self) -> usize {
        (2048 / self.checks.len()).max(32)
    }

    /// Replaces `out` with those of `docs` that the leading clause may hold for, in order.
    pub fn lead(&self, docs: Range<Doc>, out: &mut Vec<Doc>, work: &mut u64) {
        out.clear();
        let mut leading_terms = 0;
        for term in terms(&self.checks[self.leaders.clone()]) {
            term[0].list.collect(docs.clone(), term[0].follower, out);
            leading_terms += 1;
        }
        let expected = self.lead_len * docs.len() / self.docs;
        *work += leading_terms * ASK_WORK + DECODE_WORK * expected.max(out.len()) as u64;
        if leading_terms > 1 {
            *work += ASK_WORK * out.len() as u64;
            out.sort_unstable();
        }
        out.dedup();
    }

    /// Keeps those of the docs from `lead` that pass every clause.
    pub fn narrow(&self, docs: &mut Vec<Doc>, work: &mut u64) {
        let mut retain = |checks: &[Check<L>], docs: &mut Vec<Doc>| {
            for check in checks {
                *work += ASK_WORK * docs.len() as u64;
                check.list.retain(check.follower, docs);
            }
        };
        for clause in self.checks.chunk_by(|a, b| a.clause == b.clause) {
            let leads = clause[0].clause == self.checks[self.leaders.start].clause;
            let alternatives = terms(clause).count();
            if alternatives == 1 {
                retain(&clause[usize::from(leads)..], docs);
            } else if !leads || alternatives < clause.len() {
                let before = std::mem::take(docs);
                for term in terms(clause) {
                    let mut kept = before.clone();
                    retain(term, &mut kept);
                    docs.append(&mut kept);
                }
                docs.sort_unstable();
                docs.dedup();
            }
        }
    }
}

fn terms<L>(clause: &[Check<L>]) -> impl Iterator<Item = &[Check<L>]> {
    clause.chunk_by(|a, b| a.term == b.term)
}
