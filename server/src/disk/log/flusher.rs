//! Takes each frame as it stands, writes it, and removes the files that no shard needs any more.

use std::{io, sync::Arc};

use super::{
    Change, Frame, Log, LogId, ShardLog, State,
    files::Tail,
    frame::{HEADER_BYTES, Place},
};
use crate::{env::offload, layout::ShardId, meters};

/// Writes the frames. Nothing becomes durable unless [`Flusher::run`] runs.
pub struct Flusher {
    pub(super) log: Arc<Log>,
    pub(super) tail: Tail,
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
