//! Follows, mutes and blocks. The shard of the user who makes one owns it.

use roostdb_protocol::{Code, Error};

use super::{GROUP, Step};
use crate::store::{
    Change,
    op::{Effect, Tie},
};

impl Step<'_> {
    /// Gives how many ties changed.
    pub(super) fn tie(
        &mut self,
        tie: Tie,
        user: &str,
        targets: &[&str],
        adds: bool,
    ) -> Result<usize, Error> {
        if adds {
            self.check_ties(tie, user, targets)?;
        }
        let mut changed = 0;
        for (nth, &target) in targets.iter().enumerate() {
            if nth % GROUP == 0 {
                self.shard.expect_users(&targets[nth..targets.len().min(nth + GROUP)]);
            }
            if target == user {
                continue;
            }
            changed += usize::from(self.set_tie(tie, user, target, adds));
            let home = self.shard.routes().of_name(target);
            match tie {
                Tie::Follow => self.await_pending(home),
                // The target's shard ends the target's follow, and tells this one.
                Tie::Block => self.await_relay(home, self.shard.id),
                Tie::Mute => {}
            }
        }
        if changed > 0 {
            self.rewired(user);
        }
        Ok(changed)
    }

    fn check_ties(&self, tie: Tie, user: &str, targets: &[&str]) -> Result<(), Error> {
        let (shard, most) = (&*self.shard, self.stamp.max_following as usize);
        let record = shard.user(user);
        if tie == Tie::Follow && record.is_some_and(|user| user.social().is_some()) {
            targets.iter().try_for_each(|target| shard.check_unblocked(user, target))?;
        }
        let tied = record.and_then(|user| user.ties(tie));
        let count = tied.map_or(0, |tied| tied.len());
        if count + targets.len() > most {
            let is_tied = |target| {
                shard.names.find(target).zip(tied).is_some_and(|(name, tied)| tied.contains(name.0))
            };
            let mut new: Vec<&str> = targets
                .iter()
                .copied()
                .filter(|&target| target != user && !is_tied(target))
                .collect();
            new.sort_unstable();
            new.dedup();
            if !new.is_empty() && count + new.len() > most {
                let verb = format!("{tie:?}").to_lowercase();
                return Err(Code::Limit.because(format!(
                    "a user may {verb} at most {most} accounts: un{verb} some, or raise --max-following"
                )));
            }
        }
        self.needs_outbox()
    }

    /// The caller tells the feed.
    pub(super) fn set_tie(&mut self, tie: Tie, user: &str, target: &str, adds: bool) -> bool {
        let shard = &mut *self.shard;
        let known = || {
            shard
                .names
                .find(target)
                .filter(|_| shard.user(user).and_then(|user| user.ties(tie)).is_some())
        };
        let Some(name) = (if adds { Some(shard.names.intern(target)) } else { known() }) else {
            return false;
        };
        if !shard.update_user(user, |user| user.ties_mut(tie).set(name.0, adds)) {
            return false;
        }
        match tie {
            Tie::Follow => self.emit(Effect::Follower { user: target, follower: user, adds }),
            Tie::Block => {
                self.set_tie(Tie::Follow, user, target, false);
                self.emit(Effect::BlockedBy { user: target, blocker: user, adds });
            }
            Tie::Mute => {}
        }
        true
    }

    pub(super) fn unfollow(&mut self, user: &str, target: &str) {
        if self.set_tie(Tie::Follow, user, target, false) {
            self.rewired(user);
        }
    }

    pub(super) fn blocked_by(&mut self, user: &str, blocker: &str, adds: bool) {
        let name = self.shard.names.intern(blocker);
        self.shard.update_user(user, |user| user.social_mut().blocked_by.mirror(name.0, adds));
        if adds {
            self.set_tie(Tie::Follow, user, blocker, false);
        }
        self.rewired(user);
    }

    pub(super) fn rewired(&mut self, user: &str) {
        self.shard.feed.push(self.shard.names.intern(user), Change::Rewired);
    }
}
