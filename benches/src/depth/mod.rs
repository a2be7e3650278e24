//! One node against the machine's limits, and on its worst days.

mod open_loop;
pub mod sender;

use std::fs;
use std::future::pending;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use roostdb_protocol::Slot;
use tokio::time::sleep;

use crate::load::{DEPTHS, Shape, Store, measure_for, perform_all};
use crate::options::{Options, selects};
use crate::process::Cores;
use crate::report::{Figure, Report, Speedup, Target, announce, rounded};
use crate::resp::{Reply, Requests};
use crate::stores::Roost;
use crate::timeline::on_roost::Command;
use crate::timeline::{Dataset, History, Source, Stream, on_roost, verify};
use open_loop::OpenLoop;
use sender::Sender;

/// How many large posts, and how many snapshots, are measured.
const REPEATS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The works to run [default: all]
    #[arg(long, value_delimiter = ',', value_name = "WORK,...")]
    only: Vec<Work>,
    /// The warm followers of the largest account
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    followers: u32,
    #[command(flatten)]
    source: Source,
}

/// In the order in which they run.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Work {
    /// Friend pages beside a server that only sends their bytes
    Floor,
    /// The latency of pages at half load while a snapshot is written
    Snapshot,
    /// A post to a million warm followers, and others' pages meanwhile
    Celebrity,
    /// 150,000 posts a second for ten seconds, on both cores
    Record,
}

struct Suite<'a> {
    options: &'a Options,
    dataset: &'a Dataset,
    report: &'a mut Report,
}

/// `command` for one follower of the largest account, whose last word is `last`.
struct ByFan(&'static str, u32, &'static str);

pub async fn run(options: &Options, args: &Args, report: &mut Report) -> Result<()> {
    let (dataset, wants) = (Dataset::new(&args.source)?, |works| selects(&args.only, works));
    report.note(dataset.describe());
    let mut suite = Suite { options, dataset: &dataset, report };
    if wants(&[Work::Floor, Work::Snapshot, Work::Celebrity]) {
        let cores = Cores::one_apart()?;
        let roost = suite.start_loaded(&cores).await?;
        if wants(&[Work::Floor]) {
            suite.floor(&roost, &cores).await?;
        }
        let pages = dataset.pages(Stream::Friends);
        let half =
            measure_for(&roost, Shape::depth(1), pages, options.seconds).await?.per_second / 2.0;
        suite.report.note(format!(
            "The node has one core for all its threads. Half load is {} friend pages a second in an \
             open loop, and a latency runs from when its page was due.",
            rounded(half)
        ));
        if wants(&[Work::Snapshot]) {
            suite.snapshots(&roost, half).await?;
        }
        if wants(&[Work::Celebrity]) {
            suite.celebrity(&roost, half, args.followers).await?;
        }
    }
    if wants(&[Work::Record]) {
        suite.record().await?;
    }
    Ok(())
}

impl Suite<'_> {
    async fn start_loaded(&self, cores: &Cores) -> Result<Roost> {
        let roost = Roost::node(&self.options.roostdb()?, cores, None).await?;
        on_roost::load_warm(&roost, &History::new(self.dataset)).await?;
        roost.settle().await?;
        Ok(roost)
    }

    async fn floor(&mut self, roost: &Roost, cores: &Cores) -> Result<()> {
        announce("a bare sender");
        let mut connection = roost.open().await?;
        let page = connection.call(&["STREAM.FRIENDS", &self.dataset.users[0].text]).await?;
        let sender = Sender::start(cores, str::from_utf8(page.rest())?).await?;
        for (depth, within) in DEPTHS.into_iter().zip([1.3, 2.0]) {
            let (shape, time) = (Shape::depth(depth), self.options.seconds);
            let pages = || self.dataset.pages(Stream::Friends);
            let ours = measure_for(roost, shape, pages(), time).await?;
            let least = measure_for(&sender, shape, pages(), time).await?;
            let target = Speedup::ByCpu(f64::ceil(100.0 / within) / 100.0);
            self.report.rate(
                format!("Friend page, depth {depth}"),
                ours,
                Some(least),
                Some(target),
            );
        }
        Ok(())
    }

    async fn snapshots(&mut self, roost: &Roost, rate: f64) -> Result<()> {
        announce("snapshots");
        let data = roost.servers()[0].directory().join("data");
        let is_writing = || -> Result<bool> {
            let names = fs::read_dir(&data)?.flatten().map(|entry| entry.file_name());
            let mut names = names.filter_map(|name| name.into_string().ok());
            Ok(names.any(|name| name.starts_with("shard-") && name.ends_with(".tmp")))
        };
        let written =
            || fs::metadata(data.join("shard-0.snapshot")).and_then(|it| it.modified()).ok();
        let (mut load, mut took) = (OpenLoop::connect(roost, rate, true).await?, Duration::ZERO);
        let (mut connection, ballast) = (roost.open().await?, "x".repeat(256 << 10));
        for _ in 0..REPEATS {
            roost.settle().await?;
            // A node takes a snapshot when its log has grown.
            let began = Instant::now();
            while !is_writing()? {
                ensure!(began.elapsed().as_secs() < 60, "a minute of writes brought no snapshot");
                connection.call(&["SET", "ballast", &ballast]).await?.ok()?;
            }
            let (before, start) = (written(), Instant::now());
            let ended = async {
                while written() == before && (is_writing()? || start.elapsed().as_secs() < 1) {
                    sleep(Duration::from_millis(2)).await;
                }
                Ok(())
            };
            load.run(self.dataset.pages(Stream::Friends), ended).await?;
            took += start.elapsed();
        }
        self.latency("p99 of pages during a snapshot", load.quantile_ms(0.99), Some(2.0));
        self.latency("p99.9 of the same", load.quantile_ms(0.999), Some(10.0));
        self.latency("The length of a snapshot", took.as_secs_f64() * 1e3 / REPEATS as f64, None);

        let mut load = OpenLoop::connect(roost, rate, true).await?;
        roost.settle().await?;
        let pages = self.dataset.pages(Stream::Friends);
        load.run(pages.take((rate * took.as_secs_f64()) as usize), pending()).await?;
        self.latency("p99 of pages with no snapshot", load.quantile_ms(0.99), None);
        Ok(())
    }

    async fn celebrity(&mut self, roost: &Roost, rate: f64, followers: u32) -> Result<()> {
        announce("a large post");
        let fans = |command, last| (0..followers).map(move |fan| ByFan(command, fan, last));
        perform_all(roost, Shape::BULK, fans("USER.FOLLOW", "star")).await?;
        perform_all(roost, Shape::BULK, fans("STREAM.FRIENDS", "IDS")).await?;
        roost.expect_warm(self.dataset.users.len() + followers as usize).await?;
        let (mut load, mut connection) =
            (OpenLoop::connect(roost, rate, true).await?, roost.open().await?);
        let mut times_ms: Vec<[f64; 2]> = Vec::new();
        for _ in 0..REPEATS {
            roost.settle().await?;
            let post = async {
                let start = Instant::now();
                let id = connection.call(&["TWEET.POST", "star", "news"]).await?.number()?;
                let mut page = connection.call(&["STREAM.FRIENDS", "fan0", "IDS"]).await?;
                ensure!(page.array()? > 0 && page.number()? == id, "a follower missed the post");
                let readable = start.elapsed();
                while connection.info().await?.number("fanout_lag")? > 0 {
                    sleep(Duration::from_millis(1)).await;
                }
                times_ms.push([readable, start.elapsed()].map(|time| time.as_secs_f64() * 1e3));
                Ok(())
            };
            load.run(self.dataset.pages(Stream::Friends), post).await?;
        }
        times_ms.sort_by(|a, b| a[1].total_cmp(&b[1]));
        let ([readable, listed], many) = (times_ms[REPEATS / 2], rounded(followers.into()));
        let name = format!("A post to {many} warm followers, until one has read it");
        self.latency(&name, readable, None);
        self.latency("The same, until it is in all their lists", listed, Some(30.0));
        self.latency("p99 of others' pages meanwhile", load.quantile_ms(0.99), Some(5.0));
        Ok(())
    }

    async fn record(&mut self) -> Result<()> {
        const RATE: f64 = 150_000.0;
        const POSTS: usize = 1_500_000;
        let roost = self.start_loaded(&Cores::two_shared()?).await?;
        announce("the record");
        let mut load = OpenLoop::connect(&roost, RATE, false).await?;
        let (before, start) = (roost.info_sum("tweets").await?, Instant::now());
        load.run(self.dataset.posts().take(POSTS), pending()).await?;
        roost.drain().await?;
        let took = start.elapsed().as_secs_f64();
        let lost = POSTS as f64 - (roost.info_sum("tweets").await? - before) as f64;
        verify::fan_out(&roost, self.dataset).await?;
        let name = "Ten seconds of 150,000 posts/s, until all are synced and fanned out";
        self.report.figure(Figure::new(name, took, " s").target(Target::Under(10.5)));
        self.report.figure(Figure::new("Posts lost", lost, "").target(Target::AtMost(0.0)));
        self.latency("p99 of their replies", load.quantile_ms(0.99), None);
        self.report.note("For the record, the node and the load share two cores.");
        Ok(())
    }

    fn latency(&mut self, name: &str, ms: f64, under: Option<f64>) {
        let figure = Figure::new(name, ms, " ms");
        self.report.figure(match under {
            Some(bound) => figure.target(Target::Under(bound)),
            None => figure,
        });
    }
}

impl Command for ByFan {
    fn slot(&self) -> Slot {
        Slot(0)
    }

    fn encode(&self, requests: &mut Requests) {
        let fan = format!("fan{}", self.1);
        requests.command(&[self.0, &fan, self.2].map(str::as_bytes));
    }

    fn check(&self, _: Reply<'_>) -> Result<()> {
        Ok(())
    }
}
