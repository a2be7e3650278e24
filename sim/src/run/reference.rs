//! The published pipeline.
//!
//! A post is queued and acknowledged. A mover stores it, adds it to the user stream and queues a
//! pair for each follower; updaters insert the pairs. A page takes its list, fetches 20 tweets and
//! prefetches 40. The publication gives no costs, so each step is charged what Redis takes for it.

use anyhow::{Result, ensure};
use rand::Rng;
use rand::rngs::SmallRng;

use super::arrivals::Offered;
use super::fleet::Fleet;
use super::pipeline::{Group, Next, Pipeline, Post, wait_for};
use super::station::{Flow, JobSizes, Station, batched_wait};
use crate::inputs::Inputs;
use crate::model::{PAGE, Profile};
use crate::size::Pools;
use crate::units::DAY;

// CPU seconds of Redis 8.8 on a 2-core EPYC virtual machine.
const LONE_COMMAND: f64 = 8.9e-6;
const PIPELINED_COMMAND: f64 = 1.5e-6;
const SYNCED_WRITE: f64 = 4.1e-6;
const LIST_READ: f64 = 11e-6;
const LIST_INSERT: f64 = 3e-6;
const LOAD_SECONDS_PER_GB: f64 = 3.1;

const PREFETCHED: f64 = 40.0;
/// A mover queues the pairs of a large post in this many lots at most.
const LOTS: f64 = 16.0;
const SMALLEST_LOT: f64 = 100_000.0;
/// A larger fleet would take too long.
const MAX_SERVERS: u64 = 20_000;

// The pools' places in `Pools::into_parts`.
const TWEET_STORE: usize = 0;
const FRIEND_STREAMS: usize = 1;
const POST_QUEUE: usize = 4;
const FAN_OUT_QUEUE: usize = 5;

pub enum Step {
    Queue(Post),
    Move(Post),
    /// The pairs of a post leave the mover in equal lots.
    Insert {
        lot: Post,
        lots_left: u32,
    },
    List,
    Fetch,
}

pub struct Reference<'a> {
    inputs: &'a Inputs,
    fleet: Fleet,
    commit_time: f64,
    posts: f64,
    movers: Group,
    updaters: Group,
    lists: Group,
    store: Group,
    slowest_updater: usize,
}

impl<'a> Reference<'a> {
    pub fn new(inputs: &'a Inputs, profile: &Profile) -> Result<Self> {
        let servers = Pools::new(inputs).into_parts().map(|part| part.machines.servers);
        let total = servers.into_iter().fold(0, u64::saturating_add);
        ensure!(
            total <= MAX_SERVERS,
            "the reference design needs {total} servers, and at most {MAX_SERVERS} are simulated"
        );
        let pools = servers.map(|servers| (servers as usize, servers as usize));
        let queue = |name, items, pool: usize, work_per_item: f64, a_day: f64| {
            let count = pools[pool].0 * inputs.queue_workers as usize;
            let station =
                Station::new(1.0, a_day * work_per_item / count as f64, JobSizes::Exponential);
            Group { work_per_item, ..Group::new(name, items, count, station) }
        };
        let served = |name, items, pool: usize, work_per_item: f64| {
            let cores = inputs.server_cores;
            let station = Station::new(cores, cores * inputs.timeout, JobSizes::Exponential);
            Group { work_per_item, ..Group::new(name, items, pools[pool].0, station) }
        };
        let posts = DAY * inputs.average_rate;
        Ok(Self {
            inputs,
            fleet: Fleet::new(&pools, inputs.replicas as usize, inputs, profile.failover_seconds),
            commit_time: profile.sync_seconds + 2.0 * inputs.network_hop,
            posts: 0.0,
            movers: queue("Post queue", "posts", POST_QUEUE, move_work(inputs.following), posts),
            updaters: queue(
                "Fan-out queue",
                "pairs",
                FAN_OUT_QUEUE,
                LIST_INSERT,
                posts * inputs.following.max(1.0),
            ),
            lists: served("Friend streams", "pages", FRIEND_STREAMS, LIST_READ),
            store: served("Tweet store", "pages", TWEET_STORE, fetch_work()),
            slowest_updater: 0,
        })
    }

    /// When the shard that a station of a pool serves next has a leader.
    fn ready_at(&self, pool: usize, station: usize) -> f64 {
        let shards = &self.fleet.clusters[pool];
        self.fleet.shards[shards.start + station % shards.len()].writable_at
    }

    /// Reads one random server of a pool.
    fn read(&mut self, pool: usize, work: f64, now: f64, rng: &mut SmallRng) -> Option<f64> {
        let server = rng.random_range(0..self.fleet.clusters[pool].len());
        wait_for(self.ready_at(pool, server), now, self.inputs.timeout)?;
        let group = if pool == TWEET_STORE { &mut self.store } else { &mut self.lists };
        Some(group.stations[server].visit(now, rng)? + work + 2.0 * self.inputs.network_hop)
    }
}

fn move_work(followers: f64) -> f64 {
    2.0 * SYNCED_WRITE + LONE_COMMAND + followers * PIPELINED_COMMAND
}

fn fetch_work() -> f64 {
    PAGE * LONE_COMMAND + PREFETCHED * PIPELINED_COMMAND
}

impl Pipeline for Reference<'_> {
    type Step = Step;

    fn fleet(&mut self) -> &mut Fleet {
        &mut self.fleet
    }

    fn load_time(&self) -> f64 {
        let store = Pools::new(self.inputs).tweet_store;
        store.bytes as f64 / store.machines.servers as f64 / 1e9 * LOAD_SECONDS_PER_GB
    }

    fn flow(&mut self, now: f64, offered: Offered, audience: f64) {
        self.posts = offered.posts;
        let per_post = move_work(audience);
        for pool in [POST_QUEUE, FAN_OUT_QUEUE, FRIEND_STREAMS, TWEET_STORE] {
            let moved =
                self.movers.stations.iter().map(Station::throughput).sum::<f64>() / per_post;
            let ready: Vec<f64> = (0..self.fleet.clusters[pool].len())
                .map(|server| self.ready_at(pool, server))
                .collect();
            let (group, jobs, work) = match pool {
                POST_QUEUE => (&mut self.movers, offered.posts, offered.posts * per_post),
                FAN_OUT_QUEUE => {
                    (&mut self.updaters, moved * audience, moved * audience * LIST_INSERT)
                }
                FRIEND_STREAMS => (&mut self.lists, offered.pages, offered.pages * LIST_READ),
                _ => (&mut self.store, offered.pages * PAGE, offered.pages * fetch_work()),
            };
            let count = group.stations.len() as f64;
            for (station, &ready_at) in group.stations.iter_mut().zip(ready.iter().cycle()) {
                // Clients give up on a long outage; pairs wait for as long as it takes.
                let is_fed =
                    pool == FAN_OUT_QUEUE || wait_for(ready_at, now, self.inputs.timeout).is_some();
                let part = if is_fed { 1.0 / count } else { 0.0 };
                station.set_flow(
                    now,
                    Flow { jobs_per_second: jobs * part, work_per_second: work * part },
                );
                station.pause(now, ready_at);
            }
        }
        self.slowest_updater = self.updaters.slowest();
    }

    fn post(&mut self, post: Post, _: &mut SmallRng) -> Step {
        Step::Queue(post)
    }

    fn page(&mut self, _: &mut SmallRng) -> Step {
        Step::List
    }

    fn advance(&mut self, step: Step, now: f64, rng: &mut SmallRng) -> Option<Next<Step>> {
        let hop = self.inputs.network_hop;
        Some(match step {
            Step::Queue(post) => {
                let servers = self.fleet.clusters[POST_QUEUE].len();
                let ready_at = self.ready_at(POST_QUEUE, rng.random_range(0..servers));
                let commit = batched_wait(self.commit_time, self.posts / servers as f64, rng);
                let election = wait_for(ready_at, now, self.inputs.timeout)?;
                Next::Acknowledged(election + commit + 2.0 * hop, Step::Move(post))
            }
            Step::Move(post) => {
                let mover = rng.random_range(0..self.movers.stations.len());
                let moved = post.through(
                    &mut self.movers.stations[mover],
                    now,
                    move_work(post.followers),
                    rng,
                )?;
                let shard = rng.random_range(self.fleet.clusters[TWEET_STORE].clone());
                let election = (self.fleet.shards[shard].writable_at - now).max(0.0);
                let lots = (post.followers / SMALLEST_LOT).ceil().clamp(1.0, LOTS);
                let lot = Post { followers: post.followers / lots, ..post };
                let later_lots = (post.followers - lot.followers) * PIPELINED_COMMAND;
                let stored = election + 2.0 * (self.commit_time + 2.0 * hop);
                Next::Step(
                    moved - later_lots + stored,
                    Step::Insert { lot, lots_left: lots as u32 - 1 },
                )
            }
            Step::Insert { lot, lots_left } => {
                let count = self.updaters.stations.len();
                let work = lot.followers * LIST_INSERT / count as f64;
                let reached: Vec<usize> = match lot.is_large {
                    true => (0..count).collect(),
                    false => vec![rng.random_range(0..count), self.slowest_updater],
                };
                let mut slowest: f64 = 0.0;
                for updater in reached {
                    slowest = slowest.max(lot.through(
                        &mut self.updaters.stations[updater],
                        now,
                        work,
                        rng,
                    )?);
                }
                match lots_left.checked_sub(1) {
                    Some(lots_left) => Next::Step(
                        lot.followers * PIPELINED_COMMAND,
                        Step::Insert { lot, lots_left },
                    ),
                    None => Next::Done(2.0 * (self.commit_time + hop) + slowest),
                }
            }
            Step::List => Next::Step(self.read(FRIEND_STREAMS, LIST_READ, now, rng)?, Step::Fetch),
            Step::Fetch => {
                let mut slowest: f64 = 0.0;
                for _ in 0..PAGE as usize {
                    slowest = slowest.max(self.read(TWEET_STORE, LONE_COMMAND, now, rng)?);
                }
                Next::Done(slowest)
            }
        })
    }

    fn groups(&mut self) -> Vec<&mut Group> {
        vec![&mut self.movers, &mut self.updaters, &mut self.lists, &mut self.store]
    }

    fn warmth(&self) -> f64 {
        1.0
    }
}
