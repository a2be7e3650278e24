//! A cluster of child processes on loopback.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use roostdb_protocol::Slot;
use roostdb_protocol::slot::SLOT_COUNT;
use tempfile::TempDir;

use super::connection::Connection;
use crate::model::Layout;

const PATIENCE: Duration = Duration::from_secs(60);
const THIS_THREAD: Pid = Pid::from_raw(0);

/// Who a core is for.
#[derive(Clone, Copy)]
pub enum Side {
    Load,
    Servers,
}

/// Confines this thread, and whatever it starts, to that side's core.
pub fn take_core(side: Side) -> Result<()> {
    let allowed = sched_getaffinity(Pid::this())?;
    let cores: Vec<usize> =
        (0..CpuSet::count()).filter(|&core| allowed.is_set(core).unwrap_or(false)).collect();
    let [first, .., last] = cores[..] else { bail!("measuring needs two cores") };
    let mut own = CpuSet::new();
    own.set(if matches!(side, Side::Load) { first } else { last })?;
    Ok(sched_setaffinity(THIS_THREAD, &own)?)
}

/// Dropping it ends the nodes and removes their data.
pub struct Deployment {
    pub addresses: Vec<SocketAddr>,
    program: PathBuf,
    layout: Layout,
    nodes: Vec<Child>,
    directory: TempDir,
}

impl Deployment {
    /// Returns once every shard has the leader that it should have.
    pub fn start(program: &Path, layout: Layout) -> Result<Self> {
        let mut held: Vec<TcpListener> = Vec::new();
        for _ in 0..layout.nodes {
            held.push(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        }
        let mut addresses: Vec<SocketAddr> =
            held.into_iter().map(|listener| listener.local_addr()).collect::<Result<_, _>>()?;
        // The order in which the server numbers its founders.
        addresses.sort_by_key(SocketAddr::to_string);
        let directory = tempfile::Builder::new().prefix("roostdb-sim-").tempdir()?;
        let mut deployment =
            Self { addresses, program: program.to_owned(), layout, nodes: Vec::new(), directory };
        for node in 0..layout.nodes {
            let child = deployment.spawn(node)?;
            deployment.nodes.push(child);
        }
        deployment.await_leaders()?;
        Ok(deployment)
    }

    /// The node that leads the shard of a user.
    pub fn home(&self, name: &str) -> usize {
        let shard = ((usize::from(Slot::of(name).0) + 1) * self.layout.shards - 1)
            / usize::from(SLOT_COUNT);
        shard % self.layout.nodes
    }

    pub fn kill(&mut self, node: usize) -> Result<()> {
        self.nodes[node].kill()?;
        self.nodes[node].wait()?;
        Ok(())
    }

    /// Starts a killed node again, and returns when it leads its shards.
    pub fn revive(&mut self, node: usize) -> Result<()> {
        self.nodes[node] = self.spawn(node)?;
        self.await_leaders()
    }

    /// The CPU seconds that the nodes have used.
    pub fn cpu(&self) -> Result<f64> {
        let used = |child: &Child| -> Result<f64> {
            let clock = clock_getcpuclockid(Pid::from_raw(child.id().try_into()?))?;
            Ok(Duration::from(clock.now()?).as_secs_f64())
        };
        self.nodes.iter().map(used).sum()
    }

    /// The resident bytes of the nodes.
    pub fn memory(&self) -> Result<f64> {
        let resident = |child: &Child| -> Result<f64> {
            let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
            let size = field(&status, "VmRSS").context("a node has exited")?;
            Ok(size.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
        };
        self.nodes.iter().map(resident).sum()
    }

    /// A field of a node's `INFO`.
    pub fn info(&self, node: usize, name: &str) -> Result<String> {
        let mut connection = Connection::open(self.addresses[node])?;
        let reply = connection.ask(&["INFO"])?;
        let value = reply.as_str().and_then(|info| field(info, name));
        Ok(value.with_context(|| format!("INFO has no {name}"))?.to_owned())
    }

    /// Waits for queued work, such as fan-out or a snapshot, to end.
    pub fn settle(&self) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(100);
        const QUIET: f64 = 0.12;
        until("the nodes to fall idle", || {
            let before = self.cpu()?;
            sleep(WINDOW);
            ensure!(self.cpu()? - before < QUIET * WINDOW.as_secs_f64(), "they are busy");
            Ok(())
        })
    }

    pub fn await_leaders(&self) -> Result<()> {
        let each = (self.layout.shards / self.layout.nodes).to_string();
        let leads = |node| -> Result<()> {
            let led = self.info(node, "shards_led")?;
            ensure!(led == each, "node {node} leads {led} shards, not {each}");
            Ok(())
        };
        until("the nodes to elect leaders", || (0..self.layout.nodes).try_for_each(leads))
            .with_context(|| {
                let log = fs::read_to_string(self.log(0)).unwrap_or_default();
                format!("the first node's last output: {}", log.lines().last().unwrap_or("none"))
            })
    }

    fn log(&self, node: usize) -> PathBuf {
        self.directory.path().join(format!("{node}.log"))
    }

    fn spawn(&self, node: usize) -> Result<Child> {
        let mut command = Command::new(&self.program);
        command.args(["serve", "--listen", &self.addresses[node].to_string()]);
        command.arg("--data").arg(self.directory.path().join(node.to_string()));
        command.args(["--shards", &self.layout.shards.to_string()]);
        if self.layout.nodes > 1 {
            let peers: Vec<String> = self.addresses.iter().map(SocketAddr::to_string).collect();
            command.args(["--peers", &peers.join(",")]);
        }
        // The pipe closes however this program ends, and takes the node with it.
        command.arg("--exit-with-stdin").stdin(Stdio::piped());
        command.env_remove("ROOSTDB_PASSWORD").env_remove("ROOSTDB_PEER_SECRET");
        command.stdout(Stdio::null()).stderr(File::create(self.log(node))?);
        let start = move || take_core(Side::Servers).and_then(|()| Ok(command.spawn()?));
        thread::spawn(start).join().expect("starting a node does not panic").with_context(|| {
            format!("cannot run {}: give the server's path with --roostdb", self.program.display())
        })
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        for node in 0..self.nodes.len() {
            _ = self.kill(node);
        }
    }
}

/// Repeats `attempt` until it succeeds.
pub fn until(awaited: &str, mut attempt: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < PATIENCE => sleep(Duration::from_millis(5)),
            outcome => return outcome.with_context(|| format!("gave up waiting for {awaited}")),
        }
    }
}

/// The value on the first `name: value` line.
pub fn field<'a>(lines: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = lines.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
