//! Sends additions to rolls so that the rolls keep their order.
//!
//! A roll lists the latest added first, so the order of sending is the order that users see. Edges
//! go in waves. A wave has one command for each follower, and starts when the last has ended, so
//! whom a user follows is always in order. A user's followers come from many shards at once, and
//! are in order only between waves, unless each gets a wave of its own: that is the exact order.
//! Mutes, blocks and the likes of a tweet are edges too.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Context;
use compact_str::CompactString;
use foldhash::{HashMap, HashMapExt};
use futures_util::{StreamExt, stream};
use roostdb_client::Error;

use super::{send, sort::Edge};

/// A command of 1 MB at most, which holds up its shard for about a millisecond.
const COMMAND_TARGETS: usize = 4096;

/// Edges from one user, or from one tweet.
pub struct Command {
    line: u64,
    pub from: CompactString,
    pub targets: Vec<CompactString>,
}

#[derive(Default)]
pub struct Waves(Vec<Vec<Command>>);

impl Waves {
    /// Puts each edge in the earliest wave that keeps the order.
    pub fn schedule(edges: &[Edge], exact_order: bool) -> Self {
        let mut waves: Vec<Vec<Command>> = Vec::new();
        // A follower's latest command, as its wave and its place in that wave.
        let mut latest: HashMap<&str, Option<(usize, usize)>> = HashMap::new();
        // The first wave in which a followee may gain another follower.
        let mut free_from: HashMap<&str, usize> = HashMap::new();
        for edge in edges {
            let free_from = exact_order.then(|| free_from.entry(&edge.followee).or_default());
            let earliest = free_from.as_deref().copied().unwrap_or(0);
            let latest = latest.entry(&edge.follower).or_default();
            let (wave, place) = match *latest {
                Some((wave, place))
                    if wave >= earliest && waves[wave][place].targets.len() < COMMAND_TARGETS =>
                {
                    (wave, place)
                }
                _ => {
                    let wave = latest.map_or(0, |(wave, _)| wave + 1).max(earliest);
                    waves.resize_with(waves.len().max(wave + 1), Vec::new);
                    let (line, from) = (edge.line, edge.follower.clone());
                    waves[wave].push(Command { line, from, targets: Vec::new() });
                    *latest.insert((wave, waves[wave].len() - 1))
                }
            };
            waves[wave][place].targets.push(edge.followee.clone());
            if let Some(free_from) = free_from {
                *free_from = wave + 1;
            }
        }
        Self(waves)
    }

    /// Gives how many edges were new. `file` is for errors.
    pub async fn send(
        &self,
        file: &str,
        add: impl AsyncFn(&Command) -> Result<u64, Error>,
    ) -> anyhow::Result<u64> {
        let (added, add) = (&AtomicU64::new(0), &add);
        for wave in &self.0 {
            send::concurrently(stream::iter(wave).map(Ok), |command| async move {
                let changed = send::settle(|| add(command)).await;
                added.fetch_add(
                    changed.with_context(|| format!("{file}: line {}", command.line))?,
                    Relaxed,
                );
                Ok(())
            })
            .await?;
        }
        Ok(added.load(Relaxed))
    }
}
