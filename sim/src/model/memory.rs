//! What a deployment holds in memory.

use serde::{Deserialize, Serialize};

use super::{Kind, Model, Profile, Role, Tally};
use crate::units::DAY;

/// A friend list starts with a page and two ahead, and stays so unless its reader pages deeper.
const LIST_DEPTH: f64 = 60.0;
/// The server's default `--warm-readers`.
const LISTS_PER_NODE: f64 = 10e6;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    /// A node with no data.
    Process,
    /// The feed and the log cache of a replica that has been written to.
    Replica,
    /// The open segment and the index buffers of a replica that holds tweets.
    TweetBuffers,
    /// A tweet beyond its text, with its entry in a user stream.
    Tweet,
    /// A byte of text, with its part of the search index.
    TextByte,
    User,
    /// A name that a shard has interned: of its users, their edges' other ends, or its authors.
    Name,
    /// A follow, in both directions.
    Edge,
    /// An entry of a friend list.
    ListEntry,
    /// A warm reader's place under one author in a node's index.
    ListLink,
    /// An author in that index.
    ListAuthor,
}

impl Kind for Item {}

impl Item {
    pub fn role(self) -> Role {
        match self {
            Self::Process => Role::Everyone,
            // Clients send a reader's pages to the leader of the reader's shard.
            Self::ListEntry | Self::ListLink | Self::ListAuthor => Role::Leader,
            _ => Role::Replica,
        }
    }
}

impl Model {
    /// The share of the users who have a friend list: a node keeps one for a day after a read.
    pub fn steady_warmth(&self) -> f64 {
        let inputs = &self.inputs;
        let pages = inputs.average_rate * inputs.reads_per_tweet * (1.0 - inputs.user_pages);
        let room = LISTS_PER_NODE * self.leaders() / inputs.users;
        (-(-pages * DAY / inputs.users).exp_m1()).min(room)
    }

    /// Everything on every node, when `warmth` of the users have a friend list.
    pub fn items(&self, warmth: f64) -> Tally<Item> {
        let (inputs, layout) = (&self.inputs, &self.layout);
        let (shards, replicas) = (layout.shards as f64, layout.replicas as f64);
        let (tweets, readers) = (inputs.users * inputs.tweets_per_user, inputs.users * warmth);
        let has_data = tweets + inputs.following > 0.0;
        let authors_per_leader = inputs.users * (1.0 - self.unfollowed(warmth / self.leaders()));
        Tally::from_iter([
            (Item::Process, layout.nodes as f64),
            (Item::Replica, if has_data { shards * replicas } else { 0.0 }),
            (Item::TweetBuffers, if tweets > 0.0 { shards * replicas } else { 0.0 }),
            (Item::Tweet, tweets * replicas),
            (Item::TextByte, tweets * inputs.tweet_bytes * replicas),
            (Item::User, if has_data { inputs.users * replicas } else { 0.0 }),
            (Item::Name, if has_data { self.names_per_shard() * shards * replicas } else { 0.0 }),
            (Item::Edge, inputs.users * inputs.following * replicas),
            (Item::ListEntry, readers * LIST_DEPTH.min(inputs.stream_cap)),
            (Item::ListLink, readers * (inputs.following + 1.0)),
            (Item::ListAuthor, authors_per_leader * self.leaders()),
        ])
    }

    /// The resident bytes of the node that has most.
    pub fn fullest_memory(&self, profile: &Profile) -> f64 {
        let share = self.layout.fullest();
        self.items(self.steady_warmth()).scaled(|item| share.of(item.role())).total(&profile.bytes)
    }

    pub(super) fn leaders(&self) -> f64 {
        self.layout.nodes.min(self.layout.shards) as f64
    }

    fn names_per_shard(&self) -> f64 {
        let (inputs, part) = (&self.inputs, 1.0 / self.layout.shards as f64);
        let tweets = inputs.users * inputs.tweets_per_user * part;
        let classes = self.workload.author_classes();
        let no_tweet: f64 =
            classes.iter().map(|(each, class)| class * (-tweets * each).exp()).sum();
        let follows_nobody = (1.0 - part).powf(inputs.following);
        inputs.users * (1.0 - self.unfollowed(part) * follows_nobody * no_tweet)
    }

    /// The chance that a user is neither in a random `part` of the users nor followed from it.
    fn unfollowed(&self, part: f64) -> f64 {
        let (users, mut first, mut missed) = (self.workload.users(), 0_u32, 0.0);
        while first < users {
            let end = first.saturating_add(first / 8 + 1).min(users);
            let followers = self.workload.expected_followers(first.midpoint(end));
            missed += f64::from(end - first) * (-part * followers).exp();
            first = end;
        }
        (1.0 - part) * missed / f64::from(users)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::inputs::parse;
    use crate::model::Layout;

    #[test]
    fn the_count_of_names_agrees_with_building_the_shards() {
        let inputs = parse("users = 20000\nfollowing = 5\ntweets_per_user = 10").unwrap();
        let model = Model::new(&inputs, Layout::new(&inputs, 32).unwrap());
        let mut rng = SmallRng::seed_from_u64(5);
        let mut names: HashSet<(u32, u32)> = HashSet::new();
        for user in 0..20_000 {
            names.insert((user % 32, user));
            for target in model.workload.following(user) {
                names.extend([(user % 32, target), (target % 32, user)]);
            }
            names.extend(
                (0..10).map(|_| (rng.random_range(0..32), model.workload.author(&mut rng))),
            );
        }
        let ratio = model.items(0.0).of(Item::Name) / (3.0 * names.len() as f64);
        assert!((0.97..1.03).contains(&ratio), "{ratio}");
    }
}
