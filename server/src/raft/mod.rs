//! A shard's replica: one openraft group over the node's shared log. The only module that names
//! openraft. A lone node is a group of one.
//!
//! Followers never apply an entry before their leader has. So what a leader has applied is all that
//! any client can have seen, and it serves as the read index.

mod cuts;
mod log_store;
mod machine;
mod members;
mod network;
mod replica;
#[cfg(test)]
mod tests;
mod transfer;
mod types;

pub use cuts::CUT_LEASE;
pub use machine::Progress;
pub use members::{MemberChange, vacate};
pub use replica::{Host, Mark, Replica, Witness, WriteError};
// For the tests that pin the peer format.
#[doc(hidden)]
pub use {
    network::{Appended, Call},
    transfer::Step,
    types::Types,
};
