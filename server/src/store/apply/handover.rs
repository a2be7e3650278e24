//! The steps of a slot move, which [`custody`](crate::store::custody) draws.

use std::{collections::BTreeSet, io};

use super::Step;
use crate::{
    codec,
    layout::{Epoch, Move, ShardId},
    store::{
        custody::{Handover, Role, Signal, Stage},
        op::{Effect, Until},
        parcel::{Piece, Subject},
    },
};

/// Changed pieces are sent once there are this many. It bounds what the release has left to send,
/// which is how long the slots' writes wait.
const CHANGED_PIECES: usize = 256;
const PARCEL_BYTES: usize = 64 * 1024;

impl Step<'_> {
    pub(super) fn hand_over(&mut self, what: Move, step: Handover) {
        let (me, custody, to) = (self.shard.id, &mut self.shard.custody, what.to);
        match (custody.stage(&what), step, &mut custody.role) {
            _ if what.from != me || to == me => {}
            (Stage::Unbegun, Handover::Begin, role @ Role::None) => {
                *role = Role::Giving { what, changed: BTreeSet::new(), is_announced: false };
                self.signal(to, Signal::Begun);
            }
            (Stage::Copying, Handover::Copy(pieces), Role::Giving { changed, .. }) => {
                changed.extend(pieces);
                self.send_changed(0);
                // The copy goes no faster than the taker.
                self.await_pending(to);
            }
            (Stage::Copying, Handover::Announce, Role::Giving { is_announced, .. }) => {
                *is_announced = true;
                self.send_changed(0);
                self.others(&what).for_each(|to| self.signal(to, Signal::Switch(what.clone())));
            }
            (Stage::Sweeping, Handover::Sweep(pieces), _) => {
                pieces.iter().for_each(|piece| self.shard.forget(piece));
            }
            (Stage::Sweeping, Handover::End, role) => *role = Role::None,
            _ => {}
        }
    }

    /// Gives `false` at a gate that is shut.
    pub(super) fn heed(&mut self, from: ShardId, signal: Signal<'_>) -> io::Result<bool> {
        let (me, custody) = (self.shard.id, &mut self.shard.custody);
        match signal {
            Signal::Begun => custody.role = Role::Taking(Vec::new()),
            Signal::Parcel { bytes, is_last } => {
                if let Role::Taking(parcel) = &mut custody.role {
                    parcel.extend_from_slice(bytes);
                    let whole = if is_last { std::mem::take(parcel) } else { Vec::new() };
                    self.shard.unpack(&whole)?;
                }
            }
            Signal::Shadow(effect) => self.perform(codec::decode(effect)?),
            Signal::Liker { id, user, adds } => {
                let user = self.shard.names.intern(user);
                self.react(id, |reactions| reactions.likers.mirror(user.0, adds));
            }
            Signal::Switch(what) => {
                let (to, epoch) = (what.to, what.epoch());
                let is_first = custody.routes.tenure(to) == Epoch::default();
                custody.routes = what.after.clone();
                custody.awaited = Some(what);
                if is_first && to != me {
                    let taken = self.shard.allocator.bequeath(me, to);
                    self.signal(from, Signal::Taken(taken));
                }
                self.signal(from, Signal::Switched(epoch));
                self.signal(to, Signal::Gate { giver: from, epoch });
            }
            Signal::Switched(epoch) => {
                custody.heard.insert(from, epoch);
                self.release_if_due();
            }
            Signal::Taken(taken) => match custody.role {
                Role::Giving { what: Move { to, .. }, .. } => self.signal(to, Signal::Taken(taken)),
                _ => self.shard.allocator.inherit(taken),
            },
            Signal::Released(epoch) => {
                custody.heard.insert(from, epoch);
                custody.held = custody.routes.clone();
                if let Some(what) = custody.awaited.take().filter(|what| what.to == me) {
                    custody.role = Role::None;
                    self.take_over(&what)?;
                }
            }
            Signal::Gate { giver, epoch } => return Ok(custody.has_heard(giver, epoch)),
        }
        Ok(true)
    }

    fn release_if_due(&mut self) {
        let custody = &self.shard.custody;
        let Role::Giving { what, .. } = &custody.role else { return };
        let (what, epoch) = (what.clone(), what.epoch());
        if !self.others(&what).all(|other| custody.has_heard(other, epoch)) {
            return;
        }
        self.send_changed(0);
        let taken = self.shard.allocator.bequeath(self.shard.id, what.to);
        self.signal(what.to, Signal::Taken(taken));
        self.others(&what).for_each(|to| self.signal(to, Signal::Released(epoch)));
        let custody = &mut self.shard.custody;
        (custody.held, custody.routes) = (what.after.clone(), what.after);
        custody.role = Role::Sweeping(epoch);
        // Any of the tweets may change elsewhere now.
        self.shard.tweets.touches = Default::default();
    }

    fn take_over(&mut self, what: &Move) -> io::Result<()> {
        let (me, giver, epoch) = (self.shard.id, what.from, what.epoch());
        for to in self.others(what).filter(|&to| to != giver) {
            self.signal(to, Signal::Gate { giver, epoch });
        }
        // This shard's own effects on the slots have waited in its outbox. Later ones will not.
        let pending = self.shard.outbox.pending(me);
        if !pending.is_empty() {
            let effects = self.shard.outbox.read(me, pending.start, usize::MAX);
            self.deliver(me, pending.start, &effects)?;
        }
        Ok(())
    }

    fn others(&self, what: &Move) -> impl Iterator<Item = ShardId> + use<> {
        let me = self.shard.id;
        (0..what.after.shards() as u16).map(ShardId).filter(move |&shard| shard != me)
    }

    /// No reply waits for a signal.
    fn signal(&mut self, to: ShardId, signal: Signal<'_>) {
        self.shard.outbox.push(to, &Effect::Signal(signal));
    }

    /// Says that something is about to change.
    #[inline]
    pub(super) fn touch(&mut self, subject: Subject<'_>) {
        self.touch_piece(subject, || subject.piece());
    }

    #[inline]
    pub(super) fn touch_piece(&mut self, home: Subject<'_>, piece: impl FnOnce() -> Piece) {
        if self.shard.custody.taker(|| home.slot()).is_some()
            && let Role::Giving { changed, .. } = &mut self.shard.custody.role
        {
            changed.insert(piece());
        }
    }

    /// Has the taker, if there is one, make a change too.
    pub(super) fn shadow(&mut self, subject: Subject<'_>, signal: Signal<'_>) {
        if let Some(taker) = self.shard.custody.taker(|| subject.slot()) {
            self.signal(taker, signal);
        }
    }

    #[inline]
    pub(super) fn touch_by(&mut self, effect: &Effect<'_>) {
        let Role::Giving { .. } = self.shard.custody.role else { return };
        match effect.subject() {
            Some(subject) if effect.only_mirrors() => {
                self.shadow(subject, Signal::Shadow(&codec::encode(effect)));
            }
            Some(subject) => self.touch(subject),
            None => {}
        }
    }

    /// Sends the changed pieces between two ops, so never while one is half changed.
    pub(super) fn keep_taker_close(&mut self) {
        self.send_changed(CHANGED_PIECES);
    }

    fn send_changed(&mut self, past: usize) {
        let Role::Giving { what, changed, .. } = &mut self.shard.custody.role else { return };
        if changed.len() <= past {
            return;
        }
        let (to, mut parcel) = (what.to, Vec::new());
        std::mem::take(changed).iter().for_each(|piece| self.shard.pack(piece, &mut parcel));
        let mut parts = parcel.chunks(PARCEL_BYTES).peekable();
        while let Some(bytes) = parts.next() {
            self.signal(to, Signal::Parcel { bytes, is_last: parts.peek().is_none() });
        }
    }

    /// While its own effects may be waiting for slots, a taker cannot tell where they lead.
    pub(super) fn await_takeover(&mut self) {
        if self.shard.custody.awaited.as_ref().is_some_and(|what| what.to == self.shard.id) {
            self.await_all_pending();
            self.wait(Until::Settled);
        }
    }
}
