//! A node's part in the deployment: it runs its replicas, and gets each read and write to the shard
//! that owns it, here or on a peer.
//!
//! Writes go through [`Cluster::write`], and reads through a [`View`]. Any node can do both for any
//! shard, so nothing above this module knows where a shard is.

pub mod admin;
pub mod backup;
mod barrier;
mod calls;
mod founding;
mod handover;
mod layouts;
mod map;
mod members;
mod memory;
mod mint;
mod mover;
mod proposer;
mod route;
mod seats;
mod settle;
mod shard_set;
mod upkeep;
mod view;
mod write;

use std::{
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use tokio::{
    sync::{Notify, SetOnce, watch},
    task::JoinSet,
};

use self::{barrier::Barrier, mint::Mint, mover::Mover, proposer::Proposer, route::Route};
pub use self::{
    barrier::Testimony,
    calls::{Call, Checked},
    map::{Chase, Map, is_moved},
    memory::Pressure,
    shard_set::ShardSet,
    view::View,
    write::Ops,
};
use crate::{
    disk::log::Log,
    env::Env,
    layout::{Epoch, MAX_SHARDS, NodeId},
    peer::Peers,
    raft::{Host, Replica},
    settings::Settings,
    store::Usage,
};

/// How long a command waits for a leader, a quorum or its effects. Stock clients give up at five
/// seconds, and should hear the cause first.
pub const DEADLINE: Duration = Duration::from_secs(3);

pub struct Cluster {
    pub env: Env,
    pub settings: Settings,
    pub me: NodeId,
    pub peers: Arc<Peers>,
    log: Arc<Log>,
    map: ArcSwap<Map>,
    /// The latest that a shard has shown. A map is replaced under its lock.
    seen_epoch: watch::Sender<Epoch>,
    /// By shard.
    routes: Vec<OnceLock<Box<Route>>>,
    suspicion: Notify,
    doubt: Notify,
    barrier: Barrier,
    mint: Mint,
    /// Until then this node answers no peer, and has no say in any vote or read.
    founded: SetOnce<()>,
    /// It is stopping, and wants no leadership.
    leaving: AtomicBool,
    /// Bytes in use outside the shards, which count against the memory limit.
    pub other_memory: AtomicUsize,
}

struct Hosted {
    replica: Replica,
    proposer: Proposer,
    mover: Mover,
}

impl Cluster {
    /// Recovers this node's replicas.
    pub async fn open(env: Env, settings: Settings, host: &Host) -> io::Result<Arc<Self>> {
        let doorman = &host.peers.doorman;
        let (me, layout, mut hosted) = (doorman.me(), doorman.layout(), Vec::new());
        seats::take_seats(me, &layout, host, &mut hosted).await?;
        Ok(Arc::new(Self {
            map: ArcSwap::from_pointee(Map::new(layout, Epoch::default(), hosted)),
            seen_epoch: watch::Sender::default(),
            routes: (0..MAX_SHARDS).map(|_| OnceLock::new()).collect(),
            suspicion: Notify::new(),
            doubt: Notify::new(),
            barrier: Barrier::default(),
            mint: Mint::default(),
            founded: SetOnce::new_with(doorman.is_founded().await.then_some(())),
            leaving: false.into(),
            other_memory: 0.into(),
            peers: host.peers.clone(),
            log: host.log.clone(),
            env,
            settings,
            me,
        }))
    }

    /// Each task ends only with an error that must stop the node, or when its work is done.
    pub fn spawn(self: &Arc<Self>, host: Host, tasks: &mut JoinSet<io::Result<()>>) {
        tasks.spawn(self.clone().found());
        tasks.spawn(self.clone().keep_seats(host));
        tasks.spawn(self.clone().follow_layouts());
        tasks.spawn(self.clone().name_zone());
        tasks.spawn(self.clone().run_barrier());
        tasks.spawn(self.clone().check_shards());
        tasks.spawn(self.clone().compact_log());
        tasks.spawn(self.clone().spill());
        tasks.spawn(self.clone().balance_leaders());
    }

    pub fn memory(&self) -> usize {
        self.total(|usage| usage.bytes()) + self.other_memory.load(Relaxed)
    }

    /// The sum over this node's replicas.
    pub fn total(&self, part: impl Fn(&Usage) -> usize) -> usize {
        self.map().replicas().map(|replica| part(&replica.progress().usage)).sum()
    }

    pub fn now_ms(&self) -> u64 {
        self.peers.doorman.time.now_ms()
    }
}
