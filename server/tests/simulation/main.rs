//! The promises, under faults: real nodes and the real client in a simulated world, where one seed
//! gives one trace. docs/testing.md says how to run it and how to add to it.

mod faults;
mod recovery;
mod reshape;
mod run;
mod seeds;
#[path = "../workload/mod.rs"]
mod workload;
mod world;

use std::{collections::BTreeMap, ops::Range};

use faults::Fault;

const USUAL_SEEDS: Range<u64> = 0..33;
/// So many seeds meet even the rarest fault, whatever the code's timing has become.
const SEEDS_FOR_EVERY_FAULT: u64 = 300;

/// What any few dozen seeds come upon.
const COMMON_EVENTS: [&str; 13] = [
    "call answered",
    "call refused",
    "call unknown",
    "log purged",
    "lost write",
    "node joined",
    "node removed",
    "page checked",
    "redirect seen",
    "slots moved",
    "snapshot received",
    "snapshot saved",
    "tweet polled",
];

#[test]
fn the_promises_hold_under_faults() {
    let seeds = seeds::chosen().unwrap_or(USUAL_SEEDS);
    let most_failures = std::env::var("ROOSTDB_FAILURES").map_or(10, |most| most.parse().unwrap());
    let (mut counts, mut failures) = (BTreeMap::<String, u64>::new(), Vec::new());
    for seed in seeds.clone() {
        match seeds::run_apart(seed) {
            Ok(summary) => {
                for (event, count) in summary.counts {
                    *counts.entry(event).or_default() += count;
                }
            }
            Err(failure) => {
                println!("{failure}");
                failures.push(seed);
            }
        }
        if failures.len() == most_failures {
            break;
        }
    }
    assert!(failures.is_empty(), "these seeds failed: {failures:?}");
    println!("seeds {seeds:?} passed: {counts:#?}");
    let mut expected = Vec::new();
    if seeds.end - seeds.start >= USUAL_SEEDS.end {
        expected.extend(COMMON_EVENTS.map(String::from));
    }
    if seeds.end - seeds.start >= SEEDS_FOR_EVERY_FAULT {
        expected.extend(Fault::ALL.map(Fault::event));
        expected.extend(
            [
                "damage named",
                "leader kept",
                "node replaced",
                "polled below a seen ID",
                "torn write",
            ]
            .map(String::from),
        );
    }
    expected.retain(|event| !counts.contains_key(event));
    assert!(expected.is_empty(), "these never happened: {expected:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn one_seed_gives_one_trace() {
    let digests = [6, 8, 10].map(|seed| {
        let first = seeds::run_apart(seed);
        assert_eq!(first, seeds::run_apart(seed));
        first.unwrap().digest
    });
    assert!(digests[0] != digests[1] && digests[1] != digests[2]);
}

#[test]
#[ignore = "prints the trace of the seed in ROOSTDB_SEED"]
fn replay() {
    seeds::run_here(std::env::var("ROOSTDB_SEED").map_or(0, |seed| seed.parse().unwrap()));
}
