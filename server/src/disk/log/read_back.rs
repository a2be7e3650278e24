//! Reads a shard's entries: from its cache, or else back from the frames that hold them.

use std::{collections::BTreeMap, io, ops::Range};

use super::{Change, Entry, Files, Log, LogId, ShardLog, frame::Place};
use crate::{env::offload, layout::ShardId};

/// One trip to the disk reads about this much, from up to [`READ_FRAMES`] frames.
const READ_BYTES: usize = 1 << 20;
const READ_FRAMES: usize = 256;

impl Log {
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
}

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
