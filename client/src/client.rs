//! The handle that callers hold.

use std::{
    fmt,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use parking_lot::Mutex;
use rand::{SeedableRng, rngs::StdRng};
use roostdb_protocol::{Code, command::Consistency};

use crate::{Options, ReadFrom, Result, node::Node, task::Task, topology::Topology};

/// A whole deployment, or one node of it. Clones are cheap and share their connections, which
/// close when the last clone is dropped.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    pub(crate) deadline: Duration,
    pub(crate) consistency: Consistency,
    pub(crate) read_from: ReadFrom,
    pub(crate) viewer: Option<Arc<str>>,
}

pub(crate) struct Shared {
    pub options: Arc<Options>,
    pub topology: Arc<Topology>,
    /// The only source of randomness.
    pub random: Mutex<StdRng>,
    /// Counts the reads that are spread over nodes.
    pub turn: AtomicUsize,
    _upkeep: Option<Task<()>>,
}

impl Client {
    /// Connects to the deployment that the node at `addr`, a `HOST:PORT`, belongs to.
    pub async fn connect(addr: &str) -> Result<Self> {
        Self::connect_with(&[addr], Options::default()).await
    }

    /// Learns the deployment from the first of `seeds` to answer. Fails if none does.
    pub async fn connect_with(seeds: &[impl AsRef<str>], options: Options) -> Result<Self> {
        if seeds.is_empty() {
            return Err(Code::Err.because("there are no seeds: give a node's HOST:PORT").into());
        }
        let options = Arc::new(options);
        let seeds = seeds.iter().map(|addr| Node::new(addr.as_ref(), &options)).collect();
        let topology = Arc::new(Topology::new(seeds, Arc::clone(&options)));
        topology.discover().await?;
        let upkeep = Task(tokio::spawn(Arc::clone(&topology).maintain()));
        Ok(Self::new(options, topology, Some(upkeep)))
    }

    /// Sends everything to the node at `addr`, which forwards what is not its own. It connects at
    /// the first call.
    pub fn for_node(addr: &str, options: Options) -> Self {
        let options = Arc::new(options);
        let topology = Topology::new(vec![Node::new(addr, &options)], Arc::clone(&options));
        Self::new(options, Arc::new(topology), None)
    }

    /// A clone whose calls have another deadline.
    #[must_use]
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// A clone whose reads have another consistency.
    #[must_use]
    pub fn with_consistency(&self, consistency: Consistency) -> Self {
        Self { consistency, ..self.clone() }
    }

    /// A clone whose reads go to other replicas.
    #[must_use]
    pub fn with_reads_from(&self, read_from: ReadFrom) -> Self {
        Self { read_from, ..self.clone() }
    }

    /// A clone whose reads of tweets, pages and rolls are `AS` this user: they heed the user's blocks
    /// and mutes, and set [`liked`](crate::Tweet::liked) and [`reposted`](crate::Tweet::reposted).
    #[must_use]
    pub fn with_viewer(&self, viewer: &str) -> Self {
        Self { viewer: Some(viewer.into()), ..self.clone() }
    }

    fn new(options: Arc<Options>, topology: Arc<Topology>, _upkeep: Option<Task<()>>) -> Self {
        let Options { deadline, consistency, read_from, seed, .. } = *options;
        let random = Mutex::new(seed.map_or_else(StdRng::from_os_rng, StdRng::seed_from_u64));
        let shared = Arc::new(Shared { options, topology, random, turn: 0.into(), _upkeep });
        Self { shared, deadline, consistency, read_from, viewer: None }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let map = self.shared.topology.map.read();
        let nodes: Vec<&str> = map.nodes.iter().map(|node| node.addr()).collect();
        f.debug_struct("Client").field("nodes", &nodes).finish_non_exhaustive()
    }
}
