//! Calls between nodes, over the client port.
//!
//! A node dials each peer twice: once for small, urgent calls and once for bulk, so that no
//! heartbeat waits behind a snapshot. Calls share a connection and are answered in any order. This
//! module knows nothing of what they mean.

mod frame;
mod handshake;
mod joining;
mod link;
mod serve;
mod time;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use self::link::Link;
pub use self::{
    handshake::{DialError, Doorman, KNOCK},
    joining::{JoinError, Welcome, answer_knock, ask_to_join},
    link::{Connection, Reply},
    serve::{Handler, serve},
    time::AgreedTime,
};
use crate::{codec, layout::NodeId};

/// How often a link checks on its peer.
const TICK: Duration = Duration::from_millis(250);
/// A peer that says nothing for this many ticks is paused or cut off, and its calls fail.
const SILENT_TICKS: u32 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Urgent,
    Bulk,
}

/// The first thing in a call: which module answers it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Topic {
    Raft,
    Cluster,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum CallError {
    /// The peer has not seen the call.
    #[error("{0}")]
    NotSent(Arc<str>),
    /// The peer may have acted on the call.
    #[error("the connection to a peer was lost")]
    Lost,
}

pub struct Peers {
    pub doorman: Arc<Doorman>,
    links: Mutex<BTreeMap<NodeId, Arc<[Link; 2]>>>,
}

impl Peers {
    pub fn new(doorman: Arc<Doorman>) -> Self {
        Self { doorman, links: Mutex::default() }
    }

    fn links(&self, node: NodeId) -> Arc<[Link; 2]> {
        let link = |_| Link::new(self.doorman.clone(), node);
        self.links.lock().entry(node).or_insert_with(|| std::array::from_fn(link).into()).clone()
    }

    /// Calls that are started on one connection reach the peer in that order.
    pub async fn connect(&self, node: NodeId, lane: Lane) -> Result<Arc<Connection>, CallError> {
        self.links(node)[lane as usize].connect().await
    }

    /// Ends when the peer answers or falls silent.
    pub async fn call<A: DeserializeOwned>(
        &self,
        node: NodeId,
        lane: Lane,
        request: &(impl Serialize + Sync),
    ) -> Result<A, CallError> {
        self.connect(node, lane).await?.start(request)?.decode().await
    }
}

fn decode<A: DeserializeOwned>(answer: &Bytes) -> Result<A, CallError> {
    codec::decode(answer).map_err(|error| {
        tracing::warn!(%error, "a peer's answer makes no sense");
        CallError::Lost
    })
}
