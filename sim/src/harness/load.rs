//! The closed-loop load generator: each session sends a batch, waits for all of it, and repeats.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use hdrhistogram::Histogram;
use serde::Serialize;

use crate::harness::process::Server;

pub const CONNECTIONS: usize = 50;
/// The pipeline depths at which a work is measured.
pub const DEPTHS: [usize; 2] = [1, 16];
/// How many rounds make a sample.
pub const ROUNDS: usize = 3;
/// A store that completes nothing for this long has hung.
const STALL_LIMIT: Duration = Duration::from_secs(60);

/// One or more servers under test.
pub trait Store {
    type Session;

    fn name(&self) -> &'static str;

    fn servers(&self) -> &[Server];

    async fn connect(&self) -> Result<Self::Session>;

    /// Waits for work that acknowledged operations left queued.
    async fn drain(&self) -> Result<()> {
        Ok(())
    }

    /// Waits until the servers have nothing left to do.
    async fn settle(&self) -> Result<()> {
        self.drain().await?;
        try_join_all(self.servers().iter().map(Server::quieten)).await?;
        Ok(())
    }

    fn cpu_time(&self) -> Result<Duration> {
        self.servers().iter().map(Server::cpu_time).sum()
    }

    fn resident_bytes(&self) -> Result<u64> {
        self.servers().iter().map(Server::resident_bytes).sum()
    }
}

/// A client of a store.
pub trait Session<Op> {
    /// Does all of `batch`, pipelined, and fails on any reply that is not a full answer.
    async fn perform(&mut self, batch: &[Op]) -> Result<()>;
}

/// How much is in flight.
#[derive(Clone, Copy)]
pub struct Shape {
    pub sessions: usize,
    pub depth: usize,
}

impl Shape {
    /// For loading data: big batches, and enough of them that the server never waits.
    pub const BULK: Self = Self { sessions: 8, depth: 256 };

    /// The usual number of connections, each with a pipeline this deep.
    pub const fn depth(depth: usize) -> Self {
        Self { sessions: CONNECTIONS, depth }
    }
}

/// One store's result for one work. An operation's latency is that of its batch.
#[derive(Clone, Serialize)]
pub struct Measurement {
    pub store: &'static str,
    pub operations: u64,
    pub per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub cpu_us_per_operation: f64,
}

/// Does all of `ops`, unmeasured.
pub async fn perform_all<S: Store<Session: Session<Op>>, Op>(
    store: &S,
    shape: Shape,
    ops: impl Iterator<Item = Op>,
) -> Result<()> {
    Clients::connect(store, shape).await?.drive(ops, Duration::MAX).await?;
    Ok(())
}

/// Measures all of `ops`, with no warm-up.
pub async fn measure_all<S: Store<Session: Session<Op>>, Op>(
    store: &S,
    shape: Shape,
    ops: impl Iterator<Item = Op>,
) -> Result<Measurement> {
    Clients::connect(store, shape).await?.measure(ops, Duration::MAX).await
}

/// Warms up on endless `ops`, then measures them for `duration`.
pub async fn measure_for<S: Store<Session: Session<Op>>, Op>(
    store: &S,
    shape: Shape,
    mut ops: impl Iterator<Item = Op>,
    duration: Duration,
) -> Result<Measurement> {
    const LONGEST_WARM_UP: Duration = Duration::from_secs(5);
    let mut clients = Clients::connect(store, shape).await?;
    clients.drive(&mut ops, LONGEST_WARM_UP.min(duration / 5)).await?;
    clients.measure(ops, duration).await
}

/// Open sessions, for several short measurements.
pub struct Clients<'a, S: Store> {
    store: &'a S,
    sessions: Vec<S::Session>,
    depth: usize,
}

impl<'a, S: Store> Clients<'a, S> {
    pub async fn connect(store: &'a S, shape: Shape) -> Result<Self> {
        let mut sessions = Vec::with_capacity(shape.sessions);
        for _ in 0..shape.sessions {
            sessions.push(store.connect().await?);
        }
        Ok(Self { store, sessions, depth: shape.depth })
    }

    /// Three rounds of up to `count` of `ops` or of `limit`, and the middle one by CPU. It waits for
    /// no background work, and a snapshot that falls in one round does not count.
    pub async fn sample<Op>(
        &mut self,
        mut ops: impl Iterator<Item = Op>,
        count: usize,
        limit: Duration,
    ) -> Result<Measurement>
    where
        S::Session: Session<Op>,
    {
        // The kernel brings a process's CPU time up to date when it stops running.
        let rest = async || {
            tokio::time::sleep(Duration::from_millis(1)).await;
            Ok(())
        };
        let mut rounds: Vec<Measurement> = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push(self.round(ops.by_ref().take(count), limit, rest).await?);
        }
        rounds.sort_by(|a, b| a.cpu_us_per_operation.total_cmp(&b.cpu_us_per_operation));
        Ok(rounds.swap_remove(ROUNDS / 2))
    }

    /// CPU counts until the servers fall quiet.
    async fn measure<Op>(
        &mut self,
        ops: impl Iterator<Item = Op>,
        limit: Duration,
    ) -> Result<Measurement>
    where
        S::Session: Session<Op>,
    {
        let store = self.store;
        store.settle().await?;
        self.round(ops, limit, async || store.settle().await).await
    }

    /// The clock runs until queued work has drained, and CPU counts until `rest` ends.
    async fn round<Op>(
        &mut self,
        ops: impl Iterator<Item = Op>,
        limit: Duration,
        rest: impl AsyncFnOnce() -> Result<()>,
    ) -> Result<Measurement>
    where
        S::Session: Session<Op>,
    {
        let cpu_before = self.store.cpu_time()?;
        let start = Instant::now();
        let latencies_us = self.drive(ops, limit).await?;
        self.store.drain().await?;
        let elapsed = start.elapsed();
        rest().await?;
        let cpu = self.store.cpu_time()? - cpu_before;

        let operations = latencies_us.len();
        ensure!(operations > 0, "{} completed no operation", self.store.name());
        let quantile_ms = |quantile: f64| latencies_us.value_at_quantile(quantile) as f64 / 1e3;
        Ok(Measurement {
            store: self.store.name(),
            operations,
            per_second: operations as f64 / elapsed.as_secs_f64(),
            p50_ms: quantile_ms(0.5),
            p99_ms: quantile_ms(0.99),
            p999_ms: quantile_ms(0.999),
            cpu_us_per_operation: cpu.as_secs_f64() * 1e6 / operations as f64,
        })
    }

    /// Runs until `ops` or the time is used up, and returns every latency in microseconds.
    async fn drive<Op>(
        &mut self,
        ops: impl Iterator<Item = Op>,
        limit: Duration,
    ) -> Result<Histogram<u64>>
    where
        S::Session: Session<Op>,
    {
        let (start, depth) = (Instant::now(), self.depth);
        let ops = RefCell::new(ops.fuse());
        let latencies_us: RefCell<Histogram<u64>> = RefCell::new(Histogram::new(3)?);
        let run = async |session: &mut S::Session| -> Result<()> {
            let mut batch: Vec<Op> = Vec::with_capacity(depth);
            loop {
                batch.extend(ops.borrow_mut().by_ref().take(depth));
                let sent = Instant::now();
                if batch.is_empty() || sent - start >= limit {
                    return Ok(());
                }
                session.perform(&batch).await?;
                let latency_us = sent.elapsed().as_micros().try_into()?;
                latencies_us.borrow_mut().record_n(latency_us, batch.len() as u64)?;
                batch.clear();
            }
        };
        let running: FuturesUnordered<_> = self.sessions.iter_mut().map(&run).collect();
        // All sessions share one task, which tokio's budget would otherwise keep interrupting.
        let outcome: Result<()> = tokio::select! {
            outcome = tokio::task::unconstrained(running.try_collect()) => outcome,
            stall = watch_progress(|| latencies_us.borrow().len()) => stall,
        };
        outcome.with_context(|| format!("{} failed under load", self.store.name()))?;
        Ok(latencies_us.into_inner())
    }
}

async fn watch_progress(completed: impl Fn() -> u64) -> Result<()> {
    loop {
        let before = completed();
        tokio::time::sleep(STALL_LIMIT).await;
        ensure!(completed() > before, "no reply for {STALL_LIMIT:?}");
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    const REFUSED: u32 = 1000;

    #[derive(Clone, Default)]
    struct Recorder(Rc<RefCell<Vec<Vec<u32>>>>);

    impl Store for Recorder {
        type Session = Self;

        fn name(&self) -> &'static str {
            "recorder"
        }

        fn servers(&self) -> &[Server] {
            &[]
        }

        async fn connect(&self) -> Result<Self> {
            Ok(self.clone())
        }
    }

    impl Session<u32> for Recorder {
        async fn perform(&mut self, batch: &[u32]) -> Result<()> {
            tokio::task::yield_now().await;
            ensure!(!batch.contains(&REFUSED), "refused");
            self.0.borrow_mut().push(batch.to_vec());
            Ok(())
        }
    }

    #[tokio::test]
    async fn every_operation_is_done_and_counted_once() {
        let store = Recorder::default();
        let measurement = measure_all(&store, Shape::depth(16), 0..REFUSED).await.unwrap();
        assert_eq!(measurement.operations, u64::from(REFUSED));
        let mut batches = store.0.take();
        batches.sort();
        assert_eq!(batches[0].len(), 16);
        assert!(batches.concat().into_iter().eq(0..REFUSED));
    }

    #[tokio::test]
    async fn one_failure_fails_the_run() {
        let error = perform_all(&Recorder::default(), Shape::depth(1), 0..).await.unwrap_err();
        assert_eq!(format!("{error:#}"), "recorder failed under load: refused");
    }
}
