//! `import follows`.

use anyhow::Context;
use futures_util::TryStreamExt;
use indicatif::HumanCount;

use super::{
    columns::{Field, Kind, missing},
    input::Input,
    numbers::Numbers,
    send::{self, Batches, Clients},
    sort::{self, Edge, Sorter},
    waves::{Command, Waves},
};

/// A file this small gets the exact order unasked: at worst, that takes seconds.
const SMALL_FILE_EDGES: usize = 5000;

/// How well the order of each user's followers is kept.
#[derive(Clone, Copy, clap::Args)]
pub struct Order {
    /// Keep the order of each user's followers too, however large the file. It costs a round
    /// trip for each follower of the most followed
    #[arg(long)]
    exact_order: bool,
    /// A user's follows within this many rows share a command, and followers within them have no
    /// set order. More is faster on a file that is not sorted by follower, and takes more memory
    #[arg(long, value_name = "ROWS", default_value_t = 1 << 17)]
    batch: usize,
}

#[derive(Default)]
struct Batch {
    waves: Waves,
    edges: u64,
    self_follows: u64,
    deleted: u64,
}

pub async fn import(clients: &Clients, input: Input, order: Order) -> anyhow::Result<String> {
    let (name, progress) = (input.name(), input.progress.clone());
    let mut batches = send::read_ahead(move |batches| read(&input, order, batches));
    let (mut edges, mut self_follows, mut deleted, mut added) = (0, 0, 0, 0);
    let follow =
        async |command: &Command| clients.next().follow(&command.from, &command.targets).await;
    while let Some(batch) = batches.try_next().await? {
        added += batch.waves.send(&name, follow).await?;
        edges += batch.edges;
        self_follows += batch.self_follows;
        deleted += batch.deleted;
        progress.set_message(format!("{} follows sent", HumanCount(edges)));
    }
    progress.finish_and_clear();
    let others = [
        (edges - added, "repeated or already there"),
        (self_follows, "of oneself left out"),
        (deleted, "deleted left out"),
    ];
    Ok(super::summary(added, "follow", &others))
}

fn read(input: &Input, order: Order, batches: &Batches<Batch>) -> anyhow::Result<()> {
    let mut numbers = Numbers::new(input.source.exact_ids);
    let mut sorter = Sorter::new(sort::RUN_EDGES);
    let mut batcher = Batcher { batches, order, edges: Vec::new(), is_first: true };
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
    batcher.order.exact_order |= batcher.is_first && batcher.edges.len() <= SMALL_FILE_EDGES;
    batcher.flush(last)
}

struct Batcher<'a> {
    batches: &'a Batches<Batch>,
    order: Order,
    edges: Vec<Edge>,
    is_first: bool,
}

impl Batcher<'_> {
    fn push(&mut self, edge: Edge, numbers: &Numbers) -> anyhow::Result<()> {
        self.edges.push(edge);
        if self.edges.len() < self.order.batch {
            return Ok(());
        }
        numbers.check()?;
        self.flush(Batch::default())
    }

    fn flush(&mut self, counts: Batch) -> anyhow::Result<()> {
        self.is_first = false;
        let waves = Waves::schedule(&self.edges, self.order.exact_order);
        let edges = self.edges.drain(..).len() as u64;
        self.batches.send(Batch { waves, edges, ..counts })
    }
}
