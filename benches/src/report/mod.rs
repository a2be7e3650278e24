//! What a suite measured, as JSON through serde and as Markdown through `Display`.

mod markdown;
mod plot;

use serde::Serialize;

use crate::load::Measurement;
pub use markdown::rounded;

#[derive(Default, Serialize)]
pub struct Report {
    rates: Vec<Rate>,
    figures: Vec<Figure>,
    grids: Vec<Grid>,
    notes: Vec<String>,
    /// Why the run stopped early, if it did.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

/// How many times better than the baseline roostdb should be.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Speedup {
    /// In operations for each second of server CPU.
    ByCpu(f64),
    /// In operations a second.
    ByRate(f64),
}

/// One work under load, beside its baseline.
#[derive(Serialize)]
struct Rate {
    work: String,
    roostdb: Measurement,
    baseline: Option<Measurement>,
    ratio_by_rate: Option<f64>,
    ratio_by_cpu: Option<f64>,
    target: Option<Speedup>,
    met: Option<bool>,
}

/// A single number, such as a size or a delay.
#[derive(Serialize)]
pub struct Figure {
    name: String,
    unit: &'static str,
    roostdb: f64,
    peer: Option<PeerFigure>,
    target: Option<Target>,
    met: Option<bool>,
}

#[derive(Serialize)]
struct PeerFigure {
    store: &'static str,
    value: f64,
}

/// A row of numbers for each of many works.
#[derive(Serialize)]
pub struct Grid {
    pub columns: Vec<String>,
    pub rows: Vec<(&'static str, Vec<Option<Cell>>)>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Number(f64),
    /// Under 1, roostdb is behind.
    Ratio(f64),
}

impl Report {
    pub fn rate(
        &mut self,
        work: impl Into<String>,
        roostdb: Measurement,
        baseline: Option<Measurement>,
        target: Option<Speedup>,
    ) {
        let ratio_by_rate = baseline.as_ref().map(|base| roostdb.per_second / base.per_second);
        let ratio_by_cpu =
            baseline.as_ref().map(|base| base.cpu_us_per_operation / roostdb.cpu_us_per_operation);
        let met = target.and_then(|target| match target {
            Speedup::ByCpu(least) => Some(ratio_by_cpu? >= least),
            Speedup::ByRate(least) => Some(ratio_by_rate? >= least),
        });
        let work = work.into();
        self.rates.push(Rate { work, roostdb, baseline, ratio_by_rate, ratio_by_cpu, target, met });
    }

    pub fn figure(&mut self, figure: Figure) {
        self.figures.push(figure);
    }

    pub fn grid(&mut self, grid: Grid) {
        self.grids.push(grid);
    }

    /// A fact that a reader needs to judge the numbers.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub fn is_empty(&self) -> bool {
        self.rates.is_empty() && self.figures.is_empty() && self.grids.is_empty()
    }
}

impl Figure {
    pub fn new(name: impl Into<String>, roostdb: f64, unit: &'static str) -> Self {
        Self { name: name.into(), unit, roostdb, peer: None, target: None, met: None }
    }

    /// Adds the peer's value, if the peer ran.
    pub fn beside(self, store: &'static str, value: Option<f64>) -> Self {
        Self { peer: value.map(|value| PeerFigure { store, value }), ..self }
    }

    pub fn target(self, target: Target) -> Self {
        let met = match target {
            Target::AtLeast(bound) => self.roostdb >= bound,
            Target::AtMost(bound) => self.roostdb <= bound,
            Target::Under(bound) => self.roostdb < bound,
        };
        Self { target: Some(target), met: Some(met), ..self }
    }
}

/// Tells whoever watches, or waits to attach a profiler, what starts now.
pub fn announce(work: &str) {
    eprintln!("running: {work}");
}
