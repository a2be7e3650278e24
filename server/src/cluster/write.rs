//! Gets writes to their shard's leader, and says truthfully what became of them.

use std::time::Duration;

use bytes::Bytes;
use roostdb_protocol::{Code, Error};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Cluster, DEADLINE, calls::Call};
use crate::{
    codec,
    layout::{NodeId, ShardId},
    peer::{CallError, Lane},
    raft::WriteError,
    store::op::{Answer, Belief, Op},
};

/// A leader that hands over still answers for what it has logged. One that is paused does not.
const AFTER_HANDOVER: Duration = Duration::from_millis(200);
/// A node with no replica of a shard hears of its elections only by asking.
const SLOW_ANSWER: Duration = Duration::from_millis(200);
/// How much longer than the leader's own deadline its answer may take.
const FORWARDING: Duration = Duration::from_millis(500);

/// Encoded ops for one shard.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ops {
    pub bytes: Bytes,
    pub count: usize,
    /// Ops that belong to slots are answered with [`Answer::Moved`] if this is wrong.
    pub belief: Option<Belief>,
}

impl Ops {
    pub fn one(op: &Op<'_>) -> Self {
        Self { bytes: codec::encode(op), count: 1, belief: None }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    /// Nothing was done. It comes with the leader that the refusing node knows of.
    Elsewhere(Option<NodeId>),
    Unknown,
}

impl Cluster {
    /// Gives an answer for each op, once a majority of every shard it touches has it on disk.
    pub async fn write(&self, shard: ShardId, ops: Ops) -> Result<Vec<Answer>, Error> {
        let remote = || Call::Write(shard, ops.clone());
        self.at_leader(shard, || self.write_here(shard, ops.clone()), remote).await
    }

    pub async fn write_one(&self, shard: ShardId, op: &Op<'_>) -> Result<Answer, Error> {
        match self.write(shard, Ops::one(op)).await?.pop() {
            Some(Answer::Failed(error)) => Err(*error),
            answer => answer.ok_or_else(|| self.give_up(shard, Code::Unknown)),
        }
    }

    /// Tries again only while it is certain that nothing was done.
    pub(super) async fn at_leader<T, F>(
        &self,
        shard: ShardId,
        here: impl Fn() -> F,
        there: impl Fn() -> Call<'static>,
    ) -> Result<T, Error>
    where
        T: serde::de::DeserializeOwned,
        F: Future<Output = Result<T, Failure>>,
    {
        let patience = self.patience(shard);
        let mut redirected = false;
        loop {
            let node = self.likely_leader(shard);
            let outcome = match node {
                Some(node) if node == self.me => here().await,
                Some(node) => self.forward(shard, node, there()).await,
                None => Err(Failure::Elsewhere(None)),
            };
            let hint = match outcome {
                Ok(value) => {
                    self.note_up(shard);
                    return Ok(value);
                }
                Err(Failure::Unknown) => return Err(self.give_up(shard, Code::Unknown)),
                Err(Failure::Elsewhere(_)) if Instant::now() >= patience => {
                    return Err(self.give_up(shard, Code::TryAgain));
                }
                Err(Failure::Elsewhere(hint)) => hint.filter(|&hint| Some(hint) != node),
            };
            // A replica learns of leaders from Raft.
            let follows_hints = self.map().replica(shard).is_none();
            self.learn_leader(shard, hint);
            redirected = follows_hints && hint.is_some() && !redirected;
            if !redirected {
                self.pause(shard).await;
            }
        }
    }

    async fn forward<T: serde::de::DeserializeOwned>(
        &self,
        shard: ShardId,
        node: NodeId,
        call: Call<'_>,
    ) -> Result<T, Failure> {
        let mut leaders = self.watch_leader(shard);
        let mut replaced = std::pin::pin!(async {
            let is_other = |leader: &Option<NodeId>| leader.is_some_and(|leader| leader != node);
            while timeout(SLOW_ANSWER, leaders.wait_for(is_other)).await.is_err() {
                self.suspect();
            }
            sleep(AFTER_HANDOVER).await;
        });
        let connection = tokio::select! {
            biased;
            connection = self.peers.connect(node, Lane::Bulk) => connection,
            () = &mut replaced => return Err(Failure::Elsewhere(self.leader(shard))),
        };
        let answer = async { connection?.start(&call.on_wire())?.decode().await };
        tokio::select! {
            biased;
            answer = timeout(DEADLINE + FORWARDING, answer) => match answer {
                Ok(Ok(outcome)) => outcome,
                Ok(Err(CallError::NotSent(_))) => Err(Failure::Elsewhere(None)),
                Ok(Err(CallError::Lost)) | Err(_) => Err(Failure::Unknown),
            },
            () = replaced => Err(Failure::Unknown),
        }
    }

    pub(super) async fn write_here(
        &self,
        shard: ShardId,
        ops: Ops,
    ) -> Result<Vec<Answer>, Failure> {
        let hosted = self.map().hosted(shard).cloned().ok_or(Failure::Elsewhere(None))?;
        let deadline = Instant::now() + DEADLINE;
        let mut applied = match timeout_at(deadline, hosted.proposer.submit(ops)).await {
            Ok(Ok(applied)) => applied,
            Ok(Err(WriteError::NotLeader)) => {
                return Err(Failure::Elsewhere(hosted.replica.leader()));
            }
            Ok(Err(WriteError::Unknown)) | Err(_) => return Err(Failure::Unknown),
        };
        for (op, stuck) in self.await_effects(&hosted, applied.waits, deadline).await {
            applied.answers[op] = self.give_up(stuck, Code::Unknown).into();
        }
        Ok(applied.answers)
    }
}
