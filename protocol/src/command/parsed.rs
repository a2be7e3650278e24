//! What a command means once it is parsed. It borrows from the request's bytes.
//!
//! [`Side`], [`Tie`] and [`Order`] are also logged or sent to peers, so they only grow at the end.

use crate::{Id, IdKind, PageOptions, Window};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command<'a> {
    Read(Read<'a>),
    Write(Write<'a>),
    Poll(Poll<'a>),
    Ids(Ids<'a>),
    Session(Session<'a>),
}

impl<'a> Command<'a> {
    pub fn as_read(&self) -> Option<&Read<'a>> {
        if let Self::Read(read) = self { Some(read) } else { None }
    }

    pub fn as_write(&self) -> Option<&Write<'a>> {
        if let Self::Write(write) = self { Some(write) } else { None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Read<'a> {
    Tweet { id: Id, viewer: Option<&'a str> },
    Tweets { ids: Vec<Id>, viewer: Option<&'a str> },
    Thread { id: Id, viewer: Option<&'a str> },
    Page(Stream<'a>, PageOptions<'a>),
    Follows { user: &'a str, targets: Vec<&'a str> },
    Roll { roll: Roll<'a>, cursor: u64, count: usize, viewer: Option<&'a str> },
    UserInfo(&'a str),
    StreamInfo(&'a str),
    ListIds(&'a [u8], Window),
    ListLen(&'a [u8]),
    Get(&'a [u8]),
    MultiGet(Vec<&'a [u8]>),
    Exists(Vec<&'a [u8]>),
}

/// Where a page's tweets come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream<'a> {
    User(&'a str),
    Friends(&'a str),
    List(&'a [u8]),
    /// With or without its `#`.
    Tag(&'a str),
    Search(&'a str),
    Mentions(&'a str),
    /// The direct replies to a tweet.
    Replies(Id),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Roll<'a> {
    Users(&'a str, Side),
    /// The tweets that a user has liked.
    Likes(&'a str),
    Likers(Id),
    Reposters(Id),
}

/// Which of a user's rolls of other users.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Side {
    Following,
    Followers,
    Muted,
    Blocked,
}

/// What one user may do to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Tie {
    Follow,
    Mute,
    Block,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Poll<'a> {
    pub user: &'a str,
    pub cursor: Option<&'a [u8]>,
    pub count: usize,
    pub block: std::time::Duration,
    pub viewer: Option<&'a str>,
}

/// `adds` tells a command from the one that undoes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Write<'a> {
    Post { draft: Draft<'a>, key: Option<&'a [u8]>, queued: bool },
    Put { id: Id, kind: IdKind, draft: Draft<'a>, time_ms: Option<u64> },
    DeleteTweet(Id),
    Repost { user: &'a str, id: Id, adds: bool },
    Like { id: Id, user: &'a str, adds: bool },
    Tie { tie: Tie, user: &'a str, targets: Vec<&'a str>, adds: bool },
    Erase(&'a str),
    Order(Order<'a>),
    ListAdd { key: &'a [u8], cap: Option<u32>, ids: Vec<Id> },
    ListRemove { key: &'a [u8], ids: Vec<Id> },
    Set { key: &'a [u8], value: &'a [u8], only_if_exists: Option<bool> },
    DeleteKeys(Vec<&'a [u8]>),
    Increment { key: &'a [u8], by: i64 },
}

/// A roll that many shards add to, and members of it, the earliest first.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Order<'a> {
    Followers(&'a str, Vec<&'a str>),
    Likes(&'a str, Vec<Id>),
    Reposters(Id, Vec<&'a str>),
}

/// What an author gives of a tweet.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
pub struct Draft<'a> {
    pub author: &'a str,
    pub text: &'a str,
    #[serde(with = "serde_bytes")]
    pub meta: &'a [u8],
    pub reply_to: Option<Id>,
    pub quote_of: Option<Id>,
    pub repost_of: Option<Id>,
    /// Sorted.
    pub mentions: Vec<&'a str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ids<'a> {
    /// Without a `count`, one ID that is not in an array.
    Next {
        kind: IdKind,
        count: Option<usize>,
    },
    Hash(&'a [u8]),
    Decode {
        id: &'a [u8],
        kind: Option<IdKind>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Session<'a> {
    Ping(Option<&'a [u8]>),
    Echo(&'a [u8]),
    Hello {
        dialect: Option<Dialect>,
        password: Option<&'a [u8]>,
        name: Option<&'a [u8]>,
    },
    Auth(&'a [u8]),
    Quit,
    /// The sections asked for.
    Info(Vec<&'a [u8]>),
    Help(Option<&'a [u8]>),
    Commands(Listing<'a>),
    ClientId,
    ClientName,
    SetClientName(&'a [u8]),
    Consistency(Option<Consistency>),
    Cluster(Cluster<'a>),
    /// Asks for what is so already, such as `SELECT 0`.
    Accepted,
    Multi,
    EndMulti,
    /// Another node opens a peer connection. Not for clients.
    Peer,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Resp2,
    Resp3,
    /// Laid out for people.
    Text,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Consistency {
    /// A read sees every write acknowledged before it began.
    #[default]
    Strong,
    /// A replica answers from what it has, even without a quorum.
    Stale,
}

/// The forms of `COMMAND`. No names means every command.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Listing<'a> {
    Count,
    Info(Vec<&'a [u8]>),
    Docs(Vec<&'a [u8]>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cluster<'a> {
    Slots,
    Info,
    KeySlot(&'a [u8]),
    Map,
    Status,
    Verify,
    /// A step of `roostdb backup`, in that program's own encoding.
    Backup(&'a [u8]),
    /// A request of `roostdb cluster`, in that program's own encoding.
    Change(&'a [u8]),
}
