//! The containers that the store is built of. None allocates per element.

mod archive;
mod capped;
mod cow_vec;
mod index;
mod roll;
mod table;

pub use archive::{Archive, pack, unpack};
pub use capped::CappedList;
pub use cow_vec::CowVec;
pub use index::{Hash, Index};
pub use roll::Roll;
pub use table::{Row, Rows, Table};

/// Starts loading the cache line of `value`. A page of 20 tweets has some 140 cache misses, and
/// they cost a tenth as much when they overlap.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_at(std::ptr::from_ref(value).cast());
}

/// The same for every line of a value of a few.
#[inline(always)]
pub fn prefetch_all<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    (0..size_of::<T>())
        .step_by(64)
        .chain([size_of::<T>() - 1])
        .for_each(|offset| prefetch_at(start.wrapping_add(offset)));
}

/// The same for a tweet's worth of bytes. A fixed count of lines takes no branch, and a longer run
/// is followed by the processor.
#[inline(always)]
pub fn prefetch_bytes(bytes: &[u8]) {
    for line in 0..6 {
        prefetch_at(bytes.as_ptr().wrapping_add(bytes.len().min(64 * line)));
    }
}

#[inline(always)]
fn prefetch_at(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code)]
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither faults nor changes memory.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// How much room to add to a full vector. Doubling would leave a quarter of all memory unused.
fn growth(len: usize) -> usize {
    (len / 8).max(4)
}
