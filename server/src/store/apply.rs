//! The only code that changes a shard. It depends on nothing but the shard and the entry, so every
//! replica ends up the same. An op makes every check before its first change.

use std::io;

use roostdb_protocol::{Code, Error, Id, Shown};

use super::{
    Shard,
    feed::Change,
    op::{Answer, Applied, Batch, Content, Effect, Op, Stamp, Wait},
    outbox::next_effect,
    record::Record,
    retries::{Retry, RetryKey, fingerprint},
    tweets::Found,
};
use crate::{codec, layout::ShardId};

impl Shard {
    /// Fails only on an entry that a later version wrote.
    pub fn apply(&mut self, batch: &Batch) -> io::Result<Applied> {
        let mut step = Step { shard: self, stamp: batch.stamp, applied: Applied::default() };
        let mut ops = &batch.ops[..];
        while !ops.is_empty() {
            let op = codec::take(&mut ops)?;
            let answer = match op {
                Op::Deliver { from, offset, effects } => step.deliver(from, offset, effects)?,
                op => step.run(op).unwrap_or_else(Answer::from),
            };
            step.applied.answers.push(answer);
        }
        let applied = step.applied;
        self.retries.expire(batch.stamp.time_ms, 256 + 2 * applied.answers.len());
        Ok(applied)
    }
}

struct Step<'a> {
    shard: &'a mut Shard,
    stamp: Stamp,
    applied: Applied,
}

fn count(count: usize) -> Answer {
    Answer::Integer(count as i64)
}

impl Step<'_> {
    fn run(&mut self, op: Op<'_>) -> Result<Answer, Error> {
        let (me, now_ms) = (self.shard.id, self.stamp.time_ms);
        Ok(match op {
            Op::Post { content, key, queued } => {
                let waits = self.applied.waits.len();
                let id = self.post(content, key)?;
                if queued {
                    self.applied.waits.truncate(waits);
                }
                Answer::Id(id)
            }
            Op::Put { id, content, time_ms } => count(self.put(id, content, time_ms)?.into()),
            Op::DeleteTweet(id) => count(self.delete(id).into()),
            Op::Follow { user, targets } => count(self.follow(user, &targets)?),
            Op::Unfollow { user, targets } => count(self.unfollow(user, &targets)),
            Op::ListAdd { key, cap, ids } => {
                self.needs_memory()?;
                count(self.shard.keys.list_add(key, cap, &ids)?)
            }
            Op::ListRemove { key, ids } => count(self.shard.keys.list_remove(key, &ids)?),
            Op::Set { key, value, only_if_exists } => {
                if only_if_exists.is_some_and(|wanted| wanted != self.shard.keys.contains(key)) {
                    return Ok(Answer::Null);
                }
                self.needs_memory()?;
                self.shard.keys.set(key, value);
                Answer::Ok
            }
            Op::DeleteKeys(keys) => {
                count(keys.iter().filter(|key| self.shard.keys.remove(key)).count())
            }
            Op::Increment { key, by } => {
                self.needs_memory()?;
                Answer::Integer(self.shard.keys.increment(key, by)?)
            }
            Op::Reserve(kind) => Answer::Span(self.shard.allocator.reserve(kind, now_ms)),
            Op::Fence(id) => {
                self.await_pending(self.shard.placement.of_id(id));
                Answer::Id(self.shard.allocator.fence(id, me, now_ms))
            }
            Op::Trim { to, delivered } => {
                self.shard.outbox.trim(to, delivered);
                Answer::Ok
            }
            Op::Checksum(token) => {
                self.applied.checksums.push(token);
                Answer::Ok
            }
            Op::Deliver { .. } => unreachable!("`apply` takes deliveries itself"),
        })
    }

    fn post(&mut self, content: Content<'_>, key: Option<&[u8]>) -> Result<Id, Error> {
        let (shard, time_ms) = (&*self.shard, self.stamp.time_ms);
        let retry = key.map(|key| (key, fingerprint(content.text, content.meta)));
        if let Some((key, print)) = retry
            && let Some(author) = shard.names.find(content.author)
            && let Some(first) = shard.retries.get(RetryKey::new(author, key), time_ms)
        {
            if first.content != print {
                return Err(Code::Conflict.because(format!(
                    "KEY {} was used for tweet {}, which has other content: use a new KEY",
                    Shown(key),
                    first.id
                )));
            }
            self.await_pending(shard.placement.of_id(first.id));
            return Ok(first.id);
        }
        self.needs_outbox()?;
        let shard = &mut *self.shard;
        let id = shard.allocator.post(shard.id, time_ms);
        if let Some((key, print)) = retry {
            let key = RetryKey::new(shard.names.intern(content.author), key);
            shard.retries.insert(Retry { key, content: print, id });
        }
        self.perform(Effect::AddToStream { author: content.author, id });
        self.emit(self.shard.placement.of_id(id), Effect::StoreBody { id, time_ms, content });
        Ok(id)
    }

    fn put(&mut self, id: Id, content: Content<'_>, time_ms: Option<u64>) -> Result<bool, Error> {
        let home = self.shard.placement.of_name(content.author);
        match self.shard.tweet(id) {
            Found::Unknown => {}
            Found::Deleted => {
                self.await_all_pending();
                return Ok(false);
            }
            Found::Live(old) => {
                let new = (content.author.as_bytes(), content.text.as_bytes(), content.meta);
                if (old.author, old.text, old.meta) != new {
                    let cause = format!("tweet {id} has other content: give this one its own ID");
                    return Err(Code::Conflict.because(cause));
                }
                self.await_pending(home);
                return Ok(false);
            }
        }
        self.needs_outbox()?;
        self.shard.allocator.fence(id, self.shard.id, self.stamp.time_ms);
        let time_ms = time_ms.unwrap_or(self.stamp.time_ms);
        self.perform(Effect::StoreBody { id, time_ms, content });
        self.emit(home, Effect::AddToStream { author: content.author, id });
        Ok(true)
    }

    fn delete(&mut self, id: Id) -> bool {
        let found =
            self.shard.tweets.get(id).map(|record| self.shard.names.get(record.author).clone());
        self.shard.tweets.delete(id);
        match &found {
            Found::Live(author) => {
                self.emit(
                    self.shard.placement.of_name(author),
                    Effect::RemoveFromStream { author, id },
                );
            }
            // A tombstone does not say whose stream the first delete is on its way to.
            Found::Deleted => self.await_all_pending(),
            Found::Unknown => _ = self.shard.allocator.fence(id, self.shard.id, self.stamp.time_ms),
        }
        found.live().is_some()
    }

    fn follow(&mut self, user: &str, targets: &[&str]) -> Result<usize, Error> {
        let is_new = |shard: &Shard, target: &str| target != user && !shard.follows(user, target);
        let following = self.shard.user(user).map_or(0, |user| user.following.len());
        let most = self.stamp.max_following as usize;
        if following + targets.len() > most {
            let mut new: Vec<&str> =
                targets.iter().copied().filter(|t| is_new(self.shard, t)).collect();
            new.sort_unstable();
            new.dedup();
            if !new.is_empty() && following + new.len() > most {
                return Err(Code::Limit.because(format!(
                    "a user may follow at most {most} accounts: unfollow some, or raise --max-following"
                )));
            }
        }
        self.needs_outbox()?;
        Ok(self.rewire(user, targets, |shard, target| {
            if !is_new(shard, target) {
                return None;
            }
            let (follower, followed) = (shard.names.intern(user), shard.names.intern(target));
            shard.users.update(follower, |follower| follower.following.push(followed.0));
            Some(Effect::AddFollower { user: target, follower: user })
        }))
    }

    fn unfollow(&mut self, user: &str, targets: &[&str]) -> usize {
        self.rewire(user, targets, |shard, target| {
            let (follower, followed) = (shard.user(user)?.name, shard.names.find(target)?);
            let removed =
                shard.users.update(follower, |follower| follower.following.remove(followed.0));
            removed.then_some(Effect::RemoveFollower { user: target, follower: user })
        })
    }

    /// `change` gives the mirror of each edge that it changes. Gives how many those are.
    fn rewire<'a>(
        &mut self,
        user: &str,
        targets: &[&'a str],
        change: impl Fn(&mut Shard, &'a str) -> Option<Effect<'a>>,
    ) -> usize {
        let mut changed = 0;
        for &target in targets {
            let home = self.shard.placement.of_name(target);
            match change(self.shard, target) {
                Some(mirror) => {
                    self.emit(home, mirror);
                    changed += 1;
                }
                None => self.await_pending(home),
            }
        }
        if changed > 0 {
            self.shard.feed.push(self.shard.names.intern(user), Change::Rewired);
        }
        changed
    }

    fn deliver(&mut self, from: ShardId, offset: u64, effects: &[u8]) -> io::Result<Answer> {
        let (mut new, reached) = self.shard.outbox.receive(from, offset, effects);
        while let Some(effect) = next_effect(&mut new) {
            self.perform(codec::decode(effect)?);
        }
        Ok(Answer::Offset(reached))
    }

    fn emit(&mut self, to: ShardId, effect: Effect<'_>) {
        if to == self.shard.id {
            self.perform(effect);
        } else {
            let offset = self.shard.outbox.push(to, &effect);
            self.wait(to, offset);
        }
    }

    fn perform(&mut self, effect: Effect<'_>) {
        let Shard { names, users, tweets, feed, index, .. } = &mut *self.shard;
        match effect {
            Effect::StoreBody { id, time_ms, content: Content { author, text, meta } } => {
                index.add(id.0, author, text);
                let author = names.intern(author);
                tweets.insert(&Record { id, author, time_ms, text: text.as_bytes(), meta });
            }
            Effect::AddToStream { author, id } => {
                let author = names.intern(author);
                users.update(author, |author| author.stream.insert(id));
                feed.push(author, Change::Added(id));
            }
            Effect::RemoveFromStream { author, id } => {
                let author = names.intern(author);
                users.update(author, |author| author.stream.remove(id));
                feed.push(author, Change::Removed(id));
            }
            Effect::AddFollower { user, follower } => {
                let follower = names.intern(follower);
                users.update(names.intern(user), |user| user.followers.push(follower.0));
            }
            Effect::RemoveFollower { user, follower } => {
                let follower = names.intern(follower);
                users.update(names.intern(user), |user| user.followers.remove(follower.0));
            }
        }
    }

    /// A repeat or a no-op waits too: the effects of the first try may still be on their way.
    fn await_pending(&mut self, to: ShardId) {
        let pending = self.shard.outbox.pending(to);
        if !pending.is_empty() {
            self.wait(to, pending.end);
        }
    }

    fn await_all_pending(&mut self) {
        for to in self.shard.outbox.destinations().collect::<Vec<_>>() {
            self.await_pending(to);
        }
    }

    fn wait(&mut self, to: ShardId, offset: u64) {
        let op = self.applied.answers.len();
        let mut own = self.applied.waits.iter_mut().rev().take_while(|wait| wait.op == op);
        match own.find(|wait| wait.to == to) {
            Some(wait) => wait.offset = offset,
            None => self.applied.waits.push(Wait { op, to, offset }),
        }
    }

    fn needs_memory(&self) -> Result<(), Error> {
        if self.stamp.memory_full {
            return Err(Code::Oom
                .because("the node is at its memory limit: delete data or raise --max-memory"));
        }
        Ok(())
    }

    fn needs_outbox(&self) -> Result<(), Error> {
        if self.stamp.outbox_full {
            return Err(Code::TryAgain.because(format!(
                "the outbox of shard {} is full, as another shard is down or slow: send it again later",
                self.shard.id
            )));
        }
        self.needs_memory()
    }
}
