//! From IDs to tweets, wherever their bodies are.

use std::borrow::Cow;

use bytes::Bytes;
use roostdb_protocol::{
    Code, Error, Id,
    resp::{Replies, TweetRef},
};
use smallvec::SmallVec;

use super::Reading;
use crate::{
    cluster::ShardSet,
    layout::ShardId,
    store::{
        Found, Shard, Source,
        query::{self, RepostOf, unpack_tweets},
    },
};

type Homes = SmallVec<[ShardId; 32]>;

/// How much of a tweet is wanted, and for whom.
#[derive(Debug, Clone, Copy)]
pub struct Sight<'a> {
    pub with_bodies: bool,
    pub viewer: Option<&'a str>,
}

impl Sight<'_> {
    pub const BARE: Self = Self { with_bodies: false, viewer: None };
}

pub struct Tweets<'s, 'a> {
    pub found: &'s [Found<TweetRef<'a>>],
    originals: &'s [Id],
    found_originals: &'s [Found<TweetRef<'a>>],
}

impl<'s, 'a> Tweets<'s, 'a> {
    #[inline]
    pub fn live(&self) -> impl Iterator<Item = &'s TweetRef<'a>> + use<'s, 'a> {
        self.found.iter().filter_map(|found| found.as_ref().live())
    }

    /// Gives `None` unless `tweet` is a repost.
    #[inline]
    pub fn original(&self, tweet: &TweetRef<'_>) -> Option<Found<&'s TweetRef<'a>>> {
        let nth = self.originals.binary_search(&tweet.repost_of()?).ok()?;
        // Loaded history has reposts of reposts until they are redirected, or if they form a circle.
        Some(match self.found_originals[nth].as_ref() {
            Found::Live(original) if original.repost_of().is_some() => Found::Deleted,
            original => original,
        })
    }

    #[inline]
    pub fn write(&self, tweet: &TweetRef<'_>, out: &mut Replies) {
        out.tweet(tweet, self.original(tweet).and_then(Found::live));
    }
}

impl Reading<'_> {
    /// Shows `look` what each ID stands for. Bodies on this node are not copied, so `look` runs
    /// under their shards' read locks.
    #[inline]
    pub async fn with_tweets<T>(
        &self,
        ids: &[Id],
        sight: Sight<'_>,
        look: impl FnOnce(&[Found<TweetRef<'_>>]) -> T,
    ) -> Result<T, Error> {
        let view = &self.view;
        let homes: Homes = ids.iter().map(|&id| view.placement().of_id(id)).collect();
        let shards: ShardSet = homes.iter().copied().collect();
        view.need(&shards).await?;
        let replicas: SmallVec<[_; 8]> = shards.iter().map(|shard| view.here(shard)).collect();
        let away: Vec<ShardId> = shards
            .iter()
            .zip(&replicas)
            .filter(|(_, here)| here.is_none())
            .map(|(s, _)| s)
            .collect();
        let packs = if away.is_empty() {
            Vec::new()
        } else {
            Box::pin(self.fetch(ids, &homes, &away, sight)).await?
        };
        for &replica in replicas.iter().flatten() {
            if replica.may_have_spilled(ids) {
                let own = ids.iter().zip(&homes).filter(|&(_, &home)| home == replica.id());
                let own: SmallVec<[Id; 32]> = own.map(|(&id, _)| id).collect();
                Box::pin(replica.page_in(&own)).await?;
            }
        }
        let fetched = spread(&packs, &homes, &away)?;

        let guards: SmallVec<[_; 8]> =
            replicas.iter().map(|here| here.map(|replica| replica.read())).collect();
        for (shard, state) in shards.iter().zip(&guards) {
            state.as_deref().map_or(Ok(()), |state| view.check(shard, state))?;
        }
        let states: SmallVec<[Option<&Shard>; 32]> =
            homes.iter().map(|&home| guards[shards.rank(home)].as_deref()).collect();
        let source =
            |nth: usize| states[nth].map_or_else(|| Source::Fetched(&fetched[nth]), Source::Here);
        Ok(look(&Shard::look_up(ids, sight.viewer, source)))
    }

    /// As [`Self::with_tweets`], and with the originals of the reposts among them. It takes one
    /// lookup if `originals` names those already.
    #[inline]
    pub async fn with_originals<T>(
        &self,
        ids: &[Id],
        mut originals: Vec<Id>,
        sight: Sight<'_>,
        mut look: impl FnMut(Tweets<'_, '_>) -> T,
    ) -> Result<T, Error> {
        loop {
            originals.sort_unstable();
            originals.dedup();
            let all = if originals.is_empty() {
                Cow::Borrowed(ids)
            } else {
                [ids, &originals].concat().into()
            };
            let looked = self.with_tweets(&all, sight, |all| {
                let (found, found_originals) = all.split_at(ids.len());
                let reposted = found.iter().filter_map(|found| found.as_ref().live()?.repost_of());
                let more: Vec<Id> =
                    reposted.filter(|id| originals.binary_search(id).is_err()).collect();
                if more.is_empty() {
                    Ok(look(Tweets { found, originals: &originals, found_originals }))
                } else {
                    Err(more)
                }
            });
            match looked.await? {
                Ok(value) => return Ok(value),
                Err(more) => originals.extend(more),
            }
        }
    }

    /// The tweet that acting on `id` acts on: itself, or a repost's original.
    pub async fn subject(&self, id: Id) -> Result<Id, Error> {
        Ok(self.view.ask(self.view.placement().of_id(id), RepostOf { id }).await?.unwrap_or(id))
    }

    async fn fetch(
        &self,
        ids: &[Id],
        homes: &[ShardId],
        away: &[ShardId],
        Sight { with_bodies, viewer }: Sight<'_>,
    ) -> Result<Vec<Bytes>, Error> {
        let mut queries: Vec<_> = away
            .iter()
            .map(|&shard| (shard, query::Tweets { ids: Vec::new(), with_bodies, viewer }))
            .collect();
        for (&id, home) in ids.iter().zip(homes) {
            if let Ok(nth) = away.binary_search(home) {
                queries[nth].1.ids.push(id);
            }
        }
        self.view.ask_each(queries, None).await?.into_iter().collect()
    }
}

/// Puts the tweets that each shard in `away` sent in the places of their IDs.
fn spread<'a>(
    packs: &'a [Bytes],
    homes: &[ShardId],
    away: &[ShardId],
) -> Result<Vec<Found<TweetRef<'a>>>, Error> {
    if packs.is_empty() {
        return Ok(Vec::new());
    }
    let unpacked = packs.iter().map(|pack| unpack_tweets(pack).map(Vec::into_iter));
    let mut unpacked = unpacked
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| Code::TryAgain.because(error.to_string()))?;
    let mut next = |home| unpacked[away.binary_search(home).ok()?].next();
    Ok(homes.iter().map(|home| next(home).unwrap_or(Found::Unknown)).collect())
}
