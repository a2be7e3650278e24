//! Background work: bounding the log, spreading the leaders, and leaving politely.

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::{Cluster, calls::Call};
use crate::{
    layout::{NodeId, ShardId},
    peer::Lane,
    raft::Replica,
};

const COMPACT_EVERY: Duration = Duration::from_millis(250);
/// The log that stays behind a snapshot, so that a short outage of a follower needs no transfer.
const FILES_FOR_FOLLOWERS: u32 = 2;
const BALANCE_EVERY: Duration = Duration::from_secs(1);
/// A follower this close to the leader can take over at once.
const CAUGHT_UP_ENTRIES: u64 = 16;
const HANDOVER_DEADLINE: Duration = Duration::from_secs(2);

impl Cluster {
    /// Snapshots, one shard at a time, once the log outweighs the snapshots that would replace it.
    /// So no byte is written more than about twice, and a restart replays little.
    pub(super) async fn compact_log(self: Arc<Self>) -> io::Result<()> {
        let thresholds = &self.settings.thresholds;
        // The log may hold what was deleted before a restart, so the count starts at none.
        let (mut scrubbed, mut next_scrub) = (0, Instant::now() + thresholds.scrub_every);
        loop {
            sleep(COMPACT_EVERY).await;
            if Instant::now() >= next_scrub {
                let deletes = self.deletes();
                let has_dead = self.replicas().any(|replica| replica.progress().usage.has_dead);
                if (has_dead || deletes != scrubbed) && self.scrub().await? {
                    scrubbed = deletes;
                }
                next_scrub = Instant::now() + thresholds.scrub_every;
            }
            let (oldest, newest) = self.log.span();
            let snapshot_bytes: u64 = self.replicas().map(Replica::snapshot_bytes).sum();
            let allowed =
                u64::from(thresholds.log_files) + snapshot_bytes / thresholds.log_file_bytes as u64;
            if u64::from(newest - oldest) + 1 < allowed {
                continue;
            }
            for replica in self.replicas() {
                let has_followers = self.layout.replicas(replica.id()).len() > 1;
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
        while !self.layout.is_lone() {
            sleep(BALANCE_EVERY).await;
            for replica in self.replicas() {
                let rightful = self.layout.replicas(replica.id())[0];
                if rightful == self.me || !self.may_take_over(replica, rightful).await {
                    was_ready.remove(&replica.id());
                } else if !was_ready.insert(replica.id()) {
                    replica.hand_over(rightful).await;
                }
            }
        }
        Ok(())
    }

    async fn may_take_over(&self, replica: &Replica, node: NodeId) -> bool {
        let Some(mark) = replica.witness().mark else { return false };
        let keeps_up = |&(follower, last): &(NodeId, u64)| {
            follower == node && last + CAUGHT_UP_ENTRIES >= mark.index
        };
        replica.live_followers().iter().any(keeps_up)
            && self.call(node, Lane::Urgent, Call::MayLead).await.unwrap_or(false)
    }

    /// Hands every shard that this node leads to a follower, as far as there are any.
    pub async fn hand_over(&self) {
        self.leaving.store(true, Relaxed);
        let leave = async |replica: &Replica| {
            let (shard, mut leaders) = (replica.id(), self.watch_leader(replica.id()));
            let mut heirs: Vec<NodeId> =
                replica.live_followers().iter().map(|&(node, _)| node).collect();
            // Different shards start with different heirs.
            let first = (shard.index() / self.layout.nodes.len()).checked_rem(heirs.len());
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
        _ = timeout(HANDOVER_DEADLINE, join_all(self.replicas().map(leave).collect::<Vec<_>>()))
            .await;
    }

    /// Stops the replicas, and makes their commit marks durable.
    pub async fn close(&self) -> io::Result<()> {
        for replica in self.replicas() {
            replica.stop().await;
        }
        self.log.write_durably(ShardId::default(), []).await
    }
}
