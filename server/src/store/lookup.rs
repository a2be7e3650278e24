//! From IDs to tweets as a viewer sees them. A lookup misses the cache several times in a row, so a
//! group of them takes each step together.

use roostdb_protocol::{
    Id,
    resp::{Talk, TweetRef},
};
use smallvec::SmallVec;

use super::{
    Found, Shard, Touches,
    collections::{Hash, Roll, prefetch},
    names::NameNo,
    record::Record,
    tweets::Guess,
};

const GROUP: usize = 24;

/// Where [`Shard::look_up`] finds a tweet.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Here(&'a Shard),
    Fetched(&'a Found<TweetRef<'a>>),
}

impl<'a> Source<'a> {
    #[cold]
    fn fetched(self) -> Found<TweetRef<'a>> {
        if let Self::Fetched(found) = self { found.clone() } else { Found::Unknown }
    }
}

impl Shard {
    /// Finds each of `ids` in the source that its position gives.
    pub fn look_up<'a>(
        ids: &[Id],
        viewer: Option<&str>,
        source: impl Fn(usize) -> Source<'a>,
    ) -> Vec<Found<TweetRef<'a>>> {
        let mut found = Vec::with_capacity(ids.len());
        for (group, ids) in ids.chunks(GROUP).enumerate() {
            let source = |nth| source(group * GROUP + nth);
            let mut probes = [None; GROUP];
            for (nth, (probe, &id)) in probes.iter_mut().zip(ids).enumerate() {
                if let Source::Here(shard) = source(nth) {
                    let hash = Hash::of(id);
                    shard.tweets.prefetch_slot(hash);
                    *probe = Some((shard, id, hash, Guess::default()));
                }
            }
            let probes = &mut probes[..ids.len()];
            for (shard, id, hash, guess) in probes.iter_mut().flatten() {
                *guess = shard.tweets.prefetch_body(*hash);
                if guess.has_reactions {
                    shard.reactions.prefetch_slot(id);
                    viewer.inspect(|viewer| shard.names.prefetch(viewer));
                }
            }
            for (shard, id, _, guess) in probes.iter().flatten() {
                guess.author().inspect(|&author| prefetch(shard.names.get(author)));
                if guess.has_reactions {
                    shard.reactions.prefetch_row(id);
                }
            }
            found.extend(probes.iter().enumerate().map(|(nth, probe)| match *probe {
                Some((shard, id, _, guess)) => {
                    shard.tweets.confirm(id, guess).map(|record| shard.present(record, viewer))
                }
                None => source(nth).fetched(),
            }));
        }
        found
    }

    /// A hint that these tweets, or the rolls of those who reacted to them, are about to be read.
    pub fn expect_tweets(&self, ids: &[Id]) {
        ids.iter().for_each(|&id| self.tweets.prefetch_slot(Hash::of(id)));
        let has_reactions = |id: &&Id| self.tweets.prefetch_body(Hash::of(**id)).has_reactions;
        let reacted_to: SmallVec<[&Id; GROUP]> = ids.iter().filter(has_reactions).collect();
        reacted_to.iter().for_each(|id| self.reactions.prefetch_slot(id));
        reacted_to.iter().for_each(|id| self.reactions.prefetch_row(id));
    }

    /// The users for whom a tweet has `liked` or `reposted`.
    pub fn reactors(&self, id: Id) -> impl Iterator<Item = &str> {
        let reactions = self.reactions.get(&id).into_iter();
        let users = reactions.flat_map(|all| all.likers.iter().chain(all.reposters.iter()));
        users.map(|user| self.names.get(NameNo(user)).as_str())
    }

    #[inline]
    pub fn touches(&self) -> &Touches {
        &self.tweets.touches
    }

    #[inline]
    fn present<'a>(&'a self, record: Record<'a>, viewer: Option<&str>) -> TweetRef<'a> {
        let Record { id, author, time_ms, text, meta, links, has_reactions } = record;
        let talk = (has_reactions || !links.is_empty()).then(|| self.talk(record, viewer));
        TweetRef { id, author: self.names.get(author), time_ms, text, meta, talk }
    }

    fn talk<'a>(&'a self, record: Record<'a>, viewer: Option<&str>) -> Box<Talk<'a>> {
        let reactions = record.has_reactions.then(|| self.reactions.get(&record.id)).flatten();
        let links = record.shown_links().map(|it| self.amend(it, reactions)).unwrap_or_default();
        let mut talk = Box::new(Talk {
            reply_to: links.reply_to,
            reply_to_user: links.reply_to_user,
            quote_of: links.quote_of,
            repost_of: links.repost_of,
            ..Talk::default()
        });
        if let Some(reactions) = reactions {
            let has_viewer = |roll: &Roll<u32>| {
                let viewer =
                    viewer.filter(|_| !roll.is_empty()).and_then(|viewer| self.names.find(viewer));
                viewer.is_some_and(|viewer| roll.contains(viewer.0))
            };
            (talk.likes, talk.liked) =
                (reactions.likers.len() as u64, has_viewer(&reactions.likers));
            (talk.reposts, talk.reposted) =
                (reactions.reposters.len() as u64, has_viewer(&reactions.reposters));
            talk.replies = reactions.replies.len() as u64;
        }
        talk
    }
}
