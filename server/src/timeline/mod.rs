//! Pages of tweets, and the friend lists that make most of them cheap.
//!
//! A friend stream is a view: the union of the user streams of a reader and of those they follow.
//! Merging those streams always gives the right page. A friend list caches the newest part of that
//! merge for a reader who has read lately, and the updater keeps it exact by following every
//! shard's feed. Lists are never logged or saved, and any of them can be dropped at any time.
//!
//! Those give the candidates. A page of plain tweets is sent as it is; otherwise the judge applies
//! the rules for replies, reposts, mutes and blocks, and the sieve draws candidates until it is full.

mod friends;
mod hydrate;
mod judge;
mod lists;
mod page;
mod poll;
mod ready;
mod send;
mod sieve;
mod updater;

pub use hydrate::Sight;
pub use judge::Rules;
pub use page::Reading;
pub use updater::{FriendLists, ListUsage};
