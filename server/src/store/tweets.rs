//! The tweets that live on a shard: their bodies in segments, and the IDs of the deleted ones.

use std::{io, sync::Arc};

use roostdb_protocol::Id;

use super::{
    collections::{CowVec, Hash, Index, prefetch},
    names::NameNo,
    record::Record,
    segment::{OFFSET_BITS, SEGMENT_BYTES, Segment},
};
use crate::codec;

/// An index value with this bit numbers a tombstone. Any other is a segment and an offset.
const TOMBSTONE: u64 = 1 << 39;
const HAS_REACTIONS: u64 = 1 << 38;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Found<T> {
    Live(T),
    Deleted,
    /// Never stored here, or not yet.
    Unknown,
}

impl<T> Found<T> {
    #[inline]
    pub fn map<U>(self, live: impl FnOnce(T) -> U) -> Found<U> {
        match self {
            Self::Live(tweet) => Found::Live(live(tweet)),
            Self::Deleted => Found::Deleted,
            Self::Unknown => Found::Unknown,
        }
    }

    pub fn as_ref(&self) -> Found<&T> {
        match self {
            Self::Live(tweet) => Found::Live(tweet),
            Self::Deleted => Found::Deleted,
            Self::Unknown => Found::Unknown,
        }
    }

    pub fn live(self) -> Option<T> {
        if let Self::Live(tweet) = self { Some(tweet) } else { None }
    }
}

pub struct Tweets {
    sealed: Vec<Arc<Segment>>,
    open: Segment,
    seal_at: usize,
    tombstones: CowVec<Id, 1024>,
    index: Index,
    live: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Guess<'a> {
    bytes: &'a [u8],
    pub has_reactions: bool,
}

impl Guess<'_> {
    #[inline]
    pub fn author(&self) -> Option<NameNo> {
        Record::author(self.bytes)
    }
}

pub struct FrozenTweets {
    pub sealed: Vec<Arc<Segment>>,
    pub open: Vec<u8>,
    pub tombstones: CowVec<Id, 1024>,
}

impl Tweets {
    pub fn new(seal_at: usize) -> Self {
        Self {
            sealed: Vec::new(),
            open: Segment::default(),
            seal_at: seal_at.min(SEGMENT_BYTES),
            tombstones: CowVec::default(),
            index: Index::default(),
            live: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.live
    }

    pub fn get(&self, id: Id) -> Found<Record<'_>> {
        self.locate(id, Hash::of(id)).map_or(Found::Unknown, |(_, found)| found)
    }

    /// The first of three steps that a batch takes one after another, so that its misses overlap.
    #[inline]
    pub fn prefetch_slot(&self, hash: Hash) {
        self.index.prefetch(hash);
    }

    /// Finds where the tweet most likely is, and loads as much of it as a usual tweet has.
    #[inline]
    pub fn prefetch_body(&self, hash: Hash) -> Guess<'_> {
        let Some(at) = self.index.candidates(hash).next().filter(|at| at & TOMBSTONE == 0) else {
            return Guess::default();
        };
        let bytes = self.bytes_from(at);
        if let Some(lines) = bytes.first_chunk::<257>() {
            [0, 64, 128, 192, 256].into_iter().for_each(|offset| prefetch(&lines[offset]));
        }
        Guess { bytes, has_reactions: at & HAS_REACTIONS != 0 }
    }

    pub fn note_reactions(&mut self, id: Id) {
        if let Some((at, Found::Live(_))) = self.locate(id, Hash::of(id)) {
            self.index.replace(Hash::of(id), at, at | HAS_REACTIONS);
        }
    }

    #[inline]
    pub fn confirm<'a>(
        &'a self,
        id: Id,
        Guess { mut bytes, has_reactions }: Guess<'a>,
    ) -> Found<Record<'a>> {
        match Record::take(&mut bytes) {
            Some(record) if record.id == id => Found::Live(Record { has_reactions, ..record }),
            _ => self.get(id),
        }
    }

    #[inline]
    fn locate(&self, id: Id, hash: Hash) -> Option<(u64, Found<Record<'_>>)> {
        self.index.candidates(hash).find_map(|at| {
            if at & TOMBSTONE != 0 {
                return (self.tombstones[(at ^ TOMBSTONE) as usize] == id)
                    .then_some((at, Found::Deleted));
            }
            let record = Record::take(&mut self.bytes_from(at)).expect("the index names a record");
            (record.id == id).then_some((
                at,
                Found::Live(Record { has_reactions: at & HAS_REACTIONS != 0, ..record }),
            ))
        })
    }

    #[inline]
    fn bytes_from(&self, at: u64) -> &[u8] {
        let segment = self
            .sealed
            .get(((at & !HAS_REACTIONS) >> OFFSET_BITS) as usize)
            .map_or(&self.open, |sealed| sealed);
        &segment.bytes()[at as usize % SEGMENT_BYTES..]
    }

    /// The live tweets, in the order they arrived.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let segments = self.sealed.iter().map(Arc::as_ref).chain([&self.open]);
        let records = segments
            .map(Segment::bytes)
            .flat_map(|mut rest| std::iter::from_fn(move || Record::take(&mut rest)));
        records.filter(|record| self.get(record.id) != Found::Deleted)
    }

    pub fn deleted(&self) -> impl Iterator<Item = Id> {
        self.tombstones.iter().copied()
    }

    /// The caller knows that the ID is [`Found::Unknown`].
    pub fn insert(&mut self, record: &Record<'_>) {
        let (size, used) = (record.size(), self.open.bytes().len());
        if used > 0 && used + size > self.seal_at {
            self.sealed.push(Arc::new(std::mem::take(&mut self.open)));
        }
        let at = address(self.sealed.len(), self.open.bytes().len());
        record.write(self.open.extend(size));
        self.index.insert(Hash::of(record.id), at);
        self.live += 1;
    }

    /// Deletes the tweet if there is one, and retires its ID either way.
    pub fn delete(&mut self, id: Id) {
        let hash = Hash::of(id);
        let body = match self.locate(id, hash) {
            Some((_, Found::Deleted)) => return,
            found => found.map(|(at, _)| at),
        };
        let tombstone = TOMBSTONE | self.tombstones.push(id) as u64;
        match body {
            Some(at) => self.index.replace(hash, at, tombstone),
            None => self.index.insert(hash, tombstone),
        }
        self.live -= usize::from(body.is_some());
    }

    pub fn memory(&self) -> usize {
        let bodies = self.sealed.len() * self.seal_at + self.open.bytes().len();
        bodies + self.tombstones.memory() + self.index.memory()
    }

    pub fn freeze(&self) -> FrozenTweets {
        FrozenTweets {
            sealed: self.sealed.clone(),
            open: self.open.bytes().to_vec(),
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
        let mut tweets = Self { sealed, open: Segment::load(input)?, ..Self::new(seal_at) };
        let segments = || tweets.sealed.iter().map(Arc::as_ref).chain([&tweets.open]);
        let mut places = Vec::new();
        // The first segment says how many records to expect.
        if let Some(first) = tweets.sealed.first() {
            scan(first, 0, names, &mut places)?;
        }
        let mut index = Index::with_capacity(places.len() * tweets.sealed.len());
        for (number, segment) in segments().enumerate() {
            scan(segment, number, names, &mut places)?;
            for batch in places.chunks(32) {
                batch.iter().for_each(|&(hash, _)| index.prefetch(hash));
                batch.iter().for_each(|&(hash, at)| index.insert(hash, at));
            }
            tweets.live += places.len();
        }
        tweets.index = index;
        for _ in 0..codec::read::<u64>(input)? {
            tweets.delete(codec::read(input)?);
        }
        Ok(tweets)
    }
}

fn address(segment: usize, offset: usize) -> u64 {
    let at = (segment as u64) << OFFSET_BITS | offset as u64;
    assert!(at < HAS_REACTIONS, "a shard holds at most 256 GiB of tweets");
    at
}

/// Fills `places` with the index entries of a segment's records.
fn scan(
    segment: &Segment,
    number: usize,
    names: usize,
    places: &mut Vec<(Hash, u64)>,
) -> io::Result<()> {
    places.clear();
    let mut rest = segment.bytes();
    while !rest.is_empty() {
        let at = address(number, segment.bytes().len() - rest.len());
        let record = Record::take(&mut rest).filter(|record| (record.author.0 as usize) < names);
        let record = record.ok_or_else(|| codec::invalid("a segment holds a malformed tweet"))?;
        places.push((Hash::of(record.id), at));
    }
    Ok(())
}
