//! A seeded discrete-event simulation of a deployment through a scenario.

mod arrivals;
mod engine;
mod fleet;
mod outcome;
mod pipeline;
mod recorder;
mod reference;
mod roostdb;
mod scenario;
mod station;
#[cfg(test)]
mod tests;

use anyhow::Result;
use indicatif::ProgressBar;

pub use engine::Detail;
use outcome::Overload;
pub use outcome::{Latency, Outcome, Point, Queue};
use pipeline::Pipeline;
use recorder::Measure;
pub use scenario::{BUILT_IN, Scenario};

use crate::inputs::{Design, Inputs};
use crate::model::Profile;
use crate::size::plan;

/// Everything that decides a run, but for the design.
pub struct Run<'a> {
    pub scenario: &'a Scenario,
    pub inputs: &'a Inputs,
    pub profile: &'a Profile,
    pub detail: Detail,
    pub seed: u64,
}

impl Run<'_> {
    pub fn simulate(&self, design: Design, progress: &ProgressBar) -> Result<Outcome> {
        self.scenario.check(self.inputs)?;
        match design {
            Design::Roostdb => {
                let model = plan(self.inputs, self.profile)?;
                self.through(roostdb::Roostdb::new(&model, self.profile), design, progress)
            }
            Design::Reference => self.through(
                reference::Reference::new(self.inputs, self.profile)?,
                design,
                progress,
            ),
        }
    }

    fn through(
        &self,
        pipeline: impl Pipeline,
        design: Design,
        progress: &ProgressBar,
    ) -> Result<Outcome> {
        let Self { scenario, inputs, seed, .. } = *self;
        let (mut pipeline, recorder) = engine::simulate(pipeline, self, progress)?;
        let (duration, troubles) = (scenario.duration.get(), recorder.troubles());
        let overloads = recorder.queues.iter().filter_map(|queue| {
            Some(Overload { queue: queue.name, fills_at_seconds: queue.fills_at_seconds? })
        });
        let overload = overloads.min_by(|a, b| a.fills_at_seconds.total_cmp(&b.fills_at_seconds));
        Ok(Outcome {
            scenario: scenario.name.clone(),
            about: scenario.about.clone(),
            design,
            seed,
            servers: pipeline.fleet().nodes(),
            duration_seconds: duration,
            overloaded: overload.is_some(),
            overload,
            time_to_recover_seconds: self.time_to_recover(&troubles, recorder.width()),
            troubled_seconds: troubles
                .iter()
                .fold(0.0, |sum, (start, end)| sum + end.min(duration) - start),
            page: recorder.overall(Measure::Page),
            post: recorder.overall(Measure::Post),
            delivery: recorder.overall(Measure::Delivery),
            timeline: recorder.timeline(),
            scripted_posts: recorder.posts,
            queues: recorder.queues,
            hardware: self.profile.hardware.clone(),
            inputs: inputs.clone(),
        })
    }

    /// Trouble that begins well after the last incident is not that incident's doing.
    fn time_to_recover(&self, troubles: &[(f64, f64)], point: f64) -> Option<f64> {
        if troubles.last().is_some_and(|(_, end)| end.is_infinite()) {
            return None;
        }
        let Some(over) = self.scenario.incidents().map(|(_, end)| end).reduce(f64::max) else {
            return Some(0.0);
        };
        let caused = troubles.iter().filter(|(start, _)| *start <= over + 2.0 * point);
        Some(caused.map(|(_, end)| end - over).fold(0.0, f64::max))
    }
}
