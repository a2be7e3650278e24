//! What a node keeps in its data directory.
//!
//! ```text
//! node                        who this node is, and whom it has met
//! log-NNNNNNNN                the write-ahead log that all its shards share
//! shard-S.snapshot            a shard's state at one log position, without its sealed segments
//! shard-S.segment-N-DIGEST    a sealed segment of tweet bodies
//! *.tmp                       a file that is still being written
//! ```
//!
//! Every file is versioned and checksummed. Damage is an error that names the file. Spilled data and
//! the cuts of a backup take room here too, in files that have no names.

pub mod log;
pub mod roster;
pub mod scratch;
pub mod sealed;
pub mod snapshot;

use std::io;

use crate::{codec, env::Disk};

fn damaged(disk: &dyn Disk, name: &str, cause: impl std::fmt::Display) -> io::Error {
    codec::invalid(format!("{} is damaged: {cause}", disk.path(name)))
}

fn from_later_version(disk: &dyn Disk, name: &str, version: u8) -> io::Error {
    let path = disk.path(name);
    io::Error::other(format!("{path} has format {version}, from a later roostdb: upgrade this one"))
}
