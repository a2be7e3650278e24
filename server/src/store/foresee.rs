//! Tells what a read or a write will need of the data that has left RAM. The caller reads that in
//! with no lock held and away from the async threads, so that the work itself waits for no disk.

use std::{collections::BTreeSet, io, sync::Arc};

use roostdb_protocol::{Id, Window};

use super::{
    Segment, Shard,
    apply::STEP,
    collections::Hash,
    custody::Handover,
    op::{Batch, Effect, Op, Target},
    outbox::next_effect,
    parcel::Piece,
    search::SpilledLists,
};
use crate::codec;

pub enum DiskRead {
    /// Each with its offset.
    Tweets(Vec<(Arc<Segment>, usize)>),
    Lists(SpilledLists),
}

impl DiskRead {
    /// It blocks.
    pub fn run(self) -> io::Result<()> {
        match self {
            Self::Tweets(places) => {
                places.iter().try_for_each(|(segment, offset)| segment.page_in(*offset))?;
            }
            Self::Lists(lists) => lists.page_in(),
        }
        Ok(())
    }
}

/// The tweets that an entry will read, in rounds: a tweet's links are known once it is read in.
pub struct Forecast {
    /// To be read in before the next round.
    pub ids: Vec<Id>,
    earlier: BTreeSet<Id>,
}

impl Shard {
    /// What reads in those of `ids` that have left RAM, if any has.
    #[inline]
    pub fn disk_read(&self, ids: &[Id]) -> Option<DiskRead> {
        let old = || ids.iter().copied().filter(|&id| id < self.tweets.resident_from());
        old().for_each(|id| self.tweets.prefetch_slot(Hash::of(id)));
        let places = old().flat_map(|id| self.tweets.spilled(id));
        let places = Vec::from_iter(places.map(|(segment, offset)| (segment.clone(), offset)));
        (!places.is_empty()).then_some(DiskRead::Tweets(places))
    }

    /// The first round: the tweets that the entry names.
    pub fn forecast(&self, batch: &Batch) -> io::Result<Forecast> {
        let (mut rest, mut ids) = (&batch.ops[..], Vec::new());
        while !rest.is_empty() {
            self.named_by_op(codec::take(&mut rest)?, &mut ids)?;
        }
        Ok(Forecast { ids, earlier: BTreeSet::new() })
    }

    /// The next round: where the last round's tweets lead. Only reposts lead on past the first.
    pub fn forecast_links(&self, Forecast { ids, earlier }: &mut Forecast) {
        let (is_first, mut next) = (earlier.is_empty(), Vec::new());
        for &id in &*ids {
            let links = self.tweets.get(id).live().and_then(|tweet| self.links(&tweet));
            let links = links.unwrap_or_default();
            next.extend(links.repost_of.into_iter().chain(links.reply_to.filter(|_| is_first)));
            if let Some(reactions) = self.reactions.get(&id).filter(|_| is_first) {
                reactions.read_waiting(Window::newest(STEP), &mut next);
            }
        }
        if !next.is_empty() {
            earlier.extend(ids.iter().copied());
            next.retain(|id| !earlier.contains(id));
        }
        *ids = next;
    }

    fn named_by_op(&self, op: Op<'_>, ids: &mut Vec<Id>) -> io::Result<()> {
        match op {
            Op::Post { content, .. } => ids.extend(content.targets().into_iter().flatten()),
            Op::Put { id, content, originals, .. } => {
                ids.extend(content.targets().into_iter().chain(originals).flatten().chain([id]));
            }
            Op::DeleteTweet(id) | Op::Like { id, .. } | Op::Repost { original: id, .. } => {
                ids.push(id);
            }
            Op::Unrepost { user, original } => {
                ids.extend(self.reposts_of(user, original).into_iter().chain([original]));
            }
            Op::Erase { user } => {
                let Some(user) = self.user(user) else { return Ok(()) };
                user.stream.read(Window::newest(STEP), ids);
                let likes = user.social().map(|social| social.likes.page(0, STEP).0);
                ids.extend(likes.into_iter().flatten().map(Id));
            }
            Op::Deliver { mut effects, .. } => {
                while let Some(effect) = next_effect(&mut effects) {
                    named_by_effect(codec::decode(effect)?, ids);
                }
            }
            Op::HandOver(_, Handover::Copy(pieces) | Handover::Sweep(pieces)) => {
                let id = |piece| if let Piece::Tweet(id) = piece { Some(id) } else { None };
                ids.extend(pieces.into_iter().filter_map(id));
            }
            _ => {}
        }
        Ok(())
    }
}

fn named_by_effect(effect: Effect<'_>, ids: &mut Vec<Id>) {
    match effect {
        Effect::StoreBody { content, .. } => ids.extend(content.targets().into_iter().flatten()),
        Effect::InStream { repost_of, .. } => ids.extend(repost_of),
        Effect::Ask { target, id, .. } => ids.extend([target, id]),
        Effect::Tell { id, is, .. } | Effect::TellMore { target: id, is } => {
            ids.push(id);
            if let Target::RepostOf(original) = is {
                ids.push(original);
            }
        }
        Effect::DeleteBody(id)
        | Effect::Reply { parent: id, .. }
        | Effect::Reposted { original: id, .. }
        | Effect::Reposter { id, .. }
        | Effect::Unlike { id, .. } => ids.push(id),
        _ => {}
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::cell::RefCell;

    use bytes::Bytes;
    use rand::prelude::*;

    use super::*;
    use crate::{
        layout::{ShardId, Topology},
        store::{
            Setup,
            op::{Content, Links, Stamp},
            query::{Parent, Query, Search, Step},
        },
    };

    thread_local!(static DISK_READS: RefCell<Vec<Id>> = RefCell::default());

    pub fn note_disk_read(id: Id) {
        DISK_READS.with_borrow_mut(|reads| reads.push(id));
    }

    fn shards(count: u16) -> Vec<Shard> {
        let layout = Topology::single(vec!["host:1".into()], Some(count)).lay_out().unwrap();
        let setup = Setup {
            placement: layout.placement.clone(),
            stream_cap: 1000,
            segment_bytes: 1,
            feed_events: 16,
            resident_bytes: usize::MAX,
        };
        layout.shard_ids().map(|id| Shard::new(id, &setup)).collect()
    }

    /// Spills all that it can first. Gives how many spilled tweets the op read.
    fn apply_as_foreseen(shard: &mut Shard, op: &Op<'_>) -> usize {
        let stamp = Stamp { time_ms: 1, ..Stamp::default() };
        let batch = Batch { stamp, ops: codec::encode(op) };
        while let Some(chore) = shard.next_to_spill() {
            shard
                .finish(chore.run(&|bytes| Ok(Bytes::copy_from_slice(bytes)), &mut || ()).unwrap());
        }
        let (mut forecast, mut foreseen) = (shard.forecast(&batch).unwrap(), Vec::new());
        while !forecast.ids.is_empty() {
            foreseen.extend(forecast.ids.iter().copied());
            shard.forecast_links(&mut forecast);
        }
        DISK_READS.take();
        shard.apply(&batch).unwrap();
        let reads = DISK_READS.take();
        assert!(reads.iter().all(|id| foreseen.contains(id)), "{op:?} read {reads:?}");
        reads.len()
    }

    fn put(id: Id, content: Content<'_>) -> Op<'_> {
        Op::Put { id, content, originals: [None; 3], time_ms: None }
    }

    fn random_op(rng: &mut StdRng) -> Op<'static> {
        let user = *["a", "b", "c", "d", "e"].choose(rng).unwrap();
        let (id, other) = (Id(2 * rng.random_range(0..80)), Id(rng.random_range(1..80) * 2));
        let linked = |links: Links<'static>| Content {
            author: user,
            links: Some(links.into()).filter(|_| id != other),
            ..Content::default()
        };
        let reply = Links { reply_to: Some(other), ..Links::default() };
        match rng.random_range(0..30) {
            0..4 => put(id, Content { author: user, ..Content::default() }),
            4..8 => put(id, linked(reply)),
            8..10 => put(id, linked(Links { quote_of: Some(other), ..Links::default() })),
            10..14 => put(id, linked(Links { repost_of: Some(other), ..Links::default() })),
            14..16 => Op::Post { content: linked(reply), key: None, queued: false },
            16..18 => Op::DeleteTweet(id),
            18..21 => Op::Repost { user, original: id, author: "z" },
            21..24 => Op::Unrepost { user, original: id },
            24..29 => Op::Like { id, user, adds: rng.random() },
            _ => Op::Erase { user },
        }
    }

    #[test]
    fn every_spilled_tweet_that_a_write_or_a_delivery_reads_is_foreseen() {
        for seed in 0..8 {
            let (mut rng, mut shards) = (StdRng::seed_from_u64(seed), shards(1 + seed as u16 % 2));
            let (mut reads, mut delivered) = (0, [0; 2]);
            for _ in 0..500 {
                let op = random_op(&mut rng);
                let home = match op {
                    Op::Put { id, .. } | Op::DeleteTweet(id) | Op::Like { id, .. } => {
                        shards[0].routes().of_id(id)
                    }
                    Op::Post { content: Content { author: user, .. }, .. }
                    | Op::Repost { user, .. }
                    | Op::Unrepost { user, .. }
                    | Op::Erase { user } => shards[0].routes().of_name(user),
                    _ => unreachable!(),
                };
                reads += apply_as_foreseen(&mut shards[home.index()], &op);
                let (from, to) = (home, ShardId((home.0 + 1) % shards.len() as u16));
                let (outbox, offset) =
                    (shards[from.index()].outbox(), &mut delivered[from.index()]);
                if outbox.pending(to).end > *offset {
                    let effects = &outbox.read(to, *offset, usize::MAX);
                    let op = Op::Deliver { from, offset: *offset, effects };
                    *offset += effects.len() as u64;
                    reads += apply_as_foreseen(&mut shards[to.index()], &op);
                }
            }
            assert!(reads > 200, "{reads}");
        }
    }

    /// Gives the answer, and how many tweets it had read in.
    fn ask_as_foreseen<Q: Query>(shard: &Shard, query: &Q) -> (Q::Answer, usize) {
        let (mut steps, mut read_in) = (query.steps(), BTreeSet::new());
        let place = |(segment, offset): (&Arc<Segment>, usize)| (Arc::as_ptr(segment), offset);
        loop {
            let step = steps(shard);
            for id in DISK_READS.take() {
                assert!(shard.tweets.spilled(id).all(|at| read_in.contains(&place(at))), "{id}");
            }
            match step {
                Step::Done(answer) => return (answer, read_in.len()),
                Step::Read(DiskRead::Tweets(places)) => {
                    read_in
                        .extend(places.iter().map(|(segment, offset)| place((segment, *offset))));
                }
                _ => {}
            }
        }
    }

    #[test]
    fn queries_have_spilled_tweets_read_in_first_and_a_plain_word_needs_none() {
        let mut shard = shards(1).remove(0);
        for id in 1..=100 {
            let text = if id % 10 == 0 { "one two" } else { "one two three" };
            let links = Some(Links { reply_to: Some(Id(id + 1)), ..Links::default() }.into());
            apply_as_foreseen(
                &mut shard,
                &put(Id(id), Content { author: "a", text, links, meta: b"" }),
            );
        }
        let search = |text| {
            let (ids, read_in) =
                ask_as_foreseen(&shard, &Search::new(text, false, Window::newest(50)).unwrap());
            (ids.unwrap().len(), read_in)
        };
        assert_eq!([search("one -three"), search("two")], [(10, 98), (50, 0)]);
        assert_eq!(ask_as_foreseen(&shard, &Parent { id: Id(7) }), (Some(Id(8)), 1));
    }
}
