//! Whole runs, against what can be worked out by hand.

use super::*;
use crate::model::Task;

fn try_run(design: Design, scenario: &Scenario, inputs: &str, seed: u64) -> Result<Outcome> {
    let inputs = Inputs::from_layers(&[&scenario.inputs, &toml::from_str(inputs)?])?;
    let detail = Detail { points: 60, traces: 1500 };
    Run { scenario, inputs: &inputs, profile: &Profile::shipped(), detail, seed }
        .simulate(design, &ProgressBar::hidden())
}

fn built_in(design: Design, name: &str, inputs: &str) -> Outcome {
    try_run(design, &Scenario::find(name.as_ref()).unwrap(), inputs, 1).unwrap()
}

fn written(design: Design, source: &str) -> Result<Outcome> {
    try_run(design, &toml::from_str(source)?, "", 1)
}

const MEDIUM: &str = "preset = 'medium'";

#[test]
fn the_small_preset_survives_every_built_in_scenario() {
    for (name, _) in BUILT_IN {
        for design in [Design::Roostdb, Design::Reference] {
            let outcome = built_in(design, name, "preset = 'small'");
            assert!(
                !outcome.overloaded && outcome.time_to_recover_seconds.is_some(),
                "{name}: {}",
                outcome.verdict()
            );
        }
    }
}

#[test]
fn the_seed_decides_the_outcome() {
    let scenario = Scenario::find("record".as_ref()).unwrap();
    let run = |seed| try_run(Design::Roostdb, &scenario, "preset = 'small'", seed).unwrap();
    let timeline = |seed| serde_json::to_string(&run(seed).timeline).unwrap();
    assert_eq!(timeline(1), timeline(1));
    assert_ne!(timeline(1), timeline(2));
}

#[test]
fn a_lost_node_costs_strong_reads_one_election() {
    let outcome = written(
        Design::Roostdb,
        "duration = 6\ninputs.preset = 'medium'\n[[outage]]\nat = 2\nnodes = 1",
    )
    .unwrap();
    let (failover, recovery) =
        (Profile::shipped().failover_seconds, outcome.time_to_recover_seconds.unwrap());
    assert!((failover..failover + 0.3).contains(&recovery), "{recovery}");
    assert_eq!(outcome.page.failed_share, 0.0);
}

#[test]
fn a_packed_rack_takes_majorities_with_it_and_stale_reads_suffer_less() {
    let packed = |more: &str| {
        built_in(
            Design::Roostdb,
            "rack-loss",
            &format!("{MEDIUM}\nrack_size = 2\nracking = 'packed'\n{more}"),
        )
    };
    let (strong, stale) = (packed(""), packed("consistency = 'stale'"));
    assert_eq!(strong.time_to_recover_seconds, None);
    assert!(strong.page.failed_share > 0.8 && stale.page.failed_share == 0.0);
}

#[test]
fn lists_warm_up_as_their_readers_return() {
    let outcome = built_in(Design::Roostdb, "cold-start", MEDIUM);
    let back = 120.0 + outcome.time_to_recover_seconds.unwrap();
    let point = outcome.timeline.iter().find(|point| point.seconds > back + 500.0).unwrap();
    let reads_per_user = point.pages_per_second * 0.67 * (point.seconds - back) / 5e6;
    assert!((point.warm_share - (1.0 - (-reads_per_user).exp())).abs() < 0.03, "{point:?}");
}

#[test]
fn a_large_post_takes_one_mover_there_and_all_the_updaters_here() {
    let delivery = |outcome: &Outcome| outcome.scripted_posts[0].delivery_seconds.unwrap();
    let theirs = built_in(Design::Reference, "celebrity", MEDIUM);
    assert!((1.5..1.7).contains(&delivery(&theirs)), "{}", delivery(&theirs));
    let ours = built_in(Design::Roostdb, "celebrity", MEDIUM);
    let pushing = 1e6 / ours.servers as f64 * Profile::shipped().price(Task::Push);
    assert!((pushing..pushing + 0.01).contains(&delivery(&ours)), "{}", delivery(&ours));
}

#[test]
fn an_overload_is_reported_with_the_time_at_which_the_queue_fills() {
    // 16 movers take 17.1 µs a post when nobody follows anybody, and their queue holds 432M.
    let fills_at = 10.0 + 432e6 / (2e6 - 16.0 / 17.1e-6);
    for duration in [100, 1000] {
        let surge = "inputs.following = 0\n[[surge]]\nat = 10\nduration = '1 d'\nrate = '2M/s'";
        let outcome =
            written(Design::Reference, &format!("duration = {duration}\n{surge}")).unwrap();
        let overload = outcome.overload.as_ref().unwrap();
        assert_eq!(overload.queue, "Post queue");
        assert!((overload.fills_at_seconds / fills_at - 1.0).abs() < 0.01, "{overload:?}");
        assert_eq!(outcome.verdict().contains("would fill"), duration == 100);
    }
}

#[test]
fn an_overloaded_roostdb_sheds_requests_and_recovers() {
    let surge = "[[surge]]\nat = 10\nduration = 20\nrate = '500k/s'";
    let outcome =
        written(Design::Roostdb, &format!("duration = 60\ninputs.preset = 'small'\n{surge}"))
            .unwrap();
    assert!((10.0..30.0).contains(&outcome.overload.as_ref().unwrap().fills_at_seconds));
    assert!(outcome.post.failed_share > 0.1 && outcome.time_to_recover_seconds.is_some());
}

#[test]
fn an_impossible_scenario_is_named() {
    for (incident, named) in [
        ("[[surge]]\nat = 1\nduration = 1\nrate = 'huge'", "\"event\" or \"record\""),
        ("[[post]]\nat = '2 min'", "at (2 min) must be within the duration (60 s)"),
        ("[[post]]\nat = 1\nfollowers = '1M'", "followers (1000000)"),
        ("[[outage]]\nat = 1", "exactly one of"),
        ("[[outage]]\nat = 1\nnodes = 4", "4 nodes of 3"),
        ("[[outage]]\nat = 1\nrack = 1", "unknown field `rack`"),
    ] {
        let source = format!("duration = 60\ninputs.preset = 'small'\n{incident}");
        let error = written(Design::Roostdb, &source).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}
