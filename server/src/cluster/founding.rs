//! Meets the other nodes. A new node takes part only once every node of its cluster has accepted
//! it: a majority would not do, as a wiped node and one that never ran would make one.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use futures_util::future::join_all;
use roostdb_protocol::Code;
use tokio::time::{Instant, sleep};

use super::Cluster;
use crate::{layout::NodeId, peer::DialError, raft::Replica};

const QUICK_REDIAL: Duration = Duration::from_millis(50);
const SLOW_REDIAL: Duration = Duration::from_secs(1);
/// Of two new nodes that disagree, neither knows which is wrong. Both stop after this long.
const STALEMATE: Duration = Duration::from_secs(5);
/// The node that should lead a shard starts it. The others do only if it seems to have died.
const FOUNDER_GRACE: Duration = Duration::from_secs(2);

impl Cluster {
    pub(super) async fn found(self: Arc<Self>) -> io::Result<()> {
        let mut strangers: Vec<NodeId> =
            self.layout().node_ids().filter(|&node| node != self.me).collect();
        let (started, mut told) = (Instant::now(), BTreeMap::new());
        while !self.founded.initialized() {
            self.meet(&mut strangers, &mut told).await?;
            if strangers.iter().any(|&node| self.is_mate(node)) {
                sleep(if started.elapsed() < STALEMATE { QUICK_REDIAL } else { SLOW_REDIAL / 4 })
                    .await;
                continue;
            }

            self.peers.doorman.update(|roster| roster.founded = true).await?;
            _ = self.founded.set(());
        }
        while !strangers.is_empty() {
            self.meet(&mut strangers, &mut told).await?;
            sleep(SLOW_REDIAL).await;
        }
        Ok(())
    }

    pub(super) async fn found_shard(&self, replica: &Replica) {
        self.founded.wait().await;
        let founders = self.layout().shards[replica.id().index()].founders.clone();
        if let Some(rank) = founders.iter().position(|&seat| seat == replica.seat()) {
            if rank > 0 {
                sleep(FOUNDER_GRACE).await;
            }
            replica.found(&founders).await;
        }
    }

    /// A founder's zone is in no layout until it says so.
    pub(super) async fn name_zone(self: Arc<Self>) -> io::Result<()> {
        let Some(zone) = &self.settings.zone else { return Ok(()) };
        self.founded.wait().await;
        while self.layout().nodes[self.me.index()].zone.as_ref() != Some(zone) {
            match self.amend(|layout| layout.name_zone(self.me, zone)).await {
                Err(error) if error.code == Code::Err => return Err(io::Error::other(error)),
                _ => sleep(self.settings.heartbeat).await,
            }
        }
        Ok(())
    }

    fn is_mate(&self, node: NodeId) -> bool {
        let layout = self.layout();
        layout.cluster_of(node) == layout.cluster_of(self.me)
    }

    /// Dials each stranger once, and drops those that accept. `told` has what was last logged of
    /// each, and since when. Fails if the refusals show that this node is the wrong one.
    async fn meet(
        &self,
        strangers: &mut Vec<NodeId>,
        told: &mut BTreeMap<NodeId, (String, Instant)>,
    ) -> io::Result<()> {
        let dial = async |node| (node, self.peers.doorman.dial(node).await.err());
        let failures = join_all(strangers.drain(..).map(dial).collect::<Vec<_>>()).await;
        let founded = self.founded.initialized();
        let majority = self.layout().node_ids().filter(|&node| self.is_mate(node)).count() / 2 + 1;
        let (mut refusers, layout) = (0, self.peers.doorman.layout());
        for (node, failure) in failures {
            let Some(failure) = failure.filter(|_| !layout.is_gone(node)) else { continue };
            strangers.push(node);
            let (peer, cause) = (layout.addr(node), failure.to_string());
            if told.get(&node).is_none_or(|(last, _)| *last != cause) {
                tracing::info!(peer, "waiting for a peer: {cause}");
                told.insert(node, (cause, Instant::now()));
            }
            let DialError::Refused(refusal) = failure else { continue };
            refusers += usize::from(self.is_mate(node) && (refusal.by_founded || !founded));
            let is_sure = refusal.by_founded || told[&node].1.elapsed() > STALEMATE;
            if refusers >= majority || (!founded && is_sure) {
                return Err(io::Error::other(format!(
                    "{peer} refuses this node: {}",
                    refusal.cause
                )));
            }
        }
        Ok(())
    }
}
