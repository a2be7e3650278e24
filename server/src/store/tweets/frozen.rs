//! Freezes, saves and loads a shard's tweets. The index is not saved: loading scans the segments.

use std::{io, sync::Arc};

use roostdb_protocol::Id;

use super::{Dead, Tweets, address, live, place};
use crate::{
    codec,
    store::{
        collections::{CowVec, Hash, Index},
        record::Record,
        segment::{OpenSegment, Segment, records},
    },
};

pub struct FrozenTweets {
    pub sealed: Vec<Arc<Segment>>,
    open: Vec<u8>,
    dead: Dead,
    pub tombstones: CowVec<Id, 1024>,
}

impl FrozenTweets {
    /// Replicas compact at different times, and differ only in the other records.
    pub fn live(&self) -> impl Iterator<Item = (Record<'_>, &[u8])> {
        live(self.sealed.iter().map(|sealed| sealed.bytes()).chain([&self.open[..]]), &self.dead)
    }

    /// All but the sealed segments and the tombstones.
    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        Segment::save(&self.open, out)?;
        codec::write(&self.dead, out)
    }
}

impl Tweets {
    pub fn freeze(&self) -> FrozenTweets {
        FrozenTweets {
            sealed: self.sealed.clone(),
            open: self.open.as_ref().to_vec(),
            dead: self.dead.clone(),
            tombstones: self.tombstones.clone(),
        }
    }

    /// Every author must be below `names`.
    pub fn load(
        input: &mut impl io::Read,
        sealed: Vec<Arc<Segment>>,
        names: usize,
        seal_at: usize,
    ) -> io::Result<Self> {
        let mut tweets = Self { open: OpenSegment::load(input)?, ..Self::new(seal_at) };
        tweets.dead = codec::read(input)?;
        tweets.dead.values_mut().for_each(|offsets| offsets.sort_unstable());
        sealed.into_iter().for_each(|segment| tweets.push(segment));
        let mut live = 0;
        let mut places = Vec::new();
        // The first segment says how many records to expect.
        if let Some(first) = tweets.sealed.first() {
            scan(first.bytes(), 0, names, &mut places)?;
        }
        let mut index = Index::with_capacity(places.len() * tweets.sealed.len());
        for (number, segment) in tweets.segments().enumerate() {
            scan(segment, number, names, &mut places)?;
            if let Some(dead) = tweets.dead.get(&number) {
                places.retain(|&(_, at)| dead.binary_search(&place(at).1).is_err());
            }
            for batch in places.chunks(32) {
                batch.iter().for_each(|&(hash, _)| index.prefetch(hash));
                batch.iter().for_each(|&(hash, at)| index.insert(hash, at));
            }
            live += places.len();
        }
        (tweets.index, tweets.live) = (index, live);
        for _ in 0..codec::read::<u64>(input)? {
            tweets.delete(codec::read(input)?);
        }
        Ok(tweets)
    }
}

/// Fills `places` with the index entries of a segment's records.
fn scan(
    segment: &[u8],
    number: usize,
    names: usize,
    places: &mut Vec<(Hash, u64)>,
) -> io::Result<()> {
    places.clear();
    let mut end = 0;
    for (span, record) in
        records(segment).take_while(|(_, record)| (record.author.0 as usize) < names)
    {
        places.push((Hash::of(record.id), address(number, span.start)));
        end = span.end;
    }
    if end < segment.len() {
        Err(codec::invalid("a segment holds a malformed tweet"))
    } else {
        Ok(())
    }
}
