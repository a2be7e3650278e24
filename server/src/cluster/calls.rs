//! What nodes ask of each other, besides Raft.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use roostdb_protocol::{Error, IdKind};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Cluster, Ops, backup::Fetch};
use crate::{
    codec,
    layout::{Applicant, Epoch, Layout, NodeId, Seat, ShardId},
    peer::{CallError, Handler, Lane, Topic},
    raft::{Mark, Replica},
    store::{op::Op, query::AnyQuery},
};

/// A replica must reach the entry, and then hash all of its state.
const CHECKSUM_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize, Deserialize)]
pub enum Call<'a> {
    Witness(Vec<ShardId>),
    /// Each query runs once its shard has reached the mark, if that takes no longer than `wait`.
    Read {
        wait: Duration,
        #[serde(borrow)]
        queries: Vec<(ShardId, Mark, AnyQuery<'a>)>,
    },
    Write(ShardId, Ops),
    Mint(ShardId, IdKind, usize),
    /// Whether the node is willing to lead.
    MayLead,
    Checksum(ShardId, u64),
    FetchCut(Fetch),
    KeepCuts(u64, ShardId),
    /// With the version of the caller's.
    CompareLayouts(u64),
    Adopt(Box<Layout>),
}

impl Call<'_> {
    pub fn on_wire(&self) -> (Topic, &Self) {
        (Topic::Cluster, self)
    }
}

/// The answer to a query, or the shard's tenure if that is another. `None` if the replica is behind.
pub type Fetched = Option<Result<Bytes, Epoch>>;

/// Each replica's hash of one shard at one log position, or why it gave none.
pub type Checked = Vec<(NodeId, Result<u64, String>)>;

impl Handler for Cluster {
    fn handle(self: Arc<Self>, request: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        Box::pin(async move {
            let mut request = &request[..];
            if let Topic::Cluster = codec::take(&mut request)? {
                return Ok(self.answer(codec::decode(request)?).await);
            }
            let (shard, seat): (ShardId, Seat) = codec::take(&mut request)?;
            let hosted = self.map().hosted(shard).filter(|it| it.replica.seat() == seat).cloned();
            match hosted.filter(|_| self.founded.initialized()) {
                Some(hosted) => hosted.replica.answer(request).await,
                None => {
                    Ok(Replica::refusal("it has no such replica, or has yet to meet a founder"))
                }
            }
        })
    }

    fn sponsor(self: Arc<Self>, applicant: Applicant) -> BoxFuture<'static, Result<Layout, Error>> {
        Box::pin(async move {
            let reached = self.settings.advertise.clone().unwrap_or(applicant.reached);
            let applicant = Applicant { reached, ..applicant };
            let layout = self.amend(|layout| layout.admit(&applicant, self.me)).await?;
            tracing::info!(peer = applicant.addr, "let a node join");
            Ok((*layout).clone())
        })
    }
}

impl Cluster {
    pub(super) async fn call<A: DeserializeOwned>(
        &self,
        node: NodeId,
        lane: Lane,
        call: Call<'_>,
    ) -> Result<A, CallError> {
        self.peers.call(node, lane, &call.on_wire()).await
    }

    async fn answer(&self, call: Call<'_>) -> Bytes {
        match call {
            Call::Witness(shards) => codec::encode(&self.witnesses(&shards)),
            Call::Read { wait, queries } => codec::encode(&self.read_here(wait, queries).await),
            Call::Write(shard, ops) => codec::encode(&self.write_here(shard, ops).await),
            Call::Mint(shard, kind, count) => {
                codec::encode(&self.mint_here(shard, kind, count).await)
            }
            Call::MayLead => codec::encode(&!self.leaving.load(Relaxed)),
            Call::Checksum(shard, token) => codec::encode(&self.checksum_here(shard, token).await),
            Call::FetchCut(fetch) => codec::encode(&self.fetch_here(fetch).await),
            Call::KeepCuts(token, first) => codec::encode(&self.keep_cuts_here(token, first)),
            Call::CompareLayouts(version) => codec::encode(&self.compare_here(version)),
            // If it cannot be saved, it comes again.
            Call::Adopt(layout) => {
                codec::encode(&self.peers.doorman.adopt(*layout).await.unwrap_or(()))
            }
        }
    }

    pub(super) async fn read_here(
        &self,
        wait: Duration,
        queries: Vec<(ShardId, Mark, AnyQuery<'_>)>,
    ) -> Vec<Fetched> {
        let (until, mut answers, map) = (Instant::now() + wait, Vec::new(), self.map());
        for (shard, mark, query) in queries {
            // A feed goes on through moves.
            let tenure = (!matches!(query, AnyQuery::FeedFrom(_))).then_some(mark.tenure);
            answers.push(match map.replica(shard) {
                Some(replica) if timeout_at(until, replica.reach(mark)).await.is_ok() => {
                    replica.query(tenure, query.steps()).await.ok()
                }
                _ => None,
            });
        }
        answers
    }

    async fn checksum_here(&self, shard: ShardId, token: u64) -> Result<u64, String> {
        let map = self.map();
        let replica = map.replica(shard).ok_or("it has no replica yet")?;
        let checksum = timeout(CHECKSUM_DEADLINE, replica.checksum(token)).await;
        checksum.map_err(|_| "it is behind its leader".into())
    }

    pub async fn verify(&self, shard: ShardId) -> Result<Checked, Error> {
        let token = self.env.random();
        self.write_one(shard, &Op::Checksum(token)).await?;
        let check = async |node: NodeId| {
            if node == self.me {
                return (node, self.checksum_here(shard, token).await);
            }
            let answer = self.call(node, Lane::Bulk, Call::Checksum(shard, token)).await;
            (node, answer.unwrap_or_else(|error| Err(error.to_string())))
        };
        let nodes = self.layout().shards[shard.index()].replicas.clone().into_iter();
        Ok(join_all(nodes.map(|seat| check(seat.node)).collect::<Vec<_>>()).await)
    }
}
