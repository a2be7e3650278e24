//! What the log holds. Variants are only ever added at the end, and fields never change.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    layout::{NodeId, ShardId},
    store::op::Batch,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogId {
    pub term: u64,
    pub index: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    pub term: u64,
    pub node: NodeId,
    /// A majority has granted it.
    pub committed: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    /// One set of voters, or two while they change.
    pub voters: Vec<BTreeSet<NodeId>>,
    /// The voters and the learners.
    pub nodes: BTreeSet<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub id: LogId,
    pub body: Body,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    Blank,
    Batch(Batch),
    Members(Members),
}

impl Entry {
    /// About as many bytes as it takes in memory or on the wire.
    pub fn size(&self) -> usize {
        size_of::<Self>() + if let Body::Batch(batch) = &self.body { batch.ops.len() } else { 0 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Append(Entry),
    Vote(Vote),
    Commit(LogId),
    /// Drops the entries from this index on.
    Truncate(u64),
    /// Drops the entries up to this one, which a snapshot covers.
    Purge(LogId),
}

/// A frame's payload is a run of these.
pub type Record = (ShardId, Change);
