//! Runs a replica for each seat that the layout gives this node, and for no other.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::sleep};

use super::{Cluster, Hosted};
use crate::{
    layout::{Layout, NodeId, ShardId},
    raft::{Host, Replica, vacate},
    store::search::MERGE_LEVELS,
};

/// A replica outlives its seat by this long, so that what it has begun is answered.
const GRACE: Duration = Duration::from_millis(200);

/// Makes the data directory and `hosted` fit the layout. What does not fit is not running.
pub(super) async fn take_seats(
    me: NodeId,
    layout: &Layout,
    host: &Host,
    hosted: &mut Vec<Option<Arc<Hosted>>>,
) -> io::Result<()> {
    hosted.resize(layout.shards.len(), None);
    for (shard, hosted) in layout.shard_ids().zip(hosted).filter(|(_, hosted)| hosted.is_none()) {
        let seat = layout.seat(shard, me);
        vacate(shard, seat, host).await?;
        if let Some(seat) = seat {
            let replica = Replica::open(shard, seat, host).await?;
            let (proposer, mover) = Default::default();
            *hosted = Some(Hosted { replica, proposer, mover }.into());
        }
    }
    Ok(())
}

impl Cluster {
    pub(super) async fn keep_seats(self: Arc<Self>, host: Host) -> io::Result<()> {
        let mut layouts = self.peers.doorman.watch_layout();
        let (mut tasks, mut running) = (JoinSet::new(), BTreeMap::<ShardId, _>::new());
        loop {
            let map = self.map.load_full();
            for hosted in map.hosted.iter().flatten() {
                let run = || tasks.spawn(self.clone().run_replica(hosted.clone()));
                running.entry(hosted.replica.id()).or_insert_with(run);
            }
            let layout = tokio::select! {
                biased;
                Some(ended) = tasks.join_next() => match ended {
                    Err(error) if error.is_cancelled() => continue,
                    ended => return ended?,
                },
                later = layouts.wait_for(|it| it.version > map.layout.version) => {
                    later.map_err(io::Error::other)?.clone()
                }
            };
            let mut hosted = map.hosted.clone();
            drop(map);
            let is_lost = |it: &mut Arc<Hosted>| {
                layout.seat(it.replica.id(), self.me) != Some(it.replica.seat())
            };
            let lost: Vec<_> = hosted.iter_mut().filter_map(|it| it.take_if(is_lost)).collect();
            hosted.resize(layout.shards.len(), None);
            self.publish(layout.clone(), hosted.clone());
            if !lost.is_empty() {
                sleep(GRACE).await;
            }
            for lost in lost {
                let shard = lost.replica.id();
                running.remove(&shard).inspect(|task| task.abort());
                lost.replica.retire().await;
                self.learn_leader(shard, None);
                tracing::info!(%shard, "gave up a replica");
                self.env.disk.spawn(Box::new(move || drop(lost)));
            }
            let setup = self.settings.setup(&self.peers.doorman.founding, &layout);
            take_seats(self.me, &layout, &Host { setup, ..host.clone() }, &mut hosted).await?;
            self.publish(layout, hosted);
        }
    }

    /// Ends only with an error that must stop the node.
    async fn run_replica(self: Arc<Self>, hosted: Arc<Hosted>) -> io::Result<()> {
        let mut tasks = JoinSet::new();
        tasks.spawn(self.clone().run_proposer(hosted.clone()));
        tasks.spawn(self.clone().run_mover(hosted.clone()));
        // Each level has its own task, so that small runs do not pile up behind large ones.
        for (level, hosted) in MERGE_LEVELS.map(|level| (level, hosted.clone())) {
            tasks.spawn(async move { hosted.replica.keep_merging(level).await });
        }
        let replica = &hosted.replica;
        let others = async {
            tokio::join!(
                biased;
                self.follow_votes(replica),
                self.found_shard(replica),
                self.keep_members(replica),
                self.give_slots(replica),
                self.take_steps(replica),
            )
        };
        tokio::select! {
            biased;
            failure = replica.failure() => Err(failure),
            Some(ended) = tasks.join_next() => ended?,
            _ = others => Err(io::Error::other("a replica's tasks have ended")),
        }
    }

    /// Waits until this replica leads and the layout has something for it to do.
    pub(super) async fn await_duty<T>(
        &self,
        replica: &Replica,
        duty: impl Fn(&Layout) -> Option<T>,
    ) -> T {
        let mut maps = self.watch_map();
        loop {
            let found = duty(&self.layout());
            match found {
                Some(duty) if replica.leads() => return duty,
                Some(_) => sleep(self.settings.heartbeat).await,
                None => _ = maps.changed().await,
            }
        }
    }
}
