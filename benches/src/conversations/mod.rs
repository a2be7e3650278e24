//! Replies, reposts, likes, erasure and the live feed, on one durable node.

mod hot;
mod live;
mod pages;

use anyhow::Result;
use roostdb_protocol::Slot;

use crate::options::{Options, selects};
use crate::process::Cores;
use crate::report::Report;
use crate::resp::{Reply, Requests};
use crate::stores::Roost;
use crate::timeline::on_roost::Command;
use crate::timeline::{Dataset, Source};

#[derive(clap::Args)]
pub struct Args {
    /// The works to run [default: all]
    #[arg(long, value_delimiter = ',', value_name = "WORK,...")]
    only: Vec<Work>,
    /// Shards of the node [default: roostdb's own]
    #[arg(long)]
    shards: Option<u16>,
    /// Readers blocked in STREAM.POLL; each takes a file descriptor here and one in the server
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(100..))]
    readers: u32,
    /// Likes on the tweet that is deleted, and tweets of the user who is erased
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    heap: u32,
    #[command(flatten)]
    source: Source,
}

/// In the order in which they run, each on a node of its own.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Work {
    /// Friend pages with replies, reposts and mutes, beside plain ones
    MixedPage,
    /// The time from a post to its followers' blocked polls
    Live,
    /// Synced likes on one tweet, beside Redis's SADD
    Like,
    /// Other commands' waits beside a heap of likes, and an erasure
    Stall,
}

struct Suite<'a> {
    options: &'a Options,
    args: &'a Args,
    cores: Cores,
    report: &'a mut Report,
}

pub async fn run(options: &Options, args: &Args, report: &mut Report) -> Result<()> {
    report.note("Each server has one core for all its threads, and the load has another.");
    let mut suite = Suite { options, args, cores: Cores::one_apart()?, report };
    let wants = |work: Work| selects(&args.only, &[work]);
    if wants(Work::MixedPage) {
        suite.mixed_pages(&Dataset::new(&args.source)?).await?;
    }
    if wants(Work::Live) {
        suite.live_feed().await?;
    }
    if wants(Work::Like) {
        suite.hot_likes().await?;
    }
    if wants(Work::Stall) {
        suite.stalls().await?;
    }
    Ok(())
}

impl Suite<'_> {
    async fn node(&self) -> Result<Roost> {
        Roost::node(&self.options.roostdb()?, &self.cores, self.args.shards).await
    }
}

/// A command for a lone node, whose words have no spaces, and the number that it must give.
struct Counted(String, u64);

impl Command for Counted {
    fn slot(&self) -> Slot {
        Slot(0)
    }

    fn encode(&self, requests: &mut Requests) {
        requests.command(&self.0.split(' ').map(str::as_bytes).collect::<Vec<&[u8]>>());
    }

    fn check(&self, mut reply: Reply<'_>) -> Result<()> {
        let number = reply.number()?;
        anyhow::ensure!(number == self.1, "{} gave {number}, not {}", self.0, self.1);
        Ok(())
    }
}
