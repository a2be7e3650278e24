//! Holds a profile against deployments, data and mixed loads that calibration does not use.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::readings::{Load, Shape};
use super::rig::Rig;
use crate::model::Profile;
use crate::report::Table;
use crate::units::{bytes, percent, rate};
use crate::workload::Mix;

const MEMORY_TOLERANCE: f64 = 0.10;
const THROUGHPUT_TOLERANCE: f64 = 0.25;
const LOAD_TIME: Duration = Duration::from_secs(5);

const CASES: [(&str, Shape, Load); 3] = [
    (
        "DeathStarBench's mix",
        Shape {
            nodes: 3,
            shards: 6,
            users: 80_000,
            following: 60,
            tweets: 1_200_000,
            tweet_bytes: 140,
        },
        Load::new(Mix::DEATH_STAR_BENCH, 30, 8),
    ),
    (
        "60 reads a post",
        Shape {
            nodes: 5,
            shards: 5,
            users: 40_000,
            following: 150,
            tweets: 900_000,
            tweet_bytes: 280,
        },
        Load::new(Mix { friend_pages: 60, user_pages: 0, posts: 1 }, 100, 1),
    ),
    (
        "Half posts, stale reads",
        Shape {
            nodes: 4,
            shards: 4,
            users: 150_000,
            following: 40,
            tweets: 1_500_000,
            tweet_bytes: 100,
        },
        Load::new(Mix { friend_pages: 4, user_pages: 1, posts: 5 }, 20, 32).stale(),
    ),
];

#[derive(Serialize)]
pub struct Validation {
    cases: Vec<Case>,
    pub passed: bool,
}

#[derive(Serialize)]
struct Case {
    name: &'static str,
    shape: String,
    resident_bytes: Comparison,
    /// Under a saturating load. It is the throughput of nodes that have one core to themselves.
    requests_per_cpu_second: Comparison,
    /// By the clock.
    requests_per_second: f64,
    /// Well below 1, something else held the nodes back: the load, the disk or another program.
    core_busy: f64,
}

#[derive(Serialize)]
struct Comparison {
    predicted: f64,
    measured: f64,
    error: f64,
    within_tolerance: bool,
}

impl Comparison {
    fn new(predicted: f64, measured: f64, tolerance: f64) -> Self {
        let error = predicted / measured - 1.0;
        Self { predicted, measured, error, within_tolerance: error.abs() <= tolerance }
    }

    fn cells(&self, show: fn(f64) -> String) -> [String; 3] {
        let verdict = if self.within_tolerance { "" } else { " MISSED" };
        [show(self.predicted), show(self.measured), format!("{:+.1}%{verdict}", self.error * 100.0)]
    }
}

pub async fn validate(program: &Path, profile: &Profile) -> Result<Validation> {
    let mut cases: Vec<Case> = Vec::new();
    for (name, shape, load) in CASES {
        eprintln!("{name}: {shape}");
        let mut rig = Rig::start(program, shape).await?;
        rig.load_follows().await?;
        rig.load_tweets().await?;
        rig.warm().await?;
        let weight = rig.weigh().await?;
        eprintln!("  timing its load");
        let trial = rig.sustain(load, LOAD_TIME).await?;
        cases.push(Case {
            name,
            shape: shape.to_string(),
            resident_bytes: Comparison::new(
                weight.items().total(&profile.bytes),
                weight.bytes,
                MEMORY_TOLERANCE,
            ),
            requests_per_cpu_second: Comparison::new(
                trial.saturation(profile),
                trial.rate / trial.busy,
                THROUGHPUT_TOLERANCE,
            ),
            requests_per_second: trial.rate,
            core_busy: trial.busy,
        });
    }
    let holds = |case: &Case| {
        case.resident_bytes.within_tolerance && case.requests_per_cpu_second.within_tolerance
    };
    Ok(Validation { passed: cases.iter().all(holds), cases })
}

impl Validation {
    pub fn table(&self) -> Table {
        let mut table = Table::new([
            "Workload",
            "Memory",
            "measured",
            "error",
            "Saturation",
            "measured",
            "error",
            "By the clock",
            "Core busy",
        ]);
        for case in &self.cases {
            let figures =
                [case.resident_bytes.cells(bytes), case.requests_per_cpu_second.cells(rate)];
            let name = [case.name.to_owned()].into_iter();
            table.row(
                name.chain(figures.into_iter().flatten())
                    .chain([rate(case.requests_per_second), percent(case.core_busy)]),
            );
        }
        table
    }
}
