//! Turns a write into ops. The checks that need another shard are made here, by strong reads, before
//! anything is logged.

use std::collections::BTreeMap;

use roostdb_protocol::{Error, Id, command::Write};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Service,
    subjects::{Subject, Subjects, links},
};
use crate::{
    cluster::Ops,
    codec,
    layout::{Placement, ShardId},
    store::{
        op::{Belief, Op, PostKey},
        query::Unblocked,
    },
    timeline::Reading,
};

/// The encoded ops of a run and their number, by shard.
#[derive(Default)]
pub struct Plan(pub BTreeMap<ShardId, (Vec<u8>, usize)>);

/// One command's place in a plan.
pub struct Planned {
    /// The shards on which it has an op.
    pub homes: SmallVec<[ShardId; 4]>,
    /// The reply if its op answers null.
    pub refusal: Option<Error>,
}

impl Plan {
    pub fn into_ops(self, placement: &Placement) -> impl Iterator<Item = (ShardId, Ops)> {
        self.0.into_iter().map(|(home, (bytes, count))| {
            (home, Ops { bytes: bytes.into(), count, belief: Some(Belief::of(placement, home)) })
        })
    }

    pub fn add(&mut self, home: ShardId, op: &Op<'_>) -> Planned {
        let (bytes, count) = self.0.entry(home).or_default();
        codec::append(op, bytes);
        *count += 1;
        Planned { homes: SmallVec::from_slice(&[home]), refusal: None }
    }

    pub fn add_at_home(&mut self, placement: &Placement, op: &Op<'_>) -> Planned {
        self.add(placement.home(op.subject().expect("a command's op has one")), op)
    }
}

impl Service {
    pub(super) async fn plan(
        &self,
        reading: &Reading<'_>,
        write: &Write<'_>,
        last: &mut Option<(Id, Subject)>,
        plan: &mut Plan,
    ) -> Result<Planned, Error> {
        let placement = reading.view.placement();
        let subjects;
        let op = match *write {
            Write::Post { ref draft, key, queued } => {
                let key = key.map(|key| PostKey { key, content: xxh3_64(&codec::encode(draft)) });
                subjects = Subjects::of(reading, draft).await?;
                match (subjects.refusal(), key) {
                    (None, _) => {
                        let content = subjects.content(draft, subjects.originals());
                        Op::Post { content, key, queued }
                    }
                    // The first try may have come before the parent was deleted.
                    (refusal, Some(key)) => {
                        let repeat = Op::RepeatPost { author: draft.author, key };
                        return Ok(Planned { refusal, ..plan.add_at_home(placement, &repeat) });
                    }
                    (Some(refusal), None) => return Err(refusal),
                }
            }
            Write::Put { id, kind, ref draft, time_ms } => {
                Box::pin(self.check_put(id, kind, placement)).await?;
                subjects = Subjects::of(reading, draft).await?;
                let content = subjects.content(draft, links(draft));
                Op::Put { id, content, originals: subjects.originals(), time_ms }
            }
            Write::DeleteTweet(id) => {
                Box::pin(self.fence(id, placement)).await?;
                Op::DeleteTweet(id)
            }
            Write::Repost { user, id, adds } => {
                let subject = Subject::recall(reading, id, last).await?;
                match adds {
                    true => Op::Repost { user, original: subject.id, author: subject.author()? },
                    false => Op::Unrepost { user, original: subject.id },
                }
            }
            Write::Like { id, user, adds } => {
                let subject = Subject::recall(reading, id, last).await?;
                if adds {
                    let unblocked = Unblocked { user, other: subject.author()? };
                    reading.view.ask(placement.of_name(user), unblocked).await??;
                }
                Op::Like { id: subject.id, user, adds }
            }
            Write::Tie { tie, user, ref targets, adds } => {
                Op::Tie { tie, user, targets: targets.clone(), adds }
            }
            Write::Order(ref order) => Op::Order(order.clone()),
            Write::Erase(_) => unreachable!("an erase is a run of its own"),
            Write::ListAdd { key, cap, ref ids } => Op::ListAdd { key, cap, ids: ids.clone() },
            Write::ListRemove { key, ref ids } => Op::ListRemove { key, ids: ids.clone() },
            Write::Set { key, value, only_if_exists } => Op::Set { key, value, only_if_exists },
            Write::Increment { key, by } => Op::Increment { key, by },
            Write::DeleteKeys(ref keys) => {
                let homes = (placement.by_home(keys.iter().copied()).into_iter())
                    .flat_map(|(home, keys)| plan.add(home, &Op::DeleteKeys(keys)).homes);
                return Ok(Planned { homes: homes.collect(), refusal: None });
            }
        };
        Ok(plan.add_at_home(placement, &op))
    }
}
