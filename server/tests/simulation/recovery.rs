//! A failed sync, at each of the log's steps in turn.

use std::{io, sync::Arc};

use roostdb::{
    disk::log::{Body, Change, Entry, Files, Log, LogId},
    layout::{Identity, ShardId, Topology},
    settings::Settings,
};

use crate::{
    workload::chance,
    world::{
        World,
        disk::{Blow, Disk, Fuse},
        network::addr_of,
    },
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

/// The host fails a node that stops without naming the cause.
#[test]
fn a_node_whose_log_fails_while_it_is_stopping_exits_with_the_cause() {
    for (delay, changes_left) in (0..40).flat_map(|delay| (1..3).map(move |nth| (delay, nth))) {
        chance::seed(delay);
        let topology = Topology::single(vec![addr_of(0)], Some(3));
        let mut world = World::new(&topology, &Settings::default());
        world.hosts[0].down_until = 0;
        world.pass(1 + delay);
        let fuse = Fuse { blow: Blow::FailedSync, part: "log-", changes_left };
        world.hosts[0].disk.state().fuse = Some(fuse);
        world.hosts[0].stop();
        let exits = (0..1000).any(|_| {
            world.pass(1);
            !world.hosts[0].is_running()
        });
        assert!(exits, "the node hangs when it is stopped after {delay} ms");
    }
}
