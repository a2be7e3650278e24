//! What was measured, free of any model, and the model's counts for the same.

use serde::{Deserialize, Serialize};

use crate::inputs::{Consistency, Inputs, Preset};
use crate::model::{Item, Layout, Model, Profile, Role, Tally, Traffic, Work};
use crate::solve::threshold;
use crate::units::count;
use crate::workload::Mix;

/// A deployment and its data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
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
}

/// What a deployment held at a reading.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Contents {
    pub shape: Shape,
    /// The share of the users who had a friend list.
    pub warmth: f64,
}

impl Contents {
    pub fn model(&self) -> Model {
        let Shape { nodes, shards, users, following, tweets, tweet_bytes } = self.shape;
        let inputs = Inputs {
            users: users.into(),
            following: following.into(),
            tweets_per_user: tweets as f64 / f64::from(users),
            tweet_bytes: tweet_bytes as f64,
            network_hop: 0.0,
            ..Inputs::of(Preset::default())
        };
        Model::new(&inputs, Layout::of_cluster(nodes, shards))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Weight {
    pub contents: Contents,
    /// Whether the bytes are of the friend lists alone, or else all that is resident.
    pub lists_alone: bool,
    pub bytes: f64,
}

impl Weight {
    pub fn items(&self) -> Tally<Item> {
        let items = self.contents.model().items(self.contents.warmth);
        items.iter().filter(|(item, _)| !self.lists_alone || item.role() == Role::Leader).collect()
    }
}

/// A load, and what it took.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub contents: Contents,
    pub load: Load,
    /// Requests a second.
    pub rate: f64,
    /// The share of their core that the nodes used.
    pub busy: f64,
}

impl Trial {
    /// The requests a second at which the model has the nodes fill their core.
    pub fn saturation(&self, profile: &Profile) -> f64 {
        threshold(1.0, 1e9, |rate| profile.cpu(&self.work(rate, profile).tasks) >= 1.0)
    }

    /// The model's work if the clients get `rate` requests a second done.
    pub fn work(&self, rate: f64, profile: &Profile) -> Work {
        let (Load { mix, connections, depth, consistency }, warmth) =
            (self.load, self.contents.warmth);
        let mut model = self.contents.model();
        model.inputs.pipeline_depth = depth as f64;
        model.inputs.consistency = consistency;
        let share = |weight: u32| f64::from(weight) / f64::from(mix.total());
        let one = Traffic {
            posts: share(mix.posts),
            friend_pages: share(mix.friend_pages),
            user_pages: share(mix.user_pages),
            warmth,
            merged: 1.0 - warmth,
            slack: 0.0,
        };
        // By Little's law, this long passes while each of the other clients has one run served.
        let others = (connections - 1) as f64 / one.runs(depth as f64).total() / rate.max(1.0);
        model.work(&Traffic { slack: profile.gathering.slack(others), ..one.times(rate) }, profile)
    }
}
