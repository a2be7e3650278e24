//! The CPU prices that explain a set of trials, and how far they can be trusted.

use super::fit::{descend, fit, misfit};
use super::readings::{Shape, Trial};
use crate::model::{Gathering, Profile, Tally, Task};

/// What finding an author costs an updater, in pushes, as the server budgets its steps.
const LOOKUP_PUSHES: f64 = 8.0;

/// The counts depend on how batches gather, so that is searched for around the linear fit.
pub fn fit_cpu(trials: &[Trial], measured: &Profile) -> (f64, Profile) {
    let attempt = |[share, longest_seconds, on_links]: [f64; 3]| {
        let gathering = Gathering { share, longest_seconds, on_links };
        fit_prices(trials, Profile { gathering, ..measured.clone() })
    };
    attempt(descend([0.25, 0.004, 2.0], |point| attempt(point).0))
}

/// How far off the saturation of each cluster's loads is, by prices fitted without that cluster.
pub fn errors_when_left_out(shapes: &[Shape], trials: &[Trial], profile: &Profile) -> Vec<f64> {
    let layout = |trial: &Trial| (trial.contents.shape.nodes, trial.contents.shape.shards);
    let mut errors: Vec<f64> = Vec::new();
    for shape in shapes.iter().filter(|shape| shape.nodes > 1) {
        let (own, others): (Vec<Trial>, Vec<Trial>) =
            trials.iter().partition(|trial| layout(trial) == (shape.nodes, shape.shards));
        let (_, profile) = fit_prices(&others, profile.clone());
        let saturated = own.iter().filter(|trial| trial.load.connections > 1);
        errors
            .extend(saturated.map(|it| (it.saturation(&profile) * it.busy / it.rate - 1.0).abs()));
    }
    errors.sort_by(f64::total_cmp);
    errors
}

/// Gives the typical error too.
fn fit_prices(trials: &[Trial], profile: Profile) -> (f64, Profile) {
    let profile = Profile { cpu_nanoseconds: Tally::from_iter([]), ..profile };
    // On few nodes a feed event comes with each post, so the fit could hide its price in the post's.
    // It matters on many, and is therefore held to at least its lookup.
    let with_lookups = |tally: Tally<Task>, to: Task, from: Task| -> Tally<Task> {
        let extra = |task| if task == to { LOOKUP_PUSHES * tally.of(from) } else { 0.0 };
        tally.iter().map(|(task, number)| (task, number + extra(task))).collect()
    };
    let observe = |trial: &Trial| {
        let tasks = trial.work(trial.rate, &profile).tasks;
        (with_lookups(tasks, Task::Push, Task::FeedEvent), trial.busy * 1e9)
    };
    let observations: Vec<(Tally<Task>, f64)> = trials.iter().map(observe).collect();
    let prices = fit(&observations);
    let error = misfit(&observations, &prices);
    (
        error,
        Profile { cpu_nanoseconds: with_lookups(prices, Task::FeedEvent, Task::Push), ..profile },
    )
}
