//! How many requests come in at each moment.

use std::f64::consts::TAU;

use super::Scenario;
use crate::inputs::Inputs;
use crate::solve::threshold;
use crate::units::{DAY, Given};

/// Requests a second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offered {
    pub posts: f64,
    pub pages: f64,
}

pub struct Arrivals<'a> {
    inputs: &'a Inputs,
    scenario: &'a Scenario,
    /// How narrow the daily peak must be for the day to have the right average.
    sharpness: f64,
}

/// One smooth hump a day, which is 1 at the peak and never negative.
fn hump(sharpness: f64, since_peak: f64) -> f64 {
    (sharpness * ((TAU * since_peak / DAY).cos() - 1.0)).exp()
}

impl<'a> Arrivals<'a> {
    pub fn new(inputs: &'a Inputs, scenario: &'a Scenario) -> Self {
        let mean = |sharpness: f64| {
            (0..1440).map(|minute| hump(sharpness, f64::from(minute) * 60.0)).sum::<f64>() / 1440.0
        };
        let sharpness = threshold(1e-9, 1e4, |s| mean(s) <= inputs.average_rate / inputs.peak_rate);
        Self { inputs, scenario, sharpness }
    }

    pub fn at(&self, now: f64) -> Offered {
        let since_peak = now - self.scenario.before_peak.map_or(0.0, Given::get);
        let usual = self.inputs.peak_rate * hump(self.sharpness, since_peak);
        let (mut posts, mut read_for) = (usual, usual);
        for surge in self.scenario.surges.iter().filter(|s| (s.at.get()..s.end()).contains(&now)) {
            let rate = surge.rate.per_second(self.inputs);
            posts = posts.max(rate);
            if surge.reads_follow {
                read_for = read_for.max(rate);
            }
        }
        Offered { posts, pages: read_for * self.inputs.reads_per_tweet }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::parse;

    #[test]
    fn a_day_has_the_stated_average_and_peak() {
        let day = Scenario::find("day".as_ref()).unwrap();
        for source in ["", "average_rate = 100\npeak_rate = 500"] {
            let inputs = parse(source).unwrap();
            let arrivals = Arrivals::new(&inputs, &day);
            let mean =
                (0..864).map(|n| arrivals.at(f64::from(n) * 100.0).posts).sum::<f64>() / 864.0;
            assert!((mean / inputs.average_rate - 1.0).abs() < 1e-3, "{mean}");
            assert_eq!(arrivals.at(20.0 * 3600.0).posts, inputs.peak_rate);
        }
    }
}
