//! The event loop.
//!
//! Events are the scenario's incidents, the posts of the largest accounts, the steps of a sample of
//! traced requests, and ticks that renew the flow of all the other requests.

use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::ProgressBar;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::arrivals::{Arrivals, Offered};
use super::pipeline::{Next, Pipeline, Post};
use super::recorder::{Measure, Recorder, Trace};
use super::station::exponential;
use super::{Run, Scenario};
use crate::inputs::Inputs;
use crate::units::Given;
use crate::workload::Workload;

const TICKS_PER_POINT: usize = 4;

/// How finely a run is simulated.
#[derive(Clone, Copy, Debug)]
pub struct Detail {
    /// The points of each plot.
    pub points: usize,
    /// The pages traced, and again the posts.
    pub traces: usize,
}

impl Detail {
    pub const USUAL: Self = Self { points: 240, traces: 72_000 };
}

enum Event<S> {
    Tick {
        ends_point: bool,
    },
    /// Something has changed between two ticks.
    Reflow,
    Fail {
        victims: Vec<usize>,
        until: f64,
    },
    Sample,
    LargePost,
    ScriptedPost {
        followers: f64,
    },
    Step(Trace, S),
}

struct Engine<'a, P: Pipeline> {
    pipeline: P,
    arrivals: Arrivals<'a>,
    workload: Workload,
    recorder: Recorder,
    rng: SmallRng,
    /// By time, whose bits sort as it does, and then by the order of scheduling.
    events: BTreeMap<(u64, u64), Event<P::Step>>,
    scheduled: u64,
    duration: f64,
    traces_per_second: f64,
    offered: Offered,
    /// The posts of the users before this one are events; the rest are in the flows.
    large_accounts: u32,
    /// What the posts in the flows add to the mean number of followers.
    small_audience: f64,
    /// No moment has more large posts a second than this.
    large_post_bound: f64,
}

pub(super) fn simulate<P: Pipeline>(
    pipeline: P,
    run: &Run<'_>,
    progress: &ProgressBar,
) -> Result<(P, Recorder)> {
    let Run { scenario, inputs, detail, seed, .. } = *run;
    let (duration, workload) = (scenario.duration.get(), inputs.workload());
    let surges = scenario.surges.iter().map(|surge| surge.rate.per_second(inputs));
    let highest_rate = surges.fold(inputs.peak_rate, f64::max);
    let large_share = (detail.traces as f64 / 8.0 / (highest_rate * duration)).min(1e-3);
    let large_accounts = (inputs.users * large_share) as u32;
    let large_audience: f64 =
        (0..large_accounts).map(|user| followers(&workload, inputs, user)).sum();
    let mut engine = Engine {
        pipeline,
        arrivals: Arrivals::new(inputs, scenario),
        workload,
        recorder: Recorder::new(duration, detail.points, inputs),
        rng: SmallRng::seed_from_u64(seed),
        events: BTreeMap::new(),
        scheduled: 0,
        duration,
        traces_per_second: detail.traces as f64 / duration,
        offered: Offered::default(),
        large_accounts,
        small_audience: (inputs.following - large_audience / inputs.users).max(0.0),
        large_post_bound: highest_rate * f64::from(large_accounts) / inputs.users,
    };
    engine.script(scenario, inputs, detail)?;
    progress.set_length(detail.points as u64);
    while let Some(((time, _), event)) = engine.events.pop_first() {
        progress.inc(matches!(event, Event::Tick { ends_point: true }).into());
        engine.handle(f64::from_bits(time), event, inputs);
    }
    Ok((engine.pipeline, engine.recorder))
}

fn followers(workload: &Workload, inputs: &Inputs, user: u32) -> f64 {
    workload.expected_followers(user).min(inputs.largest_account)
}

impl<P: Pipeline> Engine<'_, P> {
    fn script(&mut self, scenario: &Scenario, inputs: &Inputs, detail: Detail) -> Result<()> {
        let ticks = detail.points * TICKS_PER_POINT;
        for tick in 0..=ticks {
            let ends_point = tick > 0 && tick.is_multiple_of(TICKS_PER_POINT);
            self.schedule(self.duration * (tick as f64 / ticks as f64), Event::Tick { ends_point });
        }
        for surge in &scenario.surges {
            self.schedule(surge.at.get(), Event::Reflow);
            self.schedule(surge.end(), Event::Reflow);
        }
        for post in &scenario.posts {
            let followers = post.followers.map_or(inputs.largest_account, Given::get);
            self.schedule(post.at.get(), Event::ScriptedPost { followers });
        }
        for outage in &scenario.outages {
            let victims = self.pipeline.fleet().victims(outage)?;
            let dark = outage.duration.map_or(f64::INFINITY, Given::get);
            let until = outage.at.get() + dark + self.pipeline.load_time();
            self.schedule(outage.at.get(), Event::Fail { victims, until });
            self.schedule(until, Event::Reflow);
        }
        self.schedule(0.0, Event::Sample);
        self.schedule_next(0.0, self.large_post_bound, Event::LargePost);
        Ok(())
    }

    /// Only requests already under way go on past the end.
    fn schedule(&mut self, time: f64, event: Event<P::Step>) {
        if time <= self.duration || matches!(event, Event::Step(..)) {
            self.scheduled += 1;
            self.events.insert((time.abs().to_bits(), self.scheduled), event);
        }
    }

    fn schedule_next(&mut self, now: f64, per_second: f64, event: Event<P::Step>) {
        let gap = exponential(&mut self.rng) / per_second;
        self.schedule(now + gap, event);
    }

    fn handle(&mut self, now: f64, event: Event<P::Step>, inputs: &Inputs) {
        match event {
            Event::Tick { ends_point } => {
                self.reflow(now);
                if ends_point {
                    self.recorder.end_point(now, self.offered, &mut self.pipeline);
                }
            }
            Event::Reflow => self.reflow(now),
            Event::Fail { victims, until } => {
                let fleet = self.pipeline.fleet();
                fleet.fail(&victims, now, until);
                let mut changes: Vec<f64> = fleet
                    .shards
                    .iter()
                    .flat_map(|shard| [shard.readable_at, shard.writable_at])
                    .collect();
                changes.sort_by(f64::total_cmp);
                changes.dedup();
                for time in changes.into_iter().filter(|&time| time > now) {
                    self.schedule(time, Event::Reflow);
                }
                self.reflow(now);
            }
            Event::Sample => {
                let step = self.pipeline.page(&mut self.rng);
                let weight = self.offered.pages / self.traces_per_second;
                self.advance(now, Trace::new(Measure::Page, now, weight), step);
                let author = self.rng.random_range(self.large_accounts..self.workload.users());
                let post =
                    Post { followers: followers(&self.workload, inputs, author), is_large: false };
                let weight = self.offered.posts / self.traces_per_second;
                self.start_post(post, Trace::new(Measure::Post, now, weight));
                self.schedule_next(now, self.traces_per_second, Event::Sample);
            }
            Event::LargePost => {
                let rate = self.offered.posts * f64::from(self.large_accounts) / inputs.users;
                if self.rng.random::<f64>() * self.large_post_bound < rate {
                    let author = self.rng.random_range(0..self.large_accounts);
                    let post = Post {
                        followers: followers(&self.workload, inputs, author),
                        is_large: true,
                    };
                    self.start_post(post, Trace::new(Measure::Post, now, 1.0));
                }
                self.schedule_next(now, self.large_post_bound, Event::LargePost);
            }
            Event::ScriptedPost { followers } => {
                let trace = self.recorder.follow_post(now, followers);
                self.start_post(Post { followers, is_large: true }, trace);
            }
            Event::Step(trace, step) => self.advance(now, trace, step),
        }
    }

    fn reflow(&mut self, now: f64) {
        self.offered = self.arrivals.at(now);
        self.pipeline.fleet().elect(now);
        self.pipeline.flow(now, self.offered, self.small_audience);
        self.recorder.note_backlogs(&mut self.pipeline);
    }

    fn start_post(&mut self, post: Post, trace: Trace) {
        let step = self.pipeline.post(post, &mut self.rng);
        self.advance(trace.began, trace, step);
    }

    fn advance(&mut self, now: f64, trace: Trace, step: P::Step) {
        match self.pipeline.advance(step, now, &mut self.rng) {
            Some(Next::Step(after, step)) if after.is_finite() => {
                self.schedule(now + after, Event::Step(trace, step));
            }
            Some(Next::Acknowledged(after, step)) if after.is_finite() => {
                self.recorder.finish(trace, now + after);
                let trace = Trace { measure: Measure::Delivery, ..trace };
                self.schedule(now + after, Event::Step(trace, step));
            }
            Some(Next::Done(after)) if after.is_finite() => {
                self.recorder.finish(trace, now + after)
            }
            _ => self.recorder.refuse(trace, now),
        }
    }
}
