//! A real deployment, and the loads that are put on it.

use std::iter::{repeat_with, zip};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use roostdb_protocol::Slot;

use super::readings::{Contents, Load, Shape, Trial, Weight};
use crate::harness::load::{self, Clients, Measurement, Store};
use crate::harness::process::Cores;
use crate::harness::resp::{Reply, Requests};
use crate::harness::{Command, Roost, SlotRange};
use crate::inputs::Consistency;
use crate::workload::{Mix, Operation, text, user_name};

/// The allocator returns freed memory to the system after a pause.
const MEMORY_SETTLES: Duration = Duration::from_millis(1200);

pub const FRIEND_PAGES: Mix = Mix { friend_pages: 1, user_pages: 0, posts: 0 };
pub const USER_PAGES: Mix = Mix { friend_pages: 0, user_pages: 1, posts: 0 };
pub const POSTS: Mix = Mix { friend_pages: 0, user_pages: 0, posts: 1 };

impl Load {
    fn shape(self) -> load::Shape {
        load::Shape { sessions: self.connections, depth: self.depth }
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
    loaded: Contents,
    /// Each load draws different requests.
    loads: u64,
}

impl Rig {
    pub async fn start(program: &Path, shape: Shape) -> Result<Self> {
        let shards = Some(format!("--shards={}", shape.shards));
        let roost = Roost::start(program, &Cores::one_apart()?, shape.nodes, shards).await?;
        let loaded = Contents { shape: Shape { following: 0, tweets: 0, ..shape }, warmth: 0.0 };
        Ok(Self { roost, shape, loaded, loads: 0 })
    }

    pub async fn weigh(&self) -> Result<Weight> {
        self.roost.settle().await?;
        tokio::time::sleep(MEMORY_SETTLES).await;
        let bytes = self.roost.resident_bytes()? as f64;
        Ok(Weight { contents: self.loaded, lists_alone: false, bytes })
    }

    /// The friend lists alone, by the nodes' own count. They reuse memory that loading freed, so
    /// the resident bytes hardly show them.
    pub async fn weigh_lists(&self) -> Result<Weight> {
        let bytes = self.roost.info_sum("memory_friend_lists").await? as f64;
        Ok(Weight { contents: self.loaded, lists_alone: true, bytes })
    }

    pub async fn load_follows(&mut self) -> Result<()> {
        self.loaded.shape.following = self.shape.following;
        let workload = self.loaded.model().workload;
        let follows = (0..self.shape.users).map(|user| {
            let users = [user].into_iter().chain(workload.following(user));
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
        self.loaded.warmth = 1.0;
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
        tokio::time::sleep(duration).await;
        let busy = (self.roost.cpu_time()? - before).div_duration_f64(duration);
        Ok(Trial { contents: self.loaded, load: Load::new(POSTS, 1, 1), rate: 0.0, busy })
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
            (self.loaded.model().workload, self.homes().await?, self.shape);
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
        let copies = self.roost.info_sum("tweets").await? as usize;
        self.loaded.shape.tweets = copies / self.loaded.model().layout.replicas;
        let busy = measured.per_second * measured.cpu_us_per_operation / 1e6;
        Ok(Trial { contents: self.loaded, load, rate: measured.per_second, busy })
    }
}
