//! The latest tweets' postings, in order of arrival and searchable at once.
//!
//! Postings whose keys share a slot are chained, latest first, so adding one is two writes and no
//! choice of keys can slow it. Sealing sorts them into a run.

use std::ops::Range;

use super::candidates::{List, Source};
use super::ids::IdsWriter;
use super::keys::{FOLLOWER_MASK, Key, Probe, TAIL_BITS, tail_of};
use super::postings::{Doc, Posting, doc_of, is_followed_by, posting};
use super::run::{Run, RunWriter};

const SLOT_BITS: u32 = 14;
const SLOTS: usize = 1 << SLOT_BITS;
const END_OF_CHAIN: u32 = u32::MAX;

#[derive(Clone)]
pub struct Buffer {
    tweets: Vec<Arrival>,
    links: Vec<Link>,
    slots: Box<[Slot; SLOTS]>,
    lowest: u64,
}

#[derive(Clone, Copy)]
struct Arrival {
    id: u64,
    /// The highest ID of this tweet and those that came before it.
    ceiling: u64,
    first_link: u32,
}

#[derive(Clone, Copy)]
struct Link {
    key: Key,
    /// Numbers its tweet by arrival, since docs count from the latest and so keep changing.
    posting: Posting,
    earlier: u32,
}

#[derive(Clone, Copy)]
struct Slot {
    latest: u32,
    len: u32,
}

const EMPTY_SLOT: Slot = Slot { latest: END_OF_CHAIN, len: 0 };

impl Default for Buffer {
    fn default() -> Buffer {
        Buffer::with_room(0, 0)
    }
}

impl Buffer {
    /// For somewhat more than this.
    pub fn with_room(tweets: usize, postings: usize) -> Buffer {
        Buffer {
            tweets: Vec::with_capacity(tweets + tweets / 16),
            links: Vec::with_capacity(postings + postings / 16),
            slots: Box::new([EMPTY_SLOT; SLOTS]),
            lowest: u64::MAX,
        }
    }

    /// Starts a tweet, to which the following postings belong.
    pub fn open(&mut self, id: u64) {
        let ceiling = self.tweets.last().map_or(id, |last| last.ceiling.max(id));
        self.tweets.push(Arrival { id, ceiling, first_link: self.links.len() as u32 });
        self.lowest = self.lowest.min(id);
    }

    #[inline(always)]
    pub fn push(&mut self, Probe { key, follower }: Probe) {
        let slot = &mut self.slots[slot_of(key)];
        let link = Link {
            key,
            posting: posting(self.tweets.len() as Doc - 1, follower.unwrap_or(0)),
            earlier: slot.latest,
        };
        *slot = Slot { latest: self.links.len() as u32, len: slot.len + 1 };
        self.links.push(link);
    }

    pub fn postings(&self) -> usize {
        self.links.len()
    }

    pub fn lowest(&self) -> u64 {
        self.lowest
    }

    /// The highest ID of `doc` and the docs after it, if there are any.
    pub fn ceiling(&self, doc: Doc) -> Option<u64> {
        self.tweets.iter().nth_back(doc as usize).map(|tweet| tweet.ceiling)
    }

    pub fn memory(&self) -> usize {
        self.tweets.capacity() * size_of::<Arrival>()
            + self.links.capacity() * size_of::<Link>()
            + size_of_val(&*self.slots)
    }

    /// The same tweets as a run, unless there are none.
    pub fn seal(&self) -> Option<Run> {
        let docs = self.tweets.len();
        if docs == 0 {
            return None;
        }
        let mut order: Vec<usize> = (0..docs).collect();
        order.sort_by_key(|&arrival| self.tweets[arrival].id);
        let mut ids = IdsWriter::new(docs, 8 * docs);
        let (mut places, mut doc_by_arrival) =
            (Vec::with_capacity(self.links.len()), vec![0; docs]);
        for (doc, &arrival) in (0..).zip(order.iter().rev()) {
            ids.push(self.tweets[arrival].id);
            doc_by_arrival[arrival] = doc;
            let links = (self.tweets[arrival].first_link..).zip(self.links_of(arrival));
            places
                .extend(links.map(|(at, link)| link.key >> TAIL_BITS << TAIL_BITS | Key::from(at)));
        }
        let pairs = sort_by_key(places, |at| {
            let link = self.links[at];
            (link.key, posting(doc_by_arrival[doc_of(link.posting) as usize], link.posting))
        });
        let keys = 1 + pairs.windows(2).filter(|pair| pair[0].0 != pair[1].0).count();
        let mut run = RunWriter::new(docs, keys, 4 * pairs.len());
        let mut list = Vec::new();
        for same_key in pairs.chunk_by(|a, b| a.0 == b.0) {
            list.resize(list.len().max(same_key.len()), 0);
            let len = drop_repeats(same_key, &mut list);
            run.add(same_key[0].0, &list[..len]);
        }
        Some(run.finish(0, ids.finish()))
    }

    /// Turns a doc into its number by arrival, and back.
    fn reverse(&self, doc: Doc) -> usize {
        self.tweets.len() - 1 - doc as usize
    }

    fn links_of(&self, arrival: usize) -> &[Link] {
        let end =
            self.tweets.get(arrival + 1).map_or(self.links.len(), |next| next.first_link as usize);
        &self.links[self.tweets[arrival].first_link as usize..end]
    }
}

#[inline(always)]
fn slot_of(key: Key) -> usize {
    (key >> (Key::BITS - SLOT_BITS)) as usize
}

/// A stable radix sort of the keys' top bits: two passes, and no comparison to mispredict. Each of
/// `hashes` is a key with its pair's position in place of its tail.
fn sort_by_key(
    mut hashes: Vec<Key>,
    pair_at: impl Fn(usize) -> (Key, Posting),
) -> Vec<(Key, Posting)> {
    const DIGITS: usize = 2;
    const DIGIT_BITS: usize = 11;
    let top = |key: Key| (key >> (Key::BITS as usize - DIGITS * DIGIT_BITS)) as usize;
    let digit = |key: Key, place: usize| top(key) >> (place * DIGIT_BITS) & ((1 << DIGIT_BITS) - 1);
    let mut counts = [[0u32; 1 << DIGIT_BITS]; DIGITS];
    for &hash in &hashes {
        (0..DIGITS).for_each(|place| counts[place][digit(hash, place)] += 1);
    }
    let mut sorted = vec![0; hashes.len()];
    for (place, starts) in counts.iter_mut().enumerate() {
        starts.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total));
        for &hash in &hashes {
            let start = &mut starts[digit(hash, place)];
            sorted[*start as usize] = hash;
            *start += 1;
        }
        std::mem::swap(&mut hashes, &mut sorted);
    }
    drop(sorted);
    let mut pairs: Vec<_> =
        hashes.into_iter().map(|hash| pair_at(tail_of(hash) as usize)).collect();
    // Few keys share their top bits.
    let mut sorted = 0;
    while let Some(at) = pairs[sorted..].windows(2).position(|pair| pair[0].0 > pair[1].0) {
        let shared = top(pairs[sorted + at].0);
        let start = pairs.partition_point(|&(key, _)| top(key) < shared);
        sorted = pairs.partition_point(|&(key, _)| top(key) <= shared);
        pairs[start..sorted].sort_by_key(|&(key, _)| key);
    }
    pairs
}

/// Copies the distinct postings to the front of `list`, and counts them.
#[inline(always)]
fn drop_repeats(same_key: &[(Key, Posting)], list: &mut [Posting]) -> usize {
    let (mut len, mut doc, mut seen) = (0, Doc::MAX, 0u32);
    for &(_, posting) in same_key {
        let follower = 1 << (posting & FOLLOWER_MASK);
        seen = if doc_of(posting) == doc { seen } else { 0 };
        list[len] = posting;
        len += usize::from(seen & follower == 0);
        seen |= follower;
        doc = doc_of(posting);
    }
    len
}

impl Source for Buffer {
    type List<'a> = Chain<'a>;

    fn docs(&self) -> usize {
        self.tweets.len()
    }

    fn id(&self, doc: Doc) -> u64 {
        self.tweets[self.reverse(doc)].id
    }

    fn find(&self, key: Key) -> Option<Chain<'_>> {
        let slot = self.slots[slot_of(key)];
        (slot.len > 0).then_some(Chain { buffer: self, key, slot })
    }
}

/// The postings of one key in the buffer.
#[derive(Clone, Copy)]
pub struct Chain<'a> {
    buffer: &'a Buffer,
    key: Key,
    slot: Slot,
}

impl List for Chain<'_> {
    fn len(&self) -> usize {
        self.slot.len as usize
    }

    fn collect(&self, docs: Range<Doc>, follower: Option<u32>, out: &mut Vec<Doc>) {
        let mut next = self.slot.latest;
        while let Some(link) = self.buffer.links.get(next as usize) {
            let doc = self.buffer.reverse(doc_of(link.posting)) as Doc;
            if doc >= docs.end {
                return;
            }
            if doc >= docs.start && self.accepts(link, follower) {
                out.push(doc);
            }
            next = link.earlier;
        }
    }

    /// A tweet's own links lie together, and are far fewer than those of a common word.
    fn retain(&self, follower: Option<u32>, docs: &mut Vec<Doc>) {
        docs.retain(|&doc| {
            self.buffer
                .links_of(self.buffer.reverse(doc))
                .iter()
                .any(|link| self.accepts(link, follower))
        });
    }
}

impl Chain<'_> {
    /// Shows `visit` each tweet's ID and the ceiling of those before it, the latest first, for as long
    /// as it gives true.
    #[inline(always)]
    pub fn walk(&self, mut visit: impl FnMut(u64, u64) -> bool) {
        let mut next = self.slot.latest;
        while let Some(link) = self.buffer.links.get(next as usize) {
            let Arrival { id, ceiling, .. } = self.buffer.tweets[doc_of(link.posting) as usize];
            if link.key == self.key && !visit(id, ceiling) {
                return;
            }
            next = link.earlier;
        }
    }

    fn accepts(&self, link: &Link, follower: Option<u32>) -> bool {
        link.key == self.key && is_followed_by(link.posting, follower)
    }
}
