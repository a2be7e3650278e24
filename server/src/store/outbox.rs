//! The one way that a change crosses shards.
//!
//! A command commits on its home shard together with its effects, which queue here, one queue for
//! each other shard. A queue is a stream of bytes, and an effect is numbered by its offset. The
//! receiving shard keeps the offset it has reached, so a delivery can be repeated safely.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use super::{cut::Hold, op::Effect};
use crate::{codec, layout::ShardId};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outbox {
    queues: BTreeMap<ShardId, Queue>,
    /// How far each other shard's queue to this one has been applied.
    pub(super) received: BTreeMap<ShardId, u64>,
    pub(super) hold: Hold,
    /// Rises with each hop of a redirect, the one kind of effect whose chain has no set length.
    pub(super) redirects: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Queue {
    /// The offset of `effects`. All before it is known to be delivered.
    start: u64,
    /// Each effect after its length, in four bytes.
    effects: BytesMut,
}

impl Outbox {
    /// Gives the offset after the effect.
    pub fn push(&mut self, to: ShardId, effect: &Effect<'_>) -> u64 {
        let queue = self.queues.entry(to).or_default();
        let at = queue.effects.len();
        queue.effects.put_u32_le(0);
        codec::write(effect, &mut (&mut queue.effects).writer()).expect("memory takes any write");
        let len = (queue.effects.len() - at - 4) as u32;
        queue.effects[at..at + 4].copy_from_slice(&len.to_le_bytes());
        queue.start + queue.effects.len() as u64
    }

    /// The offsets of the effects that are not known to be delivered.
    pub fn pending(&self, to: ShardId) -> std::ops::Range<u64> {
        self.queues
            .get(&to)
            .map_or(0..0, |queue| queue.start..queue.start + queue.effects.len() as u64)
    }

    /// Every shard that has ever had an effect.
    pub fn destinations(&self) -> impl Iterator<Item = ShardId> {
        self.queues.keys().copied()
    }

    /// Whole effects from `offset` on, until there are `enough` bytes. `offset` is pending.
    pub fn read(&self, to: ShardId, offset: u64, enough: usize) -> Bytes {
        let queue = &self.queues[&to];
        let all = &queue.effects[(offset - queue.start) as usize..];
        let mut rest = all;
        while all.len() - rest.len() < enough && next_effect(&mut rest).is_some() {}
        Bytes::copy_from_slice(&all[..all.len() - rest.len()])
    }

    pub fn trim(&mut self, to: ShardId, delivered: u64) {
        let Some(queue) = self.queues.get_mut(&to).filter(|queue| queue.start < delivered) else {
            return;
        };
        let known = queue.effects.len().min((delivered - queue.start) as usize);
        queue.effects.advance(known);
        queue.start += known as u64;
        if queue.effects.is_empty() {
            queue.effects = BytesMut::new();
        }
    }

    /// The part of a delivery that is new.
    pub fn unseen<'a>(&self, from: ShardId, offset: u64, effects: &'a [u8]) -> &'a [u8] {
        let seen = self.received(from).checked_sub(offset);
        seen.and_then(|seen| effects.get(seen as usize..)).unwrap_or_default()
    }

    pub fn received(&self, from: ShardId) -> u64 {
        self.received.get(&from).copied().unwrap_or_default()
    }

    pub fn note_received(&mut self, from: ShardId, bytes: usize) {
        *self.received.entry(from).or_default() += bytes as u64;
    }

    pub fn bytes(&self) -> usize {
        self.queues.values().map(|queue| queue.effects.len()).sum()
    }
}

/// Takes one encoded effect off the front of `effects`.
pub fn next_effect<'a>(effects: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = effects.try_get_u32_le().ok()?;
    effects.split_off(..len as usize)
}
