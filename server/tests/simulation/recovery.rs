//! The log alone on the simulated disk, with a fault at each of its steps in turn.

use std::{io, sync::Arc};

use roostdb::{
    disk::{
        log::{Body, Change, Entry, Files, Log, LogId},
        roster::Identity,
    },
    layout::ShardId,
};

use crate::{
    workload::chance,
    world::disk::{Blow, Disk, Fuse},
};

const SHARD: ShardId = ShardId(0);

/// Opens the log, which must have what was `acknowledged`, and adds to it.
async fn append(files: &Files, acknowledged: &mut u64) -> io::Result<()> {
    let (log, flusher) = Log::open(files.clone(), 0)?;
    let end = log.inspect(SHARD, |log| log.indexes().end);
    assert!(end >= *acknowledged, "{end} entries are left of {acknowledged}");
    let write = async {
        for index in end..end + 6 {
            let entry = Entry { id: LogId { term: 1, index }, body: Body::Blank };
            log.write_durably(SHARD, [Change::Append(entry)]).await?;
            *acknowledged = index + 1;
        }
        Ok(())
    };
    tokio::select! {
        biased;
        failed = flusher.run() => failed,
        written = write => written,
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_sync_and_a_restart_lose_nothing_at_the_next_power_cut() {
    for (seed, changes_left) in (0..8).flat_map(|seed| (1..10).map(move |nth| (seed, nth))) {
        chance::seed(seed);
        let (disk, mut acknowledged) = (Disk::new(|| ()), 0);
        let files = Files { disk: Arc::new(disk.clone()), identity: Identity(7), file_bytes: 64 };
        files.create().unwrap();
        disk.state().fuse = Some(Fuse { blow: Blow::FailedSync, part: "", changes_left });
        append(&files, &mut acknowledged).await.unwrap_err();
        append(&files, &mut acknowledged).await.unwrap();
        disk.state().cut_power();
        append(&files, &mut acknowledged).await.unwrap();
    }
}
