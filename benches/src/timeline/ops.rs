//! The operations, and endless seeded supplies of them.

use std::cell::{Cell, RefCell};

use rand::Rng;
use rand::rngs::SmallRng;
use roostdb_sim::workload::{Mix, Operation};

use super::dataset::rng;
use super::{DEEP, Dataset, History, Name, PAGE};

#[derive(Clone, Copy)]
pub enum Op<'a> {
    /// With `seen`, the page is decoded into it and not only checked for its length.
    Page {
        user: &'a Name,
        stream: Stream,
        seen: Option<&'a RefCell<Vec<Seen>>>,
    },
    /// With `id`, the new tweet's ID is left there.
    Post {
        author: &'a Name,
        text: &'a str,
        id: Option<&'a Cell<u64>>,
    },
    Get {
        key: &'a Name,
    },
    Set {
        key: &'a Name,
        value: &'a [u8],
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Stream {
    User,
    Friends,
    /// The friend stream below its first [`DEEP`] tweets, the last of which is `before`.
    Deep {
        before: u64,
    },
}

/// A tweet as a store showed it.
#[derive(Debug, PartialEq, Eq)]
pub struct Seen {
    pub id: u64,
    pub author: String,
    pub text: String,
}

impl<'a> Op<'a> {
    pub fn page(user: &'a Name, stream: Stream) -> Self {
        Self::Page { user, stream, seen: None }
    }
}

impl Dataset {
    /// Every user's friend page, once.
    pub fn first_pages(&self) -> impl Iterator<Item = Op<'_>> + Clone {
        self.users.iter().map(|user| Op::page(user, Stream::Friends))
    }

    pub fn pages(&self, stream: Stream) -> impl Iterator<Item = Op<'_>> + Clone {
        endless(move |rng| Op::page(pick(&self.users, rng), stream))
    }

    /// Every user is as likely to post, so a post has the graph's mean number of followers.
    pub fn posts(&self) -> impl Iterator<Item = Op<'_>> + Clone {
        endless(|rng| self.post(pick(&self.users, rng), rng))
    }

    pub fn mix(&self) -> impl Iterator<Item = Op<'_>> + Clone {
        endless(|rng| match Mix::DEATH_STAR_BENCH.draw(rng) {
            Operation::FriendPage => Op::page(pick(&self.users, rng), Stream::Friends),
            Operation::UserPage => Op::page(pick(&self.users, rng), Stream::User),
            Operation::Post => self.post(&self.users[self.workload.author(rng) as usize], rng),
        })
    }

    /// A write to every key, once.
    pub fn first_sets(&self) -> impl Iterator<Item = Op<'_>> + Clone {
        self.keys.iter().map(|key| Op::Set { key, value: self.value.as_bytes() })
    }

    pub fn sets(&self) -> impl Iterator<Item = Op<'_>> + Clone {
        endless(|rng| Op::Set { key: pick(&self.keys, rng), value: self.value.as_bytes() })
    }

    pub fn gets(&self) -> impl Iterator<Item = Op<'_>> + Clone {
        endless(|rng| Op::Get { key: pick(&self.keys, rng) })
    }

    fn post<'a>(&'a self, author: &'a Name, rng: &mut SmallRng) -> Op<'a> {
        Op::Post { author, text: pick::<String>(&self.texts, rng), id: None }
    }
}

impl<'a> History<'a> {
    /// The user's deep page, if their friend stream goes that far.
    pub fn deep_stream(&self, user: &Name) -> Option<Stream> {
        let stream = self.friend_stream(user);
        (stream.len() >= DEEP + PAGE).then(|| Stream::Deep { before: stream[DEEP - 1].id.get() })
    }

    /// Deep pages of the users who have one, if any do.
    pub fn deep_pages(&self) -> Option<impl Iterator<Item = Op<'a>> + Clone + use<'a>> {
        let users = self.dataset.users.iter();
        let pages: Vec<Op> =
            users.filter_map(|user| Some(Op::page(user, self.deep_stream(user)?))).collect();
        (!pages.is_empty()).then(|| endless(move |rng| *pick(&pages, rng)))
    }
}

fn endless<T>(draw: impl Fn(&mut SmallRng) -> T + Clone) -> impl Iterator<Item = T> + Clone {
    let mut rng = rng();
    std::iter::repeat_with(move || draw(&mut rng))
}

fn pick<'a, T>(items: &'a [T], rng: &mut SmallRng) -> &'a T {
    &items[rng.random_range(0..items.len())]
}
