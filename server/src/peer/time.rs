//! The time that a node puts on log entries. A jump forward would stay in the ID marks for good, so
//! this node's clock counts only as far as another clock bears it out.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use crate::{env::Clock, layout::NodeId};

/// How far a node may be ahead of every peer.
const LEAD_OVER_PEERS_MS: u64 = 10_000;
/// How far a node without peers may jump while it runs. Restarting it accepts any time.
const LEAD_OVER_SELF_MS: u64 = 24 * 60 * 60 * 1000;

pub struct AgreedTime {
    clock: Arc<dyn Clock>,
    /// The limit that each witness sets, less the steady clock.
    limits: Mutex<BTreeMap<Option<NodeId>, i64>>,
    warned: AtomicBool,
}

impl AgreedTime {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        let own = (clock.wall_ms() + LEAD_OVER_SELF_MS) as i64 - clock.steady().as_millis() as i64;
        Self { clock, limits: Mutex::new([(None, own)].into()), warned: AtomicBool::new(false) }
    }

    pub fn own_ms(&self) -> u64 {
        self.clock.wall_ms()
    }

    pub fn witness(&self, peer: NodeId, wall_ms: u64) {
        let limit = wall_ms.saturating_add(LEAD_OVER_PEERS_MS) as i64;
        let mut limits = self.limits.lock();
        limits.remove(&None);
        limits.insert(Some(peer), limit.saturating_sub(self.clock.steady().as_millis() as i64));
    }

    pub fn now_ms(&self) -> u64 {
        let highest = self.limits.lock().values().copied().max().unwrap_or_default();
        let limit = highest.saturating_add(self.clock.steady().as_millis() as i64).max(0) as u64;
        let own = self.own_ms();
        if own <= limit {
            return own;
        }
        if !self.warned.swap(true, Relaxed) {
            tracing::warn!(
                lead_ms = own - limit,
                "this clock has jumped ahead and is not followed: set it right, or restart a lone \
                 node to accept it"
            );
        }
        let lone = self.limits.lock().contains_key(&None);
        limit.saturating_sub(if lone { LEAD_OVER_SELF_MS } else { LEAD_OVER_PEERS_MS })
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::atomic::AtomicU64, time::Duration};

    use super::*;

    struct Settable(AtomicU64);

    impl Clock for Settable {
        fn wall_ms(&self) -> u64 {
            self.0.load(Relaxed)
        }

        fn steady(&self) -> Duration {
            Duration::from_secs(5)
        }
    }

    #[test]
    fn a_far_jump_counts_only_once_a_peer_has_made_it_too() {
        const NOW: u64 = 1_800_000_000_000;
        const FAR: u64 = 2 * NOW;
        let clock = Arc::new(Settable(NOW.into()));
        let time = AgreedTime::new(clock.clone());
        clock.0.store(FAR, Relaxed);
        assert_eq!(time.now_ms(), NOW);
        time.witness(NodeId(1), NOW + 7);
        assert_eq!(time.now_ms(), NOW + 7);
        time.witness(NodeId(2), FAR - 5);
        assert_eq!(time.now_ms(), FAR);
    }
}
