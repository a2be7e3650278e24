//! The shape of a deployment: its clusters and nodes, where each shard should have its replicas,
//! and which shard owns each slot.
//!
//! Founders work the first layout out from their flags. Each later one is committed in the log of
//! the [`KEEPER`], and only on top of the one before it, so there is one line of them. A layout says
//! what should be. The shards bring that about, each through its own log, and then say so in the next.

mod changes;
mod placement;
mod steps;
mod topology;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::{
    changes::Applicant,
    placement::{Epoch, Move, Placement, Slots},
    steps::Step,
    topology::{ClusterPlan, Topology, check_addr},
};

/// A shard's number is the worker in its IDs, which has ten bits.
pub const MAX_SHARDS: usize = 1024;
const REPLICAS: usize = 3;
/// Stands for the address of a lone node, which is wherever it listens.
pub const LONE: &str = "localhost:0";
/// The shard whose log orders the layouts.
pub const KEEPER: ShardId = ShardId(0);

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ShardId(pub u16);

/// A node's place in [`Layout::nodes`]. No other node ever gets it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct NodeId(pub u32);

impl ShardId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub const fn founding_seat(self) -> Seat {
        Seat { node: self, since: 0 }
    }
}

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Drawn at random for each data directory, so a wiped node is a new node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity(pub u128);

/// A replica, as Raft knows it. A node that gives a replica up forgets its log and its votes, so if
/// it gets that shard again it has another seat, which no earlier membership counts.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Seat {
    pub node: NodeId,
    /// The version of the layout that made it.
    pub since: u64,
}

impl fmt::Display for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.node, self.since)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub version: u64,
    pub clusters: Vec<String>,
    pub nodes: Vec<NodePlace>,
    pub shards: Vec<ShardPlace>,
    /// As it was before `moving`.
    pub placement: Placement,
    pub moving: Option<Move>,
    pub is_rebalancing: bool,
    /// The backup that the deployment was restored from.
    pub origin: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodePlace {
    pub addr: String,
    pub cluster: usize,
    pub zone: Option<String>,
    /// Founders learn each other's by meeting, so the first layout has none.
    pub identity: Option<Identity>,
    /// It gets no more replicas, and is gone once it has none.
    pub is_removed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardPlace {
    pub cluster: usize,
    /// Those that should vote. The first is the one that should lead.
    pub replicas: Vec<Seat>,
    /// Those that keep their data until the shard no longer counts them.
    pub outgoing: Vec<Seat>,
    /// The shard's members are not yet known to be `replicas`.
    pub is_changing: bool,
    /// The members that its log begins with.
    pub founders: Vec<Seat>,
}

impl ShardPlace {
    fn founded(cluster: usize, replicas: Vec<Seat>) -> Self {
        let founders = replicas.clone();
        Self { cluster, replicas, outgoing: Vec::new(), is_changing: false, founders }
    }

    pub fn seats(&self) -> impl Iterator<Item = Seat> + Clone {
        self.replicas.iter().chain(&self.outgoing).copied()
    }
}

/// A shard or a node may be heard of before the layout that adds it.
impl Layout {
    pub fn addr(&self, node: NodeId) -> &str {
        self.nodes.get(node.index()).map_or("a new node", |place| &place.addr)
    }

    pub fn cluster_of(&self, node: NodeId) -> usize {
        self.nodes[node.index()].cluster
    }

    /// The nodes that have a replica, from the one that should lead.
    pub fn holders(&self, shard: ShardId) -> Vec<NodeId> {
        let seats = self.shards.get(shard.index()).into_iter().flat_map(ShardPlace::seats);
        seats.map(|seat| seat.node).collect()
    }

    pub fn seat(&self, shard: ShardId, node: NodeId) -> Option<Seat> {
        self.shards.get(shard.index())?.seats().find(|seat| seat.node == node)
    }

    /// Those that are not gone.
    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> {
        (0..self.nodes.len() as u32).map(NodeId).filter(|&node| !self.is_gone(node))
    }

    pub fn is_gone(&self, node: NodeId) -> bool {
        self.nodes.get(node.index()).is_some_and(|place| place.is_removed)
            && self.hosted_by(node).next().is_none()
    }

    pub fn find(&self, addr: &str) -> Option<NodeId> {
        self.node_ids().find(|&node| self.addr(node) == addr)
    }

    pub fn shard_ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.shards.len() as u16).map(ShardId)
    }

    pub fn hosted_by(&self, node: NodeId) -> impl Iterator<Item = ShardId> {
        self.shard_ids().filter(move |&shard| self.seat(shard, node).is_some())
    }

    pub fn is_lone(&self) -> bool {
        self.node_ids().nth(1).is_none()
    }

    /// Whether everything that it asks for has come about.
    pub fn is_settled(&self) -> bool {
        self.moving.is_none() && self.shards.iter().all(|shard| !shard.is_changing)
    }
}
