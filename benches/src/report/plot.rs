//! The report's ratios as a bar chart.

use std::path::Path;

use anyhow::{Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::Report;

/// Okabe and Ito's blue and vermilion, which the colour-blind can tell apart.
const AHEAD: RGBColor = RGBColor(0, 114, 178);
const BEHIND: RGBColor = RGBColor(213, 94, 0);
const WIDTH: u32 = 760;
const NAMES_WIDTH: u32 = 300;
const BAR_HEIGHT: u32 = 22;
const FONT: (&str, u32) = ("sans-serif", 16);

impl Report {
    /// Draws each ratio by CPU, from 1x, on a logarithmic scale.
    pub fn plot(&self, path: &Path) -> Result<()> {
        let rates = self.rates.iter().rev();
        let bars: Vec<(String, f64)> = rates
            .filter_map(|rate| Some((rate.work.replace('`', ""), rate.ratio_by_cpu?.log2())))
            .collect();
        ensure!(!bars.is_empty(), "there is nothing to plot: no work ran beside a peer");
        let reach = |pick: fn(f64, f64) -> f64| bars.iter().map(|bar| bar.1).fold(0.0, pick);
        let height = (bars.len() as u32 + 2) * BAR_HEIGHT;
        let area = SVGBackend::new(path, (WIDTH, height)).into_drawing_area();
        area.fill(&WHITE)?;
        let title = "Operations for each second of server CPU, as a multiple of the peer's";
        let area = area.margin(8, 8, 8, 8).titled(title, FONT)?;
        let (left, right) = (reach(f64::min) - 0.1, reach(f64::max) + 1.0);
        let chart = ChartBuilder::on(&area)
            .margin_left(NAMES_WIDTH)
            .build_cartesian_2d(left..right, -0.5..bars.len() as f64 - 0.5)?;
        let plot = chart.plotting_area();
        let text = |words: String, at: (f64, f64), side: HPos| {
            let style = TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
            EmptyElement::at(at) + Text::new(words, (0, 0), style)
        };
        for (row, (work, length)) in bars.iter().enumerate() {
            let (y, colour) = (row as f64, if *length < 0.0 { BEHIND } else { AHEAD });
            plot.draw(&Rectangle::new([(0.0, y - 0.36), (*length, y + 0.36)], colour.filled()))?;
            plot.draw(&text(work.clone(), (left, y), HPos::Right))?;
            let ratio = format!("{:.2}x", length.exp2());
            plot.draw(&text(ratio, (length.max(0.0) + 0.08, y), HPos::Left))?;
        }
        plot.draw(&PathElement::new([(0.0, -0.5), (0.0, bars.len() as f64)], BLACK))?;
        Ok(area.present()?)
    }
}
