//! What is logged. These types are the format of the log and of the outbox: variants are only ever
//! added at the end, and fields never change.

use std::{fmt, ops::Range};

use bytes::Bytes;
use roostdb_protocol::{Error, Id, IdKind};
use serde::{Deserialize, Serialize};

use crate::layout::ShardId;

/// One log entry: the writes that reached a leader together.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub stamp: Stamp,
    /// Encoded [`Op`]s, one after another.
    pub ops: Bytes,
}

/// All that `apply` may know of the leader's clock, memory and settings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub time_ms: u64,
    pub max_following: u32,
    pub memory_full: bool,
    pub outbox_full: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content<'a> {
    pub author: &'a str,
    pub text: &'a str,
    #[serde(with = "serde_bytes")]
    pub meta: &'a [u8],
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op<'a> {
    Post {
        #[serde(borrow)]
        content: Content<'a>,
        #[serde(with = "serde_bytes")]
        key: Option<&'a [u8]>,
        /// The reply does not wait for the effects.
        queued: bool,
    },
    Put {
        id: Id,
        content: Content<'a>,
        time_ms: Option<u64>,
    },
    DeleteTweet(Id),
    Follow {
        user: &'a str,
        targets: Vec<&'a str>,
    },
    Unfollow {
        user: &'a str,
        targets: Vec<&'a str>,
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
    /// Has every replica hash its state after this entry, and keep the hash under this token.
    Checksum(u64),
}

/// What a command leaves for another shard to do. It cannot fail.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect<'a> {
    StoreBody {
        id: Id,
        time_ms: u64,
        #[serde(borrow)]
        content: Content<'a>,
    },
    AddToStream {
        author: &'a str,
        id: Id,
    },
    RemoveFromStream {
        author: &'a str,
        id: Id,
    },
    AddFollower {
        user: &'a str,
        follower: &'a str,
    },
    RemoveFollower {
        user: &'a str,
        follower: &'a str,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Ok,
    Null,
    Integer(i64),
    Id(Id),
    Span(Range<u64>),
    Offset(u64),
    Failed(Box<Error>),
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

/// The outcome of a [`Batch`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    /// One for each op.
    pub answers: Vec<Answer>,
    /// In the order of their ops.
    pub waits: Vec<Wait>,
    /// The tokens of the entry's [`Op::Checksum`]s.
    pub checksums: Vec<u64>,
}

/// An op's answer holds only once shard `to` has this shard's effects up to `offset`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub op: usize,
    pub to: ShardId,
    pub offset: u64,
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of writes", self.ops.len())
    }
}
