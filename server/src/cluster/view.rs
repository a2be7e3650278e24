//! Reads at a chosen consistency. A view is made after its reads have arrived, and passes the
//! barrier at most once for each shard that they touch.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use arc_swap::Guard;
use futures_util::future::join_all;
use parking_lot::Mutex;
use roostdb_protocol::{Code, Error, command::Consistency};
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Cluster, DEADLINE, Map, ShardSet,
    calls::{Call, Fetched},
};
use crate::{
    codec,
    layout::{Epoch, NodeId, Placement, ShardId},
    peer::Lane,
    raft::{Mark, Replica},
    store::{
        FeedBatch, Shard,
        query::{AnyQuery, FeedFrom, Query},
    },
};

/// How long a replica may take to reach a mark before the read goes to another.
const CATCH_UP: Duration = Duration::from_millis(100);
const FEED_POLL: Duration = Duration::from_secs(1);

pub struct View<'c> {
    pub cluster: &'c Cluster,
    pub map: Guard<Arc<Map>>,
    pub consistency: Consistency,
    /// Every shard can be read here as it is.
    settled: bool,
    standings: Mutex<BTreeMap<ShardId, Standing>>,
    /// A later tenure than the map's, which a barrier has shown.
    overtaken: Mutex<Option<Epoch>>,
}

#[derive(Clone, Copy)]
struct Standing {
    mark: Mark,
    /// This node's replica has reached the mark.
    here: bool,
}

impl Cluster {
    pub fn view(&self, consistency: Consistency) -> View<'_> {
        let (map, (standings, overtaken)) = (self.map(), Default::default());
        let settled = map.is_self_sufficient();
        View { cluster: self, map, consistency, settled, standings, overtaken }
    }

    /// Waits a while for the events of a shard that has no replica here.
    pub async fn poll_feed(
        &self,
        shard: ShardId,
        attempt: usize,
        query: FeedFrom,
    ) -> Option<FeedBatch> {
        let asked = Instant::now();
        let mark = Mark { feed: query.position + 1, ..Mark::default() };
        let call = Call::Read { wait: FEED_POLL, queries: vec![(shard, mark, query.for_peer())] };
        let answers = self.call::<Vec<Fetched>>(self.nth_choice(shard, attempt), Lane::Bulk, call);
        match answers.await {
            Ok(mut answers) => {
                let answer = answers.pop()?.and_then(|bytes| codec::decode(&bytes.ok()?).ok());
                // A node that has no such replica says so at once.
                if answer.is_none() {
                    tokio::time::sleep_until(asked + CATCH_UP).await;
                }
                answer
            }
            Err(_) => {
                tokio::time::sleep(CATCH_UP).await;
                None
            }
        }
    }

    /// The peers that have a shard, from its leader on, round and round.
    fn nth_choice(&self, shard: ShardId, attempt: usize) -> NodeId {
        let (replicas, leader) = (self.layout().holders(shard), self.leader(shard));
        let first = replicas.iter().position(|&node| Some(node) == leader).unwrap_or(0);
        let mut peers =
            replicas.iter().cycle().skip(first).filter(|&&n| n != self.me || replicas.len() == 1);
        *peers.nth(attempt % (2 * replicas.len())).expect("a shard has replicas")
    }
}

impl View<'_> {
    #[inline]
    pub fn placement(&self) -> &Placement {
        &self.map.placement
    }

    /// Fails unless a shard has the slots that this view expects. It is made under the read's lock.
    #[inline]
    pub fn check(&self, shard: ShardId, state: &Shard) -> Result<(), Error> {
        match state.tenure() {
            tenure if tenure == self.placement().tenure(shard) => Ok(()),
            tenure => Err(self.cluster.moved(tenure)),
        }
    }

    /// Whether the node has since learned that slots have moved.
    pub fn is_outdated(&self) -> bool {
        let now = self.cluster.map();
        !Arc::ptr_eq(&now, &self.map) && now.placement.epoch() > self.placement().epoch()
    }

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
            // A shard that has yet to take its new slots is behind. One that is ahead fails `need`.
            let tenure = self.placement().tenure(shard);
            if mark.tenure > tenure {
                self.overtaken.lock().replace(mark.tenure);
                continue;
            }
            let mark = Mark { tenure, ..mark };
            let here = match self.map.replica(shard) {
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
            if let Some(tenure) = *self.overtaken.lock() {
                return Err(self.cluster.moved(tenure));
            }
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
    pub fn here(&self, shard: ShardId) -> Option<&Replica> {
        let is_ready = self.settled || self.standing(shard).is_some_and(|standing| standing.here);
        self.map.replica(shard).filter(|_| is_ready)
    }

    /// How far a friend list must have followed a shard's feed to serve this view.
    pub fn feed_mark(&self, shard: ShardId) -> Option<u64> {
        if self.settled || self.consistency == Consistency::Stale {
            return Some(self.map.replica(shard).map_or(0, Replica::feed_end));
        }
        self.standing(shard).map(|standing| standing.mark.feed)
    }

    #[inline]
    pub async fn ask<Q: Query>(&self, shard: ShardId, query: Q) -> Result<Q::Answer, Error> {
        if let Some(replica) = self.here(shard) {
            return self.run(replica, &query).await;
        }
        let mut answers = Box::pin(self.ask_each(vec![(shard, query)], None)).await?;
        Ok(answers.swap_remove(0))
    }

    #[inline]
    async fn run<Q: Query>(&self, replica: &Replica, query: &Q) -> Result<Q::Answer, Error> {
        let tenure = self.placement().tenure(replica.id());
        replica.query(Some(tenure), query.steps()).await?.map_err(|it| self.cluster.moved(it))
    }

    /// Gives the answers in the order of the queries, with one request to each node. With `feeds`,
    /// it reads each shard at or past that position, and tries each replica only once.
    pub async fn ask_each<Q: Query>(
        &self,
        queries: Vec<(ShardId, Q)>,
        feeds: Option<&[u64]>,
    ) -> Result<Vec<Q::Answer>, Error> {
        self.need(&queries.iter().map(|&(shard, _)| shard).collect()).await?;
        let fed = |shard: ShardId| feeds.and_then(|it| it.get(shard.index()).copied()).unwrap_or(0);
        let mut answers = Vec::with_capacity(queries.len());
        for (shard, query) in &queries {
            // The feed may have come from a peer, before this node had the shard.
            let has_fed = |replica: &&Replica| replica.feed_end() >= fed(*shard);
            answers.push(match self.here(*shard).filter(has_fed) {
                Some(replica) => Some(self.run(replica, query).await?),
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
                if attempt > 0 && attempt % self.cluster.layout().holders(shard).len() == 0 {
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
                    let feed = mark.feed.max(fed(*shard));
                    let tenure = self.placement().tenure(*shard);
                    (*shard, Mark { feed, tenure, ..mark }, query.for_peer())
                });
                calls.push(self.ask_node(node, marked.collect()));
            }
            let replies = join_all(calls).await;
            for (which, reply) in asks.values().zip(replies) {
                for (&nth, bytes) in which.iter().zip(reply) {
                    let bytes = bytes.transpose().map_err(|tenure| self.cluster.moved(tenure))?;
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
    ) -> Vec<Fetched> {
        if node == self.cluster.me {
            return self.cluster.read_here(CATCH_UP, queries).await;
        }
        let call = self.cluster.call(node, Lane::Bulk, Call::Read { wait: CATCH_UP, queries });
        timeout(DEADLINE / 2, call).await.ok().and_then(Result::ok).unwrap_or_default()
    }
}
