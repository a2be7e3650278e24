//! Links to tweets that arrive later, as they may in loaded history.
//!
//! A record keeps its links as they were given. A link that is not known to lead to an original
//! asks its target, which tells it, now or on arriving, what it is. An original gives its author.
//! A repost gives its own original, and the link moves there and asks again. So where a link ends
//! does not depend on the order of arrival. One that goes round in a circle is put back as given.

use roostdb_protocol::{Id, Window};

use super::{STEP, Step};
use crate::store::{
    Change, Found,
    op::{Effect, Links, Target, Targets, Trail},
};

impl Step<'_> {
    pub(super) fn ask(&mut self, target: Id, id: Id, trail: Trail) {
        self.shard.outbox.redirects += u64::from(trail.redirects > 0);
        match self.shard.tweets.get(target) {
            Found::Live(tweet) => {
                let author = self.shard.names.get(tweet.author).clone();
                let is = Target::new(&author, self.shard.links(&tweet).as_ref());
                self.tell(id, target, is, trail);
            }
            Found::Unknown => self.react(target, |all| all.late_mut().waiting.set(id, true)),
            Found::Deleted => {}
        }
    }

    /// Tells one step's worth of those that wait for a tweet. The other steps go round through the
    /// outbox, so that they outlast a leader and other commands run in between.
    pub(super) fn announce(&mut self, target: Id, is: Target<'_>) {
        let waiting = self.shard.reactions.get(&target).map_or(0, |all| all.waiting());
        self.tell_more(target, is);
        for _ in 1..waiting.div_ceil(STEP) {
            self.enqueue(self.shard.id, &Effect::TellMore { target, is });
        }
    }

    pub(super) fn tell_more(&mut self, target: Id, is: Target<'_>) {
        if self.shard.reactions.get(&target).is_none_or(|all| all.waiting() == 0) {
            return;
        }
        for id in self.react(target, |all| all.take_waiting(Window::newest(STEP))) {
            self.tell(id, target, is, Trail::default());
        }
    }

    fn tell(&mut self, id: Id, target: Id, is: Target<'_>, trail: Trail) {
        self.shard.outbox.redirects += u64::from(matches!(is, Target::RepostOf(_)));
        self.emit(Effect::Tell { id, target, is, trail });
    }

    pub(super) fn learn_author(&mut self, id: Id, parent: Id, user: &str) {
        let links = self.shard.tweets.get(id).live().and_then(|reply| self.shard.links(&reply));
        if links
            .is_some_and(|links| links.reply_to == Some(parent) && links.reply_to_user.is_none())
        {
            let name = self.shard.names.intern(user);
            self.react(id, |reactions| reactions.reply_to_user = Some(name));
            self.emit(Effect::Mention { user, id, adds: true });
        }
    }

    /// Moves those of a tweet's links that lead to `repost` on to its `original`.
    pub(super) fn redirect(&mut self, id: Id, repost: Id, original: Id, trail: Trail) {
        self.shard.outbox.redirects += 1;
        let tweet = self.shard.tweets.get(id).live();
        let author = tweet.map(|tweet| tweet.author);
        let (given, old) = match tweet {
            Some(tweet) => (targets(tweet.links()), targets(self.shard.links(&tweet))),
            // A thread goes on through a deleted reply.
            None => {
                let parent = self.shard.reactions.get(&id).and_then(|all| all.reply_to);
                ([parent, None, None], [parent, None, None])
            }
        };
        let trail = trail.step(repost, original).filter(|_| original != id);
        let new: Targets = std::array::from_fn(|nth| match old[nth] == Some(repost) {
            true if trail.is_none() => given[nth],
            true => Some(original),
            false => old[nth],
        });
        if new == old {
            return;
        }
        self.react(id, |reactions| reactions.redirect(old, new));
        if let Some(author) = author {
            let user = &self.shard.names.get(author).clone();
            for ([parent, _, reposted], adds) in [(old, false), (new, true)] {
                if let Some(parent) = parent.filter(|_| old[0] != new[0]) {
                    self.emit(Effect::Reply { parent, id, adds });
                }
                if let Some(original) = reposted {
                    self.emit(Effect::Reposted { user, id, original, adds });
                }
            }
            if new[2].is_some() {
                self.shard.feed.push(author, Change::RepostsChanged);
            }
        }
        if let Some(trail) = trail {
            self.emit(Effect::Ask { target: original, id, trail });
        }
    }
}

fn targets(links: Option<Links<'_>>) -> Targets {
    links.unwrap_or_default().targets()
}
