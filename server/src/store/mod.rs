//! The state machine of one shard. It has no runtime, clock or files: [`Shard::apply`] takes log
//! entries, [`query`] reads, and [`Shard::freeze`] gives a view to save.
//!
//! Each fact has one owner. An author's shard owns their stream, a user's shard their follows,
//! mutes and blocks, and the shard of a tweet's ID its body or its tombstone, and its likes.
//! The owner alone tells other shards, through its [`Outbox`].

pub mod allocator;
mod apply;
pub mod collections;
pub mod custody;
pub mod cut;
pub mod facts;
mod feed;
mod foresee;
mod frozen;
mod homes;
mod keys;
mod lookup;
mod names;
pub mod op;
mod outbox;
pub mod parcel;
pub mod query;
mod reactions;
mod record;
mod reposts;
mod retries;
pub mod search;
mod search_query;
mod segment;
mod touches;
mod tweets;
mod upkeep;
mod user_stream;
mod users;

use compact_str::CompactString;
use roostdb_protocol::{Code, Error, Id, Shown, Slot, command::Side};
use smallvec::SmallVec;

use self::{
    allocator::Allocator,
    collections::{Table, prefetch},
    custody::Custody,
    feed::Feed,
    keys::Keys,
    names::{NameNo, Names},
    reactions::Reactions,
    reposts::Reposts,
    retries::Retries,
    tweets::Tweets,
    users::{User, Users},
};
pub use self::{
    feed::{Change, FeedBatch},
    foresee::DiskRead,
    frozen::Frozen,
    lookup::Source,
    outbox::Outbox,
    segment::{SEGMENT_BYTES, Segment},
    touches::{TouchMark, Touches},
    tweets::Found,
    upkeep::Chore,
};
use crate::layout::{Epoch, Layout, Placement, ShardId};

/// What a node builds each of its shards with.
#[derive(Debug, Clone)]
pub struct Setup {
    /// The deployment's first. A shard's log has the moves since.
    pub placement: Placement,
    pub stream_cap: u32,
    /// When a segment is sealed.
    pub segment_bytes: usize,
    /// How many events the feed keeps.
    pub feed_events: usize,
    /// About how much of its tweets and its search index a shard loads into RAM. The rest is spilled.
    pub resident_bytes: usize,
}

pub struct Shard {
    id: ShardId,
    custody: Custody,
    /// On the keeper, the latest layout but the first.
    layout: Option<Layout>,
    names: Names,
    users: Users,
    tweets: Tweets,
    keys: Keys,
    reactions: Table<Reactions>,
    reposts: Table<Reposts>,
    retries: Retries,
    allocator: Allocator,
    outbox: Outbox,
    feed: Feed,
    index: search::Index,
}

pub fn not_found(id: Id) -> Error {
    Code::NotFound.because(format!("there is no tweet {id}: it was deleted, or never stored"))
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
    /// The part of the above that could leave RAM.
    pub spillable_bytes: usize,
    /// Of tweets that have left it.
    pub spilled_bytes: usize,
    /// No tweet from this ID on has.
    pub resident_from: Id,
    pub deleted: usize,
    /// A segment or the search index still holds a deleted tweet.
    pub has_dead: bool,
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
            custody: Custody::new(setup.placement.clone()),
            layout: None,
            names: Names::default(),
            users: Users::new(setup.stream_cap),
            tweets: Tweets::new(setup.segment_bytes),
            keys: Keys::default(),
            reactions: Table::default(),
            reposts: Table::default(),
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

    pub fn custody(&self) -> &Custody {
        &self.custody
    }

    /// Whoever expects another tenure of the shard is wrong about its slots.
    #[inline]
    pub fn tenure(&self) -> Epoch {
        self.custody.held.tenure(self.id)
    }

    pub fn layout_version(&self) -> u64 {
        self.layout.as_ref().map_or(0, |layout| layout.version)
    }

    /// For a restored shard, whose deployment starts its line of layouts anew.
    pub fn forget_layout(&mut self) {
        self.layout = None;
    }

    #[inline]
    fn routes(&self) -> &Placement {
        &self.custody.routes
    }

    #[inline]
    fn owns(&self, slot: impl FnOnce() -> Slot) -> bool {
        let held = &self.custody.held;
        (if held.shards() == 1 { ShardId(0) } else { held.of_slot(slot()) }) == self.id
    }

    pub fn feed_end(&self) -> u64 {
        self.feed.end()
    }

    /// A hint that these keys are about to be read.
    pub fn expect_keys<'k>(&self, keys: impl Iterator<Item = &'k [u8]> + Clone) {
        self.keys.prefetch(keys);
    }

    /// The same for these users.
    pub fn expect_users(&self, users: &[&str]) {
        self.users.prefetch(&self.names.find_all(users));
    }

    /// Whether the ID has a tombstone, or a tweet in RAM.
    pub fn knows(&self, id: Id) -> bool {
        self.tweets.spilled(id).next().is_none() && self.tweets.get(id) != Found::Unknown
    }

    fn user(&self, name: &str) -> Option<&User> {
        self.users.get(self.names.find(name)?)
    }

    fn update_user<T>(&mut self, name: &str, change: impl FnOnce(&mut User) -> T) -> T {
        self.users.update(self.names.intern(name), change)
    }

    /// `user` lives here, so this shard knows of blocks both ways.
    fn check_unblocked(&self, user: &str, other: &str) -> Result<(), Error> {
        let record = self.user(user).filter(|user| user.social().is_some());
        if record
            .is_some_and(|user| self.names.find(other).is_some_and(|other| user.has_block(other)))
        {
            let (user, other) = (Shown(user.as_bytes()), Shown(other.as_bytes()));
            return Err(
                Code::Denied.because(format!("there is a block between {user} and {other}"))
            );
        }
        Ok(())
    }

    fn roll_page(
        &self,
        user: &str,
        side: Side,
        cursor: u64,
        count: usize,
    ) -> (Vec<CompactString>, u64) {
        let roll = self.user(user).and_then(|user| user.roll(side));
        let (members, next) = roll.map(|roll| roll.page(cursor, count)).unwrap_or_default();
        (self.spell(members), next)
    }

    fn spell(&self, members: impl IntoIterator<Item = u32>) -> Vec<CompactString> {
        let names = members.into_iter().map(|member| self.names.get(NameNo(member)));
        let names = SmallVec::<[_; 128]>::from_iter(names.inspect(|&name| prefetch(name)));
        names.into_iter().cloned().collect()
    }

    pub fn usage(&self) -> Usage {
        Usage {
            tweets: self.tweets.len(),
            keys: self.keys.rows().len(),
            tweet_bytes: self.tweets.memory() + self.reactions.memory(),
            user_bytes: self.names.memory() + self.users.memory() + self.reposts.memory(),
            key_bytes: self.keys.memory(),
            retry_bytes: self.retries.memory(),
            outbox_bytes: self.outbox.bytes(),
            search_bytes: self.index.memory(),
            spillable_bytes: self.tweets.spillable_bytes() + self.index.spillable_bytes(),
            spilled_bytes: self.tweets.spilled_bytes(),
            resident_from: self.tweets.resident_from(),
            deleted: self.tweets.tombstones(),
            has_dead: self.tweets.has_dead() || self.index.has_removed(),
        }
    }
}

impl search::Tweets for Shard {
    #[inline]
    fn get(&self, id: u64) -> Option<(&str, &str)> {
        if self.custody.has_strays() && !self.owns(|| Slot::of_id(Id(id))) {
            return None;
        }
        let record = self.tweets.get(Id(id)).live()?;
        Some((self.names.get(record.author), simdutf8::basic::from_utf8(record.text).ok()?))
    }

    /// A tweet of a slot that lives here is live or has a tombstone.
    #[inline]
    fn has(&self, id: u64) -> bool {
        self.owns(|| Slot::of_id(Id(id))) && !self.tweets.is_deleted(Id(id))
    }

    #[inline]
    fn is_spilled(&self, id: u64) -> bool {
        self.tweets.spilled(Id(id)).next().is_some()
    }
}
