//! The latest changes to a shard's streams and edges, which every node follows to keep its friend
//! lists exact. Positions are the same on every replica. The events themselves are not saved: a
//! follower that finds a gap rebuilds its lists.

use std::collections::VecDeque;

use compact_str::CompactString;
use roostdb_protocol::Id;
use serde::{Deserialize, Serialize};

use super::names::{NameNo, Names};
use crate::layout::Epoch;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Added(Id),
    Removed(Id),
    /// The user follows, mutes or blocks other accounts now, or is blocked by others.
    Rewired,
    /// A tweet with reposts is deleted, or a repost is redirected, which changes what streams show.
    RepostsChanged,
}

/// The events from position `start` on.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FeedBatch {
    pub start: u64,
    pub events: Vec<(CompactString, Change)>,
    /// The shard's, which none of the events is later than.
    pub tenure: Epoch,
}

pub struct Feed {
    events: VecDeque<(NameNo, Change)>,
    /// How many events there have ever been.
    end: u64,
    kept: usize,
}

impl Feed {
    pub fn new(end: u64, kept: usize) -> Self {
        Self { events: VecDeque::new(), end, kept }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn push(&mut self, user: NameNo, change: Change) {
        if self.events.len() >= self.kept {
            self.events.pop_front();
        }
        self.events.push_back((user, change));
        self.end += 1;
    }

    /// Up to `most` events from `position` on. If they are gone, an empty batch at the end.
    pub fn read(&self, position: u64, most: usize, names: &Names) -> FeedBatch {
        let first = self.end - self.events.len() as u64;
        let Some(skipped) = position.checked_sub(first) else {
            return FeedBatch { start: self.end, ..FeedBatch::default() };
        };
        let events = self.events.iter().skip(skipped as usize).take(most);
        let events = events.map(|&(user, change)| (names.get(user).clone(), change)).collect();
        FeedBatch { start: position, events, ..FeedBatch::default() }
    }
}
