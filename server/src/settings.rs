//! What an operator may set on a node, and the thresholds that tests shrink.

use std::{fmt, time::Duration};

use crate::{
    layout::Layout,
    store::{SEGMENT_BYTES, Setup},
};

#[derive(Clone)]
pub struct Settings {
    /// The length of a user's two capped lists.
    pub stream_cap: u32,
    pub max_following: u32,
    /// Near this many bytes of data, old tweets leave RAM. Past it, writes that add more get `OOM`.
    pub max_memory: usize,
    pub max_clients: usize,
    /// The most friend lists that a node keeps. The least recently read go first.
    pub warm_readers: usize,
    pub password: Option<String>,
    pub peer_secret: Option<String>,
    /// Other machines can reach the node.
    pub is_exposed: bool,
    /// Where peers reach a lone node, once it has any.
    pub advertise: Option<String>,
    /// A shard's replicas are kept in different zones, as far as there are any.
    pub zone: Option<String>,
    /// A dead leader is replaced after nine to twelve of these.
    pub heartbeat: Duration,
    pub thresholds: Thresholds,
}

#[derive(Debug, Clone)]
pub struct Thresholds {
    pub segment_bytes: usize,
    pub log_file_bytes: usize,
    pub log_cache_bytes: usize,
    /// No snapshot is taken until the log has this many files.
    pub log_files: u32,
    pub feed_events: usize,
    /// A fan-out to more warm readers than this is spread in the background.
    pub wide_readers: usize,
    /// Past this, a shard refuses the writes that would add to its outbox.
    pub outbox_bytes: usize,
    /// Past this, old tweets leave RAM whatever the memory limit.
    pub resident_bytes: usize,
    /// How often deleted text is taken out of memory and off the disk.
    pub scrub_every: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            stream_cap: 1000,
            max_following: 100_000,
            max_memory: usize::MAX,
            max_clients: 16_384,
            warm_readers: 10_000_000,
            password: None,
            peer_secret: None,
            is_exposed: false,
            advertise: None,
            zone: None,
            heartbeat: Duration::from_millis(50),
            thresholds: Thresholds::USUAL,
        }
    }
}

/// Shows no field, so that no secret can reach a log.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").finish_non_exhaustive()
    }
}

impl Settings {
    /// What a peer must know. A peer may do anything, so beyond loopback no client may pass for one.
    pub fn peer_key(&self) -> Option<String> {
        let Self { peer_secret, password, .. } = self.clone();
        match self.is_exposed {
            true => peer_secret.filter(|secret| Some(secret) != password.as_ref()),
            false => Some(peer_secret.or(password).unwrap_or_default()),
        }
    }

    pub fn setup(&self, founding: &Layout, layout: &Layout) -> Setup {
        let hosted = layout.node_ids().map(|node| layout.hosted_by(node).count()).max();
        Setup {
            resident_bytes: (self.max_memory / 3).min(self.thresholds.resident_bytes)
                / hosted.unwrap_or(1).max(1),
            placement: founding.placement.clone(),
            stream_cap: self.stream_cap,
            segment_bytes: self.thresholds.segment_bytes,
            feed_events: self.thresholds.feed_events,
        }
    }
}

impl Thresholds {
    pub const USUAL: Self = Self {
        segment_bytes: SEGMENT_BYTES,
        log_file_bytes: 16 << 20,
        log_cache_bytes: 2 << 20,
        log_files: 6,
        // About a second of the record peak, were it all on one shard.
        feed_events: 1 << 17,
        // About 200 µs of pushes.
        wide_readers: 1 << 14,
        // About a minute of an ordinary day at Twitter's size.
        outbox_bytes: 64 << 20,
        resident_bytes: usize::MAX,
        scrub_every: Duration::from_secs(5 * 60),
    };

    /// Makes snapshots, purges and gaps in the feed happen all the time.
    pub const TINY: Self = Self {
        segment_bytes: 2048,
        log_file_bytes: 4096,
        log_cache_bytes: 512,
        log_files: 4,
        feed_events: 16,
        wide_readers: 1,
        outbox_bytes: 16 * 1024,
        resident_bytes: 4096,
        scrub_every: Duration::from_secs(2),
    };
}
