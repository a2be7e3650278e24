//! `import follows`.
//!
//! A roll lists the latest added first, so the order of sending is the order that users see. Edges
//! go in waves. A wave has one command for each follower, and starts when the last has ended, so
//! whom a user follows is always in order. A user's followers come from many shards at once, and
//! are in order only between waves, unless each gets a wave of its own: that is the exact order.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Context;
use compact_str::CompactString;
use foldhash::{HashMap, HashMapExt};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::HumanCount;

use super::{
    columns::{Field, Kind, missing},
    input::Input,
    numbers::Numbers,
    send::{self, Batches, Clients},
    sort::{self, Edge, Sorter},
};

/// Large, so that a user's scattered edges meet in one command.
const BATCH_EDGES: usize = 1 << 17;
/// A command of 1 MB at most, which holds up its shard for about a millisecond.
const COMMAND_TARGETS: usize = 4096;
/// A file this small gets the exact order unasked: at worst, that takes seconds.
const SMALL_FILE_EDGES: usize = 5000;

struct Follow {
    line: u64,
    user: CompactString,
    targets: Vec<CompactString>,
}

#[derive(Default)]
struct Batch {
    waves: Vec<Vec<Follow>>,
    edges: u64,
    self_follows: u64,
    deleted: u64,
}

pub async fn import(clients: &Clients, input: Input, exact_order: bool) -> anyhow::Result<String> {
    let (name, progress) = (input.name(), input.progress.clone());
    let mut batches = send::read_ahead(move |batches| read(&input, exact_order, batches));
    let (mut edges, mut self_follows, mut deleted, added) = (0, 0, 0, AtomicU64::new(0));
    while let Some(batch) = batches.try_next().await? {
        for wave in &batch.waves {
            let (name, added) = (&name, &added);
            send::concurrently(stream::iter(0..wave.len()).map(Ok), |place| async move {
                let Follow { line, user, targets } = &wave[place];
                let changed = send::settle(|| clients.next().follow(user, targets)).await;
                added.fetch_add(changed.with_context(|| format!("{name}: line {line}"))?, Relaxed);
                Ok(())
            })
            .await?;
        }
        edges += batch.edges;
        self_follows += batch.self_follows;
        deleted += batch.deleted;
        progress.set_message(format!("{} follows sent", HumanCount(edges)));
    }
    progress.finish_and_clear();
    let added = added.into_inner();
    let others = [
        (edges - added, "repeated or already there"),
        (self_follows, "of oneself left out"),
        (deleted, "deleted left out"),
    ];
    Ok(super::summary(added, "follow", &others))
}

fn read(input: &Input, exact_order: bool, batches: &Batches<Batch>) -> anyhow::Result<()> {
    let mut numbers = Numbers::new(input.source.exact_ids);
    let mut sorter = Sorter::new(sort::RUN_EDGES);
    let mut batcher = Batcher { batches, exact_order, edges: Vec::new(), is_first: true };
    let mut last = Batch::default();
    input.rows(Kind::Follows, |row| {
        let mut user =
            |field| numbers.user(row.get(field).ok_or_else(|| missing(field))?, row.line);
        let (follower, followee) = (user(Field::Follower)?.into(), user(Field::Followee)?.into());
        let time_ms =
            row.value(Field::Time).map(|cell| input.source.times.parse(cell)).transpose()?;
        let edge = Edge { time_ms: time_ms.unwrap_or(0), line: row.line, follower, followee };
        if row.is_deleted() {
            last.deleted += 1;
        } else if edge.follower == edge.followee {
            last.self_follows += 1;
        } else if time_ms.is_some() {
            sorter.push(edge).context("cannot sort in the temporary directory: see TMPDIR")?;
        } else {
            // An edge without a time counts as older than any with one, and so need not wait.
            batcher.push(edge, &numbers)?;
        }
        Ok(())
    })?;
    numbers.check().with_context(|| input.name())?;
    sorter.drain(|edge| batcher.push(edge, &numbers))?;
    batcher.exact_order |= batcher.is_first && batcher.edges.len() <= SMALL_FILE_EDGES;
    batcher.flush(last)
}

struct Batcher<'a> {
    batches: &'a Batches<Batch>,
    exact_order: bool,
    edges: Vec<Edge>,
    is_first: bool,
}

impl Batcher<'_> {
    fn push(&mut self, edge: Edge, numbers: &Numbers) -> anyhow::Result<()> {
        self.edges.push(edge);
        if self.edges.len() < BATCH_EDGES {
            return Ok(());
        }
        numbers.check()?;
        self.flush(Batch::default())
    }

    fn flush(&mut self, counts: Batch) -> anyhow::Result<()> {
        self.is_first = false;
        let waves = schedule(&self.edges, self.exact_order);
        let edges = self.edges.drain(..).len() as u64;
        self.batches.send(Batch { waves, edges, ..counts })
    }
}

/// Puts each edge in the earliest wave that keeps the order.
fn schedule(edges: &[Edge], exact_order: bool) -> Vec<Vec<Follow>> {
    let mut waves: Vec<Vec<Follow>> = Vec::new();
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
                let (line, user) = (edge.line, edge.follower.clone());
                waves[wave].push(Follow { line, user, targets: Vec::new() });
                *latest.insert((wave, waves[wave].len() - 1))
            }
        };
        waves[wave][place].targets.push(edge.followee.clone());
        if let Some(free_from) = free_from {
            *free_from = wave + 1;
        }
    }
    waves
}
