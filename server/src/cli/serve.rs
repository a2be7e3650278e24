//! `roostdb serve`.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs, UdpSocket},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use clap::{builder::NonEmptyStringValueParser, value_parser};
use rand::{SeedableRng, rngs::StdRng};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::{announce, demo, stop_signal};
use crate::{
    env::{Directory, Env, SystemClock, Tcp},
    layout::{MAX_SHARDS, Topology},
    node::{Config, Membership, Node},
    settings::{Settings, Thresholds},
};

// No `Debug`, so that the secrets cannot reach a log.
#[derive(clap::Args)]
pub struct Args {
    /// Where clients and peers reach this node
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7433")]
    listen: String,
    /// Where this node keeps its data
    #[arg(long, value_name = "DIR", default_value = "roostdb-data")]
    data: PathBuf,
    /// How many shards to found [default: one a node]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_SHARDS as i64))]
    shards: Option<u16>,
    /// Founds a cluster of these nodes. Every founder gets the same list
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    peers: Vec<String>,
    /// Founds one of the clusters that this TOML file lists
    #[arg(long, value_name = "FILE", conflicts_with_all = ["peers", "shards"])]
    topology: Option<PathBuf>,
    /// Which of the peers this node is, if --listen does not show it
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Loads a small generated network into an empty node, and prints commands to try
    #[arg(long, conflicts_with_all = ["peers", "topology"])]
    demo: bool,
    /// The length of each user's two capped lists. Pages run on past it
    #[arg(long, value_name = "N", default_value_t = Settings::default().stream_cap)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    stream_cap: u32,
    /// The most accounts that one user may follow
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_following)]
    max_following: u32,
    /// Past this much data, such as 8GB, writes that add more are refused
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<ByteSize>,
    /// The most connections at once
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_clients)]
    max_clients: usize,
    /// The most readers whose friend lists this node keeps
    #[arg(long, value_name = "N", default_value_t = Settings::default().warm_readers)]
    warm_readers: usize,
    /// What clients must send with AUTH
    #[arg(long, env = "ROOSTDB_PASSWORD", hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    password: Option<String>,
    /// What nodes must show each other [default: the password]
    #[arg(long, value_name = "SECRET", env = "ROOSTDB_PEER_SECRET", hide_env_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    peer_secret: Option<String>,
    /// Raft's heartbeat. A dead leader is replaced after 9 to 12; keep it above the round trip
    #[arg(long, value_name = "MS", default_value_t = Settings::default().heartbeat.as_millis() as u64)]
    #[arg(value_parser = value_parser!(u64).range(2..=200))]
    heartbeat_ms: u64,
    /// What to log, such as `info` or `roostdb=debug,openraft=warn`
    #[arg(long, value_name = "FILTER", env = "ROOSTDB_LOG", default_value = "roostdb=info")]
    log: Targets,
    /// For tests: snapshots, purges and gaps in the feed happen all the time
    #[arg(long, hide = true)]
    tiny_thresholds: bool,
    /// For a parent process: the node exits when its standard input closes
    #[arg(long, hide = true)]
    exit_with_stdin: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    tracing_subscriber::registry()
        .with(lines.log_internal_errors(false))
        .with(args.log.clone())
        .init();
    if args.exit_with_stdin {
        std::thread::spawn(|| {
            _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(1);
        });
    }
    // Each client is a file descriptor. A node still works within a limit that cannot be raised.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let config = args.config()?;
    let env = Env {
        clock: Arc::new(SystemClock),
        network: Arc::new(Tcp),
        disk: Arc::new(Directory::lock(&args.data)?),
        chance: Arc::new(StdRng::from_os_rng().into()),
    };
    let mut stop = std::pin::pin!(stop);
    let node = tokio::select! {
        node = Node::start(config, env) => node?,
        () = &mut stop => return Ok(()),
    };
    let addr = node.addr();
    let greet = async {
        let (host, port) = (addr.ip(), addr.port());
        announce(format_args!(
            "roostdb is listening on {addr}, with its data in {}\nConnect with any of:\n  \
             roostdb cli --addr {addr}\n  telnet {host} {port}\n  redis-cli -h {host} -p {port}",
            args.data.display()
        ));
        if args.demo {
            demo::load(addr, args.password.clone()).await.context("cannot load the demo")?;
        }
        std::future::pending::<anyhow::Result<()>>().await
    };
    tokio::select! {
        ended = node.run(stop) => ended?,
        failed = greet => failed?,
    }
    tracing::info!("stopped");
    Ok(())
}

impl Args {
    fn config(&self) -> anyhow::Result<Config> {
        let listen = &self.listen;
        let addrs = listen
            .to_socket_addrs()
            .with_context(|| format!("--listen {listen} is not a HOST:PORT"))?;
        let addrs: Vec<SocketAddr> = addrs.collect();
        let membership = match self.topology()? {
            None => Membership::Unstated { shards: self.shards },
            Some(topology) => {
                let nodes = || {
                    topology
                        .clusters
                        .iter()
                        .flat_map(|cluster| &cluster.nodes)
                        .map(|node| node.trim())
                };
                let found = nodes()
                    .find(|node| node == listen)
                    .or_else(|| nodes().find(|node| leads_to(node, &addrs)));
                let addr = self.advertise.as_deref().or(found).unwrap_or(listen).to_owned();
                Membership::Founder { topology, addr }
            }
        };
        let settings = Settings {
            stream_cap: self.stream_cap,
            max_following: self.max_following,
            max_memory: self.max_memory.map_or(usize::MAX, |size| size.as_u64() as usize),
            max_clients: self.max_clients,
            warm_readers: self.warm_readers,
            password: self.password.clone(),
            peer_secret: self.peer_secret.clone(),
            heartbeat: Duration::from_millis(self.heartbeat_ms),
            thresholds: if self.tiny_thresholds { Thresholds::TINY } else { Thresholds::USUAL },
        };
        if !addrs.iter().all(|addr| addr.ip().is_loopback()) {
            ensure!(
                settings.password.is_some(),
                "other machines can reach {listen}, so it needs a password: set --password or ROOSTDB_PASSWORD"
            );
            ensure!(
                settings.peer_secret.is_some() || matches!(membership, Membership::Unstated { .. }),
                "other machines can reach {listen}, so the peers need a secret of their own: set \
                 --peer-secret or ROOSTDB_PEER_SECRET"
            );
        }
        Ok(Config { listen: listen.clone(), membership, settings })
    }

    fn topology(&self) -> anyhow::Result<Option<Topology>> {
        let Some(path) = &self.topology else {
            return Ok(
                (!self.peers.is_empty()).then(|| Topology::single(self.peers.clone(), self.shards))
            );
        };
        let read = || anyhow::Ok(toml::from_str(&std::fs::read_to_string(path)?)?);
        read().map(Some).with_context(|| format!("cannot read the topology in {}", path.display()))
    }
}

/// Whether a peer's address, which may be a DNS name, leads to one that this node listens on.
fn leads_to(peer: &str, listening: &[SocketAddr]) -> bool {
    peer.to_socket_addrs().into_iter().flatten().any(|addr| {
        let is_local = || UdpSocket::bind((addr.ip(), 0)).is_ok();
        listening.iter().any(|own| {
            *own == addr || (own.ip().is_unspecified() && own.port() == addr.port() && is_local())
        })
    })
}
