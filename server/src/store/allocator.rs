//! A shard's snowflake allocator. Its marks are replicated, so no restart, failover or clock step
//! repeats an ID.
//!
//! Posts take the lower half of each millisecond's sequence numbers, and `ID.NEXT` the upper. So
//! `ID.NEXT` can reserve a span of time ahead without dating any post in the future.

use std::{collections::BTreeSet, ops::Range};

use roostdb_protocol::{
    Id, IdKind,
    id::{Layout, Parts},
};
use serde::{Deserialize, Serialize};

use crate::layout::ShardId;

const POST_SEQUENCES: u16 = 2048;
/// No post is dated before 2026, whatever the clock says, so older history needs no fence.
const EARLIEST_POST_MS: u64 = 1_767_225_600_000;
/// How far ahead `ID.NEXT` reserves, and so how far ahead its IDs can be after a failover.
const SPAN_MS: u64 = 500;
/// Enough for the largest batch of the layout with the fewest IDs a millisecond.
const SHORTEST_SPAN_MS: u64 = 20;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocator {
    /// The lowest tick that a post may still take: milliseconds times 2048, plus the sequence.
    next_tick: u64,
    /// Ticks still ahead whose IDs a `PUT` or a `DEL` has taken.
    burned: BTreeSet<u64>,
    /// For each kind that is a number, the milliseconds from its first span to its last.
    reserved: [Range<u64>; 4],
    /// IDs still ahead that a `PUT` or a `DEL` has taken here, of workers that no shard is yet.
    unborn: Vec<Id>,
}

/// What one shard knows of the IDs that another must not post.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taken {
    pub below: Id,
    pub ahead: Vec<Id>,
}

/// The sequence numbers that `ID.NEXT` uses in each millisecond.
pub fn next_sequences(kind: IdKind) -> Range<u32> {
    let end = kind.layout().map_or(0, |layout| 1 << layout.sequence_bits);
    if kind == IdKind::Twitter { POST_SEQUENCES.into()..end } else { 0..end }
}

/// Whether the shard named in an ID's worker bits could give it to a post.
pub fn could_be_posted(id: Id) -> bool {
    id.parts().sequence < POST_SEQUENCES && id.parts().time_ms >= EARLIEST_POST_MS
}

fn tick(time_ms: u64, sequence: u16) -> u64 {
    time_ms * u64::from(POST_SEQUENCES) + u64::from(sequence)
}

fn id_at(tick: u64, ShardId(worker): ShardId) -> Id {
    let per_ms = u64::from(POST_SEQUENCES);
    Layout::TWITTER.encode(Parts {
        time_ms: tick / per_ms,
        worker,
        sequence: (tick % per_ms) as u16,
    })
}

impl Allocator {
    pub fn post(&mut self, worker: ShardId, now_ms: u64) -> Id {
        self.advance(now_ms);
        while self.burned.remove(&self.next_tick) {
            self.next_tick += 1;
        }
        self.next_tick += 1;
        id_at(self.next_tick - 1, worker)
    }

    /// Makes sure that no later post gets `id`, nor any ID below the one returned.
    pub fn fence(&mut self, id: Id, worker: ShardId, now_ms: u64) -> Id {
        self.advance(now_ms);
        let parts = id.parts();
        let taken = tick(parts.time_ms, parts.sequence);
        if parts.worker == worker.0 && could_be_posted(id) && taken >= self.next_tick {
            self.burned.insert(taken);
        }
        id_at(self.next_tick, worker)
    }

    /// No later post will be below this ID.
    pub fn next_post(&self, worker: ShardId) -> Id {
        id_at(self.next_tick.max(tick(EARLIEST_POST_MS, 0)), worker)
    }

    /// Stands in for the fence of a worker that does not exist. It comes after this shard's own.
    pub fn fence_unborn(&mut self, id: Id) {
        let is_ahead = |id: &Id| tick(id.parts().time_ms, id.parts().sequence) >= self.next_tick;
        if could_be_posted(id) && is_ahead(&id) {
            if self.unborn.len() == self.unborn.capacity() {
                self.unborn.retain(is_ahead);
                self.unborn.reserve(self.unborn.len());
            }
            self.unborn.push(id);
        }
    }

    /// For a shard that is about to get slots from this one, or its first from any.
    pub fn bequeath(&mut self, me: ShardId, ShardId(heir): ShardId) -> Taken {
        let ahead = self.unborn.extract_if(.., |id| id.parts().worker == heir).collect();
        Taken { below: self.next_post(me), ahead }
    }

    pub fn inherit(&mut self, Taken { below, ahead }: Taken) {
        self.next_tick = self.next_tick.max(tick(below.parts().time_ms + 1, 0));
        self.burned.extend(ahead.iter().map(|id| tick(id.parts().time_ms, id.parts().sequence)));
    }

    fn advance(&mut self, now_ms: u64) {
        // After the clock steps back, posts go on above whatever `ID.NEXT` may have given.
        let given_ms = self.reserved[IdKind::Twitter as usize].end;
        let from_ms = if now_ms + 2 * SPAN_MS < given_ms { given_ms } else { now_ms };
        self.next_tick = self.next_tick.max(tick(from_ms.max(EARLIEST_POST_MS), 0));
        while self.burned.first().is_some_and(|&taken| taken < self.next_tick) {
            self.burned.pop_first();
        }
    }

    /// Gives the caller alone these milliseconds for IDs of this kind, which is a number.
    pub fn reserve(&mut self, kind: IdKind, now_ms: u64) -> Range<u64> {
        let epoch_ms = kind.layout().map_or(0, |layout| layout.epoch_ms);
        let posted_ms = self.next_tick / u64::from(POST_SEQUENCES);
        let reserved = &mut self.reserved[kind as usize];
        let start = now_ms.max(reserved.end).max(posted_ms).max(epoch_ms);
        let end = (now_ms + SPAN_MS).max(start + SHORTEST_SPAN_MS);
        *reserved = if reserved.is_empty() { start..end } else { reserved.start..end };
        start..end
    }

    /// Whether `id`, read as this kind, lies among those that this shard has set aside.
    pub fn may_have_given(&self, kind: IdKind, id: Id) -> bool {
        let Some(parts) = kind.layout().map(|layout| layout.decode(id)) else { return false };
        if kind == IdKind::Twitter && could_be_posted(id) {
            return tick(parts.time_ms, parts.sequence) < self.next_tick;
        }
        self.reserved[kind as usize].contains(&parts.time_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_800_000_000_000;
    const WORKER: ShardId = ShardId(7);

    #[test]
    fn ids_rise_while_the_clock_stands_still_or_steps_back() {
        let mut allocator = Allocator::default();
        let clock =
            [100, 100, 99, 100].into_iter().chain([101; 4097]).map(|ms| NOW + ms).chain([0]);
        let ids: Vec<Id> = clock.map(|now| allocator.post(WORKER, now)).collect();
        assert!(ids.is_sorted_by(|a, b| a < b));
        assert!(ids.iter().all(|id| id.parts().worker == 7 && could_be_posted(*id)));
        assert_eq!(ids[0].parts().time_ms, NOW + 100);
    }

    #[test]
    fn a_fenced_id_in_the_future_is_skipped_and_moves_no_mark() {
        let mut allocator = Allocator::default();
        let future = id_at(tick(NOW + 60_000, 0), WORKER);
        allocator.fence(future, WORKER, NOW);
        assert_eq!(allocator.post(WORKER, NOW).parts().time_ms, NOW);
        assert_eq!(allocator.post(WORKER, NOW + 60_000), Id(future.0 + 1));
    }

    #[test]
    fn spans_and_posts_stay_above_earlier_spans_after_a_step_back() {
        let mut allocator = Allocator::default();
        let first = allocator.reserve(IdKind::Twitter, NOW);
        assert_eq!(allocator.post(WORKER, NOW + 1).parts().time_ms, NOW + 1);
        assert_eq!(allocator.post(WORKER, NOW - 10_000).parts().time_ms, first.end);
        assert_eq!(allocator.reserve(IdKind::Twitter, NOW - 10_000).start, first.end);
    }
}
