//! The latest tweets to be deleted or reacted to, so that copies of them can be dropped. It is no
//! part of the shard's state: each replica has its own, and a loaded one starts anew.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use roostdb_protocol::Id;

/// The likes in a few full log entries.
const KEPT: usize = 8192;

/// A place in one replica's touches. The default is in none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TouchMark {
    series: u64,
    count: u64,
}

pub struct Touches {
    ids: VecDeque<Id>,
    end: TouchMark,
}

impl Default for Touches {
    fn default() -> Self {
        static SERIES: AtomicU64 = AtomicU64::new(1);
        let end = TouchMark { series: SERIES.fetch_add(1, Relaxed), count: 0 };
        Self { ids: VecDeque::new(), end }
    }
}

impl Touches {
    pub(super) fn push(&mut self, id: Id) {
        if self.ids.len() == KEPT {
            self.ids.pop_front();
        }
        self.ids.push_back(id);
        self.end.count += 1;
    }

    #[inline]
    pub fn end(&self) -> TouchMark {
        self.end
    }

    /// Gives `None` if any tweet may have changed since the mark.
    pub fn since(&self, mark: TouchMark) -> Option<impl Iterator<Item = Id>> {
        let new = (mark.series == self.end.series).then(|| self.end.count - mark.count)?;
        Some(self.ids.range(self.ids.len().checked_sub(new as usize)?..).copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_gives_every_later_touch_or_nothing() {
        let mut touches = Touches::default();
        touches.push(Id(0));
        let mark = touches.end();
        let later = (1..=KEPT as u64).map(Id);
        later.clone().for_each(|id| touches.push(id));
        assert!(touches.since(mark).unwrap().eq(later));
        assert!(touches.since(Touches::default().end()).is_none());
        touches.push(Id(0));
        assert!(touches.since(mark).is_none());
    }
}
