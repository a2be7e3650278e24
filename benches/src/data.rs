//! The jobs of the `roostdb` program, and a restart beside Redis's.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tempfile::TempDir;

use crate::failover::Replicated;
use crate::load::{Session, Store};
use crate::memory::MEGABYTE;
use crate::options::{Options, selects};
use crate::process::{Cores, Job, Server};
use crate::report::{Figure, Report, Target, announce, rounded};
use crate::stores::{Peer, Redis, Roost};
use crate::timeline::{
    Dataset, History, Op, Source, Stage, Stream, Tweet, on_redis, on_roost, verify,
};

const FOLLOWS_A_SECOND: f64 = 1e6;
const TWEETS_A_SECOND: f64 = 2e5;
/// Long enough without a write for a node to start a snapshot.
const LULL: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
pub struct Args {
    /// The works to run [default: all]
    #[arg(long, value_delimiter = ',', value_name = "WORK,...")]
    only: Vec<Work>,
    /// The nodes of the deployment. Only a lone one is restarted
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=9))]
    nodes: u16,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Work {
    /// `import follows` and `import tweets`, each into an empty node
    Import,
    /// `backup`, `restore`, `export`, `import all`, `cluster` and `cli`
    Copy,
    /// From `kill -9` to the first friend page
    Restart,
}

struct Suite<'a> {
    program: PathBuf,
    cores: Cores,
    nodes: usize,
    files: TempDir,
    history: &'a History<'a>,
    report: &'a mut Report,
}

pub async fn run(options: &Options, args: &Args, report: &mut Report) -> Result<()> {
    ensure!(
        args.nodes == 1 || !args.only.contains(&Work::Restart),
        "only a lone node is restarted"
    );
    let dataset = Dataset::new(&args.source)?;
    report.note(dataset.describe());
    report.note("The nodes and the command share two cores. A command's memory is its peak.");
    let (cores, files) = (Cores::two_shared()?, tempfile::tempdir()?);
    let history = &History::new(&dataset);
    let mut suite = Suite {
        program: options.roostdb()?,
        cores,
        nodes: args.nodes.into(),
        files,
        history,
        report,
    };
    if selects(&args.only, &[Work::Import]) {
        suite.imports().await?;
    }
    if selects(&args.only, &[Work::Copy]) {
        suite.copies().await?;
    }
    if selects(&args.only, &[Work::Restart]) && args.nodes == 1 {
        suite.restarts(options).await?;
    }
    Ok(())
}

impl Suite<'_> {
    async fn imports(&mut self) -> Result<()> {
        let Dataset { users, following, .. } = self.history.dataset;
        let edges = users.iter().zip(following).flat_map(|(user, targets)| {
            targets.iter().map(|&target| format!("{} {}", user.text, users[target as usize].text))
        });
        let mut edges: Vec<String> = edges.collect();
        self.import("follows sorted by follower", "follows", &edges, FOLLOWS_A_SECOND).await?;
        edges.shuffle(&mut SmallRng::seed_from_u64(1));
        self.import("shuffled follows", "follows", &edges, FOLLOWS_A_SECOND).await?;

        // In the order of time, as a dump has them: not grouped by author.
        let tweets = Stage::ALL.into_iter().flat_map(|stage| self.history.tweets_of(stage));
        let row = |(id, tweet): (u64, &Tweet)| {
            let (id, author) = (id.to_string(), &tweet.author.text);
            serde_json::json!({"id": id, "author": author, "text": tweet.text}).to_string()
        };
        let rows: Vec<String> = (1..).zip(tweets).map(row).collect();
        self.import("tweets in JSON Lines", "tweets", &rows, TWEETS_A_SECOND).await
    }

    async fn import(&mut self, name: &str, kind: &str, rows: &[String], least: f64) -> Result<()> {
        let mut file = BufWriter::new(File::create(self.files.path().join("rows"))?);
        rows.iter().try_for_each(|row| writeln!(file, "{row}"))?;
        file.into_inner()?.sync_all()?;
        let roost = self.start().await?;
        let job = self.command(Some(&roost), &["import", kind, "rows"]).await?;
        let imported = job.output.replace(',', "");
        ensure!(
            imported.starts_with(&format!("Imported {} ", rows.len())),
            "rows were lost: {}",
            job.output
        );
        let rate = Figure::new(format!("Import of {name}"), rows.len() as f64 / job.seconds, "/s");
        self.report.figure(rate.target(Target::AtLeast(least)));
        self.report_memory(&job);
        Ok(())
    }

    async fn copies(&mut self) -> Result<()> {
        let (full, empty) = (self.loaded().await?, self.start().await?);
        let commands: [(Option<&Roost>, &[&str]); 7] = [
            (Some(&full), &["backup", "copy"]),
            (None, &["restore", "copy", "--data", "restored"]),
            (Some(&full), &["export", "lines"]),
            (Some(&empty), &["import", "all", "lines"]),
            (Some(&full), &["cluster", "status"]),
            (Some(&full), &["cluster", "verify"]),
            (Some(&full), &["cli", "PING"]),
        ];
        for (roost, words) in commands {
            let job = self.command(roost, words).await?;
            self.report.figure(Figure::new(format!("`{}`", words.join(" ")), job.seconds, " s"));
            self.report_memory(&job);
        }
        let size = |name| megabytes(&self.files.path().join(name)).map(rounded);
        self.report.note(format!(
            "The backup has {} MB and the export {} MB.",
            size("copy")?,
            size("lines")?
        ));
        verify::pages(&empty, self.history).await
    }

    async fn restarts(&mut self, options: &Options) -> Result<()> {
        let mut roost = self.loaded().await?;
        let ours = self.restart(&mut roost, |roost| roost.server_mut(0)).await?;
        tokio::time::sleep(LULL).await;
        let rested = self.restart(&mut roost, |roost| roost.server_mut(0)).await?;
        drop(roost);
        let mut theirs: Option<f64> = None;
        if !options.no_peer {
            announce("loading Redis");
            let mut redis = Redis::start(options, Peer::Redis, &self.cores).await?;
            on_redis::load(&redis, self.history).await?;
            redis.open().await?.call(&["SAVE"]).await?.ok()?;
            theirs = Some(self.restart(&mut redis, Redis::server_mut).await?);
            self.report.note(
                "Redis restarts from a fresh, uncompressed snapshot with no log to replay. roostdb \
                 restarts from whatever snapshot and log the load left, and again after a lull. \
                 It has a search index to load as well. Both read from the page cache.",
            );
        }
        for (when, ours) in [("right after the load", ours), ("after a lull", rested)] {
            let figure = Figure::new(format!("Restart to first page, {when}"), ours, " s");
            self.report.figure(figure.beside(Peer::Redis.name(), theirs));
            if let Some(theirs) = theirs {
                let share = Figure::new("The same, as a share of Redis's", ours / theirs, "x");
                self.report.figure(share.target(Target::AtMost(0.5)));
            }
        }
        Ok(())
    }

    /// Gives the seconds from the start of the process to a full page.
    async fn restart<S>(&self, store: &mut S, server: fn(&mut S) -> &mut Server) -> Result<f64>
    where
        S: Store<Session: for<'a> Session<Op<'a>>>,
    {
        announce(&format!("restarting {}", store.name()));
        store.settle().await?;
        server(store).kill()?;
        // This returns once the old process has gone and the new one has begun.
        server(store).restart()?;
        let start = Instant::now();
        let page = [Op::page(&self.history.dataset.users[0], Stream::Friends)];
        store.servers()[0].eventually(async || store.connect().await?.perform(&page).await).await?;
        let seconds = start.elapsed().as_secs_f64();
        verify::pages(store, self.history).await?;
        Ok(seconds)
    }

    async fn start(&self) -> Result<Roost> {
        Roost::start(&self.program, &self.cores, self.nodes, None).await
    }

    async fn loaded(&self) -> Result<Roost> {
        announce("loading roostdb");
        let roost = self.start().await?;
        on_roost::load(&roost, self.history).await?;
        roost.settle().await?;
        Ok(roost)
    }

    async fn command(&self, roost: Option<&Roost>, words: &[&str]) -> Result<Job> {
        announce(&words.join(" "));
        let addr = roost.map(|roost| format!("--addr={}", roost.servers()[0].address));
        let words: Vec<&str> = words.iter().copied().chain(addr.as_deref()).collect();
        Job::run(&self.program, &self.cores, self.files.path(), &words).await
    }

    fn report_memory(&mut self, job: &Job) {
        self.report.figure(Figure::new("Its memory", job.peak_bytes as f64 / MEGABYTE, " MB"));
    }
}

fn megabytes(directory: &Path) -> Result<f64> {
    let sizes = fs::read_dir(directory)?.map(|entry| Ok(entry?.metadata()?.len()));
    Ok(sizes.sum::<Result<u64>>()? as f64 / MEGABYTE)
}
