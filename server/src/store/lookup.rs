//! From IDs to tweets as a viewer sees them. A lookup misses the cache several times in a row, so a
//! group of them takes each step together.

use roostdb_protocol::{
    Id,
    resp::{Talk, TweetRef},
};

use super::{
    Found, Shard,
    collections::{Hash, Roll, prefetch},
    record::Record,
};

const GROUP: usize = 24;

/// Where [`Shard::look_up`] finds a tweet.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Here(&'a Shard),
    Fetched(&'a Found<TweetRef<'a>>),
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
            let here = || {
                (0..ids.len()).filter_map(|nth| match source(nth) {
                    Source::Here(shard) => Some((nth, shard)),
                    Source::Fetched(_) => None,
                })
            };
            let mut hashes = [Hash::default(); GROUP];
            for (nth, shard) in here() {
                hashes[nth] = Hash::of(ids[nth]);
                shard.tweets.prefetch_slot(hashes[nth]);
            }
            for (nth, shard) in here() {
                if shard.tweets.prefetch_body(hashes[nth]) {
                    shard.reactions.prefetch_slot(&ids[nth]);
                }
            }
            let mut records = [Found::Unknown; GROUP];
            for (nth, shard) in here() {
                records[nth] = shard.tweets.find(ids[nth], hashes[nth]);
                if let Found::Live(record) = &records[nth] {
                    prefetch(shard.names.get(record.author));
                    if record.has_reactions {
                        shard.reactions.prefetch_row(&record.id);
                    }
                }
            }
            found.extend((0..ids.len()).map(|nth| match source(nth) {
                Source::Here(shard) => records[nth].map(|record| shard.present(record, viewer)),
                Source::Fetched(found) => found.clone(),
            }));
        }
        found
    }

    #[inline]
    fn present<'a>(&'a self, record: Record<'a>, viewer: Option<&str>) -> TweetRef<'a> {
        let Record { id, author, time_ms, text, meta, links, has_reactions } = record;
        let talk = (has_reactions || !links.is_empty()).then(|| self.talk(record, viewer));
        TweetRef { id, author: self.names.get(author), time_ms, text, meta, talk }
    }

    fn talk<'a>(&'a self, record: Record<'a>, viewer: Option<&str>) -> Box<Talk<'a>> {
        let links = record.links().unwrap_or_default();
        let mut talk = Box::new(Talk {
            reply_to: links.reply_to,
            reply_to_user: links.reply_to_user,
            quote_of: links.quote_of,
            repost_of: links.repost_of,
            ..Talk::default()
        });
        if let Some(reactions) =
            record.has_reactions.then(|| self.reactions.get(&record.id)).flatten()
        {
            let has_viewer = |roll: &Roll<u32>| {
                let viewer =
                    viewer.filter(|_| !roll.is_empty()).and_then(|viewer| self.names.find(viewer));
                viewer.is_some_and(|viewer| roll.contains(viewer.0))
            };
            talk.reply_to_user = talk
                .reply_to_user
                .or(reactions.reply_to_user.map(|user| self.names.get(user).as_str()));
            (talk.likes, talk.liked) =
                (reactions.likers.len() as u64, has_viewer(&reactions.likers));
            (talk.reposts, talk.reposted) =
                (reactions.reposters.len() as u64, has_viewer(&reactions.reposters));
            talk.replies = reactions.replies.len() as u64;
        }
        talk
    }
}
