//! A set of numbers in the order they were added, paged by cursors that survive any change.
//!
//! Each member has a serial, which rises and is never reused; a cursor is a serial. Removal leaves
//! a hole, so until holes are squeezed out a serial is just a position and costs no memory.

use std::{io, ops::Range};

use hashbrown::HashTable;

use super::{Hash, growth};
use crate::codec;

/// A user's number or a tweet's ID. The highest value is neither, and marks a hole.
pub trait Member: Copy + Default + Eq + std::hash::Hash + Into<u64> + TryFrom<u64> {
    const HOLE: Self;
}

impl Member for u32 {
    const HOLE: Self = Self::MAX;
}

impl Member for u64 {
    const HOLE: Self = Self::MAX;
}

/// Up to here a scan takes about as long as the two cache misses of an index.
const SCAN_MOST: usize = 2048;

#[derive(Debug, Clone, Default)]
pub struct Roll<M> {
    members: Vec<M>,
    holes: u32,
    /// Every position from here on is a hole. Erasing a user takes members from that end.
    live_end: u32,
    rare: Option<Box<Rare>>,
}

/// What only a long or much-changed roll needs.
#[derive(Debug, Clone, Default)]
struct Rare {
    /// The serials of the members that were there at the last squeeze.
    squeezed: Vec<u64>,
    /// How many holes were ever squeezed out.
    gone: u64,
    /// Positions, by member. Used once there are more than [`SCAN_MOST`].
    positions: HashTable<u32>,
}

fn hash(member: impl Member) -> u64 {
    Hash::of(member).bits()
}

fn live_end<M: Member>(members: &[M]) -> u32 {
    members.iter().rposition(|&member| member != M::HOLE).map_or(0, |at| at as u32 + 1)
}

impl<M: Member> Roll<M> {
    pub fn len(&self) -> usize {
        self.members.len() - self.holes as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn contains(&self, member: M) -> bool {
        self.position(member).is_some()
    }

    /// The earliest added first.
    pub fn iter(&self) -> impl Iterator<Item = M> {
        self.members.iter().copied().filter(|&member| member != M::HOLE)
    }

    /// Whether it has never had a member.
    pub fn is_unused(&self) -> bool {
        self.members.is_empty() && self.rare.is_none()
    }

    /// Adds or removes a member. Gives whether that changed anything.
    pub fn set(&mut self, member: M, adds: bool) -> bool {
        let changes = self.contains(member) != adds;
        if changes {
            self.mirror(member, adds);
        }
        changes
    }

    /// Follows the roll's owner, which adds a member only when it is not there.
    pub fn mirror(&mut self, member: M, adds: bool) {
        if adds { self.push(member) } else { _ = self.remove(member) }
    }

    fn push(&mut self, member: M) {
        if self.members.len() == self.members.capacity() {
            self.members.reserve_exact(growth(self.members.len()));
        }
        self.members.push(member);
        let len = self.members.len();
        self.live_end = len as u32;
        self.index(if len == SCAN_MOST + 1 { 0 } else { len - 1 }..len);
    }

    pub fn remove(&mut self, member: M) -> bool {
        let Some(at) = self.position(member) else { return false };
        self.unindex(at);
        self.members[at] = M::HOLE;
        self.holes += 1;
        self.live_end = live_end(&self.members[..self.live_end as usize]);
        if self.holes as usize > self.len().max(32) {
            self.squeeze();
        }
        true
    }

    /// Gives those of `members` that are here that order, and leaves the others in theirs. Gives
    /// whether any moved.
    pub fn order(&mut self, members: &[M]) -> bool {
        let place = |&member: &M| self.position(member).filter(|_| member != M::HOLE);
        let (mut places, members): (Vec<usize>, Vec<M>) =
            members.iter().filter_map(|member| Some((place(member)?, *member))).unzip();
        let Some(last_kept) = places.windows(2).position(|pair| pair[0] > pair[1]) else {
            return false;
        };
        places.sort_unstable();
        if places.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            // Members that lie together, as after a load, trade places and leave no holes.
            let span = places[0]..places[0] + places.len();
            span.clone().for_each(|at| self.unindex(at));
            self.members[span.clone()].copy_from_slice(&members);
            self.index(span);
        } else {
            for &member in &members[last_kept + 1..] {
                self.remove(member);
                self.push(member);
            }
        }
        true
    }

    /// Up to `count` members added before `cursor`, the latest first, and the cursor after them.
    pub fn page(&self, cursor: u64, count: usize) -> (Vec<M>, u64) {
        let end = if cursor == 0 { self.members.len() } else { self.count_before(cursor) };
        let mut live =
            (0..end.min(self.live_end as usize)).rev().filter(|&at| self.members[at] != M::HOLE);
        let (mut taken, mut last) = (Vec::with_capacity(count.min(self.len())), None);
        for at in live.by_ref().take(count) {
            taken.push(self.members[at]);
            last = Some(at);
        }
        (taken, live.next().and(last).map_or(0, |at| self.serial(at)))
    }

    fn history(&self) -> (&[u64], u64) {
        self.rare.as_ref().map_or((&[], 0), |rare| (&rare.squeezed, rare.gone))
    }

    fn serial(&self, at: usize) -> u64 {
        let (squeezed, gone) = self.history();
        squeezed.get(at).copied().unwrap_or(gone + at as u64 + 1)
    }

    fn count_before(&self, serial: u64) -> usize {
        let (squeezed, gone) = self.history();
        match (serial - 1).saturating_sub(gone).min(self.members.len() as u64) as usize {
            count if count > squeezed.len() => count,
            _ => squeezed.partition_point(|&earlier| earlier < serial),
        }
    }

    fn position(&self, member: M) -> Option<usize> {
        if let Some(rare) = self.rare.as_ref().filter(|_| self.members.len() > SCAN_MOST) {
            let is_member = |&at: &u32| self.members[at as usize] == member;
            return rare.positions.find(hash(member), is_member).map(|&at| at as usize);
        }
        // `contains` is vectorised, and `position` is not.
        const STRIDE: usize = 64;
        let start = STRIDE * self.members.chunks(STRIDE).position(|some| some.contains(&member))?;
        Some(start + self.members[start..].iter().position(|&other| other == member)?)
    }

    fn unindex(&mut self, at: usize) {
        let positions = self.rare.as_mut().map(|rare| &mut rare.positions);
        if let Some(Ok(entry)) =
            positions.map(|all| all.find_entry(hash(self.members[at]), |&p| p as usize == at))
        {
            entry.remove();
        }
    }

    fn index(&mut self, span: Range<usize>) {
        if self.members.len() <= SCAN_MOST {
            return;
        }
        let (members, positions) =
            (&self.members, &mut self.rare.get_or_insert_default().positions);
        let rehash = |&at: &u32| hash(members[at as usize]);
        positions.reserve(span.len(), rehash);
        for at in span.filter(|&at| members[at] != M::HOLE) {
            positions.insert_unique(hash(members[at]), at as u32, rehash);
        }
    }

    fn squeeze(&mut self) {
        let live = (0..self.members.len()).filter(|&at| self.members[at] != M::HOLE);
        let squeezed = live.map(|at| self.serial(at)).collect();
        let gone = self.history().1 + u64::from(self.holes);
        *self = Self::from_parts(self.iter().collect(), squeezed, gone);
    }

    fn from_parts(members: Vec<M>, squeezed: Vec<u64>, gone: u64) -> Self {
        let holes = members.iter().filter(|&&member| member == M::HOLE).count() as u32;
        let rare = (gone > 0).then(|| Box::new(Rare { squeezed, gone, ..Rare::default() }));
        let mut roll = Self { live_end: live_end(&members), members, holes, rare };
        roll.index(0..roll.members.len());
        roll
    }

    /// With the usual slack, so that a clone gives the same.
    pub fn memory(&self) -> usize {
        let (len, squeezed) = (self.members.len(), self.history().0.len());
        len * size_of::<M>() * 9 / 8 + squeezed * 8 + if len > SCAN_MOST { len * 8 } else { 0 }
    }

    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        let mut members = Vec::with_capacity(size_of_val(&self.members[..]));
        for &member in &self.members {
            members.extend_from_slice(&member.into().to_le_bytes()[..size_of::<M>()]);
        }
        codec::write(&(serde_bytes::Bytes::new(&members), self.history()), out)
    }

    pub fn load(input: &mut impl io::Read) -> io::Result<Self> {
        let (members, (squeezed, gone)): (serde_bytes::ByteBuf, _) = codec::read(input)?;
        let member = |bytes: &[u8]| {
            let mut all = [0; 8];
            all[..bytes.len()].copy_from_slice(bytes);
            M::try_from(u64::from_le_bytes(all)).unwrap_or(M::HOLE)
        };
        Ok(Self::from_parts(
            members.chunks_exact(size_of::<M>()).map(member).collect(),
            squeezed,
            gone,
        ))
    }
}

impl Roll<u32> {
    /// The same roll, cursors and all, with other numbers for its members.
    pub fn renamed(&self, mut number: impl FnMut(u32) -> u32) -> Self {
        let members = self.members.iter().map(|&it| if it == u32::HOLE { it } else { number(it) });
        let (squeezed, gone) = self.history();
        Self::from_parts(members.collect(), squeezed.to_vec(), gone)
    }

    /// Every member must be below `names`.
    pub fn load_names(input: &mut impl io::Read, names: usize) -> io::Result<Self> {
        let roll = Self::load(input)?;
        if roll.iter().any(|member| member as usize >= names) {
            return Err(codec::invalid("a roll names an unknown member"));
        }
        Ok(roll)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn overlapping_pieces_order_a_roll_and_leave_the_unnamed_in_their_order() {
        for (size, piece) in [(9, 99), (300, 40), (3 * SCAN_MOST as u32, 9999), (5000, 700)] {
            let mut arrivals: Vec<u32> = (0..size).collect();
            arrivals.shuffle(&mut StdRng::seed_from_u64(size.into()));
            let mut roll = Roll::default();
            [90_002, 90_001].into_iter().chain(arrivals).for_each(|member| roll.push(member));
            let wanted: Vec<u32> = (0..size + 3).collect();
            let order = |roll: &mut Roll<u32>| {
                let starts = (0..wanted.len()).step_by(piece - 1);
                starts.filter(|&at| roll.order(&wanted[at..wanted.len().min(at + piece)])).count()
            };
            assert!(order(&mut roll) > 0);
            roll.push(90_000);
            assert_eq!(order(&mut roll), 0);
            assert!(roll.iter().eq([90_002, 90_001].into_iter().chain(0..size).chain([90_000])));
            assert!((0..size).all(|member| roll.remove(member)) && roll.len() == 3);
        }
    }

    #[test]
    fn a_walk_meets_each_lasting_member_once_whatever_changes_meanwhile() {
        for (seed, size) in [(1, 10), (2, 300), (3, 3 * SCAN_MOST as u32)] {
            let mut rng = StdRng::seed_from_u64(seed);
            let mut roll = Roll::default();
            (0..size).for_each(|member| roll.push(member));
            let mut doomed: Vec<u32> = (0..size).filter(|member| member % 7 != 0).collect();
            doomed.shuffle(&mut rng);
            let (mut seen, mut cursor, mut fresh) = (Vec::new(), 0, size);
            loop {
                let (members, next) = roll.page(cursor, 3);
                seen.extend(members);
                for member in doomed.split_off(doomed.len().saturating_sub(20)) {
                    assert!(roll.remove(member) && !roll.contains(member));
                }
                roll.push(fresh);
                assert!(roll.contains(fresh));
                fresh += 1;
                if fresh % 50 == 0 {
                    let mut saved = Vec::new();
                    roll.save(&mut saved).unwrap();
                    roll = Roll::load_names(&mut &saved[..], fresh as usize).unwrap();
                }
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
            assert!(seen.is_sorted_by(|a, b| a > b));
            seen.retain(|member| member % 7 == 0);
            assert!(seen.into_iter().eq((0..size).step_by(7).rev()));
        }
    }
}
