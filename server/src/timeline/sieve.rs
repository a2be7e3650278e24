//! Fills a page from a stream whose candidates must be judged. It keeps an unbroken run of the
//! entries that pass, and lengthens it until the page is full or the stream ends.
//!
//! Whether a repost is a repeat depends only on the entries below it, so a page is the same whatever
//! its bounds and its `COUNT`.

use std::{collections::VecDeque, sync::Arc};

use roostdb_protocol::{
    Code, Error, Id, PageOptions, Window,
    command::Stream,
    limits::{DEFAULT_PAGE, MAX_PAGE, MAX_SCAN},
};

use super::{
    Reading, Rules,
    judge::{Missing, Passed},
    lists::Recall,
};
use crate::store::collections::prefetch;

/// A repost is left out if its tweet is among this many entries below it.
const LOOKBACK: usize = 40;
/// The most verdicts that a reader's list keeps: three pages, and what lies below their reposts.
const REMEMBERED: usize = 128;

#[derive(Debug, Clone)]
pub struct Judged {
    /// Highest first.
    passed: VecDeque<Passed>,
    /// The part of the stream below them, unless there is none.
    below: Option<Window>,
}

impl Judged {
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.passed.capacity() * size_of::<Passed>()
    }

    /// The start of the page that has no options, as far as every verdict is known.
    pub fn front(&self) -> impl Iterator<Item = &Passed> + Clone {
        let is_known = |entry: &&Passed| entry.repost_of().is_none() || entry.is_repeat.is_some();
        let known = self.passed.iter().take_while(is_known);
        known.filter(|entry| entry.is_repeat != Some(true)).take(DEFAULT_PAGE)
    }

    /// Starts loading the verdicts that a usual page reads.
    pub fn prefetch(&self) {
        let entries_a_line = 64 / size_of::<Passed>();
        self.passed
            .iter()
            .take(DEFAULT_PAGE + DEFAULT_PAGE / 4)
            .step_by(entries_a_line)
            .for_each(prefetch);
    }
}

pub struct Sieve<'s> {
    reading: &'s Reading<'s>,
    stream: Stream<'s>,
    rules: Rules<'s>,
    /// Shared with the reader's list until it changes.
    judged: Arc<Judged>,
    has_changed: bool,
    is_provisional: bool,
    scanned: usize,
}

impl<'s> Sieve<'s> {
    fn new(
        reading: &'s Reading<'s>,
        stream: Stream<'s>,
        rules: Rules<'s>,
        judged: Arc<Judged>,
    ) -> Self {
        Self {
            reading,
            stream,
            rules,
            judged,
            has_changed: false,
            is_provisional: false,
            scanned: 0,
        }
    }

    /// Highest first.
    pub async fn page(
        reading: &'s Reading<'s>,
        stream: Stream<'s>,
        rules: Rules<'s>,
        options: PageOptions<'_>,
        recall: Option<Recall>,
    ) -> Result<Vec<Passed>, Error> {
        let window = options.window;
        let unread =
            |below: Window| Arc::new(Judged { passed: VecDeque::new(), below: Some(below) });
        let whole = Window::newest(0);
        if window.oldest {
            let judged = unread(whole.below(window.lowest));
            return Self::new(reading, stream, rules, judged).oldest(options).await;
        }
        // Verdicts are kept only if they come from replicas as new as the list.
        let is_as_new = || reading.lists.is_no_newer_than(&reading.view);
        let recall = recall.filter(|_| rules.viewer == rules.reader && is_as_new());
        let stamp = recall.as_ref().map(|recall| recall.stamp);
        let reaches = |(judged, _): &(Arc<Judged>, _)| {
            judged.below.is_none_or(|below| below.highest <= window.highest)
        };
        let memo = recall.and_then(|recall| recall.memo).filter(reaches);
        let stamp = stamp.filter(|_| memo.is_some() || window.highest == Id::MAX);
        let lowest = if rules.reader.is_some() { Id::MIN } else { window.lowest };
        let (judged, fresh) = memo.unwrap_or_else(|| {
            (unread(Window { lowest, highest: window.highest, ..whole }), Vec::new())
        });
        judged.prefetch();
        // Once the list lets go of the verdicts, they are added to without a copy.
        if let Some((reader, stamp)) = rules.reader.zip(stamp).filter(|_| !fresh.is_empty()) {
            reading.lists.read().lists.remember(reader, stamp, None);
        }
        let mut sieve = Self::new(reading, stream, rules, judged);
        sieve.put_on_top(&fresh).await?;
        let page = sieve.newest(options).await?;
        if let Some((reader, stamp)) =
            rules.reader.zip(stamp).filter(|_| sieve.has_changed && !sieve.is_provisional)
        {
            reading.lists.read().lists.remember(reader, stamp, sieve.into_memo(stamp.newest));
        }
        Ok(page)
    }

    /// Whether one entry of a friend stream is shown.
    pub async fn shows(
        reading: &'s Reading<'s>,
        stream: Stream<'s>,
        rules: Rules<'s>,
        entry: Passed,
    ) -> Result<bool, Error> {
        let judged =
            Judged { passed: [entry].into(), below: Some(Window::newest(0).below(entry.id)) };
        Self::new(reading, stream, rules, judged.into()).is_shown(0, PageOptions::default()).await
    }

    async fn newest(&mut self, options: PageOptions<'_>) -> Result<Vec<Passed>, Error> {
        let (window, mut page, mut next) =
            (options.window, Vec::with_capacity(options.window.count), 0);
        while page.len() < window.count {
            match self.judged.passed.get(next).copied() {
                Some(entry) if entry.id < window.lowest => break,
                Some(entry) => {
                    let is_shown = match self.verdict(entry, options) {
                        _ if entry.id > window.highest => false,
                        Some(is_shown) => is_shown,
                        None => !Box::pin(self.is_repeat(next)).await?,
                    };
                    if is_shown {
                        page.push(entry);
                    }
                    next += 1;
                }
                None if self.judged.below.is_none_or(|below| below.highest < window.lowest) => {
                    break;
                }
                None => self.go_lower(window.count - page.len()).await?,
            }
        }
        Ok(page)
    }

    async fn oldest(mut self, options: PageOptions<'_>) -> Result<Vec<Passed>, Error> {
        let (mut above, mut page) = (Some(options.window), Vec::new());
        while let Some(window) = above.filter(|_| page.len() < options.window.count) {
            let ids;
            (ids, above) = self.draw(window, options.window.count - page.len()).await?;
            for at in (0..self.put_on_top(&ids).await?).rev() {
                if page.len() < options.window.count && self.is_shown(at, options).await? {
                    page.push(self.judged.passed[at]);
                }
            }
        }
        page.reverse();
        Ok(page)
    }

    /// Whether an entry is shown, unless that depends on the entries below it.
    #[inline]
    fn verdict(&self, entry: Passed, options: PageOptions<'_>) -> Option<bool> {
        let is_repost = entry.repost_of().is_some();
        if entry.is_veiled
            || (entry.is_reply && options.no_replies)
            || (is_repost && options.no_reposts)
        {
            return Some(false);
        }
        if is_repost && self.rules.reader.is_some() {
            entry.is_repeat.map(|it| !it)
        } else {
            Some(true)
        }
    }

    async fn is_shown(&mut self, at: usize, options: PageOptions<'_>) -> Result<bool, Error> {
        match self.verdict(self.judged.passed[at], options) {
            Some(is_shown) => Ok(is_shown),
            None => Ok(!Box::pin(self.is_repeat(at)).await?),
        }
    }

    async fn is_repeat(&mut self, at: usize) -> Result<bool, Error> {
        while self.judged.passed.len() <= at + LOOKBACK && self.judged.below.is_some() {
            self.go_lower(at + LOOKBACK + 1 - self.judged.passed.len()).await?;
        }
        let passed = &mut self.change().passed;
        let is_repeat =
            passed.range(at + 1..).take(LOOKBACK).any(|below| below.subject == passed[at].subject);
        passed[at].is_repeat = Some(is_repeat);
        Ok(is_repeat)
    }

    async fn go_lower(&mut self, wanted: usize) -> Result<(), Error> {
        let Some(window) = self.judged.below else { return Ok(()) };
        let (ids, below) = Box::pin(self.draw(window, wanted)).await?;
        let passed = Box::pin(self.judge(&ids)).await?;
        let judged = self.change();
        judged.passed.extend(passed);
        judged.below = below;
        Ok(())
    }

    /// Gives how many of `ids` passed.
    async fn put_on_top(&mut self, ids: &[Id]) -> Result<usize, Error> {
        if ids.is_empty() {
            return Ok(0);
        }
        let (passed, judged) = (Box::pin(self.judge(ids)).await?, self.change());
        passed.iter().rev().for_each(|&entry| judged.passed.push_front(entry));
        Ok(passed.len())
    }

    /// The next candidates, and what is left of the window. It draws more the longer it has looked.
    async fn draw(
        &mut self,
        window: Window,
        wanted: usize,
    ) -> Result<(Vec<Id>, Option<Window>), Error> {
        // A list is bounded by its cap.
        if self.scanned > MAX_SCAN && self.rules.missing != Missing::Skipped {
            return Err(Code::Limit.because(format!(
                "the page is not full after {MAX_SCAN} tweets, as its filters hide nearly all: narrow it \
                 with BEFORE and SINCE"
            )));
        }
        if self.scanned >= MAX_PAGE {
            tokio::task::yield_now().await;
        }
        let count = (wanted + wanted / 2 + self.scanned / 4 + 1).min(MAX_PAGE);
        let ids = self.reading.ids(self.stream, Window { count, ..window }).await?;
        self.scanned += ids.len();
        let rest = (ids.len() == count).then(|| window.past(&ids));
        Ok((ids, rest))
    }

    async fn judge(&mut self, ids: &[Id]) -> Result<Vec<Passed>, Error> {
        let (passed, is_provisional) = self.reading.judge(ids, self.rules).await?;
        self.is_provisional |= is_provisional;
        Ok(passed)
    }

    fn change(&mut self) -> &mut Judged {
        self.has_changed = true;
        Arc::make_mut(&mut self.judged)
    }

    /// The verdicts from `newest` down. A stream of plain tweets is quicker to read without them.
    fn into_memo(self, newest: Id) -> Option<Arc<Judged>> {
        let Judged { mut passed, mut below } = Arc::unwrap_or_clone(self.judged);
        while passed.pop_front_if(|entry| entry.id > newest).is_some() {}
        if let Some(first_cut) = passed.get(REMEMBERED) {
            below = Some(Window { highest: first_cut.id, ..Window::newest(0) });
            passed.truncate(REMEMBERED);
        }
        passed.shrink_to(passed.len() + passed.len() / 4);
        let below = below.map(|below| Window { highest: below.highest.min(newest), ..below });
        let is_plain = passed.len() >= self.scanned
            && passed.iter().all(|entry| !entry.is_reply && entry.repost_of().is_none());
        (!is_plain).then(|| Judged { passed, below }.into())
    }
}
