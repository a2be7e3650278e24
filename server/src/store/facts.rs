//! The facts that a shard owns, from which commands can build all the rest again.

use std::io;

use roostdb_protocol::Id;

use super::{
    Shard,
    collections::{Roll, Row},
    cut::Hold,
    names::NameNo,
    op::{Batch, Content, Op, Order, Tie},
    outbox::Outbox,
};
use crate::{codec, layout::ShardId};

pub enum Fact<'a> {
    Tweet {
        id: Id,
        time_ms: u64,
        content: Content<'a>,
    },
    /// A deleted tweet that is a reply, or has replies, is still part of a thread.
    Deleted {
        id: Id,
        has_replies: bool,
        reply_to: Option<Id>,
    },
    Tie {
        tie: Tie,
        user: &'a str,
        target: &'a str,
    },
    Like {
        id: Id,
        user: &'a str,
    },
    /// Of a mirror with more than one member.
    Order(Order<'a>),
    String {
        key: &'a [u8],
        value: &'a [u8],
    },
    List {
        key: &'a [u8],
        cap: u32,
        ids: Vec<Id>,
    },
}

impl Shard {
    /// Applies what another shard's outbox still has for this one. That settles this shard's own
    /// facts: the effects that those cause in turn change only mirrors.
    pub fn catch_up(&mut self, from: ShardId, outbox: &Outbox) -> io::Result<()> {
        let pending = outbox.pending(self.id);
        if pending.is_empty() {
            return Ok(());
        }
        self.outbox.hold = Hold(None);
        let effects = outbox.read(self.id, pending.start, usize::MAX);
        let ops = codec::encode(&Op::Deliver { from, offset: pending.start, effects: &effects });
        self.apply(&Batch { ops, ..Batch::default() }).map(drop)
    }

    /// A user's ties and a tweet's likes come the earliest first.
    pub fn facts(&self, mut each: impl FnMut(Fact<'_>) -> io::Result<()>) -> io::Result<()> {
        self.tweet_facts(&mut each)?;
        for user in self.users.freeze().iter() {
            for tie in [Tie::Follow, Tie::Mute, Tie::Block] {
                for target in user.ties(tie).into_iter().flat_map(|roll| roll.iter()) {
                    let (user, target) =
                        (self.names.get(user.name), self.names.get(NameNo(target)));
                    each(Fact::Tie { tie, user, target })?;
                }
            }
            let name = self.names.get(user.name);
            if user.followers.len() > 1 {
                each(Fact::Order(Order::Followers(name, self.names_in(&user.followers))))?;
            }
            if let Some(social) = user.social().filter(|social| social.likes.len() > 1) {
                each(Fact::Order(Order::Likes(name, social.likes.iter().map(Id).collect())))?;
            }
        }
        for reactions in self.reactions.rows().iter().filter(|all| all.reposters.len() > 1) {
            let users = self.names_in(&reactions.reposters);
            each(Fact::Order(Order::Reposters(*reactions.key(), users)))?;
        }
        for key in self.keys.rows().iter().map(Row::key) {
            if let Ok(Some(value)) = self.keys.string(key) {
                each(Fact::String { key, value: &value.0 })?;
            } else if let Ok(Some(list)) = self.keys.list(key) {
                each(Fact::List { key, cap: list.cap(), ids: list.iter().collect() })?;
            }
        }
        Ok(())
    }

    fn names_in(&self, roll: &Roll<u32>) -> Vec<&str> {
        roll.iter().map(|member| self.names.get(NameNo(member)).as_str()).collect()
    }

    fn tweet_facts(&self, each: &mut impl FnMut(Fact<'_>) -> io::Result<()>) -> io::Result<()> {
        for record in self.tweets.iter() {
            let (id, links) = (record.id, self.links(&record).map(Box::new));
            let reactions = self.reactions.get(&id);
            let text = str::from_utf8(record.text).map_err(io::Error::other)?;
            let content =
                Content { author: self.names.get(record.author), text, meta: record.meta, links };
            each(Fact::Tweet { id, time_ms: record.time_ms, content })?;
            for liker in reactions.into_iter().flat_map(|all| all.likers.iter()) {
                each(Fact::Like { id, user: self.names.get(NameNo(liker)) })?;
            }
        }
        self.tweets.deleted().try_for_each(|id| {
            let reactions = self.reactions.get(&id);
            let has_replies = reactions.is_some_and(|all| all.replies.len() > 0);
            each(Fact::Deleted {
                id,
                has_replies,
                reply_to: reactions.and_then(|all| all.reply_to),
            })
        })
    }
}
