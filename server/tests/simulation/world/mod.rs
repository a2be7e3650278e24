//! Real nodes and real clients on one thread, with a simulated clock, network and disk.
//!
//! Time moves in steps. In each, the network hands over what is due, and then every host that is
//! neither down nor paused runs until it has nothing left to do in that step.

pub mod disk;
pub mod entropy;
mod host;
pub mod network;

use std::sync::Arc;

use futures_util::FutureExt;
use roostdb::{
    layout::{Layout, Topology},
    node::{Config, Membership},
    settings::Settings,
};
use roostdb_client::Options;
use tokio::task::{JoinHandle, LocalSet};

pub use self::host::Host;
use self::{
    host::Scheduler,
    network::{Network, addr_of},
};
use crate::workload::{
    Target,
    trace::{self, Millis, now},
};

/// The step while the network is still. A message sent in one arrives after it.
const IDLE_STEP: Millis = 5;
/// The host of all the clients.
pub const CLIENTS: usize = 99;

pub struct World {
    pub layout: Layout,
    pub hosts: Vec<Host>,
    pub network: Network,
    tasks: LocalSet,
    clients: Scheduler,
}

impl World {
    /// The topology names its nodes by [`addr_of`], from 0 up.
    pub fn new(topology: &Topology, settings: &Settings) -> Self {
        let (layout, network) = (topology.lay_out().unwrap(), Network::default());
        let host = |number| {
            let addr = addr_of(number);
            let membership = Membership::Founder { topology: topology.clone(), addr: addr.clone() };
            let config = Config { listen: addr, membership, settings: settings.clone() };
            Host::new(number, config, network.clone())
        };
        let hosts = (0..layout.nodes.len()).map(host).collect();
        Self { layout, hosts, network, tasks: LocalSet::new(), clients: Scheduler::new() }
    }

    /// Puts a machine with an empty disk at a host's address, or at the next one.
    pub fn install(&mut self, number: usize, membership: Membership, zone: Option<String>) {
        let settings = Settings { zone, ..self.hosts[0].config.settings.clone() };
        let config = Config { listen: addr_of(number), membership, settings };
        let host = Host::new(number, config, self.network.clone());
        self.hosts.splice(number..self.hosts.len().min(number + 1), [host]);
    }

    pub fn host_at(&mut self, addr: &str) -> &mut Host {
        self.hosts.iter_mut().find(|host| host.config.listen == addr).unwrap()
    }

    pub fn target(&self) -> Target {
        let options =
            Options { dialer: Arc::new(self.network.port(CLIENTS)), ..Options::default() };
        Target { layout: self.layout.clone().into(), options }
    }

    /// Starts a task on the clients' host.
    pub fn spawn<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> JoinHandle<T> {
        self.tasks.spawn_local(task)
    }

    pub fn pass(&mut self, time: Millis) {
        let end = now() + time;
        while now() < end {
            self.step();
        }
    }

    /// Runs until a client's task ends, which must be within `limit`.
    pub fn finish<T: 'static>(
        &mut self,
        what: &str,
        limit: Millis,
        task: impl Future<Output = T> + 'static,
    ) -> T {
        trace::note(format_args!("--- {what}"));
        let (task, end) = (self.spawn(task), now() + limit);
        while !task.is_finished() {
            assert!(now() < end, "not within {limit} ms: {what}");
            self.step();
        }
        task.now_or_never().unwrap().unwrap()
    }

    /// Ends every fault but the clocks' errors and a flipped bit, and starts what is down.
    pub fn heal(&mut self) {
        self.network.heal();
        for host in &mut self.hosts {
            (host.down_until, host.paused_until) = (0, 0);
            let mut disk = host.disk.state();
            (disk.fuse, disk.full_until, disk.slow_until) = (None, 0, 0);
        }
    }

    fn step(&mut self) {
        let step = if self.network.deliver() { 1 } else { IDLE_STEP };
        for (number, host) in self.hosts.iter_mut().enumerate() {
            trace::on_host(number, || host.run(step));
        }
        self.tasks.block_on(&self.clients.runtime, self.clients.pass(step));
        trace::advance(step);
    }
}
