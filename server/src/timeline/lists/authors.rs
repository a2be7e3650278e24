//! The index from an author to the lists that take their tweets.
//!
//! Dropping a list leaves its links behind, so that it costs the same however many accounts its
//! reader follows. A sweep clears them later, and only then is the list's slot used again.

use compact_str::CompactString;

use super::{Lists, State, Ticket};
use crate::store::collections::{Hash, prefetch, prefetch_all};

pub(super) struct Author {
    name: CompactString,
    pub readers: Vec<u32>,
}

pub(super) struct Sweep {
    /// The authors from here on are done.
    done_from: usize,
    pub freeing: Vec<u32>,
}

impl Lists {
    pub(super) fn find_author(&self, user: &str) -> Option<usize> {
        self.find_hashed_author(user, Hash::of(user))
    }

    #[inline]
    fn find_hashed_author(&self, user: &str, hash: Hash) -> Option<usize> {
        let mut places = self.by_author.candidates(hash).map(|at| at as usize);
        places.find(|&at| self.authors[at].name == user)
    }

    /// From now on the list gets these authors' new tweets.
    pub fn link(&mut self, ticket: Ticket, authors: &[CompactString]) {
        let Some(reader) = self.building(ticket) else { return };
        reader.links += authors.len();
        self.live_links += authors.len();
        let hashes = Vec::from_iter(authors.iter().map(|name| Hash::of(name.as_str())));
        hashes.iter().for_each(|&hash| self.by_author.prefetch(hash));
        let guess = |&hash| Some(&self.authors[self.by_author.candidates(hash).next()? as usize]);
        let guesses =
            Vec::from_iter(hashes.iter().filter_map(guess).inspect(|&it| prefetch_all(it)));
        guesses.iter().filter_map(|author| author.readers.last()).for_each(prefetch);
        for (name, hash) in authors.iter().zip(hashes) {
            let at = self.find_hashed_author(name, hash).unwrap_or_else(|| {
                self.by_author.insert(hash, self.authors.len() as u64);
                self.authors.push(Author { name: name.clone(), readers: Vec::new() });
                self.authors.len() - 1
            });
            let readers = &mut self.authors[at].readers;
            if readers.len() == readers.capacity() {
                readers.reserve_exact((readers.len() / 4).max(4));
            }
            readers.push(ticket.slot as u32);
        }
    }

    /// Clears about `most` links to dropped lists, once they outnumber the others. Gives whether
    /// there is more to do.
    pub fn sweep(&mut self, most: usize) -> bool {
        if self.sweep.is_none()
            && self.dead_links + self.dropped.len() > self.live_links + self.len()
        {
            let freeing = std::mem::take(&mut self.dropped);
            self.sweep = Some(Sweep { done_from: self.authors.len(), freeing });
        }
        let Some(mut sweep) = self.sweep.take() else { return false };
        let mut work = 0;
        while work < most && sweep.done_from > 0 {
            sweep.done_from -= 1;
            work += 1 + self.sweep_author(sweep.done_from);
        }
        if sweep.done_from == 0 {
            self.free.extend(sweep.freeing);
        } else {
            self.sweep = Some(sweep);
        }
        true
    }

    fn sweep_author(&mut self, at: usize) -> usize {
        let Author { name, readers } = &mut self.authors[at];
        let before = readers.len();
        readers.retain(|&slot| self.readers[slot as usize].state != State::Dropped);
        readers.shrink_to(readers.len() + readers.len() / 4);
        self.dead_links -= before - readers.len();
        if readers.is_empty() {
            self.by_author.remove(Hash::of(name.as_str()), at as u64);
            self.authors.swap_remove(at);
            if let Some(moved) = self.authors.get(at) {
                self.by_author.replace(
                    Hash::of(moved.name.as_str()),
                    self.authors.len() as u64,
                    at as u64,
                );
            }
        }
        before
    }
}
