//! Rows found by their keys. The rows can be frozen, and their order is the same on every replica.

use super::{CowVec, Hash, Index, prefetch_all};

pub trait Row: Clone + Default {
    type Key: std::hash::Hash + Eq + ?Sized;

    fn new(key: &Self::Key) -> Self;
    fn key(&self) -> &Self::Key;
    /// What the row owns. A clone must give the same.
    fn memory(&self) -> usize;
    /// An empty row is not kept.
    fn is_empty(&self) -> bool;
}

pub type Rows<T> = CowVec<T, 16>;

#[derive(Default)]
pub struct Table<T> {
    rows: Rows<T>,
    index: Index,
    owned_bytes: usize,
}

impl<T: Row> Table<T> {
    pub fn rows(&self) -> &Rows<T> {
        &self.rows
    }

    #[inline]
    pub fn get(&self, key: &T::Key) -> Option<&T> {
        self.find(key).map(|at| &self.rows[at])
    }

    /// The first of two steps that a batch takes before it gets its rows.
    #[inline]
    pub fn prefetch_slot(&self, key: &T::Key) {
        self.index.prefetch(Hash::of(key));
    }

    #[inline]
    pub fn prefetch_row(&self, key: &T::Key) {
        if let Some(at) = self.index.candidates(Hash::of(key)).next() {
            prefetch_all(&self.rows[at as usize]);
        }
    }

    /// A missing row is an empty one.
    pub fn update<R>(&mut self, key: &T::Key, change: impl FnOnce(&mut T) -> R) -> R {
        let at = self.find(key).unwrap_or_else(|| self.push(T::new(key)));
        let row = self.rows.get_mut(at);
        self.owned_bytes -= row.memory();
        let result = change(row);
        self.owned_bytes += row.memory();
        if row.is_empty() {
            self.remove(key);
        }
        result
    }

    pub fn remove(&mut self, key: &T::Key) -> bool {
        let Some(at) = self.find(key) else { return false };
        self.owned_bytes -= self.rows[at].memory();
        self.index.remove(Hash::of(key), at as u64);
        // The last row fills the gap.
        if let Some(last) = self.rows.pop().filter(|_| at < self.rows.len()) {
            self.index.replace(Hash::of(last.key()), self.rows.len() as u64, at as u64);
            *self.rows.get_mut(at) = last;
        }
        true
    }

    /// The caller knows that no row has its key.
    pub fn push(&mut self, row: T) -> usize {
        self.owned_bytes += row.memory();
        self.index.insert(Hash::of(row.key()), self.rows.len() as u64);
        self.rows.push(row)
    }

    #[inline]
    fn find(&self, key: &T::Key) -> Option<usize> {
        let mut places = self.index.candidates(Hash::of(key)).map(|at| at as usize);
        places.find(|&at| self.rows[at].key() == key)
    }

    pub fn memory(&self) -> usize {
        self.rows.memory() + self.index.memory() + self.owned_bytes
    }
}
