//! What others have done to a tweet, and where its links have come to lead.

use std::io;

use roostdb_protocol::{Id, Window};

use super::{
    Shard,
    collections::{Roll, Row},
    names::NameNo,
    op::{Links, Targets},
    record::Record,
    user_stream::UserStream,
};
use crate::codec;

/// The newest replies are kept unpacked: more than a page, and the next two.
const RECENT_REPLIES: u32 = 128;

/// It lives on the tweet's shard, and may come before the tweet or outlive it.
#[derive(Debug, Clone, Default)]
#[repr(C)]
pub struct Reactions {
    id: Id,
    pub likers: Roll<u32>,
    pub reposters: Roll<u32>,
    pub replies: UserStream,
    /// For a reply that was stored before its parent: the parent's author.
    pub reply_to_user: Option<NameNo>,
    /// The parent of a reply that was redirected, or that is deleted and still part of its thread.
    pub reply_to: Option<Id>,
    late: Option<Box<Late>>,
}

/// What only loaded history needs.
#[derive(Debug, Clone, Default)]
pub struct Late {
    /// The tweets that linked here before this one arrived, and have yet to be told what it is.
    pub waiting: UserStream,
    /// Where these links lead, if they were given as links to reposts.
    quote_of: Option<Id>,
    repost_of: Option<Id>,
}

impl Row for Reactions {
    type Key = Id;

    fn new(&id: &Id) -> Self {
        Self { id, replies: UserStream::new(RECENT_REPLIES), ..Self::default() }
    }

    fn key(&self) -> &Id {
        &self.id
    }

    fn memory(&self) -> usize {
        let late = self.late.as_ref().map_or(0, |late| size_of::<Late>() + late.waiting.memory());
        self.likers.memory() + self.reposters.memory() + self.replies.memory() + late
    }

    /// A roll that has had members stays, as it must not give their serials out again.
    fn is_empty(&self) -> bool {
        self.likers.is_unused()
            && self.reposters.is_unused()
            && self.replies.len() == 0
            && self.reply_to_user.is_none()
            && self.reply_to.is_none()
            && self.late.is_none()
    }
}

impl Reactions {
    pub fn waiting(&self) -> usize {
        self.late.as_ref().map_or(0, |late| late.waiting.len())
    }

    pub fn late_mut(&mut self) -> &mut Late {
        let new = || Late { waiting: UserStream::new(RECENT_REPLIES), ..Late::default() };
        self.late.get_or_insert_with(|| new().into())
    }

    pub fn read_waiting(&self, window: Window, ids: &mut Vec<Id>) {
        self.late.as_ref().inspect(|late| late.waiting.read(window, ids));
    }

    pub fn take_waiting(&mut self, window: Window) -> Vec<Id> {
        let (waiting, mut ids) = (&mut self.late_mut().waiting, Vec::new());
        waiting.read(window, &mut ids);
        ids.iter().for_each(|&id| waiting.set(id, false));
        self.late
            .take_if(|late| late.waiting.len() == 0 && late.quote_of.or(late.repost_of).is_none());
        ids
    }

    /// Notes those of the tweet's links that have moved.
    pub fn redirect(&mut self, old: Targets, new: Targets) {
        if old[0] != new[0] {
            self.reply_to = new[0];
        }
        if old[1..] != new[1..] {
            let late = self.late_mut();
            (late.quote_of, late.repost_of) = (new[1], new[2]);
        }
    }

    /// Keeps what outlives the tweet. Those that wait are still told of it, unless it `never_came`.
    pub fn bury(&mut self, reply_to: Option<Id>, never_came: bool) {
        (self.likers, self.reposters, self.reply_to_user) = Default::default();
        self.reply_to = reply_to.or(self.reply_to);
        if let Some(late) = self.late.take().filter(|late| !never_came && late.waiting.len() > 0) {
            self.late_mut().waiting = late.waiting;
        }
    }

    /// A copy with other numbers for names.
    pub fn renamed(&self, mut number: impl FnMut(u32) -> u32) -> Self {
        Self {
            likers: self.likers.renamed(&mut number),
            reposters: self.reposters.renamed(&mut number),
            reply_to_user: self.reply_to_user.map(|user| NameNo(number(user.0))),
            replies: self.replies.clone(),
            late: self.late.clone(),
            ..*self
        }
    }

    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        let late = self.late.as_ref().map(|late| (late.quote_of, late.repost_of));
        codec::write(&(self.id, self.reply_to_user.map(|name| name.0), self.reply_to, late), out)?;
        self.late.iter().try_for_each(|late| late.waiting.save(out))?;
        self.likers.save(out)?;
        self.reposters.save(out)?;
        self.replies.save(out)
    }

    pub fn load(input: &mut impl io::Read, names: usize) -> io::Result<Self> {
        let (id, reply_to_user, reply_to, late): (_, Option<u32>, _, Option<_>) =
            codec::read(input)?;
        let late = late.map(|(quote_of, repost_of)| {
            let waiting = UserStream::load(input, RECENT_REPLIES)?;
            io::Result::Ok(Box::new(Late { waiting, quote_of, repost_of }))
        });
        Ok(Self {
            id,
            late: late.transpose()?,
            likers: Roll::load_names(input, names)?,
            reposters: Roll::load_names(input, names)?,
            replies: UserStream::load(input, RECENT_REPLIES)?,
            reply_to_user: reply_to_user.map(|name| NameNo::checked(name, names)).transpose()?,
            reply_to,
        })
    }
}

impl Shard {
    /// A tweet's links as they stand, with what it has learned since it was stored.
    pub(super) fn links<'a>(&'a self, record: &Record<'a>) -> Option<Links<'a>> {
        let links = record.links()?;
        Some(self.amend(links, self.reactions.get(&record.id)))
    }

    #[inline]
    pub(super) fn amend<'a>(
        &'a self,
        given: Links<'a>,
        reactions: Option<&Reactions>,
    ) -> Links<'a> {
        let Some(Reactions { reply_to, reply_to_user, late, .. }) = reactions else { return given };
        let reply_to_user = reply_to_user.map(|user| self.names.get(user).as_str());
        Links {
            reply_to: reply_to.or(given.reply_to),
            reply_to_user: reply_to_user.or(given.reply_to_user),
            quote_of: late.as_ref().and_then(|late| late.quote_of).or(given.quote_of),
            repost_of: late.as_ref().and_then(|late| late.repost_of).or(given.repost_of),
            mentions: given.mentions,
        }
    }
}
