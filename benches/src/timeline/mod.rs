//! The work itself: a network of users, the operations on it, and how each store does them.
//!
//! roostdb is loaded first and allocates the IDs. Redis then gets the same tweets under the same
//! IDs, so both must show the pages that [`History`] works out.

mod dataset;
mod history;
pub mod on_redis;
pub mod on_roost;
mod ops;
pub mod verify;

pub use dataset::{Dataset, Name, Source, read_text};
pub use history::{History, Tweet};
pub use ops::{Op, Seen, Stream};

/// Tweets in a page.
pub const PAGE: usize = roostdb_protocol::limits::DEFAULT_PAGE;
/// The length at which both stores cap a friend list.
pub const LIST_CAP: usize = roostdb_protocol::limits::DEFAULT_LIST_CAP as usize;
/// How many tweets lie above a deep page.
pub const DEEP: usize = 500;

/// The steps of a load, apart so that memory can be read between them.
#[derive(Clone, Copy)]
pub enum Stage {
    /// One tweet by everyone, which pays for whatever a user costs.
    Users,
    Edges,
    /// The rest of the tweets.
    Tweets,
}

impl Stage {
    pub const ALL: [Self; 3] = [Self::Users, Self::Edges, Self::Tweets];
}
