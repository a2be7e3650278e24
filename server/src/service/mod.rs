//! What each command does. A connection hands over its commands in runs of one kind: a run of reads
//! shares a barrier, and a run of writes shares a log entry on each shard.

mod describe;
mod fence;
mod ids;
mod info;
mod plan;
mod reads;
mod rolls;
mod session;
mod subjects;
mod submit;
mod touched;
mod tweets;
mod writes;

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::session::{Next, Session};
use self::{fence::Fences, ids::Sortables};
use crate::{cluster::Cluster, timeline::FriendLists};

pub struct Service {
    pub cluster: Arc<Cluster>,
    pub lists: Arc<FriendLists>,
    pub clients: AtomicUsize,
    started: Instant,
    sessions: AtomicU64,
    /// Commands whose home shard this node could not serve itself.
    forwarded: AtomicU64,
    fences: Fences,
    sortables: Mutex<Sortables>,
}

impl Service {
    pub fn new(cluster: Arc<Cluster>, lists: Arc<FriendLists>) -> Self {
        Self {
            cluster,
            lists,
            clients: 0.into(),
            started: Instant::now(),
            sessions: 0.into(),
            forwarded: 0.into(),
            fences: Fences::default(),
            sortables: Mutex::default(),
        }
    }

    fn count_forwarded(&self, commands: usize) {
        if commands > 0 {
            self.forwarded.fetch_add(commands as u64, Relaxed);
        }
    }
}
