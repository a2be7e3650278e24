//! A view of a shard at one moment, taken without copying it, and the format it is saved in.
//!
//! ```text
//! names | users | open segment | dead records | tombstones | keys | reactions | reposts
//! | retry keys | allocator | outbox | custody | layout | feed position
//! | version of the text analysis | search index
//! ```
//!
//! Hash indexes are rebuilt on loading, and so is a search index of another version.
//! Sealed segments are saved beside this, once each.

use std::{
    io::{self, Write},
    sync::Arc,
};

use xxhash_rust::xxh3::Xxh3;

use super::{
    Allocator, Custody, Feed, Names, Outbox, Retries, Segment, Setup, Shard, Tweets, Users,
    collections::{Row, Rows, Table},
    keys::Entry,
    names::NameList,
    reactions::Reactions,
    reposts::Reposts,
    retries::RetryList,
    search::{self, ANALYSIS_VERSION},
    segment::Spill,
    tweets::FrozenTweets,
    users::{User, UserList},
};
use crate::{
    codec,
    layout::{Layout, ShardId},
};

pub struct Frozen {
    pub(super) id: ShardId,
    pub(super) names: NameList,
    pub(super) users: UserList,
    pub(super) tweets: FrozenTweets,
    pub(super) keys: Rows<Entry>,
    pub(super) reactions: Rows<Reactions>,
    pub(super) reposts: Rows<Reposts>,
    pub(super) retries: RetryList,
    allocator: Allocator,
    outbox: Outbox,
    pub(super) custody: Custody,
    layout: Option<Layout>,
    feed_end: u64,
    index: search::Frozen,
}

impl Shard {
    pub fn freeze(&self) -> Frozen {
        Frozen {
            id: self.id,
            custody: self.custody.clone(),
            layout: self.layout.clone(),
            names: self.names.freeze(),
            users: self.users.freeze(),
            tweets: self.tweets.freeze(),
            keys: self.keys.rows().clone(),
            reactions: self.reactions.rows().clone(),
            reposts: self.reposts.rows().clone(),
            retries: self.retries.freeze(),
            allocator: self.allocator.clone(),
            outbox: self.outbox.clone(),
            feed_end: self.feed.end(),
            index: self.index.freeze(),
        }
    }

    pub fn load(
        id: ShardId,
        setup: &Setup,
        sealed: Vec<Arc<Segment>>,
        input: &mut impl io::Read,
        spill: Spill<'_>,
    ) -> io::Result<Self> {
        let names = Names::load(input)?;
        let mut shard = Self {
            id,
            users: Users::load(input, names.len(), setup.stream_cap)?,
            tweets: Tweets::load(input, sealed, names.len(), setup.segment_bytes)?,
            keys: load_table(input, Entry::load)?,
            reactions: load_table(input, |input| Reactions::load(input, names.len()))?,
            reposts: load_table(input, codec::read)?,
            retries: Retries::load(input)?,
            allocator: codec::read(input)?,
            outbox: codec::read(input)?,
            custody: codec::read(input)?,
            layout: codec::read(input)?,
            feed: Feed::new(codec::read(input)?, setup.feed_events),
            index: search::Index::default(),
            names,
        };
        shard
            .reactions
            .rows()
            .iter()
            .for_each(|reactions| shard.tweets.note_reactions(*reactions.key()));
        if codec::read::<u32>(input)? == ANALYSIS_VERSION {
            shard.index = search::Index::read_within(input, setup.resident_bytes / 3, spill)?;
        } else {
            io::copy(input, &mut io::sink())?;
            for record in shard.tweets.iter() {
                let text = String::from_utf8_lossy(record.text);
                shard.index.add(record.id.0, shard.names.get(record.author), &text);
                shard.index.merge_all();
            }
        }
        Ok(shard)
    }
}

impl Frozen {
    pub fn sealed(&self) -> &[Arc<Segment>] {
        &self.tweets.sealed
    }

    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        self.save_facts(out, |out| self.tweets.save(out))?;
        codec::write(&ANALYSIS_VERSION, out)?;
        self.index.write(out)
    }

    fn save_facts<W: io::Write>(
        &self,
        out: &mut W,
        bodies: impl FnOnce(&mut W) -> io::Result<()>,
    ) -> io::Result<()> {
        save_all(self.names.iter(), codec::write, out)?;
        save_all(self.users.iter(), User::save, out)?;
        bodies(out)?;
        save_all(self.tweets.tombstones.iter(), codec::write, out)?;
        save_all(self.keys.iter(), Entry::save, out)?;
        save_all(self.reactions.iter(), Reactions::save, out)?;
        save_all(self.reposts.iter(), codec::write, out)?;
        save_all(self.retries.iter(), codec::write, out)?;
        codec::write(
            &(&self.allocator, &self.outbox, &self.custody, &self.layout, self.feed_end),
            out,
        )
    }

    /// The same on every replica that has applied the same entries. It leaves out the search index,
    /// whose runs depend on when the replica last loaded it.
    pub fn digest(&self) -> io::Result<u64> {
        let mut hasher = io::BufWriter::new(Xxh3::new());
        self.save_facts(&mut hasher, |out| {
            self.tweets.live().try_for_each(|(_, bytes)| out.write_all(bytes))
        })?;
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

fn load_table<T: Row, R: io::Read>(
    input: &mut R,
    load: impl Fn(&mut R) -> io::Result<T>,
) -> io::Result<Table<T>> {
    let mut table = Table::default();
    for _ in 0..codec::read::<u64>(input)? {
        table.push(load(input)?);
    }
    Ok(table)
}
