//! Keeps a node within its memory limit, and takes deleted text out of its memory and its files.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::Cluster;
use crate::{raft::Replica, store::Shard};

/// Shares of the limit, in hundredths. Idle readers' lists go first, and then old tweets.
const IDLE_LISTS_FROM: usize = 70;
const SPILL_FROM: usize = 75;
/// Building an active reader's list again costs ten pages, so this comes as late as it can.
const ALL_LISTS_FROM: usize = 95;
/// The newest tweets keep this much RAM until the node is nearly full.
const KEPT_FOR_NEWEST: usize = 10;
const NEARLY_FULL: usize = 95;

const CALM_TICK: Duration = Duration::from_millis(250);
const TIGHT_TICK: Duration = Duration::from_millis(20);
/// How long a write waits for old tweets to make room before it is refused.
const ROOM_PATIENCE: Duration = Duration::from_secs(2);

/// Whose friend lists the node cannot afford.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pressure {
    None,
    Idle,
    All,
}

impl Cluster {
    fn share(&self, hundredths: usize) -> usize {
        self.settings.max_memory / 100 * hundredths
    }

    fn spillable_bytes(&self) -> usize {
        self.total(|usage| usage.spillable_bytes)
    }

    pub fn pressure(&self) -> Pressure {
        let memory = self.memory();
        let unspillable = memory.saturating_sub(self.spillable_bytes());
        match () {
            () if unspillable > self.share(ALL_LISTS_FROM - KEPT_FOR_NEWEST)
                && memory > self.share(ALL_LISTS_FROM) =>
            {
                Pressure::All
            }
            () if memory > self.share(IDLE_LISTS_FROM) => Pressure::Idle,
            () => Pressure::None,
        }
    }

    fn must_spill(&self) -> bool {
        let (memory, spillable) = (self.memory(), self.spillable_bytes());
        let kept = if memory > self.share(NEARLY_FULL) { 0 } else { self.share(KEPT_FOR_NEWEST) };
        (memory > self.share(SPILL_FROM) && spillable > kept)
            || spillable > self.settings.thresholds.resident_bytes
    }

    /// Holds writes back while they outrun the disk that is making room for them.
    pub(super) async fn await_room(&self) {
        let mut patience = None;
        while self.memory() > self.settings.max_memory
            && (self.spillable_bytes() > 0
                || self.other_memory.load(Relaxed) > self.share(KEPT_FOR_NEWEST))
            && Instant::now() < *patience.get_or_insert_with(|| Instant::now() + ROOM_PATIENCE)
        {
            sleep(TIGHT_TICK / 4).await;
        }
    }

    pub(super) async fn spill(self: Arc<Self>) -> io::Result<()> {
        let mut released = Instant::now();
        loop {
            while self.must_spill()
                && let map = self.map.load_full()
                && let Some(fullest) =
                    map.replicas().max_by_key(|replica| replica.progress().usage.spillable_bytes)
                && let Some(chore) = fullest.inspect(Shard::next_to_spill)
            {
                if let Err(error) = fullest.do_chore(chore).await {
                    tracing::warn!(%error, "cannot move old tweets to disk");
                    sleep(ROOM_PATIENCE).await;
                }
            }
            if released.elapsed() >= CALM_TICK {
                self.env.disk.release_spilled();
                released = Instant::now();
            }
            sleep(if self.memory() > self.share(IDLE_LISTS_FROM) { TIGHT_TICK } else { CALM_TICK })
                .await;
        }
    }

    pub(super) fn deletes(&self) -> usize {
        self.total(|usage| usage.deleted)
    }

    /// Rewrites whatever holds the text of the tweets deleted so far: segments, the search index,
    /// snapshots and the log. Gives whether it is all gone, which a follower that still needs the
    /// log can delay.
    pub(super) async fn scrub(&self) -> io::Result<bool> {
        let fresh_file = self.log.roll().await?;
        for replica in self.map.load_full().replicas() {
            self.scrub_shard(replica, fresh_file).await?;
        }
        sleep(CALM_TICK).await;
        Ok(self.log.span().0 >= fresh_file)
    }

    async fn scrub_shard(&self, replica: &Replica, fresh_file: u32) -> io::Result<()> {
        let had_dead = replica.progress().usage.has_dead;
        replica.rearrange(Shard::begin_scrub);
        let mut next = 0;
        while let Some((number, chore)) = replica.inspect(|shard| shard.next_to_compact(next)) {
            replica.do_chore(chore).await?;
            next = number + 1;
        }
        while let Some(chore) = replica.inspect(Shard::next_to_purge) {
            replica.do_chore(chore).await?;
        }
        if had_dead {
            replica.snapshot().await;
        }
        if let Some(index) = self.log.inspect(replica.id(), |log| log.last_before(fresh_file)) {
            replica.compact(index).await;
        }
        Ok(())
    }
}
