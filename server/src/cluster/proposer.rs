//! Turns the writes that reach a leader together into one log entry.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};

use super::{Cluster, Ops};
use crate::{
    layout::ShardId,
    raft::WriteError,
    store::op::{Applied, Batch, Stamp, Wait},
};

/// An entry takes no more submissions past this size. Applying it holds up reads for a millisecond.
const ENTRY_BYTES: usize = 64 * 1024;
/// One entry is on its way to the disks while the next is; the rest wait, and so batch.
const ENTRIES_IN_FLIGHT: usize = 4;
/// An entry that is stuck for want of a quorum stops counting after this long, so that later
/// writes reach Raft and are refused.
const STUCK: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Proposer {
    /// Each connection has at most one submission here.
    queue: Mutex<VecDeque<Submission>>,
    ready: Notify,
}

struct Submission {
    ops: Ops,
    done: oneshot::Sender<Result<Applied, WriteError>>,
}

impl Proposer {
    /// The ops stay together and in order, in one entry.
    pub async fn submit(&self, ops: Ops) -> Result<Applied, WriteError> {
        let (done, outcome) = oneshot::channel();
        self.queue.lock().push_back(Submission { ops, done });
        self.ready.notify_one();
        outcome.await.unwrap_or(Err(WriteError::Unknown))
    }

    fn take(&self) -> Vec<Submission> {
        let (mut queue, mut taken, mut bytes) = (self.queue.lock(), Vec::new(), 0);
        while bytes < ENTRY_BYTES
            && let Some(submission) = queue.pop_front()
        {
            if !submission.done.is_closed() {
                bytes += submission.ops.bytes.len();
                taken.push(submission);
            }
        }
        if !queue.is_empty() {
            self.ready.notify_one();
        }
        taken
    }
}

impl Cluster {
    pub(super) async fn run_proposer(self: Arc<Self>, shard: ShardId) -> io::Result<()> {
        let (proposer, slots) =
            (&self.own(shard).proposer, Arc::new(Semaphore::new(ENTRIES_IN_FLIGHT)));
        loop {
            proposer.ready.notified().await;
            let slot = slots.clone().acquire_owned().await.map_err(io::Error::other)?;
            // Connections that are ready to run may have more for this entry.
            tokio::task::yield_now().await;
            let submissions = proposer.take();
            if submissions.is_empty() {
                continue;
            }
            let cluster = self.clone();
            tokio::spawn(async move {
                let ops = submissions.iter().map(|submission| &submission.ops.bytes[..]);
                let batch = Batch {
                    stamp: cluster.stamp(shard),
                    ops: ops.collect::<Vec<_>>().concat().into(),
                };
                let mut write = std::pin::pin!(cluster.own(shard).replica.write(batch));
                let prompt = tokio::time::timeout(STUCK, &mut write).await;
                drop(slot);
                share_out(
                    match prompt {
                        Ok(outcome) => outcome,
                        Err(_) => write.await,
                    },
                    submissions,
                );
            });
        }
    }

    fn stamp(&self, shard: ShardId) -> Stamp {
        let outbox_bytes = self.own(shard).replica.progress().usage.outbox_bytes;
        Stamp {
            time_ms: self.now_ms(),
            max_following: self.settings.max_following,
            memory_full: self.memory() > self.settings.max_memory,
            outbox_full: outbox_bytes > self.settings.thresholds.outbox_bytes,
        }
    }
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
                checksums: Vec::new(),
            }
        });
        first += ops.count;
        _ = done.send(own);
    }
}
