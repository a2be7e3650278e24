//! How a layout is amended, and how every node comes to hear of it.

use std::{io, sync::Arc, time::Duration};

use roostdb_protocol::{Code, Error, command::Consistency};
use tokio::time::{Instant, sleep, timeout};

use super::{Chase, Cluster, DEADLINE, calls::Call};
use crate::{
    layout::{KEEPER, Layout, NodeId},
    peer::{Lane, Peers},
    store::{
        op::{Answer, Op},
        query::LayoutAfter,
    },
};

/// Whoever amends the layout tells every node. This catches what that missed.
const COMPARE_EVERY: Duration = Duration::from_secs(1);
const LEAST_GAP: Duration = Duration::from_millis(20);

impl Cluster {
    /// No layout that was committed before this call is later.
    pub async fn latest_layout(&self) -> Result<Arc<Layout>, Error> {
        let (doorman, mut chase) = (&self.peers.doorman, Chase::default());
        loop {
            let query = LayoutAfter { version: doorman.layout().version };
            match self.view(Consistency::Strong).ask(KEEPER, query).await {
                Ok(None) => return Ok(doorman.layout()),
                Ok(Some(layout)) => return self.adopt(layout).await,
                Err(error) => chase.after(error).await?,
            }
        }
    }

    async fn adopt(&self, layout: Layout) -> Result<Arc<Layout>, Error> {
        let adopted = self.peers.doorman.adopt(layout).await;
        adopted
            .map_err(|error| Code::Unknown.because(format!("cannot save the layout: {error}")))?;
        Ok(self.peers.doorman.layout())
    }

    /// Makes a change to the latest layout, again if another got in first. Gives one that has it.
    pub(super) async fn amend(
        &self,
        change: impl Fn(&mut Layout) -> Result<(), String>,
    ) -> Result<Arc<Layout>, Error> {
        let deadline = Instant::now() + DEADLINE;
        while Instant::now() < deadline {
            let old = self.latest_layout().await?;
            let unchanged = Layout { version: old.version + 1, ..(*old).clone() };
            let mut new = unchanged.clone();
            change(&mut new).map_err(|cause| Code::Err.because(cause))?;
            if new == unchanged {
                return Ok(old);
            }
            self.peers.doorman.vouch(&mut new).await;
            if self.write_one(KEEPER, &Op::Amend(new.clone().into())).await? == Answer::Integer(1) {
                for node in old.node_ids().filter(|&node| node != self.me) {
                    tokio::spawn(tell(self.peers.clone(), node, new.clone()));
                }
                return self.adopt(new).await;
            }
        }
        Err(Code::TryAgain.because("the layout keeps changing: nothing was done. Try again"))
    }

    /// Something suggests that there is a later layout.
    pub(super) fn ask_around(&self) {
        self.doubt.notify_one();
    }

    pub(super) async fn follow_layouts(self: Arc<Self>) -> io::Result<()> {
        for turn in self.me.index().. {
            let doubts = timeout(COMPARE_EVERY, self.doubt.notified()).await.is_ok();
            let layout = self.peers.doorman.layout();
            let query = LayoutAfter { version: layout.version };
            let kept = self.map().replica(KEEPER).and_then(|keeper| query.run(&keeper.read()));
            if let Some(later) = kept {
                _ = self.adopt(later).await;
            }
            let peers: Vec<NodeId> = layout.node_ids().filter(|&node| node != self.me).collect();
            let next = turn.checked_rem(peers.len()).map(|nth| peers[nth]);
            let keeper = self.leader(KEEPER).filter(|&keeper| doubts && keeper != self.me);
            for peer in next.into_iter().chain(keeper) {
                tokio::spawn(self.clone().compare_layouts(peer));
            }
            sleep(LEAST_GAP).await;
        }
        Ok(())
    }

    async fn compare_layouts(self: Arc<Self>, peer: NodeId) {
        let own = self.peers.doorman.layout();
        match self.call(peer, Lane::Urgent, Call::CompareLayouts(own.version)).await {
            Ok(Compared::Later(layout)) => _ = self.adopt(*layout).await,
            Ok(Compared::Earlier) => tell(self.peers.clone(), peer, (*own).clone()).await,
            Ok(Compared::Same) | Err(_) => {}
        }
    }

    pub(super) fn compare_here(&self, version: u64) -> Compared {
        let own = self.peers.doorman.layout();
        match own.version.cmp(&version) {
            std::cmp::Ordering::Less => Compared::Earlier,
            std::cmp::Ordering::Equal => Compared::Same,
            std::cmp::Ordering::Greater => Compared::Later((*own).clone().into()),
        }
    }

    /// Ends once the deployment has no more use for this node.
    pub async fn await_removal(&self) {
        let mut maps = self.watch_map();
        while !self.layout().is_gone(self.me) {
            _ = maps.changed().await;
        }
    }
}

/// A peer's layout, beside the caller's.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum Compared {
    Earlier,
    Same,
    Later(Box<Layout>),
}

async fn tell(peers: Arc<Peers>, node: NodeId, layout: Layout) {
    _ = peers.call::<()>(node, Lane::Urgent, &Call::Adopt(layout.into()).on_wire()).await;
}
