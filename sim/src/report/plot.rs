//! Lines over time, as SVG.

use anyhow::Result;
use plotters::prelude::*;

use crate::units::DAY;

/// Okabe and Ito's colours, which the colour-blind can tell apart.
pub const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
];

#[derive(Clone, Copy)]
pub enum Scale {
    /// From 0 to at least this.
    Linear(f64),
    /// Smaller values than this are drawn as it.
    Logarithmic(f64),
}

pub struct Plot {
    pub title: &'static str,
    pub scale: Scale,
    pub show: fn(f64) -> String,
    /// A name, and a value or a gap for each time.
    pub lines: Vec<(String, Vec<Option<f64>>)>,
}

impl Plot {
    /// It holds numbers only: the title and the legend are the page's to write.
    pub fn svg(&self, times: &[f64]) -> Result<String> {
        let height = |value: f64| match self.scale {
            Scale::Linear(_) => value,
            Scale::Logarithmic(least) => value.max(least).log10(),
        };
        let heights =
            self.lines.iter().flat_map(|(_, values)| values).flatten().map(|&value| height(value));
        let (low, high) = heights
            .fold(None, |span: Option<(f64, f64)>, y| {
                Some(span.map_or((y, y), |(low, high)| (low.min(y), high.max(y))))
            })
            .unwrap_or_default();
        let (range, labels) = match self.scale {
            Scale::Linear(least) => (0.0..high.max(least) * 1.04, 6),
            Scale::Logarithmic(_) => {
                let decades = low.floor()..high.floor() + 1.0;
                let labels = (decades.end - decades.start) as usize + 1;
                (decades, labels)
            }
        };
        let label = |&y: &f64| {
            (self.show)(if matches!(self.scale, Scale::Linear(_)) { y } else { 10_f64.powf(y) })
        };
        let end = times.last().copied().unwrap_or(1.0);
        let units = [(DAY, "d"), (3600.0, "h"), (60.0, "min")];
        let (unit, suffix) =
            units.into_iter().find(|(unit, _)| end > 4.0 * unit).unwrap_or((1.0, "s"));

        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, (520, 240)).into_drawing_area();
            let mut chart = ChartBuilder::on(&area)
                .margin(10)
                .margin_right(24)
                .x_label_area_size(24)
                .y_label_area_size(58)
                .build_cartesian_2d(0.0..end / unit, range)?;
            chart
                .configure_mesh()
                .max_light_lines(0)
                .bold_line_style(BLACK.mix(0.08))
                .axis_style(BLACK.mix(0.4))
                .label_style(("sans-serif", 15))
                .x_labels(8)
                .y_labels(labels)
                .x_label_formatter(&|x| format!("{} {suffix}", crate::units::count(*x)))
                .y_label_formatter(&label)
                .draw()?;
            for ((_, values), colour) in self.lines.iter().zip(COLOURS) {
                let points: Vec<Option<(f64, f64)>> = times
                    .iter()
                    .zip(values)
                    .map(|(x, y)| Some((x / unit, height((*y)?))))
                    .collect();
                for stretch in points.split(Option::is_none).filter(|stretch| !stretch.is_empty()) {
                    chart.draw_series(LineSeries::new(
                        stretch.iter().flatten().copied(),
                        colour.stroke_width(2),
                    ))?;
                }
            }
            area.present()?;
        }
        Ok(svg)
    }
}
