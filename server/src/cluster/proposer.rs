//! Turns the writes that reach a leader together into one log entry.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{Cluster, Hosted, Ops};
use crate::{
    codec,
    raft::{Replica, WriteError},
    store::op::{Applied, Batch, Op, Stamp, Wait},
};

/// An entry takes no more submissions past this size. Applying it holds up reads for a millisecond.
const ENTRY_BYTES: usize = 64 * 1024;
/// Full entries are pipelined. One that is not full waits for those before it: an entry costs some
/// twenty messages and syncs whatever its size, so small ones would use up the processors.
const ENTRIES_IN_FLIGHT: usize = 4;
/// An entry that is stuck for want of a quorum stops counting after this long, so that later
/// writes reach Raft and are refused.
const STUCK: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Proposer {
    queue: Mutex<Queue>,
    ready: Notify,
}

#[derive(Default)]
struct Queue {
    /// Each connection has at most one here.
    submissions: VecDeque<Submission>,
    bytes: usize,
    in_flight: usize,
}

impl Queue {
    fn is_due(&self) -> bool {
        let is_full = self.bytes >= ENTRY_BYTES;
        !self.submissions.is_empty() && self.in_flight < if is_full { ENTRIES_IN_FLIGHT } else { 1 }
    }
}

struct Submission {
    ops: Ops,
    done: oneshot::Sender<Result<Applied, WriteError>>,
}

impl Proposer {
    /// The ops stay together and in order, in one entry.
    pub async fn submit(&self, ops: Ops) -> Result<Applied, WriteError> {
        let (done, outcome) = oneshot::channel();
        self.update(|queue| {
            queue.bytes += ops.bytes.len();
            queue.submissions.push_back(Submission { ops, done });
        });
        outcome.await.unwrap_or(Err(WriteError::Unknown))
    }

    fn update<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let queue = &mut *self.queue.lock();
        let result = change(queue);
        if queue.is_due() {
            self.ready.notify_one();
        }
        result
    }

    fn take(&self) -> Vec<Submission> {
        self.update(|queue| {
            let (is_due, mut taken, mut bytes) = (queue.is_due(), Vec::new(), 0);
            while is_due
                && bytes < ENTRY_BYTES
                && let Some(submission) = queue.submissions.pop_front()
            {
                queue.bytes -= submission.ops.bytes.len();
                if !submission.done.is_closed() {
                    bytes += submission.ops.bytes.len();
                    taken.push(submission);
                }
            }
            queue.in_flight += usize::from(!taken.is_empty());
            taken
        })
    }
}

impl Cluster {
    pub(super) async fn run_proposer(self: Arc<Self>, hosted: Arc<Hosted>) -> io::Result<()> {
        let proposer = &hosted.proposer;
        loop {
            proposer.ready.notified().await;
            // Connections that are ready to run may have more for this entry.
            tokio::task::yield_now().await;
            self.await_room().await;
            let submissions = proposer.take();
            if submissions.is_empty() {
                continue;
            }
            let (cluster, hosted) = (self.clone(), hosted.clone());
            tokio::spawn(async move {
                let batch =
                    Batch { stamp: cluster.stamp(&hosted.replica), ops: join(&submissions) };
                let mut write = std::pin::pin!(hosted.replica.write(batch));
                let prompt = tokio::time::timeout(STUCK, &mut write).await;
                hosted.proposer.update(|queue| queue.in_flight -= 1);
                share_out(
                    match prompt {
                        Ok(outcome) => outcome,
                        Err(_) => {
                            cluster.suspect();
                            write.await
                        }
                    },
                    submissions,
                );
            });
        }
    }

    fn stamp(&self, replica: &Replica) -> Stamp {
        let outbox_bytes = replica.progress().usage.outbox_bytes;
        Stamp {
            time_ms: self.now_ms(),
            max_following: self.settings.max_following,
            memory_full: self.memory() > self.settings.max_memory,
            outbox_full: outbox_bytes > self.settings.thresholds.outbox_bytes,
        }
    }
}

fn join(submissions: &[Submission]) -> Bytes {
    let all = submissions.iter().map(|submission| &submission.ops);
    let mut bytes = Vec::with_capacity(all.clone().map(|ops| ops.bytes.len() + 8).sum());
    let mut expected = None;
    for ops in all {
        if std::mem::replace(&mut expected, ops.belief) != ops.belief {
            codec::append(&Op::Expect(ops.belief), &mut bytes);
        }
        bytes.extend_from_slice(&ops.bytes);
    }
    bytes.into()
}

fn share_out(outcome: Result<Applied, WriteError>, submissions: Vec<Submission>) {
    let mut rest = outcome.map(|all| (all.answers.into_iter(), all.waits.into_iter().peekable()));
    let mut first = 0;
    for Submission { ops, done } in submissions {
        let own = rest.as_mut().map_err(|error| *error).map(|(answers, waits)| {
            let waits = std::iter::from_fn(|| waits.next_if(|wait| wait.op < first + ops.count));
            Applied {
                answers: answers.take(ops.count).collect(),
                waits: waits.map(|wait| Wait { op: wait.op - first, ..wait }).collect(),
                ..Applied::default()
            }
        });
        first += ops.count;
        _ = done.send(own);
    }
}
