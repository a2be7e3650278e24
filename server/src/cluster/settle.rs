//! Holds an answer until its effects have arrived, and the effects that those cause.
//!
//! A mover knows only of its own deliveries. For the next hop, the waiting node logs an
//! [`Op::Settle`] on the shard in the middle, which in turn waits for what it has sent on.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, timeout_at};

use super::{Cluster, Hosted, Ops, mover::Delivery};
use crate::{
    codec,
    layout::{Epoch, ShardId},
    store::op::{Answer, MAX_REDIRECTS, Op, Until, Wait},
};

/// Each round moves every chain of effects on by a hop. One without redirects has three, so two
/// rounds end it: a reply that is stored before its parent is told the parent's author, and then
/// joins that user's mentions. A redirect adds two.
const MOST_ROUNDS: usize = 4 + 2 * MAX_REDIRECTS as usize;

/// A shard in the middle, and where it must have delivered to: one shard, or all.
type Hop = (ShardId, Option<(ShardId, Epoch)>);

/// What the shards of a round say between them: their redirects, and how many shards there are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Tally(u64, u16);

impl Cluster {
    /// Gives the ops whose waits were not met in time, each with a shard that held it up.
    pub(super) async fn await_effects(
        &self,
        from: &Hosted,
        waits: Vec<Wait>,
        deadline: Instant,
    ) -> BTreeMap<usize, ShardId> {
        let (mut deliveries, mut relays, mut settling) = (Vec::new(), Vec::new(), Vec::new());
        for Wait { op, until } in waits {
            match until {
                Until::Delivered { to, offset } => deliveries.push(Delivery { op, to, offset }),
                Until::Relayed { via, to, epoch } => relays.push((op, (via, Some((to, epoch))))),
                Until::Settled => settling.push(op),
            }
        }
        let late = self.await_deliveries(from, deliveries, deadline).await;
        let mut stuck: BTreeMap<_, _> = late.iter().map(|late| (late.op, late.to)).collect();
        relays.retain(|(op, _)| !stuck.contains_key(op));
        if !relays.is_empty() {
            let (failed, _) =
                self.settle(relays.iter().map(|&(_, hop)| hop).collect(), deadline).await;
            stuck.extend(relays.iter().filter_map(|(op, hop)| Some((*op, *failed.get(hop)?))));
        }
        settling.retain(|op| !stuck.contains_key(op));
        if !settling.is_empty()
            && let Err(shard) = self.settle_all(deadline).await
        {
            stuck.extend(settling.into_iter().map(|op| (op, shard)));
        }
        stuck
    }

    /// Goes round until no redirect has made a hop between two rounds. Fails with the shard at fault.
    async fn settle_all(&self, deadline: Instant) -> Result<(), ShardId> {
        let (mut last, mut shards) = (None, self.layout().shards.len() as u16);
        for _ in 0..MOST_ROUNDS {
            let hops = (0..shards).map(|via| (ShardId(via), None)).collect();
            let (failed, tally) = self.settle(hops, deadline).await;
            if let Some(&shard) = failed.values().next() {
                return Err(shard);
            }
            // A round that left a new shard out does not count.
            if tally.1 > shards {
                (last, shards) = (None, tally.1);
            } else if last.replace(tally) == Some(tally) {
                break;
            }
        }
        Ok(())
    }

    /// Gives the hops that failed, each with the shard at fault, and the others' tally.
    fn settle(
        &self,
        hops: BTreeSet<Hop>,
        deadline: Instant,
    ) -> BoxFuture<'_, (BTreeMap<Hop, ShardId>, Tally)> {
        Box::pin(async move {
            let (hops, mut settles) = (Vec::from_iter(hops), Vec::new());
            for own in hops.chunk_by(|a, b| a.0 == b.0) {
                let mut bytes = Vec::new();
                own.iter().for_each(|&(_, to)| codec::append(&Op::Settle(to), &mut bytes));
                let write = self
                    .write(own[0].0, Ops { bytes: bytes.into(), count: own.len(), belief: None });
                settles.push(async move { (own, timeout_at(deadline, write).await) });
            }
            let (mut failed, mut tally) = (BTreeMap::new(), Tally::default());
            for (own, outcome) in join_all(settles).await {
                for (nth, &(via, to)) in own.iter().enumerate() {
                    match &outcome {
                        Ok(Ok(answers)) => match answers.get(nth) {
                            Some(&Answer::Settled(redirects, shards)) => {
                                tally = Tally(tally.0.wrapping_add(redirects), tally.1.max(shards))
                            }
                            _ => _ = failed.insert((via, to), to.map_or(via, |(to, _)| to)),
                        },
                        _ => _ = failed.insert((via, to), via),
                    }
                }
            }
            (failed, tally)
        })
    }
}
