//! What a node knows of where things are, at one moment. It is a cache: each read and write names
//! the tenure that it expects of a shard, and is made again with a newer map if that was wrong.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::Guard;
use roostdb_protocol::{Code, Error};
use tokio::{sync::watch, time::sleep};

use super::{Cluster, DEADLINE, Hosted};
use crate::{
    layout::{Epoch, Layout, Placement, ShardId},
    raft::Replica,
};

const MOVED: &str = "slots have just moved to another shard: nothing was done. Try again";

pub struct Map {
    pub layout: Arc<Layout>,
    /// The layout's, or the one after its move once a shard has shown that.
    pub placement: Placement,
    /// By shard.
    pub(super) hosted: Vec<Option<Arc<Hosted>>>,
    pub is_lone: bool,
    /// This node is the only voter of every shard, and leads them all.
    self_sufficient: AtomicBool,
}

impl Map {
    pub(super) fn new(layout: Arc<Layout>, seen: Epoch, hosted: Vec<Option<Arc<Hosted>>>) -> Self {
        let moved = layout.moving.as_ref().filter(|what| what.epoch() <= seen);
        let placement = moved.map_or(&layout.placement, |what| &what.after).clone();
        Self { is_lone: layout.is_lone(), self_sufficient: false.into(), layout, placement, hosted }
    }

    #[inline]
    pub(super) fn hosted(&self, shard: ShardId) -> Option<&Arc<Hosted>> {
        self.hosted.get(shard.index())?.as_ref()
    }

    /// This node's replica, unless it is still catching up.
    #[inline]
    pub fn replica(&self, shard: ShardId) -> Option<&Replica> {
        Some(&self.hosted(shard)?.replica).filter(|replica| replica.is_voter())
    }

    /// Those that are catching up too.
    pub fn replicas(&self) -> impl Iterator<Item = &Replica> {
        self.hosted.iter().flatten().map(|hosted| &hosted.replica)
    }

    pub fn hosts_all(&self) -> bool {
        self.hosted.iter().all(Option::is_some)
    }

    #[inline]
    pub(super) fn is_self_sufficient(&self) -> bool {
        if self.is_lone
            && !self.self_sufficient.load(Relaxed)
            && self.hosts_all()
            && self.replicas().all(Replica::leads)
        {
            self.self_sufficient.store(true, Relaxed);
        }
        self.self_sufficient.load(Relaxed)
    }
}

/// Paces the tries of one command whose slots have moved, by how long it has rested so far.
#[derive(Default)]
pub struct Chase(Option<Duration>);

impl Chase {
    /// Passes the error on, unless it is worth another try with a new map.
    pub async fn after(&mut self, error: Error) -> Result<(), Error> {
        if !is_moved(&error) {
            return Err(error);
        }
        // The first miss has most likely put the map right.
        let Some(waited) = &mut self.0 else {
            self.0 = Some(Duration::ZERO);
            return Ok(());
        };
        let rest = *waited / 4 + Duration::from_millis(1);
        *waited += rest;
        if *waited > DEADLINE / 2 {
            return Err(error);
        }
        sleep(rest).await;
        Ok(())
    }
}

pub fn is_moved(error: &Error) -> bool {
    error.code == Code::TryAgain && error.message == MOVED
}

impl Cluster {
    /// Loading it writes to no memory that threads share.
    #[inline]
    pub fn map(&self) -> Guard<Arc<Map>> {
        self.map.load()
    }

    pub fn layout(&self) -> Arc<Layout> {
        self.map().layout.clone()
    }

    /// It changes with every new map.
    pub fn watch_map(&self) -> watch::Receiver<Epoch> {
        self.seen_epoch.subscribe()
    }

    pub(super) fn publish(&self, layout: Arc<Layout>, hosted: Vec<Option<Arc<Hosted>>>) {
        self.seen_epoch.send_modify(|seen| self.map.store(Map::new(layout, *seen, hosted).into()));
    }

    /// Takes note of a tenure that a shard has shown.
    pub(super) fn learn_tenure(&self, tenure: Epoch) {
        self.seen_epoch.send_if_modified(|seen| {
            let is_news = tenure > *seen;
            if is_news {
                let map = self.map.load_full();
                *seen = tenure;
                self.map.store(Map::new(map.layout.clone(), tenure, map.hosted.clone()).into());
            }
            is_news
        });
        self.ask_around();
    }

    /// The error for a command that found a shard with this tenure, and expected another.
    #[cold]
    pub fn moved(&self, tenure: Epoch) -> Error {
        self.learn_tenure(tenure);
        Code::TryAgain.because(MOVED)
    }
}
