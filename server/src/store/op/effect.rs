//! What an outbox holds.

use roostdb_protocol::Id;
use serde::{Deserialize, Serialize};

use super::{Content, Links};
use crate::{
    layout::{Placement, ShardId},
    store::{custody::Signal, parcel::Subject},
};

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
