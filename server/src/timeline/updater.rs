//! Follows every shard's feed, and fans its events out to this node's friend lists.
//!
//! All of it happens in short steps under one write lock, so a push needs no lock of its own. A
//! read that finds the updater a little behind takes a few steps for it. One that finds it far
//! behind merges instead of waiting.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use compact_str::CompactString;
use tokio::{
    sync::Notify,
    task::{JoinSet, yield_now},
    time::{Instant, sleep, timeout_at},
};

use super::{
    lists::{Lists, Push},
    ready::Ready,
};
use crate::{
    cluster::{Cluster, Pressure, View},
    layout::{Epoch, MAX_SHARDS, ShardId},
    lock::{ReadGuard, ReadMostly, WriteGuard},
    store::{Change, FeedBatch, query::FeedFrom},
};

/// Pushes in one hold of the lock: about 50 µs.
const STEP: usize = 4096;
/// What finding an author costs, in pushes.
const EVENT_COST: usize = 8;
/// The most steps that one run of reads takes for the updater.
const HELPED_STEPS: usize = 64;
const BATCH_EVENTS: usize = 1024;
/// How long a read waits for events that are on their way from a peer.
const REMOTE_WAIT: Duration = Duration::from_millis(3);
/// A list that nobody has read for this long costs more to keep than to build again.
const IDLE_SECONDS: u32 = 24 * 60 * 60;
const IDLE_SECONDS_NEAR_LIMIT: u32 = 5 * 60;

pub struct FriendLists {
    cluster: Arc<Cluster>,
    inner: ReadMostly<Inner>,
    /// By shard: every event before this position is in the lists, or is marked as owed to them.
    done: Vec<AtomicU64>,
    advanced: Notify,
    has_wide: Notify,
    pub(super) ready: Ready,
}

pub(super) struct Inner {
    pub lists: Lists,
    /// By shard: every event before this position is in the lists or in `backlog`.
    pub fetched: Vec<u64>,
    /// None of those events is of a later one.
    pub epoch: Epoch,
    backlog: VecDeque<(ShardId, CompactString, Change)>,
}

pub struct ListUsage {
    pub readers: usize,
    pub bytes: usize,
    /// Events that this node has and has not fanned out.
    pub lag: u64,
}

impl FriendLists {
    pub fn new(cluster: Arc<Cluster>) -> Arc<Self> {
        let (map, mut epoch) = (cluster.map(), Epoch::default());
        let start = |shard| {
            let Some(state) = map.replica(shard).map(|replica| replica.read()) else { return 0 };
            epoch = epoch.max(state.tenure());
            state.feed_end()
        };
        let fetched: Vec<u64> = map.layout.shard_ids().map(start).collect();
        let done = (0..MAX_SHARDS).map(|nth| fetched.get(nth).map_or(0, |&it| it).into()).collect();
        let lists =
            Lists::new(cluster.settings.stream_cap, cluster.settings.thresholds.wide_readers);
        let inner = ReadMostly::new(Inner { lists, fetched, epoch, backlog: VecDeque::new() });
        let ready = Ready::new(cluster.settings.max_memory);
        Arc::new(Self {
            cluster,
            inner,
            done,
            advanced: Notify::new(),
            has_wide: Notify::new(),
            ready,
        })
    }

    pub fn spawn(self: &Arc<Self>, tasks: &mut JoinSet<io::Result<()>>) {
        tasks.spawn(self.clone().follow_all());
        tasks.spawn(self.clone().spread());
        tasks.spawn(self.clone().tidy());
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    #[inline]
    pub(super) fn read(&self) -> ReadGuard<'_, Inner> {
        self.inner.read()
    }

    /// For reading this user's list, which then has every event that is `done`.
    #[inline]
    pub(super) fn read_for(&self, user: &str) -> ReadGuard<'_, Inner> {
        loop {
            let inner = self.read();
            if !inner.lists.is_owed(user) {
                return inner;
            }
            drop(inner);
            self.write().lists.collect(user);
        }
    }

    pub(super) fn write(&self) -> WriteGuard<'_, Inner> {
        self.inner.write()
    }

    pub fn usage(&self) -> ListUsage {
        let map = self.cluster.map();
        let lag = map.layout.shard_ids().map(|shard| {
            let known =
                map.replica(shard).map_or(self.fetched(shard), |replica| replica.feed_end());
            known.saturating_sub(self.done(shard))
        });
        let (lag, copies, inner) = (lag.sum::<u64>(), self.ready.memory(), self.read());
        let lag = lag + inner.lists.wide_count() as u64;
        ListUsage { readers: inner.lists.len(), bytes: inner.lists.memory() + copies, lag }
    }

    fn fetched(&self, shard: ShardId) -> u64 {
        self.read().fetched.get(shard.index()).copied().unwrap_or(0)
    }

    fn done(&self, shard: ShardId) -> u64 {
        self.done[shard.index()].load(Ordering::Acquire)
    }

    /// Whether a view reads only this node's replicas, and those have every event that the lists do.
    pub(super) fn is_no_newer_than(&self, view: &View<'_>) -> bool {
        let inner = self.read();
        let has_all = |shard: ShardId| {
            let fetched = inner.fetched.get(shard.index()).copied().unwrap_or(0);
            view.here(shard).is_some_and(|replica| replica.feed_end() >= fetched)
        };
        inner.epoch <= view.placement().epoch() && view.map.layout.shard_ids().all(has_all)
    }

    /// Whether the lists have every event that this view must see.
    pub(super) async fn catch_up(&self, view: &View<'_>) -> bool {
        let (mut steps, mut until) = (0, None);
        for shard in view.map.layout.shard_ids() {
            let Some(mark) = view.feed_mark(shard) else { return false };
            while self.done(shard) < mark {
                let advanced = self.advanced.notified();
                self.pull(shard);
                steps += 1;
                if steps > HELPED_STEPS
                    || self.step().is_some_and(|left| left > HELPED_STEPS * STEP)
                {
                    return false;
                }
                if view.map.replica(shard).is_none() && self.fetched(shard) < mark {
                    let until = *until.get_or_insert_with(|| Instant::now() + REMOTE_WAIT);
                    if timeout_at(until, advanced).await.is_err() {
                        return false;
                    }
                }
            }
        }
        true
    }

    async fn follow_all(self: Arc<Self>) -> io::Result<()> {
        let (mut maps, mut followers) = (self.cluster.watch_map(), JoinSet::new());
        loop {
            for shard in self.cluster.layout().shard_ids().skip(followers.len()) {
                followers.spawn(self.clone().follow(shard));
            }
            tokio::select! {
                biased;
                Some(ended) = followers.join_next() => return ended?,
                _ = maps.changed() => {}
            }
        }
    }

    async fn follow(self: Arc<Self>, shard: ShardId) -> io::Result<()> {
        let (mut maps, mut misses) = (self.cluster.watch_map(), 0);
        loop {
            let mut progress = self.cluster.map().replica(shard).map(|it| it.watch_progress());
            let query = self.next_query(shard);
            if let Some(progress) = &mut progress {
                tokio::select! {
                    biased;
                    _ = progress.wait_for(|progress| progress.feed_end > query.position) => {}
                    _ = maps.changed() => {}
                }
                self.pull(shard);
            } else if let Some(batch) = self.cluster.poll_feed(shard, misses, query).await {
                self.enqueue(shard, batch);
            } else {
                misses += 1;
            }
            while self.step().is_some() {
                yield_now().await;
            }
            if progress.is_none() {
                self.advanced.notify_waiters();
            }
        }
    }

    fn next_query(&self, shard: ShardId) -> FeedFrom {
        FeedFrom { position: self.fetched(shard), most: BATCH_EVENTS }
    }

    /// Fetches from this node's replica, unless what was last fetched from it is still waiting.
    fn pull(&self, shard: ShardId) {
        let query = self.next_query(shard);
        if let Some(replica) =
            self.cluster.map().replica(shard).filter(|_| query.position == self.done(shard))
        {
            let batch = query.run(&replica.read());
            self.enqueue(shard, batch);
        }
    }

    fn enqueue(&self, shard: ShardId, batch: FeedBatch) {
        let mut guard = self.write();
        let Inner { lists, fetched, epoch, backlog } = &mut *guard;
        fetched.resize(fetched.len().max(shard.index() + 1), 0);
        *epoch = batch.tenure.max(*epoch);
        let position = &mut fetched[shard.index()];
        if let Some(seen) = position.checked_sub(batch.start) {
            for (user, change) in batch.events.into_iter().skip(seen as usize) {
                backlog.push_back((shard, user, change));
                *position += 1;
            }
            return;
        }
        // Events were missed, so no list can be trusted.
        *position = batch.start;
        let stale = lists.clear();
        backlog.clear();
        for (done, &fetched) in self.done.iter().zip(&*fetched) {
            done.store(fetched, Ordering::Release);
        }
        drop(guard);
        self.cluster.env.disk.spawn(Box::new(move || drop(stale)));
    }

    /// Gives `None` once the backlog is empty, and else how many pushes the event in hand has left.
    fn step(&self) -> Option<usize> {
        let Inner { lists, backlog, .. } = &mut *self.write();
        let mut budget = STEP;
        while budget > EVENT_COST {
            let (shard, user, change) = backlog.front()?;
            let (pushed, left) = match *change {
                Change::Added(id) => lists.fan_out(user, Push { id, adds: true }, budget),
                Change::Removed(id) => lists.fan_out(user, Push { id, adds: false }, budget),
                Change::RepostsChanged => {
                    lists.epoch += 1;
                    (0, 0)
                }
                Change::Rewired => {
                    lists.discard(user);
                    (0, 0)
                }
            };
            if left > 0 {
                return Some(left);
            }
            if lists.wide_count() > 0 {
                self.has_wide.notify_one();
            }
            budget = budget.saturating_sub(pushed + EVENT_COST);
            self.done[shard.index()].fetch_add(1, Ordering::Release);
            backlog.pop_front();
        }
        Some(0)
    }

    async fn spread(self: Arc<Self>) -> io::Result<()> {
        loop {
            self.has_wide.notified().await;
            while self.read().lists.wide_count() > 0 {
                self.write().lists.spread(STEP);
                yield_now().await;
            }
        }
    }

    /// Keeps the lists' clock, and frees memory: first that of idle readers, and when the node is
    /// short of it, anyone's.
    async fn tidy(self: Arc<Self>) -> io::Result<()> {
        let (started, cluster) = (Instant::now(), &self.cluster);
        loop {
            sleep(Duration::from_secs(1)).await;
            let now = started.elapsed().as_secs() as u32;
            self.ready.tidy(cluster, cluster.pressure() == Pressure::All);
            let copies = self.ready.memory();
            loop {
                let pressure = cluster.pressure();
                let more = {
                    let lists = &mut self.write().lists;
                    lists.now = now;
                    let idle_since = match pressure {
                        Pressure::None => now.checked_sub(IDLE_SECONDS),
                        Pressure::Idle => now.checked_sub(IDLE_SECONDS_NEAR_LIMIT),
                        Pressure::All => Some(now),
                    };
                    let evicted =
                        (0..64).filter(|_| idle_since.is_some_and(|at| lists.evict(at))).count();
                    let more = lists.sweep(STEP) || evicted > 0;
                    if evicted > 0 && lists.len() == 0 {
                        lists.clear();
                    }
                    cluster.other_memory.store(lists.memory() + copies, Ordering::Relaxed);
                    more
                };
                if !more {
                    break;
                }
                yield_now().await;
            }
        }
    }
}
