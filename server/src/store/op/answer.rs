//! What applying a batch gives back. It is never logged, but it is sent to peers.

use std::ops::Range;

use roostdb_protocol::{Error, Id};
use serde::{Deserialize, Serialize};

use crate::{
    layout::{Epoch, ShardId},
    store::cut::Marks,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Ok,
    Null,
    Integer(i64),
    Id(Id),
    Span(Range<u64>),
    Offset(u64),
    Failed(Box<Error>),
    Marks(Box<Marks>),
    /// How many redirects the shard has seen, and how many shards it knows of.
    Settled(u64, u16),
    /// No later post is below this ID. The epoch says whose slots the fence went by.
    Fenced(Id, Epoch),
    /// Nothing was done, as the sender's map is wrong. It comes with the shard's tenure.
    Moved(Epoch),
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
    /// And those of its [`Op::Cut`]s.
    pub cuts: Vec<u64>,
}

/// An op's answer holds only once this has happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub op: usize,
    pub until: Until,
}

/// The waits of one op are met in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Until {
    /// Shard `to` has this shard's effects up to `offset`.
    Delivered { to: ShardId, offset: u64 },
    /// What those effects made shard `via` send on has reached shard `to`, or its heir.
    Relayed { via: ShardId, to: ShardId, epoch: Epoch },
    /// The effects have run their course, wherever that led.
    Settled,
}
