//! Gives freed memory back to the system once a burst of work is over. mimalloc does so only in the
//! course of later allocations, so a node that falls quiet would keep its peak.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};

const TICK: Duration = Duration::from_millis(250);
/// A tick with less work than this is quiet, and one with more is part of a burst.
const QUIET: Duration = Duration::from_millis(15);

/// A thread that waits for blocking work releases nothing, but others release the heap of one that has
/// ended. So those of a burst end before its quiet tick does.
pub const IDLE_THREAD_LIFE: Duration = Duration::from_millis(100);

static BURSTS: AtomicU64 = AtomicU64::new(0);

pub async fn watch_for_quiet() {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let (mut before, mut was_busy) = (Duration::ZERO, false);
    loop {
        tokio::time::sleep(TICK).await;
        let is_busy = used() - before > QUIET;
        if was_busy && !is_busy {
            BURSTS.fetch_add(1, Relaxed);
            release_if_due();
        }
        (before, was_busy) = (used(), is_busy);
    }
}

/// Each thread has a heap of its own, so each calls this when it runs out of work.
pub fn release_if_due() {
    thread_local!(static RELEASED: Cell<u64> = const { Cell::new(0) });
    let bursts = BURSTS.load(Relaxed);
    if RELEASED.replace(bursts) != bursts {
        #[expect(unsafe_code)]
        // SAFETY: it takes no pointer, frees nothing in use, and any thread may call it at any time.
        unsafe {
            libmimalloc_sys::mi_collect(true);
        }
    }
}
