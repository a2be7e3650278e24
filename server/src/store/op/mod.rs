//! What is logged. A [`Batch`] of [`Op`]s is applied, leaves [`Effect`]s for other shards, and gives
//! an [`Answer`] for each op.
//!
//! These types are the format of the log and of the outbox: variants are only ever added at the
//! end, and fields never change.

mod answer;
mod content;
mod effect;

use std::fmt;

use bytes::Bytes;
pub use roostdb_protocol::command::{Order, Tie};
use roostdb_protocol::{Id, IdKind};
use serde::{Deserialize, Serialize};

pub use self::{
    answer::{Answer, Applied, Until, Wait},
    content::{Content, Links, Targets},
    effect::{Effect, MAX_REDIRECTS, Target, Trail},
};
use super::{custody::Handover, parcel::Subject};
use crate::layout::{Epoch, Layout, Move, Placement, ShardId};

/// One log entry: the writes that reached a leader together.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub stamp: Stamp,
    /// Encoded [`Op`]s, one after another.
    pub ops: Bytes,
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of writes", self.ops.len())
    }
}

/// All that `apply` may know of the leader's clock, memory and settings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub time_ms: u64,
    pub max_following: u32,
    pub memory_full: bool,
    pub outbox_full: bool,
}

/// What a node went by when it planned ops for a shard.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Belief {
    pub tenure: Epoch,
    /// It has fenced no worker from this one on.
    pub shards: u16,
}

impl Belief {
    pub fn of(placement: &Placement, shard: ShardId) -> Self {
        Self { tenure: placement.tenure(shard), shards: placement.shards() as u16 }
    }
}

/// A retry key, and a fingerprint of what the client sent with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostKey<'a> {
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    pub content: u64,
}

/// One write on one shard.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op<'a> {
    Post {
        #[serde(borrow)]
        content: Content<'a>,
        key: Option<PostKey<'a>>,
        /// The reply does not wait for the effects.
        queued: bool,
    },
    /// A post whose parent has gone. It gives the first ID if it is a repeat, and else null.
    RepeatPost {
        author: &'a str,
        key: PostKey<'a>,
    },
    Put {
        id: Id,
        /// With its links as they were given.
        content: Content<'a>,
        /// The original that each link leads to, where that was stored already.
        originals: Targets,
        time_ms: Option<u64>,
    },
    DeleteTweet(Id),
    Repost {
        user: &'a str,
        original: Id,
        author: &'a str,
    },
    Unrepost {
        user: &'a str,
        original: Id,
    },
    Like {
        id: Id,
        user: &'a str,
        adds: bool,
    },
    Tie {
        tie: Tie,
        user: &'a str,
        targets: Vec<&'a str>,
        adds: bool,
    },
    /// One step. It gives 0 once it finds nothing left.
    Erase {
        user: &'a str,
    },
    ListAdd {
        key: &'a [u8],
        cap: Option<u32>,
        ids: Vec<Id>,
    },
    ListRemove {
        key: &'a [u8],
        ids: Vec<Id>,
    },
    Set {
        #[serde(with = "serde_bytes")]
        key: &'a [u8],
        #[serde(with = "serde_bytes")]
        value: &'a [u8],
        only_if_exists: Option<bool>,
    },
    DeleteKeys(Vec<&'a [u8]>),
    Increment {
        key: &'a [u8],
        by: i64,
    },
    /// Sets a span of time aside for `ID.NEXT`.
    Reserve(IdKind),
    /// Keeps an ID from later posts, and waits for earlier ones to reach the ID's shard.
    Fence(Id),
    /// Part of another shard's outbox.
    Deliver {
        from: ShardId,
        offset: u64,
        #[serde(with = "serde_bytes")]
        effects: &'a [u8],
    },
    /// Forgets what another shard is known to have.
    Trim {
        to: ShardId,
        delivered: u64,
    },
    /// Waits for the effects so far to reach every shard, or the one that had some slot in an epoch.
    Settle(Option<(ShardId, Epoch)>),
    /// Has every replica hash its state after this entry, and keep the hash under this token.
    Checksum(u64),
    /// Refuses deliveries and trims until the next [`Op::Cut`], or for a moment.
    Hold,
    /// Has every replica freeze its state after this entry, and keep the view under this token.
    Cut(u64),
    Order(Order<'a>),
    /// The entry's next ops run only if the shard is as their sender believed. It has no answer.
    Expect(Option<Belief>),
    /// Makes this the layout if it has the next version. Gives 1 if so.
    Amend(Box<Layout>),
    HandOver(Box<Move>, Handover),
}

impl<'a> Op<'a> {
    /// What a command's op changes. One that deletes keys has several, and gives none here.
    pub fn subject(&self) -> Option<Subject<'a>> {
        Some(match *self {
            Self::Post { content: Content { author: user, .. }, .. }
            | Self::RepeatPost { author: user, .. }
            | Self::Repost { user, .. }
            | Self::Unrepost { user, .. }
            | Self::Tie { user, .. }
            | Self::Erase { user } => Subject::User(user),
            Self::Put { id, .. } | Self::DeleteTweet(id) | Self::Like { id, .. } => {
                Subject::Tweet(id)
            }
            Self::Order(Order::Followers(user, _)) => Subject::Followers(user),
            Self::Order(Order::Likes(user, _)) => Subject::User(user),
            Self::Order(Order::Reposters(id, _)) => Subject::Tweet(id),
            Self::ListAdd { key, .. }
            | Self::ListRemove { key, .. }
            | Self::Set { key, .. }
            | Self::Increment { key, .. } => Subject::Key(key),
            Self::DeleteKeys(_)
            | Self::Reserve(_)
            | Self::Fence(_)
            | Self::Deliver { .. }
            | Self::Trim { .. }
            | Self::Settle(_)
            | Self::Checksum(_)
            | Self::Hold
            | Self::Cut(_)
            | Self::Expect(_)
            | Self::Amend(_)
            | Self::HandOver(..) => return None,
        })
    }
}
