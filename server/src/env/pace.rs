//! Keeps a long job from holding up the clients that share its core. The system would take the core
//! back only at its next tick, milliseconds later.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// A job gives way for at most this many times as long as it works, so it ends under any load. That
/// matters, as a snapshot holds on to memory and unmerged runs slow searches.
const MOST_WAITED: u32 = 2;

/// It counts the time of the thread that made it.
pub struct Pace {
    worked_before: Duration,
    waited: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { worked_before: thread_time(), waited: Duration::ZERO }
    }
}

impl Pace {
    /// The job calls this every 100 µs or so.
    pub fn give_way(&mut self) {
        if self.waited < thread_time().saturating_sub(self.worked_before) * MOST_WAITED {
            let start = Instant::now();
            std::thread::yield_now();
            self.waited += start.elapsed();
        }
    }
}

fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
