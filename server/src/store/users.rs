//! The users who live on a shard: their streams, and their ties to others.

use std::io;

use roostdb_protocol::{Id, Window, command::Side};
use smallvec::SmallVec;

use super::{
    collections::{CowVec, Roll, prefetch_all},
    names::NameNo,
    op::Tie,
    user_stream::UserStream,
};
use crate::codec;

/// The newest mentions are kept unpacked: more than a page, and the next two.
const RECENT_MENTIONS: u32 = 128;

#[derive(Debug, Clone, Default)]
pub struct User {
    pub name: NameNo,
    pub stream: UserStream,
    /// The edges that this user owns.
    pub following: Roll<u32>,
    /// Mirrors of the edges that others own.
    pub followers: Roll<u32>,
    social: Option<Box<Social>>,
}

/// What many users never need.
#[derive(Debug, Clone, Default)]
pub struct Social {
    pub mutes: Roll<u32>,
    pub blocks: Roll<u32>,
    /// A mirror, as are the two after it.
    pub blocked_by: Roll<u32>,
    /// It keeps the IDs of deleted tweets, which reads pass over.
    pub likes: Roll<u64>,
    pub mentions: UserStream,
}

pub type UserList = CowVec<User, 16>;

pub struct Users {
    list: UserList,
    /// By name, one more than the user's place in `list`. Most names in a large deployment live on
    /// other shards, and have 0.
    places: Vec<u32>,
    pub stream_cap: u32,
    owned_bytes: usize,
}

impl User {
    pub fn social(&self) -> Option<&Social> {
        self.social.as_deref()
    }

    pub fn social_mut(&mut self) -> &mut Social {
        let new = || Social { mentions: UserStream::new(RECENT_MENTIONS), ..Social::default() };
        self.social.get_or_insert_with(|| new().into())
    }

    pub fn roll(&self, side: Side) -> Option<&Roll<u32>> {
        match side {
            Side::Following => self.ties(Tie::Follow),
            Side::Followers => Some(&self.followers),
            Side::Muted => self.ties(Tie::Mute),
            Side::Blocked => self.ties(Tie::Block),
        }
    }

    pub fn ties(&self, tie: Tie) -> Option<&Roll<u32>> {
        match tie {
            Tie::Follow => Some(&self.following),
            Tie::Mute => Some(&self.social()?.mutes),
            Tie::Block => Some(&self.social()?.blocks),
        }
    }

    pub fn ties_mut(&mut self, tie: Tie) -> &mut Roll<u32> {
        match tie {
            Tie::Follow => &mut self.following,
            Tie::Mute => &mut self.social_mut().mutes,
            Tie::Block => &mut self.social_mut().blocks,
        }
    }

    /// Those whom the user follows and has not muted.
    pub fn heard(&self) -> impl Iterator<Item = u32> {
        self.following.iter().filter(|&other| !self.mutes(NameNo(other)))
    }

    pub fn mutes(&self, NameNo(other): NameNo) -> bool {
        self.social().is_some_and(|social| social.mutes.contains(other))
    }

    /// Whichever of the two made it.
    pub fn has_block(&self, NameNo(other): NameNo) -> bool {
        self.social().is_some_and(|social| {
            social.blocks.contains(other) || social.blocked_by.contains(other)
        })
    }

    pub fn hides_anyone(&self) -> bool {
        self.social().is_some_and(|Social { mutes, blocks, blocked_by, .. }| {
            [mutes, blocks, blocked_by].iter().any(|roll| !roll.is_empty())
        })
    }

    /// A copy with other numbers for names, and with no followers.
    pub fn renamed(&self, mut number: impl FnMut(u32) -> u32) -> Self {
        let social = self.social().map(|social| Social {
            mutes: social.mutes.renamed(&mut number),
            blocks: social.blocks.renamed(&mut number),
            blocked_by: social.blocked_by.renamed(&mut number),
            likes: social.likes.clone(),
            mentions: social.mentions.clone(),
        });
        Self {
            name: NameNo(number(self.name.0)),
            stream: self.stream.clone(),
            following: self.following.renamed(number),
            followers: Roll::default(),
            social: social.map(Box::new),
        }
    }

    pub fn memory(&self) -> usize {
        let social = |Social { mutes, blocks, blocked_by, likes, mentions }: &Social| {
            let rolls = mutes.memory() + blocks.memory() + blocked_by.memory() + likes.memory();
            size_of::<Social>() + rolls + mentions.memory()
        };
        self.stream.memory()
            + self.following.memory()
            + self.followers.memory()
            + self.social().map_or(0, social)
    }

    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        codec::write(&(self.name.0, self.social.is_some()), out)?;
        self.stream.save(out)?;
        self.following.save(out)?;
        self.followers.save(out)?;
        let Some(Social { mutes, blocks, blocked_by, likes, mentions }) = self.social() else {
            return Ok(());
        };
        [mutes, blocks, blocked_by].into_iter().try_for_each(|roll| roll.save(out))?;
        likes.save(out)?;
        mentions.save(out)
    }

    pub fn load(input: &mut impl io::Read, names: usize, stream_cap: u32) -> io::Result<Self> {
        let (name, is_social): (_, bool) = codec::read(input)?;
        let mut user = Self {
            name: NameNo::checked(name, names)?,
            stream: UserStream::load(input, stream_cap)?,
            following: Roll::load_names(input, names)?,
            followers: Roll::load_names(input, names)?,
            social: None,
        };
        if is_social {
            user.social = Some(Box::new(Social {
                mutes: Roll::load_names(input, names)?,
                blocks: Roll::load_names(input, names)?,
                blocked_by: Roll::load_names(input, names)?,
                likes: Roll::load(input)?,
                mentions: UserStream::load(input, RECENT_MENTIONS)?,
            }));
        }
        Ok(user)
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
        let user = self.list.get_mut(place);
        self.owned_bytes -= user.memory();
        let result = change(user);
        self.owned_bytes += user.memory();
        result
    }

    pub fn remove(&mut self, name: NameNo) {
        let Some(place) = self.place(name) else { return };
        self.owned_bytes -= self.list[place].memory();
        self.places[name.0 as usize] = 0;
        // The last user fills the gap.
        if let Some(last) = self.list.pop().filter(|_| place < self.list.len()) {
            self.places[last.name.0 as usize] = place as u32 + 1;
            *self.list.get_mut(place) = last;
        }
    }

    fn push(&mut self, user: User) -> usize {
        let name = user.name.0 as usize;
        self.places.resize(self.places.len().max(name + 1), 0);
        self.owned_bytes += user.memory();
        let place = self.list.push(user);
        self.places[name] = place as u32 + 1;
        place
    }

    /// Starts loading what most commands on each of these users touch.
    pub fn prefetch(&self, names: &[Option<NameNo>]) {
        let users = || names.iter().filter_map(|&name| self.get(name?));
        users().for_each(prefetch_all);
        for user in users() {
            user.stream.recent().prefetch_newest();
            user.social().inspect(|&social| prefetch_all(social));
        }
    }

    /// The window's part of the union of these users' streams, highest first.
    pub fn merge(&self, names: impl Iterator<Item = NameNo>, mut window: Window) -> Vec<Id> {
        let streams: SmallVec<[&UserStream; 128]> = names
            .filter_map(|name| Some(&self.get(name)?.stream))
            .inspect(|&stream| prefetch_all(stream))
            .collect();
        match window.highest {
            Id::MAX => streams.iter().for_each(|stream| stream.recent().prefetch_newest()),
            _ => streams.iter().for_each(|stream| stream.recent().prefetch_page()),
        }
        let mut ids = Vec::with_capacity(window.count);
        if let [only] = streams[..] {
            only.read(window, &mut ids);
            return ids;
        }
        let rank = |id: Id| if window.oldest { id.0 } else { !id.0 };
        let mut heads: Vec<(Id, &UserStream)> = Vec::with_capacity(streams.len());
        for &stream in &streams {
            stream.read(Window { count: 1, ..window }, &mut ids);
            heads.extend(ids.pop().map(|id| (id, stream)));
        }
        // Only the streams with the best first IDs count, and nothing past the last of those.
        if let Some(last) = window.count.checked_sub(1).filter(|&last| last < heads.len()) {
            let (_, &mut (bound, _), _) =
                heads.select_nth_unstable_by_key(last, |&(id, _)| rank(id));
            heads.truncate(last + 1);
            *(if window.oldest { &mut window.highest } else { &mut window.lowest }) = bound;
        }
        heads.sort_unstable_by_key(|&(id, _)| rank(id));
        // Each time the page fills the window narrows, and a stream that starts outside it ends the merge.
        let mut sorted = 0;
        for (head, stream) in heads {
            if !window.contains(head) {
                break;
            }
            stream.read(window, &mut ids);
            if ids.len() >= sorted + window.count {
                ids.sort_unstable_by(|a, b| b.cmp(a));
                window.keep(&mut ids);
                sorted = ids.len();
                window = if window.oldest {
                    window.below(ids[0])
                } else {
                    window.above(ids[sorted - 1])
                };
            }
        }
        ids.sort_unstable_by(|a, b| b.cmp(a));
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
            users.push(User::load(input, names, stream_cap)?);
        }
        Ok(users)
    }
}
