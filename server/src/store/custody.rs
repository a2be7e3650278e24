//! Which slots a shard owns, and how it hands some to another while both go on serving.
//!
//! Everything travels through the outboxes, so it happens once, in order, and through any failover.
//!
//! ```text
//! giver                          every other shard                taker
//! Begin, Copy… ── Parcel…, Shadow… ──────────────────────────────► keeps them out of sight
//! Announce ────── Switch ──────► routes to the taker, behind a Gate
//!           ◄──── Switched ─────
//! with all in ─── last Parcels, Released ──► opens Gates ────────► owns; puts a Gate before all it sends
//! Sweep…, End
//! ```
//!
//! The giver serves the slots until it releases them, and sends again whatever changes meanwhile.
//! A [`Signal::Gate`] keeps effects in order: those that take the new way wait for the giver's
//! release, which comes after all that took the old one. So no effect is ever forwarded, and a
//! delivery still means that its effect is done.

use std::collections::{BTreeMap, BTreeSet};

use roostdb_protocol::{Id, Slot};
use serde::{Deserialize, Serialize};

use super::{allocator::Taken, parcel::Piece};
use crate::layout::{Epoch, Move, Placement, ShardId};

/// What the giver's leader logs. Each does nothing out of its turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Handover {
    Begin,
    Copy(Vec<Piece>),
    /// Every piece that was there at the beginning has been copied.
    Announce,
    Sweep(Vec<Piece>),
    End,
}

/// What shards tell each other of a move.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal<'a> {
    Begun,
    /// A part of one or more pieces, as they are now.
    Parcel {
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
        is_last: bool,
    },
    /// An effect on a mirror, which is far less to send than a long roll.
    Shadow(#[serde(with = "serde_bytes")] &'a [u8]),
    /// The same for a like.
    Liker {
        id: Id,
        user: &'a str,
        adds: bool,
    },
    Switch(Move),
    Switched(Epoch),
    /// It goes to the taker by way of the giver, so that it is there before the slots are.
    Taken(Taken),
    Released(Epoch),
    /// Nothing after this is taken until the giver's release has been.
    Gate {
        giver: ShardId,
        epoch: Epoch,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Custody {
    /// Says which slots this shard owns. It lags `routes` while the shard waits to take some.
    pub(super) held: Placement,
    /// Says where effects go.
    pub(super) routes: Placement,
    /// The last move that each shard has switched to, or released, as far as it has told this one.
    pub(super) heard: BTreeMap<ShardId, Epoch>,
    /// The move that this shard has switched to, until its release arrives.
    pub(super) awaited: Option<Move>,
    pub(super) role: Role,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) enum Role {
    #[default]
    None,
    Giving {
        what: Move,
        /// Pieces that the taker has no copy of, or an old one.
        changed: BTreeSet<Piece>,
        is_announced: bool,
    },
    Sweeping(Epoch),
    /// With the parcel that is coming in.
    Taking(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// How far a giver has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Unbegun,
    Copying,
    Announced,
    Sweeping,
    Done,
}

impl Custody {
    pub fn new(placement: Placement) -> Self {
        let (held, routes) = (placement.clone(), placement);
        Self { held, routes, heard: BTreeMap::new(), awaited: None, role: Role::None }
    }

    pub fn stage(&self, what: &Move) -> Stage {
        match self.role {
            Role::Sweeping(epoch) if epoch == what.epoch() => Stage::Sweeping,
            _ if self.held.tenure(what.from) >= what.epoch() => Stage::Done,
            Role::Giving { is_announced: true, .. } => Stage::Announced,
            Role::Giving { .. } => Stage::Copying,
            _ => Stage::Unbegun,
        }
    }

    /// Whether the shard may hold data of slots that it does not own.
    #[inline]
    pub fn has_strays(&self) -> bool {
        matches!(self.role, Role::Sweeping(_) | Role::Taking(_))
    }

    /// Whether the shard has no part in a move.
    pub fn is_at_rest(&self) -> bool {
        matches!(self.role, Role::None) && self.awaited.is_none()
    }

    /// The taker, if the slot is being copied to one.
    #[inline]
    pub(super) fn taker(&self, slot: impl FnOnce() -> Slot) -> Option<ShardId> {
        let Role::Giving { what, .. } = &self.role else { return None };
        (what.after.of_slot(slot()) == what.to).then_some(what.to)
    }

    pub(super) fn has_heard(&self, from: ShardId, epoch: Epoch) -> bool {
        self.heard.get(&from).is_some_and(|&heard| heard >= epoch)
    }
}
