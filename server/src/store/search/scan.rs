//! Runs a query in steps short enough to take under a lock.
//!
//! The first step gathers the buffers' candidates and, if it must pause, keeps hold of the runs.
//! So a search sees the tweets added before it began, whatever is added, sealed or merged later.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use thiserror::Error;

use super::buffer::Buffer;
use super::candidates::{Plan, Source};
use super::glance::glance;
use super::index::Index;
use super::limits::{MAX_PROBES_PER_TERM, SEARCH_WORK, STEP_WORK};
use super::matcher::Scratch;
use super::page::{Page, Window};
use super::postings::{Doc, Postings};
use super::query::Query;
use super::run::Run;
use super::spill::SpilledLists;

/// The work of fetching a tweet.
const FETCH_WORK: u64 = 200;
/// More, if it is spilled and the system has it cached.
const SPILLED_WORK: u64 = 2_000;
/// Of asking only whether it is there.
const HAS_WORK: u64 = 30;
/// Tweets are fetched this many at a time, so that their cache misses overlap.
const FETCH_BATCH: usize = 24;
const MIN_FETCH_BATCH: usize = 4;
const LOOKAHEAD: usize = 2;
const CACHE_LINE: usize = 64;

/// Where a search reads its candidates.
pub trait Tweets {
    /// The author and the text, or `None` if the tweet is deleted or otherwise not to be found.
    fn get(&self, id: u64) -> Option<(&str, &str)>;

    /// Whether `get` would find a tweet that was indexed. It reads nothing of the tweet.
    fn has(&self, id: u64) -> bool;

    /// Whether `get` may have to wait for the disk.
    fn is_spilled(&self, _id: u64) -> bool {
        false
    }
}

/// What a search has paused for. Reading it in spares the next step a wait for the disk.
pub enum Wanted {
    Tweets(Vec<u64>),
    Lists(SpilledLists),
}

/// The work that a search may still do, in units of roughly a nanosecond.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub(super) left: u64,
    pub(super) step: u64,
}

impl Budget {
    pub fn new(work: u64) -> Budget {
        Budget { left: work, step: STEP_WORK }
    }
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::new(SEARCH_WORK)
    }
}

#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error(
    "the search would read too many tweets that do not match; add a rarer term, or narrow it with BEFORE and SINCE"
)]
pub struct OverBudget;

impl Index {
    /// The matches in `window`, highest ID first, without a pause. Under a lock, use [`Search`].
    pub fn search(
        &self,
        query: &Query,
        window: Window,
        tweets: &impl Tweets,
        budget: &mut Budget,
    ) -> Result<Vec<u64>, OverBudget> {
        let mut search = Search::new(query, window);
        loop {
            if let Some(ids) = search.step(self, tweets, budget)? {
                return Ok(ids);
            }
        }
    }
}

/// A search under way. Between steps it borrows nothing but its query.
pub struct Search<'q> {
    query: &'q Query,
    page: Page,
    /// The runs of the first step, once there has been a pause.
    runs: Option<Arc<[Arc<Run>]>>,
    runs_done: usize,
    /// What is left of the current run, once it is begun.
    docs_left: Option<Range<Doc>>,
    /// How many leading postings to decode next. It starts at about a page, and doubles.
    batch: usize,
    docs: Vec<Doc>,
    /// IDs that await the matcher.
    candidates: Vec<u64>,
    /// Also counts the work of the current step.
    scratch: Scratch,
    step_work: u64,
    wanted: Option<Wanted>,
    /// The spilled tweets that were last wanted, and the runs whose lists have been.
    tweets_read_in: Vec<u64>,
    runs_read_in: usize,
}

impl<'q> Search<'q> {
    pub fn new(query: &'q Query, window: Window) -> Search<'q> {
        Search {
            query,
            page: Page::new(window),
            runs: None,
            runs_done: 0,
            docs_left: None,
            batch: window.count.min(1024) + 8,
            docs: Vec::new(),
            candidates: Vec::new(),
            scratch: Scratch::default(),
            step_work: 0,
            wanted: None,
            tweets_read_in: Vec::new(),
            runs_read_in: 0,
        }
    }

    /// What the last step paused for, if it was the disk.
    pub fn wanted(&mut self) -> Option<Wanted> {
        self.wanted.take()
    }

    /// Works for up to about 200 µs. Gives the matches, highest ID first, or `None` to be called again.
    pub fn step(
        &mut self,
        index: &Index,
        tweets: &impl Tweets,
        budget: &mut Budget,
    ) -> Result<Option<Vec<u64>>, OverBudget> {
        let stack = index.stack_for(self.query);
        if self.runs.is_none()
            && let Some(key) = self.query.sole_key
            && glance(stack, key, &mut self.page, tweets)
        {
            return Ok(Some(self.page.take()));
        }
        (self.scratch.work, self.wanted) = (0, None);
        self.step_work = budget.step.min(budget.left).max(1);
        let held = self.runs.take();
        let may_go_on = match held {
            None => {
                (self.docs, self.candidates) = (Vec::with_capacity(128), Vec::with_capacity(64));
                stack.buffers().for_each(|buffer| self.scan_buffer(buffer, tweets));
                self.check_if_enough(tweets)
            }
            Some(_) => self.check_candidates(tweets),
        };
        let runs = held.as_ref().unwrap_or(&stack.runs);
        let is_done = may_go_on
            && self.wanted.is_none()
            && self.scan_runs(runs, tweets)
            && self.check_candidates(tweets);
        budget.left = budget.left.saturating_sub(self.scratch.work);
        if is_done {
            return Ok(Some(self.page.take()));
        }
        self.runs = Some(Arc::clone(runs));
        if budget.left == 0 { Err(OverBudget) } else { Ok(None) }
    }

    fn must_pause(&self) -> bool {
        self.scratch.work >= self.step_work || self.wanted.is_some()
    }

    fn scan_buffer(&mut self, buffer: &Buffer, tweets: &impl Tweets) {
        let may_better = |page: &Page, doc: Doc| {
            buffer.ceiling(doc).is_some_and(|top| page.window.overlaps(buffer.lowest(), top))
        };
        let mut plan = Plan::new();
        if !may_better(&self.page, 0)
            || !plan.open(buffer, &self.query.filter, &mut self.scratch.work)
        {
            return;
        }
        let (mut start, mut span) = (0, plan.span(self.batch));
        while may_better(&self.page, start) {
            let end = (start + span).min(buffer.docs() as Doc);
            plan.lead(start..end, &mut self.docs, &mut self.scratch.work);
            plan.narrow(&mut self.docs, &mut self.scratch.work);
            self.candidates.extend(
                self.docs.iter().map(|&doc| buffer.id(doc)).filter(|&id| self.page.wants(id)),
            );
            // Where tweets came out of order, reading these now would be wasted on better ones ahead.
            if !self.page.window.oldest && self.candidates.first().copied() > buffer.ceiling(end) {
                self.check_if_enough(tweets);
            }
            (start, span) = (end, 2 * span);
        }
    }

    /// This and the methods below return false to pause.
    fn scan_runs(&mut self, runs: &[Arc<Run>], tweets: &impl Tweets) -> bool {
        let (mut plan, mut looked_ahead) = (Plan::new(), 0);
        while self.runs_done < runs.len() {
            let window = self.page.window;
            let nth = |nth: usize| &runs[if window.oldest { runs.len() - 1 - nth } else { nth }];
            let run: &Run = nth(self.runs_done);
            if !window.oldest && run.highest < window.lowest {
                break;
            }
            let is_away = |run: &Run| run.is_spilled && window.overlaps(run.lowest, run.highest);
            if self.runs_done >= self.runs_read_in && is_away(run) {
                // The further a search has come, the further it is likely to go.
                self.runs_read_in = runs.len().min(self.runs_done + 1 + self.runs_done / 8);
                let runs = (self.runs_done..self.runs_read_in).map(nth).filter(|run| is_away(run));
                let keys = self.query.filter.iter().flatten().flatten().map(|probe| probe.key);
                let lists = SpilledLists { runs: runs.cloned().collect(), keys: keys.collect() };
                self.wanted = Some(Wanted::Lists(lists));
                return false;
            }
            // Starts loading what the next runs' plans will read.
            for ahead in (self.runs_done + 1..runs.len()).take(LOOKAHEAD).skip(looked_ahead) {
                let (run, probes) = (nth(ahead), self.query.filter.iter().flatten().flatten());
                probes.take(MAX_PROBES_PER_TERM).for_each(|probe| _ = run.may_have(probe.key));
            }
            looked_ahead = LOOKAHEAD - 1;
            let may_match = window.overlaps(run.lowest, run.highest)
                && plan.open(run, &self.query.filter, &mut self.scratch.work);
            if may_match && !self.scan_run(run, &plan, tweets) {
                return false;
            }
            self.runs_done += 1;
            self.docs_left = None;
            if self.must_pause() {
                return false;
            }
        }
        true
    }

    fn scan_run(&mut self, run: &Run, plan: &Plan<Postings>, tweets: &impl Tweets) -> bool {
        let Window { lowest, highest, oldest, .. } = self.page.window;
        let mut left = self.docs_left.take().unwrap_or_else(|| run.between(lowest, highest));
        while !left.is_empty() {
            let span = plan.span(self.batch.min(plan.max_batch())).min(left.end - left.start);
            let mut stretch =
                if oldest { left.end - span..left.end } else { left.start..left.start + span };
            plan.lead(stretch.clone(), &mut self.docs, &mut self.scratch.work);
            self.trim_burst(&mut stretch, 2 * plan.max_batch());
            left = if oldest { left.start..stretch.start } else { stretch.end..left.end };
            plan.narrow(&mut self.docs, &mut self.scratch.work);
            self.candidates.extend(self.docs.iter().map(|&doc| run.id(doc)));
            if !self.check_if_enough(tweets) || self.must_pause() {
                self.docs_left = Some(left);
                return false;
            }
            if !left.is_empty() {
                self.batch = self.batch.min(plan.max_batch()) * 2;
                if self.page.room() == 0
                    && !self.page.wants(run.id(if oldest { left.end - 1 } else { left.start }))
                {
                    break;
                }
            }
        }
        true
    }

    /// A word that trended is far denser in places than its list's average. Leaves the excess for later.
    fn trim_burst(&mut self, stretch: &mut Range<Doc>, most: usize) {
        if self.docs.len() <= most {
            return;
        }
        if self.page.window.oldest {
            self.docs.drain(..self.docs.len() - most);
            stretch.start = self.docs[0];
        } else {
            stretch.end = self.docs[most];
            self.docs.truncate(most);
        }
    }

    fn check_if_enough(&mut self, tweets: &impl Tweets) -> bool {
        self.candidates.len() < self.page.room().min(FETCH_BATCH) || self.check_candidates(tweets)
    }

    /// Reads the candidates, best first, for as long as they can better the page.
    fn check_candidates(&mut self, tweets: &impl Tweets) -> bool {
        let window = self.page.window;
        self.candidates.sort_unstable_by_key(|&id| window.rank(id));
        if self.query.is_exact {
            for id in self.candidates.drain(..) {
                self.scratch.work += if self.page.wants(id) { HAS_WORK } else { 1 };
                self.page.offer(id, tweets);
            }
            return true;
        }
        let mut checked = 0;
        while self.candidates.get(checked).is_some_and(|&id| self.page.wants(id)) {
            if self.must_pause() {
                self.candidates.drain(..checked);
                return false;
            }
            let end = self
                .candidates
                .len()
                .min(checked + self.page.room().clamp(MIN_FETCH_BATCH, FETCH_BATCH));
            let batch = &self.candidates[checked..end];
            let spilled = || batch.iter().copied().filter(|&id| tweets.is_spilled(id));
            if spilled().any(|id| !self.tweets_read_in.contains(&id)) {
                self.tweets_read_in = spilled().collect();
                self.scratch.work += SPILLED_WORK * self.tweets_read_in.len() as u64;
                self.wanted = Some(Wanted::Tweets(self.tweets_read_in.clone()));
                continue;
            }
            let mut fetched = [None; FETCH_BATCH];
            fetched.iter_mut().zip(batch).for_each(|(tweet, &id)| *tweet = tweets.get(id));
            black_box(
                fetched[..batch.len()].iter().flatten().fold(0, |sum, (_, text)| sum ^ touch(text)),
            );
            for (&id, tweet) in batch.iter().zip(fetched) {
                checked += 1;
                self.scratch.work += FETCH_WORK;
                if let Some((author, text)) = tweet
                    && self.page.wants(id)
                    && self.query.matcher.matches(author, text, &mut self.scratch)
                {
                    self.page.insert(id);
                }
                if self.must_pause() {
                    break;
                }
            }
        }
        self.candidates.clear();
        true
    }
}

/// Starts to load the cache lines of a text of usual length.
#[inline(always)]
fn touch(text: &str) -> u8 {
    let byte =
        |at: usize| text.as_bytes().get(at.min(text.len().saturating_sub(1))).copied().unwrap_or(0);
    byte(0) ^ byte(CACHE_LINE) ^ byte(2 * CACHE_LINE) ^ byte(3 * CACHE_LINE)
}
