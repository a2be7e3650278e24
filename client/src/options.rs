//! What a caller may choose when connecting.

use std::{sync::Arc, time::Duration};

use roostdb_protocol::command::Consistency;

use crate::{Dialer, Tcp};

/// Change what you need: `Options { seed: Some(1), ..Options::default() }`.
// No `Debug`, so that the password cannot reach a log.
#[derive(Clone)]
pub struct Options {
    pub password: Option<String>,
    pub consistency: Consistency,
    pub read_from: ReadFrom,
    /// How long a call may take, with all its attempts.
    pub deadline: Duration,
    /// How many times a call may be sent again within its deadline.
    pub retries: u32,
    /// How long a node has to accept and greet a connection, or to give its map.
    pub connect_timeout: Duration,
    /// How long a connection may owe replies and send nothing before it counts as lost.
    pub silence: Duration,
    /// Makes jitter and retry keys repeatable, for simulations. Two clients with the same seed
    /// draw the same keys, and so take each other's posts for repeats.
    pub seed: Option<u64>,
    pub dialer: Arc<dyn Dialer>,
}

/// Which replica of a shard is asked to read. Either choice keeps the consistency asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ReadFrom {
    /// The leader while it answers. A strong read there takes one hop less.
    #[default]
    Leader,
    /// Each replica in turn.
    Replicas,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            password: None,
            consistency: Consistency::Strong,
            read_from: ReadFrom::Leader,
            deadline: Duration::from_secs(10),
            retries: 100,
            connect_timeout: Duration::from_secs(2),
            // A node gives up on a shard after 3 s and says so, which is better than guessing.
            silence: Duration::from_secs(5),
            seed: None,
            dialer: Arc::new(Tcp),
        }
    }
}
