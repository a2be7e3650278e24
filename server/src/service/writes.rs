//! Commands that write. A run becomes one submission to each shard that it touches, so writes to
//! one key keep their order through any retry.

use roostdb_protocol::{
    Code, Error,
    command::{Consistency, Write},
    resp::Replies,
};
use tokio::time::Instant;

use super::{
    Service,
    plan::{Plan, Planned},
    reads::expect_users,
    submit::add_up,
    touched::{Touched, unreposts_a_repost},
};
use crate::{
    cluster::{Chase, DEADLINE, is_moved},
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
            let together = &writes[..together.count()];
            writes = &writes[self.write_together(together, out).await..];
        }
    }

    /// Gives how many it has answered, which is at least one.
    async fn write_together(&self, writes: &[&Write<'_>], out: &mut Replies) -> usize {
        let (cluster, mut chase) = (&self.cluster, Chase::default());
        let (reading, plan, commands) = loop {
            let reading = Reading::new(cluster.view(Consistency::Strong), &self.lists);
            let (mut plan, mut commands) = (Plan::default(), Vec::with_capacity(writes.len()));
            if writes.len() > 1 {
                let likers = writes.iter().filter_map(|write| match write {
                    Write::Like { user, adds: true, .. } => Some(*user),
                    _ => None,
                });
                expect_users(&reading.view.map, likers);
            }
            let mut last = None;
            for &write in writes {
                if !commands.is_empty() && unreposts_a_repost(&reading, write, &mut last).await {
                    break;
                }
                commands.push(self.plan(&reading, write, &mut last, &mut plan).await);
            }
            let moved = commands.iter().find_map(|it| it.as_ref().err().filter(|it| is_moved(it)));
            match moved.cloned() {
                Some(error) if chase.after(error.clone()).await.is_ok() => {}
                _ => break (reading, plan, commands),
            }
        };
        if !reading.view.map.is_lone {
            let away: Vec<_> =
                plan.0.keys().filter(|&&home| cluster.leader(home) != Some(cluster.me)).collect();
            let is_away =
                |planned: &&Planned| planned.homes.iter().any(|home| away.contains(&home));
            self.count_forwarded(commands.iter().flatten().filter(is_away).count());
        }
        let mut next = self.deal(self.submit(reading.view.placement(), plan).await);
        let answered = commands.len();
        for planned in commands {
            let answer = planned.map(|Planned { homes, refusal }| {
                match homes.into_iter().map(&mut next).reduce(add_up) {
                    Some(Answer::Null) | None => refusal.map_or(Answer::Null, Answer::from),
                    Some(answer) => answer,
                }
            });
            write_answer(answer.unwrap_or_else(Answer::from), out);
        }
        answered
    }

    async fn erase(&self, user: &str) -> Result<Answer, Error> {
        let deadline = Instant::now() + DEADLINE;
        let unfinished =
            || Code::Unknown.because("the user is partly erased: send USER.ERASE again to go on");
        let mut has_begun = false;
        loop {
            let (placement, mut plan) = (self.cluster.map().placement.clone(), Plan::default());
            let home = placement.of_name(user);
            plan.add(home, &Op::Erase { user });
            match self.deal(self.submit(&placement, plan).await)(home) {
                Answer::Integer(0) => return Ok(Answer::Ok),
                Answer::Integer(_) if Instant::now() < deadline => has_begun = true,
                Answer::Failed(error) if !has_begun => return Err(*error),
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
