//! Benchmarks of roostdb beside its peers, on Linux.
//!
//! A suite, such as `node`, starts `stores` as child processes, has `load` drive the same
//! operations against each, and fills a `report`. A new kind of work is an operation type and a
//! [`load::Session`] for each store that performs it.

pub mod cluster;
pub mod commands;
pub mod conversations;
pub mod data;
#[cfg(feature = "client-peer")]
pub mod decode;
pub mod depth;
pub mod memory;
mod moves;
pub mod node;
pub mod options;
pub mod report;
#[cfg(feature = "search-peers")]
pub mod search;
pub mod spill;
pub mod stores;
pub mod timeline;

pub use roostdb_sim::harness::{failover, load, process, resp};
