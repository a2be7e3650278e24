//! Which nodes serve which slots.
//!
//! The map only saves a hop. Any node answers anything, so a stale map is slow but never wrong.

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use roostdb_protocol::{Slot, resp::Value, slot::SLOT_COUNT};

use crate::{Decoder, FromReply, Result, node::Node, reply::expected};

/// One shard, as a node describes it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShardInfo {
    /// Unique in the deployment.
    pub shard: u16,
    pub cluster: String,
    pub slots: Vec<RangeInclusive<u16>>,
    pub leader: Option<String>,
    pub replicas: Vec<String>,
}

impl ShardInfo {
    pub(crate) fn addrs(&self) -> impl Iterator<Item = &String> {
        self.leader.iter().chain(&self.replicas)
    }

    fn from_value(value: &Value<'_>) -> Option<Self> {
        let string = |value: &Value<'_>| value.as_str().map(str::to_owned);
        let number = |value: &Value<'_>| u16::try_from(value.as_integer()?).ok();
        let range = |ends: &[Value<'_>]| {
            let (first, last) = (number(ends.first()?)?, number(ends.get(1)?)?);
            (first <= last && last < SLOT_COUNT).then_some(first..=last)
        };
        Some(Self {
            shard: number(value.get("shard")?)?,
            cluster: string(value.get("cluster")?)?,
            slots: value.get("slots")?.as_array()?.chunks(2).map(range).collect::<Option<_>>()?,
            leader: string(value.get("leader")?),
            replicas: value.get("replicas")?.as_array()?.iter().filter_map(string).collect(),
        })
    }
}

impl FromReply for ShardInfo {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        Self::from_value(&decoder.value()?).ok_or_else(|| expected("a shard"))
    }
}

/// Which of a shard's nodes a call would like.
#[derive(Debug, Clone, Copy)]
pub enum Choice {
    /// The leader, and if it is down the replica whose turn it is.
    Leader {
        turn: usize,
    },
    Replica {
        turn: usize,
    },
}

pub struct Map {
    /// Never empty, and in the order of their addresses.
    pub nodes: Vec<Arc<Node>>,
    pub shards: Vec<Shard>,
    /// Each cluster's nodes, by the cluster's name.
    pub clusters: BTreeMap<String, Vec<Arc<Node>>>,
    /// The first slot of each cluster, lowest first. Its shard hands out IDs.
    allocators: Vec<Slot>,
    /// Each range of slots and its place in `shards`, lowest first.
    owners: Vec<(RangeInclusive<u16>, usize)>,
}

pub struct Shard {
    pub info: ShardInfo,
    leader: Option<Arc<Node>>,
    replicas: Vec<Arc<Node>>,
}

impl Map {
    /// Sends everything to one node.
    pub fn lone(node: Arc<Node>) -> Self {
        let (shards, clusters, allocators, owners) = Default::default();
        Self { nodes: vec![node], shards, clusters, allocators, owners }
    }

    /// `infos` must name a node, and `node` is asked once for each.
    pub fn new(infos: Vec<ShardInfo>, node: impl Fn(&str) -> Arc<Node>) -> Self {
        let mut nodes: BTreeMap<String, Arc<Node>> = BTreeMap::new();
        let mut clusters: BTreeMap<String, Vec<Arc<Node>>> = BTreeMap::new();
        let (mut shards, mut owners) = (Vec::new(), Vec::new());
        for info in infos {
            let members = clusters.entry(info.cluster.clone()).or_default();
            let mut find = |addr: &String| {
                let found = nodes.entry(addr.clone()).or_insert_with(|| node(addr));
                if !members.iter().any(|member| Arc::ptr_eq(member, found)) {
                    members.push(Arc::clone(found));
                }
                Arc::clone(found)
            };
            let replicas = info.replicas.iter().map(&mut find).collect();
            let leader = info.leader.as_ref().map(find);
            owners.extend(info.slots.iter().map(|slots| (slots.clone(), shards.len())));
            shards.push(Shard { info, leader, replicas });
        }
        owners.sort_by_key(|(slots, _)| *slots.start());
        let mut firsts: BTreeMap<&str, Slot> = BTreeMap::new();
        for (slots, shard) in &owners {
            firsts.entry(&shards[*shard].info.cluster).or_insert(Slot(*slots.start()));
        }
        let mut allocators: Vec<Slot> = firsts.into_values().collect();
        allocators.sort();
        Self { nodes: nodes.into_values().collect(), shards, clusters, allocators, owners }
    }

    /// The place in `shards` of a slot's owner.
    pub fn owner(&self, Slot(slot): Slot) -> Option<usize> {
        let after = self.owners.partition_point(|(slots, _)| *slots.start() <= slot);
        let (slots, shard) = &self.owners[after.checked_sub(1)?];
        slots.contains(&slot).then_some(*shard)
    }

    /// Slot 0 at first, then the first slot of each other cluster in turn.
    pub fn allocator(&self, attempt: usize) -> Option<Slot> {
        self.allocators.get(attempt.checked_rem(self.allocators.len())?).copied()
    }

    pub fn is_leader(&self, node: &Node) -> bool {
        self.shards.iter().any(|shard| shard.info.leader.as_deref() == Some(node.addr()))
    }

    /// Falls back from the node asked for to a live replica, to any live node, to any node.
    pub fn pick(&self, slot: Option<Slot>, choice: Choice) -> &Arc<Node> {
        let (Choice::Leader { turn } | Choice::Replica { turn }) = choice;
        let up = |node: &&Arc<Node>| !node.is_down();
        let at_home = slot.and_then(|slot| self.owner(slot)).and_then(|shard| {
            let Shard { leader, replicas, .. } = &self.shards[shard];
            let leader = leader.as_ref().filter(|_| matches!(choice, Choice::Leader { .. }));
            leader.filter(up).or_else(|| in_turn(replicas, turn).find(up))
        });
        at_home
            .or_else(|| in_turn(&self.nodes, turn).find(up))
            .unwrap_or_else(|| &self.nodes[turn % self.nodes.len()])
    }
}

/// Every node once, from the one whose turn it is.
pub fn in_turn(nodes: &[Arc<Node>], turn: usize) -> impl Iterator<Item = &Arc<Node>> {
    let (passed, next) = nodes.split_at(turn % nodes.len().max(1));
    next.iter().chain(passed)
}
