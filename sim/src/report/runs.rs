//! The words and tables about a run, which the terminal and the page share.

use super::Table;
use super::sizings::workload;
use crate::run::{Latency, Outcome, Point};
use crate::units::{count, percent, time};

/// The outcomes of one scenario, for the terminal.
pub fn summary(outcomes: &[Outcome]) -> String {
    let intro = outcomes
        .iter()
        .take(1)
        .map(|first| format!("{}: {}\n{}\n", first.scenario, first.about, setting(first)));
    let section = |outcome: &Outcome| {
        let tables = tables(outcome).map(|table| table.to_string()).join("\n");
        format!("{}\n{}\n\n{tables}", heading(outcome), findings(outcome).join("\n"))
    };
    intro.chain(outcomes.iter().map(section)).collect::<Vec<_>>().join("\n")
}

pub(super) fn setting(outcome: &Outcome) -> String {
    let inputs = &outcome.inputs;
    format!(
        "{}\nGoals: 99% of pages within {} and of deliveries within {}. Simulated for {} with seed {}.",
        workload(inputs),
        time(inputs.page_goal),
        time(inputs.delivery_goal),
        time(outcome.duration_seconds),
        outcome.seed,
    )
}

pub(super) fn heading(outcome: &Outcome) -> String {
    format!("{} on {} servers", outcome.design.name(), outcome.servers)
}

pub(super) fn findings(outcome: &Outcome) -> Vec<String> {
    let posts = outcome.scripted_posts.iter().map(|post| {
        let fate = post
            .delivery_seconds
            .map_or("fails".to_owned(), |took| format!("reaches them all in {}", time(took)));
        format!(
            "The post at {} to {} followers {fate}.",
            time(post.at_seconds),
            count(post.followers)
        )
    });
    [outcome.verdict()].into_iter().chain(posts).collect()
}

pub(super) fn tables(outcome: &Outcome) -> [Table; 2] {
    let mut latencies = Table::new(["Time to", "p50", "p99", "p99 at worst", "Slowest", "Failed"]);
    let mut row = |name: &str, overall: Latency, of: fn(&Point) -> Latency| {
        let worst =
            outcome.timeline.iter().filter_map(|point| of(point).p99_seconds).reduce(f64::max);
        let times = [overall.p50_seconds, overall.p99_seconds, worst, overall.max_seconds];
        let times = times.map(|seconds| seconds.map_or("-".to_owned(), time));
        latencies
            .row([name.to_owned()].into_iter().chain(times).chain([percent(overall.failed_share)]));
    };
    row("read a page", outcome.page, |point| point.page);
    row("acknowledge a post", outcome.post, |point| point.post);
    row("deliver a post", outcome.delivery, |point| point.delivery);

    let mut queues =
        Table::new(["Queue", "Mean use", "Peak use", "Busiest one", "Largest backlog"]);
    let peak = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    for queue in &outcome.queues {
        let mean = queue.utilisation.iter().sum::<f64>() / queue.utilisation.len() as f64;
        let [mean, most, busiest] =
            [mean, peak(&queue.utilisation), peak(&queue.busiest)].map(percent);
        let backlog = format!("{} {}", count(peak(&queue.backlog).round()), queue.items);
        queues.row([queue.name, &mean, &most, &busiest, &backlog]);
    }
    [latencies, queues]
}
