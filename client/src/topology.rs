//! Keeps the map fresh. Nodes forward rather than redirect, so nothing tells a client that its map
//! is stale: it asks after errors, while a node is down or quiet, and every second while in use.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::future::{join_all, select_ok};
use parking_lot::RwLock;
use tokio::{
    sync::Notify,
    time::{self, Instant},
};

use crate::{
    Options, Result, ShardInfo,
    map::{Map, in_turn},
    node::{Lane, Node},
    task::Task,
};

const REFRESH_EVERY: Duration = Duration::from_secs(1);
/// How often nodes are looked over, and how long one may be quiet before it is probed.
const TICK: Duration = Duration::from_millis(250);
/// A storm of errors costs one refresh in this time.
const LEAST_GAP: Duration = Duration::from_millis(50);

pub struct Topology {
    options: Arc<Options>,
    seeds: Vec<Arc<Node>>,
    pub map: RwLock<Map>,
    used: AtomicBool,
    doubted: Notify,
}

/// A node, and the shards of every cluster as it sees them.
type Answer = (Arc<Node>, Vec<ShardInfo>);

impl Topology {
    /// Sends everything to the first seed until [`Self::discover`] is called.
    pub fn new(seeds: Vec<Arc<Node>>, options: Arc<Options>) -> Self {
        let map = RwLock::new(Map::lone(Arc::clone(&seeds[0])));
        Self { options, seeds, map, used: false.into(), doubted: Notify::new() }
    }

    pub async fn discover(&self) -> Result<()> {
        self.adopt(vec![self.ask_seeds().await?]);
        if self.map.read().clusters.len() > 1 {
            self.refresh(0).await;
        }
        Ok(())
    }

    pub fn note_use(&self) {
        // Reading first keeps the cache line shared between callers' cores.
        if !self.used.load(Ordering::Relaxed) {
            self.used.store(true, Ordering::Relaxed);
        }
    }

    pub fn doubt(&self) {
        self.doubted.notify_one();
    }

    /// Runs until it is dropped.
    pub async fn maintain(self: Arc<Self>) {
        let mut checks: BTreeMap<String, Task<()>> = BTreeMap::new();
        let (mut refreshed, mut turn) = (Instant::now(), 0);
        loop {
            let doubted = time::timeout(TICK, self.doubted.notified()).await.is_ok();
            let nodes = self.map.read().nodes.clone();
            let waiting = doubted || nodes.iter().any(|node| node.is_quiet(TICK));
            if !waiting && !self.used.load(Ordering::Relaxed) {
                continue;
            }
            checks.retain(|_, check| !check.0.is_finished());
            for node in nodes.into_iter().filter(|node| is_suspect(node)) {
                checks
                    .entry(node.addr().to_owned())
                    .or_insert_with(|| Task(tokio::spawn(Arc::clone(&self).check(node))));
            }
            if waiting || !checks.is_empty() || refreshed.elapsed() >= REFRESH_EVERY {
                self.used.store(false, Ordering::Relaxed);
                (refreshed, turn) = (Instant::now(), turn + 1);
                // A node that keeps this waiting is quiet by the next turn, and is passed over.
                let _ = time::timeout(self.patience(), self.refresh(turn)).await;
                time::sleep(LEAST_GAP).await;
            }
        }
    }

    /// How long a refresh may take: long enough for a far node's greeting only when every node is
    /// suspect and the seeds must be asked.
    fn patience(&self) -> Duration {
        let lost = self.map.read().nodes.iter().all(|node| is_suspect(node));
        if lost { self.options.connect_timeout.saturating_mul(2) } else { REFRESH_EVERY }
    }

    /// Tells a paused node from one that is waiting for a shard, and notices a node's return.
    async fn check(self: Arc<Self>, node: Arc<Node>) {
        let _ = node.probe().await;
        if node.is_down() && self.map.read().nodes.len() > 1 {
            node.abandon(&[Lane::StrongReads, Lane::StaleReads]);
            // Abandoning a write loses its outcome, which a slow leader would still give.
            if !self.map.read().is_leader(&node) {
                node.abandon(&[Lane::Writes]);
            }
        }
    }

    /// Asks a node of each cluster, a different one each turn: one that is cut off knows no news.
    async fn refresh(&self, turn: usize) {
        let informant = |nodes| in_turn(nodes, turn).find(|node| !is_suspect(node)).cloned();
        let clusters: Vec<Vec<Arc<Node>>> = self.map.read().clusters.values().cloned().collect();
        let asked = clusters.iter().filter_map(|nodes| informant(nodes)).map(ask);
        let mut answers: Vec<Answer> = join_all(asked).await.into_iter().flatten().collect();
        if answers.is_empty() {
            answers.extend(self.ask_seeds().await);
        }
        self.adopt(answers);
    }

    async fn ask_seeds(&self) -> Result<Answer> {
        let asked = self.seeds.iter().map(|seed| Box::pin(ask(Arc::clone(seed))));
        Ok(select_ok(asked).await?.0)
    }

    fn adopt(&self, answers: Vec<Answer>) {
        let Some((informant, _)) = answers.first() else { return };
        let mut map = self.map.write();
        let shards = merge(&answers, &map);
        let addrs: BTreeSet<&String> = shards.iter().flat_map(ShardInfo::addrs).collect();
        // A lone node may be behind a port mapping, where its own address is of no use.
        *map = if addrs.len() <= 1 {
            Map::lone(Arc::clone(informant))
        } else {
            Map::new(shards, |addr| {
                let known = map.nodes.iter().chain(&self.seeds).find(|node| node.addr() == addr);
                known.cloned().unwrap_or_else(|| Node::new(addr, &self.options))
            })
        };
    }
}

fn is_suspect(node: &Node) -> bool {
    node.is_down() || node.is_quiet(TICK)
}

async fn ask(node: Arc<Node>) -> Result<Answer> {
    let shards = node.probe().await?;
    Ok((node, shards))
}

/// Believes a node about its own cluster before any other, and keeps a shard's last known leader
/// until it hears of a new one.
fn merge(answers: &[Answer], known: &Map) -> Vec<ShardInfo> {
    let mut merged: BTreeMap<u16, ShardInfo> = BTreeMap::new();
    for (node, shards) in answers {
        let home = shards.iter().find(|shard| shard.addrs().any(|addr| addr == node.addr()));
        for shard in shards {
            let first_hand = home.is_some_and(|home| home.cluster == shard.cluster);
            if first_hand || !merged.contains_key(&shard.shard) {
                merged.insert(shard.shard, shard.clone());
            }
        }
    }
    for old in known.shards.iter().map(|shard| &shard.info) {
        if let Some(new) = merged.get_mut(&old.shard).filter(|new| new.leader.is_none()) {
            new.leader = old.leader.clone().filter(|leader| new.replicas.contains(leader));
        }
    }
    merged.into_values().collect()
}
