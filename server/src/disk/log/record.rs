//! What the log holds. Variants are only ever added at the end, and fields never change.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    layout::{Seat, ShardId},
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
    pub node: Seat,
    /// A majority has granted it.
    pub committed: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    /// One set of voters, or two while they change.
    pub voters: Vec<BTreeSet<Seat>>,
    /// The voters and the learners.
    pub nodes: BTreeSet<Seat>,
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

impl Members {
    /// Whether those that `counts` make a majority of every set of voters.
    pub fn is_quorum(&self, counts: impl Fn(Seat) -> bool) -> bool {
        let has_majority =
            |all: &BTreeSet<Seat>| 2 * all.iter().filter(|&&seat| counts(seat)).count() > all.len();
        !self.voters.is_empty() && self.voters.iter().all(has_majority)
    }

    pub fn is_voter(&self, seat: Seat) -> bool {
        self.voters.iter().any(|voters| voters.contains(&seat))
    }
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
    /// The shard's records are those of the seat that this version of the layout made.
    Seat(u64),
    /// Drops all of the shard's records, as the node has given its seat up.
    Vacate,
}

/// A frame's payload is a run of these.
pub type Record = (ShardId, Change);
