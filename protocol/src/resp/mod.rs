//! RESP2, RESP3 and inline lines.
//!
//! | Side | Writes | Reads |
//! |---|---|---|
//! | Client | [`Request`] | [`Framer`], then [`Tokens`] or [`Value`] |
//! | Server | [`Replies`] | [`Requests`] |

mod builder;
mod inline;
mod reply;
mod request;
mod tokens;
mod tweet;
mod value;

pub use builder::Request;
pub use inline::split_line;
pub use reply::{Replies, Version};
pub use request::{Arguments, Requests};
pub use tokens::{Framer, Malformed, Token, Tokens};
pub use tweet::{Talk, TweetRef};
pub use value::Value;

/// The digits of `u64::MAX`.
const MAX_DIGITS: usize = 20;
