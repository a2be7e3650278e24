//! The operating system's clocks.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use super::Clock;

pub struct SystemClock;

impl Clock for SystemClock {
    fn wall_ms(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
    }

    fn steady(&self) -> Duration {
        #[cfg(target_os = "linux")]
        const COUNTS_SLEEP: ClockId = ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        const COUNTS_SLEEP: ClockId = ClockId::Monotonic;
        clock_gettime(COUNTS_SLEEP).try_into().unwrap_or_default()
    }
}
