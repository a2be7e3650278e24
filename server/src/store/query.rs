//! Reads. Each is a batch, runs in short steps under the shard's read lock, and can be sent to a peer.

use bytes::Bytes;
use compact_str::CompactString;
use roostdb_protocol::{
    Code, Error, Id, IdKind, Window, command::Side, limits::MAX_REPLY_BYTES, resp::TweetRef,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use super::search_query::Search;
use super::{FeedBatch, Found, Shard, Source, names::NameNo};
use crate::codec;

pub trait Query: Send + Sync {
    type Answer: Serialize + DeserializeOwned + Send;

    /// Gives a step to call, each time under the read lock, until it answers.
    fn steps(&self) -> impl FnMut(&Shard) -> Option<Self::Answer> + Send;

    fn for_peer(&self) -> AnyQuery<'_>;
}

pub type EncodedSteps<'a> = Box<dyn FnMut(&Shard) -> Option<Bytes> + Send + 'a>;

fn encoded(query: &impl Query) -> EncodedSteps<'_> {
    let mut step = query.steps();
    Box::new(move |shard| step(shard).map(|answer| codec::encode(&answer)))
}

/// Defines the queries that take one step.
macro_rules! queries {
    ($(
        $(#[$doc:meta])*
        $name:ident$(<$life:lifetime>)? { $($(#[$attribute:meta])* $field:ident: $type:ty),* } -> $answer:ty,
        |$shard:ident| $body:expr;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Debug, Clone, Serialize, Deserialize)]
            pub struct $name$(<$life>)? { $($(#[$attribute])* pub $field: $type),* }

            impl$(<$life>)? $name$(<$life>)? {
                #[inline]
                pub fn run(&self, $shard: &Shard) -> $answer {
                    let Self { $($field),* } = self;
                    $body
                }
            }

            impl$(<$life>)? Query for $name$(<$life>)? {
                type Answer = $answer;

                #[inline]
                fn steps(&self) -> impl FnMut(&Shard) -> Option<$answer> + Send {
                    |shard| Some(self.run(shard))
                }

                fn for_peer(&self) -> AnyQuery<'_> {
                    AnyQuery::$name(self.clone())
                }
            }
        )*

        /// A query on its way to a peer.
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(bound(deserialize = "'de: 'a"))]
        pub enum AnyQuery<'a> { $($name($name$(<$life>)?),)* Search(Search<'a>) }

        impl AnyQuery<'_> {
            pub fn steps(&self) -> EncodedSteps<'_> {
                match self {
                    $(Self::$name(query) => encoded(query),)*
                    Self::Search(query) => encoded(query),
                }
            }
        }
    };
}

queries! {
    /// Gives what [`unpack_tweets`] reads.
    Tweets { ids: Vec<Id>, with_bodies: bool } -> Result<Bytes, Error>,
    |shard| pack_tweets(shard, ids, *with_bodies);

    /// The window's part of the union of these users' streams.
    Merge<'a> { #[serde(borrow)] authors: Vec<&'a str>, window: Window } -> Vec<Id>,
    |shard| {
        authors.iter().for_each(|author| shard.names.prefetch(author));
        shard.users.merge(authors.iter().filter_map(|author| shard.names.find(author)), *window)
    };

    Following<'a> { user: &'a str } -> Vec<CompactString>,
    |shard| shard.user(user).map_or_else(Vec::new, |user| shard.spell(user.following.iter()));

    Follows<'a> { user: &'a str, targets: Vec<&'a str> } -> Vec<bool>,
    |shard| targets.iter().map(|target| shard.follows(user, target)).collect();

    /// Gives the users and the next cursor.
    RollPage<'a> { user: &'a str, side: Side, cursor: u64, count: usize } -> (Vec<CompactString>, u64),
    |shard| {
        let page = shard.user(user).map(|user| user.roll(*side).page(*cursor, *count));
        let (members, next) = page.unwrap_or_default();
        (shard.spell(members.into_iter()), next)
    };

    UserInfo<'a> { user: &'a str } -> UserCounts,
    |shard| shard.user(user).map_or_else(UserCounts::default, |user| UserCounts {
        tweets: user.stream.len() as u64,
        recent: user.stream.recent().len() as u64,
        following: user.following.len() as u64,
        followers: user.followers.len() as u64,
    });

    ListPage<'a> { key: &'a [u8], window: Window } -> Result<Vec<Id>, Error>,
    |shard| {
        let mut ids = Vec::new();
        if let Some(list) = shard.keys.list(key)? {
            list.read(*window, &mut ids);
        }
        Ok(ids)
    };

    ListLen<'a> { key: &'a [u8] } -> Result<usize, Error>,
    |shard| Ok(shard.keys.list(key)?.map_or(0, |list| list.len()));

    Get<'a> { key: &'a [u8] } -> Result<Option<Bytes>, Error>,
    |shard| Ok(shard.keys.string(key)?.cloned());

    /// As in Redis, a key of another type reads as missing.
    MultiGet<'a> { #[serde(borrow)] keys: Vec<&'a [u8]> } -> Result<Vec<Option<Bytes>>, Error>,
    |shard| {
        let values: Vec<_> = keys.iter().map(|key| shard.keys.string(key).ok()?.cloned()).collect();
        check_reply_size(values.iter().flatten().map(Bytes::len))?;
        Ok(values)
    };

    Exists<'a> { #[serde(borrow)] keys: Vec<&'a [u8]> } -> usize,
    |shard| keys.iter().filter(|key| shard.keys.contains(key)).count();

    MayHaveGiven { kind: IdKind, id: Id } -> bool,
    |shard| shard.allocator.may_have_given(*kind, *id);

    FeedFrom { position: u64, most: usize } -> FeedBatch,
    |shard| shard.feed.read(*position, *most, &shard.names);
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct UserCounts {
    pub tweets: u64,
    /// Those of the tweets that are in the capped list.
    pub recent: u64,
    pub following: u64,
    pub followers: u64,
}

impl Shard {
    fn spell(&self, members: impl Iterator<Item = u32>) -> Vec<CompactString> {
        members.map(|member| self.names.get(NameNo(member)).clone()).collect()
    }
}

pub fn check_reply_size(sizes: impl Iterator<Item = usize>) -> Result<(), Error> {
    if sizes.sum::<usize>() > MAX_REPLY_BYTES {
        let cause =
            format!("the reply would be over {MAX_REPLY_BYTES} bytes: ask for less at once");
        return Err(Code::Limit.because(cause));
    }
    Ok(())
}

pub fn check_tweets_size(found: &[Found<TweetRef<'_>>]) -> Result<(), Error> {
    check_reply_size(found.iter().filter_map(|found| found.live()).map(|tweet| tweet.size()))
}

fn pack_tweets(shard: &Shard, ids: &[Id], with_bodies: bool) -> Result<Bytes, Error> {
    let mut found = Vec::new();
    Shard::look_up(ids, |_| Source::Here(shard), &mut found);
    if !with_bodies {
        let bare = |tweet| TweetRef { text: b"", meta: b"", ..tweet };
        found.iter_mut().for_each(|found| *found = found.map(bare));
    }
    check_tweets_size(&found)?;
    Ok(codec::encode(&found))
}

/// One for each ID that was asked for.
pub fn unpack_tweets(packed: &[u8]) -> std::io::Result<Vec<Found<TweetRef<'_>>>> {
    codec::decode(packed)
}
