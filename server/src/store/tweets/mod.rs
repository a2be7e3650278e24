//! The tweets that live on a shard: their bodies in segments, and the IDs of the deleted ones.

mod found;
mod frozen;

use std::{collections::BTreeMap, sync::Arc};

use roostdb_protocol::Id;

pub use self::{found::Found, frozen::FrozenTweets};
use super::{
    collections::{CowVec, Hash, Index, prefetch},
    names::NameNo,
    record::Record,
    segment::{Move, OFFSET_BITS, OpenSegment, SEGMENT_BYTES, Segment, records},
    touches::Touches,
};

/// An index value with this bit numbers a tombstone. Any other is a segment and an offset.
const TOMBSTONE: u64 = 1 << 39;
const HAS_REACTIONS: u64 = 1 << 38;

/// By segment, the offsets of the records that it holds in vain: deleted, or moved to another shard.
type Dead = BTreeMap<usize, Vec<usize>>;

pub struct Tweets {
    sealed: Vec<Arc<Segment>>,
    open: OpenSegment,
    dead: Dead,
    /// The bytes of the sealed segments that are in RAM, and of those that are not.
    resident_bytes: usize,
    spilled_bytes: usize,
    /// No tweet from this ID on has left RAM.
    resident_from: Id,
    seal_at: usize,
    tombstones: CowVec<Id, 1024>,
    index: Index,
    live: usize,
    pub touches: Touches,
}

/// Where a tweet most likely is, going by the index alone. [`Tweets::confirm`] makes sure.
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

impl Tweets {
    pub fn new(seal_at: usize) -> Self {
        Self {
            sealed: Vec::new(),
            open: OpenSegment::default(),
            dead: BTreeMap::new(),
            resident_bytes: 0,
            spilled_bytes: 0,
            resident_from: Id(0),
            seal_at: seal_at.min(SEGMENT_BYTES),
            tombstones: CowVec::default(),
            index: Index::default(),
            live: 0,
            touches: Touches::default(),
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
        let is_in_ram = |&at: &u64| at & TOMBSTONE == 0 && self.spilled_at(at).is_none();
        let Some(at) = self.index.candidates(hash).next().filter(is_in_ram) else {
            return Guess::default();
        };
        let bytes = self.bytes_from(at);
        if let Some(lines) = bytes.first_chunk::<257>() {
            [0, 64, 128, 192, 256].into_iter().for_each(|offset| prefetch(&lines[offset]));
        }
        Guess { bytes, has_reactions: at & HAS_REACTIONS != 0 }
    }

    /// Goes with every change to a tweet's reactions.
    pub fn note_reactions(&mut self, id: Id) {
        if let Some((at, Found::Live(_))) = self.locate(id, Hash::of(id)) {
            self.index.replace(Hash::of(id), at, at | HAS_REACTIONS);
            self.touches.push(id);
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
            if id >= self.resident_from && self.spilled_at(at).is_some() {
                return None;
            }
            #[cfg(test)]
            self.spilled_at(at).inspect(|_| crate::store::foresee::tests::note_disk_read(id));
            let record = Record::take(&mut self.bytes_from(at)).expect("the index names a record");
            (record.id == id).then_some((
                at,
                Found::Live(Record { has_reactions: at & HAS_REACTIONS != 0, ..record }),
            ))
        })
    }

    #[inline]
    fn bytes_from(&self, at: u64) -> &[u8] {
        let (number, offset) = place(at);
        &self.sealed.get(number).map_or(self.open.as_ref(), |sealed| sealed.bytes())[offset..]
    }

    fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.sealed.iter().map(|sealed| sealed.bytes()).chain([self.open.as_ref()])
    }

    /// The live tweets, in the order they arrived.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        live(self.segments(), &self.dead).map(|(record, _)| record)
    }

    pub fn deleted(&self) -> impl Iterator<Item = Id> {
        self.tombstones.iter().copied()
    }

    /// The caller knows that the ID is [`Found::Unknown`].
    pub fn insert(&mut self, record: &Record<'_>) {
        let (size, used) = (record.size(), self.open.as_ref().len());
        if used > 0 && used + size > self.seal_at {
            let sealed = std::mem::take(&mut self.open).seal();
            self.push(sealed.into());
        }
        let at = address(self.sealed.len(), self.open.as_ref().len());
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
            Some(at) => {
                self.index.replace(hash, at, tombstone);
                self.touches.push(id);
                let (number, offset) = place(at);
                self.dead.entry(number).or_default().push(offset);
            }
            None => self.index.insert(hash, tombstone),
        }
        self.live -= usize::from(body.is_some());
    }

    /// Makes the ID unknown again.
    pub fn forget(&mut self, id: Id) {
        let hash = Hash::of(id);
        let Some((at, _)) = self.locate(id, hash) else { return };
        self.index.remove(hash, at);
        if at & TOMBSTONE == 0 {
            let (number, offset) = place(at);
            self.dead.entry(number).or_default().push(offset);
            self.live -= 1;
        } else if let Some(last) = self.tombstones.pop().filter(|&last| last != id) {
            // The last tombstone fills the gap.
            self.index.replace(Hash::of(last), TOMBSTONE | self.tombstones.len() as u64, at);
            *self.tombstones.get_mut((at ^ TOMBSTONE) as usize) = last;
        }
    }

    fn push(&mut self, segment: Arc<Segment>) {
        self.count_in(&segment);
        self.sealed.push(segment);
    }

    fn count_in(&mut self, segment: &Segment) {
        *self.tally(segment) += segment.bytes().len();
        let above = segment.highest.map_or(0, |Id(highest)| highest.saturating_add(1));
        self.resident_from = self.resident_from.max(Id(above));
    }

    fn tally(&mut self, segment: &Segment) -> &mut usize {
        if segment.is_spilled() { &mut self.spilled_bytes } else { &mut self.resident_bytes }
    }

    pub fn spillable_bytes(&self) -> usize {
        self.resident_bytes
    }

    pub fn spilled_bytes(&self) -> usize {
        self.spilled_bytes
    }

    pub fn tombstones(&self) -> usize {
        self.tombstones.len()
    }

    pub fn has_dead(&self) -> bool {
        !self.dead.is_empty()
    }

    pub fn oldest_resident(&self) -> Option<(usize, Arc<Segment>)> {
        let number = self
            .sealed
            .iter()
            .position(|sealed| !sealed.is_spilled() && !sealed.bytes().is_empty())?;
        Some((number, self.sealed[number].clone()))
    }

    pub fn resident_from(&self) -> Id {
        self.resident_from
    }

    /// Where the tweet may lie outside RAM. It goes by the index alone, as does the next.
    #[inline]
    pub fn spilled(&self, id: Id) -> impl Iterator<Item = (&Arc<Segment>, usize)> {
        let places = (id < self.resident_from).then(|| self.index.candidates(Hash::of(id)));
        let places = places.into_iter().flatten().filter(|at| at & TOMBSTONE == 0);
        places.filter_map(|at| Some((self.spilled_at(at)?, place(at).1)))
    }

    #[inline]
    pub fn is_deleted(&self, id: Id) -> bool {
        let is_its =
            |at: u64| at & TOMBSTONE != 0 && self.tombstones[(at ^ TOMBSTONE) as usize] == id;
        !self.tombstones.is_empty() && self.index.candidates(Hash::of(id)).any(is_its)
    }

    #[inline]
    fn spilled_at(&self, at: u64) -> Option<&Arc<Segment>> {
        self.sealed.get(place(at).0).filter(|sealed| sealed.is_spilled())
    }

    pub fn next_with_dead(&self, from: usize) -> Option<(usize, Arc<Segment>, Vec<usize>)> {
        let (&number, dead) = self.dead.range(from..).next()?;
        Some((number, self.sealed.get(number)?.clone(), dead.clone()))
    }

    /// Does nothing if segment `number` is no longer `old`. A compaction gives its `moves`.
    pub fn replace(
        &mut self,
        number: usize,
        old: &Arc<Segment>,
        new: Segment,
        moves: Option<Vec<Move>>,
    ) {
        if self.sealed.get(number).is_some_and(|sealed| Arc::ptr_eq(sealed, old)) {
            *self.tally(old) -= old.bytes().len();
            self.count_in(&new);
            self.sealed[number] = new.into();
            moves.inspect(|moves| self.follow(number, moves));
        }
    }

    pub fn compact_open(&mut self) {
        let number = self.sealed.len();
        if let Some(dead) = self.dead.get(&number) {
            let (kept, moves) = OpenSegment::compacted(self.open.as_ref(), dead.clone());
            self.open = kept;
            self.follow(number, &moves);
        }
    }

    /// Points the index at a compacted segment. A tweet that it lacks was deleted meanwhile.
    fn follow(&mut self, number: usize, moves: &[Move]) {
        self.dead.remove(&number);
        for moves in moves.chunks(32) {
            moves.iter().for_each(|&(id, ..)| self.index.prefetch(Hash::of(id)));
            for &(id, old, new) in moves {
                let found = self
                    .index
                    .candidates(Hash::of(id))
                    .find(|at| at & !HAS_REACTIONS == address(number, old));
                match found {
                    Some(at) => self.index.replace(
                        Hash::of(id),
                        at,
                        address(number, new) | at & HAS_REACTIONS,
                    ),
                    None => self.dead.entry(number).or_default().push(new),
                }
            }
        }
    }

    pub fn memory(&self) -> usize {
        // A spilled page of 4 KiB leaves a checksum behind.
        let bodies = self.resident_bytes + self.spilled_bytes / 1024 + self.open.as_ref().len();
        bodies + self.tombstones.memory() + self.index.memory()
    }
}

fn address(segment: usize, offset: usize) -> u64 {
    let at = (segment as u64) << OFFSET_BITS | offset as u64;
    assert!(at < HAS_REACTIONS, "a shard takes at most 256 GiB of tweets in its life");
    at
}

/// The segment and the offset.
#[inline]
fn place(at: u64) -> (usize, usize) {
    (((at & !HAS_REACTIONS) >> OFFSET_BITS) as usize, at as usize % SEGMENT_BYTES)
}

/// The live records, each with its bytes.
fn live<'a>(
    segments: impl Iterator<Item = &'a [u8]>,
    dead: &'a Dead,
) -> impl Iterator<Item = (Record<'a>, &'a [u8])> {
    segments.enumerate().flat_map(|(number, segment)| {
        let mut dead = dead.get(&number).cloned().unwrap_or_default();
        dead.sort_unstable();
        let live =
            records(segment).filter(move |(span, _)| dead.binary_search(&span.start).is_err());
        live.map(|(span, record)| (record, &segment[span]))
    })
}
