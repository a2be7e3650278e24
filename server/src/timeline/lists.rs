//! The warm readers' friend lists: how one is built, read, pushed to and dropped.
//!
//! A list holds every ID from its floor up that is in the reader's stream, as of the events that
//! have been fanned out. It may hold deleted IDs too, which reads filter.

mod authors;
mod fan_out;
mod memo;

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
};

use compact_str::CompactString;
use parking_lot::Mutex;
use roostdb_protocol::{Id, Window};
use tokio::sync::watch;

use self::{
    authors::{Author, Sweep},
    fan_out::{Begun, Wide},
    memo::Memo,
};
pub use self::{
    fan_out::Push,
    memo::{Front, Recall},
};
use crate::store::collections::{CappedList, Hash, Index};

/// A page, and two ahead.
const FIRST_DEPTH: usize = 60;

pub struct Lists {
    readers: Vec<Reader>,
    by_reader: Index,
    authors: Vec<Author>,
    by_author: Index,
    /// Slots that no author refers to.
    free: Vec<u32>,
    /// Slots of dropped lists, which authors may refer to until a sweep has passed.
    dropped: Vec<u32>,
    sweep: Option<Sweep>,
    begun: Option<Begun>,
    /// The oldest first.
    spreading: VecDeque<Wide>,
    wide_readers: usize,
    live_links: usize,
    dead_links: usize,
    last_ticket: u64,
    /// Where eviction looks next.
    hand: usize,
    owned_bytes: usize,
    memo_bytes: AtomicUsize,
    /// Rises when a delete or a redirect may have changed what any reader is shown.
    pub epoch: u64,
    cap: usize,
    /// Seconds, kept by the updater so that reads need no clock.
    pub now: u32,
}

/// What a fan-out touches comes first, and lies in one cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Reader {
    list: CappedList,
    floor: Id,
    state: State,
    is_watched: bool,
    read_at: AtomicU32,
    /// Rises with every change but a new ID on top.
    version: u32,
    name: CompactString,
    /// Tells a builder whether the slot still holds the list that it began.
    ticket: u64,
    links: usize,
    memo: Mutex<Option<Box<Memo>>>,
    /// Dropped to wake those who wait for the reader's next tweet.
    bell: Option<watch::Sender<()>>,
}

impl Reader {
    #[inline]
    fn touch(&self, now: u32) {
        if self.read_at.load(Relaxed) != now {
            self.read_at.store(now, Relaxed);
        }
    }
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum State {
    #[default]
    Dropped,
    /// It takes every new ID, and waits for the older ones.
    Building,
    Ready,
}

#[derive(Debug, Clone, Copy)]
pub struct Ticket {
    slot: usize,
    number: u64,
    /// The list is only being deepened, and is found by its authors already.
    pub is_linked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    Covered,
    /// A list this deep is worth building.
    Build(usize),
    Merge,
}

impl Lists {
    pub fn new(cap: u32, wide_readers: usize) -> Self {
        Self {
            readers: Vec::new(),
            by_reader: Index::default(),
            authors: Vec::new(),
            by_author: Index::default(),
            free: Vec::new(),
            dropped: Vec::new(),
            sweep: None,
            begun: None,
            spreading: VecDeque::new(),
            wide_readers,
            live_links: 0,
            dead_links: 0,
            last_ticket: 0,
            hand: 0,
            owned_bytes: 0,
            memo_bytes: 0.into(),
            epoch: 0,
            cap: cap as usize,
            now: 0,
        }
    }

    /// Drops every list. Gives the old ones, for the caller to free outside its lock.
    pub fn clear(&mut self) -> Self {
        let fresh = Self {
            last_ticket: self.last_ticket,
            now: self.now,
            ..Self::new(self.cap as u32, self.wide_readers)
        };
        std::mem::replace(self, fresh)
    }

    pub fn len(&self) -> usize {
        let unused = self.free.len() + self.dropped.len();
        self.readers.len() - unused - self.sweep.as_ref().map_or(0, |sweep| sweep.freeing.len())
    }

    pub fn list_len(&self, user: &str) -> usize {
        self.find_reader(user).map_or(0, |slot| self.readers[slot].list.len())
    }

    pub fn memory(&self) -> usize {
        let slots =
            self.readers.len() * size_of::<Reader>() + self.authors.len() * size_of::<Author>();
        let links = (self.live_links + self.dead_links) * size_of::<u32>();
        slots
            + links
            + self.by_reader.memory()
            + self.by_author.memory()
            + self.owned_bytes
            + self.mark_bytes()
            + self.memo_bytes.load(Relaxed)
    }

    #[inline]
    fn find_reader(&self, user: &str) -> Option<usize> {
        let mut slots = self.by_reader.candidates(Hash::of(user)).map(|slot| slot as usize);
        slots.find(|&slot| self.readers[slot].name == user)
    }

    /// Fills `out`, which is empty, if the list has the whole window.
    #[inline]
    pub fn read(&self, user: &str, window: Window, out: &mut Vec<Id>) -> Lookup {
        let Some(reader) = self.find_reader(user).map(|slot| &self.readers[slot]) else {
            let depth = (window.count + FIRST_DEPTH * 2 / 3).max(FIRST_DEPTH).min(self.cap);
            return if window.highest == Id::MAX { Lookup::Build(depth) } else { Lookup::Merge };
        };
        reader.touch(self.now);
        let reaches_bottom = reader.floor <= window.lowest;
        if reader.state != State::Ready || (window.oldest && !reaches_bottom) {
            return Lookup::Merge;
        }
        reader.list.read(window, out);
        if out.len() == window.count || reaches_bottom {
            return Lookup::Covered;
        }
        // A reader who pages off the end gets a list twice as deep. One who jumps past it does not.
        let wanted = reader.list.len() - out.len() + window.count;
        out.clear();
        if wanted <= self.cap && window.highest.0 >= reader.floor.0 - 1 {
            Lookup::Build((2 * wanted).clamp(reader.list.cap() as usize, self.cap))
        } else {
            Lookup::Merge
        }
    }

    /// The receiver sees a change when the reader's list gets a tweet or is dropped.
    pub fn watch(&mut self, user: &str) -> Option<watch::Receiver<()>> {
        let slot =
            self.find_reader(user).filter(|&slot| self.readers[slot].state == State::Ready)?;
        let reader = &mut self.readers[slot];
        reader.is_watched = true;
        reader.touch(self.now);
        Some(reader.bell.get_or_insert_default().subscribe())
    }

    /// Starts a list, or starts to deepen one. Gives `None` if someone else is at it.
    pub fn begin(&mut self, user: &str, depth: usize) -> Option<Ticket> {
        let found = self.find_reader(user);
        let slot = found.unwrap_or_else(|| self.add_reader(user));
        let reader = &mut self.readers[slot];
        if reader.state == State::Building {
            return None;
        }
        self.last_ticket += 1;
        (reader.state, reader.floor, reader.ticket) = (State::Building, Id::MIN, self.last_ticket);
        self.owned_bytes -= reader.list.cap() as usize * size_of::<Id>();
        reader.list.set_cap(reader.list.cap().max(depth as u32));
        self.owned_bytes += reader.list.cap() as usize * size_of::<Id>();
        Some(Ticket { slot, number: self.last_ticket, is_linked: found.is_some() })
    }

    fn add_reader(&mut self, user: &str) -> usize {
        let slot = self.free.pop().map_or(self.readers.len(), |slot| slot as usize);
        self.readers.resize_with(self.readers.len().max(slot + 1), Reader::default);
        self.readers[slot] =
            Reader { name: user.into(), read_at: self.now.into(), ..Reader::default() };
        self.by_reader.insert(Hash::of(user), slot as u64);
        self.forget_debts(slot);
        slot
    }

    fn building(&mut self, ticket: Ticket) -> Option<&mut Reader> {
        let reader = self.readers.get_mut(ticket.slot);
        reader.filter(|reader| reader.ticket == ticket.number && reader.state == State::Building)
    }

    /// `merged` is the newest `depth` of the stream, or all of it if it has fewer.
    pub fn finish(&mut self, ticket: Ticket, merged: &[Id], depth: usize) {
        let Some(reader) = self.building(ticket) else { return };
        let fallen = reader.list.insert_all(merged).map(|id| Id(id.0 + 1));
        let unknown_below = merged.last().copied().filter(|_| merged.len() >= depth);
        reader.floor = reader.floor.max(fallen.max(unknown_below).unwrap_or_default());
        reader.list.remove_below(reader.floor);
        reader.state = State::Ready;
    }

    pub fn abandon(&mut self, ticket: Ticket) {
        if self.building(ticket).is_some() {
            self.drop_slot(ticket.slot);
        }
    }

    pub fn discard(&mut self, user: &str) {
        if let Some(slot) = self.find_reader(user) {
            self.drop_slot(slot);
        }
    }

    fn drop_slot(&mut self, slot: usize) {
        let reader = std::mem::take(&mut self.readers[slot]);
        self.by_reader.remove(Hash::of(reader.name.as_str()), slot as u64);
        self.owned_bytes -= reader.list.cap() as usize * size_of::<Id>();
        self.memo_bytes.fetch_sub(reader.memo_bytes(), Relaxed);
        self.live_links -= reader.links;
        self.dead_links += reader.links;
        self.dropped.push(slot as u32);
    }

    /// Drops the least recently read of a few lists, if it was last read at or before `idle_since`.
    pub fn evict(&mut self, idle_since: u32) -> bool {
        const SAMPLE: usize = 8;
        let slots = self.readers.len();
        let ring = (0..slots).map(|step| (self.hand + step) % slots);
        let warm = ring.filter(|&slot| self.readers[slot].state != State::Dropped).take(SAMPLE);
        let sample: Vec<_> =
            warm.map(|slot| (self.readers[slot].read_at.load(Relaxed), slot)).collect();
        self.hand = sample.last().map_or(0, |&(_, slot)| slot + 1);
        let idlest = sample.into_iter().min().filter(|&(read_at, _)| read_at <= idle_since);
        idlest.map(|(_, slot)| self.drop_slot(slot)).is_some()
    }
}
