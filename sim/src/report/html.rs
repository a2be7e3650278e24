//! One self-contained page: no script, and nothing fetched.

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

use super::plot::{COLOURS, Plot, Scale};
use super::runs::{findings, heading, setting, tables};
use crate::run::{Latency, Outcome, Point, Queue};
use crate::units::{count, percent, rate, time};

/// The outcomes of one scenario.
pub fn page(outcomes: &[Outcome]) -> Result<String> {
    let first = &outcomes[0];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (first.scenario) " · roostdb-sim" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (first.scenario) }
                p { (first.about) }
                p.setting { (setting(first)) }
                @for outcome in outcomes { (section(outcome)?) }
                footer { "Every figure is simulated. roostdb's costs were measured on " (first.hardware) "." }
            }
        }
    };
    Ok(page.into_string())
}

fn section(outcome: &Outcome) -> Result<Markup> {
    let times: Vec<f64> = outcome.timeline.iter().map(|point| point.seconds).collect();
    let troubled = outcome.overloaded || outcome.troubled_seconds > 0.0;
    Ok(html! {
        h2 { (heading(outcome)) }
        @for finding in findings(outcome) { p.finding.troubled[troubled] { (finding) } }
        .grid {
            @for table in tables(outcome) {
                div { table {
                    tr { @for cell in &table.rows[0] { th { (cell) } } }
                    @for row in &table.rows[1..] { tr { @for cell in row { td { (cell) } } } }
                } }
            }
            @for plot in plots(outcome) {
                figure {
                    figcaption {
                        b { (plot.title) }
                        @for ((name, _), RGBColor(red, green, blue)) in plot.lines.iter().zip(COLOURS) {
                            span { i style=(format!("background: rgb({red} {green} {blue})")) {} (name) }
                        }
                    }
                    (PreEscaped(plot.svg(&times)?))
                }
            }
        }
    })
}

fn plots(outcome: &Outcome) -> [Plot; 6] {
    let line = |name: &str, value: &dyn Fn(&Point) -> Option<f64>| {
        (name.to_owned(), outcome.timeline.iter().map(value).collect())
    };
    let latency = |title: &'static str, of: fn(&Point) -> Latency| Plot {
        title,
        scale: Scale::Logarithmic(1e-6),
        show: time,
        lines: vec![
            line("p50", &|point| of(point).p50_seconds),
            line("p99", &|point| of(point).p99_seconds),
        ],
    };
    let by_queue = |line: fn(&Queue) -> (String, &Vec<f64>)| {
        let lines = outcome.queues.iter().map(line);
        lines.map(|(name, values)| (name, values.iter().copied().map(Some).collect())).collect()
    };
    [
        Plot {
            title: "Requests offered",
            scale: Scale::Logarithmic(0.01),
            show: rate,
            lines: vec![
                line("pages", &|point| Some(point.pages_per_second)),
                line("posts", &|point| Some(point.posts_per_second)),
            ],
        },
        Plot {
            title: "Backlog, on all servers",
            scale: Scale::Logarithmic(1.0),
            show: count,
            lines: by_queue(|queue| (format!("{} ({})", queue.name, queue.items), &queue.backlog)),
        },
        latency("Time to read a page", |point| point.page),
        latency("Time to deliver a post", |point| point.delivery),
        Plot {
            title: "Utilisation of the busiest",
            scale: Scale::Linear(1.0),
            show: percent,
            lines: by_queue(|queue| (queue.name.to_owned(), &queue.busiest)),
        },
        Plot {
            title: "Warm lists and failures",
            scale: Scale::Linear(1.0),
            show: percent,
            lines: vec![
                line("readers with a list", &|point| Some(point.warm_share)),
                line("failed pages", &|point| Some(point.page.failed_share)),
                line("failed posts", &|point| Some(point.delivery.failed_share)),
            ],
        },
    ]
}
