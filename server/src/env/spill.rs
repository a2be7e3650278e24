//! Bytes that live in a nameless file and are read through a map.

use std::{
    collections::VecDeque,
    io::{self, Write},
    path::Path,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use memmap2::{Advice, Mmap, UncheckedAdvice};
use parking_lot::Mutex;

/// One release costs a system call for each of this many maps, which is a gigabyte of segments.
const RELEASED_AT_ONCE: usize = 256;

#[derive(Default)]
pub struct Spills(Mutex<VecDeque<Weak<Mmap>>>);

struct Shared(Arc<Mmap>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Spills {
    pub fn spill(&self, directory: &Path, bytes: &[u8]) -> io::Result<Bytes> {
        let mut file = tempfile::tempfile_in(directory)?;
        // Small writes keep the cached pages small, and a fault maps a whole cached page.
        bytes.chunks(16 * 1024).try_for_each(|piece| file.write_all(piece))?;
        file.sync_data()?;
        #[expect(unsafe_code)]
        // SAFETY: the file has no name and its only handle closes here, so nothing can change it.
        let map = Arc::new(unsafe { Mmap::map(&file)? });
        map.advise(Advice::Random)?;
        self.0.lock().push_back(Arc::downgrade(&map));
        Ok(Bytes::from_owner(Shared(map)))
    }

    pub fn release(&self) {
        let mut maps = self.0.lock();
        for _ in 0..maps.len().min(RELEASED_AT_ONCE) {
            let Some(map) = maps.pop_front().and_then(|map| map.upgrade()) else { continue };
            #[expect(unsafe_code)]
            // SAFETY: the map is read-only and its file never changes, so a later read faults the
            // same bytes in again. A failure only leaves the pages mapped.
            let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
            maps.push_back(Arc::downgrade(&map));
        }
    }
}
