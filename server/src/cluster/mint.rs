//! `ID.NEXT` for the kinds that are numbers. The leader of a cluster's first shard reserves a span
//! of time through the log, and then draws on it with no round trip.

use std::{ops::Range, time::Duration};

use roostdb_protocol::{Code, Error, Id, IdKind, id::Parts};
use tokio::{sync::Mutex, time::Instant};

use super::{Cluster, Ops, calls::Call, write::Failure};
use crate::{
    layout::{KEEPER, ShardId},
    store::{
        allocator::next_sequences,
        op::{Answer, Op},
    },
};

/// How far a burst may run ahead of the clock before it has to wait.
const BURST: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Mint([Mutex<Span>; 4]);

#[derive(Default)]
struct Span {
    /// A span is used only in the term that reserved it, so IDs rise through failovers.
    term: u64,
    /// What is left, in milliseconds times the IDs that each has.
    ticks: Range<u64>,
    /// When the IDs given so far will have been due, at the layout's full rate.
    due: Option<Instant>,
}

impl Cluster {
    /// The shard that gives this node's IDs of a kind.
    pub fn mint_of(&self, kind: IdKind) -> ShardId {
        let layout = &self.map().layout;
        let cluster = layout.cluster_of(self.me);
        let own = layout.shard_ids().find(|shard| layout.shards[shard.index()].cluster == cluster);
        // Without worker bits, only one shard in the deployment may give a kind.
        own.filter(|_| kind.layout().is_some_and(|layout| layout.worker_bits > 0)).unwrap_or(KEEPER)
    }

    /// Gives `count` rising IDs.
    pub async fn next_ids(&self, kind: IdKind, count: usize) -> Result<Vec<Id>, Error> {
        let shard = self.mint_of(kind);
        let ids = self.at_leader(
            shard,
            || self.mint_here(shard, kind, count),
            || Call::Mint(shard, kind, count),
        );
        // IDs that were drawn and lost do no harm.
        ids.await.map_err(|_| self.give_up(shard, Code::TryAgain))
    }

    pub(super) async fn mint_here(
        &self,
        shard: ShardId,
        kind: IdKind,
        count: usize,
    ) -> Result<Vec<Id>, Failure> {
        let map = self.map();
        let (Some(replica), Some(layout)) = (map.replica(shard), kind.layout()) else {
            return Err(Failure::Elsewhere(None));
        };
        let (sequences, count) = (next_sequences(kind), count as u64);
        let per_ms = sequences.len() as u64;
        let span = tokio::time::timeout(super::DEADLINE, self.mint.0[kind as usize].lock());
        let mut span = span.await.map_err(|_| Failure::Elsewhere(None))?;
        let now = Instant::now();
        let due = span.due.map_or(now, |due| due.max(now));
        if due > now + BURST {
            tokio::time::sleep_until(due - BURST).await;
        }
        let (witness, now_ms) = (replica.witness(), self.now_ms());
        if witness.mark.is_none() {
            return Err(Failure::Elsewhere(witness.leader));
        }
        let mut first = span.ticks.start.max(now_ms * per_ms);
        if span.term != witness.term || first + count > span.ticks.end {
            let answers = self.write_here(shard, Ops::one(&Op::Reserve(kind))).await;
            let Ok([Answer::Span(ms)]) = answers.as_deref() else {
                return Err(Failure::Elsewhere(None));
            };
            // A span that goes on from the last one leaves no gap, so the IDs keep to the clock.
            if span.term != witness.term || ms.start * per_ms != span.ticks.end {
                first = ms.start * per_ms;
            }
            first = first.min(ms.end * per_ms - count);
            (span.term, span.ticks.end) = (witness.term, ms.end * per_ms);
        }
        span.ticks.start = first + count;
        span.due = Some(due + Duration::from_nanos(1_000_000 * count / per_ms));
        let id = |tick: u64| {
            let sequence = (u64::from(sequences.start) + tick % per_ms) as u16;
            layout.encode(Parts { time_ms: tick / per_ms, worker: shard.0, sequence })
        };
        Ok((first..first + count).map(id).collect())
    }
}
