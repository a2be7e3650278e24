//! Posting, storing, reading and deleting tweets.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use bytestring::ByteString;
use rand::Rng;
use roostdb_protocol::{Id, IdKind, command::table};

use crate::{
    Client, Decoder, Error, FromReply, Result,
    call::{Call, Name},
};

/// A tweet. Its strings share the buffer that its page was read into and keep it alive, so copy
/// out what you keep for long.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tweet {
    pub id: Id,
    pub author: ByteString,
    /// Unix milliseconds.
    pub time_ms: u64,
    pub text: ByteString,
    /// Empty if it has none.
    pub meta: Bytes,
    pub reply_to: Option<Id>,
    /// The author of `reply_to`, unless that tweet has never been stored.
    pub reply_to_user: Option<ByteString>,
    pub quote_of: Option<Id>,
    /// Set for a repost, which has no text or counts of its own.
    pub repost_of: Option<Original>,
    pub likes: u64,
    pub reposts: u64,
    pub replies: u64,
    /// By the viewer: the reader of a friend or mention stream, or that of [`Client::with_viewer`].
    pub liked: bool,
    /// By the viewer.
    pub reposted: bool,
}

/// What a repost shows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Original {
    Present(Box<Tweet>),
    /// It was deleted, or has not been stored. A friend stream has no such reposts.
    Missing,
}

impl Tweet {
    pub fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.time_ms)
    }
}

impl FromReply for Tweet {
    #[inline]
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        decoder.tuple(5)?;
        let mut tweet = Self {
            id: decoder.read()?,
            author: decoder.read()?,
            time_ms: decoder.read()?,
            text: decoder.read()?,
            meta: Bytes::new(),
            reply_to: None,
            reply_to_user: None,
            quote_of: None,
            repost_of: None,
            likes: 0,
            reposts: 0,
            replies: 0,
            liked: false,
            reposted: false,
        };
        decoder.fields(|extra, decoder| {
            match extra {
                b"meta" => tweet.meta = decoder.read()?,
                b"reply_to" => tweet.reply_to = decoder.read()?,
                b"reply_to_user" => tweet.reply_to_user = decoder.read()?,
                b"quote_of" => tweet.quote_of = decoder.read()?,
                b"repost_of" => tweet.repost_of = Some(decoder.read()?),
                b"likes" => tweet.likes = decoder.read()?,
                b"reposts" => tweet.reposts = decoder.read()?,
                b"replies" => tweet.replies = decoder.read()?,
                b"liked" => tweet.liked = decoder.read()?,
                b"reposted" => tweet.reposted = decoder.read()?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        Ok(tweet)
    }
}

impl FromReply for Original {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        Ok(decoder.read::<Option<Tweet>>()?.map_or(Self::Missing, |it| Self::Present(it.into())))
    }
}

/// What an author gives of a tweet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Draft<'a> {
    author: &'a str,
    text: &'a str,
    meta: &'a [u8],
    reply_to: Option<Id>,
    quote_of: Option<Id>,
    repost_of: Option<Id>,
    mentions: &'a [&'a str],
}

impl<'a> Draft<'a> {
    pub fn new(author: &'a str, text: &'a str) -> Self {
        Self {
            author,
            text,
            meta: b"",
            reply_to: None,
            quote_of: None,
            repost_of: None,
            mentions: &[],
        }
    }

    /// A repost from history, for [`Client::put`]. A new one is made by [`Client::repost`].
    pub fn repost(author: &'a str, original: Id) -> Self {
        Self { repost_of: Some(original), ..Self::new(author, "") }
    }

    /// Bytes of the app's own, such as a location or media, that come back with the tweet.
    pub fn meta(self, meta: &'a [u8]) -> Self {
        Self { meta, ..self }
    }

    pub fn reply_to(self, parent: impl Into<Option<Id>>) -> Self {
        Self { reply_to: parent.into(), ..self }
    }

    pub fn quote(self, quoted: impl Into<Option<Id>>) -> Self {
        Self { quote_of: quoted.into(), ..self }
    }

    /// Users to mention, besides each `@user` in the text.
    pub fn mentions(self, mentions: &'a [&'a str]) -> Self {
        Self { mentions, ..self }
    }

    /// Adds what follows the author.
    fn content(self, call: Call) -> Call {
        call.words([self.text])
            .bytes("META", self.meta)
            .number("REPLY", self.reply_to.map(|id| id.0))
            .number("QUOTE", self.quote_of.map(|id| id.0))
            .number("REPOSTOF", self.repost_of.map(|id| id.0))
            .words(self.mentions.iter().flat_map(|user| ["MENTION", user]))
    }
}

/// How a draft is posted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PostOptions<'a> {
    /// The same author and key within 24 hours gives the first ID and no second tweet. Without
    /// one, the client draws a key that covers its own retries.
    pub key: Option<&'a str>,
    /// Answer once the post is safe, just before it can be read.
    pub queued: bool,
}

impl Client {
    /// Posts a tweet, once, and gives its ID.
    pub async fn post(&self, author: &str, text: &str) -> Result<Id> {
        self.post_with(Draft::new(author, text), PostOptions::default()).await
    }

    /// [`Self::post`], with everything that a post can have.
    pub async fn post_with(&self, draft: Draft<'_>, options: PostOptions<'_>) -> Result<Id> {
        let draw = || format!("{:032x}", self.shared.random.lock().random::<u128>());
        let key = options.key.map_or_else(draw, str::to_owned);
        let call = draft.content(Call::new(&table::TWEET_POST, &Name(draft.author)));
        match self.run(call.retry_key(&key).flag("ASYNC", options.queued)).await {
            Err(Error::Unknown { cause, .. }) => {
                Err(Error::Unknown { cause, retry_key: Some(key) })
            }
            outcome => outcome,
        }
    }

    /// Stores a tweet under the caller's ID, dated `time_ms` or now. Gives `false` if the same
    /// content is there or the ID was deleted.
    pub async fn put(&self, id: Id, draft: Draft<'_>, time_ms: Option<u64>) -> Result<bool> {
        self.put_as(IdKind::Twitter, id, draft, time_ms).await
    }

    /// [`Self::put`], for an ID of another kind from elsewhere. Read as Twitter's, one of
    /// Instagram's is dated in the future, and is refused.
    pub async fn put_as(
        &self,
        kind: IdKind,
        id: Id,
        draft: Draft<'_>,
        time_ms: Option<u64>,
    ) -> Result<bool> {
        let call = Call::new(&table::TWEET_PUT, &id).words([draft.author]);
        let kind = if kind == IdKind::Twitter { "" } else { kind.name() };
        self.run(draft.content(call).number("TIME", time_ms).bytes("KIND", kind.as_bytes())).await
    }

    pub async fn tweet(&self, id: Id) -> Result<Option<Tweet>> {
        self.run(Call::new(&table::TWEET_GET, &id)).await
    }

    /// A tweet or none for each ID, asking every shard at once.
    pub async fn tweets(&self, ids: &[Id]) -> Result<Vec<Option<Tweet>>> {
        self.gather(&table::TWEET_MGET, ids).await
    }

    /// A tweet's undeleted ancestors, the root first.
    pub async fn thread(&self, id: Id) -> Result<Vec<Tweet>> {
        self.run(Call::new(&table::TWEET_THREAD, &id)).await
    }

    /// Gives `false` if there was no such tweet. Either way, the ID cannot be used again.
    pub async fn delete_tweet(&self, id: Id) -> Result<bool> {
        self.run(Call::new(&table::TWEET_DEL, &id)).await
    }
}
