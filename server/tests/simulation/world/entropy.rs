//! Seeds the libraries. openraft's election timeouts, and the order in which tokio wakes the
//! watchers of a channel, come from the system's randomness, and tokio has no stable setting for
//! that. So on Linux this program has a `getrandom` of its own, which the linker prefers to the C
//! library's. Elsewhere a run is as valid, and cannot be replayed.

use std::cell::Cell;

thread_local! {
    static NEXT: Cell<u64> = const { Cell::new(0) };
}

/// Comes first on a new thread, before any library has drawn a seed of its own there.
pub fn seed(seed: u64) {
    NEXT.set(seed);
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, len: usize, _flags: u32) -> isize {
    use rand::prelude::*;

    let mut chance = StdRng::seed_from_u64(NEXT.get());
    for nth in 0..len {
        // SAFETY: the caller gives a buffer of `len` bytes, as getrandom(2) requires.
        unsafe { buffer.add(nth).write(chance.random()) };
    }
    NEXT.set(chance.random());
    len as isize
}
