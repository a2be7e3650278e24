//! Background work: bounding the log, spreading the leaders, and leaving politely.

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use crate::{
    layout::{Seat, ShardId},
    raft::Replica,
};

const COMPACT_EVERY: Duration = Duration::from_millis(250);
/// The log that stays behind a snapshot, so that a short outage of a follower needs no transfer.
const FILES_FOR_FOLLOWERS: u32 = 2;
/// After this long with no write, a node keeps only one part in so many of the log that it may.
const QUIET_AFTER: Duration = Duration::from_secs(5);
const QUIET_SHARE: u64 = 4;
const BALANCE_EVERY: Duration = Duration::from_secs(1);
/// A follower this close to the leader can take over at once.
const CAUGHT_UP_ENTRIES: u64 = 16;
const HANDOVER_DEADLINE: Duration = Duration::from_secs(2);

/// On a leader, the followers that answer and are close behind.
pub(super) fn keeping_up(replica: &Replica) -> Vec<Seat> {
    let Some(mark) = replica.witness().mark else { return Vec::new() };
    let close = |(seat, last)| (last + CAUGHT_UP_ENTRIES >= mark.index).then_some(seat);
    replica.live_followers().into_iter().filter_map(close).collect()
}

impl Cluster {
    /// Snapshots, one shard at a time, once the log outweighs the snapshots that would replace it.
    /// So under load no byte is written more than about twice. A node whose writes pause does it
    /// sooner, as a restart takes far longer over the log than over a snapshot.
    pub(super) async fn compact_log(self: Arc<Self>) -> io::Result<()> {
        let thresholds = &self.settings.thresholds;
        // The log may hold what was deleted before a restart, so the count starts at none.
        let (mut scrubbed, mut next_scrub) = (0, Instant::now() + thresholds.scrub_every);
        let mut lull = Lull { entries: 0, since: Instant::now() };
        loop {
            sleep(COMPACT_EVERY).await;
            if Instant::now() >= next_scrub {
                let deletes = self.deletes();
                let has_dead = self.total(|usage| usage.has_dead.into()) > 0;
                if (has_dead || deletes != scrubbed) && self.scrub().await? {
                    scrubbed = deletes;
                }
                next_scrub = Instant::now() + thresholds.scrub_every;
            }
            let (oldest, newest) = self.log.span();
            let map = self.map.load_full();
            let snapshot_bytes: u64 = map.replicas().map(Replica::snapshot_bytes).sum();
            let allowed =
                u64::from(thresholds.log_files) + snapshot_bytes / thresholds.log_file_bytes as u64;
            let allowed =
                if lull.has_lasted(&self) { (allowed / QUIET_SHARE).max(2) } else { allowed };
            if u64::from(newest - oldest) + 1 < allowed {
                continue;
            }
            for replica in map.replicas() {
                let has_followers = map.layout.holders(replica.id()).len() > 1;
                let kept =
                    newest.saturating_sub(if has_followers { FILES_FOR_FOLLOWERS } else { 0 });
                if let Some(index) = self.log.inspect(replica.id(), |log| log.last_before(kept)) {
                    replica.compact(index).await;
                }
            }
        }
    }

    /// Gives each shard back to the node that should lead it, once that has kept up for a while.
    pub(super) async fn balance_leaders(self: Arc<Self>) -> io::Result<()> {
        let mut was_ready = BTreeSet::<ShardId>::new();
        loop {
            sleep(BALANCE_EVERY).await;
            let map = self.map.load_full();
            for replica in map.replicas() {
                let rightful = map.layout.shards[replica.id().index()].replicas[0];
                if !self.may_take_over(replica, rightful).await {
                    was_ready.remove(&replica.id());
                } else if !was_ready.insert(replica.id()) {
                    replica.hand_over(rightful).await;
                }
            }
        }
    }

    async fn may_take_over(&self, replica: &Replica, heir: Seat) -> bool {
        keeping_up(replica).contains(&heir)
            && replica.members().is_voter(heir)
            && self.is_willing(heir.node).await
    }

    /// Hands every shard that this node leads to a follower, as far as there are any.
    pub async fn hand_over(&self) {
        self.leaving.store(true, Relaxed);
        let map = self.map.load_full();
        let leave = async |replica: &Replica| {
            let (shard, mut leaders) = (replica.id(), self.watch_leader(replica.id()));
            let mut heirs = keeping_up(replica);
            // Different shards start with different heirs.
            let first = (shard.index() / map.layout.nodes.len()).checked_rem(heirs.len());
            heirs.rotate_left(first.unwrap_or(0));
            for heir in heirs {
                if self.may_take_over(replica, heir).await {
                    replica.hand_over(heir).await;
                    _ = leaders
                        .wait_for(|leader| leader.is_some_and(|leader| leader != self.me))
                        .await;
                    return;
                }
            }
        };
        _ = timeout(HANDOVER_DEADLINE, join_all(map.replicas().map(leave).collect::<Vec<_>>()))
            .await;
    }

    /// Stops the replicas, and makes their commit marks durable.
    pub async fn close(&self) -> io::Result<()> {
        for replica in self.map.load_full().replicas() {
            replica.stop().await;
        }
        self.log.write_durably(ShardId::default(), []).await
    }
}

/// The time since the last entry was applied.
struct Lull {
    entries: u64,
    since: Instant,
}

impl Lull {
    fn has_lasted(&mut self, cluster: &Cluster) -> bool {
        let map = cluster.map.load();
        let applied = map.replicas().filter_map(|replica| replica.progress().applied);
        let entries = applied.map(|id| id.index).sum();
        if std::mem::replace(&mut self.entries, entries) != entries {
            self.since = Instant::now();
        }
        self.since.elapsed() >= QUIET_AFTER
    }
}
