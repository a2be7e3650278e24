//! The way from a layout to a balanced one. Each step follows from the layout alone, so whoever
//! takes over after a crash goes on along the plan that was shown.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
};

use roostdb_protocol::slot::SLOT_COUNT;

use super::{Layout, NodeId, ShardId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// For a replica that no node could take when it was lost.
    Refill {
        shard: ShardId,
        to: NodeId,
    },
    Replica {
        shard: ShardId,
        from: NodeId,
        to: NodeId,
    },
    /// Each shard gets this leader. Only the first node gains one, and only one loses one.
    Leaders(Vec<(ShardId, NodeId)>),
    Slots {
        from: ShardId,
        to: ShardId,
        count: usize,
    },
}

impl Layout {
    /// For a layout that is settled. Evenness waits to be asked for, and the rest does not.
    pub fn next_step(&self) -> Option<Step> {
        let refill = |shard| Some(Step::Refill { shard, to: self.recruit(shard, &[].into())? });
        self.shard_ids().find_map(refill).or_else(|| self.zone_step()).or_else(|| {
            let step = || self.replica_step().or_else(|| self.leader_step());
            self.is_rebalancing.then(|| step().or_else(|| self.slot_step()))?
        })
    }

    pub fn take(&mut self, step: &Step) {
        match *step {
            Step::Refill { shard, to } => self.shards[shard.index()].seat(to, self.version),
            Step::Replica { shard, from, to } => {
                self.shards[shard.index()].unseat(from);
                self.shards[shard.index()].seat(to, self.version);
            }
            Step::Leaders(ref leaders) => {
                for &(shard, leader) in leaders {
                    self.shards[shard.index()].replicas.sort_by_key(|seat| seat.node != leader);
                }
            }
            Step::Slots { from, to, count } => {
                self.moving = Some(self.placement.moving(from, to, count));
            }
        }
    }

    pub fn finish_move(&mut self) {
        if let Some(done) = self.moving.take() {
            self.placement = done.after;
        }
    }

    /// The steps that a rebalance has left, after what is under way, and the layout that they lead to.
    pub fn plan(&self) -> (Vec<Step>, Self) {
        let (mut steps, mut layout) = (Vec::new(), Self { is_rebalancing: true, ..self.clone() });
        loop {
            layout.finish_move();
            layout.shards.iter_mut().for_each(|shard| shard.settle());
            let Some(step) = layout.next_step() else { return (steps, layout) };
            layout.take(&step);
            steps.push(step);
        }
    }

    pub fn describe(&self, step: &Step) -> String {
        match *step {
            Step::Refill { shard, to } => {
                format!("give {} a replica of shard {shard}", self.addr(to))
            }
            Step::Replica { shard, from, to } => {
                let (from, to) = (self.addr(from), self.addr(to));
                format!("move a replica of shard {shard} from {from} to {to}")
            }
            Step::Leaders(ref leaders) => {
                let each = |&(shard, to): &_| format!("let {} lead shard {shard}", self.addr(to));
                leaders.iter().map(each).collect::<Vec<_>>().join(", ")
            }
            Step::Slots { from, to, count } => {
                format!("move {count} slots from shard {from} to shard {to}")
            }
        }
    }

    /// Every way in which one replica could move within its cluster.
    fn replica_moves(&self) -> impl Iterator<Item = (ShardId, NodeId, NodeId)> {
        self.shard_ids().zip(&self.shards).flat_map(move |(shard, place)| {
            let free = self.members(place.cluster).filter(|&node| !place.has_replica_on(node));
            free.flat_map(move |to| place.replicas.iter().map(move |seat| (shard, seat.node, to)))
        })
    }

    /// The one of the `allowed` moves that does the most for evenness.
    fn best_move(&self, allowed: impl Fn(isize, isize) -> bool) -> Option<Step> {
        let loads: Vec<_> = (0..self.nodes.len() as u32).map(|it| self.load(NodeId(it))).collect();
        let moves = self.replica_moves().filter_map(|(shard, from, to)| {
            let crowding = |node| self.crowding(shard, node, from) as isize;
            let gap = loads[from.index()] as isize - loads[to.index()] as isize;
            let step = Step::Replica { shard, from, to };
            allowed(crowding(from) - crowding(to), gap).then_some((gap, step))
        });
        Some(moves.min_by_key(|&(gap, _)| Reverse(gap))?.1)
    }

    fn zone_step(&self) -> Option<Step> {
        let has_zones = self.nodes.iter().any(|node| node.zone.is_some());
        has_zones.then(|| self.best_move(|spread, _| spread > 0))?
    }

    fn replica_step(&self) -> Option<Step> {
        self.best_move(|spread, gap| spread >= 0 && gap > 1)
    }

    /// Finds a chain of handovers from a node to one that leads at least two shards fewer.
    fn leader_step(&self) -> Option<Step> {
        self.node_ids().find_map(|start| {
            let most = self.led_by(start).checked_sub(2)?;
            let (mut chains, mut queue) =
                (BTreeMap::from([(start, vec![])]), VecDeque::from([start]));
            while let Some(node) = queue.pop_front() {
                if self.led_by(node) <= most {
                    return chains.remove(&node).map(Step::Leaders);
                }
                let led = self.shard_ids().filter(|&shard| self.holders(shard)[0] == node);
                for (shard, heir) in
                    led.flat_map(|it| self.holders(it).into_iter().map(move |to| (it, to)))
                {
                    if !chains.contains_key(&heir) {
                        chains.insert(heir, [&[(shard, heir)], &chains[&node][..]].concat());
                        queue.push_back(heir);
                    }
                }
            }
            None
        })
    }

    /// Each step leaves one of its two shards with its final share.
    fn slot_step(&self) -> Option<Step> {
        let mut shards: Vec<ShardId> = self.shard_ids().collect();
        shards.sort_by_key(|&shard| Reverse(self.placement.slot_count(shard)));
        let slots = usize::from(SLOT_COUNT);
        let (share, spare) = (slots / shards.len(), slots % shards.len());
        let surpluses = shards.iter().enumerate().map(|(nth, &shard)| {
            let due = share + usize::from(nth < spare);
            (self.placement.slot_count(shard) as isize - due as isize, shard)
        });
        let ((surplus, from), (deficit, to)) = (surpluses.clone().max()?, surpluses.min()?);
        (surplus > 0).then_some(Step::Slots { from, to, count: surplus.min(-deficit) as usize })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::prelude::*;

    use super::*;
    use crate::layout::{Applicant, Identity, Topology};

    fn spread(counts: impl Iterator<Item = usize> + Clone) -> usize {
        counts.clone().max().unwrap() - counts.min().unwrap()
    }

    /// A lone node that has been joined and given shards at random, with `zones` zones or none.
    fn grown(rng: &mut StdRng, zones: u32) -> Layout {
        let mut layout = Topology::single(vec!["n:0".into()], None).lay_out().unwrap();
        let zone = |node: u32| node.checked_rem(zones).map(|zone| format!("z{zone}"));
        layout.nodes[0].zone = zone(0);
        for _ in 0..rng.random_range(1..30) {
            let (node, shard) = (layout.nodes.len() as u32, ShardId(layout.shards.len() as u16));
            let (identity, addr) = (Identity(node.into()), format!("n:{node}"));
            let applicant = Applicant {
                identity,
                addr,
                cluster: None,
                zone: zone(node),
                reached: "n:0".into(),
            };
            match rng.random() {
                true => layout.admit(&applicant, NodeId(0)).unwrap(),
                false => layout.add_shard(shard, 0, &BTreeSet::new()).unwrap(),
            }
        }
        layout
    }

    #[test]
    fn a_plan_evens_out_replicas_leaders_and_slots() {
        for seed in 0..40 {
            let before = grown(&mut StdRng::seed_from_u64(seed), 0);
            let (steps, layout) = before.plan();
            let nodes = || layout.members(0);
            assert!(spread(nodes().map(|node| layout.load(node))) <= 1);
            assert!(spread(nodes().map(|node| layout.led_by(node))) <= 1, "{layout:?}");
            let counts: Vec<_> =
                layout.shard_ids().map(|it| layout.placement.slot_count(it)).collect();
            assert!(spread(counts.into_iter()) <= 1);
            let moves = steps.iter().filter(|step| matches!(step, Step::Slots { .. }));
            assert_eq!(moves.count(), layout.shards.len() - 1);
        }
    }

    #[test]
    fn replicas_spread_over_as_many_zones_as_there_are() {
        for (seed, zones) in (0..10).flat_map(|seed| (1..5).map(move |zones| (seed, zones))) {
            let layout = grown(&mut StdRng::seed_from_u64(seed), zones).plan().1;
            for shard in layout.shard_ids() {
                let holders = layout.holders(shard);
                let used: BTreeSet<_> = holders.iter().map(|node| node.0 % zones).collect();
                assert_eq!(holders.len(), layout.nodes.len().min(3));
                assert_eq!(used.len(), holders.len().min(zones as usize));
            }
        }
    }

    #[test]
    fn a_node_that_is_down_gets_a_replica_only_later_and_no_shard_is_founded_weak() {
        let nodes = (0..4).map(|node| format!("n:{node}")).collect();
        let mut layout = Topology::single(nodes, Some(1)).lay_out().unwrap();
        let down = BTreeSet::from([NodeId(3)]);
        let refusal = layout.clone().add_shard(ShardId(1), 0, &[NodeId(2), NodeId(3)].into());
        assert!(refusal.unwrap_err().contains("needs 3 nodes that answer"));
        layout.remove(NodeId(2), &down).unwrap();
        assert_eq!(layout.shards[0].replicas.len(), 2);
        assert_eq!(layout.plan().0, [Step::Refill { shard: ShardId(0), to: NodeId(3) }]);
    }

    #[test]
    fn a_removal_that_would_lose_a_quorum_is_refused() {
        let three =
            || Topology::single(["n:0", "n:1", "n:2"].map(Into::into).into(), None).lay_out();
        let down = BTreeSet::from([NodeId(2)]);
        let refusal = three().unwrap().remove(NodeId(0), &down).unwrap_err();
        assert!(refusal.contains("would have no quorum, as there is no answer from n:2"));
        let mut layout = three().unwrap();
        layout.remove(NodeId(2), &down).unwrap();
        layout.remove(NodeId(1), &down).unwrap();
        assert!(layout.remove(NodeId(0), &down).unwrap_err().contains("the last node"));
    }
}
