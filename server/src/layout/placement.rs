//! Which shard owns each slot.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use roostdb_protocol::{Id, Slot, slot::SLOT_COUNT};
use serde::{Deserialize, Serialize};

use super::{MAX_SHARDS, ShardId};

/// How many times slots have moved in the deployment's life.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// Ascending, and none next to another.
pub type Slots = Vec<RangeInclusive<u16>>;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Holding>", into = "Vec<Holding>")]
pub struct Placement {
    /// By shard.
    holdings: Arc<[Holding]>,
    owners: Arc<[ShardId]>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Holding {
    slots: Slots,
    /// The move that last gave it slots or took some.
    tenure: Epoch,
    /// The move that last took some.
    gave: Epoch,
}

/// Some slots on their way from one shard to another. A deployment has one move at a time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub from: ShardId,
    pub to: ShardId,
    pub after: Placement,
}

impl Move {
    pub fn epoch(&self) -> Epoch {
        self.after.tenure(self.from)
    }
}

impl TryFrom<Vec<Holding>> for Placement {
    type Error = String;

    fn try_from(holdings: Vec<Holding>) -> Result<Self, String> {
        let mut owners = vec![None; SLOT_COUNT.into()];
        for (shard, holding) in (0..MAX_SHARDS as u16).map(ShardId).zip(&holdings) {
            for slot in holding.slots.iter().cloned().flatten() {
                if owners.get_mut(usize::from(slot)).is_none_or(|it| it.replace(shard).is_some()) {
                    return Err(format!("slot {slot} has two owners, or is no slot"));
                }
            }
        }
        let owners = owners.into_iter().collect::<Option<_>>().ok_or("a slot has no owner")?;
        Ok(Self { holdings: holdings.into(), owners })
    }
}

impl From<Placement> for Vec<Holding> {
    fn from(placement: Placement) -> Self {
        placement.holdings.to_vec()
    }
}

impl fmt::Debug for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.holdings.fmt(f)
    }
}

impl Default for Placement {
    fn default() -> Self {
        Self::founding(vec![vec![0..=SLOT_COUNT - 1]]).expect("one shard has every slot")
    }
}

impl Placement {
    pub(super) fn founding(by_shard: Vec<Slots>) -> Result<Self, String> {
        let holdings = by_shard.into_iter().map(|slots| Holding { slots, ..Holding::default() });
        holdings.collect::<Vec<_>>().try_into()
    }

    pub fn shards(&self) -> usize {
        self.holdings.len()
    }

    pub fn epoch(&self) -> Epoch {
        self.holdings.iter().map(|holding| holding.tenure).max().unwrap_or_default()
    }

    /// Two placements give a shard the same slots if they give it the same tenure.
    #[inline]
    pub fn tenure(&self, shard: ShardId) -> Epoch {
        self.holdings.get(shard.index()).map_or_else(Epoch::default, |holding| holding.tenure)
    }

    pub fn has_given_since(&self, shard: ShardId, epoch: Epoch) -> bool {
        self.holdings.get(shard.index()).is_some_and(|holding| holding.gave > epoch)
    }

    pub fn slots(&self, shard: ShardId) -> &[RangeInclusive<u16>] {
        self.holdings.get(shard.index()).map_or(&[], |holding| &holding.slots)
    }

    pub fn slot_count(&self, shard: ShardId) -> usize {
        self.slots(shard).iter().map(|slots| slots.len()).sum()
    }

    #[inline]
    pub fn of_slot(&self, slot: Slot) -> ShardId {
        self.owners[usize::from(slot.0)]
    }

    #[inline]
    pub fn of_name(&self, name: impl AsRef<[u8]>) -> ShardId {
        if self.shards() == 1 { ShardId(0) } else { self.of_slot(Slot::of(name)) }
    }

    #[inline]
    pub fn of_id(&self, id: Id) -> ShardId {
        if self.shards() == 1 { ShardId(0) } else { self.of_slot(Slot::of_id(id)) }
    }

    /// The shard that allocates IDs with this worker number, if there is one.
    pub fn worker(&self, worker: u16) -> Option<ShardId> {
        (usize::from(worker) < self.shards()).then_some(ShardId(worker))
    }

    pub(super) fn with_empty_shard(&self) -> Self {
        let holdings = self.holdings.iter().cloned().chain([Holding::default()]).collect();
        Self { holdings, owners: self.owners.clone() }
    }

    /// The move of the last `count` slots that a shard has.
    pub fn moving(&self, from: ShardId, to: ShardId, count: usize) -> Move {
        let (mut owners, mut holdings) = (self.owners.to_vec(), self.holdings.to_vec());
        let given = owners.iter_mut().rev().filter(|owner| **owner == from);
        given.take(count).for_each(|owner| *owner = to);
        holdings.iter_mut().for_each(|holding| holding.slots.clear());
        let mut first = 0;
        for run in owners.chunk_by(|a, b| a == b) {
            holdings[run[0].index()].slots.push(first..=first + (run.len() - 1) as u16);
            first += run.len() as u16;
        }
        let epoch = Epoch(self.epoch().0 + 1);
        (holdings[from.index()].tenure, holdings[to.index()].tenure) = (epoch, epoch);
        holdings[from.index()].gave = epoch;
        Move { from, to, after: Self { holdings: holdings.into(), owners: owners.into() } }
    }
}
