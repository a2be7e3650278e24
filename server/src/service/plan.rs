//! Turns a write into ops. The checks that need another shard are made here, by strong reads, before
//! anything is logged.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use roostdb_protocol::{
    Error, Id,
    command::{Draft, Order, Tie, Write},
};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::{Service, reads::by_home};
use crate::{
    cluster::Ops,
    codec,
    layout::{Placement, ShardId},
    store::{
        not_found,
        op::{Content, Links, Op, PostKey, Targets},
        query::Unblocked,
    },
    timeline::{Reading, Sight},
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
            (home, Ops { bytes: bytes.into(), count, tenure: Some(placement.tenure(home)) })
        })
    }

    pub fn add(&mut self, home: ShardId, op: &Op<'_>) -> Planned {
        let (bytes, count) = self.0.entry(home).or_default();
        codec::append(op, bytes);
        *count += 1;
        Planned { homes: SmallVec::from_slice(&[home]), refusal: None }
    }
}

/// The tweet that a command acts on. For a repost that is its original.
pub struct Subject {
    id: Id,
    /// `None` if there is no such tweet.
    author: Option<CompactString>,
}

impl Subject {
    async fn of(reading: &Reading<'_>, id: Id) -> Result<Self, Error> {
        let ids = [id];
        let found = reading.with_originals(&ids, Vec::new(), Sight::BARE, |tweets| {
            let Some(tweet) = tweets.found[0].as_ref().live() else {
                return Self { id, author: None };
            };
            let subject = tweets.original(tweet).map_or(Some(tweet), |original| original.live());
            Self {
                id: tweet.repost_of().unwrap_or(id),
                author: subject.map(|subject| subject.author.into()),
            }
        });
        found.await
    }

    /// A run often acts on one tweet many times, and none of its own writes changes what that is.
    async fn recall<'s>(
        reading: &Reading<'_>,
        id: Id,
        last: &'s mut Option<(Id, Self)>,
    ) -> Result<&'s Self, Error> {
        let subject = match last.take() {
            Some((asked, subject)) if asked == id => subject,
            _ => Box::pin(Self::of(reading, id)).await?,
        };
        Ok(&last.insert((id, subject)).1)
    }

    fn author(&self) -> Result<&str, Error> {
        self.author.as_deref().ok_or_else(|| not_found(self.id))
    }
}

/// What a draft replies to, quotes and reposts.
#[derive(Default)]
struct Subjects([Option<Subject>; 3]);

impl Subjects {
    async fn of(reading: &Reading<'_>, draft: &Draft<'_>) -> Result<Self, Error> {
        let mut subjects = Self::default();
        for (subject, id) in subjects.0.iter_mut().zip(links(draft)) {
            if let Some(id) = id {
                *subject = Some(Box::pin(Subject::of(reading, id)).await?);
            }
        }
        Ok(subjects)
    }

    /// Those that are stored.
    fn originals(&self) -> Targets {
        self.0
            .each_ref()
            .map(|subject| subject.as_ref().filter(|it| it.author.is_some()).map(|it| it.id))
    }

    fn content<'a>(&'a self, draft: &Draft<'a>, targets: Targets) -> Content<'a> {
        let [reply_to, quote_of, repost_of] = targets;
        let reply_to_user = self.0[0].as_ref().and_then(|parent| parent.author.as_deref());
        let links = Links {
            reply_to,
            reply_to_user,
            quote_of,
            repost_of,
            mentions: draft.mentions.clone(),
        };
        let links = (links != Links::default()).then(|| links.into());
        Content { author: draft.author, text: draft.text, meta: draft.meta, links }
    }
}

/// The tweets whose plans a write can change.
#[derive(Default)]
pub struct Touched {
    ids: BTreeSet<Id>,
    all: bool,
}

impl Touched {
    /// Notes `write`, unless planning it must wait for the writes so far to be done.
    pub fn admits(&mut self, write: &Write<'_>) -> bool {
        let mut read = reads(write).into_iter().flatten();
        if read.any(|id| self.all || self.ids.contains(&id)) {
            return false;
        }
        match *write {
            Write::Put { id, .. } => _ = self.ids.insert(id),
            // The tweet that is read may be a repost of the one that is deleted.
            Write::DeleteTweet(_)
            | Write::Repost { adds: false, .. }
            | Write::Tie { tie: Tie::Block, .. } => self.all = true,
            _ => {}
        }
        true
    }
}

fn links(draft: &Draft<'_>) -> Targets {
    [draft.reply_to, draft.quote_of, draft.repost_of]
}

fn reads(write: &Write<'_>) -> Targets {
    match write {
        Write::Post { draft, .. } | Write::Put { draft, .. } => links(draft),
        Write::Repost { id, .. } | Write::Like { id, .. } => [Some(*id), None, None],
        _ => [None; 3],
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
        let (home, op) = match *write {
            Write::Post { ref draft, key, queued } => {
                let key = key.map(|key| PostKey { key, content: xxh3_64(&codec::encode(draft)) });
                let (home, subjects) =
                    (placement.of_name(draft.author), Subjects::of(reading, draft).await?);
                return match (
                    subjects.0.iter().flatten().find_map(|subject| subject.author().err()),
                    key,
                ) {
                    (None, _) => {
                        let content = subjects.content(draft, subjects.originals());
                        Ok(plan.add(home, &Op::Post { content, key, queued }))
                    }
                    // The first try may have come before the parent was deleted.
                    (refusal, Some(key)) => Ok(Planned {
                        refusal,
                        ..plan.add(home, &Op::RepeatPost { author: draft.author, key })
                    }),
                    (Some(refusal), None) => Err(refusal),
                };
            }
            Write::Put { id, kind, ref draft, time_ms } => {
                Box::pin(self.check_put(id, kind, placement)).await?;
                let subjects = Subjects::of(reading, draft).await?;
                let (content, originals) =
                    (subjects.content(draft, links(draft)), subjects.originals());
                return Ok(
                    plan.add(placement.of_id(id), &Op::Put { id, content, originals, time_ms })
                );
            }
            Write::DeleteTweet(id) => {
                Box::pin(self.fence(id, placement)).await?;
                (placement.of_id(id), Op::DeleteTweet(id))
            }
            Write::Repost { user, id, adds } => {
                let subject = Subject::recall(reading, id, last).await?;
                let op = match adds {
                    true => Op::Repost { user, original: subject.id, author: subject.author()? },
                    false => Op::Unrepost { user, original: subject.id },
                };
                return Ok(plan.add(placement.of_name(user), &op));
            }
            Write::Like { id, user, adds } => {
                let subject = Subject::recall(reading, id, last).await?;
                if adds {
                    reading
                        .view
                        .ask(placement.of_name(user), Unblocked { user, other: subject.author()? })
                        .await??;
                }
                (placement.of_id(subject.id), Op::Like { id: subject.id, user, adds })
            }
            Write::Tie { tie, user, ref targets, adds } => {
                (placement.of_name(user), Op::Tie { tie, user, targets: targets.clone(), adds })
            }
            Write::Order(ref order) => {
                let home = match *order {
                    Order::Followers(user, _) | Order::Likes(user, _) => placement.of_name(user),
                    Order::Reposters(id, _) => placement.of_id(id),
                };
                (home, Op::Order(order.clone()))
            }
            Write::Erase(_) => unreachable!("an erase is a run of its own"),
            Write::ListAdd { key, cap, ref ids } => {
                (placement.of_name(key), Op::ListAdd { key, cap, ids: ids.clone() })
            }
            Write::ListRemove { key, ref ids } => {
                (placement.of_name(key), Op::ListRemove { key, ids: ids.clone() })
            }
            Write::Set { key, value, only_if_exists } => {
                (placement.of_name(key), Op::Set { key, value, only_if_exists })
            }
            Write::Increment { key, by } => (placement.of_name(key), Op::Increment { key, by }),
            Write::DeleteKeys(ref keys) => {
                let homes = by_home(placement, keys)
                    .flat_map(|(home, keys)| plan.add(home, &Op::DeleteKeys(keys)).homes);
                return Ok(Planned { homes: homes.collect(), refusal: None });
            }
        };
        Ok(plan.add(home, &op))
    }
}
