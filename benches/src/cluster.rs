//! Three nodes beside etcd and Redis. Each work has fresh servers, and a peer starts only when
//! roostdb has ended, so that heartbeats of one never take time from the other.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::failover::{PROBE_INTERVAL, outages};
use crate::load::{DEPTHS, Measurement, Session, Shape, Store, measure_for};
use crate::options::{Options, parse_seconds, selects};
use crate::process::{Cores, Server};
use crate::report::{Figure, Report, Speedup, Target, announce};
use crate::stores::{Etcd, Peer, Redis, Roost};
use crate::timeline::{Dataset, History, Op, Source, Stream, on_redis, on_roost, verify};

#[derive(clap::Args)]
pub struct Args {
    /// The works to run [default: all]
    #[arg(long, value_delimiter = ',', value_name = "WORK,...")]
    only: Vec<Work>,
    /// Shards of the cluster
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(2..))]
    shards: u16,
    /// Put all three nodes on one core and the load on another, where by default they share two
    #[arg(long)]
    pin: bool,
    /// How many times the leader is killed
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    kills: u16,
    /// Seconds of full load in which to count elections; the target is for 600
    #[arg(long, default_value = "30", value_parser = parse_seconds, value_name = "SECONDS")]
    soak: Duration,
    #[command(flatten)]
    source: Source,
}

/// In the order in which they run.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Work {
    /// Replicated SET beside etcd's puts
    Set,
    /// Strong friend pages beside stale ones
    Page,
    /// Cross-shard posts beside one synced Redis
    Post,
    /// How long writes stop when the leader is killed, beside etcd
    Failover,
    /// The CPU of an idle node with 16 shards
    Idle,
    /// Needless elections under full load
    Elections,
    /// Pauses and throughput while slots move
    Moves,
}

struct Suite<'a> {
    options: &'a Options,
    args: &'a Args,
    dataset: &'a Dataset,
    cores: Cores,
    report: &'a mut Report,
}

pub async fn run(options: &Options, args: &Args, report: &mut Report) -> Result<()> {
    let dataset = Dataset::new(&args.source)?;
    let (cores, layout) = match args.pin {
        true => (Cores::one_apart()?, "A store's servers share one core and the load has another"),
        false => (Cores::two_shared()?, "A store's servers and the load share two cores"),
    };
    report.note(dataset.describe());
    report.note(format!(
        "Three nodes with {} shards. {layout}. The load is a closed loop, timed for {:?}, and goes \
         straight to each leader. Server CPU is that of all nodes, until background work has ended.",
        args.shards, options.seconds
    ));
    let mut suite = Suite { options, args, dataset: &dataset, cores, report };
    for &work in <Work as clap::ValueEnum>::value_variants() {
        if selects(&args.only, &[work]) {
            match work {
                Work::Set => suite.sets().await?,
                Work::Page => suite.pages().await?,
                Work::Post => suite.posts().await?,
                Work::Failover => suite.failover().await?,
                Work::Idle => suite.idle().await?,
                Work::Elections => suite.elections().await?,
                Work::Moves => {
                    let (roost, _) = suite.start_loaded().await?;
                    crate::moves::run(options, &roost, &suite.cores, &dataset, suite.report).await?
                }
            }
        }
    }
    Ok(())
}

impl<'a> Suite<'a> {
    async fn sets(&mut self) -> Result<()> {
        const SHAPES: [Shape; 2] = [Shape::depth(1), Shape { sessions: 64, depth: 16 }];
        let in_flight = SHAPES.map(|shape| shape.sessions * shape.depth);
        let roost = self.start(self.args.shards).await?;
        announce("SET");
        let ours = self.measure(&roost, SHAPES, self.dataset.sets()).await?;
        drop(roost);
        let mut theirs: Vec<Measurement> = Vec::new();
        if let Some(etcd) = self.start_etcd().await? {
            let streams = in_flight.map(|sessions| Shape { sessions, depth: 1 });
            theirs = self.measure(&etcd, streams, self.dataset.sets()).await?;
            self.report.note("etcd's puts are gRPC streams on one connection to its leader.");
        }
        let works = in_flight.map(|count| format!("Replicated `SET`, {count} in flight"));
        self.rates(works, ours, theirs, 3.0);
        Ok(())
    }

    async fn pages(&mut self) -> Result<()> {
        let (mut roost, history) = self.start_loaded().await?;
        let (shapes, pages) = (DEPTHS.map(Shape::depth), self.dataset.pages(Stream::Friends));
        announce("strong pages");
        let strong = self.measure(&roost, shapes, pages.clone()).await?;
        roost.stale = true;
        verify::pages(&roost, &history).await?;
        announce("stale pages");
        let stale = self.measure(&roost, shapes, pages).await?;
        let works = DEPTHS.map(|depth| format!("Strong friend page, depth {depth}"));
        self.rates(works, strong, stale, 0.7);
        Ok(())
    }

    async fn posts(&mut self) -> Result<()> {
        let (roost, history) = self.start_loaded().await?;
        let shapes = DEPTHS.map(Shape::depth);
        announce("posts");
        let ours = self.measure(&roost, shapes, self.dataset.posts()).await?;
        verify::fan_out(&roost, self.dataset).await?;
        drop(roost);
        let mut theirs: Vec<Measurement> = Vec::new();
        if !self.options.no_peer {
            let redis = Redis::start(self.options, Peer::Redis, &self.cores).await?;
            announce("loading Redis");
            on_redis::load(&redis, &history).await?;
            verify::pages(&redis, &history).await?;
            theirs = self.measure(&redis, shapes, self.dataset.posts()).await?;
            verify::fan_out(&redis, self.dataset).await?;
            self.report.note(redis.describe().await? + " Redis is one unreplicated server.");
        }
        let works = DEPTHS.map(|depth| format!("Replicated cross-shard post, depth {depth}"));
        self.rates(works, ours, theirs, 3.0);
        Ok(())
    }

    async fn failover(&mut self) -> Result<()> {
        let kills = self.args.kills;
        announce("failover");
        let ours = outages(&mut self.start(self.args.shards).await?, kills).await?;
        let theirs = match self.start_etcd().await? {
            Some(mut etcd) => Some(outages(&mut etcd, kills).await?),
            None => None,
        };
        let figure = |which: &str, rank: usize| {
            let name = format!("Writes resume after the leader is killed, {which} of {kills}");
            let peer = theirs.as_ref().map(|outages| outages[rank]);
            Figure::new(name, ours[rank], " s").beside(Etcd::NAME, peer)
        };
        self.report.figure(figure("median", ours.len() / 2).target(Target::AtMost(0.65)));
        self.report.figure(figure("longest", ours.len() - 1));
        self.report.note(format!(
            "After SIGKILL a new write goes to a survivor every {PROBE_INTERVAL:?}. The outage ends \
             when every Raft group that the dead node led has acknowledged one."
        ));
        Ok(())
    }

    async fn idle(&mut self) -> Result<()> {
        const SHARDS: u16 = 16;
        let roost = self.start(SHARDS).await?;
        announce("idle");
        tokio::time::sleep(Duration::from_secs(1)).await;
        let cpu = || roost.servers().iter().map(Server::cpu_time).collect::<Result<Vec<_>>>();
        let (start, before) = (Instant::now(), cpu()?);
        tokio::time::sleep(self.options.seconds).await;
        let most = cpu()?.into_iter().zip(before).map(|(after, before)| after - before).max();
        let percent = 100.0 * most.unwrap_or_default().div_duration_f64(start.elapsed());
        let name = format!("CPU of the busiest idle node with {SHARDS} shards");
        self.report.figure(Figure::new(name, percent, "% of a core").target(Target::Under(2.0)));
        Ok(())
    }

    /// Half the load is `SET`, which fills the log without growing memory for ten minutes.
    async fn elections(&mut self) -> Result<()> {
        const TARGET_SOAK: Duration = Duration::from_secs(600);
        let soak = self.args.soak;
        let (roost, _) = self.start_loaded().await?;
        announce("full load");
        let ops = self.dataset.mix().zip(self.dataset.sets()).flat_map(<[Op; 2]>::from);
        let before = roost.info("elections").await?;
        let load = measure_for(&roost, Shape::depth(16), ops, soak).await;
        let after = roost.info("elections").await?;
        let seen = after.iter().zip(before).map(|(after, before)| after - before).max();
        let seen = seen.unwrap_or_default();
        let figure = Figure::new(format!("Elections in {soak:?} at full load"), seen as f64, "");
        // A short run can miss the target but cannot meet it.
        let decided = seen > 0 || (soak >= TARGET_SOAK && load.is_ok());
        self.report.figure(if decided { figure.target(Target::AtMost(0.0)) } else { figure });
        self.report.rate("Full load: half `SET`, half the mix, depth 16", load?, None, None);
        Ok(())
    }

    async fn start(&self, shards: u16) -> Result<Roost> {
        Roost::cluster(&self.options.roostdb()?, &self.cores, shards).await
    }

    /// A cluster that holds the dataset, with each reader warm on the leader of their shard.
    async fn start_loaded(&self) -> Result<(Roost, History<'a>)> {
        let roost = self.start(self.args.shards).await?;
        let history = History::new(self.dataset);
        on_roost::load_warm(&roost, &history).await?;
        Ok((roost, history))
    }

    async fn start_etcd(&self) -> Result<Option<Etcd>> {
        if self.options.no_peer {
            return Ok(None);
        }
        Etcd::start(&self.options.etcd, &self.cores).await.map(Some)
    }

    async fn measure<S: Store<Session: Session<Op<'a>>>>(
        &self,
        store: &S,
        shapes: [Shape; 2],
        ops: impl Iterator<Item = Op<'a>> + Clone,
    ) -> Result<Vec<Measurement>> {
        let mut measurements: Vec<Measurement> = Vec::new();
        for shape in shapes {
            measurements.push(measure_for(store, shape, ops.clone(), self.options.seconds).await?);
        }
        Ok(measurements)
    }

    /// `baselines` is empty if the peer did not run.
    fn rates(
        &mut self,
        works: [String; 2],
        ours: Vec<Measurement>,
        baselines: Vec<Measurement>,
        target: f64,
    ) {
        let mut baselines = baselines.into_iter();
        for (work, ours) in works.into_iter().zip(ours) {
            self.report.rate(work, ours, baselines.next(), Some(Speedup::ByRate(target)));
        }
    }
}
