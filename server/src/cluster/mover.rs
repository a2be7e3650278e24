//! Carries a shard's outbox to the other shards, in batches and in order.
//!
//! A receiver applies each effect once however often it comes, and an outbox holds only committed
//! effects. So any replica may deliver: the leader always does, and a former leader while it still
//! has replies waiting.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout_at},
};

use super::{Cluster, Hosted};
use crate::{
    layout::ShardId,
    store::op::{Answer, Op},
};

const DELIVERY_BYTES: usize = 128 * 1024;
/// Delivered effects are dropped lazily, as that takes a log entry.
const TRIM_DELAY: Duration = Duration::from_millis(100);
/// The rests between tries at a gate, in milliseconds. Most open within a round trip or two.
const GATE_RESTS: [u64; 9] = [1, 1, 2, 2, 4, 8, 16, 32, 64];

#[derive(Default)]
pub struct Mover {
    /// The offset that each shard is known to have reached. Each waiting reply watches it.
    delivered: watch::Sender<BTreeMap<ShardId, u64>>,
    wanted: Notify,
}

/// An op waits for shard `to` to reach `offset`.
pub struct Delivery {
    pub op: usize,
    pub to: ShardId,
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Errand {
    Deliver(ShardId),
    Trim(ShardId),
}

impl Cluster {
    /// Gives the waits that were not met in time.
    pub(super) async fn await_deliveries(
        &self,
        Hosted { replica, mover, .. }: &Hosted,
        mut waits: Vec<Delivery>,
        deadline: Instant,
    ) -> Vec<Delivery> {
        if waits.is_empty() {
            return waits;
        }
        let mut delivered = mover.delivered.subscribe();
        if self.leader(replica.id()) != Some(self.me) {
            mover.wanted.notify_one();
        }
        let mut patience = BTreeMap::new();
        loop {
            {
                let delivered = delivered.borrow_and_update();
                waits.retain(|wait| {
                    delivered.get(&wait.to).is_none_or(|&reached| reached < wait.offset)
                });
            }
            let mut until =
                |to| *patience.entry(to).or_insert_with(|| self.patience(to).min(deadline));
            let Some(until) = waits.iter().map(|wait| until(wait.to)).max() else { return waits };
            if timeout_at(until, delivered.changed()).await.is_err() {
                return waits;
            }
        }
    }

    pub(super) async fn run_mover(self: Arc<Self>, hosted: Arc<Hosted>) -> io::Result<()> {
        let (Hosted { replica, mover, .. }, shard) = (&*hosted, hosted.replica.id());
        let (mut progress, mut leaders) = (replica.watch_progress(), self.watch_leader(shard));
        let (mut busy, mut errands) = (BTreeSet::new(), FuturesUnordered::new());
        loop {
            let leads = *leaders.borrow_and_update() == Some(self.me);
            let is_active = leads || mover.delivered.receiver_count() > 0;
            if is_active {
                progress.mark_unchanged();
                for errand in hosted.errands() {
                    if (leads || matches!(errand, Errand::Deliver(_))) && busy.insert(errand) {
                        errands.push(self.run_errand(&hosted, errand));
                    }
                }
            }
            tokio::select! {
                biased;
                Some(errand) = errands.next() => { busy.remove(&errand); }
                _ = progress.changed(), if is_active => {}
                _ = leaders.changed() => {}
                () = mover.wanted.notified() => {}
            }
        }
    }

    async fn run_errand(&self, from: &Hosted, errand: Errand) -> Errand {
        match errand {
            Errand::Deliver(to) => {
                for rest in GATE_RESTS {
                    match self.deliver(from, to).await {
                        Some(reached) if reached > from.reached(to) => {
                            from.note_delivered(to, reached)
                        }
                        Some(_) => {
                            sleep(Duration::from_millis(rest)).await;
                            continue;
                        }
                        None => self.pause(to).await,
                    }
                    break;
                }
            }
            Errand::Trim(to) => {
                sleep(TRIM_DELAY).await;
                // A trim that fails is made again.
                let trim = Op::Trim { to, delivered: from.reached(to) };
                _ = self.write_one(from.replica.id(), &trim).await;
            }
        }
        errand
    }

    /// Gives the offset that `to` has reached.
    async fn deliver(&self, hosted: &Hosted, to: ShardId) -> Option<u64> {
        let from = hosted.replica.id();
        let (offset, effects) = {
            let state = hosted.replica.read();
            let pending = state.outbox().pending(to);
            let offset = hosted.reached(to).max(pending.start);
            if offset >= pending.end {
                return Some(offset);
            }
            // What a shard sends to itself are the steps of long jobs, and each needs its own entry.
            (offset, state.outbox().read(to, offset, if to == from { 1 } else { DELIVERY_BYTES }))
        };
        match self.write_one(to, &Op::Deliver { from, offset, effects: &effects }).await {
            Ok(Answer::Offset(reached)) => Some(reached),
            _ => None,
        }
    }
}

impl Hosted {
    fn errands(&self) -> Vec<Errand> {
        let (state, mut errands) = (self.replica.read(), Vec::new());
        for to in state.outbox().destinations() {
            let (pending, reached) = (state.outbox().pending(to), self.reached(to));
            errands.extend((reached < pending.end).then_some(Errand::Deliver(to)));
            errands.extend(
                (reached > pending.start && !pending.is_empty()).then_some(Errand::Trim(to)),
            );
        }
        errands
    }

    fn reached(&self, to: ShardId) -> u64 {
        self.mover.delivered.borrow().get(&to).copied().unwrap_or(0)
    }

    fn note_delivered(&self, to: ShardId, reached: u64) {
        self.mover.delivered.send_modify(|delivered| _ = delivered.insert(to, reached));
    }
}
