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

use super::Cluster;
use crate::{
    layout::ShardId,
    store::op::{Answer, Op},
};

const DELIVERY_BYTES: usize = 128 * 1024;
/// Delivered effects are dropped lazily, as that takes a log entry.
const TRIM_DELAY: Duration = Duration::from_millis(100);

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
        shard: ShardId,
        mut waits: Vec<Delivery>,
        deadline: Instant,
    ) -> Vec<Delivery> {
        if waits.is_empty() {
            return waits;
        }
        let mover = &self.own(shard).mover;
        let mut delivered = mover.delivered.subscribe();
        if self.leader(shard) != Some(self.me) {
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

    pub(super) async fn run_mover(self: Arc<Self>, shard: ShardId) -> io::Result<()> {
        let (replica, mover) = (&self.own(shard).replica, &self.own(shard).mover);
        let (mut progress, mut leaders) = (replica.watch_progress(), self.watch_leader(shard));
        let (mut busy, mut errands) = (BTreeSet::new(), FuturesUnordered::new());
        loop {
            let leads = *leaders.borrow_and_update() == Some(self.me);
            let is_active = leads || mover.delivered.receiver_count() > 0;
            if is_active {
                progress.mark_unchanged();
                for errand in self.errands(shard) {
                    if (leads || matches!(errand, Errand::Deliver(_))) && busy.insert(errand) {
                        errands.push(self.run_errand(shard, errand));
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

    fn errands(&self, shard: ShardId) -> Vec<Errand> {
        let (state, mut errands) = (self.own(shard).replica.read(), Vec::new());
        for to in state.outbox().destinations() {
            let (pending, reached) = (state.outbox().pending(to), self.reached(shard, to));
            errands.extend((reached < pending.end).then_some(Errand::Deliver(to)));
            errands.extend(
                (reached > pending.start && !pending.is_empty()).then_some(Errand::Trim(to)),
            );
        }
        errands
    }

    fn reached(&self, from: ShardId, to: ShardId) -> u64 {
        let known = self.own(from).mover.delivered.borrow().get(&to).copied();
        known.unwrap_or(0)
    }

    async fn run_errand(&self, from: ShardId, errand: Errand) -> Errand {
        match errand {
            Errand::Deliver(to) => match self.deliver(from, to).await {
                Some(reached) => self.note_delivered(from, to, reached),
                None => self.pause(to).await,
            },
            Errand::Trim(to) => {
                sleep(TRIM_DELAY).await;
                // A trim that fails is made again.
                _ = self.write_one(from, &Op::Trim { to, delivered: self.reached(from, to) }).await;
            }
        }
        errand
    }

    /// Gives the offset that `to` has reached.
    async fn deliver(&self, from: ShardId, to: ShardId) -> Option<u64> {
        let (offset, effects) = {
            let state = self.own(from).replica.read();
            let pending = state.outbox().pending(to);
            let offset = self.reached(from, to).max(pending.start);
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

    fn note_delivered(&self, from: ShardId, to: ShardId, reached: u64) {
        self.own(from).mover.delivered.send_modify(|delivered| {
            let known = delivered.entry(to).or_default();
            *known = reached.max(*known);
        });
    }
}
