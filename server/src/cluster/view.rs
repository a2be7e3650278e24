//! Reads at a chosen consistency. A view is made after its reads have arrived, and passes the
//! barrier at most once for each shard that they touch.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use roostdb_protocol::{Code, Error, command::Consistency};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Cluster, DEADLINE, ShardSet, calls::Call};
use crate::{
    codec,
    layout::{NodeId, ShardId},
    peer::Lane,
    raft::{Mark, Replica},
    store::{
        FeedBatch,
        query::{AnyQuery, FeedFrom, Query},
    },
};

/// How long a replica may take to reach a mark before the read goes to another.
const CATCH_UP: Duration = Duration::from_millis(100);
const FEED_POLL: Duration = Duration::from_secs(1);

pub struct View<'c> {
    pub cluster: &'c Cluster,
    pub consistency: Consistency,
    /// Every shard can be read here as it is.
    settled: bool,
    standings: Mutex<BTreeMap<ShardId, Standing>>,
}

#[derive(Clone, Copy)]
struct Standing {
    mark: Mark,
    /// This node's replica has reached the mark.
    here: bool,
}

impl Cluster {
    pub fn view(&self, consistency: Consistency) -> View<'_> {
        let leads = |replica: &Replica| replica.witness().mark.is_some();
        if self.layout.is_lone()
            && !self.self_sufficient.load(Relaxed)
            && self.replicas().all(leads)
        {
            self.self_sufficient.store(true, Relaxed);
        }
        let settled = self.self_sufficient.load(Relaxed);
        View { cluster: self, consistency, settled, standings: Mutex::default() }
    }

    /// Waits a while for the events of a shard that has no replica here.
    pub async fn poll_feed(
        &self,
        shard: ShardId,
        attempt: usize,
        query: FeedFrom,
    ) -> Option<FeedBatch> {
        let mark = Mark { index: 0, feed: query.position + 1 };
        let call = Call::Read { wait: FEED_POLL, queries: vec![(shard, mark, query.for_peer())] };
        let answers =
            self.call::<Vec<Option<Bytes>>>(self.nth_choice(shard, attempt), Lane::Bulk, call);
        match answers.await {
            Ok(mut answers) => codec::decode(&answers.pop()??).ok(),
            Err(_) => {
                tokio::time::sleep(CATCH_UP).await;
                None
            }
        }
    }

    /// The peers that have a shard, from its leader on, round and round.
    fn nth_choice(&self, shard: ShardId, attempt: usize) -> NodeId {
        let (replicas, leader) = (self.layout.replicas(shard), self.leader(shard));
        let first = replicas.iter().position(|&node| Some(node) == leader).unwrap_or(0);
        let mut peers =
            replicas.iter().cycle().skip(first).filter(|&&n| n != self.me || replicas.len() == 1);
        *peers.nth(attempt % (2 * replicas.len())).expect("a shard has replicas")
    }
}

impl<'c> View<'c> {
    /// Tries once to make these shards readable. Those that it cannot are left to [`Self::need`].
    pub async fn prepare(&self, shards: impl FnOnce() -> ShardSet) {
        if self.settled {
            return;
        }
        let unsure: ShardSet =
            shards().iter().filter(|&shard| self.standing(shard).is_none()).collect();
        if unsure.is_empty() {
            return;
        }
        let cluster = self.cluster;
        let confirmed = match self.consistency {
            Consistency::Strong => Some(cluster.barrier(unsure.clone()).await),
            Consistency::Stale => None,
        };
        let mut catch_up = None;
        for shard in unsure.iter() {
            let mark = match confirmed.as_ref().map(|confirmed| confirmed.get(&shard)) {
                Some(Some(&(_, mark))) => mark,
                Some(None) => {
                    cluster.suspect();
                    continue;
                }
                None => Mark::default(),
            };
            let here = match cluster.replica(shard) {
                Some(replica) if replica.progress().has_reached(mark) => true,
                Some(replica) => {
                    let until = *catch_up.get_or_insert_with(|| Instant::now() + CATCH_UP);
                    timeout_at(until, replica.reach(mark)).await.is_ok()
                }
                None => false,
            };
            self.standings.lock().insert(shard, Standing { mark, here });
        }
    }

    #[inline]
    pub async fn need(&self, shards: &ShardSet) -> Result<(), Error> {
        let unsure = || shards.iter().find(|&shard| self.standing(shard).is_none());
        if self.settled || unsure().is_none() {
            return Ok(());
        }
        let started = Instant::now();
        let patience: Vec<_> = shards.iter().map(|shard| self.cluster.patience(shard)).collect();
        loop {
            self.prepare(|| shards.clone()).await;
            let Some(shard) = unsure() else { return Ok(()) };
            if Instant::now() >= patience[shards.rank(shard)].min(started + DEADLINE) {
                return Err(self.cluster.give_up(shard, Code::TryAgain));
            }
            self.cluster.pause(shard).await;
        }
    }

    fn standing(&self, shard: ShardId) -> Option<Standing> {
        self.standings.lock().get(&shard).copied()
    }

    /// This node's replica, if it is ready to be read in this view.
    #[inline]
    pub fn here(&self, shard: ShardId) -> Option<&'c Replica> {
        let is_ready = self.settled || self.standing(shard).is_some_and(|standing| standing.here);
        self.cluster.replica(shard).filter(|_| is_ready)
    }

    /// How far a friend list must have followed a shard's feed to serve this view.
    pub fn feed_mark(&self, shard: ShardId) -> Option<u64> {
        if self.settled || self.consistency == Consistency::Stale {
            return Some(self.cluster.replica(shard).map_or(0, Replica::feed_end));
        }
        self.standing(shard).map(|standing| standing.mark.feed)
    }

    #[inline]
    pub async fn ask<Q: Query>(&self, shard: ShardId, query: Q) -> Result<Q::Answer, Error> {
        if let Some(replica) = self.here(shard) {
            return replica.query(query.steps()).await;
        }
        let mut answers = Box::pin(self.ask_each(vec![(shard, query)], None)).await?;
        Ok(answers.swap_remove(0))
    }

    /// Gives the answers in the order of the queries, with one request to each node. With `feeds`,
    /// it reads each shard at or past that position, and tries each replica only once.
    pub async fn ask_each<Q: Query>(
        &self,
        queries: Vec<(ShardId, Q)>,
        feeds: Option<&[u64]>,
    ) -> Result<Vec<Q::Answer>, Error> {
        self.need(&queries.iter().map(|&(shard, _)| shard).collect()).await?;
        let mut answers = Vec::with_capacity(queries.len());
        for (shard, query) in &queries {
            answers.push(match self.here(*shard) {
                Some(replica) => Some(replica.query(query.steps()).await?),
                None => None,
            });
        }
        let mut patience = BTreeMap::new();
        for attempt in 0.. {
            let mut asks = BTreeMap::<NodeId, Vec<usize>>::new();
            for (nth, &(shard, _)) in queries.iter().enumerate() {
                if answers[nth].is_some() {
                    continue;
                }
                let until = *patience.entry(shard).or_insert_with(|| self.cluster.patience(shard));
                if attempt > 0 && attempt % self.cluster.layout.replicas(shard).len() == 0 {
                    if feeds.is_some() || Instant::now() >= until {
                        return Err(self.cluster.give_up(shard, Code::TryAgain));
                    }
                    if asks.is_empty() {
                        self.cluster.pause(shard).await;
                    }
                }
                asks.entry(self.cluster.nth_choice(shard, attempt)).or_default().push(nth);
            }
            if asks.is_empty() {
                break;
            }
            let mut calls = Vec::new();
            for (&node, which) in &asks {
                let marked = which.iter().map(|&nth| {
                    let (shard, query) = &queries[nth];
                    let mark =
                        self.standing(*shard).map(|standing| standing.mark).unwrap_or_default();
                    let feed = mark.feed.max(feeds.map_or(0, |feeds| feeds[shard.index()]));
                    (*shard, Mark { feed, ..mark }, query.for_peer())
                });
                calls.push(self.ask_node(node, marked.collect()));
            }
            let replies = join_all(calls).await;
            for (which, reply) in asks.values().zip(replies) {
                for (&nth, bytes) in which.iter().zip(reply) {
                    answers[nth] = bytes.and_then(|bytes| codec::decode(&bytes).ok());
                }
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }

    async fn ask_node(
        &self,
        node: NodeId,
        queries: Vec<(ShardId, Mark, AnyQuery<'_>)>,
    ) -> Vec<Option<Bytes>> {
        if node == self.cluster.me {
            return self.cluster.read_here(CATCH_UP, queries).await;
        }
        let call = self.cluster.call(node, Lane::Bulk, Call::Read { wait: CATCH_UP, queries });
        timeout(DEADLINE / 2, call).await.ok().and_then(Result::ok).unwrap_or_default()
    }
}
