//! The users who live on a shard: their streams and both directions of their edges.

use std::{collections::BinaryHeap, io};

use roostdb_protocol::{Id, Window, command::Side};
use serde_bytes::ByteBuf;

use super::{
    collections::{CowVec, Roll, pack, prefetch, unpack},
    names::NameNo,
    user_stream::UserStream,
};
use crate::codec;

#[derive(Debug, Clone, Default)]
pub struct User {
    pub name: NameNo,
    pub stream: UserStream,
    /// The edges that this user owns.
    pub following: Roll,
    /// Mirrors of the edges that others own.
    pub followers: Roll,
}

pub type UserList = CowVec<User, 16>;

pub struct Users {
    list: UserList,
    /// By name, one more than the user's place in `list`. Most names in a large deployment live on
    /// other shards, and have 0.
    places: Vec<u32>,
    stream_cap: u32,
    owned_bytes: usize,
}

impl User {
    pub fn roll(&self, side: Side) -> &Roll {
        match side {
            Side::Following => &self.following,
            Side::Followers => &self.followers,
        }
    }

    fn memory(&self) -> usize {
        self.stream.memory() + self.following.memory() + self.followers.memory()
    }

    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        codec::write(&(self.name.0, ByteBuf::from(pack(self.stream.iter()))), out)?;
        self.following.save(out)?;
        self.followers.save(out)
    }
}

impl Users {
    pub fn new(stream_cap: u32) -> Self {
        Self { list: UserList::default(), places: Vec::new(), stream_cap, owned_bytes: 0 }
    }

    #[inline]
    pub fn get(&self, name: NameNo) -> Option<&User> {
        Some(&self.list[self.place(name)?])
    }

    #[inline]
    fn place(&self, NameNo(name): NameNo) -> Option<usize> {
        (*self.places.get(name as usize)? as usize).checked_sub(1)
    }

    /// Creates the user if need be.
    pub fn update<T>(&mut self, name: NameNo, change: impl FnOnce(&mut User) -> T) -> T {
        let place = self.place(name).unwrap_or_else(|| {
            self.push(User { name, stream: UserStream::new(self.stream_cap), ..User::default() })
        });
        // A copied page has tighter vectors than the original, so it is measured first.
        self.owned_bytes = self.owned_bytes.saturating_sub(self.list[place].memory());
        let user = self.list.get_mut(place);
        let result = change(user);
        self.owned_bytes += user.memory();
        result
    }

    fn push(&mut self, user: User) -> usize {
        let name = user.name.0 as usize;
        self.places.resize(self.places.len().max(name + 1), 0);
        self.owned_bytes += user.memory();
        let place = self.list.push(user);
        self.places[name] = place as u32 + 1;
        place
    }

    /// The window's part of the union of these users' streams, highest first.
    pub fn merge(&self, names: impl Iterator<Item = NameNo>, mut window: Window) -> Vec<Id> {
        let streams: Vec<&UserStream> = names
            .filter_map(|name| Some(&self.get(name)?.stream))
            .inspect(|&s| prefetch(s))
            .collect();
        streams.iter().for_each(|stream| stream.recent().prefetch_newest());
        let mut ids = Vec::with_capacity(window.count);
        if let [only] = streams[..] {
            only.read(window, &mut ids);
            return ids;
        }
        // Streams give their IDs best first, and the best stream is read first. Once the page is
        // full the window narrows, and a stream whose best ID is outside it ends the merge.
        let rank = |id: Id| if window.oldest { !id.0 } else { id.0 };
        let mut best: BinaryHeap<(u64, Id, usize)> = (streams.iter().enumerate())
            .filter_map(|(nth, stream)| {
                stream.read(Window { count: 1, ..window }, &mut ids);
                ids.pop().map(|id| (rank(id), id, nth))
            })
            .collect();
        let mut sorted = 0;
        while let Some((_, _, nth)) = best.pop().filter(|&(_, id, _)| window.contains(id)) {
            streams[nth].read(window, &mut ids);
            if ids.len() >= sorted + window.count {
                ids.sort_by(|a, b| b.cmp(a));
                window.keep(&mut ids);
                sorted = ids.len();
                window = if window.oldest {
                    window.below(ids[0])
                } else {
                    window.above(ids[sorted - 1])
                };
            }
        }
        ids.sort_by(|a, b| b.cmp(a));
        window.keep(&mut ids);
        ids
    }

    pub fn memory(&self) -> usize {
        self.list.memory() + self.places.len() * 4 + self.owned_bytes
    }

    pub fn freeze(&self) -> UserList {
        self.list.clone()
    }

    pub fn load(input: &mut impl io::Read, names: usize, stream_cap: u32) -> io::Result<Self> {
        let mut users = Self::new(stream_cap);
        for _ in 0..codec::read::<u64>(input)? {
            let (name, packed): (u32, ByteBuf) = codec::read(input)?;
            if name as usize >= names {
                return Err(codec::invalid("a user has an unknown name"));
            }
            users.push(User {
                name: NameNo(name),
                stream: UserStream::from_ascending(&unpack(&packed)?, stream_cap),
                following: Roll::load(input, names)?,
                followers: Roll::load(input, names)?,
            });
        }
        Ok(users)
    }
}
