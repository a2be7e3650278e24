//! The state machine of one shard. It has no runtime, clock or files: [`Shard::apply`] takes log
//! entries, [`query`] reads, and [`Shard::freeze`] gives a view to save.
//!
//! Each fact has one owner. An author's shard owns their stream, a follower's shard their edges,
//! and the shard of a tweet's ID its body or its tombstone. The owner alone tells other shards,
//! through its [`Outbox`].

pub mod allocator;
mod apply;
pub mod collections;
mod feed;
mod frozen;
mod keys;
mod names;
pub mod op;
mod outbox;
pub mod query;
mod record;
mod retries;
pub mod search;
mod search_query;
mod segment;
mod tweets;
mod user_stream;
mod users;

use std::sync::Arc;

use roostdb_protocol::{Id, resp::TweetRef};

use self::{
    allocator::Allocator,
    collections::{Hash, prefetch},
    feed::Feed,
    keys::Keys,
    names::Names,
    record::Record,
    retries::Retries,
    tweets::Tweets,
    users::{User, Users},
};
pub use self::{
    feed::{Change, FeedBatch},
    frozen::Frozen,
    outbox::Outbox,
    segment::{SEGMENT_BYTES, Segment},
    tweets::Found,
};
use crate::layout::{Placement, ShardId};

/// What a node builds each of its shards with.
#[derive(Debug, Clone)]
pub struct Setup {
    pub placement: Arc<Placement>,
    pub stream_cap: u32,
    /// When a segment is sealed. Replicas hash equal only if they agree on it.
    pub segment_bytes: usize,
    /// How many events the feed keeps.
    pub feed_events: usize,
}

pub struct Shard {
    id: ShardId,
    placement: Arc<Placement>,
    names: Names,
    users: Users,
    tweets: Tweets,
    keys: Keys,
    retries: Retries,
    allocator: Allocator,
    outbox: Outbox,
    feed: Feed,
    index: search::Index,
}

/// Where [`Shard::look_up`] finds a tweet.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Here(&'a Shard),
    Fetched(&'a Found<TweetRef<'a>>),
}

/// Counts, and bytes of memory by kind.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub tweets: usize,
    pub keys: usize,
    pub tweet_bytes: usize,
    pub user_bytes: usize,
    pub key_bytes: usize,
    pub retry_bytes: usize,
    pub outbox_bytes: usize,
    pub search_bytes: usize,
}

impl Usage {
    pub fn bytes(&self) -> usize {
        let facts = self.tweet_bytes + self.user_bytes + self.key_bytes;
        facts + self.retry_bytes + self.outbox_bytes + self.search_bytes
    }
}

impl Shard {
    pub fn new(id: ShardId, setup: &Setup) -> Self {
        Self {
            id,
            placement: setup.placement.clone(),
            names: Names::default(),
            users: Users::new(setup.stream_cap),
            tweets: Tweets::new(setup.segment_bytes),
            keys: Keys::default(),
            retries: Retries::default(),
            allocator: Allocator::default(),
            outbox: Outbox::default(),
            feed: Feed::new(0, setup.feed_events),
            index: search::Index::default(),
        }
    }

    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    pub fn feed_end(&self) -> u64 {
        self.feed.end()
    }

    pub fn tweet(&self, id: Id) -> Found<TweetRef<'_>> {
        self.tweets.get(id).map(|record| self.present(record))
    }

    /// Finds each of `ids` in the source that its position gives. A lookup misses the cache three
    /// times in a row, so a group of them takes each step together.
    pub fn look_up<'a>(
        ids: &[Id],
        source: impl Fn(usize) -> Source<'a>,
        found: &mut Vec<Found<TweetRef<'a>>>,
    ) {
        const GROUP: usize = 20;
        found.reserve(ids.len());
        for (group, ids) in ids.chunks(GROUP).enumerate() {
            let source = |nth| source(group * GROUP + nth);
            let here = || {
                (0..ids.len()).filter_map(|nth| match source(nth) {
                    Source::Here(shard) => Some((nth, shard)),
                    Source::Fetched(_) => None,
                })
            };
            let mut hashes = [Hash::default(); GROUP];
            for (nth, shard) in here() {
                hashes[nth] = Hash::of(ids[nth]);
                shard.tweets.prefetch_slot(hashes[nth]);
            }
            for (nth, shard) in here() {
                shard.tweets.prefetch_body(hashes[nth]);
            }
            let mut records = [Found::Unknown; GROUP];
            for (nth, shard) in here() {
                records[nth] = shard.tweets.find(ids[nth], hashes[nth]);
                if let Found::Live(record) = &records[nth] {
                    prefetch(shard.names.get(record.author));
                }
            }
            found.extend((0..ids.len()).map(|nth| match source(nth) {
                Source::Here(shard) => records[nth].map(|record| shard.present(record)),
                Source::Fetched(found) => *found,
            }));
        }
    }

    #[inline]
    fn present<'a>(&'a self, record: Record<'a>) -> TweetRef<'a> {
        let Record { id, author, time_ms, text, meta } = record;
        TweetRef { id, author: self.names.get(author).as_bytes(), time_ms, text, meta }
    }

    fn user(&self, name: &str) -> Option<&User> {
        self.users.get(self.names.find(name)?)
    }

    fn follows(&self, user: &str, target: &str) -> bool {
        let edge = self.user(user).zip(self.names.find(target));
        edge.is_some_and(|(user, target)| user.following.contains(target.0))
    }

    pub fn usage(&self) -> Usage {
        Usage {
            tweets: self.tweets.len(),
            keys: self.keys.len(),
            tweet_bytes: self.tweets.memory(),
            user_bytes: self.names.memory() + self.users.memory(),
            key_bytes: self.keys.memory(),
            retry_bytes: self.retries.memory(),
            outbox_bytes: self.outbox.bytes(),
            search_bytes: self.index.memory(),
        }
    }
}

impl search::Tweets for Shard {
    #[inline]
    fn get(&self, id: u64) -> Option<(&str, &str)> {
        let record = self.tweets.get(Id(id)).live()?;
        Some((self.names.get(record.author), simdutf8::basic::from_utf8(record.text).ok()?))
    }
}
