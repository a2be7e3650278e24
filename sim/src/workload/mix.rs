//! The proportions in which clients ask for things.

use rand::Rng;

/// One kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// The first page of a friend stream.
    FriendPage,
    /// The first page of a user stream.
    UserPage,
    /// A new tweet.
    Post,
}

/// Relative weights of the operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "simulator", derive(serde::Serialize, serde::Deserialize))]
pub struct Mix {
    pub friend_pages: u32,
    pub user_pages: u32,
    pub posts: u32,
}

impl Mix {
    /// The mix of DeathStarBench's social network.
    pub const DEATH_STAR_BENCH: Self = Self { friend_pages: 60, user_pages: 30, posts: 10 };

    /// The sum of the weights.
    pub fn total(&self) -> u32 {
        self.friend_pages + self.user_pages + self.posts
    }

    /// The next operation.
    ///
    /// # Panics
    /// If every weight is zero.
    pub fn draw(&self, rng: &mut impl Rng) -> Operation {
        match rng.random_range(0..self.total()) {
            ticket if ticket < self.friend_pages => Operation::FriendPage,
            ticket if ticket < self.friend_pages + self.user_pages => Operation::UserPage,
            _ => Operation::Post,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::SmallRng;

    use super::*;

    #[test]
    fn draws_follow_the_weights() {
        let mut rng = SmallRng::seed_from_u64(1);
        let mut counts = [0_i32; 3];
        for _ in 0..20_000 {
            counts[Mix::DEATH_STAR_BENCH.draw(&mut rng) as usize] += 1;
        }
        for (count, expected) in counts.into_iter().zip([12_000, 6_000, 2_000]) {
            assert!((count - expected).abs() < 250, "{counts:?}");
        }
    }
}
