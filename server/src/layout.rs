//! The shape of a deployment: its clusters and nodes, and which shard owns each slot.

use std::{fmt, ops::RangeInclusive};

use roostdb_protocol::{Id, Slot, slot::SLOT_COUNT};
use serde::{Deserialize, Serialize};

/// A shard's number is the worker in its IDs, which has ten bits.
pub const MAX_SHARDS: usize = 1024;
const REPLICAS: usize = 3;
/// Stands for the address of a lone node, which is wherever it listens.
pub const LONE: &str = "localhost:0";

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ShardId(pub u16);

/// A node's place in [`Layout::nodes`].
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

/// What founders are told: by `--peers` and `--shards`, or by a topology file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Topology {
    #[serde(rename = "cluster")]
    pub clusters: Vec<ClusterPlan>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterPlan {
    pub name: String,
    pub nodes: Vec<String>,
    /// As many as there are nodes, if left out.
    pub shards: Option<u16>,
    /// The first and the last. If no cluster gives them, they are split evenly.
    pub slots: Option<(u16, u16)>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub clusters: Vec<String>,
    pub nodes: Vec<NodePlace>,
    pub shards: Vec<ShardPlace>,
    /// The backup that the deployment was restored from.
    pub origin: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodePlace {
    pub addr: String,
    pub cluster: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardPlace {
    pub cluster: usize,
    /// The first is the one that should lead.
    pub replicas: Vec<NodeId>,
    pub slots: Vec<RangeInclusive<u16>>,
}

impl Topology {
    pub fn single(nodes: Vec<String>, shards: Option<u16>) -> Self {
        Self { clusters: vec![ClusterPlan { name: "main".into(), nodes, shards, slots: None }] }
    }

    /// Every founder gets the same layout from the same topology.
    pub fn lay_out(&self) -> Result<Layout, String> {
        let mut layout = Layout::default();
        for (plan, slots) in self.clusters.iter().zip(self.slot_ranges()?) {
            layout.add_cluster(plan, slots)?;
        }
        Ok(layout)
    }

    fn slot_ranges(&self) -> Result<Vec<RangeInclusive<u16>>, String> {
        if !(1..=MAX_SHARDS).contains(&self.clusters.len()) {
            return Err(format!("a topology needs 1 to {MAX_SHARDS} [[cluster]] tables"));
        }
        if self.clusters.iter().all(|plan| plan.slots.is_none()) {
            return Ok(split(0..=SLOT_COUNT - 1, self.clusters.len()).collect());
        }
        let mut claims = Vec::new();
        for ClusterPlan { name, slots, .. } in &self.clusters {
            claims.push(match *slots {
                Some((first, last)) if first <= last && last < SLOT_COUNT => (first, last, name),
                Some(_) => {
                    Err(format!("cluster {name:?}: slots are [first, last], from 0 to 16383"))?
                }
                None => Err(format!("cluster {name:?} has no slots: give them to all or to none"))?,
            });
        }
        let ranges = claims.iter().map(|&(first, last, _)| first..=last).collect();
        claims.sort();
        let missing = |first: u16, end: u16| {
            format!("slots {first} to {} are missing: give each slot to one cluster", end - 1)
        };
        let (mut next, mut previous) = (0, "");
        for (first, last, name) in claims {
            if first < next {
                return Err(format!("clusters {previous:?} and {name:?} overlap at slot {first}"));
            } else if first > next {
                return Err(missing(next, first));
            }
            (next, previous) = (last + 1, name);
        }
        if next < SLOT_COUNT { Err(missing(next, SLOT_COUNT)) } else { Ok(ranges) }
    }
}

fn split(slots: RangeInclusive<u16>, parts: usize) -> impl Iterator<Item = RangeInclusive<u16>> {
    let edge = move |part: usize| slots.start() + (slots.len() * part / parts) as u16;
    (0..parts).map(move |part| edge(part)..=edge(part + 1) - 1)
}

impl Layout {
    fn add_cluster(
        &mut self,
        plan: &ClusterPlan,
        slots: RangeInclusive<u16>,
    ) -> Result<(), String> {
        let (name, cluster, first_node) = (&plan.name, self.clusters.len(), self.nodes.len());
        if name.trim().is_empty() {
            return Err("a cluster has an empty name".to_owned());
        }
        if self.clusters.contains(name) {
            return Err(format!("two clusters are named {name:?}"));
        }
        let mut addrs: Vec<&str> = plan.nodes.iter().map(|addr| addr.trim()).collect();
        addrs.sort_unstable();
        for &addr in &addrs {
            let port = addr.rsplit_once(':').filter(|(host, _)| !host.is_empty());
            if port.and_then(|(_, port)| port.parse::<u16>().ok()).is_none() {
                return Err(format!("{addr:?} is not an address: write HOST:PORT"));
            }
            if self.nodes.iter().any(|node| node.addr == addr) {
                return Err(format!("{addr} is listed twice"));
            }
            self.nodes.push(NodePlace { addr: addr.to_owned(), cluster });
        }
        let nodes = addrs.len();
        if nodes == 0 {
            return Err(format!("cluster {name:?} has no nodes"));
        }
        let shards = plan.shards.map_or(nodes, usize::from);
        if shards == 0 || shards > slots.len() || self.shards.len() + shards > MAX_SHARDS {
            return Err(format!(
                "cluster {name:?} cannot have {shards} shards: it needs at least one, a slot for \
                 each, and a deployment has at most {MAX_SHARDS}"
            ));
        }
        // With fewer shards than nodes, they start far enough apart to use every node.
        let stride = (nodes / shards).max(1);
        for (shard, slots) in split(slots, shards).enumerate() {
            let replica = |nth: usize| NodeId((first_node + (shard * stride + nth) % nodes) as u32);
            let replicas = (0..REPLICAS.min(nodes)).map(replica).collect();
            self.shards.push(ShardPlace { cluster, replicas, slots: vec![slots] });
        }
        self.clusters.push(name.clone());
        Ok(())
    }

    pub fn addr(&self, node: NodeId) -> &str {
        &self.nodes[node.index()].addr
    }

    pub fn cluster_of(&self, node: NodeId) -> usize {
        self.nodes[node.index()].cluster
    }

    pub fn replicas(&self, shard: ShardId) -> &[NodeId] {
        &self.shards[shard.index()].replicas
    }

    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len() as u32).map(NodeId)
    }

    pub fn shard_ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.shards.len() as u16).map(ShardId)
    }

    pub fn hosted_by(&self, node: NodeId) -> impl Iterator<Item = ShardId> {
        self.shard_ids().filter(move |&shard| self.replicas(shard).contains(&node))
    }

    pub fn is_lone(&self) -> bool {
        self.nodes.len() == 1
    }

    /// Says how `self` and `other` differ, if they do.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let addrs = |layout: &Self| {
            layout.nodes.iter().map(|node| node.addr.as_str()).collect::<Vec<_>>().join(",")
        };
        if addrs(self) != addrs(other) {
            Some(format!("the peers differ: {} against {}", addrs(self), addrs(other)))
        } else if self.shards.len() != other.shards.len() {
            let counts = (self.shards.len(), other.shards.len());
            Some(format!("the shard counts differ: {} against {}", counts.0, counts.1))
        } else if self.origin != other.origin {
            let shown =
                |origin: Option<u64>| origin.map_or("none".to_owned(), |id| format!("{id:016x}"));
            let (ours, theirs) = (shown(self.origin), shown(other.origin));
            Some(format!(
                "the restored backups differ: {ours} against {theirs}. Restore the same one on every founder"
            ))
        } else {
            (self != other).then(|| "the clusters' names, nodes or slots differ".to_owned())
        }
    }

    /// A restored deployment has the slots of its backup, whatever its topology would give it.
    pub fn restored(
        mut self,
        origin: u64,
        slots: impl IntoIterator<Item = Vec<RangeInclusive<u16>>>,
    ) -> Self {
        self.shards.iter_mut().zip(slots).for_each(|(shard, slots)| shard.slots = slots);
        Self { origin: Some(origin), ..self }
    }

    pub fn placement(&self) -> Placement {
        let mut owners = vec![ShardId(0); SLOT_COUNT.into()];
        for (shard, place) in self.shard_ids().zip(&self.shards) {
            for slot in place.slots.iter().cloned().flatten() {
                owners[usize::from(slot)] = shard;
            }
        }
        Placement { owners: owners.into(), shards: self.shards.len() }
    }
}

/// The owner of each slot.
#[derive(Debug)]
pub struct Placement {
    owners: Box<[ShardId]>,
    shards: usize,
}

impl Placement {
    pub fn shards(&self) -> usize {
        self.shards
    }

    pub fn of_slot(&self, slot: Slot) -> ShardId {
        self.owners[usize::from(slot.0)]
    }

    #[inline]
    pub fn of_name(&self, name: impl AsRef<[u8]>) -> ShardId {
        if self.shards == 1 { ShardId(0) } else { self.of_slot(Slot::of(name)) }
    }

    #[inline]
    pub fn of_id(&self, id: Id) -> ShardId {
        if self.shards == 1 { ShardId(0) } else { self.of_slot(Slot::of_id(id)) }
    }

    /// The shard that allocates IDs with this worker number, if there is one.
    pub fn worker(&self, worker: u16) -> Option<ShardId> {
        (usize::from(worker) < self.shards).then_some(ShardId(worker))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two(first: &str, second: &str) -> Result<Layout, String> {
        let text = format!(
            "[[cluster]]\nname='a'\nnodes=['a:1']\n{first}\n[[cluster]]\nname='b'\nnodes=['b:1']\n{second}"
        );
        toml::from_str::<Topology>(&text).unwrap().lay_out()
    }

    #[test]
    fn slots_must_be_owned_exactly_once() {
        assert_eq!(two("", ""), two("slots=[0,8191]", "slots=[8192,16383]"));
        let refusals = [
            ("slots=[0,9000]", "slots=[8192,16383]", "overlap at slot 8192"),
            ("slots=[0,8000]", "slots=[8192,16383]", "slots 8001 to 8191 are missing"),
            ("slots=[0,8191]", "slots=[8192,16000]", "slots 16001 to 16383 are missing"),
            ("slots=[0,16383]", "", "has no slots"),
            ("shards=1000", "shards=25", "at most 1024"),
        ];
        for (first, second, cause) in refusals {
            let refusal = two(first, second).unwrap_err();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }

    #[test]
    fn replicas_and_leaders_spread_over_every_node() {
        for (nodes, shards, hosted) in [(5, 10, 6), (6, 2, 1), (2, 4, 4)] {
            let addrs = (0..nodes).map(|node| format!("host:{node}")).collect();
            let layout = Topology::single(addrs, Some(shards)).lay_out().unwrap();
            for node in layout.node_ids() {
                assert_eq!(layout.hosted_by(node).count(), hosted);
                let led = layout.shards.iter().filter(|shard| shard.replicas[0] == node).count();
                assert!(led <= usize::from(shards).div_ceil(nodes));
            }
        }
    }
}
