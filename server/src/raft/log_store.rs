//! One shard's view of the shared log, as openraft wants it.

use std::{
    fmt::Debug,
    io,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use openraft::{
    LogState, RaftLogReader,
    alias::{EntryOf, LogIdOf, VoteOf},
    storage::{IOFlushed, RaftLogStorage},
};
use tokio::sync::watch;

use super::types::Types;
use crate::{
    disk::log::{Change, Log, Vote},
    layout::ShardId,
};

/// About the most that one append carries to a follower.
const APPEND_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct LogStore {
    pub shard: ShardId,
    pub log: Arc<Log>,
    /// Set before a vote is saved, and so before it is granted.
    pub votes: watch::Sender<Option<Vote>>,
}

impl LogStore {
    pub fn new(shard: ShardId, log: Arc<Log>) -> Self {
        Self { shard, votes: watch::Sender::new(log.inspect(shard, |log| log.vote)), log }
    }

    async fn read(
        &self,
        start: u64,
        end: u64,
        enough_bytes: usize,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let entries = self.log.entries(self.shard, start..end, enough_bytes).await?;
        Ok(entries.into_iter().map(Into::into).collect())
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start, end, usize::MAX).await
    }

    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        self.read(start, end, APPEND_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.votes.borrow().map(Into::into))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        Ok(self.log.inspect(self.shard, |log| LogState {
            last_purged_log_id: log.purged.map(Into::into),
            last_log_id: log.last().map(Into::into),
        }))
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.votes.send_replace(Some((*vote).into()));
        self.log.write_durably(self.shard, [Change::Vote((*vote).into())]).await
    }

    async fn save_committed(&mut self, committed: Option<LogIdOf<Types>>) -> io::Result<()> {
        if let Some(id) = committed {
            self.log.commit(self.shard, id.into());
        }
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<Types>>> {
        Ok(self.log.inspect(self.shard, |log| log.committed.map(Into::into)))
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let changes = entries.into_iter().map(|entry| Change::Append(entry.into()));
        self.log.write(self.shard, changes, move || callback.io_completed(Ok(())));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.log.write(self.shard, [Change::Truncate(last.map_or(0, |id| id.index + 1))], || ());
        Ok(())
    }

    async fn purge(&mut self, id: LogIdOf<Types>) -> io::Result<()> {
        self.log.write(self.shard, [Change::Purge(id.into())], || ());
        Ok(())
    }
}
