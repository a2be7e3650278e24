//! Every setting of a node, as a flag.

use std::{
    net::{SocketAddr, ToSocketAddrs, UdpSocket},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{anyhow, bail, ensure};
use bytesize::ByteSize;
use clap::{builder::NonEmptyStringValueParser, value_parser};
use roostdb_client::Options;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tracing_subscriber::filter::Targets;

use super::exposure;
use crate::{
    cli::secret,
    env::Tls,
    layout::{MAX_SHARDS, Topology, check_addr},
    node::{Config, Membership},
    settings::{Settings, Thresholds},
};

/// The rest is for what the limit does not count: buffers, snapshots under way and the allocator.
const MEMORY_PERCENT: u64 = 60;
const LAYERS: &str = "Each flag may also be a variable, as in ROOSTDB_MAX_MEMORY=8GB, or a key of \
    the --config file, as in max-memory = \"8GB\". Flags override variables, and those the file.";

// No `Debug`, so that the secrets cannot reach a log.
#[derive(clap::Args)]
#[command(after_help = LAYERS)]
pub struct Args {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Where clients and peers reach this node
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7433")]
    listen: String,
    /// Where this node keeps its data
    #[arg(long, value_name = "DIR", default_value = "roostdb-data")]
    pub(super) data: PathBuf,
    /// Loads a small generated network into an empty node, and prints commands to try
    #[arg(long, conflicts_with_all = ["peers", "topology", "join"])]
    pub(super) demo: bool,

    /// How many shards to found [default: one a node]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_SHARDS as i64))]
    #[arg(help_heading = "Cluster")]
    shards: Option<u16>,
    /// Founds a cluster of these nodes. Every founder gets the same list
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', help_heading = "Cluster")]
    peers: Vec<String>,
    /// Founds one of the clusters that this TOML file lists
    #[arg(long, value_name = "FILE", conflicts_with_all = ["peers", "shards"])]
    #[arg(help_heading = "Cluster")]
    topology: Option<PathBuf>,
    /// Joins the running deployment that has a node at this address
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = ["peers", "topology", "shards"])]
    #[arg(help_heading = "Cluster")]
    join: Option<String>,
    /// The cluster to join, or to begin [default: that of the node at --join]
    #[arg(long, value_name = "NAME", requires = "join", help_heading = "Cluster")]
    cluster: Option<String>,
    /// This node's rack or site. A shard's replicas spread over as many as there are
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    zone: Option<String>,
    /// Where peers reach this node, if --listen does not show it
    #[arg(long, value_name = "HOST:PORT", help_heading = "Cluster")]
    advertise: Option<String>,
    /// Raft's heartbeat. A dead leader is replaced after 9 to 12; keep it above the round trip
    #[arg(long, value_name = "MS", default_value_t = Settings::default().heartbeat.as_millis() as u64)]
    #[arg(value_parser = value_parser!(u64).range(2..=200), help_heading = "Cluster")]
    heartbeat_ms: u64,

    /// The length of each user's two capped lists. Pages run on past it
    #[arg(long, value_name = "N", default_value_t = Settings::default().stream_cap)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000), help_heading = "Limits")]
    stream_cap: u32,
    /// The most accounts that one user may follow
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_following)]
    #[arg(help_heading = "Limits")]
    max_following: u32,
    /// The most memory for data, such as 8GB [default: 60% of the machine or its cgroup]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    max_memory: Option<ByteSize>,
    /// The most connections at once
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_clients)]
    #[arg(help_heading = "Limits")]
    max_clients: usize,
    /// The most readers whose friend lists this node keeps
    #[arg(long, value_name = "N", default_value_t = Settings::default().warm_readers)]
    #[arg(help_heading = "Limits")]
    warm_readers: usize,

    /// What clients must send with AUTH. Other users of this machine can see a flag
    #[arg(long, value_parser = NonEmptyStringValueParser::new(), help_heading = "Security")]
    password: Option<String>,
    /// A file that holds the password
    #[arg(long, value_name = "FILE", conflicts_with = "password", help_heading = "Security")]
    password_file: Option<PathBuf>,
    /// What nodes must show each other [default on loopback: the password]
    #[arg(long, value_name = "SECRET", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = "Security")]
    peer_secret: Option<String>,
    /// A file that holds the peer secret
    #[arg(long, value_name = "FILE", conflicts_with = "peer_secret", help_heading = "Security")]
    peer_secret_file: Option<PathBuf>,
    /// This node's certificate chain, in PEM. Clients and peers must then use TLS
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    tls_key: Option<PathBuf>,
    /// The authorities that sign the nodes' certificates, in PEM
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    tls_ca: Option<PathBuf>,

    /// Where to serve /livez, /readyz and /metrics
    #[arg(long, value_name = "HOST:PORT", help_heading = "Monitoring")]
    pub(super) http: Option<String>,
    /// The bearer token that /metrics asks for
    #[arg(long, value_name = "TOKEN", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = "Monitoring")]
    http_token: Option<String>,
    /// A file that holds the bearer token
    #[arg(long, value_name = "FILE", conflicts_with = "http_token", help_heading = "Monitoring")]
    http_token_file: Option<PathBuf>,
    /// What to log, such as `info` or `roostdb=debug,openraft=warn`
    #[arg(
        long,
        value_name = "FILTER",
        default_value = "roostdb=info",
        help_heading = "Monitoring"
    )]
    pub(super) log: Targets,
    /// How to write the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", help_heading = "Monitoring")]
    #[arg(ignore_case = true)]
    pub(super) log_format: LogFormat,

    /// For tests: snapshots, purges and gaps in the feed happen all the time
    #[arg(long, hide = true)]
    tiny_thresholds: bool,
    /// For a parent process: the node exits when its standard input closes
    #[arg(long, hide = true)]
    pub(super) exit_with_stdin: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Args {
    pub(super) fn config(&self) -> anyhow::Result<Config> {
        let settings = Settings {
            stream_cap: self.stream_cap,
            max_following: self.max_following,
            max_memory: self.max_memory(1),
            max_clients: self.max_clients,
            warm_readers: self.warm_readers,
            password: self.password()?,
            peer_secret: secret::read(
                self.peer_secret.as_deref(),
                self.peer_secret_file.as_deref(),
            )?,
            is_exposed: exposure::is_exposed("--listen", &self.listen)?,
            advertise: self.advertise.clone(),
            zone: self.zone.clone(),
            heartbeat: Duration::from_millis(self.heartbeat_ms),
            thresholds: if self.tiny_thresholds { Thresholds::TINY } else { Thresholds::USUAL },
        };
        Ok(Config { listen: self.listen.clone(), membership: self.membership()?, settings })
    }

    /// The limit for each of `nodes` that share this machine.
    pub fn max_memory(&self, nodes: usize) -> usize {
        match self.max_memory {
            Some(size) => size.as_u64() as usize,
            None => (usable_memory() / 100 * MEMORY_PERCENT) as usize / nodes,
        }
    }

    /// What a client of this node needs.
    pub fn client_options(&self) -> anyhow::Result<Options> {
        let mut options = Options { password: self.password()?, ..Options::default() };
        if let Some(tls) = self.tls()? {
            options.dialer = Arc::new(tls.dialer);
        }
        Ok(options)
    }

    pub(super) fn tls(&self) -> anyhow::Result<Option<Tls>> {
        match (&self.tls_cert, &self.tls_key, &self.tls_ca) {
            (Some(certificate), Some(key), Some(ca)) => Ok(Some(Tls::load(certificate, key, ca)?)),
            (None, None, None) => Ok(None),
            _ => bail!("TLS needs all of --tls-cert, --tls-key and --tls-ca"),
        }
    }

    /// The commands that reach a node with these settings, a line each.
    pub fn ways_in(&self, addr: SocketAddr) -> String {
        let (host, port) = (addr.ip(), addr.port());
        let (ours, redis) =
            (format!("roostdb cli --addr {addr}"), format!("redis-cli -h {host} -p {port}"));
        match self.tls_ca.as_ref().map(|file| file.display()) {
            None => format!("  {ours}\n  telnet {host} {port}\n  {redis}"),
            Some(ca) => format!("  {ours} --tls-ca {ca}\n  {redis} --tls --cacert {ca}"),
        }
    }

    pub(super) fn http_token(&self) -> anyhow::Result<Option<String>> {
        secret::read(self.http_token.as_deref(), self.http_token_file.as_deref())
    }

    fn password(&self) -> anyhow::Result<Option<String>> {
        secret::read(self.password.as_deref(), self.password_file.as_deref())
    }

    fn membership(&self) -> anyhow::Result<Membership> {
        let (listen, addrs) = (&self.listen, exposure::resolve("--listen", &self.listen)?);
        if let Some(sponsor) = self.join.clone() {
            ensure!(
                self.advertise.is_some() || addrs.iter().all(|addr| !addr.ip().is_unspecified()),
                "peers cannot dial {listen}: say where they reach this node with --advertise"
            );
            // A name that does not resolve yet is waited for.
            ensure!(
                self.advertise.is_some()
                    || exposure::is_exposed("--listen", listen)?
                    || !exposure::is_exposed("--join", &sponsor).unwrap_or(false),
                "{sponsor} cannot dial {listen}: give --listen an address that it can reach"
            );
            check_addr(&sponsor).map_err(|cause| anyhow!("--join {cause}"))?;
            ensure!(
                self.advertise.as_ref() != Some(&sponsor) && !leads_to(&sponsor, &addrs),
                "--join {sponsor} is this node: name one that is running already"
            );
            let own = Some(listen.clone()).filter(|_| addrs.iter().all(|addr| addr.port() != 0));
            let (addr, cluster) = (self.advertise.clone().or(own), self.cluster.clone());
            return Ok(Membership::Joiner { sponsor, addr, cluster });
        }
        let Some(topology) = self.topology()? else {
            return Ok(Membership::Unstated { shards: self.shards });
        };
        let nodes =
            || topology.clusters.iter().flat_map(|cluster| &cluster.nodes).map(|node| node.trim());
        let found = (self.advertise.as_deref())
            .or_else(|| nodes().find(|node| node == listen))
            .or_else(|| nodes().find(|node| leads_to(node, &addrs)));
        let addr = found.unwrap_or(listen).to_owned();
        Ok(Membership::Founder { topology, addr })
    }

    fn topology(&self) -> anyhow::Result<Option<Topology>> {
        let Some(path) = &self.topology else {
            return Ok(
                (!self.peers.is_empty()).then(|| Topology::single(self.peers.clone(), self.shards))
            );
        };
        crate::cli::topology::read(path).map(Some)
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

/// The machine's memory, or less if this process's cgroup says so.
fn usable_memory() -> u64 {
    let (mut system, me) = (System::new(), sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_memory();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[me]),
        false,
        ProcessRefreshKind::nothing(),
    );
    // A service has a cgroup of its own, and a container sees its own as the root.
    let cgroups = [system.process(me).and_then(|me| me.cgroup_limits()), system.cgroup_limits()];
    cgroups.iter().flatten().map(|cgroup| cgroup.total_memory).fold(system.total_memory(), u64::min)
}
