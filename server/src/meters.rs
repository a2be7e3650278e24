//! Counts and timings of the whole process, cheap enough for the read path.
//!
//! Each thread writes a cache line of its own, with no lock and no atomic addition. Whoever reports
//! adds the threads up.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use crossbeam_utils::CachePadded;
use thread_local::ThreadLocal;

pub static READS: Timings = Timings::new();
pub static WRITES: Timings = Timings::new();
pub static ID_COMMANDS: Timings = Timings::new();
pub static LOG_SYNCS: Timings = Timings::new();
pub static LIST_HITS: Count = Count::new();
pub static LIST_MISSES: Count = Count::new();
pub static SHARD_TIMEOUTS: Count = Count::new();
pub static WRONG_PASSWORDS: Count = Count::new();

/// The buckets end at 1 µs, 2 µs, 4 µs and so on to 4.2 s, which is past any command's deadline.
/// The last has no end.
const BUCKETS: usize = 24;

pub struct Count(ThreadLocal<CachePadded<AtomicU64>>);

impl Count {
    const fn new() -> Self {
        Self(ThreadLocal::new())
    }

    #[inline]
    pub fn add_one(&self) {
        add(self.0.get_or_default(), 1);
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|count| count.load(Relaxed)).sum()
    }
}

pub struct Timings(ThreadLocal<CachePadded<Tally>>);

#[derive(Default)]
struct Tally {
    /// The bits of an `f64`: at a million commands a second, nanoseconds would overflow in months.
    seconds: AtomicU64,
    buckets: [AtomicU64; BUCKETS],
}

/// Records when it is dropped.
pub struct Timer<'a> {
    timings: &'a Timings,
    started: Instant,
    count: u64,
}

impl Timings {
    const fn new() -> Self {
        Self(ThreadLocal::new())
    }

    /// Times `count` things that are done together. Each counts as taking the whole time.
    #[inline]
    pub fn start(&self, count: usize) -> Timer<'_> {
        Timer { timings: self, started: Instant::now(), count: count as u64 }
    }

    #[inline]
    fn record(&self, took: Duration, count: u64) {
        let tally = self.0.get_or_default();
        let micros = (took.as_nanos() as u64).div_ceil(1000);
        add(&tally.buckets[(micros.next_power_of_two().ilog2() as usize).min(BUCKETS - 1)], count);
        tally
            .seconds
            .store((tally.seconds() + took.as_secs_f64() * count as f64).to_bits(), Relaxed);
    }

    pub fn seconds(&self) -> f64 {
        self.0.iter().fold(0.0, |sum, tally| sum + tally.seconds())
    }

    /// Each bucket's end in seconds, and how many fell in it.
    pub fn buckets(&self) -> [(f64, u64); BUCKETS] {
        std::array::from_fn(|nth| {
            let end = if nth == BUCKETS - 1 { f64::MAX } else { f64::from(1 << nth) / 1e6 };
            (end, self.0.iter().map(|tally| tally.buckets[nth].load(Relaxed)).sum())
        })
    }
}

impl Tally {
    fn seconds(&self) -> f64 {
        f64::from_bits(self.seconds.load(Relaxed))
    }
}

impl Drop for Timer<'_> {
    #[inline]
    fn drop(&mut self) {
        self.timings.record(self.started.elapsed(), self.count);
    }
}

/// Only one thread writes `own`.
#[inline]
fn add(own: &AtomicU64, count: u64) {
    own.store(own.load(Relaxed) + count, Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timings_of_all_threads_fall_in_the_first_bucket_that_holds_them() {
        let timings = &Timings::new();
        std::thread::scope(|threads| {
            for (nanos, count) in [(0, 1), (1000, 2), (1001, 4), (4000, 8), (60_000_000_000, 16)] {
                threads.spawn(move || timings.record(Duration::from_nanos(nanos), count));
            }
        });
        let filled = Vec::from_iter(timings.buckets().into_iter().filter(|bucket| bucket.1 > 0));
        assert_eq!(filled, [(1e-6, 3), (2e-6, 4), (4e-6, 8), (f64::MAX, 16)]);
        assert!((timings.seconds() - 960.000_038_004).abs() < 1e-9);
    }
}
