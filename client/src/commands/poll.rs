//! What has joined a friend stream since a cursor.

use std::time::Duration;

use roostdb_protocol::{command::table, limits::MAX_BLOCK};

use crate::{
    Client, Decoder, FromReply, Result, Tweet,
    call::{Call, Name},
};

/// A moment in a friend stream. It can be stored, and works on any node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PollCursor(pub String);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Polled {
    /// Just after `tweets`.
    pub cursor: PollCursor,
    /// Highest ID first.
    pub tweets: Vec<Tweet>,
}

impl FromReply for Polled {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        decoder.tuple(2)?;
        Ok(Self { cursor: PollCursor(decoder.read()?), tweets: decoder.read()? })
    }
}

impl Client {
    /// A cursor for now.
    pub async fn poll_start(&self, user: &str) -> Result<PollCursor> {
        Ok(self.run::<Polled>(Call::new(&table::STREAM_POLL, &Name(user))).await?.cursor)
    }

    /// Up to `count` of the posts and reposts that have joined the user's friend stream since
    /// `cursor`. It waits up to `block`, at most five minutes, for the first. That time is added to
    /// the deadline, and spent on a connection that no other call shares.
    pub async fn poll(
        &self,
        user: &str,
        cursor: &PollCursor,
        count: usize,
        block: Duration,
    ) -> Result<Polled> {
        let call = Call::new(&table::STREAM_POLL, &Name(user)).words(["CURSOR", &cursor.0]);
        self.run(call.number("COUNT", Some(count as u64)).block(block.min(MAX_BLOCK))).await
    }
}
