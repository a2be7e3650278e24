//! What `roostdb cluster` asks of a node. A request only writes its goal into the layout. The
//! shards do the work, so it goes on whatever becomes of the command or of the node that it asked.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use futures_util::future::join_all;
use roostdb_protocol::{Code, Error};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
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

/// Reads what `roostdb SUBCOMMAND` sends: the number of its format, and then a request.
pub(super) fn decode_request<R: DeserializeOwned>(
    mut bytes: &[u8],
    format: u32,
    subcommand: &str,
) -> Result<R, Error> {
    let known = codec::take::<u32>(&mut bytes).ok().filter(|&given| given == format);
    known.and_then(|_| codec::decode(bytes).ok()).ok_or_else(|| {
        Code::Err.because(format!(
            "this is no request of this version's `roostdb {subcommand}`: run the one that the \
             nodes run"
        ))
    })
}

impl Cluster {
    pub async fn administer(&self, request: &[u8]) -> Result<Bytes, Error> {
        let mut down = BTreeSet::new();
        let layout = match decode_request(request, FORMAT, "cluster")? {
            Request::Nothing => self.latest_layout().await?,
            Request::Survey => {
                let layout = self.layout();
                down = self.silent_nodes(&layout).await;
                layout
            }
            Request::Remove(node) => {
                self.require_leaders(self.latest_layout().await?.hosted_by(node)).await?;
                self.amend_after_survey(|layout, down| layout.remove(node, down)).await?
            }
            Request::AddShard { shard, cluster } => {
                self.amend_after_survey(|layout, down| layout.add_shard(shard, cluster, down))
                    .await?
            }
            Request::Rebalance => self.amend_after_survey(Layout::begin_rebalance).await?,
            Request::MoveSlots { from, to, count, epoch } => {
                self.require_leaders(self.latest_layout().await?.shard_ids()).await?;
                self.amend(|layout| layout.move_slots(from, to, count, epoch)).await?
            }
        };
        Ok(codec::encode(&Report { by: self.me, layout: (*layout).clone(), down }))
    }

    /// `change` is told which nodes do not answer.
    async fn amend_after_survey(
        &self,
        change: impl Fn(&mut Layout, &BTreeSet<NodeId>) -> Result<(), String>,
    ) -> Result<Arc<Layout>, Error> {
        let layout = self.latest_layout().await?;
        let down = self.silent_nodes(&layout).await;
        self.amend(|layout| change(layout, &down)).await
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
}
