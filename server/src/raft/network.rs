//! Raft's calls to the other replicas of a shard.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, future::BoxFuture, stream::BoxStream};
use openraft::{
    AnyError, EmptyNode, RaftNetworkFactory, RaftNetworkV2,
    alias::{LogIdOf, SnapshotOf, VoteOf},
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::RPCOption,
    raft::{
        AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse,
        TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{machine::SnapshotData, transfer, types::Types};
use crate::{
    env::Disk,
    layout::{Seat, ShardId},
    peer::{Lane, Peers, Topic},
};

/// The appends in flight to one follower, which bounds what a stalled one costs.
const WINDOW: usize = 8;

#[derive(Serialize, Deserialize)]
pub enum Call {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    Snapshot(transfer::Step),
}

/// A peer that cannot answer a call says why.
pub type Answer<T> = Result<T, String>;

/// An [`AppendResult`], which has no encoding of its own.
#[derive(Serialize, Deserialize)]
pub enum Appended {
    Matched(Option<LogIdOf<Types>>),
    Conflict { log_id: LogIdOf<Types>, hint: Option<Vec<LogIdOf<Types>>> },
    HigherVote(VoteOf<Types>),
}

impl Appended {
    pub fn new(result: AppendResult<Types>) -> Self {
        match result {
            Ok(last) => Self::Matched(last),
            Err(AppendError::Conflict { log_id, hint }) => {
                Self::Conflict { log_id, hint: hint.map(|hint| hint.log_ids) }
            }
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote),
        }
    }

    fn result(self) -> AppendResult<Types> {
        match self {
            Self::Matched(last) => Ok(last),
            Self::Conflict { log_id, hint } => {
                Err(AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) })
            }
            Self::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        }
    }
}

#[derive(Clone)]
pub struct Dialler {
    pub peers: Arc<Peers>,
    pub disk: Arc<dyn Disk>,
    pub shard: ShardId,
}

pub struct Remote {
    pub dialler: Dialler,
    seat: Seat,
    lane: Lane,
}

impl RaftNetworkFactory<Types> for Dialler {
    type Network = Remote;

    async fn new_client(&mut self, seat: Seat, _: &EmptyNode) -> Remote {
        Remote { dialler: self.clone(), seat, lane: Lane::Bulk }
    }

    async fn new_heartbeat_client(&mut self, seat: Seat, _: &EmptyNode) -> Remote {
        Remote { dialler: self.clone(), seat, lane: Lane::Urgent }
    }
}

/// Only this kind of error makes openraft back off.
pub fn unreachable(cause: impl ToString) -> Unreachable<Types> {
    Unreachable::new(&AnyError::error(cause.to_string()))
}

impl Remote {
    pub async fn call<A: DeserializeOwned>(
        &self,
        lane: Lane,
        call: Call,
    ) -> Result<A, Unreachable<Types>> {
        let request = (Topic::Raft, self.dialler.shard, self.seat, call);
        let answer = self.dialler.peers.call::<Answer<A>>(self.seat.node, lane, &request).await;
        answer.map_err(unreachable)?.map_err(unreachable)
    }
}

type Called<T> = Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for Remote {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Called<AppendResult<Types>> {
        Ok(self.call::<Appended>(self.lane, Call::Append(request)).await?.result())
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Called<BoxStream<'s, Called<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        Box::pin(async move {
            let Dialler { peers, shard, .. } = &self.dialler;
            let seat = self.seat;
            let connection = peers.connect(self.seat.node, self.lane).await.map_err(unreachable)?;
            let answers = requests.map(move |request| {
                let reply = connection.start(&(Topic::Raft, shard, seat, Call::Append(request)));
                async {
                    let answer = reply.map_err(unreachable)?.decode::<Answer<Appended>>().await;
                    Ok(answer.map_err(unreachable)?.map_err(unreachable)?.result())
                }
            });
            Ok(answers.buffered(WINDOW).boxed())
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Called<VoteResponse<Types>> {
        Ok(self.call(Lane::Urgent, Call::Vote(request)).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Called<VoteResponse<Types>> {
        Ok(self.call(Lane::Urgent, Call::PreVote(request)).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Called<TransferLeaderResponse<Types>> {
        Ok(self.call(Lane::Urgent, Call::TransferLeader(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancelled: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancelled => Err(closed.into()),
            sent = transfer::send(self, vote, snapshot.snapshot.stored) => sent,
        }
    }
}
