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
    layout::{NodeId, ShardId},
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
}

impl Call<'_> {
    pub fn on_wire(&self) -> (Topic, &Self) {
        (Topic::Cluster, self)
    }
}

/// Each replica's hash of one shard at one log position, or why it gave none.
pub type Checked = Vec<(NodeId, Result<u64, String>)>;

impl Handler for Cluster {
    fn handle(self: Arc<Self>, request: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        Box::pin(async move {
            let mut request = &request[..];
            if let Topic::Cluster = codec::take(&mut request)? {
                return Ok(self.answer(codec::decode(request)?).await);
            }
            match self.replica(codec::take(&mut request)?).filter(|_| self.founded.load(Relaxed)) {
                Some(replica) => replica.answer(request).await,
                None => Ok(Replica::refusal("it has not yet met every founder")),
            }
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
        }
    }

    pub(super) async fn read_here(
        &self,
        wait: Duration,
        queries: Vec<(ShardId, Mark, AnyQuery<'_>)>,
    ) -> Vec<Option<Bytes>> {
        let (until, mut answers) = (Instant::now() + wait, Vec::new());
        for (shard, mark, query) in queries {
            answers.push(match self.replica(shard) {
                Some(replica) if timeout_at(until, replica.reach(mark)).await.is_ok() => {
                    replica.query(query.steps()).await.ok()
                }
                _ => None,
            });
        }
        answers
    }

    async fn checksum_here(&self, shard: ShardId, token: u64) -> Result<u64, String> {
        let replica = self.replica(shard).ok_or("it has no replica")?;
        let checksum = timeout(CHECKSUM_DEADLINE, replica.checksum(token)).await;
        checksum.map_err(|_| "it is behind its leader".into())
    }

    pub async fn verify(&self, shard: ShardId) -> Result<Checked, Error> {
        let token = self.env.random();
        self.write_one(shard, &Op::Checksum(token)).await?;
        let check = async |&node: &NodeId| {
            if node == self.me {
                return (node, self.checksum_here(shard, token).await);
            }
            let answer = self.call(node, Lane::Bulk, Call::Checksum(shard, token)).await;
            (node, answer.unwrap_or_else(|error| Err(error.to_string())))
        };
        Ok(join_all(self.layout.replicas(shard).iter().map(check).collect::<Vec<_>>()).await)
    }
}
