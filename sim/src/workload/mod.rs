//! A seeded imitation of Twitter's users, follow graph, texts and requests.
//!
//! Users are numbered by fame: user 0 has the most followers. Nothing is stored, so a graph of
//! 150M users costs what one of ten does.

mod mix;
mod power_law;
mod text;

use std::collections::HashSet;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub use mix::{Mix, Operation};
use power_law::PowerLaw;
pub use text::text;

/// The exponent of the density of follower counts in SNAP's Higgs data.
const FOLLOWER_TAIL: f64 = 2.27;
/// In 2013 the largest account had 31M followers among 150M users.
const LARGEST_AUDIENCE: f64 = 31.0 / 150.0;
/// One user in this many is prolific.
const PROLIFIC_STRIDE: u32 = 10;
/// What the prolific write (Pew, 2019).
const PROLIFIC_SHARE: f64 = 0.8;

/// A population of users, who they follow and who posts.
#[derive(Clone, Debug)]
pub struct Workload {
    users: u32,
    following: u32,
    seed: u64,
    fame: PowerLaw,
}

impl Workload {
    /// `users` users (at least one) who each follow `following` others, or all the others if there
    /// are fewer.
    pub fn new(users: u32, following: u32, seed: u64) -> Self {
        let users = users.max(1);
        let following = following.min(users - 1);
        let top_share = -(1.0 - LARGEST_AUDIENCE).ln() / f64::from(following.max(1));
        let fame = PowerLaw::with_top_share(users, 1.0 / (FOLLOWER_TAIL - 1.0), top_share);
        Self { users, following, seed, fame }
    }

    /// How many users there are.
    pub fn users(&self) -> u32 {
        self.users
    }

    /// The distinct others whom `user` follows: the same ones on every call.
    pub fn following(&self, user: u32) -> Vec<u32> {
        let mut rng = SmallRng::seed_from_u64(self.seed.rotate_left(32) ^ u64::from(user));
        let wanted = self.following as usize;
        let mut taken: HashSet<u32> = HashSet::with_capacity(wanted + 1);
        taken.insert(user);
        std::iter::repeat_with(|| self.fame.draw(&mut rng))
            .filter(|target| taken.insert(*target))
            .take(wanted)
            .collect()
    }

    /// About how many users follow `user`, without building the graph.
    pub fn expected_followers(&self, user: u32) -> f64 {
        let draws = self.fame.share(user) * f64::from(self.following);
        -f64::from(self.users) * (-draws).exp_m1()
    }

    /// The author of the next tweet. A tenth of the users write 80% of them; that tenth is spread
    /// evenly over the ranks of fame, so that a tweet has `following` readers on average.
    pub fn author(&self, rng: &mut impl Rng) -> u32 {
        let prolific = self.users / PROLIFIC_STRIDE;
        let by_chance = 1.0 / f64::from(PROLIFIC_STRIDE);
        if prolific > 0 && rng.random_bool((PROLIFIC_SHARE - by_chance) / (1.0 - by_chance)) {
            rng.random_range(0..prolific) * PROLIFIC_STRIDE + PROLIFIC_STRIDE / 2
        } else {
            self.reader(rng)
        }
    }

    /// The chance that a tweet is by a given user, for the prolific and for the rest, each with
    /// its share of the users.
    pub fn author_classes(&self) -> [(f64, f64); 2] {
        let (users, prolific) = (f64::from(self.users), 1.0 / f64::from(PROLIFIC_STRIDE));
        [(PROLIFIC_SHARE, prolific), (1.0 - PROLIFIC_SHARE, 1.0 - prolific)]
            .map(|(tweets, class)| (tweets / (class * users), class))
    }

    /// The reader of the next page: any user, with equal chances.
    pub fn reader(&self, rng: &mut impl Rng) -> u32 {
        rng.random_range(0..self.users)
    }
}

/// The name under which a numbered user is known to the server.
pub fn user_name(user: u32) -> String {
    format!("user{user}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn follower_counts(workload: &Workload) -> Vec<u32> {
        let mut counts = vec![0; workload.users() as usize];
        for target in (0..workload.users()).flat_map(|user| workload.following(user)) {
            counts[target as usize] += 1;
        }
        counts
    }

    #[test]
    fn everyone_follows_that_many_distinct_others() {
        for (users, following, expected) in [(1, 5, 0), (2, 5, 1), (50, 49, 49), (500, 20, 20)] {
            let workload = Workload::new(users, following, 1);
            for user in 0..users {
                let targets: HashSet<u32> = workload.following(user).into_iter().collect();
                assert_eq!(targets.len(), expected);
                assert!(targets.iter().all(|&target| target != user && target < users));
            }
        }
    }

    #[test]
    fn the_seed_decides_the_graph() {
        let following = |seed| Workload::new(1_000_000, 100, seed).following(7);
        assert_eq!(following(1), following(1));
        assert_ne!(following(1), following(2));
    }

    #[test]
    fn follower_counts_have_the_measured_tail() {
        let workload = Workload::new(20_000, 20, 3);
        let mut counts = follower_counts(&workload);
        let largest = f64::from(counts[0]) / workload.expected_followers(0);
        assert!((0.95..1.05).contains(&largest), "{largest}");

        counts.sort_unstable_by(|a, b| b.cmp(a));
        let floor = f64::from(counts[1000]);
        let logs: f64 = counts[..1000].iter().map(|&count| (f64::from(count) / floor).ln()).sum();
        let hill_estimate = 1.0 + 1000.0 / logs;
        assert!((hill_estimate - FOLLOWER_TAIL).abs() < 0.15, "{hill_estimate}");
    }

    #[test]
    fn the_largest_account_of_2013_has_31_million_followers() {
        let followers = Workload::new(150_000_000, 100, 0).expected_followers(0);
        assert!((followers - 31e6).abs() < 1e5, "{followers}");
    }

    #[test]
    fn a_tenth_of_the_users_write_four_tweets_in_five() {
        let workload = Workload::new(1000, 10, 0);
        let mut rng = SmallRng::seed_from_u64(4);
        let mut written = [0_u32; 1000];
        for _ in 0..100_000 {
            written[workload.author(&mut rng) as usize] += 1;
        }
        written.sort_unstable();
        let top: u32 = written[900..].iter().sum();
        assert!((79_000..81_000).contains(&top), "{top}");
    }
}
