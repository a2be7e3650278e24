//! Commands that write. A run becomes one submission to each shard that it touches, so writes to
//! one key keep their order through any retry.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use parking_lot::Mutex;
use roostdb_protocol::{
    Code, Error, Id, IdKind,
    command::{Consistency, Draft, Write},
    limits::MAX_CLOCK_SKEW,
    resp::Replies,
};
use smallvec::SmallVec;

use super::Service;
use crate::{
    cluster::Ops,
    codec,
    layout::ShardId,
    store::{
        Found,
        allocator::could_be_posted,
        op::{Answer, Content, Op},
        query::MayHaveGiven,
    },
};

/// For an allocating shard and a tweet's shard: every post below this ID has arrived, and no later
/// one will be below it.
#[derive(Default)]
pub struct Fences(Mutex<BTreeMap<(ShardId, ShardId), Id>>);

/// The ops of a run, by shard.
#[derive(Default)]
struct Plan(BTreeMap<ShardId, (Vec<u8>, usize)>);

/// The shards on which one command has an op.
type Parts = SmallVec<[ShardId; 4]>;

impl Plan {
    fn add(&mut self, home: ShardId, op: &Op<'_>) -> ShardId {
        let (bytes, count) = self.0.entry(home).or_default();
        codec::append(op, bytes);
        *count += 1;
        home
    }
}

impl Service {
    /// Writes one reply for each command.
    pub async fn write(&self, writes: &[&Write<'_>], out: &mut Replies) {
        let (mut plan, mut commands) = (Plan::default(), Vec::with_capacity(writes.len()));
        for &write in writes {
            let checked = match *write {
                Write::Put { id, .. } => Box::pin(self.check_put(id)).await,
                Write::DeleteTweet(id) => Box::pin(self.fence(id)).await,
                _ => Ok(()),
            };
            commands.push(checked.map(|()| self.plan(write, &mut plan)));
        }
        let cluster = &self.cluster;
        if !cluster.layout.is_lone() {
            let away: Vec<_> =
                plan.0.keys().filter(|&&home| cluster.leader(home) != Some(cluster.me)).collect();
            let is_away = |parts: &&Parts| parts.iter().any(|home| away.contains(&home));
            self.count_forwarded(commands.iter().flatten().filter(is_away).count());
        }
        let submit = async |(home, (bytes, count)): (ShardId, (Vec<u8>, usize))| {
            (
                home,
                cluster.write(home, Ops { bytes: bytes.into(), count }).await.map(Vec::into_iter),
            )
        };
        let outcomes = join_all(plan.0.into_iter().map(submit).collect::<Vec<_>>()).await;
        let mut outcomes: BTreeMap<_, _> = outcomes.into_iter().collect();
        let mut next = |home: ShardId| match outcomes.get_mut(&home) {
            Some(Ok(answers)) => {
                answers.next().unwrap_or_else(|| cluster.give_up(home, Code::Unknown).into())
            }
            Some(Err(error)) => error.clone().into(),
            None => unreachable!("the plan has every part's shard"),
        };
        for parts in commands {
            let answer = parts.map(|parts| parts.into_iter().map(&mut next).reduce(add_up));
            match answer.unwrap_or_else(|refusal| Some(refusal.into())) {
                Some(Answer::Ok) => out.ok(),
                Some(Answer::Null) => out.null(),
                Some(Answer::Integer(number)) => out.integer(number),
                Some(Answer::Id(id)) => out.id(id),
                Some(Answer::Failed(error)) => out.error(&error),
                other => unreachable!("no command is answered with {other:?}"),
            }
        }
    }

    fn plan(&self, write: &Write<'_>, plan: &mut Plan) -> Parts {
        let placement = &self.cluster.placement;
        let content = |Draft { author, text, meta }| Content { author, text, meta };
        let (home, op) = match write.clone() {
            Write::Post { draft, key, queued } => {
                (placement.of_name(draft.author), Op::Post { content: content(draft), key, queued })
            }
            Write::Put { id, draft, time_ms } => {
                (placement.of_id(id), Op::Put { id, content: content(draft), time_ms })
            }
            Write::DeleteTweet(id) => (placement.of_id(id), Op::DeleteTweet(id)),
            Write::Follow { user, targets } => {
                (placement.of_name(user), Op::Follow { user, targets })
            }
            Write::Unfollow { user, targets } => {
                (placement.of_name(user), Op::Unfollow { user, targets })
            }
            Write::ListAdd { key, cap, ids } => {
                (placement.of_name(key), Op::ListAdd { key, cap, ids })
            }
            Write::ListRemove { key, ids } => (placement.of_name(key), Op::ListRemove { key, ids }),
            Write::Set { key, value, only_if_exists } => {
                (placement.of_name(key), Op::Set { key, value, only_if_exists })
            }
            Write::Increment { key, by } => (placement.of_name(key), Op::Increment { key, by }),
            Write::DeleteKeys(keys) => {
                return self
                    .by_home(&keys)
                    .map(|(home, keys)| plan.add(home, &Op::DeleteKeys(keys)))
                    .collect();
            }
        };
        Parts::from_slice(&[plan.add(home, &op)])
    }

    async fn check_put(&self, id: Id) -> Result<(), Error> {
        let (dated_ms, now_ms) = (id.parts().time_ms, self.cluster.now_ms());
        if dated_ms > now_ms + MAX_CLOCK_SKEW.as_millis() as u64 && !self.may_have_given(id).await?
        {
            return Err(Code::Err.because(format!(
                "ID {id} is dated {} s in the future, where it would top every stream and could \
                 meet a later post: use a past ID, or one from ID.NEXT",
                (dated_ms - now_ms) / 1000
            )));
        }
        self.fence(id).await
    }

    /// An allocator runs ahead after its clock steps back. And Instagram's layout, read as
    /// Twitter's, is years ahead.
    async fn may_have_given(&self, id: Id) -> Result<bool, Error> {
        let view = self.cluster.view(Consistency::Strong);
        for kind in [IdKind::Twitter, IdKind::Instagram] {
            let worker = kind
                .layout()
                .and_then(|layout| self.cluster.placement.worker(layout.decode(id).worker));
            if let Some(worker) = worker
                && view.ask(worker, MayHaveGiven { kind, id }).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes sure that a `PUT` or a `DEL` cannot meet a post with the same ID on its way.
    async fn fence(&self, id: Id) -> Result<(), Error> {
        let (cluster, home) = (&self.cluster, self.cluster.placement.of_id(id));
        let worker = cluster.placement.worker(id.parts().worker);
        let Some(worker) = worker.filter(|&worker| worker != home && could_be_posted(id)) else {
            return Ok(());
        };
        let is_known = || {
            cluster.replica(home).is_some_and(|replica| replica.read().tweet(id) != Found::Unknown)
        };
        if self.fences.0.lock().get(&(worker, home)).is_some_and(|&fenced| id < fenced)
            || is_known()
        {
            return Ok(());
        }
        match cluster.write_one(worker, &Op::Fence(id)).await {
            Ok(Answer::Id(fenced)) => {
                let mut fences = self.fences.0.lock();
                let known = fences.entry((worker, home)).or_default();
                *known = fenced.max(*known);
                Ok(())
            }
            // A fence changes nothing that a client can see.
            _ => Err(Code::TryAgain.because(format!(
                "shard {worker}, which could have posted this ID, or shard {home} has no quorum: \
                 nothing was done. Try again"
            ))),
        }
    }
}

/// Joins the answers of a command that spans shards.
fn add_up(first: Answer, second: Answer) -> Answer {
    match (first, second) {
        (Answer::Integer(first), Answer::Integer(second)) => Answer::Integer(first + second),
        (Answer::Failed(first), Answer::Failed(second)) => {
            Answer::Failed(if second.code == Code::Unknown { second } else { first })
        }
        (Answer::Failed(error), _) | (_, Answer::Failed(error)) if error.code == Code::Unknown => {
            Answer::Failed(error)
        }
        _ => Code::Unknown
            .because("only some of the keys' shards could be reached: send it again")
            .into(),
    }
}
