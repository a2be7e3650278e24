//! Who a replica's group is made of, and the changes to that.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use openraft::{ChangeMembers, EmptyNode, async_runtime::watch::WatchReceiver};

use super::{Host, Replica};
use crate::{
    disk::{
        log::{Change, LogId, Members},
        snapshot,
    },
    env::offload,
    layout::{Seat, ShardId},
};

#[derive(Debug)]
pub enum MemberChange {
    AddLearners(BTreeSet<Seat>),
    DropLearners(BTreeSet<Seat>),
    /// Other voters leave the group.
    Voters(BTreeSet<Seat>),
}

fn nodes(seats: impl IntoIterator<Item = Seat>) -> BTreeMap<Seat, EmptyNode> {
    seats.into_iter().map(|seat| (seat, EmptyNode {})).collect()
}

/// Drops what the node has of a shard, unless that is of `seat`. No replica of it is running. The
/// files go first: until the log says that they have, a restart comes here again.
pub async fn vacate(shard: ShardId, seat: Option<Seat>, host: &Host) -> io::Result<()> {
    let held = host.log.inspect(shard, |log| log.seat);
    if held.is_some() && held != seat.map(|seat| seat.since) {
        let disk = host.disk.clone();
        offload(&*host.disk, move || snapshot::remove_all(&*disk, shard)).await?;
        host.log.write_durably(shard, [Change::Vacate]).await?;
    }
    Ok(())
}

impl Replica {
    pub fn seat(&self) -> Seat {
        self.shared.seat
    }

    /// One that is not may be far behind, and serves no reads.
    #[inline]
    pub fn is_voter(&self) -> bool {
        self.shared.is_voter.load(Ordering::Acquire)
    }

    /// As applied. On a leader they are at most one change behind those in force.
    pub fn members(&self) -> Arc<Members> {
        self.shared.members.lock().0.clone()
    }

    /// The members, unless a change to them is under way. A change starts only from these.
    pub fn steady_members(&self) -> Option<Arc<Members>> {
        let (members, applied) = self.shared.members.lock().clone();
        let in_force = *self.raft.metrics().borrow_watched().membership_config.log_id();
        (in_force.map(LogId::from) == applied).then_some(members)
    }

    /// Starts the group, unless it has started. Any number of its founders may do this.
    pub async fn found(&self, founders: &[Seat]) {
        self.raft.runtime_config().elect(true);
        // The errors are that it has started, and those that `failure` reports.
        _ = self.raft.initialize(nodes(founders.iter().copied())).await;
    }

    /// Gives whether it is done. Without a quorum it does not end.
    pub async fn change_members(&self, change: MemberChange) -> bool {
        let change = match change {
            MemberChange::AddLearners(seats) => ChangeMembers::AddNodes(nodes(seats)),
            MemberChange::DropLearners(seats) => ChangeMembers::RemoveNodes(seats),
            MemberChange::Voters(seats) => ChangeMembers::ReplaceAllVoters(seats),
        };
        self.raft.change_membership(change, false).await.is_ok()
    }

    /// On a leader, the followers that answer promptly, with the last entry that each has.
    pub fn live_followers(&self) -> Vec<(Seat, u64)> {
        let recently = Duration::from_millis(self.raft.config().election_timeout_min);
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let answers = |seat| {
            let heard = metrics.heartbeat.as_ref().and_then(|heard| *heard.get(&seat)?);
            seat != self.seat()
                && heard.is_some_and(|at| openraft::Instant::elapsed(&*at) < recently)
        };
        let matched = metrics.replication.iter().flatten().filter(|(seat, _)| answers(**seat));
        matched.filter_map(|(&seat, last)| Some((seat, last.as_ref()?.index))).collect()
    }

    pub async fn hand_over(&self, to: Seat) {
        _ = self.raft.trigger().transfer_leader(to).await;
    }

    /// Stops it for good: not even a snapshot that is under way reaches the disk after this.
    pub async fn retire(&self) {
        self.stop().await;
        *self.shared.saving.lock().await = true;
    }
}
