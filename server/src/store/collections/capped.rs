//! A set of IDs that keeps its highest `cap`. It serves user streams, friend streams and `LIST.*`.

use std::collections::VecDeque;

use roostdb_protocol::{Id, Window};

use super::{growth, prefetch};

#[derive(Debug, Clone, Default)]
pub struct CappedList {
    /// Ascending. A full list is a ring, so the usual insert moves nothing.
    ids: VecDeque<Id>,
    cap: u32,
}

impl CappedList {
    pub fn new(cap: u32) -> Self {
        Self { ids: VecDeque::new(), cap }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn cap(&self) -> u32 {
        self.cap
    }

    pub fn set_cap(&mut self, cap: u32) {
        self.cap = cap;
        self.drop_lowest(self.len().saturating_sub(cap as usize));
    }

    #[inline]
    pub fn newest(&self) -> Option<Id> {
        self.ids.back().copied()
    }

    /// Ascending.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Id> + ExactSizeIterator {
        self.ids.iter().copied()
    }

    /// Gives the ID that fell off, which may be `id` itself.
    #[inline]
    pub fn insert(&mut self, id: Id) -> Option<Id> {
        let at = match self.ids.back() {
            Some(&highest) if id <= highest => self.ids.binary_search(&id).err()?,
            _ => self.len(),
        };
        if self.len() < self.cap as usize {
            if self.len() == self.ids.capacity() {
                self.ids.reserve_exact(growth(self.len()).min(self.cap as usize - self.len()));
            }
            self.insert_at(at, id);
            return None;
        }
        let Some(at) = at.checked_sub(1) else { return Some(id) };
        let lowest = self.ids.pop_front();
        self.insert_at(at, id);
        lowest
    }

    #[inline]
    fn insert_at(&mut self, at: usize, id: Id) {
        if at == self.len() { self.ids.push_back(id) } else { self.ids.insert(at, id) }
    }

    /// Sorts `ids`, and says whether changing the list once for each costs less than one pass over
    /// all of it. A change moves the entries up to the nearer end, some 16 times faster than a pass.
    fn plan(&self, ids: &[Id]) -> (Vec<Id>, bool) {
        let mut ids = ids.to_vec();
        ids.sort_unstable();
        ids.dedup();
        let moves = ids.iter().enumerate().map(|(nth, &id)| {
            let at = self.ids.partition_point(|&other| other < id);
            (at + nth).min(self.len() - at)
        });
        let is_piecemeal = ids.len() < self.len() && moves.sum::<usize>() < 16 * self.len();
        (ids, is_piecemeal)
    }

    /// Gives the highest ID that fell off.
    pub fn insert_all(&mut self, ids: &[Id]) -> Option<Id> {
        let (ids, is_piecemeal) = self.plan(ids);
        if is_piecemeal {
            return ids.into_iter().filter_map(|id| self.insert(id)).max();
        }
        let mut all: Vec<Id> = self.iter().chain(ids).collect();
        all.sort();
        all.dedup();
        let (fallen, kept) = all.split_at(all.len().saturating_sub(self.cap as usize));
        self.ids = kept.to_vec().into();
        fallen.last().copied()
    }

    pub fn remove(&mut self, id: Id) -> bool {
        self.ids.binary_search(&id).is_ok_and(|at| self.ids.remove(at).is_some())
    }

    /// Gives how many were there.
    pub fn remove_all(&mut self, ids: &[Id]) -> usize {
        let (before, (ids, is_piecemeal)) = (self.len(), self.plan(ids));
        if is_piecemeal {
            return ids.into_iter().filter(|&id| self.remove(id)).count();
        }
        self.ids.retain(|id| ids.binary_search(id).is_err());
        before - self.len()
    }

    pub fn remove_below(&mut self, floor: Id) {
        self.drop_lowest(self.ids.partition_point(|&id| id < floor));
    }

    fn drop_lowest(&mut self, count: usize) {
        self.ids.drain(..count);
        self.ids.shrink_to(self.cap as usize);
    }

    /// Appends the window's IDs to `out`, highest first.
    #[inline]
    pub fn read(&self, window: Window, out: &mut Vec<Id>) {
        let end = match window.highest {
            Id::MAX => self.len(),
            highest => self.ids.partition_point(|&id| id <= highest),
        };
        let start = match window.lowest {
            Id::MIN => 0,
            // A merge takes a few IDs from each of many lists, and has loaded only their tops.
            lowest if !window.oldest => {
                let newest = self.ids.range(..end).rev().take(window.count);
                return out.extend(newest.take_while(|&&id| id >= lowest));
            }
            lowest => self.ids.partition_point(|&id| id < lowest).min(end),
        };
        let taken = window.count.min(end - start);
        let range = if window.oldest { start..start + taken } else { end - taken..end };
        out.extend(self.ids.range(range).rev());
    }

    #[inline]
    pub fn prefetch_newest(&self) {
        if let Some(newest) = self.ids.back() {
            prefetch(newest);
        }
    }

    #[inline]
    pub fn prefetch_page(&self) {
        self.ids.iter().rev().step_by(8).take(4).for_each(prefetch);
    }

    /// With the usual slack, so that a clone gives the same.
    pub fn memory(&self) -> usize {
        self.len() * size_of::<Id>() * 9 / 8
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn it_is_a_set_that_keeps_its_highest(
            cap in 1..40u32,
            steps in vec((any::<bool>(), vec((0..80u64).prop_map(Id), 1..24)), 0..30),
        ) {
            let (mut list, mut model) = (CappedList::new(cap), BTreeSet::new());
            for (adds, ids) in steps {
                if adds {
                    model.extend(&ids);
                    let mut fallen = None;
                    while model.len() > cap as usize {
                        fallen = model.pop_first();
                    }
                    prop_assert_eq!(list.insert_all(&ids), fallen);
                } else {
                    let removed = ids.iter().filter(|id| model.remove(id)).count();
                    prop_assert_eq!(list.remove_all(&ids), removed);
                }
                prop_assert!(list.iter().eq(model.iter().copied()));
            }
        }
    }
}
