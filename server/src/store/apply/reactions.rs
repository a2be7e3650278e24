//! Reposts, likes and replies, as their originals see them.

use roostdb_protocol::{Error, Id};

use super::Step;
use crate::store::{
    Change, Found,
    custody::Signal,
    not_found,
    op::{Content, Effect, Links},
    parcel::{Piece, Subject},
    reactions::Reactions,
};

impl Step<'_> {
    pub(super) fn repost(&mut self, user: &str, original: Id, author: &str) -> Result<Id, Error> {
        self.shard.check_unblocked(user, author)?;
        if let Some(&id) = self.shard.reposts_of(user, original).iter().min() {
            self.await_pending(self.shard.routes().of_id(id));
            self.await_pending(self.shard.routes().of_id(original));
            return Ok(id);
        }
        self.needs_outbox()?;
        let links = Some(Box::new(Links { repost_of: Some(original), ..Links::default() }));
        Ok(self.publish(Content { author: user, links, ..Content::default() }))
    }

    pub(super) fn unrepost(&mut self, user: &str, original: Id) -> bool {
        let ids = self.shard.reposts_of(user, original);
        for &id in &ids {
            self.in_stream(user, id, Some(original), false);
            self.emit(Effect::DeleteBody(id));
        }
        if ids.is_empty() {
            self.await_all_pending();
        }
        !ids.is_empty()
    }

    /// The author's shard owns the fact that they have reposted a tweet.
    pub(super) fn reposted(&mut self, user: &str, id: Id, original: Id, adds: bool) {
        self.touch_piece(Subject::User(user), || Piece::Reposts(user.into(), original));
        let name = self.shard.names.intern(user);
        let flipped = self.shard.reposts.update(&(name.0, original), |reposts| {
            let had_none = reposts.ids.is_empty();
            reposts.ids.retain(|other| *other != id);
            reposts.ids.extend(adds.then_some(id));
            had_none != reposts.ids.is_empty()
        });
        if flipped {
            self.emit(Effect::Reposter { id: original, user, adds });
        }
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
            self.shadow(Subject::Tweet(id), Signal::Liker { id, user, adds });
            self.emit(Effect::Liked { user, id, adds });
        } else {
            self.await_pending(self.shard.routes().of_name(user));
        }
        changed
    }

    pub(super) fn reposter(&mut self, id: Id, user: &str, adds: bool) {
        let user = self.shard.names.intern(user);
        match self.shard.tweets.get(id) {
            Found::Deleted if adds => self.shard.feed.push(user, Change::RepostsChanged),
            Found::Deleted => {}
            _ => self.react(id, |reactions| reactions.reposters.mirror(user.0, adds)),
        }
    }

    pub(super) fn react<T>(&mut self, id: Id, change: impl FnOnce(&mut Reactions) -> T) -> T {
        self.shard.tweets.note_reactions(id);
        self.shard.reactions.update(&id, change)
    }
}
