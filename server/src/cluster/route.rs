//! What a node believes about each shard: who leads it, and whether it is down.

use std::{
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use roostdb_protocol::{Code, Error};
use tokio::{sync::watch, time::Instant};

use super::{Cluster, DEADLINE};
use crate::{
    layout::{NodeId, ShardId},
    raft::Replica,
};

/// How often the shards are checked while commands are waiting for one, and how long that goes on
/// after the last of them.
const CHECK_EVERY: Duration = Duration::from_millis(250);
const CHECK_FOR: Duration = Duration::from_secs(5);
/// How long a command waits for a shard that has been down for the whole deadline. Otherwise a
/// pipeline would wait that long again for each command.
const SHORT_PATIENCE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Route {
    leader: watch::Sender<Option<NodeId>>,
    /// Which replica to try when no leader is known.
    turn: AtomicUsize,
    down_since: Mutex<Option<Instant>>,
    elections: AtomicU64,
}

impl Cluster {
    /// A hint: it may be out of date.
    pub fn leader(&self, shard: ShardId) -> Option<NodeId> {
        *self.route(shard).leader.borrow()
    }

    /// How many changes of leader this node's replicas have seen.
    pub fn elections(&self) -> u64 {
        self.routes
            .iter()
            .filter_map(OnceLock::get)
            .map(|route| route.elections.load(Relaxed))
            .sum()
    }

    fn route(&self, shard: ShardId) -> &Route {
        self.routes[shard.index()].get_or_init(Box::default)
    }

    pub(super) fn watch_leader(&self, shard: ShardId) -> watch::Receiver<Option<NodeId>> {
        self.route(shard).leader.subscribe()
    }

    /// A replica that votes knows better than any hint.
    pub(super) fn learn_leader(&self, shard: ShardId, hint: Option<NodeId>) {
        self.route(shard).leader.send_if_modified(|known| {
            let leader = self.map().replica(shard).map_or(hint, Replica::leader);
            std::mem::replace(known, leader) != leader
        });
    }

    /// The leader, or else each replica in turn.
    pub(super) fn likely_leader(&self, shard: ShardId) -> Option<NodeId> {
        self.leader(shard).or_else(|| {
            let holders = self.layout().holders(shard);
            let turn = self.route(shard).turn.fetch_add(1, Relaxed);
            Some(holders[turn.checked_rem(holders.len())?])
        })
    }

    pub(super) async fn follow_votes(&self, replica: &Replica) {
        let (shard, mut votes) = (replica.id(), replica.watch_vote());
        let mut led_term = votes.borrow().map_or(0, |vote| vote.term);
        loop {
            let vote = votes.borrow_and_update().filter(|vote| vote.committed);
            self.learn_leader(shard, vote.map(|vote| vote.node.node));
            if let Some(vote) = vote.filter(|vote| vote.term > led_term) {
                led_term = vote.term;
                self.route(shard).elections.fetch_add(1, Relaxed);
                let layout = self.layout();
                if !layout.is_lone() {
                    tracing::info!(%shard, term = vote.term, leader = layout.addr(vote.node.node), "elected");
                }
            }
            if votes.changed().await.is_err() {
                return;
            }
        }
    }

    /// When to stop waiting for a shard, for a wait that starts now.
    pub fn patience(&self, shard: ShardId) -> Instant {
        let (now, down_since) = (Instant::now(), *self.route(shard).down_since.lock());
        (down_since.unwrap_or(now) + DEADLINE).max(now + SHORT_PATIENCE)
    }

    /// Something is taking too long, so it is worth finding out which shards are down or have moved.
    pub(super) fn suspect(&self) {
        self.suspicion.notify_one();
    }

    /// Each round also corrects the leaders of the shards that have no replica here.
    pub(super) async fn check_shards(self: Arc<Self>) -> io::Result<()> {
        loop {
            if tokio::time::timeout(CHECK_FOR, self.suspicion.notified()).await.is_err() {
                self.layout().shard_ids().for_each(|shard| self.note_up(shard));
                self.suspicion.notified().await;
            }
            self.ask_around();
            let (started, layout) = (Instant::now(), self.layout());
            let confirmed = self.barrier(layout.shard_ids().collect()).await;
            for shard in layout.shard_ids() {
                let mut down_since = self.route(shard).down_since.lock();
                *down_since =
                    down_since.or(Some(started)).filter(|_| !confirmed.contains_key(&shard));
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }

    /// Waits a little before another try, less if a new leader appears.
    pub(super) async fn pause(&self, shard: ShardId) {
        self.suspect();
        let mut leaders = self.watch_leader(shard);
        _ = tokio::time::timeout(RETRY, leaders.changed()).await;
    }

    pub(super) fn note_up(&self, shard: ShardId) {
        *self.route(shard).down_since.lock() = None;
    }

    /// Gives the error for a command that waited for `shard` in vain.
    pub fn give_up(&self, shard: ShardId, code: Code) -> Error {
        crate::meters::SHARD_TIMEOUTS.add_one();
        self.suspect();
        let layout = self.layout();
        let replicas: Vec<_> =
            layout.holders(shard).iter().map(|&node| layout.addr(node)).collect();
        let cause = if self.founded.initialized() {
            format!(
                "shard {shard} has no quorum or is overloaded (it is on {})",
                replicas.join(", ")
            )
        } else {
            "this node is waiting to meet every founder of its cluster".to_owned()
        };
        code.because(match code {
            Code::Unknown => format!(
                "{cause}: the write may yet happen. Read it back, or repeat it with the same KEY"
            ),
            _ => format!("{cause}: nothing was done. Try again"),
        })
    }
}
