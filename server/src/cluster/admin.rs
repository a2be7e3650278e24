//! What `roostdb cluster` asks of a node. A request only writes its goal into the layout. The
//! shards do the work, so it goes on whatever becomes of the command or of the node that it asked.

use std::{collections::BTreeSet, io, sync::Arc};

use bytes::Bytes;
use futures_util::future::join_all;
use roostdb_protocol::{Code, Error};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{Cluster, calls::Call};
use crate::{
    codec,
    layout::{Epoch, KEEPER, Layout, NodeId, ShardId, Step},
    peer::Lane,
    raft::Replica,
};

/// Of the requests and their answer.
pub const FORMAT: u32 = 1;

/// The argument of `CLUSTER CHANGE`, after [`FORMAT`]. Each is safe to repeat, and is answered with
/// a [`Report`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    Nothing,
    /// It needs no quorum, and so may give an old layout.
    Survey,
    Remove(NodeId),
    AddShard {
        shard: ShardId,
        cluster: usize,
    },
    Rebalance,
    /// It is made only from this epoch.
    MoveSlots {
        from: ShardId,
        to: ShardId,
        count: usize,
        epoch: Epoch,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub by: NodeId,
    pub layout: Layout,
    /// In a survey, the nodes that do not answer.
    pub down: BTreeSet<NodeId>,
}

impl Cluster {
    pub async fn administer(&self, mut request: &[u8]) -> Result<Bytes, Error> {
        let format = codec::take::<u32>(&mut request).ok().filter(|&format| format == FORMAT);
        let request = format.and_then(|_| codec::decode(request).ok()).ok_or_else(|| {
            Code::Err.because("this is no request of this version's `roostdb cluster`: run the one that the nodes run")
        })?;
        let (layout, down) = match request {
            Request::Survey => (self.layout(), self.silent_nodes(&self.layout()).await),
            _ => (self.latest_layout().await?, BTreeSet::new()),
        };
        let layout = match request {
            Request::Nothing | Request::Survey => layout,
            Request::Remove(node) if node.index() < layout.nodes.len() => {
                self.require_leaders(layout.hosted_by(node)).await?;
                let down = self.silent_nodes(&layout).await;
                self.amend(|layout| layout.remove(node, &down)).await?
            }
            Request::AddShard { shard, cluster } if cluster < layout.clusters.len() => {
                let down = self.silent_nodes(&layout).await;
                self.amend(|layout| layout.add_shard(shard, cluster, &down)).await?
            }
            Request::Rebalance => {
                let down = self.silent_nodes(&layout).await;
                let begin = |layout: &mut Layout| match down.first() {
                    Some(&node) if !layout.is_rebalancing => Err(format!(
                        "{} does not answer: start or remove it first",
                        layout.addr(node)
                    )),
                    _ => {
                        layout.is_rebalancing = true;
                        Ok(())
                    }
                };
                self.amend(begin).await?
            }
            Request::MoveSlots { from, to, count, epoch } => {
                self.require_leaders(layout.shard_ids()).await?;
                self.amend(|layout| layout.move_slots(from, to, count, epoch)).await?
            }
            _ => return Err(Code::Err.because("there is no such node or cluster")),
        };
        Ok(codec::encode(&Report { by: self.me, layout: (*layout).clone(), down }))
    }

    pub(super) async fn require_leaders(
        &self,
        shards: impl Iterator<Item = ShardId>,
    ) -> Result<(), Error> {
        let shards: super::ShardSet = shards.collect();
        let led = self.barrier(shards.clone()).await;
        let leaderless = shards.iter().find(|shard| !led.contains_key(shard));
        leaderless.map_or(Ok(()), |shard| Err(self.give_up(shard, Code::TryAgain)))
    }

    async fn silent_nodes(&self, layout: &Layout) -> BTreeSet<NodeId> {
        let ask = async |node| (!self.is_willing(node).await).then_some(node);
        let asked = layout.node_ids().map(ask).collect::<Vec<_>>();
        join_all(asked).await.into_iter().flatten().collect()
    }

    /// Whether a node answers, and is not stopping.
    pub(super) async fn is_willing(&self, node: NodeId) -> bool {
        node == self.me || self.call(node, Lane::Urgent, Call::MayLead).await.unwrap_or(false)
    }

    /// The keeper's leader starts each step once the one before it has come about.
    pub(super) async fn take_steps(&self, replica: &Replica) {
        let due = |layout: &Layout| {
            let step =
                (replica.id() == KEEPER && layout.is_settled()).then(|| layout.next_step())?;
            (step.is_some() || layout.is_rebalancing).then_some((layout.version, step))
        };
        loop {
            let (version, step) = self.await_duty(replica, due).await;
            // A step that cannot end would hold up the others, and a slot move some writes too.
            let can_end = match step {
                Some(Step::Refill { to, .. } | Step::Replica { to, .. }) => {
                    self.is_willing(to).await
                }
                Some(Step::Slots { .. }) => {
                    self.require_leaders(self.layout().shard_ids()).await.is_ok()
                }
                Some(Step::Leaders(_)) | None => true,
            };
            let take = |layout: &mut Layout| {
                match &step {
                    _ if layout.version != version + 1 => {}
                    Some(step) => layout.take(step),
                    None => layout.is_rebalancing = false,
                }
                Ok(())
            };
            if can_end {
                _ = self.amend(take).await;
            }
            sleep(self.settings.heartbeat).await;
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
}
