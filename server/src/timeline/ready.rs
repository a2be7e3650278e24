//! Copies of the tweets on the newest pages of friends, tags and replies, as reply bytes.
//!
//! Many readers are sent the same few recent tweets, and a copy needs no lookup and no formatting.
//! Before a run of reads uses any, it drops the copies of the tweets that its shards have touched
//! since. So a copy is as new as the shard. Copies pile up in one buffer, which is emptied when full.
//!
//! ```text
//! id: 8 | version: 1 | kind: 1 | reactors: 1 | [original: 8] | a print of each reactor: 2 | reply
//! ```
//!
//! A repost's reply stops where its original's begins. A copy has no `liked` or `reposted`, so it is
//! not for a viewer whose print is among those of the users who have done either.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Buf;
use roostdb_protocol::{
    Id,
    resp::{Replies, TweetRef, Version},
};
use smallvec::SmallVec;

use crate::{
    cluster::Cluster,
    lock::ReadMostly,
    store::{
        Shard, Source, TouchMark,
        collections::{Hash, Index, prefetch_bytes},
    },
};

/// Some 100,000 usual tweets.
const MOST_BYTES: usize = 32 << 20;
/// And no more than one part in so many of the memory limit.
const PARTS_OF_LIMIT: usize = 64;
/// The cost of a larger tweet is all in its bytes.
const LARGEST_TWEET_BYTES: usize = 2048;
const MOST_REACTORS: u64 = 64;
/// An index value is a copy's offset, and below that its length.
const LENGTH_BITS: u32 = 12;

/// How many tweets ahead a page starts loading their copies.
const AHEAD: usize = 8;

const PLAIN: u8 = 0;
const REPLY: u8 = 1;
const REPOST: u8 = 2;

pub struct Ready {
    /// It is taken before any shard's lock.
    copies: ReadMostly<Copies>,
    is_full: AtomicBool,
    most_bytes: usize,
}

#[derive(Default)]
struct Copies {
    bytes: Vec<u8>,
    index: Index,
    /// By shard: no copy is older than this.
    marks: Vec<TouchMark>,
}

struct Kept<'a> {
    kind: u8,
    original: Option<Id>,
    prints: &'a [[u8; 2]],
    reply: &'a [u8],
}

/// A tweet that has no copy to send, and where in the replies it belongs.
pub struct Gap {
    pub id: Id,
    pub at: usize,
}

fn print(user: &str) -> [u8; 2] {
    (Hash::of(user).bits() as u16).to_le_bytes()
}

fn span(place: u64) -> std::ops::Range<usize> {
    let start = (place >> LENGTH_BITS) as usize;
    start..start + place as usize % (1 << LENGTH_BITS)
}

/// A repost has counts only in a circle of loaded history, and they would follow its original.
pub fn is_worth_a_copy(tweet: &TweetRef<'_>) -> bool {
    tweet.size() <= LARGEST_TWEET_BYTES
        && tweet.talk.as_ref().is_none_or(|talk| match talk.repost_of {
            Some(_) => talk.likes + talk.reposts + talk.replies == 0,
            None => talk.likes + talk.reposts <= MOST_REACTORS,
        })
}

impl Ready {
    pub fn new(max_memory: usize) -> Self {
        let most_bytes = MOST_BYTES.min(max_memory / PARTS_OF_LIMIT);
        Self { copies: ReadMostly::default(), is_full: false.into(), most_bytes }
    }

    pub fn memory(&self) -> usize {
        let copies = self.copies.read();
        copies.bytes.len() + copies.index.memory()
    }

    /// Drops the copies that this node's replicas have outdated.
    pub fn catch_up(&self, cluster: &Cluster) {
        let map = cluster.map();
        let replicas = || map.layout.shard_ids().map(|shard| map.replica(shard));
        let ends = || replicas().map(|replica| replica.map(|it| it.read().touches().end()));
        if ends().eq(self.copies.read().marks.iter().copied().map(Some)) {
            return;
        }
        let mut copies = self.copies.write();
        let (old, mut new) = (std::mem::take(&mut copies.marks), Vec::new());
        let mut is_exact = replicas().count() == old.len();
        for (nth, replica) in replicas().flatten().enumerate() {
            let shard = replica.read();
            match old.get(nth).and_then(|&mark| shard.touches().since(mark)) {
                Some(touched) => touched.for_each(|id| copies.forget(id)),
                None => is_exact = false,
            }
            new.push(shard.touches().end());
        }
        is_exact &= new.len() == old.len();
        if !is_exact && !copies.bytes.is_empty() {
            self.empty(&mut copies);
        }
        copies.marks = new;
    }

    /// Called now and then, which bounds both the cost of refilling and the life of deleted text.
    pub fn tidy(&self, cluster: &Cluster, needs_memory: bool) {
        if needs_memory || self.is_full.load(Relaxed) {
            self.empty(&mut self.copies.write());
        } else if !self.copies.read().bytes.is_empty() {
            self.catch_up(cluster);
        }
    }

    fn empty(&self, copies: &mut Copies) {
        (copies.bytes, copies.index) = Default::default();
        self.is_full.store(false, Relaxed);
    }

    /// Writes those of `ids` that it can. `originals` is a hint of those that their reposts need.
    #[inline]
    pub fn send(
        &self,
        ids: &[Id],
        originals: &[Id],
        viewer: Option<&str>,
        plain_only: bool,
        out: &mut Replies,
    ) -> Vec<Gap> {
        let (copies, version, viewer) = (self.copies.read(), out.version, viewer.map(print));
        let mut hashes =
            SmallVec::<[Hash; 32]>::from_elem(Hash::default(), ids.len() + originals.len());
        let (own, of_originals) = hashes.split_at_mut(ids.len());
        for (hashes, ids) in [(&mut *own, ids), (&mut *of_originals, originals)] {
            for (hash, id) in hashes.iter_mut().zip(ids) {
                *hash = Hash::of(id);
                copies.index.prefetch(*hash);
            }
        }
        let mut places = [0; AHEAD];
        for (place, &hash) in places.iter_mut().zip(&*own) {
            *place = copies.expect(hash);
        }
        of_originals.iter().for_each(|&hash| _ = copies.expect(hash));
        let is_for_viewer =
            |copy: &Kept<'_>| viewer.is_none_or(|own| copy.prints.iter().all(|it| *it != own));
        let mut gaps = Vec::new();
        for (nth, &id) in ids.iter().enumerate() {
            let next = own.get(nth + AHEAD).map_or(0, |&hash| copies.expect(hash));
            let place = std::mem::replace(&mut places[nth % AHEAD], next);
            let copy = copies.at(place, id, version).or_else(|| copies.find(id, version));
            match copy.filter(|copy| is_for_viewer(copy) && (copy.kind == PLAIN || !plain_only)) {
                Some(Kept { original: None, reply, .. }) => out.bytes.extend_from_slice(reply),
                Some(Kept { original: Some(original), reply, .. })
                    if let Some(original) = copies.find(original, version)
                        && original.kind != REPOST
                        && is_for_viewer(&original) =>
                {
                    out.bytes.extend_from_slice(reply);
                    out.bytes.extend_from_slice(original.reply);
                }
                _ => gaps.push(Gap { id, at: out.bytes.len() }),
            }
        }
        gaps
    }

    /// Makes copies of tweets that have just been read, unless that would keep a reader waiting.
    pub fn keep(&self, cluster: &Cluster, mut ids: Vec<Id>, version: Version) {
        if self.is_full.load(Relaxed) {
            return;
        }
        {
            let copies = self.copies.read();
            ids.retain(|&id| copies.find(id, version).is_none());
        }
        if !ids.is_empty()
            && let Some(mut copies) = self.copies.try_write()
        {
            let (map, room) = (cluster.map(), self.most_bytes - copies.bytes.len());
            copies.bytes.reserve_exact(room);
            for id in ids {
                if copies.bytes.len() + (1 << LENGTH_BITS) > self.most_bytes {
                    return self.is_full.store(true, Relaxed);
                }
                let home = map.placement.of_id(id);
                if let Some(shard) = map.replica(home).map(|replica| replica.read())
                    && shard.tenure() == map.placement.tenure(home)
                {
                    copies.add(&shard, id, version);
                }
            }
        }
    }
}

impl Copies {
    /// Finds where a copy most likely is, and starts loading it.
    #[inline(always)]
    fn expect(&self, hash: Hash) -> u64 {
        let place = self.index.candidates(hash).next().unwrap_or(0);
        prefetch_bytes(&self.bytes[span(place)]);
        place
    }

    #[inline]
    fn at(&self, place: u64, id: Id, version: Version) -> Option<Kept<'_>> {
        let (head, mut rest) = self.bytes[span(place)].split_first_chunk::<11>()?;
        let [own @ .., own_version, kind, reactors] = *head;
        if (u64::from_le_bytes(own), own_version) != (id.0, version as u8) {
            return None;
        }
        let original = (kind == REPOST).then(|| Id(rest.get_u64_le()));
        let (prints, reply) = rest.split_at(2 * usize::from(reactors));
        Some(Kept { kind, original, prints: prints.as_chunks().0, reply })
    }

    fn place(&self, id: Id, version: Version) -> Option<(u64, Kept<'_>)> {
        let mut places = self.index.candidates(Hash::of(id));
        places.find_map(|place| Some((place, self.at(place, id, version)?)))
    }

    fn find(&self, id: Id, version: Version) -> Option<Kept<'_>> {
        self.place(id, version).map(|(_, copy)| copy)
    }

    fn add(&mut self, shard: &Shard, id: Id, version: Version) {
        let found = Shard::look_up(&[id], None, |_| Source::Here(shard)).swap_remove(0).live();
        let Some(tweet) =
            found.filter(|it| is_worth_a_copy(it) && self.find(id, version).is_none())
        else {
            return;
        };
        let (start, original) = (self.bytes.len(), tweet.repost_of());
        let kind = original.map(|_| REPOST).or(tweet.reply_to().map(|_| REPLY)).unwrap_or(PLAIN);
        self.bytes.extend(id.0.to_le_bytes());
        self.bytes.extend([version as u8, kind, shard.reactors(id).count() as u8]);
        self.bytes.extend(original.iter().flat_map(|original| original.0.to_le_bytes()));
        self.bytes.extend(shard.reactors(id).flat_map(print));
        let mut out = Replies { bytes: std::mem::take(&mut self.bytes), version };
        out.tweet(&tweet, None);
        let cut = if original.is_some() { version.null().len() } else { 0 };
        self.bytes = out.bytes;
        self.bytes.truncate(self.bytes.len() - cut);
        let place = start << LENGTH_BITS | (self.bytes.len() - start);
        self.index.insert(Hash::of(id), place as u64);
    }

    fn forget(&mut self, id: Id) {
        for version in [Version::Resp2, Version::Resp3] {
            if let Some((place, _)) = self.place(id, version) {
                self.index.remove(Hash::of(id), place);
                self.bytes[span(place)].fill(0);
            }
        }
    }
}
