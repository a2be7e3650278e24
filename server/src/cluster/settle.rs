//! Holds an answer until its effects have arrived, and the effects that those cause.
//!
//! A mover knows only of its own deliveries. For the next hop, the waiting node logs an
//! [`Op::Settle`] on the shard in the middle, which in turn waits for what it has sent on.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, timeout_at};

use super::{Cluster, Ops, mover::Delivery};
use crate::{
    codec,
    layout::ShardId,
    store::op::{Answer, Op, Until, Wait},
};

/// The longest chain of effects has three hops: a reply that is stored before its parent is told
/// the parent's author, and then joins that user's mentions.
const LATER_HOPS: usize = 2;

/// A shard in the middle, and where it must have delivered to: one shard, or all.
type Hop = (ShardId, Option<ShardId>);

impl Cluster {
    /// Gives the ops whose waits were not met in time, each with a shard that held it up.
    pub(super) async fn await_effects(
        &self,
        shard: ShardId,
        waits: Vec<Wait>,
        deadline: Instant,
    ) -> BTreeMap<usize, ShardId> {
        let (mut deliveries, mut relays, mut settling) = (Vec::new(), Vec::new(), Vec::new());
        for Wait { op, until } in waits {
            match until {
                Until::Delivered { to, offset } => deliveries.push(Delivery { op, to, offset }),
                Until::Relayed { via, to } => relays.push((op, (via, Some(to)))),
                Until::Settled => settling.push(op),
            }
        }
        let late = self.await_deliveries(shard, deliveries, deadline).await;
        let mut stuck: BTreeMap<_, _> = late.iter().map(|late| (late.op, late.to)).collect();
        relays.retain(|(op, _)| !stuck.contains_key(op));
        if !relays.is_empty() {
            let failed = self.settle(relays.iter().map(|&(_, hop)| hop).collect(), deadline).await;
            stuck.extend(relays.iter().filter_map(|(op, hop)| Some((*op, *failed.get(hop)?))));
        }
        for _ in 0..LATER_HOPS {
            settling.retain(|op| !stuck.contains_key(op));
            if !settling.is_empty() {
                let failed = self
                    .settle(self.layout.shard_ids().map(|via| (via, None)).collect(), deadline)
                    .await;
                stuck
                    .extend(settling.iter().filter_map(|&op| Some((op, *failed.values().next()?))));
            }
        }
        stuck
    }

    /// Gives the hops that failed, each with the shard at fault.
    fn settle(
        &self,
        hops: BTreeSet<Hop>,
        deadline: Instant,
    ) -> BoxFuture<'_, BTreeMap<Hop, ShardId>> {
        Box::pin(async move {
            let (hops, mut settles) = (Vec::from_iter(hops), Vec::new());
            for own in hops.chunk_by(|a, b| a.0 == b.0) {
                let mut bytes = Vec::new();
                own.iter().for_each(|&(_, to)| codec::append(&Op::Settle(to), &mut bytes));
                let write = self.write(own[0].0, Ops { bytes: bytes.into(), count: own.len() });
                settles.push(async move { (own, timeout_at(deadline, write).await) });
            }
            let mut failed = BTreeMap::new();
            for (own, outcome) in join_all(settles).await {
                for (nth, &(via, to)) in own.iter().enumerate() {
                    match &outcome {
                        Ok(Ok(answers)) if answers.get(nth) == Some(&Answer::Ok) => {}
                        Ok(Ok(_)) => _ = failed.insert((via, to), to.unwrap_or(via)),
                        _ => _ = failed.insert((via, to), via),
                    }
                }
            }
            failed
        })
    }
}
