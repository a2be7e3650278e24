//! The write-ahead log. One log serves all of a node's shards, so that they share each sync.
//!
//! A change is readable at once and joins the next frame. While one frame is being synced the next
//! fills up, so the batch grows with the load. Each file starts with every shard's vote and marks,
//! so a file can go as soon as no shard needs its entries.

mod files;
mod frame;
mod record;
mod shard_log;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    ops::Range,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use self::{
    files::Tail,
    frame::{HEADER_BYTES, Place},
};
pub use self::{
    files::{Files, is_log},
    record::{Body, Change, Entry, LogId, Members, Vote},
    shard_log::ShardLog,
};
use crate::{codec, env::offload, layout::ShardId, meters};

pub struct Log {
    files: Files,
    /// How much of each shard's committed tail stays in memory, for followers a little behind.
    cache_bytes: usize,
    state: Mutex<State>,
    work: Notify,
    /// Why a frame was not written. One who waited for it may be the first to stop the node.
    failure: OnceLock<String>,
}

/// Writes the frames. Nothing becomes durable unless [`Flusher::run`] runs.
pub struct Flusher {
    log: Arc<Log>,
    tail: Tail,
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

    /// The entries in `range` that the log has, stopping once they come to `enough_bytes`.
    pub async fn entries(
        &self,
        shard: ShardId,
        mut range: Range<u64>,
        enough_bytes: usize,
    ) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        let mut read = BTreeMap::new();
        loop {
            let wanted = self.inspect(shard, |log| {
                let held = log.indexes();
                if entries.is_empty() {
                    range.start = range.start.max(held.start);
                }
                while range.start < range.end && bytes < enough_bytes {
                    let id = log.id(range.start)?;
                    let Some(entry) = log.cached(id.index).cloned().or_else(|| read.remove(&id))
                    else {
                        return Some((id, places(log, id.index..range.end.min(held.end))));
                    };
                    bytes += entry.size();
                    entries.push(entry);
                    range.start += 1;
                }
                None
            });
            let Some((id, places)) = wanted else { return Ok(entries) };
            let (files, left) = (self.files.clone(), (enough_bytes - bytes).min(READ_BYTES));
            let job = move || read_entries(&files, shard, id, &places, left);
            read = match offload(&*self.files.disk, job).await {
                // A purge has taken the entry, and its file, meanwhile.
                Err(_) if self.inspect(shard, |log| log.id(id.index)) != Some(id) => {
                    BTreeMap::new()
                }
                result => result?,
            };
        }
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

/// Recovery keeps this many times the usual cache, so that a short log is read only once.
const REPLAY_CACHES: usize = 8;

/// One trip to the disk reads about this much, from up to [`READ_FRAMES`] frames.
const READ_BYTES: usize = 1 << 20;
const READ_FRAMES: usize = 256;

fn places(log: &ShardLog, indexes: Range<u64>) -> Vec<Place> {
    let uncached = indexes.take(READ_FRAMES).take_while(|&index| log.cached(index).is_none());
    let mut places: Vec<Place> = uncached.filter_map(|index| log.place(index)).collect();
    places.dedup();
    places
}

fn read_entries(
    files: &Files,
    shard: ShardId,
    first: LogId,
    places: &[Place],
    enough_bytes: usize,
) -> io::Result<BTreeMap<LogId, Entry>> {
    let (mut entries, mut bytes) = (BTreeMap::new(), 0);
    for &place in places {
        for (owner, change) in files.read_frame(place)? {
            if let (true, Change::Append(entry)) = (owner == shard, change) {
                bytes += entry.size();
                entries.insert(entry.id, entry);
            }
        }
        if !entries.contains_key(&first) {
            return Err(files.damaged(place.file, format!("it lacks entry {}", first.index)));
        }
        if bytes >= enough_bytes {
            break;
        }
    }
    Ok(entries)
}

impl Flusher {
    /// Returns only if the disk fails. After a failed sync nobody knows what is on disk, so there
    /// is no second try.
    pub async fn run(self) -> io::Result<()> {
        let Self { log, mut tail } = self;
        let mut spare = Vec::new();
        loop {
            log.work.notified().await;
            // Tasks that are ready to run may have more for this frame.
            tokio::task::yield_now().await;
            let rolls = tail.is_full() || log.state.lock().wanted_file > tail.next().file;
            let Some((frame, needed)) = log.take_frame(&mut spare, rolls) else { continue };
            let writer = log.clone();
            (tail, spare) = offload(&*log.files.disk, move || {
                let Frame { mut bytes, entries, on_durable } = frame;
                let mut place = tail.next();
                if bytes.len() > HEADER_BYTES {
                    let _timer = meters::LOG_SYNCS.start(1);
                    let note = |error: &io::Error| _ = writer.failure.set(error.to_string());
                    if rolls {
                        tail.roll().inspect_err(note)?;
                    }
                    place = tail.append(&mut bytes).inspect_err(note)?;
                }
                writer.note_written(&entries, place, needed);
                on_durable.into_iter().for_each(|callback| callback());
                tail.remove_before(needed)?;
                Ok((tail, bytes))
            })
            .await?;
        }
    }
}

impl Log {
    /// Also gives the oldest file that is needed once this frame is durable.
    fn take_frame(&self, spare: &mut Vec<u8>, starts_file: bool) -> Option<(Frame, u32)> {
        let State { shards, next, moved_marks, .. } = &mut *self.state.lock();
        if next.on_durable.is_empty() {
            return None;
        }
        for (&shard, log) in shards.iter() {
            let mark = log.committed.filter(|_| moved_marks.contains(&shard));
            // While a snapshot is being installed, the mark is past the entries.
            let is_backed = |change: &Change| match change {
                Change::Commit(id) => log.id(id.index) == Some(*id),
                _ => true,
            };
            let changes = log.checkpoint().filter(|_| starts_file).chain(mark.map(Change::Commit));
            changes.filter(is_backed).for_each(|change| next.push(shard, &change));
        }
        moved_marks.clear();
        let needed = shards.values().filter_map(ShardLog::oldest_file).min().unwrap_or(u32::MAX);
        Some((std::mem::replace(next, Frame::reusing(std::mem::take(spare))), needed))
    }

    fn note_written(&self, entries: &[(ShardId, LogId)], place: Place, needed: u32) {
        let state = &mut *self.state.lock();
        for &(shard, id) in entries {
            state.shards.entry(shard).or_default().written(id, place);
        }
        state.span = (state.span.0.max(needed.min(place.file)), place.file);
    }
}
