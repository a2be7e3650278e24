//! One node, and the few connections to it.
//!
//! A node runs a connection's requests in order, so a read behind a write would wait for a disk
//! sync, and each switch between the two would cost another. Each kind of work has its own lane,
//! and a call that blocks has a connection to itself.

use std::{
    iter,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use roostdb_protocol::{
    command::{Consistency, table},
    resp::Request,
};
use tokio::time::{self, Instant};

use crate::{
    Error, Options, Reply, Result, ShardInfo,
    connection::{Connection, Endpoint},
};

/// How many connections are kept, at each consistency, for the next calls that block.
const SPARES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Writes,
    StrongReads,
    StaleReads,
    /// Asks for the map, which must not wait behind a shard that has no leader.
    Probes,
}

pub struct Node {
    endpoint: Arc<Endpoint>,
    lanes: [Mutex<Option<Arc<Connection>>>; 4],
    /// By consistency.
    spares: [Mutex<Vec<Private>>; 2],
}

/// A connection that no other call shares. Dropping it, as cancelling its call does, closes it.
struct Private(Arc<Connection>);

impl Drop for Private {
    fn drop(&mut self) {
        self.0.close(Error::TimedOut);
    }
}

impl Node {
    pub fn new(addr: &str, options: &Arc<Options>) -> Arc<Self> {
        let (addr, options) = (addr.to_owned(), Arc::clone(options));
        let endpoint = Arc::new(Endpoint { addr, options, down: false.into() });
        Arc::new(Self { endpoint, lanes: Default::default(), spares: Default::default() })
    }

    pub fn addr(&self) -> &str {
        &self.endpoint.addr
    }

    pub fn is_down(&self) -> bool {
        self.endpoint.down.load(Ordering::Relaxed)
    }

    /// Whether it has owed a reply on some lane for so long.
    pub fn is_quiet(&self, limit: Duration) -> bool {
        let quiet = |connection: &Arc<Connection>| connection.quiet_for() >= limit;
        self.lanes.iter().any(|lane| lane.lock().as_ref().is_some_and(quiet))
    }

    pub fn connection(&self, lane: Lane) -> Arc<Connection> {
        let mut current = self.lanes[lane as usize].lock();
        current.take_if(|connection| connection.is_closed());
        Arc::clone(current.get_or_insert_with(|| {
            let stale = lane == Lane::StaleReads;
            let consistency = if stale { Consistency::Stale } else { Consistency::Strong };
            Connection::open(Arc::clone(&self.endpoint), consistency)
        }))
    }

    /// Sends a read that the node may hold until `until`. Its silence counts only from then.
    pub async fn block(
        &self,
        request: &Request,
        consistency: Consistency,
        until: Instant,
    ) -> Result<Reply> {
        let spares = &self.spares[consistency as usize];
        let spare = iter::from_fn(|| spares.lock().pop()).find(|spare| !spare.0.is_closed());
        let connection = spare
            .unwrap_or_else(|| Private(Connection::open(Arc::clone(&self.endpoint), consistency)));
        let (mut request, left) =
            (request.clone(), until.saturating_duration_since(Instant::now()));
        request.word("BLOCK").number(left.as_micros().div_ceil(1000) as u64);
        let pending = connection.0.send(&request).await?;
        connection.0.excuse(Instant::now() + left);
        let reply = pending.reply().await.map_err(|lost| lost.error)?;
        let mut spares = spares.lock();
        if spares.len() < SPARES {
            spares.push(connection);
        }
        Reply::new(reply)
    }

    /// Asks for the node's map, which also tells whether it is alive.
    pub async fn probe(&self) -> Result<Vec<ShardInfo>> {
        let connection = self.connection(Lane::Probes);
        let pending = connection.send(&Request::new([table::CLUSTER.name, "MAP"])).await?;
        let limit = self.endpoint.options.connect_timeout;
        let answer = time::timeout(limit, pending.reply()).await;
        self.endpoint.down.store(!matches!(answer, Ok(Ok(_))), Ordering::Relaxed);
        let Ok(answer) = answer else {
            let error = self.endpoint.unreachable(format!("no map within {limit:?}"));
            connection.close(error.clone());
            return Err(error);
        };
        Reply::new(answer.map_err(|lost| lost.error)?)?.decode()
    }

    /// Gives up on the calls that wait in these lanes, so that they can go elsewhere.
    pub fn abandon(&self, lanes: &[Lane]) {
        for &lane in lanes {
            if let Some(connection) = self.lanes[lane as usize].lock().take() {
                connection.close(self.endpoint.unreachable("it has stopped answering"));
            }
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.abandon(&[Lane::Writes, Lane::StrongReads, Lane::StaleReads, Lane::Probes]);
    }
}
