//! What others have done to a tweet, and which tweets a user has reposted.

use std::io;

use roostdb_protocol::Id;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    collections::{Roll, Row},
    names::NameNo,
    user_stream::UserStream,
};
use crate::codec;

/// The newest replies are kept unpacked: more than a page, and the next two.
const RECENT_REPLIES: u32 = 128;

/// It lives on the tweet's shard, and may come before the tweet or outlive it.
#[derive(Debug, Clone, Default)]
#[repr(C)]
pub struct Reactions {
    id: Id,
    pub likers: Roll<u32>,
    pub reposters: Roll<u32>,
    pub replies: UserStream,
    /// For a reply that was stored before its parent: the parent's author.
    pub reply_to_user: Option<NameNo>,
    /// For a deleted reply: its parent, so that the thread goes on through it.
    pub reply_to: Option<Id>,
}

impl Row for Reactions {
    type Key = Id;

    fn new(&id: &Id) -> Self {
        Self { id, replies: UserStream::new(RECENT_REPLIES), ..Self::default() }
    }

    fn key(&self) -> &Id {
        &self.id
    }

    fn memory(&self) -> usize {
        self.likers.memory() + self.reposters.memory() + self.replies.memory()
    }

    /// A roll that has had members stays, as it must not give their serials out again.
    fn is_empty(&self) -> bool {
        self.likers.is_unused()
            && self.reposters.is_unused()
            && self.replies.len() == 0
            && self.reply_to_user.is_none()
            && self.reply_to.is_none()
    }
}

impl Reactions {
    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        codec::write(&(self.id, self.reply_to_user.map(|name| name.0), self.reply_to), out)?;
        self.likers.save(out)?;
        self.reposters.save(out)?;
        self.replies.save(out)
    }

    pub fn load(input: &mut impl io::Read, names: usize) -> io::Result<Self> {
        let (id, reply_to_user, reply_to): (_, Option<u32>, _) = codec::read(input)?;
        Ok(Self {
            id,
            likers: Roll::load_names(input, names)?,
            reposters: Roll::load_names(input, names)?,
            replies: UserStream::load(input, RECENT_REPLIES)?,
            reply_to_user: reply_to_user.map(|name| NameNo::checked(name, names)).transpose()?,
            reply_to,
        })
    }
}

/// It lives on the user's shard. Only loaded history can hold two reposts of one tweet by one user.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Reposts {
    /// The user's number, and the original.
    key: (u32, Id),
    pub ids: SmallVec<[Id; 1]>,
}

impl Row for Reposts {
    type Key = (u32, Id);

    fn new(&key: &(u32, Id)) -> Self {
        Self { key, ids: SmallVec::new() }
    }

    fn key(&self) -> &(u32, Id) {
        &self.key
    }

    fn memory(&self) -> usize {
        self.ids.len().saturating_sub(1) * size_of::<Id>()
    }

    fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}
