//! The read barrier: finds out how much of each shard a strong read must see.
//!
//! A round asks every replica of the wanted shards for its term, with one message a node however
//! many shards it has. If a leader gives its mark, and a majority of the members that it counts is
//! in no later term, then no other leader existed when the round began, so the mark covers every
//! write acknowledged by then. No clock is trusted. A read joins only a round that starts after it,
//! and reads share rounds.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, timeout, timeout_at},
};

use super::{Cluster, ShardSet, calls::Call};
use crate::{
    disk::log::Members,
    layout::{NodeId, Seat, ShardId},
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

/// What one replica says in a round.
#[derive(Debug, Serialize, Deserialize)]
pub struct Testimony {
    pub seat: Seat,
    pub witness: Witness,
    /// From a leader.
    pub members: Option<Members>,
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

    pub(super) fn witnesses(&self, shards: &[ShardId]) -> Vec<Option<Testimony>> {
        let map = self.map();
        let testify = |&shard: &ShardId| {
            let replica = &map.hosted(shard).filter(|_| self.founded.initialized())?.replica;
            // The members are read after the mark, so they are no older.
            let witness = replica.witness();
            let members = witness.mark.map(|_| Members::clone(&replica.members()));
            Some(Testimony { seat: replica.seat(), witness, members })
        };
        shards.iter().map(testify).collect()
    }

    async fn round(self: Arc<Self>, mut waiters: Vec<Waiter>) {
        let wanted: ShardSet = waiters.iter().flat_map(|waiter| waiter.shards.iter()).collect();
        let (mut asks, layout) = (BTreeMap::<NodeId, Vec<ShardId>>::new(), self.layout());
        for shard in wanted.iter() {
            for node in layout.holders(shard) {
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
            (shards, witnesses)
        };
        let mut answers: FuturesUnordered<_> = asks.into_iter().map(ask).collect();
        let end = Instant::now() + self.settings.heartbeat * ROUND_BEATS;
        let (mut heard, mut confirmed) = (BTreeMap::<ShardId, Vec<_>>::new(), Confirmed::default());
        while !waiters.is_empty()
            && let Ok(Some((shards, witnesses))) = timeout_at(end, answers.next()).await
        {
            for (shard, witness) in shards.into_iter().zip(witnesses) {
                let heard = heard.entry(shard).or_default();
                heard.extend(witness);
                if let Some((leader, mark)) = confirm(heard) {
                    Arc::make_mut(&mut confirmed).insert(shard, (leader, mark));
                    let map = self.map();
                    if mark.tenure > map.placement.tenure(shard) {
                        self.learn_tenure(mark.tenure);
                    }
                    if map.replica(shard).is_none() {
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

fn confirm(heard: &[Testimony]) -> Option<(NodeId, Mark)> {
    heard.iter().find_map(|Testimony { seat, witness: leader, members }| {
        let backs = |seat| heard.iter().any(|it| it.seat == seat && it.witness.term <= leader.term);
        members.as_ref()?.is_quorum(backs).then_some((seat.node, leader.mark?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARK: Mark = Mark { index: 9, feed: 4, tenure: crate::layout::Epoch(0) };

    fn follows(node: u32, term: u64) -> Testimony {
        let witness = Witness { term, leader: None, mark: None };
        Testimony { seat: NodeId(node).founding_seat(), witness, members: None }
    }

    /// Node 0, in term 3.
    fn leads(voters: &[[u32; 3]]) -> Testimony {
        let seats = |nodes: &[u32; 3]| nodes.map(|node| NodeId(node).founding_seat()).into();
        let members = Members { voters: voters.iter().map(seats).collect(), ..Members::default() };
        let witness = Witness { term: 3, leader: None, mark: Some(MARK) };
        Testimony { witness, members: Some(members), ..follows(0, 3) }
    }

    #[test]
    fn a_deposed_leader_is_not_confirmed() {
        let leader = || leads(&[[0, 1, 2]]);
        assert_eq!(confirm(&[leader()]), None);
        assert_eq!(confirm(&[leader(), follows(1, 4)]), None);
        assert_eq!(confirm(&[follows(1, 3), follows(2, 3)]), None);
        assert_eq!(confirm(&[follows(1, 2), leader()]), Some((NodeId(0), MARK)));
    }

    #[test]
    fn only_the_leaders_own_voters_count() {
        let reseated = Testimony { seat: Seat { node: NodeId(1), since: 7 }, ..follows(1, 0) };
        assert_eq!(confirm(&[leads(&[[0, 1, 2]]), follows(3, 3), reseated]), None);
        let joint = || leads(&[[0, 1, 2], [0, 3, 4]]);
        assert_eq!(confirm(&[joint(), follows(1, 3), follows(2, 3)]), None);
        assert!(confirm(&[joint(), follows(1, 3), follows(4, 3)]).is_some());
    }
}
