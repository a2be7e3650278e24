//! A node's part in a backup. Any node cuts every shard for a client, and then fetches the files of
//! the cuts from whichever replicas the client names. It keeps no state of its own, so the client
//! can go on through another.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use roostdb_protocol::{Code, Error};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Cluster, admin::decode_request, calls::Call};
use crate::{
    codec,
    disk::snapshot::{Part, Stored},
    env::offload,
    layout::{Layout, NodeId, Placement, ShardId},
    peer::Lane,
    store::{
        cut::Cut,
        op::{Answer, Op},
    },
};

/// Of the requests, their answers and the backup that they make.
pub const FORMAT: u32 = 1;
/// To keep the cuts from here on is to keep none.
pub const PAST_ALL_SHARDS: ShardId = ShardId(u16::MAX);
const CHUNK_BYTES: usize = 1 << 20;
/// How long a replica may take to reach the cut, and how long a request waits for its files.
const PATIENCE: Duration = Duration::from_secs(2);

/// The argument of `CLUSTER BACKUP`, after [`FORMAT`].
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Request {
    /// Gives [`Taken`].
    Take,
    /// Renews the cuts of this shard and of those after it, and lets the others go.
    KeepFrom {
        token: u64,
        first: ShardId,
    },
    Fetch(NodeId, Fetch),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Fetch {
    pub token: u64,
    pub shard: ShardId,
    /// A part and an offset give a [`Chunk`]. `None` gives the parts, or `None` until they are written.
    pub at: Option<(Part, u64)>,
}

/// Bytes of a file, and whether they are its last.
pub type Chunk = (Bytes, bool);

/// The cut may be inconsistent, if a hold ran out: the client checks it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Taken {
    pub token: u64,
    pub time_ms: u64,
    pub cut: Cut,
    pub placement: Placement,
    /// By shard.
    pub replicas: Vec<Vec<NodeId>>,
}

fn moving() -> Error {
    Code::TryAgain.because("slots are moving: back up once `roostdb cluster rebalance` has ended")
}

impl Cluster {
    pub async fn back_up(self: &Arc<Self>, request: &[u8]) -> Result<Bytes, Error> {
        match decode_request(request, FORMAT, "backup")? {
            Request::Take => Ok(codec::encode(&self.take_cut().await?)),
            Request::KeepFrom { token, first } => {
                self.keep_cuts(token, first);
                Ok(Bytes::new())
            }
            Request::Fetch(node, _) if !self.layout().node_ids().any(|known| known == node) => {
                Err(Code::Err.because(format!("there is no node {node}")))
            }
            Request::Fetch(node, fetch) => {
                let fetched = if node == self.me {
                    self.fetch_here(fetch).await
                } else {
                    let answer = self.call(node, Lane::Bulk, Call::FetchCut(fetch)).await;
                    answer.unwrap_or_else(|error| Err(error.to_string()))
                };
                let addr = self.layout().addr(node).to_owned();
                fetched.map_err(|cause| Code::NotFound.because(format!("{addr}: {cause}")))
            }
        }
    }

    async fn take_cut(self: &Arc<Self>) -> Result<Taken, Error> {
        // No shard is held while another has an election.
        let layout = self.latest_layout().await?;
        self.require_leaders(layout.shard_ids()).await?;
        if layout.moving.is_some() {
            return Err(moving());
        }
        let (token, time_ms) = (self.env.random(), self.now_ms());
        // A hold that fails shows in the marks, if it mattered.
        self.write_everywhere(&layout, &Op::Hold).await;
        let mut cut = Cut::default();
        for (shard, answer) in
            layout.shard_ids().zip(self.write_everywhere(&layout, &Op::Cut(token)).await)
        {
            let Ok(Answer::Marks(marks)) = answer else {
                self.keep_cuts(token, PAST_ALL_SHARDS);
                return Err(self.give_up(shard, Code::TryAgain));
            };
            if marks.tenure != Some(layout.placement.tenure(shard)) {
                self.keep_cuts(token, PAST_ALL_SHARDS);
                return Err(moving());
            }
            cut.0.push(*marks);
        }
        let replicas = layout.shard_ids().map(|shard| layout.holders(shard)).collect();
        Ok(Taken { token, time_ms, cut, placement: layout.placement.clone(), replicas })
    }

    async fn write_everywhere(&self, layout: &Layout, op: &Op<'_>) -> Vec<Result<Answer, Error>> {
        let writes = layout.shard_ids().map(|shard| self.write_one(shard, op));
        join_all(writes.collect::<Vec<_>>()).await
    }

    /// Waits for no peer: one that does not hear of it lets its cuts expire.
    fn keep_cuts(self: &Arc<Self>, token: u64, first: ShardId) {
        self.keep_cuts_here(token, first);
        for node in self.layout().node_ids().filter(|&node| node != self.me) {
            let cluster = self.clone();
            tokio::spawn(async move {
                cluster.call::<()>(node, Lane::Bulk, Call::KeepCuts(token, first)).await
            });
        }
    }

    pub(super) fn keep_cuts_here(&self, token: u64, first: ShardId) {
        for replica in self.map().replicas() {
            if replica.id() < first {
                replica.cuts().release(token)
            } else {
                replica.cuts().renew(token)
            }
        }
    }

    pub(super) async fn fetch_here(&self, fetch: Fetch) -> Result<Bytes, String> {
        let map = self.map();
        let replica = map.replica(fetch.shard).ok_or("it has no replica")?;
        let files = timeout(PATIENCE, replica.cuts().files(fetch.token)).await;
        let files = files.map_err(|_| "it is behind its leader, or no longer has the cut")?;
        let Some((part, offset)) = fetch.at else {
            let stored = timeout(PATIENCE, files).await.ok().transpose()?;
            return Ok(codec::encode(&stored.as_ref().map(Stored::parts)));
        };
        let stored = files.await?;
        let read = offload(&*self.env.disk, move || stored.read_part(part, offset, CHUNK_BYTES));
        let (bytes, is_last) = read.await.map_err(|error| error.to_string())?;
        Ok(codec::encode::<Chunk>(&(bytes.into(), is_last)))
    }
}
