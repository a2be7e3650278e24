//! Load that arrives on a schedule, however slow the replies. A latency runs from when its operation
//! was due, so a stall counts against all who would have met it.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hdrhistogram::Histogram;

use crate::load::{CONNECTIONS, Session, Store};

/// The most operations that a connection takes on at once.
const BATCH: usize = 256;
/// With the timer's slack it adds up to 0.6 ms to a latency.
const NAP: Duration = Duration::from_micros(250);

pub struct OpenLoop<S: Store> {
    idle: Vec<S::Session>,
    per_second: f64,
    /// Timers tick each millisecond, so for finer latencies the whole thread naps. It does not spin,
    /// as a virtual machine that uses up its cores may be paused by its host.
    naps: bool,
    pub latencies_us: Histogram<u64>,
}

impl<S: Store> OpenLoop<S> {
    pub async fn connect(store: &S, per_second: f64, naps: bool) -> Result<Self> {
        let mut idle = Vec::new();
        for _ in 0..CONNECTIONS {
            idle.push(store.connect().await?);
        }
        Ok(Self { idle, per_second, naps, latencies_us: Histogram::new(3)? })
    }

    /// Runs until `ops` ends or `stop` does, and then until all that was due has been answered.
    pub async fn run<Op>(
        &mut self,
        ops: impl Iterator<Item = Op>,
        stop: impl Future<Output = Result<()>>,
    ) -> Result<()>
    where
        S::Session: Session<Op>,
    {
        let (mut ops, mut stop) = (ops.peekable(), std::pin::pin!(stop));
        let (start, mut stopped, mut sent) = (Instant::now(), None, 0);
        let mut running = FuturesUnordered::new();
        loop {
            if stopped.is_none() {
                stopped = (&mut stop).now_or_never().transpose()?.map(|()| start.elapsed());
            }
            let due = (stopped.unwrap_or(start.elapsed()).as_secs_f64() * self.per_second) as usize;
            while sent < due
                && ops.peek().is_some()
                && let Some(mut session) = self.idle.pop()
            {
                let batch: Vec<Op> = ops.by_ref().take(BATCH.min(due - sent)).collect();
                let numbers = sent..sent + batch.len();
                sent = numbers.end;
                running.push(async move { (session.perform(&batch).await, session, numbers) });
            }
            while let Some((outcome, session, numbers)) = running.next().now_or_never().flatten() {
                outcome?;
                let now = start.elapsed().as_secs_f64();
                for number in numbers {
                    let late = now - (number + 1) as f64 / self.per_second;
                    self.latencies_us.record((late * 1e6) as u64)?;
                }
                self.idle.push(session);
            }
            if running.is_empty() && (ops.peek().is_none() || (stopped.is_some() && sent >= due)) {
                return Ok(());
            }
            match self.naps {
                true => {
                    std::thread::sleep(NAP);
                    tokio::task::yield_now().await;
                }
                false => tokio::time::sleep(Duration::from_micros(1)).await,
            }
        }
    }

    pub fn quantile_ms(&self, quantile: f64) -> f64 {
        self.latencies_us.value_at_quantile(quantile) as f64 / 1e3
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Server;

    const STALL: Duration = Duration::from_millis(100);

    /// Stops the whole thread at operation 0, as a server would stop every connection.
    struct Stalling;

    impl Store for Stalling {
        type Session = Self;

        fn name(&self) -> &'static str {
            "stalling"
        }

        fn servers(&self) -> &[Server] {
            &[]
        }

        async fn connect(&self) -> Result<Self> {
            Ok(Self)
        }
    }

    impl Session<u32> for Stalling {
        async fn perform(&mut self, batch: &[u32]) -> Result<()> {
            batch.iter().filter(|&&op| op == 0).for_each(|_| std::thread::sleep(STALL));
            Ok(())
        }
    }

    #[tokio::test]
    async fn a_stall_counts_against_all_that_fell_due_in_it() {
        let mut load = OpenLoop::connect(&Stalling, 10_000.0, false).await.unwrap();
        load.run(0..500, std::future::pending()).await.unwrap();
        assert_eq!(load.latencies_us.len(), 500);
        assert!(load.quantile_ms(0.0) >= 49.0, "the last was due after 50 ms of the 100");
    }
}
