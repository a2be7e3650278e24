//! Gets a run's ops to the shards that own their slots, even as those move.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use roostdb_protocol::{Code, Error};

use super::{Service, plan::Plan};
use crate::{
    cluster::{Chase, Ops},
    codec,
    layout::{Epoch, Placement, ShardId},
    store::op::{Answer, Op},
};

/// By shard, an answer for each of its ops.
pub type Outcomes = BTreeMap<ShardId, Result<Vec<Answer>, Error>>;

impl Service {
    /// No answer is [`Answer::Moved`].
    pub(super) async fn submit(&self, placement: &Placement, plan: Plan) -> Outcomes {
        let submit = async |(home, ops): (ShardId, Ops)| {
            let outcome = self.cluster.write(home, ops.clone()).await;
            match outcome.as_deref() {
                Ok(&[Answer::Moved(tenure), ..]) => {
                    (home, Ok(Box::pin(self.reroute(&ops, tenure)).await))
                }
                _ => (home, outcome),
            }
        };
        join_all(plan.into_ops(placement).map(submit).collect::<Vec<_>>())
            .await
            .into_iter()
            .collect()
    }

    /// A shard refuses all of a submission or none, so the ops of one slot keep their order. They
    /// are not planned again: their checks were made, as for a write that is merely slow.
    async fn reroute(&self, ops: &Ops, mut tenure: Epoch) -> Vec<Answer> {
        let (mut bytes, mut left) = (&ops.bytes[..], Vec::new());
        for nth in 0..ops.count {
            match codec::take(&mut bytes).expect("this node has just encoded it") {
                Op::DeleteKeys(keys) => {
                    left.extend(keys.into_iter().map(|key| (nth, Op::DeleteKeys(vec![key]))))
                }
                op => left.push((nth, op)),
            }
        }
        let (mut answers, mut chase) = (BTreeMap::<usize, Answer>::new(), Chase::default());
        let mut answer = |nth: usize, new: Answer| {
            let joined = answers.remove(&nth).into_iter().chain([new]).reduce(add_up);
            answers.extend(joined.map(|joined| (nth, joined)));
        };
        while !left.is_empty() {
            if let Err(error) = chase.after(self.cluster.moved(tenure)).await {
                left.into_iter().for_each(|(nth, _)| answer(nth, error.clone().into()));
                break;
            }
            let placement = self.cluster.map().placement.clone();
            let (mut plan, mut sent) = (Plan::default(), Vec::new());
            for (nth, op) in std::mem::take(&mut left) {
                // Its ID's worker and its home may no longer be one shard.
                if let Op::Put { id, .. } | Op::DeleteTweet(id) = op
                    && let Err(error) = self.fence(id, &placement).await
                {
                    answer(nth, error.into());
                    continue;
                }
                let planned = match &op {
                    Op::DeleteKeys(keys) => plan.add(placement.of_name(keys[0]), &op),
                    op => plan.add_at_home(&placement, op),
                };
                sent.push((planned.homes[0], nth, op));
            }
            let write = async |(home, ops)| (home, self.cluster.write(home, ops).await);
            let writes = plan.into_ops(&placement).map(write).collect::<Vec<_>>();
            let mut next = self.deal(join_all(writes).await.into_iter().collect());
            for (home, nth, op) in sent {
                match next(home) {
                    Answer::Moved(now) => (tenure, _) = (now.max(tenure), left.push((nth, op))),
                    given => answer(nth, given),
                }
            }
        }
        answers.into_values().collect()
    }

    /// Gives each shard's answers one by one.
    pub(super) fn deal(&self, outcomes: Outcomes) -> impl FnMut(ShardId) -> Answer {
        let mut outcomes: BTreeMap<_, _> = outcomes
            .into_iter()
            .map(|(home, outcome)| (home, outcome.map(Vec::into_iter)))
            .collect();
        move |home| match outcomes.get_mut(&home) {
            Some(Ok(answers)) => {
                answers.next().unwrap_or_else(|| self.cluster.give_up(home, Code::Unknown).into())
            }
            Some(Err(error)) => error.clone().into(),
            None => unreachable!("the plan has every command's shards"),
        }
    }
}

/// Joins the answers of a command that spans shards.
pub fn add_up(first: Answer, second: Answer) -> Answer {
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
