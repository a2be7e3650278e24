//! One machine, and the node on it. Each process has a tokio runtime of its own, so a crash drops
//! every task and a pause polls none.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use rand::{SeedableRng, rngs::StdRng};
use roostdb::{
    env::{self, Env},
    node::{Config, Node},
};
use tokio::{
    runtime::{Builder, Runtime},
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, advance, sleep_until},
};

use super::{
    disk::{Blow, Disk},
    network::Network,
};
use crate::workload::{
    chance,
    trace::{self, Millis, now},
};

/// In January 2027.
const START_UNIX_MS: u64 = 1_800_000_000_000;

/// A runtime whose clock moves only as the simulation's does.
pub struct Scheduler {
    pub runtime: Runtime,
    started: (Instant, Millis),
}

impl Scheduler {
    pub fn new() -> Self {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime.unwrap();
        Self { started: (runtime.block_on(async { Instant::now() }), now()), runtime }
    }

    /// Ends when the tasks have had the next `step`. After a pause, every timer is due at once.
    pub async fn pass(&self, step: Millis) {
        let begin = self.started.0 + Duration::from_millis(now() - self.started.1);
        if Instant::now() < begin {
            advance(begin - Instant::now()).await;
        }
        sleep_until(begin + Duration::from_millis(step)).await;
    }
}

#[derive(Default)]
struct Clock {
    offset_ms: AtomicI64,
}

impl env::Clock for Clock {
    fn wall_ms(&self) -> u64 {
        (START_UNIX_MS + now()).saturating_add_signed(self.offset_ms.load(Relaxed))
    }

    fn steady(&self) -> Duration {
        Duration::from_millis(now())
    }
}

pub struct Host {
    number: usize,
    pub config: Config,
    network: Network,
    clock: Arc<Clock>,
    process: Option<Process>,
    pub disk: Disk,
    /// A node that is not running is started at this time.
    pub down_until: Millis,
    pub paused_until: Millis,
    /// Its node has said that it was removed, or the machine is lost. It is not started again.
    pub is_retired: bool,
}

struct Process {
    scheduler: Scheduler,
    exit: JoinHandle<io::Result<()>>,
    stop: Option<oneshot::Sender<()>>,
}

impl Host {
    pub fn new(number: usize, config: Config, network: Network) -> Self {
        let silenced = network.clone();
        Self {
            disk: Disk::new(move || silenced.set_dark(number, true)),
            clock: Arc::default(),
            process: None,
            down_until: chance::within(0..50),
            paused_until: 0,
            is_retired: false,
            number,
            config,
            network,
        }
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn set_clock(&self, offset_ms: i64) {
        self.clock.offset_ms.store(offset_ms, Relaxed);
    }

    /// `kill -9`: the kernel closes the sockets, and keeps the page cache.
    pub fn kill(&mut self, until: Millis) {
        (self.process, self.down_until, self.paused_until) = (None, until, 0);
        self.disk.state().death = None;
    }

    pub fn cut_power(&mut self, until: Millis) {
        self.network.set_dark(self.number, true);
        self.kill(until);
        self.disk.state().cut_power();
    }

    /// SIGTERM.
    pub fn stop(&mut self) {
        self.process.as_mut().map(|process| process.stop.take());
    }

    pub(super) fn run(&mut self, step: Millis) {
        if self.process.is_none() && !self.is_retired && now() >= self.down_until {
            self.start();
        }
        let Some(process) = self.process.as_mut().filter(|_| now() >= self.paused_until) else {
            return;
        };
        process.scheduler.runtime.block_on(process.scheduler.pass(step));
        let death = self.disk.state().death;
        if death.is_none() && !process.exit.is_finished() {
            return;
        }
        let until = now() + chance::pick(&[5, 100, 700]);
        match death {
            Some(Blow::PowerCut) => return self.cut_power(until),
            Some(_) => self.network.set_dark(self.number, false),
            None => match (&mut process.exit).now_or_never().unwrap().unwrap() {
                Ok(()) => self.is_retired = process.stop.is_some(),
                Err(error) if error.to_string().contains("was removed") => self.is_retired = true,
                Err(error) => {
                    trace::note(format_args!("stops: {error}"));
                    let is_excused = self.disk.state().excuses(&error.to_string());
                    assert!(is_excused, "the node stopped without cause: {error}");
                }
            },
        }
        self.kill(until);
    }

    fn start(&mut self) {
        trace::note("starts");
        self.network.set_dark(self.number, false);
        let env = Env {
            clock: self.clock.clone(),
            network: Arc::new(self.network.port(self.number)),
            disk: Arc::new(self.disk.clone()),
            chance: Arc::new(StdRng::seed_from_u64(chance::any()).into()),
        };
        let (scheduler, config) = (Scheduler::new(), self.config.clone());
        let (stop, stopped) = oneshot::channel();
        let life = async { Node::start(config, env).await?.run(stopped.map(drop)).await };
        let exit = scheduler.runtime.spawn(life);
        self.process = Some(Process { scheduler, exit, stop: Some(stop) });
    }
}
