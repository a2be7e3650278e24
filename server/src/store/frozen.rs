//! A view of a shard at one moment, taken without copying it, and the format it is saved in.
//!
//! ```text
//! names | users | open segment | tombstones | keys | retry keys | allocator | outbox | feed position
//! ```
//!
//! The indexes are rebuilt on loading. Sealed segments are saved beside this, once each.

use std::{io, sync::Arc};

use xxhash_rust::xxh3::Xxh3;

use super::{
    Allocator, Feed, Keys, Names, Outbox, Retries, Segment, Setup, Shard, Tweets, Users,
    keys::{Entry, EntryList},
    names::NameList,
    retries::RetryList,
    tweets::FrozenTweets,
    users::{User, UserList},
};
use crate::{codec, layout::ShardId};

pub struct Frozen {
    names: NameList,
    users: UserList,
    tweets: FrozenTweets,
    keys: EntryList,
    retries: RetryList,
    allocator: Allocator,
    outbox: Outbox,
    feed_end: u64,
}

impl Shard {
    pub fn freeze(&self) -> Frozen {
        Frozen {
            names: self.names.freeze(),
            users: self.users.freeze(),
            tweets: self.tweets.freeze(),
            keys: self.keys.freeze(),
            retries: self.retries.freeze(),
            allocator: self.allocator.clone(),
            outbox: self.outbox.clone(),
            feed_end: self.feed.end(),
        }
    }

    pub fn load(
        id: ShardId,
        setup: &Setup,
        sealed: Vec<Arc<Segment>>,
        input: &mut impl io::Read,
    ) -> io::Result<Self> {
        let names = Names::load(input)?;
        Ok(Self {
            id,
            placement: setup.placement.clone(),
            users: Users::load(input, names.len(), setup.stream_cap)?,
            tweets: Tweets::load(input, sealed, names.len(), setup.segment_bytes)?,
            keys: Keys::load(input)?,
            retries: Retries::load(input)?,
            allocator: codec::read(input)?,
            outbox: codec::read(input)?,
            feed: Feed::new(codec::read(input)?, setup.feed_events),
            names,
        })
    }
}

impl Frozen {
    pub fn sealed(&self) -> &[Arc<Segment>] {
        &self.tweets.sealed
    }

    pub fn save<W: io::Write>(&self, out: &mut W) -> io::Result<()> {
        save_all(self.names.iter(), codec::write, out)?;
        save_all(self.users.iter(), User::save, out)?;
        Segment::save(&self.tweets.open, out)?;
        save_all(self.tweets.tombstones.iter(), codec::write, out)?;
        save_all(self.keys.iter(), Entry::save, out)?;
        save_all(self.retries.iter(), codec::write, out)?;
        codec::write(&(&self.allocator, &self.outbox, self.feed_end), out)
    }

    /// The same on every replica that has applied the same entries.
    pub fn digest(&self) -> io::Result<u64> {
        let mut hasher = io::BufWriter::new(Xxh3::new());
        save_all(
            self.sealed().iter(),
            |segment, out| codec::write(&segment.digest(), out),
            &mut hasher,
        )?;
        self.save(&mut hasher)?;
        Ok(hasher.into_inner()?.digest())
    }
}

fn save_all<T, W: io::Write>(
    mut items: impl ExactSizeIterator<Item = T>,
    save: impl Fn(T, &mut W) -> io::Result<()>,
    out: &mut W,
) -> io::Result<()> {
    codec::write(&items.len(), out)?;
    items.try_for_each(|item| save(item, out))
}
