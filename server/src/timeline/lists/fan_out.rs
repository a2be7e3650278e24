//! Pushes an author's new or deleted tweet to the lists of their readers.
//!
//! Nobody should wait for a push to a million lists. So a wide fan-out first only marks the lists
//! that it owes, a bit each, and the events after it go on. It is then spread in the background,
//! and a reader who comes sooner collects what their list is owed.

use roostdb_protocol::Id;

use super::{Lists, Reader};
use crate::store::collections::prefetch;

/// How many readers ahead a fan-out starts loading a list's entries, and twice that its header.
const AHEAD: usize = 8;
/// Marking a list costs about this many times less than a push.
const MARKS_A_PUSH: usize = 8;
/// A read looks at a bit of each wide fan-out that is being spread.
const MOST_WIDE: usize = 32;
const WORD_BITS: usize = u64::BITS as usize;

#[derive(Debug, Clone, Copy)]
pub struct Push {
    pub id: Id,
    pub adds: bool,
}

/// How far the fan-out in hand has come. It takes an author's readers the last first, and a sweep in
/// between moves readers only towards the front, so none is missed.
pub(super) struct Begun {
    left: usize,
    wide: Option<Wide>,
}

pub(super) struct Wide {
    push: Push,
    /// A bit for each slot. Words are taken off the end as they are spread.
    owed: Vec<u64>,
}

impl Wide {
    fn mark(&mut self, slots: &[u32]) {
        let word_of = |slot: &u32| *slot as usize / WORD_BITS;
        for near in slots.chunk_by(|a, b| word_of(a) == word_of(b)) {
            // A slot past the end has a list that was begun later, from streams that have the change.
            if let Some(word) = self.owed.get_mut(word_of(&near[0])) {
                *word |= near.iter().fold(0, |bits, slot| bits | 1 << (slot % u64::BITS));
            }
        }
    }

    #[inline]
    fn owes(&self, slot: usize) -> bool {
        self.owed.get(slot / WORD_BITS).is_some_and(|word| word >> (slot % WORD_BITS) & 1 == 1)
    }

    /// Gives whether it was marked.
    fn unmark(&mut self, slot: usize) -> bool {
        let was_owed = self.owes(slot);
        if was_owed {
            self.owed[slot / WORD_BITS] ^= 1 << (slot % WORD_BITS);
        }
        was_owed
    }
}

impl Reader {
    #[inline(always)]
    fn take(&mut self, Push { id, adds }: Push) {
        if !adds || self.list.newest() > Some(id) {
            self.version = self.version.wrapping_add(1);
        }
        if self.is_watched && adds {
            (self.is_watched, self.bell) = (false, None);
        }
        if !adds {
            self.list.remove(id);
        } else if id >= self.floor
            && let Some(Id(fallen)) = self.list.insert(id)
        {
            // A dropped list has no room, so every ID falls off it.
            self.floor = Id(fallen.saturating_add(1));
        }
    }
}

impl Lists {
    /// Does about `most` pushes' worth of a fan-out. Gives how much it did, and how much is left. It
    /// is called with the same event until nothing is.
    pub fn fan_out(&mut self, author: &str, push: Push, most: usize) -> (usize, usize) {
        let all = self.find_author(author).map_or(&[][..], |at| &self.authors[at].readers[..]);
        let is_wide = all.len() > self.wide_readers;
        if self.begun.is_none() && is_wide && self.spreading.len() == MOST_WIDE {
            return (self.spread(most), usize::MAX);
        }
        let words = self.readers.len().div_ceil(WORD_BITS);
        let Begun { left, mut wide } = self.begun.take().unwrap_or_else(|| Begun {
            left: all.len(),
            wide: is_wide.then(|| Wide { push, owed: vec![0; words] }),
        });
        let pace = if wide.is_some() { MARKS_A_PUSH } else { 1 };
        let end = left.min(all.len());
        let left = end.saturating_sub(most * pace);
        match &mut wide {
            Some(wide) => wide.mark(&all[left..end]),
            None => push_to(&mut self.readers, &all[left..end], push),
        }
        match left {
            0 => self.spreading.extend(wide),
            _ => self.begun = Some(Begun { left, wide }),
        }
        ((end - left) / pace, left.div_ceil(pace))
    }

    /// How many wide fan-outs have yet to reach all their lists.
    #[inline]
    pub fn wide_count(&self) -> usize {
        self.spreading.len()
    }

    /// Does about `most` pushes of the oldest wide fan-out, and gives how many.
    pub fn spread(&mut self, most: usize) -> usize {
        let Some(Wide { push, owed }) = self.spreading.front_mut() else { return 0 };
        let (mut slots, last) = (Vec::with_capacity(most + WORD_BITS), owed.len());
        while slots.len() + last - owed.len() < most
            && let Some(mut word) = owed.pop()
        {
            while let Some(bit) = word.checked_ilog2() {
                slots.push((owed.len() * WORD_BITS) as u32 + bit);
                word ^= 1 << bit;
            }
        }
        push_to(&mut self.readers, &slots, *push);
        self.spreading.pop_front_if(|wide| wide.owed.is_empty());
        slots.len()
    }

    /// A list that is owed anything must [`Self::collect`] it before it is read.
    #[inline]
    pub fn is_owed(&self, user: &str) -> bool {
        let is_marked = |slot| self.spreading.iter().any(|wide| wide.owes(slot));
        !self.spreading.is_empty() && self.find_reader(user).is_some_and(is_marked)
    }

    pub fn collect(&mut self, user: &str) {
        let Some(slot) = self.find_reader(user) else { return };
        for wide in &mut self.spreading {
            if wide.unmark(slot) {
                self.readers[slot].take(wide.push);
            }
        }
    }

    /// The next list in a slot is owed nothing that the last one was.
    pub(super) fn forget_debts(&mut self, slot: usize) {
        let begun = self.begun.iter_mut().filter_map(|begun| begun.wide.as_mut());
        self.spreading.iter_mut().chain(begun).for_each(|wide| _ = wide.unmark(slot));
    }

    pub(super) fn mark_bytes(&self) -> usize {
        self.spreading.iter().map(|wide| wide.owed.capacity() * size_of::<u64>()).sum()
    }
}

fn push_to(readers: &mut [Reader], slots: &[u32], push: Push) {
    slots.iter().take(2 * AHEAD).for_each(|&slot| prefetch(&readers[slot as usize]));
    for (nth, &slot) in slots.iter().enumerate() {
        if let Some(&far) = slots.get(nth + 2 * AHEAD) {
            prefetch(&readers[far as usize]);
        }
        if let Some(&near) = slots.get(nth + AHEAD) {
            readers[near as usize].list.prefetch_newest();
        }
        readers[slot as usize].take(push);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet, VecDeque};

    use compact_str::{CompactString, ToCompactString};
    use rand::prelude::*;
    use roostdb_protocol::Window;

    use super::*;
    use crate::timeline::lists::Lookup;

    const DEPTH: usize = 1000;
    /// Each has about half the readers of the one before, so some are wide and some are not.
    const AUTHORS: [&str; 5] = ["a", "b", "c", "d", "e"];

    /// Lists, and the streams that they should show.
    struct World {
        lists: Lists,
        /// By author, with every event so far.
        streams: [BTreeSet<Id>; AUTHORS.len()],
        backlog: VecDeque<(usize, Push)>,
        heard: BTreeMap<CompactString, Vec<usize>>,
    }

    impl World {
        fn stream(&self, user: &str) -> Vec<Id> {
            let ids = self.heard[user].iter().flat_map(|&author| &self.streams[author]).copied();
            BTreeSet::from_iter(ids).into_iter().rev().collect()
        }

        fn rebuild(&mut self, user: &str, heard: Vec<usize>) {
            self.lists.discard(user);
            let ticket = self.lists.begin(user, DEPTH).unwrap();
            self.lists.link(ticket, &Vec::from_iter(heard.iter().map(|&it| AUTHORS[it].into())));
            self.heard.insert(user.into(), heard);
            self.lists.finish(ticket, &self.stream(user), DEPTH);
        }

        fn step(&mut self, most: usize) {
            let lists = &mut self.lists;
            self.backlog
                .pop_front_if(|&mut (by, push)| lists.fan_out(AUTHORS[by], push, most).1 == 0);
        }

        /// Deleted IDs may linger.
        fn listed(&self, user: &str) -> Vec<Id> {
            let mut ids = Vec::new();
            assert_eq!(self.lists.read(user, Window::newest(DEPTH), &mut ids), Lookup::Covered);
            ids.retain(|id| self.streams.iter().any(|stream| stream.contains(id)));
            ids
        }
    }

    #[test]
    fn a_list_is_exact_once_it_has_collected_however_the_work_interleaves() {
        let (mut collected, mut most_spreading) = (0, 0);
        for seed in 0..20 {
            let mut rng = StdRng::seed_from_u64(seed);
            let (streams, backlog, heard) = Default::default();
            let mut world = World { lists: Lists::new(DEPTH as u32, 20), streams, backlog, heard };
            for step in 1..3000 {
                let user = rng.random_range(0..150).to_compact_string();
                let author = rng.random_range(0..AUTHORS.len());
                match rng.random_range(0..20) {
                    0..7 => {
                        let heard = (0..AUTHORS.len()).filter(|&it| rng.random_ratio(1, 1 << it));
                        world.rebuild(&user, heard.collect());
                    }
                    7 => {
                        let deleted =
                            rng.random_bool(0.3).then(|| world.streams[author].pop_last());
                        let push = match deleted.flatten() {
                            Some(id) => Push { id, adds: false },
                            None => {
                                Push { id: Id(step), adds: world.streams[author].insert(Id(step)) }
                            }
                        };
                        world.backlog.push_back((author, push));
                    }
                    8..12 => world.step(2),
                    12 if seed % 2 == 0 => _ = world.lists.spread(40),
                    13..17 => _ = world.lists.sweep(1),
                    17 if world.heard.contains_key(&user) => {
                        while !world.backlog.is_empty() {
                            world.step(8);
                        }
                        collected += usize::from(world.lists.is_owed(&user));
                        world.lists.collect(&user);
                        assert!(!world.lists.is_owed(&user));
                        assert_eq!(world.listed(&user), world.stream(&user), "seed {seed}");
                    }
                    _ => {}
                }
                most_spreading = most_spreading.max(world.lists.wide_count());
            }
            while !world.backlog.is_empty() || world.lists.wide_count() > 0 {
                world.step(100);
                world.lists.spread(100);
            }
            for user in world.heard.keys() {
                assert_eq!(world.listed(user), world.stream(user), "seed {seed}");
            }
        }
        assert!(collected > 100, "{collected}");
        assert_eq!(most_spreading, MOST_WIDE);
    }
}
