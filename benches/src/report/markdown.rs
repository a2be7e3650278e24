//! The report as Markdown tables.

use std::fmt::{Display, Formatter, Result};

use super::{Cell, Figure, Grid, Rate, Report, Speedup, Target};
use crate::load::Measurement;

const RATE_HEADER: &str = "\
| Work | Store | Operations/s | p50 ms | p99 ms | p99.9 ms | Server CPU µs each \
| Ratio by rate | Ratio by CPU | Target | Met |
|---|---|--:|--:|--:|--:|--:|--:|--:|---|---|";

const FIGURE_HEADER: &str = "\
| Measure | roostdb | Peer | Target | Met |
|---|--:|--:|---|---|";

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        table(out, RATE_HEADER, &self.rates)?;
        table(out, FIGURE_HEADER, &self.figures)?;
        self.grids.iter().try_for_each(|grid| grid.fmt(out))?;
        for note in &self.notes {
            writeln!(out, "- {note}")?;
        }
        match &self.failure {
            Some(failure) => writeln!(out, "\n**The run failed: {failure}**"),
            None => Ok(()),
        }
    }
}

impl Display for Rate {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let ratio = |ratio: Option<f64>| blank_or(ratio, |ratio| format!("{ratio:.2}x"));
        let target = blank_or(self.target, |target| match target {
            Speedup::ByCpu(least) => format!("{least}x by CPU"),
            Speedup::ByRate(least) => format!("{least}x by rate"),
        });
        let (by_rate, by_cpu) = (ratio(self.ratio_by_rate), ratio(self.ratio_by_cpu));
        write!(out, "| {} | {} | {by_rate} | {by_cpu} ", self.work, cells(&self.roostdb))?;
        write!(out, "| {target} | {} |", verdict(self.met))?;
        match &self.baseline {
            Some(baseline) => write!(out, "\n|  | {} |  |  |  |  |", cells(baseline)),
            None => Ok(()),
        }
    }
}

impl Display for Figure {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let amount = |value: f64| format!("{}{}", rounded(value), self.unit);
        let peer =
            blank_or(self.peer.as_ref(), |peer| format!("{}: {}", peer.store, amount(peer.value)));
        let target = blank_or(self.target, |target| match target {
            Target::AtLeast(bound) => format!("at least {}", amount(bound)),
            Target::AtMost(bound) => format!("at most {}", amount(bound)),
            Target::Under(bound) => format!("under {}", amount(bound)),
        });
        let (name, value) = (&self.name, amount(self.roostdb));
        write!(out, "| {name} | {value} | {peer} | {target} | {} |", verdict(self.met))
    }
}

impl Display for Grid {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let (names, rules) = (self.columns.join(" | "), "--:|".repeat(self.columns.len()));
        let cell = |cell| match cell {
            Cell::Number(number) => rounded(number),
            Cell::Ratio(ratio @ ..1.0) => format!("**{ratio:.2}x**"),
            Cell::Ratio(ratio) => format!("{ratio:.2}x"),
        };
        let row = |(work, cells): &(&str, Vec<Option<Cell>>)| {
            let cells: Vec<String> = cells.iter().map(|&value| blank_or(value, cell)).collect();
            format!("| {work} | {} |", cells.join(" | "))
        };
        let rows: Vec<String> = self.rows.iter().map(row).collect();
        table(out, &format!("| Work | {names} |\n|---|{rules}"), &rows)
    }
}

fn table(out: &mut Formatter<'_>, header: &str, rows: &[impl Display]) -> Result {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out, "{header}")?;
    rows.iter().try_for_each(|row| writeln!(out, "{row}"))?;
    writeln!(out)
}

fn cells(of: &Measurement) -> String {
    let numbers = [of.per_second, of.p50_ms, of.p99_ms, of.p999_ms, of.cpu_us_per_operation];
    format!("{} | {}", of.store, numbers.map(rounded).join(" | "))
}

fn verdict(met: Option<bool>) -> String {
    blank_or(met, |met| if met { "yes" } else { "**no**" }.to_owned())
}

fn blank_or<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map(show).unwrap_or_default()
}

/// Three significant digits or the whole number, with thousands set apart.
pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value.abs() < bound).count();
    if decimals > 0 {
        return format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').into();
    }
    let mut text = format!("{value:.0}");
    let first_digit = usize::from(value < 0.0);
    for position in (first_digit + 1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(position, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measurement(store: &'static str, per_second: f64, cpu_us: f64) -> Measurement {
        Measurement {
            store,
            operations: 1,
            per_second,
            p50_ms: 0.25,
            p99_ms: 1.5,
            p999_ms: 12.0,
            cpu_us_per_operation: cpu_us,
        }
    }

    #[test]
    fn numbers_keep_three_digits() {
        let values = [0.0, 0.6504, 2.0, 10.0, 26.44, 100.0, 999.6, -123_456.0, 1_234_567.0];
        let expected = ["0", "0.65", "2", "10", "26.4", "100", "1,000", "-123,456", "1,234,567"];
        assert_eq!(values.map(rounded), expected);
    }

    #[test]
    fn a_target_is_judged_on_its_own_basis() {
        let mut report = Report::default();
        let (ours, theirs) = (measurement("roostdb", 2000.0, 2.0), measurement("Redis", 1e3, 8.0));
        report.rate("A", ours.clone(), Some(theirs.clone()), Some(Speedup::ByCpu(3.0)));
        report.rate("B", ours.clone(), Some(theirs), Some(Speedup::ByRate(3.0)));
        report.rate("C", ours, None, Some(Speedup::ByRate(3.0)));
        let verdicts: Vec<Option<bool>> = report.rates.iter().map(|rate| rate.met).collect();
        assert_eq!(verdicts, [Some(true), Some(false), None]);
        assert_eq!(
            report.rates[0].to_string(),
            "| A | roostdb | 2,000 | 0.25 | 1.5 | 12 | 2 | 2.00x | 4.00x | 3x by CPU | yes |\n\
             |  | Redis | 1,000 | 0.25 | 1.5 | 12 | 8 |  |  |  |  |"
        );
    }

    #[test]
    fn a_figure_shows_its_peer_and_a_missed_target() {
        let figure = Figure::new("Pause", 2.0, " s").beside("etcd", Some(1.3));
        let row = figure.target(Target::Under(2.0)).to_string();
        assert_eq!(row, "| Pause | 2 s | etcd: 1.3 s | under 2 s | **no** |");
    }
}
