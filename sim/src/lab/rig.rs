//! A real deployment beside the model of it, and the loads that are put on it.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use roostdb_protocol::resp::Request;

use super::connection::Connection;
use super::deployment::{Deployment, Side, take_core};
use crate::inputs::{Consistency, Inputs, Preset};
use crate::model::{Item, Layout, Model, Profile, Role, Tally, Traffic, Work};
use crate::units::count;
use crate::workload::{Mix, Operation, text, user_name};

/// The allocator returns freed memory to the system after a pause.
const MEMORY_SETTLES: Duration = Duration::from_millis(1200);
const TRIES: usize = 3;
/// So few cannot move a result far, and one stall should not waste minutes of measuring.
const TOLERATED_TIMEOUTS: f64 = 0.02;

pub const FRIEND_PAGES: Mix = Mix { friend_pages: 1, user_pages: 0, posts: 0 };
pub const USER_PAGES: Mix = Mix { friend_pages: 0, user_pages: 1, posts: 0 };
pub const POSTS: Mix = Mix { friend_pages: 0, user_pages: 0, posts: 1 };

/// A deployment and its data.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub nodes: usize,
    /// A multiple of the nodes.
    pub shards: usize,
    pub users: u32,
    pub following: u32,
    pub tweets: usize,
    pub tweet_bytes: usize,
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { nodes, shards, following, tweet_bytes, .. } = *self;
        let (users, tweets) = (count(self.users.into()), count(self.tweets as f64));
        write!(f, "nodes {nodes}, shards {shards}, {users} users following {following}, ")?;
        write!(f, "{tweets} tweets of {tweet_bytes} B")
    }
}

/// Clients in a closed loop: each sends `depth` requests to one node, waits, and repeats.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub mix: Mix,
    /// One, or a multiple of the nodes.
    pub connections: usize,
    pub depth: usize,
    pub consistency: Consistency,
}

impl Load {
    pub const fn new(mix: Mix, connections: usize, depth: usize) -> Self {
        Self { mix, connections, depth, consistency: Consistency::Strong }
    }

    pub const fn stale(self) -> Self {
        Self { consistency: Consistency::Stale, ..self }
    }
}

/// A load as the model sees it, and what it took.
#[derive(Clone, Debug)]
pub struct Trial {
    pub model: Model,
    pub load: Load,
    /// For one request a second.
    pub traffic: Traffic,
    pub requests: f64,
    pub seconds: f64,
    pub cpu_seconds: f64,
}

impl Trial {
    pub fn rate(&self) -> f64 {
        self.requests / self.seconds
    }

    /// The model's work if the clients get `rate` requests a second done.
    pub fn work(&self, rate: f64, profile: &Profile) -> Work {
        // By Little's law, this long passes while the other clients are served.
        let others = ((self.load.connections - 1) * self.load.depth) as f64 / rate.max(1.0);
        let traffic = Traffic { slack: profile.gathering * others, ..self.traffic.times(rate) };
        self.model.work(&traffic, profile)
    }
}

pub struct Rig {
    pub deployment: Deployment,
    shape: Shape,
    /// It describes what has been loaded so far.
    model: Model,
    warmth: f64,
    /// Each load draws different requests.
    loads: u64,
}

impl Rig {
    pub fn start(program: &Path, shape: Shape) -> Result<Self> {
        let inputs = Inputs {
            users: shape.users.into(),
            following: 0.0,
            tweets_per_user: 0.0,
            tweet_bytes: shape.tweet_bytes as f64,
            shards: shape.shards as f64,
            replicas: 1.0,
            network_hop: 0.0,
            ..Inputs::of(Preset::default())
        };
        let layout = Layout::new(&inputs, shape.nodes)?;
        let deployment = Deployment::start(program, layout)?;
        Ok(Self { deployment, shape, model: Model::new(&inputs, layout), warmth: 0.0, loads: 0 })
    }

    /// What the model says is in memory, and the resident bytes.
    pub fn weigh(&self) -> Result<(Tally<Item>, f64)> {
        self.deployment.settle()?;
        thread::sleep(MEMORY_SETTLES);
        Ok((self.model.items(self.warmth), self.deployment.memory()?))
    }

    /// The friend lists alone, by the nodes' own count. They reuse memory that loading freed, so
    /// the resident bytes hardly show them.
    pub fn weigh_lists(&self) -> Result<(Tally<Item>, f64)> {
        let counted = |node| -> Result<f64> {
            Ok(self.deployment.info(node, "memory_friend_lists")?.parse()?)
        };
        let items = self.model.items(self.warmth);
        let lists = items.iter().filter(|(item, _)| item.role() == Role::Leader).collect();
        Ok((lists, (0..self.shape.nodes).map(counted).sum::<Result<f64>>()?))
    }

    pub fn load_follows(&mut self) -> Result<()> {
        let inputs = Inputs { following: self.shape.following.into(), ..self.model.inputs.clone() };
        self.model = Model::new(&inputs, self.model.layout);
        let workload = inputs.workload();
        self.for_each_user(Load::new(POSTS, 2 * self.shape.nodes, 16), |user| {
            let names = [user].into_iter().chain(workload.following(user)).map(user_name);
            Request::new(["USER.FOLLOW".to_owned()].into_iter().chain(names))
        })?;
        Ok(())
    }

    pub fn load_tweets(&mut self) -> Result<Trial> {
        let (sent, wanted) = (AtomicUsize::new(0), self.shape.tweets);
        self.draw_while(Load::new(POSTS, 4 * self.shape.nodes, 128), || {
            sent.fetch_add(1, Relaxed) < wanted
        })
    }

    /// Reads every friend stream for the first time.
    pub fn warm(&mut self) -> Result<Trial> {
        let load = Load::new(FRIEND_PAGES, 8 * self.shape.nodes, 8);
        let trial =
            self.for_each_user(load, |user| Request::new(["STREAM.FRIENDS", &user_name(user)]));
        self.warmth = 1.0;
        trial
    }

    /// The fastest of a few tries, since whatever else the machine does can only slow one down.
    pub fn run(&mut self, load: Load, duration: Duration) -> Result<Trial> {
        let mut trials: Vec<Trial> = Vec::new();
        for _ in 0..TRIES {
            self.deployment.settle()?;
            let start = Instant::now();
            trials.push(self.draw_while(load, || start.elapsed() < duration)?);
        }
        let fastest = trials.into_iter().max_by(|a, b| a.rate().total_cmp(&b.rate()));
        Ok(fastest.expect("there are tries"))
    }

    /// Measures the nodes with no load.
    pub fn idle(&mut self, duration: Duration) -> Result<Trial> {
        self.deployment.settle()?;
        self.measure(Load::new(POSTS, 1, 1), |_, _| {
            thread::sleep(duration);
            None
        })
    }

    fn for_each_user(
        &mut self,
        load: Load,
        request: impl Fn(u32) -> Request + Sync,
    ) -> Result<Trial> {
        let mut homes: Vec<(Vec<u32>, AtomicUsize)> = Vec::new();
        homes.resize_with(self.shape.nodes, Default::default);
        for user in 0..self.shape.users {
            homes[self.deployment.home(&user_name(user))].0.push(user);
        }
        self.measure(load, |node, _| {
            let (users, next) = &homes[node];
            users.get(next.fetch_add(1, Relaxed)).map(|&user| request(user))
        })
    }

    fn draw_while(&mut self, load: Load, more: impl Fn() -> bool + Sync) -> Result<Trial> {
        let (workload, bytes) = (self.model.workload.clone(), self.shape.tweet_bytes);
        let homes: Vec<usize> =
            (0..self.shape.users).map(|user| self.deployment.home(&user_name(user))).collect();
        let trial = self.measure(load, |node, rng| {
            let operation = more().then(|| load.mix.draw(rng))?;
            let draw = || match operation {
                Operation::Post => workload.author(rng),
                _ => workload.reader(rng),
            };
            let user = std::iter::repeat_with(draw).find(|&user| homes[user as usize] == node)?;
            let name = user_name(user);
            Some(match operation {
                Operation::FriendPage => Request::new(["STREAM.FRIENDS", &name]),
                Operation::UserPage => Request::new(["STREAM.USER", &name]),
                Operation::Post => Request::new(["TWEET.POST", &name, &text(rng, bytes)]),
            })
        })?;
        self.model.inputs.tweets_per_user +=
            trial.requests * trial.traffic.posts / self.model.inputs.users;
        Ok(trial)
    }

    /// Sends each node the requests that `next` gives for it, until it gives none.
    fn measure(
        &mut self,
        load: Load,
        next: impl Fn(usize, &mut SmallRng) -> Option<Request> + Sync,
    ) -> Result<Trial> {
        self.loads += 1;
        self.deployment.await_leaders()?;
        let timed_out = AtomicUsize::new(0);
        let client = |number: usize| -> Result<usize> {
            take_core(Side::Load)?;
            let node = number % self.shape.nodes;
            let mut connection = Connection::open(self.deployment.addresses[node])?;
            if load.consistency == Consistency::Stale {
                connection.ask(&["CONSISTENCY", "STALE"])?;
            }
            let (mut rng, mut sent) =
                (SmallRng::seed_from_u64(self.loads << 32 | number as u64), 0);
            loop {
                let batch: Vec<Request> =
                    std::iter::from_fn(|| next(node, &mut rng)).take(load.depth).collect();
                if batch.is_empty() {
                    timed_out.fetch_add(connection.timed_out, Relaxed);
                    return Ok(sent);
                }
                connection.exchange(&batch)?;
                sent += batch.len();
            }
        };
        let (cpu_before, start) = (self.deployment.cpu()?, Instant::now());
        let requests: usize = thread::scope(|scope| {
            let clients: Vec<_> =
                (0..load.connections).map(|number| scope.spawn(move || client(number))).collect();
            clients
                .into_iter()
                .map(|client| client.join().expect("a client does not panic"))
                .sum::<Result<_>>()
        })?;
        let (seconds, cpu_seconds) =
            (start.elapsed().as_secs_f64(), self.deployment.cpu()? - cpu_before);

        let timed_out = timed_out.into_inner();
        ensure!(
            timed_out as f64 <= TOLERATED_TIMEOUTS * requests as f64,
            "{timed_out} of {requests} requests timed out ({}): the machine is too busy",
            self.shape
        );

        let mut model = self.model.clone();
        model.inputs.pipeline_depth = load.depth as f64;
        model.inputs.consistency = load.consistency;
        let weights = Traffic {
            posts: load.mix.posts.into(),
            friend_pages: load.mix.friend_pages.into(),
            user_pages: load.mix.user_pages.into(),
            warmth: self.warmth,
            merged: 1.0 - self.warmth,
            slack: 0.0,
        };
        let traffic = weights.times(1.0 / weights.requests());
        Ok(Trial { model, load, traffic, requests: requests as f64, seconds, cpu_seconds })
    }
}
