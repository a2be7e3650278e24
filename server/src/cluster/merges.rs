//! Merges the runs of the search indexes in the background, so that writes wait for none of it.

use std::{io, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::Cluster;
use crate::raft::Replica;

/// At the record rate, a shard has runs for a merge every 70 ms.
const BUSY_TICK: Duration = Duration::from_millis(20);
const CALM_TICK: Duration = Duration::from_millis(250);
const CALM_AFTER: Duration = Duration::from_secs(2);

impl Cluster {
    /// Each level has its own turn, so small runs do not pile up behind a merge of large ones.
    pub(super) async fn merge_runs(self: Arc<Self>, level: u8) -> io::Result<()> {
        let mut busy_until = Instant::now();
        loop {
            let map = self.map.load_full();
            let next = |replica| Some((replica, Replica::read(replica).next_to_merge(level)?));
            let due = map.replicas().filter_map(next).map(|(replica, it)| replica.do_chore(it));
            let merged = try_join_all(Vec::from_iter(due)).await?;
            drop(map);
            if merged.is_empty() {
                sleep(if Instant::now() < busy_until { BUSY_TICK } else { CALM_TICK }).await;
            } else {
                busy_until = Instant::now() + CALM_AFTER;
            }
        }
    }
}
