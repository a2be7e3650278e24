//! RESP2, RESP3 and inline lines.

mod inline;
mod reply;
mod request;
mod tweet;
mod value;

pub use inline::split_line;
pub use reply::{Replies, Version};
pub use request::{Arguments, Requests};
pub use tweet::{Talk, TweetRef};
pub use value::{Framer, Malformed, Request, Token, Tokens, Value};
