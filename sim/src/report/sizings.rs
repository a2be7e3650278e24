//! Sizings as text.

use super::Table;
use crate::inputs::Inputs;
use crate::size::{Machines, Sizing};
use crate::units::{bytes, count, percent, rate};

/// Each sizing in full, and then side by side if there are several.
pub fn describe(sizings: &[Sizing]) -> String {
    let mut sections: Vec<String> =
        sizings.iter().take(1).map(|s| workload(&s.inputs) + "\n").collect();
    sections.extend(sizings.iter().map(one));
    if sizings.len() > 1 {
        sections.push(format!("Side by side\n\n{}", side_by_side(sizings)));
    }
    sections.join("\n")
}

pub(super) fn workload(inputs: &Inputs) -> String {
    format!(
        "{} users follow {} each and keep {} tweets of {}; servers have {} and {} cores.\n\
         Tweets: {} on average, {} at the peak, {} in an event, {} at the record; {} reads each.",
        count(inputs.users),
        count(inputs.following),
        count(inputs.tweets_per_user),
        bytes(inputs.tweet_bytes),
        bytes(inputs.server_memory),
        count(inputs.server_cores),
        rate(inputs.average_rate),
        rate(inputs.peak_rate),
        rate(inputs.event_rate),
        rate(inputs.record_rate),
        count(inputs.reads_per_tweet),
    )
}

fn one(sizing: &Sizing) -> String {
    let mut parts =
        Table::new(["Part", "Memory", "Fills", "Servers", "Racks", "Clusters", "Working"]);
    let mut row = |name: &str, size: u64, fills: String, machines: Machines, working: &str| {
        let [servers, racks, clusters] =
            [machines.servers, machines.racks, machines.clusters].map(|n| n.to_string());
        parts.row([name, &bytes(size as f64), &fills, &servers, &racks, &clusters, working]);
    };
    for part in &sizing.parts {
        row(part.name, part.bytes, part.servers_exact.to_string(), part.machines, &part.working);
    }
    row("Total", sizing.bytes, String::new(), sizing.machines, "");

    let mut figures = Table::new(["Figure", "Value", "Working"]);
    for figure in &sizing.figures {
        figures.row([figure.name, &figure.shown, &figure.working]);
    }
    let mut blocks = vec![parts.to_string(), figures.to_string()];
    if !sizing.limits.is_empty() {
        let mut limits = Table::new(["The fullest server's", "Needs", "May use", "Share"]);
        for limit in &sizing.limits {
            limits.row([
                limit.name,
                &(limit.show)(limit.used),
                &(limit.show)(limit.allowed),
                &percent(limit.share()),
            ]);
        }
        blocks.push(limits.to_string());
    }
    blocks.push(sizing.notes.iter().map(|note| format!("  - {note}\n")).collect());
    let (design, servers) = (sizing.design.name(), sizing.machines.servers);
    format!(
        "{design}: {servers} servers, bound by {}\n\n{}",
        sizing.binds.name(),
        blocks.join("\n")
    )
}

fn side_by_side(sizings: &[Sizing]) -> Table {
    let mut table =
        Table::new([""].into_iter().chain(sizings.iter().map(|sizing| sizing.design.name())));
    let mut row = |name: &str, cell: fn(&Sizing) -> String| {
        table.row([name.to_owned()].into_iter().chain(sizings.iter().map(cell)));
    };
    row("Memory", |sizing| bytes(sizing.bytes as f64));
    row("Servers", |sizing| sizing.machines.servers.to_string());
    row("Racks", |sizing| sizing.machines.racks.to_string());
    row("Clusters", |sizing| sizing.machines.clusters.to_string());
    row("Bound by", |sizing| sizing.binds.name().to_owned());
    table
}
