//! Runs loads on several deployments, and fits the prices that explain them all.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::cpu::{errors_when_left_out, fit_cpu};
use super::fit::{fit, misfit};
use super::machine::hardware;
use super::readings::{Load, Shape, Trial, Weight};
use super::rig::{FRIEND_PAGES, POSTS, Rig, USER_PAGES};
use crate::harness::failover::{Replicated, outages};
use crate::harness::load::Store;
use crate::harness::process::Cores;
use crate::harness::resp::Connection;
use crate::harness::{CLUSTER_NODES, Roost};
use crate::model::{Gathering, Item, Profile, Tally};
use crate::units::percent;
use crate::workload::Mix;

/// Between them they vary each count that has a price apart from the others.
const SHAPES: [Shape; 7] = [
    Shape {
        nodes: 1,
        shards: 1,
        users: 100_000,
        following: 100,
        tweets: 1_500_000,
        tweet_bytes: 200,
    },
    Shape { nodes: 1, shards: 1, users: 20_000, following: 20, tweets: 4_000_000, tweet_bytes: 30 },
    Shape {
        nodes: 1,
        shards: 16,
        users: 400_000,
        following: 12,
        tweets: 1_200_000,
        tweet_bytes: 40,
    },
    Shape { nodes: 3, shards: 3, users: 15_000, following: 300, tweets: 200_000, tweet_bytes: 400 },
    Shape { nodes: 3, shards: 9, users: 25_000, following: 30, tweets: 400_000, tweet_bytes: 80 },
    Shape { nodes: 4, shards: 8, users: 30_000, following: 50, tweets: 250_000, tweet_bytes: 240 },
    Shape { nodes: 6, shards: 6, users: 20_000, following: 100, tweets: 250_000, tweet_bytes: 160 },
];
/// One client shows what a request costs alone; many, what batching saves; and mixes, what
/// it costs to take turns.
const LOADS: [Load; 13] = [
    Load::new(FRIEND_PAGES, 1, 1),
    Load::new(FRIEND_PAGES, 1, 1).stale(),
    Load::new(FRIEND_PAGES, 48, 1),
    Load::new(FRIEND_PAGES, 48, 1).stale(),
    Load::new(FRIEND_PAGES, 48, 16),
    Load::new(USER_PAGES, 48, 16),
    Load::new(POSTS, 1, 1),
    Load::new(POSTS, 12, 1),
    Load::new(POSTS, 48, 1),
    Load::new(POSTS, 48, 16),
    Load::new(Mix { friend_pages: 24, user_pages: 0, posts: 1 }, 48, 2),
    Load::new(Mix { friend_pages: 3, user_pages: 0, posts: 1 }, 48, 16),
    Load::new(Mix { friend_pages: 1, user_pages: 0, posts: 2 }, 12, 4).stale(),
];
const ROUND_TIME: Duration = Duration::from_millis(200);
const IDLE_TIME: Duration = Duration::from_secs(1);
const KILLS: u16 = 3;
const TIMED_POSTS: usize = 1000;

/// A profile, and how well it explains the measurements that it came from.
pub struct Calibration {
    pub profile: Profile,
    pub fit: String,
}

/// All that has been measured so far.
#[derive(Default, Serialize, Deserialize)]
struct Readings {
    hardware: String,
    server: String,
    sync_seconds: f64,
    failover_seconds: f64,
    restart_seconds_per_gb: f64,
    done: Vec<Shape>,
    weights: Vec<Weight>,
    trials: Vec<Trial>,
}

/// With `kept`, the readings go to that file after each deployment, and those in it are used.
pub async fn calibrate(program: &Path, kept: Option<&Path>) -> Result<Calibration> {
    let mut readings = match kept.filter(|path| path.exists()) {
        Some(path) => Readings::read(path).with_context(|| format!("in {}", path.display()))?,
        None => Readings { hardware: hardware()?, ..Readings::default() },
    };
    for (number, shape) in (1..).zip(SHAPES) {
        if !readings.done.contains(&shape) {
            eprintln!("{number} of {}: {shape}", SHAPES.len());
            readings.survey(program, shape).await?;
            if let Some(path) = kept {
                fs::write(path, serde_json::to_vec(&readings)?)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
    }
    Ok(readings.fit())
}

impl Readings {
    fn read(path: &Path) -> Result<Self> {
        let readings: Self = serde_json::from_slice(&fs::read(path)?)?;
        let theirs = &readings.hardware;
        ensure!(*theirs == hardware()?, "these readings are of another machine: {theirs}");
        Ok(readings)
    }

    async fn survey(&mut self, program: &Path, shape: Shape) -> Result<()> {
        let (mut rig, is_first) = (Rig::start(program, shape).await?, self.done.is_empty());
        if is_first {
            self.weights.push(rig.weigh().await?);
        }
        rig.load_follows().await?;
        self.weights.push(rig.weigh().await?);
        eprintln!("  timing its loads");
        self.trials.push(rig.load_tweets().await?);
        self.weights.push(rig.weigh().await?);
        self.trials.push(rig.warm().await?);
        self.weights.extend([rig.weigh().await?, rig.weigh_lists().await?]);
        for load in LOADS {
            let trial = rig.sample(load, ROUND_TIME).await;
            self.trials.push(trial.with_context(|| format!("{shape}: {load:?}"))?);
        }
        if shape.nodes > 1 {
            self.trials.push(rig.idle(IDLE_TIME).await?);
        }
        if is_first {
            self.time_events(program, rig.roost).await?;
        }
        self.done.push(shape);
        Ok(())
    }

    async fn time_events(&mut self, program: &Path, mut node: Roost) -> Result<()> {
        let info = open(&node).await?.info().await?;
        self.server = format!("roostdb {}", info.text("roostdb_version")?);
        self.sync_seconds = time_sync(&node).await?;
        self.restart_seconds_per_gb = time_restart(&mut node).await?;
        drop(node);
        let mut cluster = Roost::start(program, &Cores::one_apart()?, CLUSTER_NODES, None).await?;
        self.failover_seconds = outages(&mut cluster, KILLS).await?[usize::from(KILLS / 2)];
        Ok(())
    }

    fn fit(self) -> Calibration {
        let weights: Vec<(Tally<Item>, f64)> =
            self.weights.iter().map(|weight| (weight.items(), weight.bytes)).collect();
        let measured = Profile {
            hardware: self.hardware,
            server: self.server,
            sync_seconds: self.sync_seconds,
            failover_seconds: self.failover_seconds,
            restart_seconds_per_gb: self.restart_seconds_per_gb,
            bytes: fit(&weights),
            ..Profile::shipped()
        };
        let (cpu_misfit, profile) = fit_cpu(&self.trials, &measured);
        let errors = errors_when_left_out(&SHAPES, &self.trials, &profile);
        let fit = format!(
            "Typical error: {} over {} loads, and {} over {} readings of memory.\n\
             For a cluster left out of the prices, saturation is off by {} in the median and {} at worst.",
            percent(cpu_misfit),
            self.trials.len(),
            percent(misfit(&weights, &profile.bytes)),
            weights.len(),
            percent(errors[errors.len() / 2]),
            percent(errors[errors.len() - 1]),
        );
        Calibration { profile: rounded(profile), fit }
    }
}

/// The lowest decile, which other programs on the machine hardly move.
async fn time_sync(roost: &Roost) -> Result<f64> {
    let mut connection = open(roost).await?;
    let mut times: Vec<Duration> = Vec::new();
    for _ in 0..TIMED_POSTS {
        let start = Instant::now();
        connection.call(&["TWEET.POST", "timer", "now"]).await?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[TIMED_POSTS / 10].as_secs_f64())
}

/// The files are still in the page cache, so this is the work of loading and not the disk's.
async fn time_restart(roost: &mut Roost) -> Result<f64> {
    roost.server_mut(0).kill()?;
    roost.server_mut(0).restart()?;
    roost.await_health().await?;
    Ok(roost.cpu_time()?.as_secs_f64() / (roost.resident_bytes()? as f64 / 1e9))
}

async fn open(roost: &Roost) -> Result<Connection> {
    Connection::open(roost.servers()[0].address).await
}

/// More digits would claim a precision that the measurements lack.
fn rounded(profile: Profile) -> Profile {
    let Gathering { share, longest_seconds, on_links } = profile.gathering;
    let round = |value: f64| format!("{value:.2e}").parse().unwrap_or(value);
    Profile {
        sync_seconds: round(profile.sync_seconds),
        failover_seconds: round(profile.failover_seconds),
        restart_seconds_per_gb: round(profile.restart_seconds_per_gb),
        gathering: Gathering {
            share: round(share),
            longest_seconds: round(longest_seconds),
            on_links: round(on_links),
        },
        cpu_nanoseconds: profile.cpu_nanoseconds.iter().map(|(task, n)| (task, round(n))).collect(),
        bytes: profile.bytes.iter().map(|(item, size)| (item, round(size))).collect(),
        ..profile
    }
}
