//! A first-come, first-served queue in front of one resource.
//!
//! Most jobs are never events: they are a Poisson flow of known rate. When a traced request
//! arrives, the station plays the jobs just before it one by one, enough of them to forget where
//! the play began, and treats the earlier ones as a fluid. A traced request therefore meets the
//! wait that a simulation of every job would give it, at a cost that does not grow with the rate.

use rand::Rng;

/// Enough to reach the steady state up to a utilisation of about 85%.
const MAX_PLAYED_JOBS: f64 = 300.0;

/// The untraced jobs that arrive at a station.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    pub jobs_per_second: f64,
    pub work_per_second: f64,
}

impl Flow {
    fn mean_work(self) -> f64 {
        if self.jobs_per_second > 0.0 { self.work_per_second / self.jobs_per_second } else { 0.0 }
    }
}

/// How the work of one job varies.
#[derive(Clone, Copy, Debug)]
pub enum JobSizes {
    Equal,
    Exponential,
}

/// Work is in any unit, such as CPU seconds or bytes.
#[derive(Clone, Debug)]
pub struct Station {
    /// Work done in a second.
    speed: f64,
    /// Work that the queue holds; more is shed.
    capacity: f64,
    sizes: JobSizes,
    flow: Flow,
    clock: f64,
    paused_until: f64,
    backlog: f64,
    served: f64,
    filled_at: Option<f64>,
}

impl Station {
    pub fn new(speed: f64, capacity: f64, sizes: JobSizes) -> Self {
        Self {
            speed,
            capacity,
            sizes,
            flow: Flow::default(),
            clock: 0.0,
            paused_until: 0.0,
            backlog: 0.0,
            served: 0.0,
            filled_at: None,
        }
    }

    pub fn set_flow(&mut self, now: f64, flow: Flow) {
        self.pour(now);
        self.flow = flow;
    }

    /// Does no work from `now` until `resume`.
    pub fn pause(&mut self, now: f64, resume: f64) {
        self.pour(now);
        self.paused_until = resume;
    }

    /// Queues work that is not part of the flow, and returns the wait before it starts.
    pub fn submit(&mut self, now: f64, work: f64) -> f64 {
        self.pour(now);
        let wait = self.wait();
        self.add(work);
        wait
    }

    /// The wait of a traced job that arrives now, or `None` if it is shed.
    pub fn visit(&mut self, now: f64, rng: &mut impl Rng) -> Option<f64> {
        let load = self.load();
        let jobs = (2.0 + 10.0 * load / (1.0 - load).powi(2)).min(MAX_PLAYED_JOBS);
        self.pour(now - jobs / self.flow.jobs_per_second);
        // Behind a long queue the scatter of single jobs makes no difference.
        if self.clock >= self.paused_until && self.backlog < MAX_PLAYED_JOBS * self.flow.mean_work()
        {
            self.play(now, rng);
        }
        self.pour(now);
        let shed = self.backlog >= self.capacity && rng.random::<f64>() * load >= 1.0;
        (!shed).then(|| self.wait())
    }

    /// The wait of a job that arrives at the station's last update.
    pub fn wait(&self) -> f64 {
        (self.paused_until - self.clock).max(0.0) + self.backlog / self.speed
    }

    pub fn speed(&self) -> f64 {
        self.speed
    }

    pub fn backlog(&self) -> f64 {
        self.backlog
    }

    /// The flow's work that leaves in a second.
    pub fn throughput(&self) -> f64 {
        if self.clock < self.paused_until {
            0.0
        } else if self.backlog > 0.0 {
            self.speed
        } else {
            self.flow.work_per_second.min(self.speed)
        }
    }

    /// The seconds spent working up to `now` since the last call.
    pub fn take_busy_time(&mut self, now: f64) -> f64 {
        self.pour(now);
        std::mem::take(&mut self.served) / self.speed
    }

    /// When the queue first filled, or else when it will if the flow goes on as it is.
    pub fn fills_at(&self) -> Option<f64> {
        let speed = if self.paused_until.is_finite() { self.speed } else { 0.0 };
        let growth = self.flow.work_per_second - speed;
        let projected = self.clock + (self.capacity - self.backlog) / growth;
        self.filled_at.or((growth > 0.0).then_some(projected))
    }

    fn load(&self) -> f64 {
        self.flow.work_per_second / self.speed
    }

    fn add(&mut self, work: f64) {
        self.backlog += work;
        if self.backlog > self.capacity {
            self.backlog = self.capacity;
            self.filled_at.get_or_insert(self.clock);
        }
    }

    fn pour(&mut self, until: f64) {
        self.pass(until.min(self.paused_until), self.flow.work_per_second, 0.0);
        self.pass(until, self.flow.work_per_second, self.speed);
    }

    fn play(&mut self, until: f64, rng: &mut impl Rng) {
        loop {
            let arrival = self.clock + exponential(rng) / self.flow.jobs_per_second;
            self.pass(arrival.min(until), 0.0, self.speed);
            // Late in a long run, a gap can be too small to move the clock.
            if arrival >= until || self.backlog > 2.0 * MAX_PLAYED_JOBS * self.flow.mean_work() {
                return;
            }
            let size = match self.sizes {
                JobSizes::Equal => 1.0,
                JobSizes::Exponential => exponential(rng),
            };
            self.add(size * self.flow.mean_work());
        }
    }

    fn pass(&mut self, until: f64, inflow: f64, speed: f64) {
        let elapsed = until - self.clock;
        if elapsed <= 0.0 {
            return;
        }
        let offered = self.backlog + inflow * elapsed;
        let served = offered.min(speed * elapsed);
        if offered - served > self.capacity {
            self.filled_at
                .get_or_insert(self.clock + (self.capacity - self.backlog) / (inflow - speed));
        }
        self.served += served;
        self.backlog = (offered - served).min(self.capacity);
        self.clock = until;
    }
}

/// A draw with mean 1.
pub fn exponential(rng: &mut impl Rng) -> f64 {
    -(1.0 - rng.random::<f64>()).ln()
}

/// The time to get through a step that serves everyone waiting in one round, one round at a time,
/// as a group commit and a read barrier do. An arrival never joins the round in progress.
pub fn batched_wait(round: f64, arrivals_per_second: f64, rng: &mut impl Rng) -> f64 {
    let arrivals = arrivals_per_second * round;
    let busy = arrivals / (arrivals + (-arrivals).exp());
    round + if rng.random::<f64>() < busy { rng.random::<f64>() * round } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::SmallRng;

    use super::*;

    const SERVICE: f64 = 1e-5;

    fn station(load: f64, capacity: f64, sizes: JobSizes) -> Station {
        let mut station = Station::new(1.0, capacity, sizes);
        station.set_flow(0.0, Flow { jobs_per_second: load / SERVICE, work_per_second: load });
        station
    }

    /// Sorted waits, in service times, of visitors who come `gap` service times apart on average.
    fn waits(load: f64, sizes: JobSizes, gap: f64, visitors: usize) -> Vec<f64> {
        let mut station = station(load, f64::INFINITY, sizes);
        let mut rng = SmallRng::seed_from_u64(7);
        let mut now = 0.0;
        let mut waits: Vec<f64> = (0..visitors)
            .map(|_| {
                now += exponential(&mut rng) * gap * SERVICE;
                station.visit(now, &mut rng).unwrap() / SERVICE
            })
            .collect();
        waits.sort_by(f64::total_cmp);
        waits
    }

    fn mean(values: &[f64]) -> f64 {
        values.iter().sum::<f64>() / values.len() as f64
    }

    #[track_caller]
    fn assert_near(found: f64, expected: f64, tolerance: f64) {
        assert!((found / expected - 1.0).abs() <= tolerance, "{found} is not near {expected}");
    }

    /// Visitors so close that every job is played, and so far apart that nearly all are skipped.
    const GAPS: [(f64, usize); 2] = [(2.0, 300_000), (1e6, 20_000)];

    #[test]
    fn waits_agree_with_m_m_1() {
        for (gap, visitors) in GAPS {
            for load in [0.3, 0.6, 0.8] {
                let waits = waits(load, JobSizes::Exponential, gap, visitors);
                assert_near(mean(&waits), load / (1.0 - load), 0.05);
                assert_near(waits[visitors * 99 / 100], (100.0 * load).ln() / (1.0 - load), 0.07);
            }
        }
    }

    #[test]
    fn waits_agree_with_pollaczek_khinchine_for_equal_jobs() {
        for (gap, visitors) in GAPS {
            for load in [0.3, 0.6, 0.8] {
                let waits = waits(load, JobSizes::Equal, gap, visitors);
                assert_near(mean(&waits), load / (2.0 * (1.0 - load)), 0.05);
            }
        }
    }

    #[test]
    fn an_overloaded_queue_fills_on_time_and_sheds_the_excess() {
        let mut station = station(1.25, 5.0, JobSizes::Exponential);
        assert_eq!(station.fills_at(), Some(20.0));
        let mut rng = SmallRng::seed_from_u64(1);
        let shed = (0..10_000).filter(|&n| station.visit(30.0 + f64::from(n), &mut rng).is_none());
        assert_near(shed.count() as f64, 2_000.0, 0.06);
        assert_eq!(station.fills_at(), Some(20.0));
    }

    #[test]
    fn the_backlog_of_a_pause_drains_at_the_spare_speed() {
        let mut station = station(0.75, f64::INFINITY, JobSizes::Equal);
        station.pause(0.0, 4.0);
        assert_eq!(station.submit(2.0, 0.0), 3.5);
        assert_eq!(station.submit(12.0, 0.0), 1.0);
        assert_eq!(station.submit(16.0, 0.0), 0.0);
        assert_eq!(station.take_busy_time(20.0), 15.0);
    }

    #[test]
    fn the_formula_for_batches_agrees_with_playing_every_round() {
        let mut rng = SmallRng::seed_from_u64(3);
        for rate in [0.1, 1.0, 10.0] {
            let (mut now, mut last_round_ends) = (0.0, 0.0_f64);
            let played: Vec<f64> = (0..50_000)
                .map(|_| {
                    now += exponential(&mut rng) / rate;
                    if now > last_round_ends - 1.0 {
                        last_round_ends = last_round_ends.max(now) + 1.0;
                    }
                    last_round_ends - now
                })
                .collect();
            let drawn: Vec<f64> = (0..50_000).map(|_| batched_wait(1.0, rate, &mut rng)).collect();
            assert_near(mean(&drawn), mean(&played), 0.01);
        }
    }
}
