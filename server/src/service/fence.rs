//! Keeps the IDs that callers choose apart from those that shards allocate.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use roostdb_protocol::{Code, Error, Id, IdKind, command::Consistency, limits::MAX_CLOCK_SKEW};

use super::Service;
use crate::{
    layout::{Epoch, Placement, ShardId},
    store::{
        allocator::could_be_posted,
        op::{Answer, Op},
        query::MayHaveGiven,
    },
};

/// For an allocating shard and a tweet's shard: every post below this ID has arrived, and no later
/// one will be below it. It holds for the slots that the second had in that epoch.
#[derive(Default)]
pub struct Fences(Mutex<BTreeMap<(ShardId, ShardId), (Epoch, Id)>>);

impl Service {
    pub(super) async fn check_put(
        &self,
        id: Id,
        kind: IdKind,
        placement: &Placement,
    ) -> Result<(), Error> {
        let dated_ms = kind.layout().map_or(id.parts(), |layout| layout.decode(id)).time_ms;
        let now_ms = self.cluster.now_ms();
        if dated_ms > now_ms + MAX_CLOCK_SKEW.as_millis() as u64 && !self.may_have_given(id).await?
        {
            return Err(Code::Err.because(format!(
                "ID {id} is dated {} s in the future, where it would top every stream and could \
                 meet a later post: use a past ID or one from ID.NEXT, or name its KIND",
                (dated_ms - now_ms) / 1000
            )));
        }
        self.fence(id, placement).await
    }

    /// An allocator runs ahead after its clock steps back. And Instagram's layout, read as
    /// Twitter's, is years ahead.
    async fn may_have_given(&self, id: Id) -> Result<bool, Error> {
        let view = self.cluster.view(Consistency::Strong);
        for kind in [IdKind::Twitter, IdKind::Instagram] {
            let worker =
                kind.layout().and_then(|layout| view.placement().worker(layout.decode(id).worker));
            if let Some(worker) = worker
                && view.ask(worker, MayHaveGiven { kind, id }).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes sure that a `PUT` or a `DEL` cannot meet a post with the same ID on its way.
    pub(super) async fn fence(&self, id: Id, placement: &Placement) -> Result<(), Error> {
        let (cluster, home, epoch) = (&self.cluster, placement.of_id(id), placement.epoch());
        let worker = placement.worker(id.parts().worker);
        let Some(worker) = worker.filter(|&worker| worker != home && could_be_posted(id)) else {
            return Ok(());
        };
        let is_known =
            || cluster.map().replica(home).is_some_and(|replica| replica.read().knows(id));
        if self
            .fences
            .0
            .lock()
            .get(&(worker, home))
            .is_some_and(|&(at, fenced)| at == epoch && id < fenced)
            || is_known()
        {
            return Ok(());
        }
        match cluster.write_one(worker, &Op::Fence(id)).await {
            // The worker had the ID down for another shard, so this says nothing of the others.
            Ok(Answer::Fenced(_, at)) if at != epoch => Ok(()),
            Ok(Answer::Fenced(fenced, _)) => {
                let mut fences = self.fences.0.lock();
                let known = fences.entry((worker, home)).or_default();
                *known = (epoch, fenced).max(*known);
                Ok(())
            }
            // A fence changes nothing that a client can see.
            _ => Err(Code::TryAgain.because(format!(
                "shard {worker}, which could have posted this ID, or shard {home} has no quorum: \
                 nothing was done. Try again"
            ))),
        }
    }
}
