//! The write-ahead log. One log serves all of a node's shards, so that they share each sync.
//!
//! A change is readable at once and joins the next frame. While one frame is being synced the next
//! fills up, so the batch grows with the load. Each file starts with every shard's vote and marks,
//! so a file can go as soon as no shard needs its entries.

mod files;
mod flusher;
mod frame;
mod read_back;
mod record;
mod shard_log;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use self::frame::HEADER_BYTES;
pub use self::{
    files::{Files, is_log},
    flusher::Flusher,
    record::{Body, Change, Entry, LogId, Members, Vote},
    shard_log::ShardLog,
};
use crate::{codec, layout::ShardId};

/// Recovery keeps this many times the usual cache, so that a short log is read only once.
const REPLAY_CACHES: usize = 8;

pub struct Log {
    files: Files,
    /// How much of each shard's committed tail stays in memory, for followers a little behind.
    cache_bytes: usize,
    state: Mutex<State>,
    work: Notify,
    /// Why a frame was not written. One who waited for it may be the first to stop the node.
    failure: OnceLock<String>,
}

struct State {
    shards: BTreeMap<ShardId, ShardLog>,
    next: Frame,
    /// The shards whose commit marks have moved since the last frame.
    moved_marks: BTreeSet<ShardId>,
    /// The oldest file, and the one being written.
    span: (u32, u32),
    /// The log goes on to this file without waiting for the one before to fill.
    wanted_file: u32,
}

struct Frame {
    bytes: Vec<u8>,
    entries: Vec<(ShardId, LogId)>,
    on_durable: Vec<Box<dyn FnOnce() + Send>>,
}

impl Frame {
    fn reusing(mut bytes: Vec<u8>) -> Self {
        bytes.resize(HEADER_BYTES, 0);
        bytes.shrink_to(1 << 20);
        Self { bytes, entries: Vec::new(), on_durable: Vec::new() }
    }

    fn push(&mut self, shard: ShardId, change: &Change) {
        codec::append(&(shard, change), &mut self.bytes);
        if let Change::Append(entry) = change {
            self.entries.push((shard, entry.id));
        }
    }
}

impl Log {
    /// Blocks while it reads the files.
    pub fn open(files: Files, cache_bytes: usize) -> io::Result<(Arc<Self>, Flusher)> {
        let mut shards = BTreeMap::<ShardId, ShardLog>::new();
        let tail = files.recover(|(shard, change), place| {
            let log = shards.entry(shard).or_default();
            log.apply(change, Some(place));
            log.shrink_cache(REPLAY_CACHES * cache_bytes);
        })?;
        if let Some((shard, _)) = shards.iter().find(|(_, log)| log.has_hole()) {
            let cause = format!("it is missing, and shard {shard} needs it");
            return Err(files.damaged(tail.oldest() - 1, cause));
        }
        let state = Mutex::new(State {
            shards,
            next: Frame::reusing(Vec::new()),
            moved_marks: BTreeSet::new(),
            span: (tail.oldest(), tail.next().file),
            wanted_file: 0,
        });
        let log = Arc::new(Self {
            files,
            cache_bytes,
            state,
            work: Notify::new(),
            failure: OnceLock::new(),
        });
        Ok((log.clone(), Flusher { log, tail }))
    }

    pub fn inspect<T>(&self, shard: ShardId, look: impl FnOnce(&ShardLog) -> T) -> T {
        look(self.state.lock().shards.entry(shard).or_default())
    }

    /// `on_durable` is dropped uncalled if the disk fails.
    pub fn write(
        &self,
        shard: ShardId,
        changes: impl IntoIterator<Item = Change>,
        on_durable: impl FnOnce() + Send + 'static,
    ) {
        let State { shards, next, .. } = &mut *self.state.lock();
        for change in changes {
            next.push(shard, &change);
            shards.entry(shard).or_default().apply(change, None);
        }
        next.on_durable.push(Box::new(on_durable));
        self.work.notify_one();
    }

    /// Returns once these changes and all before them are durable.
    pub async fn write_durably(
        &self,
        shard: ShardId,
        changes: impl IntoIterator<Item = Change>,
    ) -> io::Result<()> {
        let (done, durable) = oneshot::channel();
        self.write(shard, changes, move || _ = done.send(()));
        let cause = || self.failure.get().map_or("the log has stopped", String::as_str);
        durable.await.map_err(|_| io::Error::other(cause()))
    }

    /// The mark rides in the next frame, after the entries it names, and costs no sync of its own.
    pub fn commit(&self, shard: ShardId, id: LogId) {
        let state = &mut *self.state.lock();
        let log = state.shards.entry(shard).or_default();
        log.shrink_cache(self.cache_bytes);
        log.committed = Some(id);
        state.moved_marks.insert(shard);
    }

    /// Starts a new file, and gives its number.
    pub async fn roll(&self) -> io::Result<u32> {
        let wanted = self.span().1 + 1;
        self.state.lock().wanted_file = wanted;
        // The first frame may have been on its way already.
        for _ in 0..2 {
            self.write_durably(ShardId::default(), []).await?;
        }
        Ok(wanted)
    }

    /// The numbers of the oldest file and of the one being written.
    pub fn span(&self) -> (u32, u32) {
        self.state.lock().span
    }
}
