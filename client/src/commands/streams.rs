//! Pages of any stream.

use std::borrow::Cow;

use roostdb_protocol::{
    Id,
    command::{Spec, Stream, table},
    limits::DEFAULT_PAGE,
};

use crate::{
    Client, Decoder, FromReply, Result, Tweet,
    call::{Call, Name},
    reply::expected,
};

/// Which part of a stream to read: by default, the newest 20. Bounds are exclusive, and a page
/// always lists its highest ID first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Page {
    pub(crate) count: usize,
    before: Option<Id>,
    /// `SINCE` or `AFTER`, and its ID.
    floor: Option<(&'static str, Id)>,
    no_replies: bool,
    no_reposts: bool,
}

impl Default for Page {
    fn default() -> Self {
        Self::of(DEFAULT_PAGE)
    }
}

impl Page {
    /// The newest `count`, from 1 to 1000.
    pub fn of(count: usize) -> Self {
        Self { count, before: None, floor: None, no_replies: false, no_reposts: false }
    }

    /// Only those older than `id`.
    pub fn before(self, id: Id) -> Self {
        Self { before: Some(id), ..self }
    }

    /// The newest of those newer than `id`. Replaces [`Self::after`].
    pub fn since(self, id: Id) -> Self {
        Self { floor: Some(("SINCE", id)), ..self }
    }

    /// The oldest of those newer than `id`. Replaces [`Self::since`].
    pub fn after(self, id: Id) -> Self {
        Self { floor: Some(("AFTER", id)), ..self }
    }

    /// Leaves out replies. The page is still full.
    pub fn no_replies(self) -> Self {
        Self { no_replies: true, ..self }
    }

    /// Leaves out reposts. The page is still full.
    pub fn no_reposts(self) -> Self {
        Self { no_reposts: true, ..self }
    }

    pub(crate) fn with_count(self, count: usize) -> Self {
        Self { count, ..self }
    }

    pub(crate) fn call(self, spec: &Spec, name: &[u8]) -> Call {
        let call = Call::new(spec, &Name(name))
            .number("COUNT", (self.count != DEFAULT_PAGE).then_some(self.count as u64))
            .number("BEFORE", self.before.map(|id| id.0))
            .flag("NOREPLIES", self.no_replies)
            .flag("NOREPOSTS", self.no_reposts);
        match self.floor {
            Some((option, Id(id))) => call.number(option, Some(id)),
            None => call,
        }
    }
}

/// A user's two capped lists, on the node that answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamInfo {
    pub cap: u64,
    pub user_len: u64,
    pub friends_len: u64,
}

impl FromReply for StreamInfo {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        match decoder.numbers(["cap", "user_len", "friends_len"])? {
            [Some(cap), Some(user_len), Some(friends_len)] => {
                Ok(Self { cap, user_len, friends_len })
            }
            _ => Err(expected("a cap and two lengths")),
        }
    }
}

impl Client {
    /// A page of a stream. Only the stream's end makes it short.
    pub async fn page(&self, stream: Stream<'_>, page: Page) -> Result<Vec<Tweet>> {
        let (spec, name) = source(stream);
        self.run(page.call(spec, &name)).await
    }

    /// The IDs of [`Self::page`]'s tweets.
    pub async fn page_ids(&self, stream: Stream<'_>, page: Page) -> Result<Vec<Id>> {
        let (spec, name) = source(stream);
        self.run(page.call(spec, &name).words(["IDS"])).await
    }

    pub async fn stream_info(&self, user: &str) -> Result<StreamInfo> {
        self.run(Call::new(&table::STREAM_INFO, &Name(user))).await
    }
}

/// The command that reads a stream, and its first argument.
pub fn source(stream: Stream<'_>) -> (&'static Spec, Cow<'_, [u8]>) {
    let (spec, name) = match stream {
        Stream::User(user) => (&table::STREAM_USER, user.as_bytes()),
        Stream::Friends(user) => (&table::STREAM_FRIENDS, user.as_bytes()),
        Stream::Mentions(user) => (&table::STREAM_MENTIONS, user.as_bytes()),
        Stream::List(key) => (&table::STREAM_LIST, key),
        Stream::Tag(tag) => (&table::STREAM_TAG, tag.as_bytes()),
        Stream::Search(query) => (&table::SEARCH, query.as_bytes()),
        Stream::Replies(id) => return (&table::STREAM_REPLIES, id.to_string().into_bytes().into()),
    };
    (spec, name.into())
}
