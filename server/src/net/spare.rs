//! Replies are built in one buffer a thread, which stays in its cache, and an idle connection holds
//! none.

use std::cell::Cell;

/// A buffer that has grown past this is freed.
const SPARE_BYTES: usize = 512 * 1024;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub fn spare_buffer() -> Vec<u8> {
    SPARE.take()
}

pub fn return_buffer(mut buffer: Vec<u8>) {
    if (1..=SPARE_BYTES).contains(&buffer.capacity()) {
        buffer.clear();
        SPARE.set(buffer);
    }
}
