//! Commands whose every argument has a home of its own, sent as one call to each shard.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use roostdb_protocol::{
    Code,
    command::{Access, Spec},
};

use super::{Call, Key};
use crate::{Client, Error, FromReply, Result, reply::expected};

impl Client {
    /// One item or null for each key, in the keys' order.
    pub(crate) async fn gather<T: FromReply>(
        &self,
        spec: &Spec,
        keys: &[impl Key],
    ) -> Result<Vec<Option<T>>> {
        let mut gathered: Vec<Option<T>> = keys.iter().map(|_| None).collect();
        for (places, items) in self.scatter::<Vec<Option<T>>>(spec, keys).await? {
            if items.len() != places.len() {
                return Err(expected("one item for each key"));
            }
            places.into_iter().zip(items).for_each(|(place, item)| gathered[place] = item);
        }
        Ok(gathered)
    }

    /// The sum of each shard's count.
    pub(crate) async fn total(&self, spec: &Spec, keys: &[impl Key]) -> Result<u64> {
        Ok(self.scatter::<u64>(spec, keys).await?.into_iter().map(|(_, count)| count).sum())
    }

    /// Gives each call's reply with the places in `keys` that it answers for.
    async fn scatter<T: FromReply>(
        &self,
        spec: &Spec,
        keys: &[impl Key],
    ) -> Result<Vec<(Vec<usize>, T)>> {
        let mut parts: BTreeMap<Option<usize>, (Vec<usize>, Call)> = BTreeMap::new();
        {
            let map = self.shared.topology.map.read();
            for (place, key) in keys.iter().enumerate() {
                let slot = key.slot(spec);
                let (places, call) = parts
                    .entry(slot.and_then(|slot| map.owner(slot)))
                    .or_insert_with(|| (Vec::new(), Call { slot, ..Call::bare(spec) }));
                places.push(place);
                key.write(&mut call.request);
            }
        }
        let run = |(places, call)| async move { Ok((places, self.run(call).await?)) };
        let outcomes: Vec<Result<_>> = join_all(parts.into_values().map(run)).await;
        let refused = |outcome: &Result<_>| {
            outcome.as_ref().is_err_and(|error: &Error| error.code() != Some(Code::Unknown))
        };
        let partly_done = spec.access == Access::Write && !outcomes.iter().all(refused);
        let replies = outcomes.into_iter().collect::<Result<_>>();
        replies.map_err(|error| if partly_done { error.in_doubt() } else { error })
    }
}
