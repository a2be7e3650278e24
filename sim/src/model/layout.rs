//! Nodes, clusters and shards, placed as the server places them.

use anyhow::{Result, ensure};
use roostdb_protocol::slot::SLOT_COUNT;
use serde::Serialize;

use crate::inputs::Inputs;

/// The worker field of an ID has ten bits.
const MAX_SHARDS: usize = 1024;
const MAX_REPLICAS: usize = 3;
/// Any further node would hold nothing.
pub const MAX_NODES: usize = MAX_SHARDS * MAX_REPLICAS;

/// A deployment of equal clusters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Layout {
    pub nodes: usize,
    pub clusters: usize,
    pub shards: usize,
    pub replicas: usize,
}

/// Which nodes a cost falls on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    Replica,
    Everyone,
}

/// One node's part of the deployment's costs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub leader: f64,
    pub replica: f64,
    pub everyone: f64,
}

impl Share {
    pub fn of(self, role: Role) -> f64 {
        match role {
            Role::Leader => self.leader,
            Role::Replica => self.replica,
            Role::Everyone => self.everyone,
        }
    }
}

impl Layout {
    /// `nodes` nodes in the fewest clusters, with the shards that the inputs ask for.
    pub fn new(inputs: &Inputs, nodes: usize) -> Result<Self> {
        let (wanted_replicas, wanted_shards) = (inputs.replicas as usize, inputs.shards as usize);
        ensure!(
            wanted_replicas <= MAX_REPLICAS,
            "replicas ({wanted_replicas}) must not exceed {MAX_REPLICAS}, which is what roostdb keeps"
        );
        ensure!(
            wanted_shards <= MAX_SHARDS,
            "shards ({wanted_shards}) must not exceed {MAX_SHARDS}: an ID has ten bits for its shard"
        );
        ensure!(
            nodes <= MAX_NODES,
            "servers ({nodes}) must not exceed {MAX_NODES}: {MAX_SHARDS} shards of {MAX_REPLICAS} replicas"
        );
        let clusters = nodes.div_ceil(inputs.cluster_size as usize).max(1);
        let cluster_nodes = nodes / clusters;
        ensure!(
            nodes.is_multiple_of(clusters),
            "servers ({nodes}) do not make {clusters} equal clusters: try {}",
            nodes.next_multiple_of(clusters)
        );
        ensure!(
            cluster_nodes >= wanted_replicas,
            "replicas ({wanted_replicas}) must not exceed the servers of a cluster ({cluster_nodes})"
        );
        ensure!(
            clusters <= MAX_SHARDS,
            "cluster_size makes more clusters than there can be shards"
        );
        let shards = match wanted_shards {
            0 => cluster_nodes.min(MAX_SHARDS / clusters) * clusters,
            shards => shards,
        };
        ensure!(
            shards.is_multiple_of(clusters),
            "shards ({shards}) cannot be shared equally by {clusters} clusters"
        );
        Ok(Self { nodes, clusters, ..Self::of_cluster(cluster_nodes, shards) })
    }

    pub fn of_cluster(nodes: usize, shards: usize) -> Self {
        Self { nodes, clusters: 1, shards, replicas: MAX_REPLICAS.min(nodes) }
    }

    /// The nodes and the shards of one cluster.
    pub fn cluster(&self) -> (usize, usize) {
        (self.nodes / self.clusters, self.shards / self.clusters)
    }

    /// The part of the node that has most, since it is the one that must fit.
    pub fn fullest(&self) -> Share {
        let (nodes, shards) = self.cluster();
        let mut hosted = vec![0_u32; nodes];
        for node in (0..shards).flat_map(|shard| replica_nodes(shard, shards, nodes, self.replicas))
        {
            hosted[node] += 1;
        }
        let slots = f64::from(SLOT_COUNT);
        let largest_shard = (slots / self.shards as f64).ceil() / slots;
        Share {
            leader: shards.div_ceil(nodes) as f64 * largest_shard,
            replica: f64::from(hosted.into_iter().max().unwrap_or(0)) * largest_shard
                / self.replicas as f64,
            everyone: 1.0 / self.nodes as f64,
        }
    }

    /// The share of the shards of which a node has no replica.
    pub fn remote(&self) -> f64 {
        1.0 - self.replicas as f64 / self.nodes as f64
    }
}

/// Where in its cluster a shard lives: on neighbouring nodes, the first of which should lead.
pub fn replica_nodes(
    shard: usize,
    shards: usize,
    nodes: usize,
    replicas: usize,
) -> impl Iterator<Item = usize> {
    let stride = (nodes / shards).max(1);
    (0..replicas).map(move |nth| (shard * stride + nth) % nodes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::parse;

    #[test]
    fn the_fullest_node_of_an_uneven_layout_has_more_than_the_average() {
        let share = |shards| Layout::new(&parse(shards).unwrap(), 4).unwrap().fullest();
        assert_eq!((share("shards = 4").leader, share("shards = 4").replica), (0.25, 0.25));
        assert_eq!((share("shards = 2").leader, share("shards = 2").replica), (0.5, 1.0 / 3.0));
    }

    #[test]
    fn an_impossible_layout_is_named() {
        for (source, nodes, named) in [
            ("", 2, "replicas (3) must not exceed the servers of a cluster (2)"),
            ("", 61, "try 62"),
            ("", 4000, "servers (4000) must not exceed 3072"),
            ("shards = 2000", 6, "shards (2000) must not exceed 1024"),
            ("shards = 7", 120, "shards (7) cannot be shared equally by 2 clusters"),
            ("replicas = 5", 6, "replicas (5) must not exceed 3"),
        ] {
            let error = Layout::new(&parse(source).unwrap(), nodes).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
