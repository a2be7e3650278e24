//! The verdicts that a reader's list keeps between reads, and the first page that they spare.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use roostdb_protocol::{Id, Window};
use smallvec::SmallVec;

use super::{Lists, Reader, State};
use crate::{
    store::collections::{Hash, prefetch, prefetch_all},
    timeline::{judge::Passed, sieve::Judged},
};

/// Room for a usual page, and the originals of its reposts.
type FrontIds = SmallVec<[Id; 30]>;

/// The verdicts on the newest part of a stream with replies and reposts, kept for the next read.
pub(super) struct Memo {
    stamp: Stamp,
    judged: Arc<Judged>,
    /// The first `shown` are the front of `judged`, and the rest the originals of its reposts. Most
    /// reads need no more, and are spared two cache misses in a row.
    front: FrontIds,
    shown: usize,
}

impl Memo {
    fn new(stamp: Stamp, judged: Arc<Judged>) -> Self {
        let mut front: SmallVec<_> = judged.front().map(|entry| entry.id).collect();
        let shown = front.len();
        front.extend(judged.front().filter_map(Passed::repost_of));
        Self { stamp, judged, front, shown }
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + self.judged.memory()
    }
}

/// The newest page of a stream.
pub struct Front {
    /// The page's, and after them some that its reposts need.
    pub ids: FrontIds,
    pub originals_from: usize,
    /// Otherwise they are the page only if all are plain tweets.
    pub is_judged: bool,
}

/// A list's state when a read began. Verdicts hold for as long as only `newest` has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    versions: (u64, u32, u64),
    pub newest: Id,
}

pub struct Recall {
    pub stamp: Stamp,
    /// The reader's stream has needed judging before.
    pub is_chatty: bool,
    /// Verdicts that still hold, and the IDs that have come on top of them.
    pub memo: Option<(Arc<Judged>, Vec<Id>)>,
}

impl Reader {
    pub(super) fn memo_bytes(&self) -> usize {
        self.memo.lock().as_ref().map_or(0, |memo| memo.memory())
    }
}

impl Lists {
    /// Starts loading the lists that a pipeline is about to read, so that their misses overlap.
    pub fn prefetch<'a>(&self, users: impl Iterator<Item = &'a str> + Clone) {
        let slot = |user| self.by_reader.candidates(Hash::of(user)).next();
        let readers = || users.clone().filter_map(slot).map(|slot| &self.readers[slot as usize]);
        users.clone().for_each(|user| self.by_reader.prefetch(Hash::of(user)));
        for reader in readers() {
            prefetch(reader);
            prefetch(&reader.name);
        }
        let mut chatty = SmallVec::<[&Reader; 16]>::new();
        for reader in readers() {
            match reader.memo.lock().as_deref() {
                Some(memo) => {
                    prefetch_all(memo);
                    reader.list.prefetch_newest();
                    chatty.push(reader);
                }
                None => reader.list.prefetch_page(),
            }
        }
        chatty.retain(|reader| {
            let memo = reader.memo.lock();
            let stale = memo.as_ref().filter(|memo| Some(memo.stamp) != self.stamp(reader));
            stale.map(|memo| prefetch_all(&*memo.judged)).is_some()
        });
        for reader in chatty {
            reader.memo.lock().iter().for_each(|memo| memo.judged.prefetch());
        }
    }

    #[inline]
    fn stamp(&self, reader: &Reader) -> Option<Stamp> {
        let newest = reader.list.newest().filter(|_| reader.state == State::Ready)?;
        Some(Stamp { versions: (reader.ticket, reader.version, self.epoch), newest })
    }

    /// The usual read, in one lookup. Gives `None` unless the newest `count` are at hand.
    #[inline]
    pub fn front(&self, user: &str, count: usize) -> Option<Front> {
        let reader = &self.readers[self.find_reader(user)?];
        reader.touch(self.now);
        let memo = reader.memo.lock();
        memo.as_deref().map_or_else(|| reader.list.prefetch_page(), prefetch_all);
        let stamp = self.stamp(reader)?;
        if let Some(memo) = &*memo {
            let front = || Front {
                ids: FrontIds::from_slice(&memo.front),
                originals_from: memo.shown,
                is_judged: true,
            };
            return (memo.stamp == stamp && memo.shown >= count).then(front);
        }
        (reader.list.len() >= count).then(|| {
            let ids = reader.list.iter().rev().take(count).collect();
            Front { ids, originals_from: count, is_judged: false }
        })
    }

    /// Gives `None` unless the reader has a list with something in it.
    #[inline]
    pub fn recall(&self, user: &str) -> Option<Recall> {
        let reader = &self.readers[self.find_reader(user)?];
        let stamp @ Stamp { newest, .. } = self.stamp(reader)?;
        reader.touch(self.now);
        let memo = reader.memo.lock();
        let holds = |memo: &&Memo| {
            memo.stamp.versions == stamp.versions && memo.stamp.newest >= reader.floor
        };
        let with_fresh = |memo: &Memo| {
            let mut fresh = Vec::new();
            if memo.stamp.newest < newest {
                reader.list.read(Window::newest(usize::MAX).above(memo.stamp.newest), &mut fresh);
            }
            (memo.judged.clone(), fresh)
        };
        Some(Recall {
            stamp,
            is_chatty: memo.is_some(),
            memo: memo.as_deref().filter(holds).map(with_fresh),
        })
    }

    /// Keeps verdicts that reach up to `stamp.newest`, or with `None` forgets those that were kept.
    pub fn remember(&self, user: &str, stamp: Stamp, judged: Option<Arc<Judged>>) {
        let Some(reader) = self.find_reader(user).map(|slot| &self.readers[slot]) else { return };
        let new = judged.map(|judged| Box::new(Memo::new(stamp, judged)));
        self.memo_bytes.fetch_add(new.as_ref().map_or(0, |new| new.memory()), Relaxed);
        let old = std::mem::replace(&mut *reader.memo.lock(), new);
        self.memo_bytes.fetch_sub(old.map_or(0, |old| old.memory()), Relaxed);
    }
}
