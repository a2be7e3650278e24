//! Commands that write. A run becomes one submission to each shard that it touches, so writes to
//! one key keep their order through any retry.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use roostdb_protocol::{
    Code, Error,
    command::{Consistency, Write},
    resp::Replies,
};
use tokio::time::Instant;

use super::{
    Service,
    plan::{Plan, Planned, Touched},
};
use crate::{
    cluster::{DEADLINE, Ops},
    layout::ShardId,
    store::op::{Answer, Op},
    timeline::Reading,
};

impl Service {
    /// Writes one reply for each command.
    pub async fn write(&self, mut writes: &[&Write<'_>], out: &mut Replies) {
        while let Some(first) = writes.first() {
            if let Write::Erase(user) = first {
                write_answer(Box::pin(self.erase(user)).await.unwrap_or_else(Answer::from), out);
                writes = &writes[1..];
                continue;
            }
            let mut touched = Touched::default();
            let together = writes
                .iter()
                .take_while(|write| !matches!(write, Write::Erase(_)) && touched.admits(write));
            let (now, later) = writes.split_at(together.count());
            self.write_together(now, out).await;
            writes = later;
        }
    }

    async fn write_together(&self, writes: &[&Write<'_>], out: &mut Replies) {
        let cluster = &self.cluster;
        let reading = Reading::new(cluster.view(Consistency::Strong), &self.lists);
        let (mut plan, mut commands) = (Plan::default(), Vec::with_capacity(writes.len()));
        if writes.len() > 1 {
            self.expect_users(writes.iter().filter_map(|write| match write {
                Write::Like { user, adds: true, .. } => Some(*user),
                _ => None,
            }));
        }
        let mut last = None;
        for &write in writes {
            commands.push(self.plan(&reading, write, &mut last, &mut plan).await);
        }
        if !cluster.layout.is_lone() {
            let away: Vec<_> =
                plan.0.keys().filter(|&&home| cluster.leader(home) != Some(cluster.me)).collect();
            let is_away =
                |planned: &&Planned| planned.homes.iter().any(|home| away.contains(&home));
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
            None => unreachable!("the plan has every command's shards"),
        };
        for planned in commands {
            let answer = planned.map(|Planned { homes, refusal }| {
                match homes.into_iter().map(&mut next).reduce(add_up) {
                    Some(Answer::Null) | None => refusal.map_or(Answer::Null, Answer::from),
                    Some(answer) => answer,
                }
            });
            write_answer(answer.unwrap_or_else(Answer::from), out);
        }
    }

    async fn erase(&self, user: &str) -> Result<Answer, Error> {
        let (home, deadline) = (self.cluster.placement.of_name(user), Instant::now() + DEADLINE);
        let unfinished =
            || Code::Unknown.because("the user is partly erased: send USER.ERASE again to go on");
        let mut has_begun = false;
        loop {
            match self.cluster.write_one(home, &Op::Erase { user }).await {
                Ok(Answer::Integer(0)) => return Ok(Answer::Ok),
                Ok(_) if Instant::now() < deadline => has_begun = true,
                Err(error) if !has_begun => return Err(error),
                _ => return Err(unfinished()),
            }
        }
    }
}

fn write_answer(answer: Answer, out: &mut Replies) {
    match answer {
        Answer::Ok => out.ok(),
        Answer::Null => out.null(),
        Answer::Integer(number) => out.integer(number),
        Answer::Id(id) => out.id(id),
        Answer::Failed(error) => out.error(&error),
        other => unreachable!("no command is answered with {other:?}"),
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
