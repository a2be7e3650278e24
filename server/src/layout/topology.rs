//! How a deployment is founded: from a list of clusters to its first layout.

use std::ops::RangeInclusive;

use roostdb_protocol::slot::SLOT_COUNT;
use serde::{Deserialize, Serialize};

use super::{Layout, MAX_SHARDS, NodeId, NodePlace, Placement, REPLICAS, ShardPlace, Slots};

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

impl Topology {
    pub fn single(nodes: Vec<String>, shards: Option<u16>) -> Self {
        Self { clusters: vec![ClusterPlan { name: "main".into(), nodes, shards, slots: None }] }
    }

    /// Every founder gets the same layout from the same topology.
    pub fn lay_out(&self) -> Result<Layout, String> {
        let (mut layout, mut by_shard) = (Layout::default(), Vec::new());
        for (plan, slots) in self.clusters.iter().zip(self.slot_ranges()?) {
            by_shard.extend(layout.add_cluster(plan, slots)?);
        }
        Ok(Layout { placement: Placement::founding(by_shard)?, ..layout })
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

pub fn check_addr(addr: &str) -> Result<(), String> {
    let port = addr.rsplit_once(':').filter(|(host, _)| !host.is_empty());
    let port = port.and_then(|(_, port)| port.parse::<u16>().ok());
    port.map(drop).ok_or_else(|| format!("{addr:?} is not an address: write HOST:PORT"))
}

impl Layout {
    /// Gives the slots of each new shard.
    fn add_cluster(
        &mut self,
        plan: &ClusterPlan,
        slots: RangeInclusive<u16>,
    ) -> Result<Vec<Slots>, String> {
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
            check_addr(addr)?;
            if self.nodes.iter().any(|node| node.addr == addr) {
                return Err(format!("{addr} is listed twice"));
            }
            self.nodes.push(NodePlace { addr: addr.to_owned(), cluster, ..NodePlace::default() });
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
        for shard in 0..shards {
            let replica = |nth: usize| NodeId((first_node + (shard * stride + nth) % nodes) as u32);
            let replicas =
                (0..REPLICAS.min(nodes)).map(|nth| replica(nth).founding_seat()).collect();
            self.shards.push(ShardPlace::founded(cluster, replicas));
        }
        self.clusters.push(name.clone());
        Ok(split(slots, shards).map(|slots| vec![slots]).collect())
    }

    /// Says how two founding layouts differ, if they do.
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
    pub fn restored(self, origin: u64, placement: Placement) -> Self {
        Self { origin: Some(origin), placement, ..self }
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
                let led =
                    layout.shards.iter().filter(|shard| shard.replicas[0].node == node).count();
                assert!(led <= usize::from(shards).div_ceil(nodes));
            }
        }
    }
}
