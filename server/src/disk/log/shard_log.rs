//! One shard's part of the log, as the records so far leave it.

use std::{collections::VecDeque, ops::Range};

use super::{
    frame::Place,
    record::{Change, Entry, LogId, Vote},
};

#[derive(Default)]
pub struct ShardLog {
    pub seat: Option<u64>,
    pub vote: Option<Vote>,
    pub committed: Option<LogId>,
    pub purged: Option<LogId>,
    /// The index of `slots[0]`.
    first: u64,
    slots: VecDeque<Slot>,
    /// The last entries, whole. The others are read back from their frames.
    cached: VecDeque<Entry>,
    cached_bytes: usize,
}

#[derive(Clone, Copy)]
struct Slot {
    term: u64,
    /// `None` until it is written.
    place: Option<Place>,
}

impl ShardLog {
    pub fn apply(&mut self, change: Change, place: Option<Place>) {
        match change {
            Change::Append(entry) => {
                let LogId { term, index } = entry.id;
                self.truncate(index);
                if index != self.indexes().end {
                    // A gap: the entries before it were purged, and their files removed.
                    self.truncate(0);
                    self.first = index;
                }
                self.slots.push_back(Slot { term, place });
                self.cached_bytes += entry.size();
                self.cached.push_back(entry);
            }
            Change::Seat(since) => self.seat = Some(since),
            Change::Vacate => *self = Self::default(),
            Change::Vote(vote) => self.vote = Some(vote),
            Change::Commit(id) => self.committed = Some(id),
            Change::Truncate(from) => self.truncate(from),
            Change::Purge(id) => {
                self.purged = self.purged.max(Some(id));
                while self.first <= id.index && self.slots.pop_front().is_some() {
                    self.first += 1;
                }
                while self.cached.len() > self.slots.len() {
                    self.uncache_oldest();
                }
                self.slots.shrink_to(2 * self.slots.len());
            }
        }
    }

    fn truncate(&mut self, from: u64) {
        while self.indexes().end > from && self.slots.pop_back().is_some() {
            self.cached_bytes -= self.cached.pop_back().map_or(0, |entry| entry.size());
        }
    }

    fn uncache_oldest(&mut self) {
        self.cached_bytes -= self.cached.pop_front().map_or(0, |entry| entry.size());
    }

    /// Drops written and committed entries from memory, down to `kept_bytes`.
    pub fn shrink_cache(&mut self, kept_bytes: usize) {
        while self.cached_bytes > kept_bytes
            && let Some(id) = self.cached.front().map(|entry| entry.id)
            && Some(id) <= self.committed
            && self.place(id.index).is_some()
        {
            self.uncache_oldest();
        }
    }

    pub fn indexes(&self) -> Range<u64> {
        self.first..self.first + self.slots.len() as u64
    }

    pub fn last(&self) -> Option<LogId> {
        self.indexes().next_back().and_then(|index| self.id(index)).or(self.purged)
    }

    fn slot(&self, index: u64) -> Option<&Slot> {
        self.slots.get(index.checked_sub(self.first)? as usize)
    }

    pub fn id(&self, index: u64) -> Option<LogId> {
        self.slot(index).map(|slot| LogId { term: slot.term, index })
    }

    pub fn place(&self, index: u64) -> Option<Place> {
        self.slot(index)?.place
    }

    pub fn cached(&self, index: u64) -> Option<&Entry> {
        self.cached.get(index.checked_sub(self.cached.front()?.id.index)? as usize)
    }

    pub fn written(&mut self, id: LogId, place: Place) {
        if self.id(id.index) == Some(id) {
            self.slots[(id.index - self.first) as usize].place = Some(place);
        }
    }

    pub fn oldest_file(&self) -> Option<u32> {
        self.place(self.first).map(|place| place.file)
    }

    /// The last entry that lies in a file before `file`.
    pub fn last_before(&self, file: u32) -> Option<u64> {
        let before = |slot: &Slot| slot.place.is_some_and(|place| place.file < file);
        Some(self.first + (self.slots.partition_point(before) as u64).checked_sub(1)?)
    }

    /// The records that stand in for all earlier ones but the entries.
    pub fn checkpoint(&self) -> impl Iterator<Item = Change> + use<> {
        let Self { seat, vote, purged, committed, .. } = *self;
        [
            seat.map(Change::Seat),
            vote.map(Change::Vote),
            purged.map(Change::Purge),
            committed.map(Change::Commit),
        ]
        .into_iter()
        .flatten()
    }

    /// Whether entries are missing between the purged ones and the rest, or below the commit mark.
    pub fn has_hole(&self) -> bool {
        let expected = self.purged.map_or(0, |id| id.index + 1);
        (!self.slots.is_empty() && self.first != expected) || self.committed > self.last()
    }
}
