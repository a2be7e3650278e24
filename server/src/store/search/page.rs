//! The best matches so far, and the bounds within which a better one must lie.

use super::scan::Tweets;

/// Which matches a search wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Inclusive.
    pub lowest: u64,
    /// Inclusive.
    pub highest: u64,
    pub count: usize,
    /// The oldest `count` matches within the bounds, in place of the newest.
    pub oldest: bool,
}

impl Window {
    pub fn newest(count: usize) -> Window {
        Window { lowest: 0, highest: u64::MAX, count, oldest: false }
    }

    #[inline]
    pub(super) fn overlaps(&self, lowest: u64, highest: u64) -> bool {
        self.count > 0 && lowest.max(self.lowest) <= highest.min(self.highest)
    }

    /// Orders IDs so that the wanted ones come first.
    pub(super) fn rank(&self, id: u64) -> u64 {
        if self.oldest { id } else { !id }
    }
}

pub struct Page {
    /// Shrinks once the page is full, to leave out its worst match and all beyond.
    pub window: Window,
    /// The best first.
    ids: Vec<u64>,
}

impl Page {
    pub fn new(window: Window) -> Page {
        const USUAL_COUNT: usize = 100;
        Page { window, ids: Vec::with_capacity(window.count.min(USUAL_COUNT) + 1) }
    }

    #[inline]
    pub fn wants(&self, id: u64) -> bool {
        self.window.overlaps(id, id)
    }

    /// How many matches would fill the page.
    pub fn room(&self) -> usize {
        self.window.count.saturating_sub(self.ids.len())
    }

    /// Takes a tweet that is known to match, if it is wanted and still there.
    #[inline(always)]
    pub fn offer(&mut self, id: u64, tweets: &impl Tweets) {
        if self.wants(id) && tweets.has(id) {
            self.insert(id);
        }
    }

    /// Takes a match that the page `wants`.
    #[inline(always)]
    pub fn insert(&mut self, id: u64) {
        let window = self.window;
        let is_last = self.ids.last().is_none_or(|&worst| window.rank(worst) < window.rank(id));
        if is_last && self.ids.len() + 1 < window.count {
            self.ids.push(id);
        } else {
            self.insert_anywhere(id, is_last);
        }
    }

    fn insert_anywhere(&mut self, id: u64, is_last: bool) {
        let window = self.window;
        if is_last {
            self.ids.push(id);
        } else if let Err(at) =
            self.ids.binary_search_by_key(&window.rank(id), |&id| window.rank(id))
        {
            self.ids.insert(at, id);
            self.ids.truncate(window.count);
        }
        if let Some(&worst) = self.ids.get(window.count - 1) {
            let (bound, inside) = match window.oldest {
                true => (&mut self.window.highest, worst.checked_sub(1)),
                false => (&mut self.window.lowest, worst.checked_add(1)),
            };
            match inside {
                Some(inside) => *bound = inside,
                None => self.window.count = 0,
            }
        }
    }

    /// The matches, highest first.
    pub fn take(&mut self) -> Vec<u64> {
        if self.window.oldest {
            self.ids.reverse();
        }
        std::mem::take(&mut self.ids)
    }
}
