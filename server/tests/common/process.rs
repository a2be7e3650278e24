//! Nodes as child processes. Each ends with its test, even if the test program is killed.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Conn, eventually};

/// The program, untouched by the caller's settings.
pub fn roostdb() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_roostdb"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("ROOSTDB_")) {
        command.env_remove(name);
    }
    command
}

/// Runs the program, and gives its standard output.
#[track_caller]
pub fn succeeds(args: &[&str]) -> String {
    let output = roostdb().args(args).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs the program, and gives its standard error.
#[track_caller]
pub fn fails(args: &[&str]) -> String {
    let output = roostdb().args(args).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{args:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// The first of `count` free ports in a row. They lie below those that the system hands to clients,
/// so a node can restart on its own.
pub fn free_ports(count: u16) -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let nth = std::process::id() * 701 + TAKEN.fetch_add(count.into(), Ordering::Relaxed);
        let first = 11_000 + (nth % 20_000) as u16;
        if (first..first + count).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok()) {
            return first;
        }
    }
}

pub struct Node {
    pub addr: String,
    /// All but `--listen` and `--data`.
    pub flags: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    home: TempDir,
    child: Option<Child>,
}

impl Node {
    /// A lone node that is ready for commands.
    pub fn start(flags: &[&str]) -> Self {
        let mut node = Self::new(&format!("127.0.0.1:{}", free_ports(1)), flags);
        node.restart();
        node
    }

    /// A node that has not been started.
    pub fn new(addr: &str, flags: &[&str]) -> Self {
        let flags = flags.iter().map(|&flag| flag.to_owned()).collect();
        Self {
            addr: addr.to_owned(),
            flags,
            variables: Vec::new(),
            home: tempfile::tempdir().unwrap(),
            child: None,
        }
    }

    pub fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    /// Writes a file beside the data directory, and gives its path.
    pub fn file(&self, name: &str, text: &str) -> String {
        let path = self.home.path().join(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    /// All that it has printed, over all its runs.
    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap_or_default()
    }

    pub fn spawn(&mut self) {
        assert!(self.child.is_none(), "the node is running");
        let log = fs::File::options()
            .create(true)
            .append(true)
            .open(self.home.path().join("log"))
            .unwrap();
        let mut command = roostdb();
        command
            .args(["serve", "--exit-with-stdin", "--listen", &self.addr, "--data"])
            .arg(self.data());
        command
            .args(&self.flags)
            .envs(self.variables.clone())
            .stdin(Stdio::piped())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        self.child = Some(command.spawn().unwrap());
    }

    /// Kills the node if it runs, starts it, and waits until it listens.
    pub fn restart(&mut self) {
        self.kill();
        self.spawn();
        self.await_listening();
    }

    pub fn await_listening(&mut self) {
        eventually("the node listens", || {
            assert!(self.is_running(), "the node has ended:\n{}", self.log());
            TcpStream::connect(&self.addr).ok()
        });
    }

    pub fn is_running(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| child.try_wait().unwrap().is_none())
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("the node runs").id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        let child = self.child.as_mut().expect("the node runs");
        let status = eventually("the node exits", || child.try_wait().unwrap());
        self.child = None;
        status
    }

    /// Starts a node that must refuse to run, and gives what it said last.
    pub fn refusal(&mut self) -> String {
        self.spawn();
        assert!(!self.await_exit().success());
        self.log().lines().last().unwrap_or_default().to_owned()
    }

    pub fn connect(&self) -> Conn {
        Conn::open(&self.addr)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.addr, self.log());
        }
    }
}

pub struct Deployment {
    /// Cluster by cluster.
    pub nodes: Vec<Node>,
    _topology: TempDir,
}

impl Deployment {
    /// `nodes` and `shards` count for each cluster. Every shard has a leader on return.
    pub fn start(clusters: u16, nodes: u16, shards: u16, flags: &[&str]) -> Self {
        let mut deployment = Self::new(clusters, nodes, shards, flags);
        deployment.nodes.iter_mut().rev().for_each(Node::spawn);
        deployment.await_healthy();
        // A majority can be serving a moment before the last founder has met everyone.
        for mut conn in deployment.nodes.iter().map(Node::connect) {
            eventually("every replica has joined", || {
                let replicas = conn.ask("CLUSTER STATUS");
                replicas.items().iter().all(|shard| shard.field("applied").int() > 0).then_some(())
            });
        }
        deployment
    }

    /// A deployment that has not been started.
    pub fn new(clusters: u16, nodes: u16, shards: u16, flags: &[&str]) -> Self {
        let (first, dir) = (free_ports(clusters * nodes), tempfile::tempdir().unwrap());
        let addrs: Vec<_> =
            (0..clusters * nodes).map(|nth| format!("127.0.0.1:{}", first + nth)).collect();
        let (file, peers, count) =
            (dir.path().join("topology.toml"), addrs.join(","), shards.to_string());
        let tables = addrs.chunks(nodes.into()).enumerate().map(|(nth, nodes)| {
            format!("[[cluster]]\nname = \"c{nth}\"\nnodes = {nodes:?}\nshards = {shards}\n")
        });
        fs::write(&file, tables.collect::<String>()).unwrap();
        let shape: &[&str] = match clusters {
            1 => &["--peers", &peers, "--shards", &count],
            _ => &["--topology", file.to_str().unwrap()],
        };
        let nodes = addrs.iter().map(|addr| Node::new(addr, &[shape, flags].concat())).collect();
        Self { nodes, _topology: dir }
    }

    pub fn addrs(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.addr.clone()).collect()
    }

    /// Waits until every running node sees a leader for every shard.
    pub fn await_healthy(&mut self) {
        for node in self.nodes.iter_mut().filter(|node| node.child.is_some()) {
            node.await_listening();
            let mut conn = node.connect();
            eventually("every shard has a leader", || {
                conn.ask("CLUSTER INFO").text().contains("cluster_state:ok").then_some(())
            });
        }
    }

    /// The place in `nodes` of the leader of a key's shard, as node `asked` sees it.
    pub fn leader_of(&self, key: &str, asked: usize) -> usize {
        let slot = i64::from(roostdb_protocol::Slot::of(key).0);
        let mut conn = self.nodes[asked].connect();
        eventually("the shard has a leader", || {
            let shards = conn.ask("CLUSTER MAP");
            let owns = |shard: &&super::Reply| {
                shard
                    .field("slots")
                    .items()
                    .chunks(2)
                    .any(|ends| (ends[0].int()..=ends[1].int()).contains(&slot))
            };
            let leader = shards.items().iter().find(owns)?.field("leader").clone();
            self.nodes.iter().position(|node| leader == node.addr.as_str().into())
        })
    }

    /// Checks that the replicas of every shard hash equal.
    pub fn verify(&mut self) {
        self.await_healthy();
        let verify = || {
            roostdb().args(["cluster", "verify", "--addr", &self.nodes[0].addr]).output().unwrap()
        };
        let output = eventually("every replica answers", || {
            let output = verify();
            let report = String::from_utf8_lossy(&output.stdout);
            (!report.is_empty() && !report.contains("none:")).then_some(output)
        });
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
}
