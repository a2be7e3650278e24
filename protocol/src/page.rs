//! Which part of a stream a page holds.

use serde::{Deserialize, Serialize};

use crate::{Id, limits::DEFAULT_PAGE};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PageOptions<'a> {
    pub window: Window,
    /// IDs in place of tweets.
    pub ids_only: bool,
    pub no_replies: bool,
    pub no_reposts: bool,
    /// Whose blocks, mutes, likes and reposts apply.
    pub viewer: Option<&'a str>,
}

/// `count` IDs from one end of an inclusive range. The range is empty if `lowest > highest`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub lowest: Id,
    pub highest: Id,
    pub count: usize,
    /// Take from the low end. The page still lists the highest ID first.
    pub oldest: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self::newest(DEFAULT_PAGE)
    }
}

impl Window {
    pub fn newest(count: usize) -> Self {
        Self { lowest: Id::MIN, highest: Id::MAX, count, oldest: false }
    }

    pub fn is_empty(&self) -> bool {
        self.lowest > self.highest
    }

    pub fn contains(&self, id: Id) -> bool {
        self.lowest <= id && id <= self.highest
    }

    #[must_use]
    pub fn below(self, id: Id) -> Self {
        match id.0.checked_sub(1) {
            Some(highest) => Self { highest: self.highest.min(Id(highest)), ..self },
            None => self.emptied(),
        }
    }

    #[must_use]
    pub fn above(self, id: Id) -> Self {
        match id.0.checked_add(1) {
            Some(lowest) => Self { lowest: self.lowest.max(Id(lowest)), ..self },
            None => self.emptied(),
        }
    }

    /// What is left of the range once `taken`, highest first, has been read from its end.
    #[must_use]
    pub fn past(self, taken: &[Id]) -> Self {
        match (taken.first(), taken.last()) {
            (Some(&highest), _) if self.oldest => self.above(highest),
            (_, Some(&lowest)) => self.below(lowest),
            _ => self,
        }
    }

    /// Cuts `ids`, which are in range and highest first, to the `count` at this window's end.
    pub fn keep<T>(&self, ids: &mut Vec<T>) {
        if self.oldest {
            ids.drain(..ids.len().saturating_sub(self.count));
        } else {
            ids.truncate(self.count);
        }
    }

    fn emptied(self) -> Self {
        Self { lowest: Id::MAX, highest: Id::MIN, ..self }
    }
}
