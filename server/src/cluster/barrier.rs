//! The read barrier: finds out how much of each shard a strong read must see.
//!
//! A round asks every replica of the wanted shards for its term, with one message a node however
//! many shards it has. If a leader gives its mark, and a majority is in no later term, then no
//! other leader existed when the round began, so the mark covers every write acknowledged by then.
//! No clock is trusted. A read joins only a round that starts after it, and reads share rounds.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, timeout, timeout_at},
};

use super::{Cluster, ShardSet, calls::Call};
use crate::{
    layout::{NodeId, ShardId},
    peer::Lane,
    raft::{Mark, Witness},
};

/// The next round starts when this one ends, or after this long, so that a shard that is down does
/// not slow the others.
const PACE: Duration = Duration::from_millis(2);
/// A round ends after this many heartbeats, by when an election may have changed the answer.
const ROUND_BEATS: u32 = 6;

/// The shards that a round confirmed, with their leaders.
pub type Confirmed = Arc<BTreeMap<ShardId, (NodeId, Mark)>>;

#[derive(Default)]
pub struct Barrier {
    waiting: Mutex<Vec<Waiter>>,
    ready: Notify,
}

struct Waiter {
    shards: ShardSet,
    done: oneshot::Sender<Confirmed>,
}

impl Cluster {
    /// Takes part in one round. It may not confirm every shard.
    pub async fn barrier(&self, shards: ShardSet) -> Confirmed {
        let (done, confirmed) = oneshot::channel();
        self.barrier.waiting.lock().push(Waiter { shards, done });
        self.barrier.ready.notify_one();
        confirmed.await.unwrap_or_default()
    }

    pub(super) async fn run_barrier(self: Arc<Self>) -> io::Result<()> {
        loop {
            self.barrier.ready.notified().await;
            // Connections that are ready to run may want this round too.
            tokio::task::yield_now().await;
            let waiters = std::mem::take(&mut *self.barrier.waiting.lock());
            if !waiters.is_empty() {
                _ = timeout(PACE, tokio::spawn(self.clone().round(waiters))).await;
            }
        }
    }

    pub(super) fn witnesses(&self, shards: &[ShardId]) -> Vec<Option<Witness>> {
        let witness = |&shard: &ShardId| Some(self.replica(shard)?.witness());
        shards.iter().map(|shard| witness(shard).filter(|_| self.founded.load(Relaxed))).collect()
    }

    async fn round(self: Arc<Self>, mut waiters: Vec<Waiter>) {
        let wanted: ShardSet = waiters.iter().flat_map(|waiter| waiter.shards.iter()).collect();
        let mut asks = BTreeMap::<NodeId, Vec<ShardId>>::new();
        for shard in wanted.iter() {
            for &node in self.layout.replicas(shard) {
                asks.entry(node).or_default().push(shard);
            }
        }
        let ask = async |(node, shards): (NodeId, Vec<ShardId>)| {
            let witnesses = if node == self.me {
                self.witnesses(&shards)
            } else {
                self.call(node, Lane::Urgent, Call::Witness(shards.clone()))
                    .await
                    .unwrap_or_default()
            };
            (node, shards, witnesses)
        };
        let mut answers: FuturesUnordered<_> = asks.into_iter().map(ask).collect();
        let end = Instant::now() + self.settings.heartbeat * ROUND_BEATS;
        let (mut heard, mut confirmed) = (BTreeMap::<ShardId, Vec<_>>::new(), Confirmed::default());
        while !waiters.is_empty()
            && let Ok(Some((node, shards, witnesses))) = timeout_at(end, answers.next()).await
        {
            for (shard, witness) in shards.into_iter().zip(witnesses) {
                let heard = heard.entry(shard).or_default();
                heard.extend(witness.map(|witness| (node, witness)));
                if let Some((leader, mark)) = confirm(heard, self.layout.replicas(shard).len()) {
                    Arc::make_mut(&mut confirmed).insert(shard, (leader, mark));
                    if self.hosted(shard).is_none() {
                        self.learn_leader(shard, Some(leader));
                    }
                }
            }
            let is_served =
                |waiter: &mut Waiter| waiter.shards.iter().all(|s| confirmed.contains_key(&s));
            waiters
                .extract_if(.., is_served)
                .for_each(|waiter| _ = waiter.done.send(confirmed.clone()));
        }
        waiters.into_iter().for_each(|waiter| _ = waiter.done.send(confirmed.clone()));
    }
}

fn confirm(heard: &[(NodeId, Witness)], voters: usize) -> Option<(NodeId, Mark)> {
    heard.iter().find_map(|&(node, leader)| {
        let backers = heard.iter().filter(|(_, witness)| witness.term <= leader.term).count();
        leader.mark.filter(|_| backers > voters / 2).map(|mark| (node, mark))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deposed_leader_is_not_confirmed() {
        let mark = Mark { index: 9, feed: 4 };
        let says = |node, term, mark| (NodeId(node), Witness { term, leader: None, mark });
        assert_eq!(confirm(&[says(0, 3, Some(mark))], 3), None);
        assert_eq!(confirm(&[says(0, 3, Some(mark)), says(1, 4, None)], 3), None);
        assert_eq!(confirm(&[says(1, 3, None), says(2, 3, None)], 3), None);
        assert_eq!(
            confirm(&[says(1, 2, None), says(0, 3, Some(mark))], 3),
            Some((NodeId(0), mark))
        );
    }
}
