//! A set of shards, one bit each.

use smallvec::SmallVec;

use crate::layout::ShardId;

#[derive(Debug, Clone, Default)]
pub struct ShardSet(SmallVec<[u64; 1]>);

impl ShardSet {
    #[inline]
    pub fn insert(&mut self, shard: ShardId) {
        let word = shard.index() / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (shard.0 % 64);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Ascending.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = ShardId> {
        self.0.iter().zip((0..).step_by(64)).flat_map(|(&word, base): (_, u16)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests
                .take_while(|&rest| rest != 0)
                .map(move |rest| ShardId(base + rest.trailing_zeros() as u16))
        })
    }

    /// The place of a member in [`Self::iter`].
    #[inline]
    pub fn rank(&self, shard: ShardId) -> usize {
        let word = shard.index() / 64;
        let below = self.0[word] & ((1 << (shard.0 % 64)) - 1);
        (self.0[..word].iter().map(|word| word.count_ones()).sum::<u32>() + below.count_ones())
            as usize
    }
}

impl Extend<ShardId> for ShardSet {
    #[inline]
    fn extend<I: IntoIterator<Item = ShardId>>(&mut self, shards: I) {
        shards.into_iter().for_each(|shard| self.insert(shard));
    }
}

impl FromIterator<ShardId> for ShardSet {
    #[inline]
    fn from_iter<I: IntoIterator<Item = ShardId>>(shards: I) -> Self {
        let mut set = Self::default();
        set.extend(shards);
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_follow_the_order_of_members() {
        let members = [0, 5, 63, 64, 700, 1023].map(ShardId);
        let set: ShardSet = members.into_iter().rev().collect();
        assert!(set.iter().eq(members));
        assert!(members.map(|shard| set.rank(shard)).into_iter().eq(0..6));
    }
}
