//! Runs pure loads on several deployments, and fits the prices that explain them all.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use super::connection::Connection;
use super::deployment::{field, until};
use super::fit::{fit, misfit};
use super::rig::{FRIEND_PAGES, Load, POSTS, Rig, Shape, Trial, USER_PAGES};
use crate::model::{Item, Profile, Tally, Task};
use crate::units::{bytes, percent};
use crate::workload::user_name;

/// Between them they vary each count that has a price apart from the others.
const SHAPES: [Shape; 7] = [
    Shape {
        nodes: 1,
        shards: 1,
        users: 100_000,
        following: 100,
        tweets: 2_000_000,
        tweet_bytes: 200,
    },
    Shape { nodes: 1, shards: 1, users: 20_000, following: 20, tweets: 6_000_000, tweet_bytes: 30 },
    Shape {
        nodes: 1,
        shards: 16,
        users: 400_000,
        following: 12,
        tweets: 2_000_000,
        tweet_bytes: 40,
    },
    Shape { nodes: 3, shards: 3, users: 30_000, following: 300, tweets: 400_000, tweet_bytes: 400 },
    Shape { nodes: 3, shards: 9, users: 25_000, following: 30, tweets: 800_000, tweet_bytes: 80 },
    Shape { nodes: 4, shards: 8, users: 50_000, following: 50, tweets: 600_000, tweet_bytes: 240 },
    Shape { nodes: 6, shards: 6, users: 50_000, following: 100, tweets: 700_000, tweet_bytes: 160 },
];
/// One client shows what a request costs alone; many, what batching saves.
const LOADS: [Load; 10] = [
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
];
const TRIAL_TIME: Duration = Duration::from_millis(500);
const TIMED_POSTS: usize = 1000;

/// A profile, and how well it explains the measurements that it came from.
pub struct Calibration {
    pub profile: Profile,
    pub fit: String,
}

pub fn calibrate(program: &Path, progress: &ProgressBar) -> Result<Calibration> {
    progress.set_length((SHAPES.len() * (LOADS.len() + 1)) as u64);
    let mut profile = Profile { hardware: hardware()?, ..Profile::shipped() };
    let (mut weights, mut trials): (Vec<(Tally<Item>, f64)>, Vec<Trial>) = Default::default();
    let mut failovers: Vec<f64> = Vec::new();
    for (number, shape) in SHAPES.into_iter().enumerate() {
        progress.set_message(shape.to_string());
        let mut rig = Rig::start(program, shape)?;
        if number == 0 {
            profile.server = format!("roostdb {}", rig.deployment.info(0, "roostdb_version")?);
            weights.push(rig.weigh()?);
        }
        rig.load_follows()?;
        weights.push(rig.weigh()?);
        trials.push(rig.load_tweets()?);
        weights.push(rig.weigh()?);
        trials.push(rig.warm()?);
        weights.extend([rig.weigh()?, rig.weigh_lists()?]);
        progress.inc(1);
        for load in LOADS {
            let trial = rig.run(load, TRIAL_TIME).with_context(|| format!("{shape}: {load:?}"))?;
            trials.push(trial);
            progress.inc(1);
        }
        if number == 0 {
            profile.sync_seconds = time_sync(&rig)?;
            profile.restart_seconds_per_gb = time_restart(&mut rig)?;
        } else if shape.nodes > 1 {
            trials.push(rig.idle(4 * TRIAL_TIME)?);
            failovers.push(time_failover(&mut rig)?);
        }
    }
    profile.failover_seconds = failovers.iter().sum::<f64>() / failovers.len() as f64;
    profile.bytes = fit(&weights);
    let (cpu_misfit, profile) = fit_cpu(&trials, &profile);
    let fit = format!(
        "Typical error: {} over {} loads, and {} over {} readings of memory.",
        percent(cpu_misfit),
        trials.len(),
        percent(misfit(&weights, &profile.bytes)),
        weights.len(),
    );
    Ok(Calibration { profile: rounded(profile), fit })
}

/// The counts depend on how long batches gather, so that is searched for around the linear fit.
fn fit_cpu(trials: &[Trial], measured: &Profile) -> (f64, Profile) {
    let attempt = |step: i32| {
        let mut profile = Profile { gathering: 0.8_f64.powi(step), ..measured.clone() };
        let observe = |trial: &Trial| {
            let tasks = trial.work(trial.rate(), &profile).tasks;
            (tasks, trial.cpu_seconds / trial.seconds * 1e9)
        };
        let observations: Vec<(Tally<Task>, f64)> = trials.iter().map(observe).collect();
        profile.cpu_nanoseconds = fit(&observations);
        (misfit(&observations, &profile.cpu_nanoseconds), profile)
    };
    (0..20).map(attempt).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are attempts")
}

/// The lowest decile, which other programs on the machine hardly move.
fn time_sync(rig: &Rig) -> Result<f64> {
    let mut connection = Connection::open(rig.deployment.addresses[0])?;
    let mut times: Vec<Duration> = Vec::new();
    for _ in 0..TIMED_POSTS {
        let start = Instant::now();
        connection.ask(&["TWEET.POST", "timer", "now"])?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[TIMED_POSTS / 10].as_secs_f64())
}

/// The files are still in the page cache, so this is the work of loading and not the disk's.
fn time_restart(rig: &mut Rig) -> Result<f64> {
    rig.deployment.kill(0)?;
    rig.deployment.revive(0)?;
    Connection::open(rig.deployment.addresses[0])?.ask(&["STREAM.USER", &user_name(0)])?;
    Ok(rig.deployment.cpu()? / (rig.deployment.memory()? / 1e9))
}

fn time_failover(rig: &mut Rig) -> Result<f64> {
    let orphan = (0..).map(user_name).find(|name| rig.deployment.home(name) == 0);
    let (orphan, survivor) = (orphan.expect("the names are endless"), rig.deployment.addresses[1]);
    rig.deployment.kill(0)?;
    let start = Instant::now();
    until("a failover", || Connection::open(survivor)?.ask(&["INCR", &orphan]).map(drop))?;
    Ok(start.elapsed().as_secs_f64())
}

fn hardware() -> Result<String> {
    let (cpus, memory) =
        (fs::read_to_string("/proc/cpuinfo")?, fs::read_to_string("/proc/meminfo")?);
    let kibibytes: f64 =
        field(&memory, "MemTotal").unwrap_or("").trim_end_matches(" kB").parse()?;
    let known = |name: &str| field(&cpus, name).unwrap_or("unknown");
    Ok(format!(
        "{} (family {}, model {}), {} {}cores, {}",
        known("model name"),
        known("cpu family"),
        known("model"),
        std::thread::available_parallelism()?,
        if known("flags").contains("hypervisor") { "virtual " } else { "" },
        bytes(kibibytes * 1024.0),
    ))
}

/// More digits would claim a precision that the measurements lack.
fn rounded(profile: Profile) -> Profile {
    let round = |value: f64| format!("{value:.2e}").parse().unwrap_or(value);
    Profile {
        sync_seconds: round(profile.sync_seconds),
        failover_seconds: round(profile.failover_seconds),
        restart_seconds_per_gb: round(profile.restart_seconds_per_gb),
        gathering: round(profile.gathering),
        cpu_nanoseconds: profile.cpu_nanoseconds.iter().map(|(task, n)| (task, round(n))).collect(),
        bytes: profile.bytes.iter().map(|(item, size)| (item, round(size))).collect(),
        ..profile
    }
}
