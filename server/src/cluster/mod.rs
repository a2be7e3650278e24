//! A node's part in the deployment: it runs its replicas, and gets each read and write to the shard
//! that owns it, here or on a peer.
//!
//! Writes go through [`Cluster::write`], and reads through a [`View`]. Any node can do both for any
//! shard, so nothing above this module knows where a shard is.

pub mod backup;
mod barrier;
mod calls;
mod founding;
mod memory;
mod mint;
mod mover;
mod proposer;
mod route;
mod settle;
mod shard_set;
mod upkeep;
mod view;
mod write;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{sync::Notify, task::JoinSet};

use self::{barrier::Barrier, mint::Mint, mover::Mover, proposer::Proposer, route::Route};
pub use self::{
    calls::{Call, Checked},
    memory::Pressure,
    shard_set::ShardSet,
    view::View,
    write::Ops,
};
use crate::{
    disk::log::Log,
    env::Env,
    layout::{Layout, NodeId, Placement, ShardId},
    peer::Peers,
    raft::{Host, Replica},
    settings::Settings,
};

/// How long a command waits for a leader, a quorum or its effects. Stock clients give up at five
/// seconds, and should hear the cause first.
pub const DEADLINE: Duration = Duration::from_secs(3);

pub struct Cluster {
    pub env: Env,
    pub settings: Settings,
    pub me: NodeId,
    pub layout: Layout,
    pub placement: Arc<Placement>,
    pub peers: Arc<Peers>,
    log: Arc<Log>,
    /// By shard, as is `routes`.
    hosted: Vec<Option<Hosted>>,
    routes: Vec<Route>,
    suspicion: Notify,
    barrier: Barrier,
    mint: Mint,
    /// Until then this node answers no peer, and has no say in any vote or read.
    founded: AtomicBool,
    /// This node is the only voter of every shard, and leads them all.
    self_sufficient: AtomicBool,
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
    pub async fn open(env: Env, settings: Settings, host: Host) -> io::Result<Arc<Self>> {
        let doorman = host.peers.doorman.clone();
        let (me, layout) = (doorman.me(), doorman.layout().clone());
        let mut hosted: Vec<_> = layout.shard_ids().map(|_| None).collect();
        for shard in layout.hosted_by(me) {
            let replica = Replica::open(shard, &host).await?;
            hosted[shard.index()] =
                Some(Hosted { replica, proposer: Proposer::default(), mover: Mover::default() });
        }
        Ok(Arc::new(Self {
            routes: layout.shard_ids().map(|_| Route::default()).collect(),
            suspicion: Notify::new(),
            barrier: Barrier::default(),
            mint: Mint::default(),
            founded: doorman.is_founded().await.into(),
            self_sufficient: false.into(),
            leaving: false.into(),
            other_memory: 0.into(),
            placement: host.setup.placement,
            peers: host.peers,
            log: host.log,
            env,
            settings,
            me,
            layout,
            hosted,
        }))
    }

    /// Each task ends only with an error that must stop the node, or when its work is done.
    pub fn spawn(self: &Arc<Self>, tasks: &mut JoinSet<io::Result<()>>) {
        tasks.spawn(self.clone().found());
        tasks.spawn(self.clone().run_barrier());
        tasks.spawn(self.clone().check_shards());
        tasks.spawn(self.clone().compact_log());
        tasks.spawn(self.clone().spill());
        tasks.spawn(self.clone().balance_leaders());
        for shard in self.layout.hosted_by(self.me) {
            tasks.spawn(self.clone().run_proposer(shard));
            tasks.spawn(self.clone().run_mover(shard));
            tasks.spawn(self.clone().follow_votes(shard));
            let cluster = self.clone();
            tasks.spawn(async move { Err(cluster.own(shard).replica.failure().await) });
        }
    }

    #[inline]
    pub fn replica(&self, shard: ShardId) -> Option<&Replica> {
        Some(&self.hosted(shard)?.replica)
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Replica> {
        self.hosted.iter().flatten().map(|hosted| &hosted.replica)
    }

    pub fn hosts_all(&self) -> bool {
        self.hosted.iter().all(Option::is_some)
    }

    pub fn memory(&self) -> usize {
        let shards: usize = self.replicas().map(|replica| replica.progress().usage.bytes()).sum();
        shards + self.other_memory.load(Relaxed)
    }

    pub fn now_ms(&self) -> u64 {
        self.peers.doorman.time.now_ms()
    }

    #[inline]
    fn hosted(&self, shard: ShardId) -> Option<&Hosted> {
        self.hosted.get(shard.index())?.as_ref()
    }

    fn own(&self, shard: ShardId) -> &Hosted {
        self.hosted(shard).expect("only a hosted shard has tasks")
    }
}
