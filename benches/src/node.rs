//! One durable node beside Redis or Valkey.

use std::iter::repeat;
use std::time::Duration;

use anyhow::Result;

use crate::load::{CONNECTIONS, DEPTHS, Shape, Store, measure_all, measure_for, perform_all};
use crate::memory;
use crate::options::{Options, selects};
use crate::process::Cores;
use crate::report::{Figure, Report, Speedup, Target, announce};
use crate::stores::{Peer, Redis, Roost};
use crate::timeline::on_roost::NextId;
use crate::timeline::{
    DEEP, Dataset, History, Op, PAGE, Source, Stream, on_redis, on_roost, verify,
};

#[derive(clap::Args)]
pub struct Args {
    /// The works to run [default: all]
    #[arg(long, value_delimiter = ',', value_name = "WORK,...")]
    only: Vec<Work>,
    /// The peer
    #[arg(long, default_value = "redis")]
    beside: Peer,
    /// Shards of the node [default: roostdb's own]
    #[arg(long)]
    shards: Option<u16>,
    #[command(flatten)]
    source: Source,
}

/// In the order in which they run.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Work {
    /// Each reader's first friend page
    ColdPage,
    /// Resident memory, and the bytes of a tweet and of an edge
    Memory,
    /// Friend pages of warm readers
    Page,
    /// User pages
    UserPage,
    /// Friend pages 500 tweets down
    DeepPage,
    /// Synced posts to warm followers
    Post,
    /// DeathStarBench's 60% friend pages, 30% user pages and 10% posts
    Mix,
    /// GET of 200 bytes
    Get,
    /// Synced SET of 200 bytes
    Set,
    /// ID.NEXT
    Ids,
}

struct Suite<'a> {
    roost: Roost,
    redis: Option<Redis>,
    only: &'a [Work],
    duration: Duration,
    report: &'a mut Report,
}

pub async fn run(options: &Options, args: &Args, report: &mut Report) -> Result<()> {
    use Work::*;

    let dataset = Dataset::new(&args.source)?;
    let cores = Cores::one_apart()?;
    let roost = Roost::node(&options.roostdb()?, &cores, args.shards).await?;
    report.note(dataset.describe());
    report.note(format!(
        "Each server has one core for all its threads and the load has another: {CONNECTIONS} \
         connections in a closed loop, timed for {:?}. Server CPU is counted until background work \
         (fan-out, search indexing, snapshots) has ended. A latency is that of the whole pipeline.",
        options.seconds
    ));
    let mut redis: Option<Redis> = None;
    if !options.no_peer {
        let started = redis.insert(Redis::start(options, args.beside, &cores).await?);
        report.note(started.describe().await?);
    }

    let mut suite = Suite { roost, redis, only: &args.only, duration: options.seconds, report };
    if suite.wants(&[ColdPage, Memory, Page, UserPage, DeepPage, Post, Mix]) {
        let history = History::new(&dataset);
        suite.load(&history).await?;
        suite.pages(&history).await?;
        suite.posts(&dataset).await?;
    } else if let Some(redis) = &suite.redis {
        redis.make_durable().await?;
    }
    suite.keys(&dataset).await?;
    suite.ids().await
}

impl Suite<'_> {
    fn wants(&self, works: &[Work]) -> bool {
        selects(self.only, works)
    }

    /// Leaves every reader warm.
    async fn load(&mut self, history: &History<'_>) -> Result<()> {
        let (dataset, shape) = (history.dataset, Shape::depth(16));
        let weighs = self.wants(&[Work::Memory]);
        let (mut our_growth, mut their_growth) = (None, None);
        announce("loading roostdb");
        if weighs {
            our_growth = Some(memory::load_roost(&self.roost, history).await?);
        } else {
            on_roost::load(&self.roost, history).await?;
        }
        announce("cold pages");
        let ours = measure_all(&self.roost, shape, dataset.first_pages()).await?;
        self.roost.expect_warm(dataset.users.len()).await?;

        let mut theirs = None;
        if let Some(redis) = &self.redis {
            announce(&format!("loading {}", redis.name()));
            if weighs {
                their_growth = Some(memory::load_redis(redis, history).await?);
            } else {
                on_redis::load(redis, history).await?;
            }
            theirs = Some(measure_all(redis, shape, dataset.first_pages()).await?);
        }
        if self.wants(&[Work::ColdPage]) {
            self.report.rate("Cold friend page, depth 16", ours, theirs, None);
        }
        if let Some(our_growth) = our_growth {
            let peer = self.redis.as_ref().zip(their_growth.as_ref());
            memory::report(self.report, history, (&self.roost, &our_growth), peer).await?;
        }

        verify::pages(&self.roost, history).await?;
        if let Some(redis) = &self.redis {
            verify::pages(redis, history).await?;
            self.report.note(format!(
                "Both stores showed the same IDs, authors and texts on the pages of up to {} users.",
                verify::SAMPLE
            ));
        }
        Ok(())
    }

    async fn pages(&mut self, history: &History<'_>) -> Result<()> {
        let dataset = history.dataset;
        if self.wants(&[Work::Page]) {
            let work = format!("Friend page of {PAGE}");
            self.compare(&work, dataset.pages(Stream::Friends), [Some(2.5), Some(4.0)]).await?;
        }
        if self.wants(&[Work::UserPage]) {
            self.compare("User page", dataset.pages(Stream::User), [None; 2]).await?;
        }
        if self.wants(&[Work::DeepPage]) {
            let work = format!("Friend page {DEEP} tweets down");
            match history.deep_pages() {
                Some(pages) => self.compare(&work, pages, [None; 2]).await?,
                None => self.report.note("No friend stream is long enough for a deep page."),
            }
        }
        Ok(())
    }

    async fn posts(&mut self, dataset: &Dataset) -> Result<()> {
        if self.wants(&[Work::Post]) {
            self.compare("Synced post, fan-out drained", dataset.posts(), [None, Some(15.0)])
                .await?;
        }
        if self.wants(&[Work::Mix]) {
            self.compare("DeathStarBench's mix", dataset.mix(), [None, Some(8.0)]).await?;
        }
        if self.wants(&[Work::Post, Work::Mix]) {
            verify::fan_out(&self.roost, dataset).await?;
            if let Some(redis) = &self.redis {
                verify::fan_out(redis, dataset).await?;
            }
        }
        Ok(())
    }

    async fn keys(&mut self, dataset: &Dataset) -> Result<()> {
        if self.wants(&[Work::Get, Work::Set]) {
            perform_all(&self.roost, Shape::BULK, dataset.first_sets()).await?;
            if let Some(redis) = &self.redis {
                perform_all(redis, Shape::BULK, dataset.first_sets()).await?;
            }
        }
        if self.wants(&[Work::Get]) {
            self.compare("`GET`", dataset.gets(), [Some(1.0); 2]).await?;
        }
        if self.wants(&[Work::Set]) {
            self.compare("Synced `SET`", dataset.sets(), [Some(1.0); 2]).await?;
        }
        Ok(())
    }

    async fn ids(&mut self) -> Result<()> {
        const BATCH: usize = 1000;
        if !self.wants(&[Work::Ids]) {
            return Ok(());
        }
        let measure = |op| measure_for(&self.roost, Shape::depth(1), repeat(op), self.duration);
        announce("ID.NEXT");
        let single = measure(NextId::Single).await?;
        let batches = measure(NextId::Batch(BATCH)).await?;
        let rate = Figure::new("IDs in batches", batches.per_second * BATCH as f64, "/s");
        self.report.figure(rate.target(Target::AtLeast(1e6)));
        let latency = Figure::new("p99 of a single ID", single.p99_ms, " ms");
        self.report.figure(latency.target(Target::Under(2.0)));
        self.report.rate("`ID.NEXT`, depth 1", single, None, None);
        self.report.rate(format!("`ID.NEXT COUNT {BATCH}`, depth 1"), batches, None, None);
        Ok(())
    }

    /// Measures both stores at each of [`DEPTHS`], against a ratio by CPU for each.
    async fn compare<'a>(
        &mut self,
        work: &str,
        ops: impl Iterator<Item = Op<'a>> + Clone,
        targets: [Option<f64>; DEPTHS.len()],
    ) -> Result<()> {
        for (depth, target) in DEPTHS.into_iter().zip(targets) {
            let (work, shape) = (format!("{work}, depth {depth}"), Shape::depth(depth));
            announce(&work);
            let ours = measure_for(&self.roost, shape, ops.clone(), self.duration).await?;
            let theirs = match &self.redis {
                Some(redis) => Some(measure_for(redis, shape, ops.clone(), self.duration).await?),
                None => None,
            };
            self.report.rate(work, ours, theirs, target.map(Speedup::ByCpu));
        }
        Ok(())
    }
}
