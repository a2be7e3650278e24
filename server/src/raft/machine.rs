//! Applies committed entries to a shard, and builds and installs its snapshots.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use futures_util::{Stream, StreamExt};
use openraft::{
    EntryPayload, RaftSnapshotBuilder, Snapshot,
    alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf},
    storage::{EntryResponder, RaftStateMachine},
};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{cuts::Cuts, types::Types};
use crate::{
    disk::{
        log::{Log, LogId, Members},
        snapshot::{Position, Stored},
    },
    env::{Disk, offload},
    layout::{Epoch, Seat, ShardId},
    lock::{ReadGuard, ReadMostly},
    store::{
        DiskRead, Frozen, Setup, Shard, Usage,
        op::{Applied, Batch},
    },
};

/// How many administrators can verify at once.
const KEPT_CHECKSUMS: usize = 8;

/// How far a replica has come.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub applied: Option<LogId>,
    pub feed_end: u64,
    pub tenure: Epoch,
    pub usage: Usage,
}

/// What the machine shares with the rest of the node.
pub struct Shared {
    pub id: ShardId,
    pub seat: Seat,
    /// As of the last entry applied, and the entry that set them.
    pub members: Mutex<(Arc<Members>, Option<LogId>)>,
    /// The members count this replica among their voters, so it has caught up.
    pub is_voter: AtomicBool,
    pub setup: Setup,
    pub disk: Arc<dyn Disk>,
    pub log: Arc<Log>,
    shard: ReadMostly<Shard>,
    pub progress: watch::Sender<Progress>,
    /// The same as in `progress`, for the path of every friend page.
    pub feed_end: AtomicU64,
    pub snapshot: Mutex<Option<Stored>>,
    /// Held while a snapshot is written, so that an older one never replaces a newer.
    /// It says whether the replica has been given up, and may write no more.
    pub saving: tokio::sync::Mutex<bool>,
    /// How many views have been taken for snapshots, and the number of the last that was saved.
    pub views: AtomicU64,
    pub builds: watch::Sender<u64>,
    /// The same as in `progress`: no tweet from this ID on has left RAM.
    pub resident_from: AtomicU64,
    /// Tokens, with their hashes.
    pub checksums: watch::Sender<VecDeque<(u64, u64)>>,
    pub cuts: Cuts,
    pub index_parts: watch::Sender<[usize; 2]>,
}

pub struct Machine {
    pub shared: Arc<Shared>,
    position: Position,
}

pub struct SnapshotData {
    pub stored: Stored,
    /// A snapshot from a leader is loaded, and so checked, before Raft is told of it.
    pub loaded: Option<Box<Shard>>,
}

pub struct Builder {
    shared: Arc<Shared>,
    number: u64,
    view: Option<(Position, Frozen)>,
}

impl Shared {
    #[inline]
    pub fn read(&self) -> ReadGuard<'_, Shard> {
        self.shard.read()
    }

    /// It comes before a change's lock is let go, or one read could see what the next one's mark lacks.
    fn publish(&self, shard: &Shard, applied: Option<LogId>) {
        let (feed_end, tenure, usage) = (shard.feed_end(), shard.tenure(), shard.usage());
        self.feed_end.store(feed_end, Ordering::Release);
        self.resident_from.store(usage.resident_from.0, Ordering::Relaxed);
        self.progress.send_replace(Progress { applied, feed_end, tenure, usage });
        let parts = shard.index_parts();
        self.index_parts.send_if_modified(|known| std::mem::replace(known, parts) != parts);
    }

    /// It comes before the progress that it belongs to.
    fn publish_members(&self, Position { members, members_at, .. }: &Position) {
        *self.members.lock() = (members.clone().into(), *members_at);
        if members_at.is_some() {
            self.is_voter.store(members.is_voter(self.seat), Ordering::Release);
        }
    }

    /// For a change to where the data is kept, which no entry makes.
    pub fn rearrange<T>(&self, change: impl FnOnce(&mut Shard) -> T) -> T {
        let mut shard = self.shard.write();
        let result = change(&mut shard);
        let applied = self.progress.borrow().applied;
        self.publish(&shard, applied);
        result
    }

    pub async fn page_in(&self, read: Option<DiskRead>) -> io::Result<()> {
        let Some(read) = read else { return Ok(()) };
        offload(&*self.disk, || read.run())
            .await
            .inspect_err(|error| tracing::error!(shard = %self.id, %error, "cannot read a tweet"))
    }

    async fn page_in_for(&self, batch: &Batch) -> io::Result<()> {
        let mut forecast = self.read().forecast(batch)?;
        while !forecast.ids.is_empty() {
            let read = self.read().disk_read(&forecast.ids);
            self.page_in(read).await?;
            self.read().forecast_links(&mut forecast);
        }
        Ok(())
    }

    /// Gives the newest snapshot, which is this one unless a later one got there first.
    async fn save(&self, position: Position, view: Frozen) -> io::Result<Stored> {
        let is_retired = self.saving.lock().await;
        if *is_retired {
            return Err(io::Error::other("the replica has been given up"));
        }
        let current = self.snapshot.lock().clone();
        if let Some(newer) = current.filter(|current| current.position().applied > position.applied)
        {
            return Ok(newer);
        }
        // A snapshot must not reach the disk before the truncation of entries that it contradicts.
        self.log.write_durably(self.id, []).await?;
        let (disk, id) = (self.disk.clone(), self.id);
        let stored = offload(&*self.disk, move || Stored::save(&disk, id, position, &view)).await?;
        *self.snapshot.lock() = Some(stored.clone());
        Ok(stored)
    }

    fn cut(&self, token: u64) {
        self.cuts.keep(token, self.id, self.read().freeze(), self.disk.clone());
    }

    fn checksum(&self, token: u64) {
        let (view, checksums) = (self.read().freeze(), self.checksums.clone());
        self.disk.spawn(Box::new(move || {
            let digest = view.digest().expect("a hasher takes any write");
            checksums.send_modify(|kept| {
                kept.truncate(KEPT_CHECKSUMS - 1);
                kept.push_front((token, digest));
            });
        }));
    }
}

impl Machine {
    /// Blocks while it loads the shard's snapshot.
    pub fn open(
        id: ShardId,
        seat: Seat,
        setup: Setup,
        disk: Arc<dyn Disk>,
        log: Arc<Log>,
    ) -> io::Result<Self> {
        let (stored, shard) =
            Stored::find(&disk, id, &setup, log.inspect(id, |log| log.purged))?.unzip();
        let position = stored.as_ref().map(|stored| stored.position().clone()).unwrap_or_default();
        let shared = Arc::new(Shared {
            shard: ReadMostly::new(shard.unwrap_or_else(|| Shard::new(id, &setup))),
            progress: watch::Sender::default(),
            feed_end: AtomicU64::new(0),
            snapshot: Mutex::new(stored),
            saving: false.into(),
            members: Mutex::default(),
            is_voter: false.into(),
            seat,
            views: 0.into(),
            builds: watch::Sender::default(),
            resident_from: 0.into(),
            checksums: watch::Sender::default(),
            cuts: Cuts::default(),
            index_parts: watch::Sender::default(),
            id,
            setup,
            disk,
            log,
        });
        shared.publish_members(&position);
        shared.publish(&shared.read(), position.applied);
        Ok(Self { shared, position })
    }
}

pub fn snapshot_of(stored: Stored, loaded: Option<Shard>) -> SnapshotOf<Types, SnapshotData> {
    let meta = stored.position().into();
    Snapshot { meta, snapshot: SnapshotData { stored, loaded: loaded.map(Box::new) } }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Builder;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = SnapshotMetaOf::<Types>::from(&self.position);
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.next().await.transpose()? {
            self.position.applied = Some(entry.log_id.into());
            let applied = match &entry.payload {
                EntryPayload::Blank => Applied::default(),
                EntryPayload::Normal(batch) => {
                    if self.shared.resident_from.load(Ordering::Relaxed) > 0 {
                        self.shared.page_in_for(batch).await?;
                    }
                    let mut shard = self.shared.shard.write();
                    let applied = shard.apply(batch)?;
                    self.shared.publish(&shard, self.position.applied);
                    applied
                }
                EntryPayload::Membership(members) => {
                    self.position.members = members.into();
                    self.position.members_at = self.position.applied;
                    self.shared.publish_members(&self.position);
                    Applied::default()
                }
            };
            if !matches!(entry.payload, EntryPayload::Normal(_)) {
                self.shared.publish(&self.shared.read(), self.position.applied);
            }
            applied.checksums.iter().for_each(|&token| self.shared.checksum(token));
            applied.cuts.iter().for_each(|&token| self.shared.cut(token));
            // Each op spends some of the task's turn, so that a backlog lets heartbeats through.
            let work = applied.answers.len();
            if let Some(responder) = responder {
                responder.send(applied);
            }
            for _ in 0..work.div_ceil(8).min(128) {
                tokio::task::consume_budget().await;
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        let number = self.shared.views.fetch_add(1, Ordering::SeqCst) + 1;
        let view = Some((self.position.clone(), self.shared.read().freeze()));
        Builder { shared: self.shared.clone(), number, view }
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        data: SnapshotData,
    ) -> io::Result<()> {
        let (SnapshotData { stored, loaded }, shared) = (data, &self.shared);
        self.position = stored.position().clone();
        let setup = shared.setup.clone();
        let load = move || loaded.map_or_else(|| stored.load(&setup), |shard| Ok(*shard));
        let shard = offload(&*shared.disk, load).await?;
        shared.save(self.position.clone(), shard.freeze()).await?;
        let mut current = shared.shard.write();
        let old = std::mem::replace(&mut *current, shard);
        shared.publish_members(&self.position);
        shared.publish(&current, self.position.applied);
        shared.disk.spawn(Box::new(move || drop(old)));
        Ok(())
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        Ok(self.shared.snapshot.lock().clone().map(|stored| snapshot_of(stored, None)))
    }
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        let (position, view) = self.view.take().ok_or_else(|| io::Error::other("built twice"))?;
        let stored = self.shared.save(position, view).await?;
        self.shared.builds.send_replace(self.number);
        Ok(snapshot_of(stored, None))
    }
}
