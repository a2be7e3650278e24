//! What the engine needs from a design.

use rand::rngs::SmallRng;

use super::arrivals::Offered;
use super::fleet::Fleet;
use super::station::Station;

/// The stations of one design, and the way of a request through them.
pub trait Pipeline {
    /// Where a traced request is.
    type Step;

    fn fleet(&mut self) -> &mut Fleet;

    /// The time that a restarted server takes to load its data.
    fn load_time(&self) -> f64;

    /// Sets the untraced flows from `now` on. Their posts have `audience` followers on average.
    fn flow(&mut self, now: f64, offered: Offered, audience: f64);

    fn post(&mut self, post: Post, rng: &mut SmallRng) -> Self::Step;

    fn page(&mut self, rng: &mut SmallRng) -> Self::Step;

    /// Takes a request one step on. `None` means that it was refused.
    fn advance(
        &mut self,
        step: Self::Step,
        now: f64,
        rng: &mut SmallRng,
    ) -> Option<Next<Self::Step>>;

    fn groups(&mut self) -> Vec<&mut Group>;

    /// The share of the readers who have a friend list in memory.
    fn warmth(&self) -> f64;
}

#[derive(Clone, Copy, Debug)]
pub struct Post {
    pub followers: f64,
    /// A large post is left out of the flows and brings its own work. Any other only looks.
    pub is_large: bool,
}

impl Post {
    /// The wait at a station where it needs `work`, and that work.
    pub fn through(
        self,
        station: &mut Station,
        now: f64,
        work: f64,
        rng: &mut SmallRng,
    ) -> Option<f64> {
        let wait =
            if self.is_large { station.submit(now, work) } else { station.visit(now, rng)? };
        Some(wait + work / station.speed())
    }
}

/// What follows a step, and after how long.
pub enum Next<S> {
    Step(f64, S),
    /// The author gets a reply, and the post goes on to the followers.
    Acknowledged(f64, S),
    Done(f64),
}

/// The like stations of a fleet.
pub struct Group {
    pub name: &'static str,
    /// What waits in it, in the plural.
    pub items: &'static str,
    pub work_per_item: f64,
    pub stations: Vec<Station>,
}

impl Group {
    pub fn new(name: &'static str, items: &'static str, count: usize, station: Station) -> Self {
        Self { name, items, work_per_item: 1.0, stations: vec![station; count] }
    }

    /// The station with the longest queue.
    pub fn slowest(&self) -> usize {
        let waits = self.stations.iter().map(Station::wait).enumerate();
        waits.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(station, _)| station)
    }
}

/// The wait until `ready_at`, unless the client gives up first.
pub fn wait_for(ready_at: f64, now: f64, timeout: f64) -> Option<f64> {
    Some((ready_at - now).max(0.0)).filter(|&wait| wait <= timeout)
}
