//! Which servers are up, and who leads each shard.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::scenario::Outage;
use crate::inputs::{Inputs, Racking};
use crate::model::replica_nodes;

#[derive(Clone, Debug)]
pub struct Shard {
    pub replicas: Vec<usize>,
    pub leader: usize,
    /// When it next has a leader and a majority.
    pub writable_at: f64,
    /// When a client next finds a live replica.
    pub readable_at: f64,
    /// The share of its users who have a friend list on its leader.
    pub warmth: f64,
}

pub struct Fleet {
    pub shards: Vec<Shard>,
    /// The shards of each cluster.
    pub clusters: Vec<Range<usize>>,
    /// When each node is next up.
    up_at: Vec<f64>,
    rack_of: Vec<usize>,
    failover: f64,
}

impl Fleet {
    /// `clusters` gives the nodes and the shards of each.
    pub fn new(
        clusters: &[(usize, usize)],
        replicas: usize,
        inputs: &Inputs,
        failover: f64,
    ) -> Self {
        let (mut shards, mut ranges, mut nodes) = (Vec::new(), Vec::new(), 0);
        for &(size, count) in clusters {
            ranges.push(shards.len()..shards.len() + count);
            shards.extend((0..count).map(|shard| {
                let replicas: Vec<usize> =
                    replica_nodes(shard, count, size, replicas).map(|node| nodes + node).collect();
                Shard {
                    leader: replicas[0],
                    replicas,
                    writable_at: 0.0,
                    readable_at: 0.0,
                    warmth: 1.0,
                }
            }));
            nodes += size;
        }
        let rack_size = inputs.rack_size as usize;
        let rack = |node: usize| match inputs.racking {
            Racking::Striped => node % nodes.div_ceil(rack_size),
            Racking::Packed => node / rack_size,
        };
        let rack_of = (0..nodes).map(rack).collect();
        Self { shards, clusters: ranges, up_at: vec![0.0; nodes], rack_of, failover }
    }

    pub fn nodes(&self) -> usize {
        self.up_at.len()
    }

    pub fn is_up(&self, node: usize, now: f64) -> bool {
        self.up_at[node] <= now
    }

    /// The nodes that an outage takes: the first ones, or those of the first racks.
    pub fn victims(&self, outage: &Outage) -> Result<Vec<usize>> {
        let nodes = outage.nodes.map_or(self.nodes(), |nodes| nodes.get() as usize);
        let all_racks = self.rack_of.iter().max().map_or(0, |last| last + 1);
        let racks = outage.racks.map_or(all_racks, |racks| racks.get() as usize);
        ensure!(nodes <= self.nodes(), "an outage takes {nodes} nodes of {}", self.nodes());
        ensure!(racks <= all_racks, "an outage takes {racks} racks of {all_racks}");
        Ok((0..nodes).filter(|&node| self.rack_of[node] < racks).collect())
    }

    pub fn fail(&mut self, victims: &[usize], now: f64, until: f64) {
        for &node in victims {
            self.up_at[node] = self.up_at[node].max(until);
        }
        for shard in &mut self.shards {
            let mut returns: Vec<f64> =
                shard.replicas.iter().map(|&node| self.up_at[node]).collect();
            returns.sort_by(f64::total_cmp);
            let (first, majority) = (returns[0], returns[returns.len() / 2]);
            let lost_leader = self.up_at[shard.leader] > now;
            if lost_leader || majority > now {
                shard.writable_at = majority.max(now) + self.failover;
            }
            if lost_leader {
                shard.readable_at = first.max(now) + self.failover;
                shard.warmth = 0.0;
            }
        }
        self.elect(now);
    }

    /// Gives each shard to its first live replica, as the server does once a node has caught up.
    pub fn elect(&mut self, now: f64) {
        for shard in &mut self.shards {
            let heir = shard.replicas.iter().find(|&&node| self.up_at[node] <= now);
            if let Some(&heir) = heir.filter(|&&heir| heir != shard.leader) {
                (shard.leader, shard.warmth) = (heir, 0.0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::parse;

    fn after_losing_a_rack(racking: &str) -> Fleet {
        let inputs = parse(&format!("rack_size = 3\nracking = '{racking}'")).unwrap();
        let mut fleet = Fleet::new(&[(12, 12)], 3, &inputs, 0.5);
        let victims = fleet.victims(&toml::from_str("at = 0\nracks = 1").unwrap()).unwrap();
        fleet.fail(&victims, 10.0, 100.0);
        fleet
    }

    #[test]
    fn a_striped_rack_costs_one_election_and_a_packed_one_the_majority() {
        let last_back =
            |fleet: &Fleet| fleet.shards.iter().map(|s| s.writable_at).fold(0.0, f64::max);
        assert_eq!(last_back(&after_losing_a_rack("striped")), 10.5);
        assert_eq!(last_back(&after_losing_a_rack("packed")), 100.5);
    }

    #[test]
    fn a_new_leader_is_cold_and_hands_back_to_the_first_replica() {
        let mut fleet = after_losing_a_rack("striped");
        assert_eq!((fleet.shards[0].leader, fleet.shards[0].warmth), (1, 0.0));
        assert_eq!((fleet.shards[1].leader, fleet.shards[1].warmth), (1, 1.0));
        fleet.elect(100.0);
        assert_eq!(fleet.shards[0].leader, 0);
    }
}
