//! Reposts, likes and replies, as their originals see them.

use roostdb_protocol::{Error, Id};

use super::Step;
use crate::store::{
    Change, Found, not_found,
    op::{Content, Effect, Links},
    reactions::Reactions,
};

impl Step<'_> {
    pub(super) fn repost(&mut self, user: &str, original: Id, author: &str) -> Result<Id, Error> {
        self.shard.check_unblocked(user, author)?;
        if let Some(&id) = self.reposts_of(user, original).first() {
            self.await_pending(self.shard.placement.of_id(id));
            self.await_pending(self.shard.placement.of_id(original));
            return Ok(id);
        }
        self.needs_outbox()?;
        let links = Some(Box::new(Links { repost_of: Some(original), ..Links::default() }));
        Ok(self.publish(Content { author: user, links, ..Content::default() }))
    }

    pub(super) fn unrepost(&mut self, user: &str, original: Id) -> bool {
        let ids = self.reposts_of(user, original);
        for &id in &ids {
            self.in_stream(user, id, Some(original), false);
            self.emit(Effect::DeleteBody(id));
        }
        if ids.is_empty() {
            self.await_all_pending();
        }
        !ids.is_empty()
    }

    fn reposts_of(&self, user: &str, original: Id) -> Vec<Id> {
        let reposts = self
            .shard
            .names
            .find(user)
            .and_then(|user| self.shard.reposts.get(&(user.0, original)));
        reposts.map_or_else(Vec::new, |reposts| reposts.ids.to_vec())
    }

    pub(super) fn like(&mut self, id: Id, user: &str) -> Result<bool, Error> {
        self.shard.tweets.get(id).live().ok_or_else(|| not_found(id))?;
        self.needs_outbox()?;
        let liker = self.shard.names.intern(user);
        let changed = self.react(id, |reactions| reactions.likers.set(liker.0, true));
        Ok(self.mirror_like(id, user, true, changed))
    }

    pub(super) fn unlike(&mut self, id: Id, user: &str) -> bool {
        let liker = self.shard.names.find(user).filter(|_| self.shard.reactions.get(&id).is_some());
        let changed =
            liker.is_some_and(|liker| self.react(id, |reactions| reactions.likers.remove(liker.0)));
        self.mirror_like(id, user, false, changed)
    }

    fn mirror_like(&mut self, id: Id, user: &str, adds: bool, changed: bool) -> bool {
        if changed {
            self.emit(Effect::Liked { user, id, adds });
        } else {
            self.await_pending(self.shard.placement.of_name(user));
        }
        changed
    }

    pub(super) fn reposter(&mut self, id: Id, user: &str, adds: bool) {
        let user = self.shard.names.intern(user);
        match self.shard.tweets.get(id) {
            Found::Deleted if adds => self.shard.feed.push(user, Change::RepostsVoid),
            Found::Deleted => {}
            _ => self.react(id, |reactions| reactions.reposters.mirror(user.0, adds)),
        }
    }

    pub(super) fn reply(&mut self, parent: Id, id: Id, adds: bool, asks: bool) {
        self.react(parent, |reactions| reactions.replies.set(id, adds));
        if let Some(parent) = self.shard.tweets.get(parent).live().filter(|_| asks) {
            let user = self.shard.names.get(parent.author).clone();
            self.emit(Effect::ReplyToUser { id, user: &user });
        }
    }

    pub(super) fn reply_to_user(&mut self, id: Id, user: &str) {
        let links = self.shard.tweets.get(id).live().and_then(|reply| reply.links());
        if links.is_some_and(|links| links.reply_to_user.is_none()) {
            let name = self.shard.names.intern(user);
            self.react(id, |reactions| reactions.reply_to_user = Some(name));
            self.emit(Effect::Mention { user, id, adds: true });
        }
    }

    fn react<T>(&mut self, id: Id, change: impl FnOnce(&mut Reactions) -> T) -> T {
        self.shard.tweets.note_reactions(id);
        self.shard.reactions.update(&id, change)
    }
}
