//! The async Rust client for roostdb.
//!
//! ```no_run
//! use roostdb_client::{Client, Page, Stream};
//!
//! # async fn example() -> roostdb_client::Result<()> {
//! let client = Client::connect("127.0.0.1:7433").await?;
//! client.follow("bob", &["alice"]).await?;
//! client.post("alice", "hello, world").await?;
//! for tweet in client.page(Stream::Friends("bob"), Page::default()).await? {
//!     println!("@{}: {}", tweet.author, tweet.text);
//! }
//! # Ok(()) }
//! ```
//!
//! A [`Client`] sends each command straight to the node that owns it, pipelines calls that are made
//! at the same time, and follows failovers. Every call has a deadline and is safe to cancel. A write
//! whose outcome cannot be known fails with [`Error::Unknown`], and is never repeated blindly.

mod call;
mod client;
mod commands;
mod connection;
mod dial;
mod error;
mod feed;
mod live;
mod map;
mod node;
mod options;
mod reply;
mod task;
#[cfg(feature = "tls")]
mod tls;
mod topology;

pub use bytes::Bytes;
pub use bytestring::ByteString;
pub use client::Client;
pub use commands::{
    ids::IdParts,
    poll::{PollCursor, Polled},
    rolls::{Cursor, Roll},
    streams::{Page, StreamInfo},
    tweets::{Draft, Original, PostOptions, Tweet},
    users::UserInfo,
};
pub use dial::{Dialer, Dialing, Tcp, Transport};
pub use error::{Error, Result};
pub use feed::Feed;
pub use live::Live;
pub use map::ShardInfo;
pub use options::{Options, ReadFrom};
pub use reply::{Decoder, FromReply, Reply};
pub use roostdb_protocol::{
    Code, Id, IdKind,
    command::{Consistency, Stream},
    resp::Value,
};
#[cfg(feature = "tls")]
pub use {tls::Tls, tokio_rustls::rustls};

#[cfg(doctest)]
#[doc = include_str!("../../docs/client.md")]
struct Manual;
