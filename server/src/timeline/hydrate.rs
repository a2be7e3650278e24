//! From IDs to tweets, wherever their bodies are.

use bytes::Bytes;
use roostdb_protocol::{Code, Error, Id, resp::TweetRef};
use smallvec::SmallVec;

use super::Reading;
use crate::{
    cluster::ShardSet,
    layout::ShardId,
    store::{
        Found, Shard, Source,
        query::{Tweets, unpack_tweets},
    },
};

type Homes = SmallVec<[ShardId; 32]>;

impl Reading<'_> {
    /// Shows `look` what each ID stands for. Bodies on this node are not copied, so `look` runs
    /// under their shards' read locks.
    #[inline]
    pub async fn with_tweets<T>(
        &self,
        ids: &[Id],
        with_bodies: bool,
        look: impl FnOnce(&[Found<TweetRef<'_>>]) -> T,
    ) -> Result<T, Error> {
        let view = &self.view;
        let homes: Homes = ids.iter().map(|&id| view.cluster.placement.of_id(id)).collect();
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
            Box::pin(self.fetch(ids, &homes, &away, with_bodies)).await?
        };
        let fetched = spread(&packs, &homes, &away)?;

        let guards: SmallVec<[_; 8]> =
            replicas.iter().map(|here| here.map(|replica| replica.read())).collect();
        let states: SmallVec<[Option<&Shard>; 32]> =
            homes.iter().map(|&home| guards[shards.rank(home)].as_deref()).collect();
        let mut found = Vec::new();
        Shard::look_up(
            ids,
            |nth| states[nth].map_or_else(|| Source::Fetched(&fetched[nth]), Source::Here),
            &mut found,
        );
        Ok(look(&found))
    }

    async fn fetch(
        &self,
        ids: &[Id],
        homes: &[ShardId],
        away: &[ShardId],
        with_bodies: bool,
    ) -> Result<Vec<Bytes>, Error> {
        let mut queries: Vec<_> =
            away.iter().map(|&shard| (shard, Tweets { ids: Vec::new(), with_bodies })).collect();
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
