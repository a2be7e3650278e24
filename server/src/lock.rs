//! A lock for what every read takes. Each thread has a read lock of its own, so that readers share
//! no cache line. A panic ends the process, so it is never seen poisoned.

use std::sync::PoisonError;

use crossbeam_utils::sync::ShardedLock;
pub use crossbeam_utils::sync::{
    ShardedLockReadGuard as ReadGuard, ShardedLockWriteGuard as WriteGuard,
};

#[derive(Default)]
pub struct ReadMostly<T>(ShardedLock<T>);

impl<T> ReadMostly<T> {
    pub fn new(value: T) -> Self {
        Self(ShardedLock::new(value))
    }

    #[inline]
    pub fn read(&self) -> ReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> WriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_write(&self) -> Option<WriteGuard<'_, T>> {
        self.0.try_write().ok()
    }
}
