//! The node's handle on one replica.

use std::{
    io,
    ops::Deref,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use openraft::{
    Config, Raft, SnapshotPolicy,
    async_runtime::watch::WatchReceiver,
    errors::{ClientWriteError, RaftError},
};
use roostdb_protocol::{Code, Error, Id};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{
    cuts::Cuts,
    log_store::LogStore,
    machine::{Machine, Progress, Shared, snapshot_of},
    network::{Answer, Appended, Call, Dialler},
    transfer::{Inbox, Received},
    types::Types,
};
use crate::{
    codec,
    disk::log::{Change, Log, Vote},
    env::{Disk, Pace, offload},
    layout::{Epoch, NodeId, Seat, ShardId},
    peer::Peers,
    store::{
        Chore, DiskRead, Setup, Shard,
        op::{Applied, Batch},
        query::Step,
    },
};

/// What all of a node's replicas share.
#[derive(Clone)]
pub struct Host {
    pub setup: Setup,
    pub disk: Arc<dyn Disk>,
    pub log: Arc<Log>,
    pub peers: Arc<Peers>,
    pub heartbeat: Duration,
}

pub struct Replica {
    pub(super) raft: Raft<Types, Machine>,
    pub(super) shared: Arc<Shared>,
    votes: watch::Sender<Option<Vote>>,
    /// A leader that restarts may have applied more before than it has now, so it counts as leading
    /// only in a later term.
    first_term: u64,
    inbox: Inbox,
}

/// How much of a shard a read must see.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub index: u64,
    pub feed: u64,
    pub tenure: Epoch,
}

/// What one replica says in a barrier round.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Witness {
    pub term: u64,
    pub leader: Option<NodeId>,
    /// Given by a leader that has applied an entry of its own term.
    pub mark: Option<Mark>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteError {
    /// Nothing was logged.
    NotLeader,
    /// The entry may yet commit.
    Unknown,
}

impl Progress {
    pub fn mark(&self) -> Option<Mark> {
        self.applied.map(|id| Mark { index: id.index, feed: self.feed_end, tenure: self.tenure })
    }

    pub fn has_reached(&self, mark: Mark) -> bool {
        self.mark().is_some_and(|own| {
            own.index >= mark.index && own.feed >= mark.feed && own.tenure >= mark.tenure
        })
    }
}

fn config(heartbeat: Duration) -> io::Result<Config> {
    let beats = |count: u64| count * heartbeat.as_millis() as u64;
    let config = Config {
        heartbeat_interval: beats(1),
        heartbeat_min_interval: Some(beats(1) / 2),
        // A follower waits out the leader's lease, which is the longest timeout, and then its own.
        election_timeout_min: beats(3),
        election_timeout_max: beats(6),
        enable_pre_vote: Some(true),
        // A leader that can send but not hear falls silent, so that the others can replace it.
        quorum_loss_probe_interval: Some(beats(16)),
        enable_relaxed_read: Some(true),
        backoff: Some("20ms 40ms ...200ms".into()),
        // The node decides when to snapshot and purge, by the size of the shared log.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        ..Config::default()
    };
    config.validate().map_err(io::Error::other)
}

impl Replica {
    /// Loads the snapshot and replays the committed entries after it.
    pub async fn open(shard: ShardId, seat: Seat, host: &Host) -> io::Result<Self> {
        let Host { setup, disk, log, peers, heartbeat } = host.clone();
        if log.inspect(shard, |log| log.seat).is_none() {
            log.write(shard, [Change::Seat(seat.since)], || ());
        }
        let (store, layout) = (LogStore::new(shard, log.clone()), peers.doorman.layout());
        // A restored shard has its voters already, and must not campaign before its node is founded.
        let enable_elect = layout.origin.is_none() || peers.doorman.is_founded().await;
        let config = Config { enable_elect, ..config(heartbeat)? };
        let dialler = Dialler { peers, disk: disk.clone(), shard };
        let machine =
            offload(&*host.disk, move || Machine::open(shard, seat, setup, disk, log)).await?;
        let (shared, votes) = (machine.shared.clone(), store.votes.clone());
        if shared.members.lock().1.is_none() {
            let is_founder = layout.shards[shard.index()].founders.contains(&seat);
            shared.is_voter.store(is_founder, Ordering::Release);
        }
        let first_term = votes.borrow().map_or(0, |vote| vote.term) + 1;
        let raft = Raft::new(seat, Arc::new(config), dialler, store, machine).await;
        let raft = raft.map_err(io::Error::other)?;
        Ok(Self { raft, shared, votes, first_term, inbox: Inbox::default() })
    }

    /// Ends if Raft stops, as it does when the disk fails.
    pub async fn failure(&self) -> io::Error {
        let mut roles = self.raft.server_metrics();
        while roles.changed().await.is_ok() {}
        let cause = self.raft.is_initialized().await.err().map(|fatal| fatal.to_string());
        io::Error::other(format!("shard {} has stopped: {}", self.id(), cause.unwrap_or_default()))
    }

    pub async fn stop(&self) {
        _ = self.raft.shutdown().await;
    }

    pub fn id(&self) -> ShardId {
        self.shared.id
    }

    /// Never held across an await. Whoever takes several takes them in the order of their shards.
    #[inline]
    pub fn read(&self) -> impl Deref<Target = Shard> {
        self.shared.read()
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&Shard) -> T) -> T {
        look(&self.read())
    }

    pub fn rearrange(&self, change: impl FnOnce(&mut Shard)) {
        self.shared.rearrange(change);
    }

    pub async fn do_chore(&self, chore: Chore) -> io::Result<()> {
        let disk = self.shared.disk.clone();
        let job = move || {
            let mut pace = Pace::default();
            chore.run(&|bytes| disk.spill(bytes), &mut || pace.give_way())
        };
        let done = offload(&*self.shared.disk, job).await?;
        if let Some(spent) = self.shared.rearrange(|shard| shard.finish(done)) {
            self.shared.disk.spawn(Box::new(move || drop(spent)));
        }
        Ok(())
    }

    /// Makes the search index's runs of one level as they fall due.
    pub async fn keep_merging(&self, level: u8) -> io::Result<()> {
        let mut parts = self.shared.index_parts.subscribe();
        loop {
            match self.inspect(|shard| shard.next_to_merge(level)) {
                Some(chore) => self.do_chore(chore).await?,
                None => parts.changed().await.map_err(io::Error::other)?,
            }
        }
    }

    /// Whether any of `ids` is old enough to have left RAM.
    #[inline]
    pub fn may_have_spilled(&self, ids: &[Id]) -> bool {
        let resident_from = Id(self.shared.resident_from.load(Ordering::Relaxed));
        resident_from > Id(0) && ids.iter().any(|&id| id < resident_from)
    }

    /// Reads those of `ids` that have left RAM, away from the async threads, so that looking them up
    /// waits for no disk.
    pub async fn page_in(&self, ids: &[Id]) -> Result<(), Error> {
        let read = self.read().disk_read(ids);
        self.read_disk(read).await
    }

    async fn read_disk(&self, read: Option<DiskRead>) -> Result<(), Error> {
        self.shared.page_in(read).await.map_err(|error| Code::TryAgain.because(error.to_string()))
    }

    /// Runs a query's steps, and lets writers and other tasks in between them. It gives the shard's
    /// tenure if that is not the one expected.
    #[inline]
    pub async fn query<T>(
        &self,
        expected: Option<Epoch>,
        mut step: impl FnMut(&Shard) -> Step<T>,
    ) -> Result<Result<T, Epoch>, Error> {
        let mut step = |shard: &Shard| match shard.tenure() {
            tenure if expected.is_some_and(|it| it != tenure) => Step::Done(Err(tenure)),
            _ => step(shard).map(Ok),
        };
        loop {
            let read = match step(&self.read()) {
                Step::Done(answer) => return Ok(answer),
                Step::Pause => None,
                Step::Read(read) => Some(read),
            };
            match read {
                Some(read) => Box::pin(self.read_disk(Some(read))).await?,
                None => tokio::task::yield_now().await,
            }
        }
    }

    pub fn progress(&self) -> Progress {
        *self.shared.progress.borrow()
    }

    pub fn watch_progress(&self) -> watch::Receiver<Progress> {
        self.shared.progress.subscribe()
    }

    #[inline]
    pub fn feed_end(&self) -> u64 {
        self.shared.feed_end.load(Ordering::Acquire)
    }

    pub async fn reach(&self, mark: Mark) {
        _ = self.watch_progress().wait_for(|progress| progress.has_reached(mark)).await;
    }

    pub fn watch_vote(&self) -> watch::Receiver<Option<Vote>> {
        self.votes.subscribe()
    }

    /// The last leader that this replica has heard of, unless an election has begun since.
    pub fn leader(&self) -> Option<NodeId> {
        self.votes.borrow().filter(|vote| vote.committed).map(|vote| vote.node.node)
    }

    pub fn witness(&self) -> Witness {
        let (progress, vote) = (self.progress(), *self.votes.borrow());
        let term = vote.map_or(0, |vote| vote.term);
        let leader = vote.filter(|vote| vote.committed).map(|vote| vote.node.node);
        let is_current =
            term >= self.first_term && progress.applied.is_some_and(|id| id.term == term);
        Witness {
            term,
            leader,
            mark: progress.mark().filter(|_| leader == Some(self.seat().node) && is_current),
        }
    }

    /// Whether it leads, and has applied an entry of its own term.
    pub fn leads(&self) -> bool {
        self.witness().mark.is_some()
    }

    /// Ends once the batch is committed and applied here.
    pub async fn write(&self, batch: Batch) -> Result<Applied, WriteError> {
        match self.raft.client_write(batch).await {
            Ok(written) => Ok(written.data),
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => {
                Err(WriteError::NotLeader)
            }
            Err(_) => Err(WriteError::Unknown),
        }
    }

    /// The size of the last snapshot without its segments: about what the next one will write.
    pub fn snapshot_bytes(&self) -> u64 {
        self.shared.snapshot.lock().as_ref().map_or(0, |stored| stored.size)
    }

    /// Takes a snapshot of the state from now on, even with no entry since the last.
    pub async fn snapshot(&self) {
        const RETRIGGER: Duration = Duration::from_secs(1);
        let (before, mut builds) =
            (self.shared.views.load(Ordering::SeqCst), self.shared.builds.subscribe());
        // A trigger is ignored until Raft has heard of the end of the last build.
        while self.raft.trigger().snapshot().await.is_ok()
            && tokio::time::timeout(RETRIGGER, builds.wait_for(|&built| built > before))
                .await
                .is_err()
        {}
    }

    /// Drops the log up to `index`, or as far as is applied, after a snapshot if it takes one.
    pub async fn compact(&self, index: u64) {
        let Some(index) = self.progress().applied.map(|applied| applied.index.min(index)) else {
            return;
        };
        let mut snapshots = self.raft.watch_snapshot_progress();
        if self
            .shared
            .snapshot
            .lock()
            .as_ref()
            .and_then(|stored| stored.position().applied)
            .is_none_or(|id| id.index < index)
        {
            self.snapshot().await;
        }
        while snapshots.get().is_none_or(|id| id.index < index) && snapshots.changed().await.is_ok()
        {
        }
        _ = self.raft.trigger().purge_log(index).await;
    }

    /// Waits for the hash that an `Op::Checksum` with this token asked for.
    pub async fn checksum(&self, token: u64) -> u64 {
        let mut kept = self.shared.checksums.subscribe();
        loop {
            if let Some(&(_, digest)) = kept.borrow_and_update().iter().find(|kept| kept.0 == token)
            {
                return digest;
            }
            _ = kept.changed().await;
        }
    }

    pub fn cuts(&self) -> &Cuts {
        &self.shared.cuts
    }

    /// The encoded answer of a node that cannot take a call.
    pub fn refusal(cause: &str) -> Bytes {
        codec::encode(&Answer::<()>::Err(cause.into()))
    }

    /// Answers another replica's call. An append is in Raft's queue after the first poll.
    pub async fn answer(&self, call: &[u8]) -> io::Result<Bytes> {
        fn encode(result: Result<impl Serialize, impl ToString>) -> Bytes {
            codec::encode(&result.map_err(|error| error.to_string()))
        }
        Ok(match codec::decode(call)? {
            Call::Append(request) => {
                encode(self.raft.append_entries(request).await.map(Appended::new))
            }
            Call::PreVote(request) => encode(self.raft.pre_vote(request).await),
            Call::Vote(request) => encode(self.raft.vote(request).await),
            Call::TransferLeader(request) => {
                encode(self.raft.handle_transfer_leader(request).await)
            }
            Call::Snapshot(step) => match self.inbox.receive(&self.shared, step).await {
                Ok(Received::More(wanted)) => codec::encode(&Answer::Ok(wanted)),
                Ok(Received::Whole(vote, whole)) => {
                    let (stored, shard) = *whole;
                    tracing::info!(shard = %self.id(), "installing a snapshot from the leader");
                    encode(
                        self.raft
                            .install_full_snapshot(vote, snapshot_of(stored, Some(shard)))
                            .await,
                    )
                }
                Err(error) => Self::refusal(&error.to_string()),
            },
        })
    }
}
