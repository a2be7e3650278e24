//! Reads. Each is a batch, runs in short steps under the shard's read lock, and can be sent to a peer.

use bytes::Bytes;
use compact_str::CompactString;
use roostdb_protocol::{
    Code, Error, Id, IdKind, Slot, Window, command::Side, limits::MAX_REPLY_BYTES, resp::TweetRef,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    DiskRead, FeedBatch, Found, Shard, Source, names::NameNo, user_stream::UserStream, users::User,
};
pub use super::{keys::Blob, search_query::Search};
use crate::{codec, layout::Layout};

pub trait Query: Send + Sync {
    type Answer: Serialize + DeserializeOwned + Send;

    /// Gives a step to call, each time under the read lock, until it answers.
    fn steps(&self) -> impl FnMut(&Shard) -> Step<Self::Answer> + Send;

    fn for_peer(&self) -> AnyQuery<'_>;
}

pub enum Step<T> {
    Done(T),
    Pause,
    /// The next step needs this, and the lock is not to be held meanwhile.
    Read(DiskRead),
}

impl<T> Step<T> {
    #[inline]
    pub fn map<U>(self, done: impl FnOnce(T) -> U) -> Step<U> {
        match self {
            Self::Done(answer) => Step::Done(done(answer)),
            Self::Pause => Step::Pause,
            Self::Read(read) => Step::Read(read),
        }
    }
}

pub type EncodedSteps<'a> = Box<dyn FnMut(&Shard) -> Step<Bytes> + Send + 'a>;

fn encoded(query: &impl Query) -> EncodedSteps<'_> {
    let mut step = query.steps();
    Box::new(move |shard| step(shard).map(|answer| codec::encode(&answer)))
}

/// Defines the queries that take one step, once the tweets that they read are in RAM.
macro_rules! queries {
    ($(
        $(#[$doc:meta])*
        $name:ident$(<$life:lifetime>)? { $($(#[$attribute:meta])* $field:ident: $type:ty),* } -> $answer:ty,
        $(reads |$query:ident| $reads:expr,)?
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
                fn steps(&self) -> impl FnMut(&Shard) -> Step<$answer> + Send {
                    $(let mut $query: &[Id] = { let $query = self; $reads };)?
                    move |shard| {
                        $(if let Some(read) = shard.disk_read(std::mem::take(&mut $query)) {
                            return Step::Read(read);
                        })?
                        Step::Done(self.run(shard))
                    }
                }

                fn for_peer(&self) -> AnyQuery<'_> {
                    AnyQuery::$name(self.clone())
                }
            }
        )*

        /// A query on its way to a peer.
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(bound(deserialize = "'de: 'a"))]
        pub enum AnyQuery<'a> { Search(Search<'a>), $($name($name$(<$life>)?),)* }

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

// A peer knows a query by its place here, so new ones go last.
queries! {
    /// Gives what [`unpack_tweets`] reads.
    Tweets<'a> { ids: Vec<Id>, with_bodies: bool, viewer: Option<&'a str> } -> Result<Bytes, Error>,
    reads |query| &query.ids,
    |shard| pack_tweets(shard, ids, *with_bodies, *viewer);

    /// The window's part of the union of these users' streams.
    Merge<'a> { #[serde(borrow)] authors: Vec<&'a str>, window: Window } -> Vec<Id>,
    |shard| shard.users.merge(shard.names.find_all(authors).into_iter().flatten(), *window);

    /// The same for a user and those they hear. Gives the names of those who live on other shards.
    MergeHeard<'a> { user: &'a str, window: Window } -> (Vec<Id>, Vec<CompactString>),
    |shard| shard.user(user).map_or_else(Default::default, |user| {
        let is_here = |&name: &u32| shard.owns(|| Slot::of(shard.names.get(NameNo(name)).as_str()));
        let away = shard.spell(user.heard().filter(|name| !is_here(name)));
        let near = user.heard().filter(|name| !shard.custody.has_strays() || is_here(name));
        (shard.users.merge(near.map(NameNo).chain([user.name]), *window), away)
    });

    /// Every post of the shard so far is below this ID, and no later one is.
    NextPost {} -> Id,
    |shard| shard.allocator.next_post(shard.id);

    Mentions<'a> { user: &'a str, window: Window } -> Vec<Id>,
    |shard| read(shard.user(user).and_then(User::social).map(|social| &social.mentions), *window);

    Replies { id: Id, window: Window } -> Vec<Id>,
    |shard| read(shard.reactions.get(id).map(|reactions| &reactions.replies), *window);

    /// What a tweet replies to, even if it is deleted.
    Parent { id: Id } -> Option<Id>,
    reads |query| std::slice::from_ref(&query.id),
    |shard| match shard.tweets.get(*id) {
        Found::Live(tweet) => shard.links(&tweet)?.reply_to,
        _ => shard.reactions.get(id)?.reply_to,
    };

    /// Those whom the user follows and has not muted.
    Heard<'a> { user: &'a str } -> Vec<CompactString>,
    |shard| shard.user(user).map_or_else(Vec::new, |user| shard.spell(user.heard()));

    Relations<'a> { user: &'a str, others: Vec<&'a str> } -> Vec<Relation>,
    |shard| {
        let user = shard.user(user);
        let relation = |other: Option<NameNo>| {
            let (user, other) = (user?, other?);
            let follows = user.following.contains(other.0);
            Some(Relation { follows, mutes: user.mutes(other), has_block: user.has_block(other) })
        };
        shard.names.find_all(others).into_iter().map(|other| relation(other).unwrap_or_default()).collect()
    };

    Unblocked<'a> { user: &'a str, other: &'a str } -> Result<(), Error>,
    |shard| shard.check_unblocked(user, other);

    /// Gives the members and the next cursor, as do the two after it.
    UserRoll<'a> { user: &'a str, side: Side, cursor: u64, count: usize } -> (Vec<CompactString>, u64),
    |shard| shard.roll_page(user, *side, *cursor, *count);

    TweetRoll { id: Id, of_likers: bool, cursor: u64, count: usize } -> (Vec<CompactString>, u64),
    |shard| {
        let roll = shard.reactions.get(id).map(|all| if *of_likers { &all.likers } else { &all.reposters });
        let (members, next) = roll.map(|roll| roll.page(*cursor, *count)).unwrap_or_default();
        (shard.spell(members), next)
    };

    Likes<'a> { user: &'a str, cursor: u64, count: usize } -> (Vec<Id>, u64),
    |shard| {
        let social = shard.user(user).and_then(User::social);
        let (ids, next) = social.map(|social| social.likes.page(*cursor, *count)).unwrap_or_default();
        (ids.into_iter().map(Id).collect(), next)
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

    Get<'a> { key: &'a [u8] } -> Result<Option<Blob>, Error>,
    |shard| Ok(shard.keys.string(key)?.cloned());

    /// As in Redis, a key of another type reads as missing.
    MultiGet<'a> { #[serde(borrow)] keys: Vec<&'a [u8]> } -> Result<Vec<Option<Blob>>, Error>,
    |shard| {
        shard.keys.prefetch(keys.iter().copied().take(32));
        let values: Vec<_> = keys.iter().map(|key| shard.keys.string(key).ok()?.cloned()).collect();
        check_reply_size(values.iter().flatten().map(|value| value.0.len()))?;
        Ok(values)
    };

    Exists<'a> { #[serde(borrow)] keys: Vec<&'a [u8]> } -> usize,
    |shard| keys.iter().filter(|key| shard.keys.get(key).is_some()).count();

    MayHaveGiven { kind: IdKind, id: Id } -> bool,
    |shard| shard.allocator.may_have_given(*kind, *id);

    FeedFrom { position: u64, most: usize } -> FeedBatch,
    |shard| FeedBatch { tenure: shard.tenure(), ..shard.feed.read(*position, *most, &shard.names) };

    /// The keeper's, if it is later than this version.
    LayoutAfter { version: u64 } -> Option<Layout>,
    |shard| shard.layout.as_ref().filter(|layout| layout.version > *version).cloned();

    /// What a live tweet is a repost of.
    RepostOf { id: Id } -> Option<Id>,
    reads |query| std::slice::from_ref(&query.id),
    |shard| shard.links(&shard.tweets.get(*id).live()?)?.repost_of;

    /// Whether the user has any mute, or any block either way.
    HidesAnyone<'a> { user: &'a str } -> bool,
    |shard| shard.user(user).is_some_and(User::hides_anyone);
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct UserCounts {
    pub tweets: u64,
    /// Those of the tweets that are in the capped list.
    pub recent: u64,
    pub following: u64,
    pub followers: u64,
}

/// What a user is to another.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Relation {
    pub follows: bool,
    pub mutes: bool,
    /// Whichever of the two made it.
    pub has_block: bool,
}

fn read(stream: Option<&UserStream>, window: Window) -> Vec<Id> {
    let mut ids = Vec::new();
    stream.inspect(|stream| stream.read(window, &mut ids));
    ids
}

pub fn check_reply_size(sizes: impl Iterator<Item = usize>) -> Result<(), Error> {
    if sizes.sum::<usize>() > MAX_REPLY_BYTES {
        let cause =
            format!("the reply would be over {MAX_REPLY_BYTES} bytes: ask for less at once");
        return Err(Code::Limit.because(cause));
    }
    Ok(())
}

pub fn check_tweets_size<'a>(tweets: impl Iterator<Item = &'a TweetRef<'a>>) -> Result<(), Error> {
    check_reply_size(tweets.map(TweetRef::size))
}

fn pack_tweets(
    shard: &Shard,
    ids: &[Id],
    with_bodies: bool,
    viewer: Option<&str>,
) -> Result<Bytes, Error> {
    let mut found = Shard::look_up(ids, viewer, |_| Source::Here(shard));
    for found in found.iter_mut().filter(|_| !with_bodies) {
        if let Found::Live(tweet) = found {
            (tweet.text, tweet.meta) = (b"", b"");
        }
    }
    check_tweets_size(found.iter().filter_map(|found| found.as_ref().live()))?;
    Ok(codec::encode(&found))
}

/// One for each ID that was asked for.
pub fn unpack_tweets(packed: &[u8]) -> std::io::Result<Vec<Found<TweetRef<'_>>>> {
    codec::decode(packed)
}
