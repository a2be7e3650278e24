//! A real deployment beside the model of it, and the loads that are put on it.

use std::iter::{repeat_with, zip};
use std::path::Path;
use std::time::Duration;

use crate::harness::load::{self, Clients, Measurement, Store};
use crate::harness::process::Cores;
use crate::harness::resp::{Reply, Requests};
use crate::harness::{Command, Roost, SlotRange};
use anyhow::Result;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use roostdb_protocol::Slot;

use crate::inputs::{Consistency, Inputs, Preset};
use crate::model::{Item, Layout, Model, Profile, Role, Tally, Traffic, Work};
use crate::units::count;
use crate::workload::{Mix, Operation, text, user_name};

/// The allocator returns freed memory to the system after a pause.
const MEMORY_SETTLES: Duration = Duration::from_millis(1200);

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

    fn shape(self) -> load::Shape {
        load::Shape { sessions: self.connections, depth: self.depth }
    }
}

/// A load as the model sees it, and what it took.
#[derive(Clone, Debug)]
pub struct Trial {
    pub model: Model,
    pub load: Load,
    /// For one request a second.
    pub traffic: Traffic,
    /// Requests a second.
    pub rate: f64,
    /// The share of their core that the nodes used.
    pub busy: f64,
}

impl Trial {
    /// The model's work if the clients get `rate` requests a second done.
    pub fn work(&self, rate: f64, profile: &Profile) -> Work {
        // By Little's law, this long passes while each of the other clients has one run served.
        let run = 1.0 / self.traffic.runs(self.load.depth as f64).total();
        let others = (self.load.connections - 1) as f64 * run / rate.max(1.0);
        let traffic = Traffic { slack: profile.gathering * others, ..self.traffic.times(rate) };
        self.model.work(&traffic, profile)
    }
}

/// A command whose first argument is a user.
struct Request(&'static str, Vec<String>);

impl Command for Request {
    fn slot(&self) -> Slot {
        Slot::of(&self.1[0])
    }

    fn encode(&self, requests: &mut Requests) {
        requests.begin(1 + self.1.len()).word(self.0.as_bytes());
        for word in &self.1 {
            requests.word(word.as_bytes());
        }
    }

    fn check(&self, _: Reply<'_>) -> Result<()> {
        Ok(())
    }
}

pub struct Rig {
    pub roost: Roost,
    shape: Shape,
    /// It describes what has been loaded so far.
    model: Model,
    warmth: f64,
    /// Each load draws different requests.
    loads: u64,
}

impl Rig {
    pub async fn start(program: &Path, shape: Shape) -> Result<Self> {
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
        let shards = Some(format!("--shards={}", shape.shards));
        let roost = Roost::start(program, &Cores::one_apart()?, shape.nodes, shards).await?;
        Ok(Self { roost, shape, model: Model::new(&inputs, layout), warmth: 0.0, loads: 0 })
    }

    /// What the model says is in memory, and the resident bytes.
    pub async fn weigh(&self) -> Result<(Tally<Item>, f64)> {
        self.roost.settle().await?;
        // No load runs meanwhile.
        std::thread::sleep(MEMORY_SETTLES);
        Ok((self.model.items(self.warmth), self.roost.resident_bytes()? as f64))
    }

    /// The friend lists alone, by the nodes' own count. They reuse memory that loading freed, so
    /// the resident bytes hardly show them.
    pub async fn weigh_lists(&self) -> Result<(Tally<Item>, f64)> {
        let items = self.model.items(self.warmth);
        let lists = items.iter().filter(|(item, _)| item.role() == Role::Leader).collect();
        Ok((lists, self.roost.info_sum("memory_friend_lists").await? as f64))
    }

    pub async fn load_follows(&mut self) -> Result<()> {
        let inputs = Inputs { following: self.shape.following.into(), ..self.model.inputs.clone() };
        self.model = Model::new(&inputs, self.model.layout);
        let follows = (0..self.shape.users).map(|user| {
            let users = [user].into_iter().chain(self.model.workload.following(user));
            Request("USER.FOLLOW", users.map(user_name).collect())
        });
        load::perform_all(&self.roost, load::Shape { sessions: 4, depth: 32 }, follows).await
    }

    pub async fn load_tweets(&mut self) -> Result<Trial> {
        let load = Load::new(POSTS, 4 * self.shape.nodes, 128);
        let posts = self.draw(load).await?.take(self.shape.tweets);
        let measured = load::measure_all(&self.roost, load.shape(), posts).await?;
        self.trial(load, &measured).await
    }

    /// Reads every friend stream for the first time.
    pub async fn warm(&mut self) -> Result<Trial> {
        let load = Load::new(FRIEND_PAGES, 8 * self.shape.nodes, 8);
        let mut homes: Vec<Vec<u32>> = vec![Vec::new(); self.shape.nodes];
        zip(0.., self.homes().await?).for_each(|(user, node)| homes[node].push(user));
        let mut batches: Vec<(usize, &[u32])> =
            homes.iter().flat_map(|users| users.chunks(load.depth).enumerate()).collect();
        batches.sort_by_key(|&(turn, _)| turn);
        let users = batches.into_iter().flat_map(|(_, users)| users);
        let pages = users.map(|&user| Request("STREAM.FRIENDS", vec![user_name(user)]));
        let measured = load::measure_all(&self.roost, load.shape(), pages).await?;
        let trial = self.trial(load, &measured).await;
        self.warmth = 1.0;
        trial
    }

    /// The middle one of a few rounds of `duration`.
    pub async fn sample(&mut self, load: Load, duration: Duration) -> Result<Trial> {
        let requests = self.draw(load).await?;
        self.roost.settle().await?;
        let mut clients = Clients::connect(&self.roost, load.shape()).await?;
        let measured = clients.sample(requests, usize::MAX, duration).await?;
        self.trial(load, &measured).await
    }

    /// One long run, with all the background work that it causes.
    pub async fn sustain(&mut self, load: Load, duration: Duration) -> Result<Trial> {
        let requests = self.draw(load).await?;
        let measured = load::measure_for(&self.roost, load.shape(), requests, duration).await?;
        self.trial(load, &measured).await
    }

    /// Measures the nodes with no load.
    pub async fn idle(&self, duration: Duration) -> Result<Trial> {
        self.roost.settle().await?;
        let before = self.roost.cpu_time()?;
        std::thread::sleep(duration);
        let busy = (self.roost.cpu_time()? - before).div_duration_f64(duration);
        Ok(self.modelled(Load::new(POSTS, 1, 1), 0.0, busy))
    }

    /// The node that leads each user's shard.
    async fn homes(&self) -> Result<Vec<usize>> {
        let ranges = self.roost.ranges().await?;
        let home = |user: u32| SlotRange::leader_of(&ranges, Slot::of(user_name(user)));
        Ok((0..self.shape.users).map(home).collect())
    }

    /// Endless requests, in batches that are each for one node.
    async fn draw(&mut self, load: Load) -> Result<impl Iterator<Item = Request> + use<>> {
        self.loads += 1;
        self.roost.stale = load.consistency == Consistency::Stale;
        let (workload, homes, shape) =
            (self.model.workload.clone(), self.homes().await?, self.shape);
        let mut rng = SmallRng::seed_from_u64(self.loads);
        Ok((0..).map_while(move |sent: usize| {
            let (node, operation) = (sent / load.depth % shape.nodes, load.mix.draw(&mut rng));
            let draw = || match operation {
                Operation::Post => workload.author(&mut rng),
                _ => workload.reader(&mut rng),
            };
            let name = user_name(repeat_with(draw).find(|&user| homes[user as usize] == node)?);
            Some(match operation {
                Operation::FriendPage => Request("STREAM.FRIENDS", vec![name]),
                Operation::UserPage => Request("STREAM.USER", vec![name]),
                Operation::Post => {
                    Request("TWEET.POST", vec![name, text(&mut rng, shape.tweet_bytes)])
                }
            })
        }))
    }

    async fn trial(&mut self, load: Load, measured: &Measurement) -> Result<Trial> {
        let tweets =
            self.roost.info_sum("tweets").await? as f64 / self.model.layout.replicas as f64;
        self.model.inputs.tweets_per_user = tweets / self.model.inputs.users;
        let busy = measured.per_second * measured.cpu_us_per_operation / 1e6;
        Ok(self.modelled(load, measured.per_second, busy))
    }

    fn modelled(&self, load: Load, rate: f64, busy: f64) -> Trial {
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
        Trial { model, load, traffic: weights.times(1.0 / weights.requests()), rate, busy }
    }
}
