//! roostdb's pipeline.
//!
//! A post commits on its author's shard, is moved to its own and commits there, and is then
//! acknowledged; every node's updater hears of it and pushes it to the warm readers. A page waits
//! for a barrier, reads a list or merges user streams, and fetches its tweets from their shards.

use rand::Rng;
use rand::rngs::SmallRng;

use super::arrivals::Offered;
use super::fleet::{Fleet, Shard};
use super::pipeline::{Group, Next, Pipeline, Post, wait_for};
use super::station::{Flow, JobSizes, Station, batched_wait};
use crate::model::{Model, PAGE, Profile, Share, Task, Traffic};
use crate::solve::threshold;

/// A step that asks many nodes visits this many at random, and the slowest.
const SAMPLED_NODES: usize = 12;
/// A read merges if the updater is further behind than this.
const UPDATER_PATIENCE: f64 = 0.003;
/// The events that a shard's feed keeps for an updater that lags.
const FEED_EVENTS: f64 = 131_072.0;
/// Near this utilisation batches start to grow, which lowers the cost of a request.
const BATCHING_LOAD: f64 = 0.9;

pub enum Step {
    Commit { post: Post, shard: usize, is_moved: bool },
    Feed(Post),
    Barrier { shard: usize },
    List { shard: usize },
    Fetch { node: usize },
}

pub struct Roostdb<'a> {
    model: &'a Model,
    profile: &'a Profile,
    fleet: Fleet,
    cpu: Group,
    writers: Group,
    updaters: Group,
    network: Group,
    disks: Group,
    shares: Vec<Share>,
    traffic: Traffic,
    flowed_at: f64,
    /// Requests that wait for an election, and how fast they gather.
    held: f64,
    holding: f64,
    slowest_cpu: usize,
    slowest_updater: usize,
    /// When every shard can next be read.
    all_ready_at: f64,
}

impl<'a> Roostdb<'a> {
    pub fn new(model: &'a Model, profile: &'a Profile) -> Self {
        let (inputs, layout) = (&model.inputs, &model.layout);
        let clusters = vec![layout.cluster(); layout.clusters];
        let mut fleet = Fleet::new(&clusters, layout.replicas, inputs, profile.failover_seconds);
        fleet.shards.iter_mut().for_each(|shard| shard.warmth = model.steady_warmth());
        let group = |name, items, speed: f64, sizes| {
            Group::new(
                name,
                items,
                layout.nodes,
                Station::new(speed, speed * inputs.timeout, sizes),
            )
        };
        let per_event = profile.price(Task::FeedEvent)
            + profile.price(Task::Push) * inputs.following / layout.nodes as f64;
        let feed = (FEED_EVENTS * layout.shards as f64 * per_event).max(inputs.timeout);
        let updater = Station::new(1.0, feed, JobSizes::Exponential);
        Self {
            model,
            profile,
            fleet,
            cpu: group("CPU", "requests", inputs.server_cores, JobSizes::Exponential),
            writers: group("Post queue", "posts", model.writer_cores(), JobSizes::Exponential),
            updaters: Group::new("Updater", "pushes", layout.nodes, updater),
            network: group("Network", "requests", inputs.server_network, JobSizes::Equal),
            disks: group("Disk", "posts", inputs.disk_bandwidth, JobSizes::Equal),
            shares: Vec::new(),
            traffic: Traffic::default(),
            flowed_at: 0.0,
            held: 0.0,
            holding: 0.0,
            slowest_cpu: 0,
            slowest_updater: 0,
            all_ready_at: 0.0,
        }
    }

    fn ready_at(&self, shard: &Shard) -> f64 {
        if self.model.needs_barrier() { shard.writable_at } else { shard.readable_at }
    }

    fn warm_up(&mut self, elapsed: f64) {
        let unread = (-self.traffic.friend_pages * elapsed / self.model.inputs.users).exp();
        let steady = self.model.steady_warmth();
        for shard in
            self.fleet.shards.iter_mut().filter(|shard| shard.readable_at <= self.flowed_at)
        {
            shard.warmth = steady.min(1.0 - (1.0 - shard.warmth) * unread);
        }
    }

    fn share_out(&mut self, now: f64) {
        let (nodes, layout) = (self.fleet.nodes(), &self.model.layout);
        self.shares = vec![Share::default(); nodes];
        for shard in &self.fleet.shards {
            self.shares[shard.leader].leader += 1.0 / layout.shards as f64;
            for &node in &shard.replicas {
                self.shares[node].replica += 1.0 / (layout.shards * layout.replicas) as f64;
            }
        }
        for (node, share) in self.shares.iter_mut().enumerate() {
            share.everyone = 1.0 / nodes as f64;
            if !self.fleet.is_up(node, now) {
                *share = Share::default();
            }
        }
    }

    /// The requests that need no shard that is down at `then`.
    fn admitted(&self, offered: Offered, then: f64) -> Traffic {
        let shards = &self.fleet.shards;
        let share = |up: usize| up as f64 / shards.len() as f64;
        let writable = share(shards.iter().filter(|shard| shard.writable_at <= then).count());
        let readable = share(shards.iter().filter(|shard| self.ready_at(shard) <= then).count());
        let (posts, pages) =
            (offered.posts * writable.powi(2), offered.pages * readable.powf(PAGE + 1.0));
        let mut traffic = Traffic::new(&self.model.inputs, posts, pages, self.warmth());
        if self.model.needs_barrier() && readable < 1.0 {
            traffic.friend_pages = 0.0;
        }
        let lagging =
            self.updaters.stations.iter().filter(|updater| updater.wait() > UPDATER_PATIENCE);
        let current = 1.0 - lagging.count() as f64 / self.fleet.nodes() as f64;
        Traffic { merged: 1.0 - traffic.warmth * current, ..traffic }
    }

    /// The least batching at which the busiest node keeps up.
    fn slack(&self, traffic: Traffic) -> f64 {
        let busiest = self.shares.iter().max_by(|a, b| a.leader.total_cmp(&b.leader));
        let (share, inputs) = (busiest.copied().unwrap_or_default(), &self.model.inputs);
        threshold(1e-7, self.profile.gathering.longest_seconds, |slack| {
            let work = self.model.work(&Traffic { slack, ..traffic }, self.profile);
            let cpu = self.profile.cpu(&work.tasks.scaled(|task| share.of(task.role())));
            cpu <= inputs.server_cores * BATCHING_LOAD
        })
    }

    /// Requests that waited out an election arrive together, so in the largest batches.
    fn release_held(&mut self, now: f64) {
        let slack = self.profile.gathering.longest_seconds;
        let burst = self.traffic.times(self.held / self.traffic.requests().max(1e-9) / slack);
        let work = self.model.work(&Traffic { slack, ..burst }, self.profile);
        let cpu = self.profile.cpu(&work.tasks);
        for (node, share) in self.shares.iter().enumerate() {
            self.cpu.stations[node].submit(now, cpu * slack * share.leader);
            self.network.stations[node].submit(now, work.network * slack * share.leader);
        }
        self.held = 0.0;
    }

    /// The time to get `work` done on one core of a node, and to send the result.
    fn serve(&mut self, node: usize, work: f64, now: f64, rng: &mut SmallRng) -> Option<f64> {
        Some(
            self.cpu.stations[node].visit(now, rng)?
                + work
                + self.network.stations[node].visit(now, rng)?,
        )
    }

    fn call_cost(&self) -> f64 {
        self.profile.price(Task::Call) + self.profile.price(Task::Packet)
    }

    /// The time for a node to ask `count` random shards something and hear from them all.
    fn ask_shards(&mut self, from: usize, count: f64, now: f64, rng: &mut SmallRng) -> Option<f64> {
        let (mut slowest, mut peers) = (None::<f64>, Vec::new());
        for _ in 0..(count as usize).min(self.fleet.shards.len() * 4) {
            let shard = &self.fleet.shards[rng.random_range(0..self.fleet.shards.len())];
            if !shard.replicas.contains(&from) {
                let election = wait_for(self.ready_at(shard), now, self.model.inputs.timeout)?;
                slowest = Some(slowest.unwrap_or(0.0).max(election));
                peers.push(shard.leader);
            }
        }
        let Some(election) = slowest else { return Some(0.0) };
        peers.sort_unstable();
        peers.dedup();
        Some(election + self.ask_peers(&peers, now, rng)?)
    }

    fn ask_peers(&mut self, peers: &[usize], now: f64, rng: &mut SmallRng) -> Option<f64> {
        let half_call = self.call_cost() / 2.0;
        let stride = peers.len().div_ceil(SAMPLED_NODES).max(1);
        let straggler = peers.contains(&self.slowest_cpu).then_some(self.slowest_cpu);
        let mut slowest: f64 = 0.0;
        for node in
            peers.iter().copied().skip(rng.random_range(0..stride)).step_by(stride).chain(straggler)
        {
            slowest = slowest.max(self.serve(node, half_call, now, rng)?);
        }
        let own = self.model.asking_time(peers.len(), self.profile);
        Some(own + 2.0 * self.model.inputs.network_hop + slowest)
    }

    fn commit(&mut self, shard: usize, now: f64, rng: &mut SmallRng) -> Option<f64> {
        let Shard { leader, writable_at, .. } = self.fleet.shards[shard];
        let election = wait_for(writable_at, now, self.model.inputs.timeout)?;
        let queued = self.writers.stations[leader].visit(now, rng)?
            + self.disks.stations[leader].visit(now, rng)?;
        let layout = &self.model.layout;
        let entries = 2.0 * self.traffic.posts * layout.replicas as f64 / layout.nodes as f64;
        let round = self.model.commit_time(self.profile) + self.traffic.slack;
        let work =
            self.profile.price(Task::Entry) + self.profile.price(Task::Post) + self.call_cost();
        Some(
            election
                + queued
                + self.serve(leader, work, now, rng)?
                + batched_wait(round, entries, rng),
        )
    }

    fn feed(&mut self, post: Post, now: f64, rng: &mut SmallRng) -> Option<f64> {
        let (nodes, pushes) = (self.fleet.nodes(), post.followers * self.traffic.warmth);
        let sample =
            (0..SAMPLED_NODES).map(|_| rng.random_range(0..nodes)).chain([self.slowest_updater]);
        let reached: Vec<usize> =
            if post.is_large { (0..nodes).collect() } else { sample.collect() };
        let mut slowest: f64 = 0.0;
        for node in reached {
            let work = pushes * self.shares[node].leader * self.profile.price(Task::Push);
            slowest =
                slowest.max(post.through(&mut self.updaters.stations[node], now, work, rng)?);
        }
        // The shard's leader answers a poll from every node that has no replica of it.
        let polls = nodes as f64 * self.model.layout.remote();
        let answering = polls * self.call_cost() / 2.0 / self.model.inputs.server_cores;
        Some(answering + self.model.inputs.network_hop + self.traffic.slack + slowest)
    }

    fn barrier(&mut self, node: usize, now: f64, rng: &mut SmallRng) -> Option<f64> {
        let peers: Vec<usize> = (0..self.fleet.nodes()).filter(|&peer| peer != node).collect();
        let witnesses = (self.model.layout.shards * self.model.layout.replicas) as f64;
        let round =
            self.ask_peers(&peers, now, rng)? + witnesses * self.profile.price(Task::Witness);
        let pace = self.model.barrier_pace(self.traffic.slack, self.profile);
        let readers = (self.traffic.requests() - self.traffic.posts) * self.shares[node].leader;
        Some(batched_wait(pace, readers, rng) - pace + round)
    }

    /// The time to find the IDs of a friend page.
    fn friend_ids(&mut self, shard: usize, now: f64, rng: &mut SmallRng) -> Option<f64> {
        let Shard { leader, warmth, .. } = self.fleet.shards[shard];
        let lag = self.updaters.stations[leader].visit(now, rng).unwrap_or(f64::INFINITY);
        if lag <= UPDATER_PATIENCE && rng.random::<f64>() < warmth {
            return Some(if self.model.needs_barrier() { lag } else { 0.0 });
        }
        let accounts = self.model.inputs.following + 1.0;
        Some(
            accounts * self.profile.price(Task::MergedAccount)
                + self.ask_shards(leader, accounts, now, rng)?,
        )
    }
}

impl Pipeline for Roostdb<'_> {
    type Step = Step;

    fn fleet(&mut self) -> &mut Fleet {
        &mut self.fleet
    }

    fn load_time(&self) -> f64 {
        self.model.fullest_memory(self.profile) / 1e9 * self.profile.restart_seconds_per_gb
    }

    fn flow(&mut self, now: f64, offered: Offered, audience: f64) {
        let (profile, inputs) = (self.profile, &self.model.inputs);
        self.warm_up(now - self.flowed_at);
        self.held += self.holding * (now - self.flowed_at);
        self.flowed_at = now;
        self.share_out(now);
        self.all_ready_at =
            self.fleet.shards.iter().map(|shard| self.ready_at(shard)).fold(0.0, f64::max);
        let traffic = self.admitted(offered, now);
        self.holding = self.admitted(offered, now + inputs.timeout).requests() - traffic.requests();
        self.traffic = Traffic { slack: self.slack(traffic), ..traffic };

        let work = self.model.work(&self.traffic, profile);
        let small_posts = (audience + 1.0) / (inputs.following + 1.0);
        let tasks = work.tasks.scaled(|task| if task == Task::Push { small_posts } else { 1.0 });
        let (requests, posts) = (traffic.requests(), traffic.posts);
        for (node, share) in self.shares.iter().enumerate() {
            let own = tasks.scaled(|task| share.of(task.role()));
            let jobs = own.of(Task::Exchange) + 2.0 * own.of(Task::Packet) + own.of(Task::Entry);
            for (group, jobs_per_second, work_per_second) in [
                (&mut self.cpu, jobs, profile.cpu(&own)),
                (&mut self.writers, own.of(Task::Entry), profile.cpu_of(&own, Task::WRITER)),
                (&mut self.updaters, own.of(Task::FeedEvent), profile.cpu_of(&own, Task::UPDATER)),
                (&mut self.network, jobs, work.network * share.leader),
                (&mut self.disks, own.of(Task::Sync), work.disk * share.replica),
            ] {
                group.stations[node].set_flow(now, Flow { jobs_per_second, work_per_second });
            }
        }
        if posts > 0.0 {
            self.cpu.work_per_item = profile.cpu(&tasks) / requests;
            self.writers.work_per_item = profile.cpu_of(&tasks, Task::WRITER) / posts;
            self.updaters.work_per_item = profile.price(Task::Push);
            self.network.work_per_item = work.network / requests;
            self.disks.work_per_item = work.disk / posts;
        }
        if self.holding <= 0.0 && self.held > 0.0 {
            self.release_held(now);
        }
        (self.slowest_cpu, self.slowest_updater) = (self.cpu.slowest(), self.updaters.slowest());
    }

    fn post(&mut self, post: Post, rng: &mut SmallRng) -> Step {
        Step::Commit { post, shard: rng.random_range(0..self.fleet.shards.len()), is_moved: false }
    }

    fn page(&mut self, rng: &mut SmallRng) -> Step {
        Step::Barrier { shard: rng.random_range(0..self.fleet.shards.len()) }
    }

    fn advance(&mut self, step: Step, now: f64, rng: &mut SmallRng) -> Option<Next<Step>> {
        let (inputs, profile) = (&self.model.inputs, self.profile);
        let hop = inputs.network_hop;
        Some(match step {
            Step::Commit { post, shard, is_moved } => {
                let took = hop + self.commit(shard, now, rng)?;
                let home = rng.random_range(0..self.fleet.shards.len());
                if is_moved || home == shard {
                    Next::Acknowledged(
                        took + if is_moved { 2.0 * hop } else { hop },
                        Step::Feed(post),
                    )
                } else {
                    Next::Step(took, Step::Commit { post, shard: home, is_moved: true })
                }
            }
            Step::Feed(post) => Next::Done(self.feed(post, now, rng)?),
            Step::Barrier { shard } => {
                let strong = self.model.needs_barrier();
                let ready_at =
                    if strong { self.all_ready_at } else { self.fleet.shards[shard].readable_at };
                let election = wait_for(ready_at, now, inputs.timeout)?;
                if election > 0.0 {
                    return Some(Next::Step(election + 1e-6, step));
                }
                let node = self.fleet.shards[shard].leader;
                let barrier = if strong { self.barrier(node, now, rng)? } else { 0.0 };
                Next::Step(hop + barrier, Step::List { shard })
            }
            Step::List { shard } => {
                let node = self.fleet.shards[shard].leader;
                let is_user_page = rng.random::<f64>() < inputs.user_pages;
                let ids = if is_user_page { 0.0 } else { self.friend_ids(shard, now, rng)? };
                Next::Step(ids, Step::Fetch { node })
            }
            Step::Fetch { node } => {
                let per_tweet = profile.price(Task::SentTweet)
                    + profile.price(Task::SentByte) * inputs.tweet_bytes;
                let work =
                    profile.price(Task::Exchange) + profile.price(Task::Page) + PAGE * per_tweet;
                let fetched = self.ask_shards(node, PAGE, now, rng)?;
                Next::Done(fetched + self.traffic.slack + self.serve(node, work, now, rng)? + hop)
            }
        })
    }

    fn groups(&mut self) -> Vec<&mut Group> {
        vec![
            &mut self.cpu,
            &mut self.writers,
            &mut self.updaters,
            &mut self.network,
            &mut self.disks,
        ]
    }

    fn warmth(&self) -> f64 {
        let shards = &self.fleet.shards;
        shards.iter().map(|shard| shard.warmth).sum::<f64>() / shards.len() as f64
    }
}
