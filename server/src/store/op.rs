//! What is logged. These types are the format of the log and of the outbox: variants are only ever
//! added at the end, and fields never change.

use std::{fmt, ops::Range};

use bytes::Bytes;
pub use roostdb_protocol::command::{Order, Tie};
use roostdb_protocol::{Error, Id, IdKind};
use serde::{Deserialize, Serialize};

use super::{
    custody::{Handover, Signal},
    cut::Marks,
    parcel::Subject,
};
use crate::layout::{Epoch, Layout, Move, Placement, ShardId};

/// One log entry: the writes that reached a leader together.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub stamp: Stamp,
    /// Encoded [`Op`]s, one after another.
    pub ops: Bytes,
}

/// All that `apply` may know of the leader's clock, memory and settings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub time_ms: u64,
    pub max_following: u32,
    pub memory_full: bool,
    pub outbox_full: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content<'a> {
    pub author: &'a str,
    pub text: &'a str,
    #[serde(with = "serde_bytes")]
    pub meta: &'a [u8],
    pub links: Option<Box<Links<'a>>>,
}

/// A tweet's ties to others. It is also how a segment holds them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Links<'a> {
    pub reply_to: Option<Id>,
    /// Unknown while the parent has not arrived.
    pub reply_to_user: Option<&'a str>,
    pub quote_of: Option<Id>,
    pub repost_of: Option<Id>,
    /// Besides those in the text. Sorted.
    pub mentions: Vec<&'a str>,
}

/// What a tweet replies to, quotes and reposts.
pub type Targets = [Option<Id>; 3];

impl Content<'_> {
    pub fn targets(&self) -> Targets {
        self.links.as_deref().map_or([None; 3], Links::targets)
    }
}

impl Links<'_> {
    pub fn targets(&self) -> Targets {
        [self.reply_to, self.quote_of, self.repost_of]
    }
}

/// What the tweet at the end of a link turns out to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target<'a> {
    OriginalBy(&'a str),
    RepostOf(Id),
}

impl<'a> Target<'a> {
    pub fn new(author: &'a str, links: Option<&Links<'_>>) -> Self {
        links.and_then(|links| links.repost_of).map_or(Self::OriginalBy(author), Self::RepostOf)
    }
}

/// A link that passes this many reposts in one go is taken to go in a circle. A stored repost
/// already leads to the end of its chain, so only those that arrive side by side add up.
pub const MAX_REDIRECTS: u8 = 64;

/// The way that a link has come. It finds a circle by Brent's method, within a few times round.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trail {
    pub redirects: u8,
    /// The repost that it passed when `redirects` last reached a power of two.
    landmark: Option<Id>,
}

impl Trail {
    /// Gives `None` if the step goes round a circle.
    pub fn step(self, repost: Id, original: Id) -> Option<Self> {
        let redirects = self.redirects.checked_add(1).filter(|&count| count <= MAX_REDIRECTS)?;
        let landmark = if redirects.is_power_of_two() { Some(repost) } else { self.landmark };
        (![self.landmark, landmark].contains(&Some(original)))
            .then_some(Self { redirects, landmark })
    }
}

/// A retry key, and a fingerprint of what the client sent with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostKey<'a> {
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    pub content: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op<'a> {
    Post {
        #[serde(borrow)]
        content: Content<'a>,
        key: Option<PostKey<'a>>,
        /// The reply does not wait for the effects.
        queued: bool,
    },
    /// A post whose parent has gone. It gives the first ID if it is a repeat, and else null.
    RepeatPost {
        author: &'a str,
        key: PostKey<'a>,
    },
    Put {
        id: Id,
        /// With its links as they were given.
        content: Content<'a>,
        /// The original that each link leads to, where that was stored already.
        originals: Targets,
        time_ms: Option<u64>,
    },
    DeleteTweet(Id),
    Repost {
        user: &'a str,
        original: Id,
        author: &'a str,
    },
    Unrepost {
        user: &'a str,
        original: Id,
    },
    Like {
        id: Id,
        user: &'a str,
        adds: bool,
    },
    Tie {
        tie: Tie,
        user: &'a str,
        targets: Vec<&'a str>,
        adds: bool,
    },
    /// One step. It gives 1 if there is more to do.
    Erase {
        user: &'a str,
    },
    ListAdd {
        key: &'a [u8],
        cap: Option<u32>,
        ids: Vec<Id>,
    },
    ListRemove {
        key: &'a [u8],
        ids: Vec<Id>,
    },
    Set {
        #[serde(with = "serde_bytes")]
        key: &'a [u8],
        #[serde(with = "serde_bytes")]
        value: &'a [u8],
        only_if_exists: Option<bool>,
    },
    DeleteKeys(Vec<&'a [u8]>),
    Increment {
        key: &'a [u8],
        by: i64,
    },
    /// Sets a span of time aside for `ID.NEXT`.
    Reserve(IdKind),
    /// Keeps an ID from later posts, and waits for earlier ones to reach the ID's shard.
    Fence(Id),
    /// Part of another shard's outbox.
    Deliver {
        from: ShardId,
        offset: u64,
        #[serde(with = "serde_bytes")]
        effects: &'a [u8],
    },
    /// Forgets what another shard is known to have.
    Trim {
        to: ShardId,
        delivered: u64,
    },
    /// Waits for the effects so far to reach every shard, or the one that had some slot in an epoch.
    Settle(Option<(ShardId, Epoch)>),
    /// Has every replica hash its state after this entry, and keep the hash under this token.
    Checksum(u64),
    /// Refuses deliveries and trims until the next [`Op::Cut`], or for a moment.
    Hold,
    /// Has every replica freeze its state after this entry, and keep the view under this token.
    Cut(u64),
    Order(Order<'a>),
    /// The entry's next ops run only if the shard has this tenure. It has no answer of its own.
    Expect(Option<Epoch>),
    /// Makes this the layout if it has the next version. Gives 1 if so.
    Amend(Box<Layout>),
    HandOver(Box<Move>, Handover),
}

/// What a command leaves for a shard to do. It cannot fail.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect<'a> {
    StoreBody {
        id: Id,
        time_ms: u64,
        #[serde(borrow)]
        content: Content<'a>,
    },
    DeleteBody(Id),
    InStream {
        author: &'a str,
        id: Id,
        repost_of: Option<Id>,
        adds: bool,
    },
    Mention {
        user: &'a str,
        id: Id,
        adds: bool,
    },
    Reply {
        parent: Id,
        id: Id,
        adds: bool,
    },
    /// Tweet `id` wants to know what `target` is, now or when that arrives.
    Ask {
        target: Id,
        id: Id,
        trail: Trail,
    },
    Tell {
        id: Id,
        target: Id,
        is: Target<'a>,
        trail: Trail,
    },
    /// One more step in telling those that waited for `target`. A shard sends it to itself.
    TellMore {
        target: Id,
        is: Target<'a>,
    },
    /// A repost that stays in its stream has come to this original, or has left it.
    Reposted {
        user: &'a str,
        id: Id,
        original: Id,
        adds: bool,
    },
    Reposter {
        id: Id,
        user: &'a str,
        adds: bool,
    },
    Liked {
        user: &'a str,
        id: Id,
        adds: bool,
    },
    Unlike {
        id: Id,
        user: &'a str,
    },
    Follower {
        user: &'a str,
        follower: &'a str,
        adds: bool,
    },
    Unfollow {
        user: &'a str,
        target: &'a str,
    },
    BlockedBy {
        user: &'a str,
        blocker: &'a str,
        adds: bool,
    },
    Signal(Signal<'a>),
}

impl<'a> Op<'a> {
    /// What a command's op changes. One that deletes keys has several, and gives none here.
    pub fn subject(&self) -> Option<Subject<'a>> {
        Some(match *self {
            Self::Post { content: Content { author: user, .. }, .. }
            | Self::RepeatPost { author: user, .. }
            | Self::Repost { user, .. }
            | Self::Unrepost { user, .. }
            | Self::Tie { user, .. }
            | Self::Erase { user } => Subject::User(user),
            Self::Put { id, .. } | Self::DeleteTweet(id) | Self::Like { id, .. } => {
                Subject::Tweet(id)
            }
            Self::Order(Order::Followers(user, _)) => Subject::Followers(user),
            Self::Order(Order::Likes(user, _)) => Subject::User(user),
            Self::Order(Order::Reposters(id, _)) => Subject::Tweet(id),
            Self::ListAdd { key, .. }
            | Self::ListRemove { key, .. }
            | Self::Set { key, .. }
            | Self::Increment { key, .. } => Subject::Key(key),
            Self::DeleteKeys(_)
            | Self::Reserve(_)
            | Self::Fence(_)
            | Self::Deliver { .. }
            | Self::Trim { .. }
            | Self::Settle(_)
            | Self::Checksum(_)
            | Self::Hold
            | Self::Cut(_)
            | Self::Expect(_)
            | Self::Amend(_)
            | Self::HandOver(..) => return None,
        })
    }
}

impl<'a> Effect<'a> {
    #[inline]
    pub fn subject(&self) -> Option<Subject<'a>> {
        Some(match *self {
            Self::StoreBody { id, .. }
            | Self::DeleteBody(id)
            | Self::Reply { parent: id, .. }
            | Self::Ask { target: id, .. }
            | Self::Tell { id, .. }
            | Self::TellMore { target: id, .. }
            | Self::Reposter { id, .. }
            | Self::Unlike { id, .. } => Subject::Tweet(id),
            Self::InStream { author: user, .. }
            | Self::Mention { user, .. }
            | Self::Reposted { user, .. }
            | Self::Liked { user, .. }
            | Self::Unfollow { user, .. }
            | Self::BlockedBy { user, .. } => Subject::User(user),
            Self::Follower { user, .. } => Subject::Followers(user),
            Self::Signal(_) => return None,
        })
    }

    /// Whether it only adds to a set or takes from one, and causes nothing else.
    pub fn only_mirrors(&self) -> bool {
        use Effect::{Follower, Liked, Mention, Reply, Reposter};
        matches!(
            self,
            Follower { .. } | Liked { .. } | Mention { .. } | Reply { .. } | Reposter { .. }
        )
    }

    pub fn home(&self, placement: &Placement) -> ShardId {
        placement.home(self.subject().expect("a signal is sent to a shard, and has no home"))
    }
}

impl Placement {
    #[inline]
    pub fn home(&self, subject: Subject<'_>) -> ShardId {
        if self.shards() == 1 { ShardId(0) } else { self.of_slot(subject.slot()) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Ok,
    Null,
    Integer(i64),
    Id(Id),
    Span(Range<u64>),
    Offset(u64),
    Failed(Box<Error>),
    Marks(Box<Marks>),
    /// How many redirects the shard has seen, and how many shards it knows of.
    Settled(u64, u16),
    /// No later post is below this ID. The epoch says whose slots the fence went by.
    Fenced(Id, Epoch),
    /// Nothing was done, as the shard's tenure is this one.
    Moved(Epoch),
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

/// The outcome of a [`Batch`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    /// One for each op.
    pub answers: Vec<Answer>,
    /// In the order of their ops.
    pub waits: Vec<Wait>,
    /// The tokens of the entry's [`Op::Checksum`]s.
    pub checksums: Vec<u64>,
    /// And those of its [`Op::Cut`]s.
    pub cuts: Vec<u64>,
}

/// An op's answer holds only once this has happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub op: usize,
    pub until: Until,
}

/// The waits of one op are met in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Until {
    /// Shard `to` has this shard's effects up to `offset`.
    Delivered { to: ShardId, offset: u64 },
    /// What those effects made shard `via` send on has reached shard `to`, or its heir.
    Relayed { via: ShardId, to: ShardId, epoch: Epoch },
    /// The effects have run their course, wherever that led.
    Settled,
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of writes", self.ops.len())
    }
}
