//! openraft's conformance suites, on the real log and real files.

use std::{io, sync::Arc};

use openraft::{
    StorageError,
    alias::EntryOf,
    testing::log::{ApplicationStoreBuilder, ApplicationSuite, StoreBuilder, Suite},
};
use tempfile::TempDir;

use super::{log_store::LogStore, machine::Machine, types::Types};
use crate::{
    codec,
    disk::log::{Body, Entry, Files, Log, LogId},
    env::Directory,
    layout::{Identity, NodeId, Placement, Seat, ShardId},
    store::{
        Setup,
        op::{Answer, Applied, Batch, Op},
        query::{Blob, Get},
    },
};

impl From<u64> for Seat {
    fn from(node: u64) -> Self {
        NodeId(node as u32).founding_seat()
    }
}

struct Fresh;

impl StoreBuilder<Types, LogStore, Machine, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, LogStore, Machine), StorageError<Types>> {
        let dir = tempfile::tempdir().unwrap();
        let disk = Arc::new(Directory::lock(dir.path()).unwrap());
        let files = Files { disk: disk.clone(), identity: Identity(1), file_bytes: 256 };
        files.create().unwrap();
        let (log, flusher) = Log::open(files, 0).unwrap();
        tokio::spawn(flusher.run());
        let setup = Setup {
            placement: Placement::default(),
            stream_cap: 4,
            segment_bytes: 256,
            feed_events: 4,
            resident_bytes: 0,
        };
        let machine = Machine::open(ShardId(0), Seat::default(), setup, disk, log.clone()).unwrap();
        Ok((dir, LogStore::new(ShardId(0), log), machine))
    }
}

impl ApplicationStoreBuilder<Types, LogStore, Machine, TempDir> for Fresh {
    type State = Option<Blob>;

    fn entries(&self) -> Vec<EntryOf<Types>> {
        let entry = |index: u64| {
            let ops = codec::encode(&Op::Increment { key: b"sum", by: index as i64 });
            Entry {
                id: LogId { term: 1, index },
                body: Body::Batch(Batch { ops, ..Batch::default() }),
            }
        };
        (1..=4).map(|index| entry(index).into()).collect()
    }

    fn expected_responses(&self) -> Vec<Applied> {
        [1, 3, 6, 10]
            .map(|sum| Applied { answers: vec![Answer::Integer(sum)], ..Applied::default() })
            .into()
    }

    fn expected_state(&self) -> Self::State {
        Some(Blob(b"10"[..].into()))
    }

    async fn read_state(&self, machine: &mut Machine) -> io::Result<Self::State> {
        Get { key: b"sum" }.run(&machine.shared.read()).map_err(io::Error::other)
    }
}

#[tokio::test(start_paused = true)]
async fn the_storage_suite_passes() {
    Suite::test_all(Fresh).await.unwrap();
}

#[tokio::test]
async fn the_application_suite_passes() {
    ApplicationSuite::test_all(&Fresh).await.unwrap();
}
