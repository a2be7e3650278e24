//! A set of numbers in the order they were added, paged by cursors that survive any change.
//!
//! Each member has a serial, which rises and is never reused; a cursor is a serial. Removal leaves
//! a hole, so until holes are squeezed out a serial is just a position and costs no memory.

use std::{hash::BuildHasher, io};

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::growth;
use crate::codec;

const HOLE: u32 = u32::MAX;
/// Up to here a scan takes about as long as the two cache misses of an index.
const SCAN_MOST: usize = 2048;

#[derive(Debug, Clone, Default)]
pub struct Roll {
    members: Vec<u32>,
    holes: u32,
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

/// Members are dense numbers that the store gives out, so no client can aim at this hash.
fn hash(member: u32) -> u64 {
    FixedState::default().hash_one(member)
}

impl Roll {
    pub fn len(&self) -> usize {
        self.members.len() - self.holes as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn contains(&self, member: u32) -> bool {
        self.position(member).is_some()
    }

    /// The earliest added first.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.members.iter().copied().filter(|&member| member != HOLE)
    }

    /// The caller knows that `member` is not there.
    pub fn push(&mut self, member: u32) {
        if self.members.len() == self.members.capacity() {
            self.members.reserve_exact(growth(self.members.len()));
        }
        self.members.push(member);
        let len = self.members.len();
        self.index_from(if len == SCAN_MOST + 1 { 0 } else { len - 1 });
    }

    pub fn remove(&mut self, member: u32) -> bool {
        let Some(at) = self.position(member) else { return false };
        let positions = self.rare.as_mut().map(|rare| &mut rare.positions);
        if let Some(Ok(entry)) =
            positions.map(|all| all.find_entry(hash(member), |&p| p as usize == at))
        {
            entry.remove();
        }
        self.members[at] = HOLE;
        self.holes += 1;
        if self.holes as usize > self.len().max(32) {
            self.squeeze();
        }
        true
    }

    /// Up to `count` members added before `cursor`, the latest first, and the cursor after them.
    pub fn page(&self, cursor: u64, count: usize) -> (Vec<u32>, u64) {
        let end = if cursor == 0 { self.members.len() } else { self.count_before(cursor) };
        let mut live = (0..end).rev().filter(|&at| self.members[at] != HOLE);
        let taken: Vec<usize> = live.by_ref().take(count).collect();
        let next = live.next().and(taken.last()).map_or(0, |&at| self.serial(at));
        (taken.into_iter().map(|at| self.members[at]).collect(), next)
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

    fn position(&self, member: u32) -> Option<usize> {
        if let Some(rare) = self.rare.as_ref().filter(|_| self.members.len() > SCAN_MOST) {
            let is_member = |&at: &u32| self.members[at as usize] == member;
            return rare.positions.find(hash(member), is_member).map(|&at| at as usize);
        }
        // `contains` is vectorised, and `position` is not.
        const STRIDE: usize = 64;
        let start = STRIDE * self.members.chunks(STRIDE).position(|some| some.contains(&member))?;
        Some(start + self.members[start..].iter().position(|&other| other == member)?)
    }

    fn index_from(&mut self, start: usize) {
        if self.members.len() <= SCAN_MOST {
            return;
        }
        let (members, positions) =
            (&self.members, &mut self.rare.get_or_insert_default().positions);
        let rehash = |&at: &u32| hash(members[at as usize]);
        positions.reserve(members.len() - start, rehash);
        for at in (start..members.len()).filter(|&at| members[at] != HOLE) {
            positions.insert_unique(hash(members[at]), at as u32, rehash);
        }
    }

    fn squeeze(&mut self) {
        let live = (0..self.members.len()).filter(|&at| self.members[at] != HOLE);
        let squeezed = live.map(|at| self.serial(at)).collect();
        let gone = self.history().1 + u64::from(self.holes);
        *self = Self::from_parts(self.iter().collect(), squeezed, gone);
    }

    fn from_parts(members: Vec<u32>, squeezed: Vec<u64>, gone: u64) -> Self {
        let holes = members.iter().filter(|&&member| member == HOLE).count() as u32;
        let rare = (gone > 0).then(|| Box::new(Rare { squeezed, gone, ..Rare::default() }));
        let mut roll = Self { members, holes, rare };
        roll.index_from(0);
        roll
    }

    pub fn memory(&self) -> usize {
        let rare = |rare: &Rare| rare.squeezed.capacity() * 8 + rare.positions.allocation_size();
        self.members.capacity() * 4 + self.rare.as_deref().map_or(0, rare)
    }

    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        let members: Vec<[u8; 4]> =
            self.members.iter().map(|member| member.to_le_bytes()).collect();
        codec::write(&(serde_bytes::Bytes::new(members.as_flattened()), self.history()), out)
    }

    /// Every member must be below `bound`.
    pub fn load(input: &mut impl io::Read, bound: usize) -> io::Result<Self> {
        let (members, (squeezed, gone)): (serde_bytes::ByteBuf, _) = codec::read(input)?;
        let members = members.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let roll = Self::from_parts(members, squeezed, gone);
        if roll.iter().any(|member| member as usize >= bound) {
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
                    roll = Roll::load(&mut &saved[..], fresh as usize).unwrap();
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
