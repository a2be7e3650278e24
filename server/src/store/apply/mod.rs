//! The only code that changes a shard. It depends on nothing but the shard and the entry, so every
//! replica ends up the same. An op makes every check before its first change.

mod erase;
mod handover;
mod links;
mod order;
mod reactions;
mod ties;
mod tweets;

use std::io;

use roostdb_protocol::{Code, Error};

use super::{
    Shard,
    cut::Hold,
    op::{Answer, Applied, Batch, Belief, Effect, Op, Stamp, Target, Until, Wait},
    outbox::next_effect,
    parcel::Subject,
};
use crate::{codec, layout::ShardId};

/// How many ops are decoded ahead.
const GROUP: usize = 24;
/// How many facts a long job takes at a time: about a millisecond of work.
pub(super) const STEP: usize = 512;

impl Shard {
    /// Fails only on an entry that a later version wrote.
    pub fn apply(&mut self, batch: &Batch) -> io::Result<Applied> {
        let mut step =
            Step { shard: self, stamp: batch.stamp, applied: Applied::default(), waits: true };
        let (mut rest, mut ops) = (&batch.ops[..], Vec::with_capacity(GROUP));
        let mut expected = None;
        while !rest.is_empty() {
            while ops.len() < GROUP && !rest.is_empty() {
                ops.push(codec::take(&mut rest)?);
            }
            step.shard.expect(&ops);
            for op in ops.drain(..) {
                // A delivery that waited for its own effects could wait for one that waits for it.
                step.waits = !matches!(op, Op::Deliver { .. } | Op::Post { queued: true, .. });
                let answer = match op {
                    Op::Expect(belief) => {
                        expected = belief;
                        continue;
                    }
                    _ if expected.is_some_and(|belief| !step.shard.bears_out(belief)) => {
                        Answer::Moved(step.shard.tenure())
                    }
                    Op::Deliver { .. } | Op::Trim { .. } if step.is_held() => {
                        Code::TryAgain.because("the shard is being cut for a backup").into()
                    }
                    Op::Deliver { from, offset, effects } => step.deliver(from, offset, effects)?,
                    op => step.run(op).unwrap_or_else(Answer::from),
                };
                step.applied.answers.push(answer);
            }
        }
        step.keep_taker_close();
        let applied = step.applied;
        self.retries.expire(batch.stamp.time_ms, 256 + 2 * applied.answers.len());
        Ok(applied)
    }

    fn bears_out(&self, Belief { tenure, shards }: Belief) -> bool {
        tenure == self.tenure() && usize::from(shards) >= self.routes().shards()
    }

    /// Starts loading what the commonest ops will touch, so that their cache misses overlap.
    fn expect(&self, ops: &[Op<'_>]) {
        self.keys.prefetch(ops.iter().filter_map(|op| match *op {
            Op::Set { key, .. } | Op::Increment { key, .. } => Some(key),
            _ => None,
        }));
        let users = ops.iter().filter_map(|op| match op {
            Op::Post { content, .. } | Op::Put { content, .. } => Some(content.author),
            Op::Like { user, .. } | Op::Tie { user, .. } => Some(*user),
            _ => None,
        });
        self.expect_users(&users.collect::<Vec<_>>());
    }
}

struct Step<'a> {
    shard: &'a mut Shard,
    stamp: Stamp,
    applied: Applied,
    /// Whether the op in hand waits for its effects.
    waits: bool,
}

fn count(count: impl Into<usize>) -> Answer {
    Answer::Integer(count.into() as i64)
}

impl Step<'_> {
    fn run(&mut self, op: Op<'_>) -> Result<Answer, Error> {
        let (me, now_ms) = (self.shard.id, self.stamp.time_ms);
        match op.subject() {
            // The taker is told of each like, as a tweet may have millions.
            Some(_) if matches!(op, Op::Like { .. }) => {}
            Some(subject) => self.touch(subject),
            None => {}
        }
        if matches!(op.subject(), Some(Subject::User(_) | Subject::Tweet(_))) {
            self.await_takeover();
        }
        Ok(match op {
            Op::Post { content, key, .. } => Answer::Id(self.post(content, key)?),
            Op::RepeatPost { author, key } => match self.first_post(author, key)? {
                Some(id) => {
                    self.await_settled();
                    Answer::Id(id)
                }
                None => Answer::Null,
            },
            Op::Put { id, content, originals, time_ms } => {
                count(self.put(id, content, originals, time_ms)?)
            }
            Op::DeleteTweet(id) => count(self.delete(id)),
            Op::Repost { user, original, author } => {
                Answer::Id(self.repost(user, original, author)?)
            }
            Op::Unrepost { user, original } => count(self.unrepost(user, original)),
            Op::Like { id, user, adds: true } => count(self.like(id, user)?),
            Op::Like { id, user, adds: false } => count(self.unlike(id, user)),
            Op::Tie { tie, user, targets, adds } => count(self.tie(tie, user, &targets, adds)?),
            Op::Erase { user } => count(self.erase(user)),
            Op::Order(order) => count(self.order(&order)),
            Op::ListAdd { key, cap, ids } => {
                self.needs_memory()?;
                count(self.shard.keys.list_add(key, cap, &ids)?)
            }
            Op::ListRemove { key, ids } => count(self.shard.keys.list_remove(key, &ids)?),
            Op::Set { key, value, only_if_exists } => {
                if only_if_exists.is_some_and(|wanted| wanted != self.shard.keys.get(key).is_some())
                {
                    return Ok(Answer::Null);
                }
                self.needs_memory()?;
                self.shard.keys.set(key, value);
                Answer::Ok
            }
            Op::DeleteKeys(keys) => {
                keys.iter().for_each(|key| self.touch(Subject::Key(key)));
                count(keys.iter().filter(|key| self.shard.keys.remove(key)).count())
            }
            Op::Increment { key, by } => {
                self.needs_memory()?;
                Answer::Integer(self.shard.keys.increment(key, by)?)
            }
            Op::Reserve(kind) => Answer::Span(self.shard.allocator.reserve(kind, now_ms)),
            Op::Fence(id) => {
                self.await_pending(self.shard.routes().of_id(id));
                let epoch = self.shard.routes().epoch();
                Answer::Fenced(self.shard.allocator.fence(id, me, now_ms), epoch)
            }
            Op::Trim { to, delivered } => {
                self.shard.outbox.trim(to, delivered);
                Answer::Ok
            }
            Op::Settle(to) => {
                match to {
                    Some((to, epoch)) if epoch == self.shard.routes().epoch() => {
                        self.await_pending(to)
                    }
                    _ => self.await_all_pending(),
                }
                Answer::Settled(self.shard.outbox.redirects, self.shard.routes().shards() as u16)
            }
            Op::Checksum(token) => {
                self.applied.checksums.push(token);
                Answer::Ok
            }
            Op::Hold => {
                self.shard.outbox.hold = Hold(Some(now_ms));
                Answer::Ok
            }
            Op::Cut(token) => {
                self.shard.outbox.hold = Hold(None);
                self.applied.cuts.push(token);
                Answer::Marks(self.shard.marks().into())
            }
            Op::Amend(layout) => {
                let is_next = layout.version == self.shard.layout_version() + 1;
                if is_next {
                    self.shard.layout = Some(*layout);
                }
                count(is_next)
            }
            Op::HandOver(what, step) => {
                self.hand_over(*what, step);
                Answer::Ok
            }
            Op::Deliver { .. } | Op::Expect(_) => unreachable!("`apply` takes these itself"),
        })
    }

    /// A cut is frozen after its whole entry, so it holds the rest of that.
    fn is_held(&self) -> bool {
        self.shard.outbox.hold.is_on(self.stamp.time_ms) || !self.applied.cuts.is_empty()
    }

    /// It stops at a gate that is shut.
    fn deliver(&mut self, from: ShardId, offset: u64, effects: &[u8]) -> io::Result<Answer> {
        let mut new = self.shard.outbox.unseen(from, offset, effects);
        let mut left = new.len();
        while let Some(effect) = next_effect(&mut new) {
            match codec::decode(effect)? {
                Effect::Signal(signal) => {
                    if !self.heed(from, signal)? {
                        break;
                    }
                }
                // A step that the shard left for itself goes after the slot, if that has moved.
                effect if from == self.shard.id => {
                    let is_away = effect.home(self.shard.routes()) != from;
                    self.shard.outbox.redirects += u64::from(is_away);
                    self.emit(effect);
                }
                effect => self.perform(effect),
            }
            self.shard.outbox.note_received(from, left - new.len());
            left = new.len();
        }
        Ok(Answer::Offset(self.shard.outbox.received(from)))
    }

    fn emit(&mut self, effect: Effect<'_>) {
        let (custody, to) = (&self.shard.custody, effect.home(self.shard.routes()));
        if to == self.shard.id && (custody.awaited.is_none() || effect.home(&custody.held) == to) {
            self.perform(effect);
        } else {
            self.enqueue(to, &effect);
        }
    }

    fn enqueue(&mut self, to: ShardId, effect: &Effect<'_>) {
        let offset = self.shard.outbox.push(to, effect);
        self.wait(Until::Delivered { to, offset });
    }

    fn perform(&mut self, effect: Effect<'_>) {
        self.touch_by(&effect);
        match effect {
            Effect::Signal(_) => {}
            Effect::StoreBody { id, time_ms, content } => {
                self.shard.store_body(id, time_ms, &content);
                self.arrive(id, &content);
            }
            Effect::DeleteBody(id) => _ = self.delete_body(id),
            Effect::InStream { author, id, repost_of, adds } => {
                self.in_stream(author, id, repost_of, adds)
            }
            Effect::Mention { user, id, adds } => {
                self.shard.update_user(user, |user| user.social_mut().mentions.set(id, adds));
            }
            Effect::Reply { parent, id, adds } => {
                self.react(parent, |all| all.replies.set(id, adds))
            }
            Effect::Ask { target, id, trail } => self.ask(target, id, trail),
            Effect::Tell { id, target, is, trail } => match is {
                Target::OriginalBy(user) => self.learn_author(id, target, user),
                Target::RepostOf(original) => self.redirect(id, target, original, trail),
            },
            Effect::TellMore { target, is } => self.tell_more(target, is),
            Effect::Reposted { user, id, original, adds } => {
                self.reposted(user, id, original, adds)
            }
            Effect::Reposter { id, user, adds } => self.reposter(id, user, adds),
            Effect::Liked { user, id, adds } => {
                self.shard.update_user(user, |user| user.social_mut().likes.mirror(id.0, adds));
            }
            Effect::Unlike { id, user } => _ = self.unlike(id, user),
            Effect::Follower { user, follower, adds } => {
                let follower = self.shard.names.intern(follower);
                self.shard.update_user(user, |user| user.followers.mirror(follower.0, adds));
            }
            Effect::Unfollow { user, target } => self.unfollow(user, target),
            Effect::BlockedBy { user, blocker, adds } => self.blocked_by(user, blocker, adds),
        }
    }

    /// A repeat or a no-op waits too: the effects of the first try may still be on their way.
    fn await_pending(&mut self, to: ShardId) {
        let pending = self.shard.outbox.pending(to);
        if !pending.is_empty() {
            self.wait(Until::Delivered { to, offset: pending.end });
        }
    }

    fn await_all_pending(&mut self) {
        for to in self.shard.outbox.destinations().collect::<Vec<_>>() {
            self.await_pending(to);
        }
    }

    /// Waits for an effect to reach `via`, and for the one that it causes there to reach `to`.
    fn await_relay(&mut self, via: ShardId, to: ShardId) {
        self.await_pending(if via == self.shard.id { to } else { via });
        if via != self.shard.id && via != to {
            self.wait(Until::Relayed { via, to, epoch: self.shard.routes().epoch() });
        }
    }

    /// For the rare op that cannot know where its effects lead.
    fn await_settled(&mut self) {
        self.await_all_pending();
        if self.shard.routes().shards() > 1 {
            self.wait(Until::Settled);
        }
    }

    fn wait(&mut self, until: Until) {
        let op = self.applied.answers.len();
        let covers = |earlier: Until| match (earlier, until) {
            (Until::Delivered { to: earlier, .. }, Until::Delivered { to, .. }) => earlier == to,
            _ => earlier == until,
        };
        let mut own = self.applied.waits.iter_mut().rev().take_while(|wait| wait.op == op);
        match own.find(|wait| covers(wait.until)) {
            Some(wait) => wait.until = until,
            None if self.waits => self.applied.waits.push(Wait { op, until }),
            None => {}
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
