//! Every command at a usual size and at ten times that, beside Redis's best equivalent.

mod senders;
mod table;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use roostdb_client::Client;

use crate::load::{Clients, Measurement, ROUNDS, Session, Shape, Store, perform_all};
use crate::options::Options;
use crate::process::Cores;
use crate::report::{Cell, Grid, Report, announce, rounded};
use crate::stores::{Peer, Redis, Roost};
use senders::{Call, Routed, Trips};
use table::{Row, Scale};

const SHAPE: Shape = Shape::depth(16);
const GROWTH: u64 = 10;
/// How many of a load's commands are spelled out at a time.
const LOAD_STEP: u64 = 50_000;

#[derive(clap::Args)]
pub struct Args {
    /// The nodes of the deployment. Redis runs only beside a lone one
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=9))]
    nodes: u16,
    /// The users of the usual size
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(300..=10_000))]
    users: u64,
    /// How often a cheap command is sent
    #[arg(long, default_value_t = 48_000, value_parser = clap::value_parser!(u64).range(600..))]
    operations: u64,
}

/// One row at one size.
struct Timed {
    resp: Measurement,
    client: Measurement,
    redis: Option<Measurement>,
}

pub async fn run(options: &Options, args: &Args, report: &mut Report) -> Result<()> {
    let Args { nodes, users, operations } = *args;
    ensure!(users.is_multiple_of(2), "--users must be even");
    ensure!(operations < users * users / 8, "--users {users} are too few for these --operations");
    let rows = table::rows()?;
    let usual = time_rows(options, nodes, &Scale::new(users, operations), &rows).await?;
    let large = time_rows(options, nodes, &Scale::new(users * GROWTH, operations), &rows).await?;

    let beside_redis = usual[0].redis.is_some();
    let columns: &[&str] = if beside_redis {
        &["µs", "Redis µs", "Ratio", "Client/s"]
    } else {
        &["µs", "Client/s"]
    };
    let heads = |size: &'static str| columns.iter().map(move |column| format!("{size}{column}"));
    let names = rows.iter().map(|row| row.name).filter(|name| !name.is_empty());
    let cells = usual
        .iter()
        .zip(&large)
        .map(|(usual, large)| [usual, large].map(|size| size.cells(beside_redis)).concat());
    report.grid(Grid {
        columns: heads("").chain(heads("10x: ")).collect(),
        rows: names.zip(cells).collect(),
    });
    report.note(format!(
        "Nodes: {nodes}, on one core; the load has another. S is {} users, then ten times that, who \
         have 20 tweets of 200 bytes and follow 50 others. Up to {} requests are in flight. µs is \
         server CPU for an operation sent as RESP, in the middle one of {ROUNDS} rounds. The client \
         sends the same words through `Client::command`, and decodes each reply.",
        rounded(users as f64),
        SHAPE.sessions * SHAPE.depth,
    ));
    Ok(())
}

async fn time_rows(
    options: &Options,
    nodes: u16,
    scale: &Scale,
    rows: &[Row],
) -> Result<Vec<Timed>> {
    let cores = Cores::one_apart()?;
    let roost = Roost::start(&options.roostdb()?, &cores, nodes.into(), None).await?;
    let routed = Routed(&roost, Client::connect(&roost.servers()[0].address.to_string()).await?);
    let mut redis: Option<Redis> = None;
    if nodes == 1 && !options.no_peer {
        redis.insert(Redis::start(options, Peer::Redis, &cores).await?).make_durable().await?;
    }
    let mut timed: Vec<Timed> = Vec::new();
    for row in rows {
        announce(if row.name.is_empty() { "loading" } else { row.name });
        let redis = redis.as_ref().filter(|_| !row.theirs.is_empty());
        let outcome = match row.name {
            "" => load(row, scale, &roost, redis).await,
            _ => time(row, scale, &routed, redis).await.map(|row| timed.push(row)),
        };
        outcome.context(row.ours)?;
    }
    Ok(timed)
}

async fn load(row: &Row, scale: &Scale, roost: &Roost, redis: Option<&Redis>) -> Result<()> {
    let times = scale.amount(row.times)?;
    for first in (0..times).step_by(LOAD_STEP as usize) {
        let step = first..times.min(first + LOAD_STEP);
        perform_all(roost, Shape::BULK, calls(row, scale, step.clone())?.iter()).await?;
        if let Some(redis) = redis {
            perform_all(redis, Shape::BULK, trips(row, scale, step)?.iter()).await?;
        }
    }
    roost.settle().await
}

/// RESP and the client each have operations of their own, so that every write changes something.
/// Redis does both lots, and so holds the same.
async fn time(row: &Row, scale: &Scale, ours: &Routed<'_>, redis: Option<&Redis>) -> Result<Timed> {
    let times = scale.amount(row.times)? / ROUNDS as u64 * ROUNDS as u64;
    let (first, second) = (0..times, times..2 * times);
    let resp = sample(ours.0, &calls(row, scale, first.clone())?).await?;
    let client = sample(ours, &calls(row, scale, second.clone())?).await?;
    let Some(redis) = redis else { return Ok(Timed { resp, client, redis: None }) };
    let theirs = sample(redis, &trips(row, scale, first)?).await?;
    perform_all(redis, SHAPE, trips(row, scale, second)?.iter()).await?;
    Ok(Timed { resp, client, redis: Some(theirs) })
}

async fn sample<'a, S, Op>(store: &S, ops: &'a [Op]) -> Result<Measurement>
where
    S: Store<Session: Session<&'a Op>>,
{
    let mut clients = Clients::connect(store, SHAPE).await?;
    clients.sample(ops.iter(), ops.len() / ROUNDS, Duration::MAX).await
}

fn calls(row: &Row, scale: &Scale, numbers: Range<u64>) -> Result<Vec<Call>> {
    let expected = scale.expected(row.reply)?;
    numbers.map(|n| Call::new(scale.commands(row.ours, n)?.swap_remove(0), expected)).collect()
}

fn trips(row: &Row, scale: &Scale, numbers: Range<u64>) -> Result<Vec<Trips>> {
    let (first, second) = row.theirs.split_once('>').unwrap_or((row.theirs, ""));
    numbers.map(|n| Ok(Trips(scale.commands(first, n)?, scale.commands(second, n)?))).collect()
}

impl Timed {
    fn cells(&self, beside_redis: bool) -> Vec<Option<Cell>> {
        let ours = self.resp.cpu_us_per_operation;
        let theirs = self.redis.as_ref().map(|redis| redis.cpu_us_per_operation);
        let mut cells = vec![Some(Cell::Number(ours))];
        if beside_redis {
            cells.extend([
                theirs.map(Cell::Number),
                theirs.map(|theirs| Cell::Ratio(theirs / ours)),
            ]);
        }
        cells.push(Some(Cell::Number(self.client.per_second)));
        cells
    }
}
