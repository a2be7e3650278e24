//! A user's undeleted tweets, their mentions, or a tweet's replies: the newest in a capped list, and
//! the rest in an archive below it.

use std::io;

use roostdb_protocol::{Id, Window};
use serde_bytes::ByteBuf;

use super::collections::{Archive, CappedList, pack, unpack};
use crate::codec;

#[derive(Debug, Clone, Default)]
pub struct UserStream {
    recent: CappedList,
    archive: Option<Box<Archive>>,
}

impl UserStream {
    pub fn new(cap: u32) -> Self {
        Self { recent: CappedList::new(cap), archive: None }
    }

    /// What is saved does not depend on the cap.
    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        codec::write(&ByteBuf::from(pack(self.iter())), out)
    }

    pub fn load(input: &mut impl io::Read, cap: u32) -> io::Result<Self> {
        let ids = unpack(&codec::read::<ByteBuf>(input)?)?;
        let (old, recent) = ids.split_at(ids.len().saturating_sub(cap as usize));
        let mut stream = Self::new(cap);
        stream.recent.insert_all(recent);
        for &id in old {
            stream.archive.get_or_insert_default().insert(id);
        }
        Ok(stream)
    }

    pub fn len(&self) -> usize {
        self.recent.len() + self.archive.as_ref().map_or(0, |archive| archive.len())
    }

    pub fn recent(&self) -> &CappedList {
        &self.recent
    }

    /// Ascending.
    pub fn iter(&self) -> impl Iterator<Item = Id> {
        self.archive.iter().flat_map(|archive| archive.iter()).chain(self.recent.iter())
    }

    pub fn set(&mut self, id: Id, adds: bool) {
        if adds { self.insert(id) } else { self.remove(id) }
    }

    fn insert(&mut self, id: Id) {
        let fallen = if self.is_archived(id) { Some(id) } else { self.recent.insert(id) };
        if let Some(id) = fallen {
            self.archive.get_or_insert_default().insert(id);
        }
    }

    fn remove(&mut self, id: Id) {
        if let (false, Some(archive)) = (self.recent.remove(id), &mut self.archive) {
            archive.remove(id);
        }
    }

    fn is_archived(&self, id: Id) -> bool {
        self.archive.as_ref().and_then(|archive| archive.highest()) >= Some(id)
    }

    /// Appends the window's IDs to `out`, highest first.
    #[inline]
    pub fn read(&self, window: Window, out: &mut Vec<Id>) {
        let Some(archive) = &self.archive else { return self.recent.read(window, out) };
        let start = out.len();
        let rest = |out: &Vec<Id>| Window { count: window.count - (out.len() - start), ..window };
        if window.oldest {
            archive.read(window, out);
            let archived = out.len() - start;
            self.recent.read(rest(out), out);
            out[start..].rotate_left(archived);
        } else {
            self.recent.read(window, out);
            if rest(out).count > 0 {
                archive.read(rest(out), out);
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.recent.memory() + self.archive.as_ref().map_or(0, |archive| archive.memory())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_cap_never_shows_in_a_read() {
        let mut rng = StdRng::seed_from_u64(1);
        let (mut stream, mut model) = (UserStream::new(5), BTreeSet::new());
        for step in 0..6000 {
            let id = Id(if step % 3 == 0 { step } else { rng.random_range(0..=step) });
            if rng.random_bool(0.3) {
                stream.remove(id);
                model.remove(&id);
            } else {
                stream.insert(id);
                model.insert(id);
            }
            let mut bound = || Id(rng.random_range(0..step + 9));
            let (lowest, highest) = (bound(), bound());
            let window =
                Window { lowest, highest, count: 1 + step as usize % 300, oldest: step % 2 == 0 };
            let mut expected: Vec<Id> = model.iter().rev().copied().collect();
            expected.retain(|&id| window.contains(id));
            window.keep(&mut expected);
            let mut read = Vec::new();
            stream.read(window, &mut read);
            assert_eq!((read, stream.len()), (expected, model.len()));
        }
    }
}
