//! How long writes stop when a leader is killed.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::harness::load::Store;
use crate::harness::process::Server;

/// A new attempt starts this often, because an earlier one may hang on the dead leader.
pub const PROBE_INTERVAL: Duration = Duration::from_millis(10);
const OUTAGE_LIMIT: Duration = Duration::from_secs(15);
/// Lets a restarted node's timers reach their steady state.
const REST: Duration = Duration::from_secs(1);

/// A store of several nodes, which are known by their position in [`Store::servers`].
pub trait Replicated: Store {
    fn server_mut(&mut self, node: usize) -> &mut Server;

    /// Waits until every node takes writes.
    async fn await_health(&self) -> Result<()>;

    /// A leader, and a key in each Raft group that it leads.
    async fn leader(&self) -> Result<(usize, Vec<String>)>;

    /// One write on a new connection.
    async fn write(&self, node: usize, key: &str) -> Result<()>;
}

/// For each of `kills` leaders, the seconds until all that it led took a write; shortest first.
pub async fn outages(store: &mut impl Replicated, kills: u16) -> Result<Vec<f64>> {
    let mut outages: Vec<f64> = Vec::new();
    for _ in 0..kills {
        sleep(REST).await;
        let (leader, keys) = store.leader().await?;
        let start = Instant::now();
        store.server_mut(leader).kill()?;
        let resumed = join_all(keys.iter().map(|key| write_until_done(store, leader, key)));
        timeout(OUTAGE_LIMIT, resumed)
            .await
            .with_context(|| format!("{} took no write for {OUTAGE_LIMIT:?}", store.name()))?;
        outages.push(start.elapsed().as_secs_f64());
        store.server_mut(leader).restart()?;
        store.await_health().await?;
    }
    outages.sort_by(f64::total_cmp);
    Ok(outages)
}

async fn write_until_done(store: &impl Replicated, dead: usize, key: &str) {
    let mut survivors = (0..store.servers().len()).filter(|&node| node != dead).cycle();
    let mut attempts = FuturesUnordered::new();
    let mut ticks = interval(PROBE_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => attempts.extend(survivors.next().map(|node| store.write(node, key))),
            Some(outcome) = attempts.next() => if outcome.is_ok() { return },
        }
    }
}
