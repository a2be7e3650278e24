//! The tweets loaded before a run, and the streams that they make.

use std::cell::Cell;
use std::cmp::Reverse;

use rand::seq::{IndexedRandom, SliceRandom};

use super::dataset::rng;
use super::{Dataset, LIST_CAP, Name, Op, Stage};

pub struct Tweet<'a> {
    /// Set when roostdb answers the post.
    pub id: Cell<u64>,
    pub author: &'a Name,
    pub text: &'a str,
}

impl Tweet<'_> {
    pub fn post(&self) -> Op<'_> {
        Op::Post { author: self.author, text: self.text, id: Some(&self.id) }
    }
}

pub struct History<'a> {
    pub dataset: &'a Dataset,
    /// Grouped by author, so that merging a stream reads memory in runs.
    pub tweets: Vec<Tweet<'a>>,
    /// Positions in `tweets`, as they are posted: rounds of one tweet by every user, shuffled.
    order: Vec<usize>,
}

impl<'a> History<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let mut rng = rng();
        let each = dataset.tweets_each as usize;
        let authors = dataset.users.iter().flat_map(|author| std::iter::repeat_n(author, each));
        let tweets = authors.map(|author| {
            let text = dataset.texts.choose(&mut rng).map_or("", String::as_str);
            Tweet { id: Cell::new(0), author, text }
        });
        let tweets: Vec<Tweet> = tweets.collect();
        let mut order: Vec<usize> =
            (0..each).flat_map(|round| (round..tweets.len()).step_by(each)).collect();
        order.chunks_mut(dataset.users.len()).for_each(|round| round.shuffle(&mut rng));
        Self { dataset, tweets, order }
    }

    pub fn tweets_of(&self, stage: Stage) -> impl ExactSizeIterator<Item = &Tweet<'a>> {
        let (first_round, rest) = self.order.split_at(self.dataset.users.len());
        let positions: &[usize] = match stage {
            Stage::Users => first_round,
            Stage::Edges => &[],
            Stage::Tweets => rest,
        };
        positions.iter().map(|&at| &self.tweets[at])
    }

    pub fn user_stream(&self, user: &Name) -> Vec<&Tweet<'a>> {
        self.newest([user.number].iter())
    }

    pub fn friend_stream(&self, user: &Name) -> Vec<&Tweet<'a>> {
        self.newest(self.dataset.following[user.number as usize].iter().chain([&user.number]))
    }

    /// How many friend streams reach the cap.
    pub fn full_lists(&self) -> usize {
        let each = self.dataset.tweets_each as usize;
        self.dataset.following.iter().filter(|others| (others.len() + 1) * each >= LIST_CAP).count()
    }

    /// Highest ID first, down to the cap.
    fn newest<'b>(&self, authors: impl Iterator<Item = &'b u32>) -> Vec<&Tweet<'a>> {
        let each = self.dataset.tweets_each as usize;
        let positions =
            authors.flat_map(|&author| author as usize * each..(author as usize + 1) * each);
        let mut keyed: Vec<(Reverse<u64>, usize)> =
            positions.map(|at| (Reverse(self.tweets[at].id.get()), at)).collect();
        if keyed.len() > LIST_CAP {
            keyed.select_nth_unstable_by_key(LIST_CAP, |&(id, _)| id);
            keyed.truncate(LIST_CAP);
        }
        keyed.sort_unstable_by_key(|&(id, _)| id);
        keyed.into_iter().map(|(_, at)| &self.tweets[at]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::dataset::tests::three_users;
    use super::*;

    #[test]
    fn a_friend_stream_is_the_newest_of_the_reader_and_those_they_follow() {
        let mut dataset = three_users();
        dataset.tweets_each = 600;
        let history = History::new(&dataset);
        (1..).zip(&history.tweets).for_each(|(id, tweet)| tweet.id.set(id));
        let ids = |tweets: Vec<&Tweet>| tweets.iter().map(|tweet| tweet.id.get()).collect();

        let not_by_first = history.tweets.iter().rev().filter(|tweet| tweet.author.number != 0);
        let expected: Vec<u64> = ids(not_by_first.take(LIST_CAP).collect());
        assert_eq!(ids(history.friend_stream(&dataset.users[2])), expected);
        assert_eq!(history.friend_stream(&dataset.users[1]).len(), 600);
        assert_eq!(history.full_lists(), 2);
    }
}
