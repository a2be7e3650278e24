//! What operators and joining nodes ask of a layout. Each is made on a copy that already has its
//! new version, is safe to repeat, and gives a refusal's cause.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    Epoch, Identity, LONE, Layout, MAX_SHARDS, NodeId, NodePlace, REPLICAS, Seat, ShardId,
    ShardPlace, topology::check_addr,
};

/// The longest address, or name of a cluster or a zone.
const MAX_NAME_BYTES: usize = 255;

/// A node that asks to join.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Applicant {
    pub identity: Identity,
    pub addr: String,
    /// The sponsor's, if left out. One that does not exist is begun.
    pub cluster: Option<String>,
    pub zone: Option<String>,
    /// Where it found its sponsor, which is how a lone node comes by an address.
    pub reached: String,
}

fn check_name(kind: &str, name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(format!("the {kind} must be 1 to {MAX_NAME_BYTES} bytes of plain text"));
    }
    Ok(())
}

impl Layout {
    /// The newcomer takes up the replicas that its cluster's shards lack.
    pub fn admit(&mut self, applicant: &Applicant, sponsor: NodeId) -> Result<(), String> {
        let Applicant { identity, addr, cluster, zone, reached } = applicant;
        if self.nodes.iter().any(|node| node.identity == Some(*identity)) {
            return Ok(());
        }
        for addr in [addr, reached] {
            check_name("address", addr).and_then(|()| check_addr(addr))?;
        }
        cluster.iter().try_for_each(|name| check_name("cluster's name", name))?;
        zone.iter().try_for_each(|name| check_name("zone", name))?;
        if self.addr(sponsor) == LONE {
            self.nodes[sponsor.index()].addr.clone_from(reached);
        }
        if self.find(addr).is_some() {
            return Err(format!(
                "{addr} is a node of the deployment already, with another data directory: if that \
                 is lost, run `roostdb cluster remove {addr}` first"
            ));
        }
        let cluster = cluster.as_ref().map_or(self.cluster_of(sponsor), |name| {
            self.find_cluster(name).unwrap_or_else(|| {
                self.clusters.push(name.clone());
                self.clusters.len() - 1
            })
        });
        let (addr, zone, identity) = (addr.clone(), zone.clone(), Some(*identity));
        let others = self.node_ids().collect();
        self.nodes.push(NodePlace { addr, cluster, zone, identity, is_removed: false });
        self.refill(&others);
        Ok(())
    }

    pub fn name_zone(&mut self, node: NodeId, zone: &str) -> Result<(), String> {
        check_name("zone", zone)?;
        self.nodes[node.index()].zone = Some(zone.to_owned());
        Ok(())
    }

    /// Hands a node's replicas to the others of its cluster. `down` are those that do not answer.
    pub fn remove(&mut self, node: NodeId, down: &BTreeSet<NodeId>) -> Result<(), String> {
        if node.index() >= self.nodes.len() {
            return Err(format!("there is no node {node}"));
        }
        let (addr, cluster) = (self.addr(node).to_owned(), self.cluster_of(node));
        let hosted: Vec<ShardId> = self.hosted_by(node).collect();
        self.nodes[node.index()].is_removed = true;
        if self.members(cluster).next().is_none() && !hosted.is_empty() {
            let name = &self.clusters[cluster];
            return Err(format!("{addr} is the last node of cluster {name}: join another first"));
        }
        self.refill(down);
        for shard in hosted {
            let replicas = &self.shards[shard.index()].replicas;
            if 2 * replicas.iter().filter(|it| down.contains(&it.node)).count() >= replicas.len() {
                let silent = self.members(cluster).filter(|node| down.contains(node));
                let silent: Vec<&str> = silent.map(|node| self.addr(node)).collect();
                return Err(format!(
                    "without {addr}, shard {shard} would have no quorum, as there is no answer \
                     from {}: start or remove that first",
                    silent.join(", ")
                ));
            }
        }
        Ok(())
    }

    /// `shard` is the number that the caller expects it to get. It starts with no slots.
    pub fn add_shard(
        &mut self,
        shard: ShardId,
        cluster: usize,
        down: &BTreeSet<NodeId>,
    ) -> Result<(), String> {
        if cluster >= self.clusters.len() {
            return Err(format!("there is no cluster {cluster}"));
        } else if self.shards.get(shard.index()).is_some_and(|place| place.cluster == cluster) {
            return Ok(());
        } else if shard.index() != self.shards.len() {
            return Err("someone else is adding shards: run it again".to_owned());
        } else if self.shards.len() == MAX_SHARDS {
            return Err(format!("a deployment has at most {MAX_SHARDS} shards"));
        } else if self.moving.is_some() {
            return Err("slots are moving: let `roostdb cluster rebalance` end first".to_owned());
        }
        // Many reads need every shard, so one with fewer replicas would weaken them all.
        let needed = self.shards.iter().map(|place| place.replicas.len()).min().unwrap_or(1);
        self.shards.push(ShardPlace::founded(cluster, Vec::new()));
        self.placement = self.placement.with_empty_shard();
        self.fill(shard, down);
        let mut replicas = self.shards[shard.index()].replicas.clone();
        if replicas.len() < needed {
            return Err(format!(
                "cluster {} needs {needed} nodes that answer, to keep a shard as safe as the others: \
                 join or start more first",
                self.clusters[cluster]
            ));
        }
        replicas.sort_by_key(|seat| self.led_by(seat.node));
        self.shards[shard.index()] =
            ShardPlace { is_changing: true, ..ShardPlace::founded(cluster, replicas) };
        Ok(())
    }

    pub fn begin_rebalance(&mut self, down: &BTreeSet<NodeId>) -> Result<(), String> {
        if let Some(&node) = down.first().filter(|_| !self.is_rebalancing) {
            return Err(format!("{} does not answer: start or remove it first", self.addr(node)));
        }
        self.is_rebalancing = true;
        Ok(())
    }

    pub fn move_slots(
        &mut self,
        from: ShardId,
        to: ShardId,
        count: usize,
        epoch: Epoch,
    ) -> Result<(), String> {
        let (placement, last) = (&self.placement, self.shards.len() - 1);
        if from == to || from.index().max(to.index()) > last {
            return Err(format!("name two different shards, from 0 to {last}"));
        } else if placement.epoch() != epoch {
            return Err("slots have moved meanwhile: see `roostdb cluster status`".to_owned());
        } else if !(1..=placement.slot_count(from)).contains(&count) {
            let most = placement.slot_count(from);
            return Err(format!(
                "cannot move {count} slots: shard {from} has {most}, and the least is 1"
            ));
        }
        let wanted = placement.moving(from, to, count);
        if *self.moving.get_or_insert_with(|| wanted.clone()) != wanted {
            return Err("other slots are moving: let that end first".to_owned());
        }
        Ok(())
    }

    pub fn find_cluster(&self, name: &str) -> Option<usize> {
        self.clusters.iter().position(|known| known == name)
    }

    /// The nodes of a cluster that may be given replicas.
    pub(super) fn members(&self, cluster: usize) -> impl Iterator<Item = NodeId> + Clone {
        let is_member = move |place: &NodePlace| place.cluster == cluster && !place.is_removed;
        (0..).zip(&self.nodes).filter(move |(_, place)| is_member(place)).map(|(it, _)| NodeId(it))
    }

    /// How many replicas a node should have.
    pub(super) fn load(&self, node: NodeId) -> usize {
        self.shards.iter().filter(|shard| shard.has_replica_on(node)).count()
    }

    pub(super) fn led_by(&self, node: NodeId) -> usize {
        let firsts = self.shards.iter().filter_map(|shard| shard.replicas.first());
        firsts.filter(|seat| seat.node == node).count()
    }

    /// How many of a shard's replicas, besides the one on `but`, are in the zone of `node`.
    pub(super) fn crowding(&self, shard: ShardId, node: NodeId, but: NodeId) -> usize {
        let zone = |node: NodeId| self.nodes[node.index()].zone.as_ref();
        let others = self.shards[shard.index()].replicas.iter().filter(|seat| seat.node != but);
        others.filter(|seat| zone(node).is_some() && zone(seat.node) == zone(node)).count()
    }

    /// Takes the replicas off removed nodes, and brings every shard up to strength as far as it can.
    fn refill(&mut self, passed_over: &BTreeSet<NodeId>) {
        for shard in self.shard_ids() {
            for node in self.holders(shard) {
                if self.nodes[node.index()].is_removed {
                    self.shards[shard.index()].unseat(node);
                }
            }
            self.fill(shard, passed_over);
        }
    }

    fn fill(&mut self, shard: ShardId, passed_over: &BTreeSet<NodeId>) {
        while let Some(node) = self.recruit(shard, passed_over) {
            self.shards[shard.index()].seat(node, self.version);
        }
    }

    /// The best node for a replica that a shard lacks.
    pub(super) fn recruit(&self, shard: ShardId, passed_over: &BTreeSet<NodeId>) -> Option<NodeId> {
        let place = Some(&self.shards[shard.index()]).filter(|it| it.replicas.len() < REPLICAS)?;
        let is_free = |node: &NodeId| !place.has_replica_on(*node) && !passed_over.contains(node);
        let free = self.members(place.cluster).filter(is_free);
        free.min_by_key(|&node| (self.crowding(shard, node, node), self.load(node)))
    }
}

impl ShardPlace {
    pub(super) fn has_replica_on(&self, node: NodeId) -> bool {
        self.replicas.iter().any(|seat| seat.node == node)
    }

    /// A replica that was on its way out stays.
    pub(super) fn seat(&mut self, node: NodeId, since: u64) {
        let kept = self.outgoing.extract_if(.., |seat| seat.node == node).next();
        self.replicas.push(kept.unwrap_or(Seat { node, since }));
        self.is_changing = true;
    }

    pub(super) fn unseat(&mut self, node: NodeId) {
        self.outgoing.extend(self.replicas.extract_if(.., |seat| seat.node == node));
        self.is_changing = true;
    }

    /// The shard has said that its members are `replicas`.
    pub fn settle(&mut self) {
        (self.outgoing, self.is_changing) = (Vec::new(), false);
    }
}
