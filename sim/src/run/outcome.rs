//! What a run found.

use serde::Serialize;

use crate::inputs::{Design, Inputs};
use crate::units::time;

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub scenario: String,
    pub about: String,
    pub design: Design,
    pub seed: u64,
    pub servers: usize,
    pub duration_seconds: f64,
    /// Whether a queue filled, or was on its way to at the end.
    pub overloaded: bool,
    pub overload: Option<Overload>,
    /// From the end of the last incident until the goals are met again: 0 if they were never missed
    /// because of it, and null if they are still missed at the end.
    pub time_to_recover_seconds: Option<f64>,
    /// For how long in all the goals were missed, for any reason.
    pub troubled_seconds: f64,
    pub page: Latency,
    /// Until a post is acknowledged.
    pub post: Latency,
    /// Until a post is in the last follower's list.
    pub delivery: Latency,
    pub scripted_posts: Vec<ScriptedPost>,
    pub queues: Vec<Queue>,
    pub timeline: Vec<Point>,
    /// The machine whose costs were used.
    pub hardware: String,
    pub inputs: Inputs,
}

#[derive(Debug, Serialize)]
pub struct Overload {
    pub queue: &'static str,
    /// Past the duration, it is a projection of the last flow.
    pub fills_at_seconds: f64,
}

/// The times are of the requests that succeeded, and null if none did.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Latency {
    pub p50_seconds: Option<f64>,
    pub p99_seconds: Option<f64>,
    pub max_seconds: Option<f64>,
    pub failed_share: f64,
}

#[derive(Debug, Serialize)]
pub struct ScriptedPost {
    pub at_seconds: f64,
    pub followers: f64,
    pub delivery_seconds: Option<f64>,
}

/// The like queues of all servers. Each list has a value for each point of the timeline.
#[derive(Debug, Default, Serialize)]
pub struct Queue {
    pub name: &'static str,
    pub items: &'static str,
    pub fills_at_seconds: Option<f64>,
    /// The most items that waited.
    pub backlog: Vec<f64>,
    pub utilisation: Vec<f64>,
    /// The utilisation of the busiest one.
    pub busiest: Vec<f64>,
}

/// The stretch of time that ends at `seconds`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Point {
    pub seconds: f64,
    pub posts_per_second: f64,
    pub pages_per_second: f64,
    pub warm_share: f64,
    pub page: Latency,
    pub post: Latency,
    pub delivery: Latency,
}

impl Outcome {
    /// The finding, in a sentence or two.
    pub fn verdict(&self) -> String {
        let recovery = match self.time_to_recover_seconds {
            None => "It is still missing its goals at the end.".to_owned(),
            Some(_) if self.troubled_seconds == 0.0 => "It meets its goals throughout.".to_owned(),
            Some(0.0) => format!("It misses its goals for {} in all.", time(self.troubled_seconds)),
            Some(seconds) => format!(
                "It recovers {} after the incident, and misses its goals for {} in all.",
                time(seconds),
                time(self.troubled_seconds)
            ),
        };
        let Some(Overload { queue, fills_at_seconds }) = self.overload else { return recovery };
        let fills = if fills_at_seconds > self.duration_seconds {
            "is growing and would fill"
        } else {
            "fills"
        };
        format!(
            "OVERLOADED: the queue \"{queue}\" {fills} at {}. {recovery}",
            time(fills_at_seconds)
        )
    }
}
