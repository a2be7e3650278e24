//! Gathers a run's measurements, point by point.

use super::arrivals::Offered;
use super::outcome::{Latency, Point, Queue, ScriptedPost};
use super::pipeline::Pipeline;
use crate::inputs::Inputs;

/// A point is troubled when more than this share of its pages or posts fail or miss their goal.
const TOLERATED: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Page,
    /// Until a post is acknowledged.
    Post,
    /// Until it is in the last follower's list.
    Delivery,
}

/// A request that is followed from step to step.
#[derive(Clone, Copy, Debug)]
pub struct Trace {
    pub measure: Measure,
    pub began: f64,
    /// How many real requests it stands for.
    pub weight: f64,
    pub scripted: Option<usize>,
}

impl Trace {
    pub fn new(measure: Measure, began: f64, weight: f64) -> Self {
        Self { measure, began, weight, scripted: None }
    }
}

/// The traces of one measure that began in one point.
#[derive(Clone, Default)]
struct Samples {
    /// Seconds, and weight.
    finished: Vec<(f64, f64)>,
    refused: f64,
    /// The weight of those that were refused or late, and when the last of them ended.
    missed: f64,
    last_miss: f64,
}

impl Samples {
    fn weight(&self) -> f64 {
        self.refused + self.finished.iter().map(|(_, weight)| weight).sum::<f64>()
    }

    fn miss(&mut self, weight: f64, now: f64) {
        self.missed += weight;
        self.last_miss = self.last_miss.max(now);
    }
}

pub struct Recorder {
    width: f64,
    /// By measure. An acknowledgement has no goal of its own.
    goals: [f64; 3],
    samples: Vec<[Samples; 3]>,
    backlogs: Vec<f64>,
    pub queues: Vec<Queue>,
    pub posts: Vec<ScriptedPost>,
    points: Vec<Point>,
}

impl Recorder {
    pub fn new(duration: f64, points: usize, inputs: &Inputs) -> Self {
        Self {
            width: duration / points as f64,
            goals: [inputs.page_goal, f64::INFINITY, inputs.delivery_goal],
            samples: vec![Default::default(); points],
            backlogs: Vec::new(),
            queues: Vec::new(),
            posts: Vec::new(),
            points: Vec::new(),
        }
    }

    pub fn follow_post(&mut self, now: f64, followers: f64) -> Trace {
        self.posts.push(ScriptedPost { at_seconds: now, followers, delivery_seconds: None });
        Trace { scripted: Some(self.posts.len() - 1), ..Trace::new(Measure::Post, now, 1.0) }
    }

    pub fn finish(&mut self, trace: Trace, now: f64) {
        let (took, goal) = (now - trace.began, self.goals[trace.measure as usize]);
        if let (Some(post), Measure::Delivery) = (trace.scripted, trace.measure) {
            self.posts[post].delivery_seconds = Some(took);
        }
        let samples = self.samples_of(trace);
        samples.finished.push((took, trace.weight));
        if took > goal {
            samples.miss(trace.weight, now);
        }
    }

    pub fn refuse(&mut self, trace: Trace, now: f64) {
        let samples = self.samples_of(trace);
        samples.refused += trace.weight;
        samples.miss(trace.weight, now);
        if trace.measure == Measure::Post {
            self.refuse(Trace { measure: Measure::Delivery, ..trace }, now);
        }
    }

    pub fn note_backlogs(&mut self, pipeline: &mut impl Pipeline) {
        let groups = pipeline.groups();
        self.backlogs.resize(groups.len(), 0.0);
        for (most, group) in self.backlogs.iter_mut().zip(groups) {
            let work: f64 = group.stations.iter().map(|station| station.backlog()).sum();
            *most = most.max(work / group.work_per_item.max(1e-12));
        }
    }

    pub fn end_point(&mut self, now: f64, offered: Offered, pipeline: &mut impl Pipeline) {
        self.points.push(Point {
            seconds: now,
            posts_per_second: offered.posts,
            pages_per_second: offered.pages,
            warm_share: pipeline.warmth(),
            ..Point::default()
        });
        for (number, group) in pipeline.groups().into_iter().enumerate() {
            if number == self.queues.len() {
                self.queues.push(Queue {
                    name: group.name,
                    items: group.items,
                    ..Queue::default()
                });
            }
            let busy: Vec<f64> =
                group.stations.iter_mut().map(|s| s.take_busy_time(now) / self.width).collect();
            let queue = &mut self.queues[number];
            queue.backlog.push(std::mem::take(&mut self.backlogs[number]));
            queue.utilisation.push(busy.iter().sum::<f64>() / busy.len() as f64);
            queue.busiest.push(busy.into_iter().fold(0.0, f64::max));
            queue.fills_at_seconds =
                group.stations.iter().filter_map(|s| s.fills_at()).reduce(f64::min);
        }
    }

    /// The latency of a measure over the whole run.
    pub fn overall(&self, measure: Measure) -> Latency {
        latency(self.samples.iter().map(|point| &point[measure as usize]))
    }

    pub fn timeline(&self) -> Vec<Point> {
        let complete = |(point, [page, post, delivery]): (&Point, &[Samples; 3])| Point {
            page: latency([page]),
            post: latency([post]),
            delivery: latency([delivery]),
            ..point.clone()
        };
        self.points.iter().zip(&self.samples).map(complete).collect()
    }

    /// The spans in which goals were missed: from the start of a point to the end of the last late
    /// request, or to infinity if the last point is troubled.
    pub fn troubles(&self) -> Vec<(f64, f64)> {
        let mut spans: Vec<(f64, f64)> = Vec::new();
        let mut previous: Option<usize> = None;
        for (point, samples) in self.samples.iter().enumerate() {
            let troubled = samples.iter().filter(|s| s.missed > TOLERATED * s.weight());
            let Some(mut end) = troubled.map(|s| s.last_miss).reduce(f64::max) else { continue };
            if point + 1 == self.samples.len() {
                end = f64::INFINITY;
            }
            let start = point as f64 * self.width;
            match spans.last_mut() {
                Some(span) if previous.map(|p| p + 1) == Some(point) || start <= span.1 => {
                    span.1 = span.1.max(end)
                }
                _ => spans.push((start, end)),
            }
            previous = Some(point);
        }
        spans
    }

    pub fn width(&self) -> f64 {
        self.width
    }

    fn samples_of(&mut self, trace: Trace) -> &mut Samples {
        let point = ((trace.began / self.width) as usize).min(self.samples.len() - 1);
        &mut self.samples[point][trace.measure as usize]
    }
}

fn latency<'a>(samples: impl IntoIterator<Item = &'a Samples>) -> Latency {
    let (mut finished, mut refused): (Vec<(f64, f64)>, f64) = (Vec::new(), 0.0);
    for samples in samples {
        finished.extend(samples.finished.iter().filter(|(_, weight)| *weight > 0.0));
        refused += samples.refused;
    }
    finished.sort_by(|a, b| a.0.total_cmp(&b.0));
    let total: f64 = finished.iter().map(|(_, weight)| weight).sum();
    let quantile = |share: f64| {
        let mut below = 0.0;
        let reached = finished.iter().find(|(_, weight)| {
            below += weight;
            below >= share * total
        });
        reached.map(|&(seconds, _)| seconds)
    };
    Latency {
        p50_seconds: quantile(0.5),
        p99_seconds: quantile(0.99),
        max_seconds: finished.last().map(|&(seconds, _)| seconds),
        failed_share: if refused > 0.0 { refused / (refused + total) } else { 0.0 },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::parse;

    #[test]
    fn percentiles_count_each_trace_by_its_weight() {
        let mut recorder = Recorder::new(10.0, 2, &parse("").unwrap());
        for (seconds, weight) in [(0.001, 40.0), (0.002, 58.0), (0.003, 1.5), (0.004, 0.5)] {
            recorder.finish(Trace::new(Measure::Page, 0.0, weight), seconds);
        }
        recorder.refuse(Trace::new(Measure::Page, 0.0, 25.0), 0.0);
        let Latency { p50_seconds, p99_seconds, max_seconds, failed_share } =
            recorder.overall(Measure::Page);
        assert_eq!(
            (p50_seconds, p99_seconds, max_seconds),
            (Some(0.002), Some(0.003), Some(0.004))
        );
        assert_eq!(failed_share, 0.2);
    }
}
