//! A leader brings its shard's members to those that the layout wants. A newcomer is a learner
//! until it has caught up, and a leader that is to go hands over first.

use std::collections::BTreeSet;

use tokio::time::{sleep, timeout};

use super::{Cluster, DEADLINE, upkeep::keeping_up};
use crate::{
    layout::{Layout, Seat},
    raft::{MemberChange, Replica},
};

impl Cluster {
    pub(super) async fn keep_members(&self, replica: &Replica) {
        let is_changing = |layout: &Layout| layout.shards[replica.id().index()].is_changing;
        loop {
            self.await_duty(replica, |layout| is_changing(layout).then_some(())).await;
            if timeout(DEADLINE, self.change_members(replica)).await != Ok(Some(true)) {
                sleep(self.settings.heartbeat).await;
            }
        }
    }

    /// Takes one step, and gives whether the next can follow at once.
    async fn change_members(&self, replica: &Replica) -> Option<bool> {
        // An old layout could name replicas that are being dropped. And a lone node's reads must
        // pass the barrier before another node can vote.
        let (shard, layout) = (replica.id(), self.latest_layout().await.ok()?);
        let place = &layout.shards[shard.index()];
        if layout.version != self.layout().version || !place.is_changing || !replica.leads() {
            return None;
        }
        let (members, me) = (replica.steady_members()?, replica.seat());
        let wanted: BTreeSet<Seat> = place.replicas.iter().copied().collect();
        let change = if !wanted.is_subset(&members.nodes) {
            MemberChange::AddLearners(&wanted - &members.nodes)
        } else if members.voters != [wanted.clone()] {
            let live = keeping_up(replica);
            let is_live = |seat: &Seat| *seat == me || live.contains(seat);
            if 2 * wanted.iter().filter(|seat| is_live(seat)).count() <= wanted.len()
                || !wanted.iter().all(|seat| is_live(seat) || members.is_voter(*seat))
            {
                return None;
            }
            let heir = place.replicas.iter().find(|seat| is_live(seat) && members.is_voter(**seat));
            match heir {
                _ if wanted.contains(&me) => MemberChange::Voters(wanted),
                Some(&heir) => {
                    replica.hand_over(heir).await;
                    return None;
                }
                None => MemberChange::Voters(&wanted | &[me].into()),
            }
        } else if members.nodes != wanted {
            MemberChange::DropLearners(&members.nodes - &wanted)
        } else {
            let settle = |layout: &mut Layout| {
                let now = &mut layout.shards[shard.index()];
                (now == place).then(|| now.settle());
                Ok(())
            };
            return self.amend(settle).await.ok().map(|_| false);
        };
        tracing::info!(%shard, ?change, "changing the members");
        Some(replica.change_members(change).await)
    }
}
