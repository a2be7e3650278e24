//! Threads for long jobs that no client waits for.
//!
//! A low priority bounds such a job's share of a busy core, but the system takes the core back only
//! at its next tick, milliseconds later. So the job also gives way as it goes.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

use super::Job;

/// A job that has had less than one part in so many of the time stops giving way, so it ends under
/// any load.
const LEAST_SHARE: u32 = 20;

thread_local!(static STARTED: Cell<Option<Instant>> = const { Cell::new(None) });

/// No thread may raise its priority again, so each job has its own.
pub(super) fn spawn(job: Job) {
    std::thread::spawn(|| {
        // About a tenth of a busy core. On other systems it would slow the whole process.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        STARTED.set(Some(Instant::now()));
        job();
    });
}

/// Long work calls this every 100 µs or so. It does nothing outside a gentle job.
pub fn give_way() {
    let worked = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    if STARTED.get().is_some_and(|started| worked() * LEAST_SHARE > started.elapsed()) {
        std::thread::yield_now();
    }
}
