//! Erases a user in steps. Each step takes some facts off the user's own shard and has their other
//! halves removed, so what is left is always all that there is still to do.

use roostdb_protocol::{Id, Window, command::Side};

use super::{STEP, Step};
use crate::store::op::{Effect, Tie};

impl Step<'_> {
    /// Gives whether there was anything to erase.
    pub(super) fn erase(&mut self, user: &str) -> bool {
        let found = self.erase_tweets(user)
            || self.erase_likes(user)
            || self.erase_followers(user)
            || self.erase_ties(user, Tie::Follow, Side::Following)
            || self.erase_ties(user, Tie::Mute, Side::Muted)
            || self.erase_ties(user, Tie::Block, Side::Blocked);
        if !found {
            self.await_settled();
        }
        found
    }

    fn erase_tweets(&mut self, user: &str) -> bool {
        let mut ids = Vec::new();
        if let Some(user) = self.shard.user(user) {
            user.stream.read(Window::newest(STEP), &mut ids);
        }
        for &id in &ids {
            self.in_stream(user, id, None, false);
            self.emit(Effect::DeleteBody(id));
        }
        !ids.is_empty()
    }

    fn erase_likes(&mut self, user: &str) -> bool {
        let social = self.shard.user(user).and_then(|user| user.social());
        let ids = social.map(|social| social.likes.page(0, STEP).0).unwrap_or_default();
        for &id in &ids {
            self.perform(Effect::Liked { user, id: Id(id), adds: false });
            self.emit(Effect::Unlike { id: Id(id), user });
        }
        !ids.is_empty()
    }

    fn erase_followers(&mut self, user: &str) -> bool {
        let (followers, _) = self.shard.roll_page(user, Side::Followers, 0, STEP);
        for follower in &followers {
            self.perform(Effect::Follower { user, follower, adds: false });
            self.emit(Effect::Unfollow { user: follower, target: user });
        }
        !followers.is_empty()
    }

    fn erase_ties(&mut self, user: &str, tie: Tie, side: Side) -> bool {
        let (targets, _) = self.shard.roll_page(user, side, 0, STEP);
        for target in &targets {
            self.set_tie(tie, user, target, false);
        }
        if !targets.is_empty() {
            self.rewired(user);
        }
        !targets.is_empty()
    }
}
