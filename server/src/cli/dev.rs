//! `roostdb dev`: a whole deployment on loopback, one child process a node.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, bail};
use clap::value_parser;
use roostdb_client::{Client, Options};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{process::Command, sync::watch, task::JoinSet};

use super::{announce, serve, stop_signal};
use crate::layout::{ClusterPlan, Topology};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=16))]
    clusters: u16,
    /// Nodes in each cluster
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..=64))]
    nodes: u16,
    /// Shards in each cluster
    #[arg(long, value_name = "N", default_value_t = 4)]
    shards: u16,
    /// The first node's port. The others follow it
    #[arg(long, default_value_t = 7433, value_parser = value_parser!(u16).range(1..))]
    port: u16,
    /// Where the nodes keep their data [default: roostdb-dev-PORT]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// More flags for every node's `roostdb serve`
    #[arg(last = true, value_name = "FLAGS")]
    serve: Vec<String>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(stop_signal()?);
    let topology = args.topology()?;
    let layout = topology.lay_out().map_err(anyhow::Error::msg)?;
    let data = args.data.clone().unwrap_or_else(|| format!("roostdb-dev-{}", args.port).into());
    let flags = serve::resolve(&args.serve)?;
    let options = flags.client_options()?;
    let memory = flags.max_memory(layout.nodes.len());
    let file = write_topology(&data, &topology)?;

    let (stopping, mut nodes) = (watch::Sender::new(false), JoinSet::new());
    for node in &layout.nodes {
        let port = node.addr.rsplit(':').next().unwrap_or_default();
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["serve", "--listen", &node.addr, "--data"])
            .arg(data.join(format!("node-{port}")));
        command.arg("--topology").arg(&file).args(&args.serve);
        command.env("ROOSTDB_MAX_MEMORY", memory.to_string());
        // The further flags may hold secrets.
        let shown: Vec<_> =
            command.as_std().get_args().take(7).map(|flag| flag.to_string_lossy()).collect();
        let further = if args.serve.is_empty() { "" } else { " FLAGS" };
        let restart = format!("roostdb {}{further}", shown.join(" "));
        let child =
            command.arg("--exit-with-stdin").stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        let cluster = &layout.clusters[node.cluster];
        announce(format_args!(
            "{}  cluster {cluster}  process {}",
            node.addr,
            child.id().unwrap_or_default()
        ));
        let (addr, watched) = (node.addr.clone(), supervise(child, stopping.subscribe()));
        nodes.spawn(async move { (addr, restart, watched.await) });
    }

    let first = &layout.nodes[0].addr;
    let mut ready = std::pin::pin!(all_led(first, options));
    let mut is_ready = false;
    let outcome = loop {
        tokio::select! {
            biased;
            () = &mut stop => break Ok(()),
            () = &mut ready, if !is_ready => {
                is_ready = true;
                announce(format_args!(
                    "Ready, with the data in {}. Ctrl-C stops every node. Try:\n  roostdb cli --addr {first}\n  \
                     roostdb cluster status --addr {first}",
                    data.display()
                ));
            }
            Some(ended) = nodes.join_next() => {
                let (addr, restart, status) = ended?;
                let status = status?;
                // A node that fails by itself has said why. One that is killed is an experiment.
                if !is_ready && status.code().is_some_and(|code| code != 0) {
                    break Err(anyhow::anyhow!("the node at {addr} could not start"));
                }
                announce(format_args!("{addr} has ended ({status}). To bring it back:\n  {restart}"));
            }
        }
    };
    stopping.send_replace(true);
    nodes.join_all().await;
    outcome
}

impl Args {
    fn topology(&self) -> anyhow::Result<Topology> {
        if self.port.checked_add(self.clusters * self.nodes - 1).is_none() {
            bail!("the ports from {} on run past 65535: choose a lower --port", self.port);
        }
        let plan = |cluster: u16| ClusterPlan {
            name: char::from(b'a' + cluster as u8).into(),
            nodes: (0..self.nodes)
                .map(|node| format!("127.0.0.1:{}", self.port + cluster * self.nodes + node))
                .collect(),
            shards: Some(self.shards),
            slots: None,
        };
        Ok(Topology { clusters: (0..self.clusters).map(plan).collect() })
    }
}

fn write_topology(data: &Path, topology: &Topology) -> anyhow::Result<PathBuf> {
    let (file, text) = (data.join("topology.toml"), toml::to_string(topology)?);
    if fs::read_to_string(&file).is_ok_and(|old| old != text) {
        bail!(
            "{} holds a deployment of another shape: use its flags, or another --data",
            data.display()
        );
    }
    fs::create_dir_all(data)
        .and_then(|()| fs::write(&file, text))
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(file)
}

/// The child's standard input stays open until it ends, so it cannot outlive this process.
async fn supervise(
    mut child: tokio::process::Child,
    mut stopping: watch::Receiver<bool>,
) -> std::io::Result<ExitStatus> {
    const GRACE: Duration = Duration::from_secs(10);
    let _lifeline = child.stdin.take();
    tokio::select! {
        status = child.wait() => return status,
        _ = stopping.changed() => {}
    }
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
        kill_process(pid, Signal::TERM)?;
    }
    if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
        child.kill().await?;
    }
    child.wait().await
}

async fn all_led(addr: &str, options: Options) {
    let client = Client::for_node(addr, options);
    while !client
        .shards()
        .await
        .is_ok_and(|shards| shards.iter().all(|shard| shard.leader.is_some()))
    {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
