//! Hashtag and text search over one shard's tweets.
//!
//! The index is a filter and the tweet is the truth. The index holds no positions: it maps the key
//! of each word to the tweets that have it, with four bits of the word that follows. That never
//! misses a match and lets few others through. Each candidate is then read and checked against the
//! query, which also settles phrases and negation, unless the query's keys spell all of it out.
//!
//! ```text
//! add ─► text ─► keys ─► buffer ── seal ──► run ── merge ──► larger run
//!                           └──────────────────┴─► candidates ─► matcher ─► page
//! ```
//!
//! A run is immutable and sorted by ID, so a search stops as soon as no run can better its page,
//! and a paused search or a snapshot keeps its view by holding on to the runs.

mod bits;
mod buffer;
mod candidates;
mod glance;
mod ids;
mod index;
mod keys;
mod limits;
mod matcher;
mod merge;
mod page;
mod postings;
mod purge;
mod query;
mod run;
mod scan;
mod snapshot;
mod spill;
mod stack;
#[cfg(test)]
mod tests;
mod text;

pub use index::Index;
pub use merge::{MERGE_LEVELS, Merge};
pub use page::Window;
pub use purge::Purge;
pub use query::{Query, QueryError};
pub use scan::{Budget, OverBudget, Search, Tweets, Wanted};
pub use snapshot::Frozen;
pub use spill::{Spillable, SpilledLists};
pub use text::{hashtags, mentions};

/// Rises whenever the same tweet would be indexed or saved differently. An index saved under
/// another version must be rebuilt from the tweets.
pub const ANALYSIS_VERSION: u32 = 2;
