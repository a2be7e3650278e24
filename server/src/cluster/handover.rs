//! The giver's leader takes a slot move through its stages. Those are in the shard's state, so the
//! next leader goes on with it.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use crate::{
    env::offload,
    layout::{Layout, Move},
    raft::Replica,
    store::{
        custody::{Handover, Stage},
        op::Op,
        parcel::Piece,
    },
};

/// After each list of pieces, the move rests this many times as long as that took. So it takes
/// less of a busy deployment than of an idle one.
const REST: u32 = 2;
const RETRY: Duration = Duration::from_millis(50);

impl Cluster {
    pub(super) async fn give_slots(&self, replica: &Replica) {
        let own = |layout: &Layout| layout.moving.clone().filter(|what| what.from == replica.id());
        loop {
            let what = self.await_duty(replica, own).await;
            self.give(replica, &what).await;
            sleep(RETRY).await;
        }
    }

    /// Gives `None` once the replica no longer leads.
    async fn give(&self, replica: &Replica, what: &Move) -> Option<()> {
        let step =
            async |step| self.insist(replica, &Op::HandOver(what.clone().into(), step)).await;
        let work_through = async |as_step: fn(Vec<Piece>) -> Handover| {
            let view = replica.read().freeze();
            let lists = offload(&*self.env.disk, move || Ok(view.parting_pieces())).await.ok()?;
            for pieces in lists {
                let started = Instant::now();
                step(as_step(pieces)).await?;
                sleep((started.elapsed() * REST).min(RETRY)).await;
            }
            Some(())
        };
        let (mut progress, (from, to)) = (replica.watch_progress(), (what.from, what.to));
        while replica.leads() {
            match replica.inspect(|shard| shard.custody().stage(what)) {
                Stage::Unbegun => step(Handover::Begin).await?,
                Stage::Copying => {
                    tracing::info!(%from, %to, "copying slots");
                    work_through(Handover::Copy).await?;
                    step(Handover::Announce).await?;
                }
                Stage::Announced => _ = timeout(RETRY, progress.changed()).await,
                Stage::Sweeping => {
                    self.learn_tenure(what.epoch());
                    work_through(Handover::Sweep).await?;
                    step(Handover::End).await?;
                }
                Stage::Done => {
                    // Every shard has the release before another move can begin.
                    self.insist(replica, &Op::Settle(None)).await?;
                    let finish = |layout: &mut Layout| {
                        (layout.moving.as_ref() == Some(what)).then(|| layout.finish_move());
                        Ok(())
                    };
                    self.amend(finish).await.ok()?;
                    tracing::info!(%from, %to, "moved slots");
                    return Some(());
                }
            }
        }
        None
    }

    async fn insist(&self, replica: &Replica, op: &Op<'_>) -> Option<()> {
        while self.write_one(replica.id(), op).await.is_err() {
            sleep(RETRY).await;
            replica.leads().then_some(())?;
        }
        Some(())
    }
}
