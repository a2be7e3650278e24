//! roostdb with its default settings, as one node or as a cluster.

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::{CLUSTER_NODES, Router, SlotRange};
use crate::harness::failover::Replicated;
use crate::harness::load::Store;
use crate::harness::process::{Cores, Server, free_addresses};
use crate::harness::resp::Connection;

pub struct Roost {
    nodes: Vec<Server>,
    /// Whether new sessions ask for `CONSISTENCY STALE`.
    pub stale: bool,
}

impl Roost {
    pub async fn node(program: &Path, cores: &Cores, shards: Option<u16>) -> Result<Self> {
        Self::start(program, cores, 1, shards.map(|shards| format!("--shards={shards}"))).await
    }

    pub async fn limited(program: &Path, cores: &Cores, max_memory: u64) -> Result<Self> {
        Self::start(program, cores, 1, Some(format!("--max-memory={max_memory}"))).await
    }

    pub async fn cluster(program: &Path, cores: &Cores, shards: u16) -> Result<Self> {
        Self::start(program, cores, CLUSTER_NODES, Some(format!("--shards={shards}"))).await
    }

    /// A connection to the first node.
    pub async fn open(&self) -> Result<Connection> {
        Connection::open(self.nodes[0].address).await
    }

    /// A field of `INFO` on each node.
    pub async fn info(&self, field: &str) -> Result<Vec<u64>> {
        let read = async |node: &Server| -> Result<u64> {
            Connection::open(node.address).await?.info().await?.number(field)
        };
        try_join_all(self.nodes.iter().map(&read)).await
    }

    pub async fn info_sum(&self, field: &str) -> Result<u64> {
        Ok(self.info(field).await?.iter().sum())
    }

    /// Posts to cold readers would skip the fan-out that they are meant to measure.
    pub async fn expect_warm(&self, readers: usize) -> Result<()> {
        let warm = self.info_sum("warm_readers").await?;
        ensure!(warm >= readers as u64, "only {warm} of {readers} readers are warm");
        Ok(())
    }

    /// A lone node or a cluster, whose `serve` also gets `flag`.
    pub async fn start(
        program: &Path,
        cores: &Cores,
        nodes: usize,
        flag: Option<String>,
    ) -> Result<Self> {
        let addresses = free_addresses(nodes)?;
        let peers: Vec<String> = addresses.iter().map(SocketAddr::to_string).collect();
        let start = |&address: &SocketAddr| {
            Server::start("roostdb", program, cores, address, |command| {
                command.args(["serve", "--listen", &address.to_string(), "--data", "data"]);
                command.args(&flag);
                command.env_remove("ROOSTDB_PASSWORD").env_remove("ROOSTDB_PEER_SECRET");
                command.args((nodes > 1).then(|| format!("--peers={}", peers.join(","))));
            })
        };
        let nodes = addresses.iter().map(start).collect::<Result<_>>()?;
        let roost = Self { nodes, stale: false };
        roost.await_health().await?;
        Ok(roost)
    }

    pub async fn ranges(&self) -> Result<Vec<SlotRange>> {
        if self.nodes.len() == 1 {
            return Ok(vec![SlotRange::ALL]);
        }
        let addresses: Vec<SocketAddr> = self.nodes.iter().map(|node| node.address).collect();
        let mut connection = self.open().await?;
        SlotRange::parse_all(connection.call(&["CLUSTER", "SLOTS"]).await?, &addresses)
    }

    async fn await_writes(&self) -> Result<()> {
        for (position, node) in self.nodes.iter().enumerate() {
            node.eventually(async || {
                Connection::open(node.address).await?.expect_loaded(node.pid()).await?;
                for range in self.ranges().await? {
                    self.write(position, &range.key()).await?;
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Leaders that moved during a run would turn routed commands into forwarded ones.
    async fn await_even_leaders(&self) -> Result<()> {
        const LIMIT: Duration = Duration::from_secs(20);
        let start = Instant::now();
        loop {
            let led = self.info("shards_led").await?;
            if led.iter().all(|most| led.iter().all(|least| *most <= least + 1)) {
                return Ok(());
            }
            if start.elapsed() > LIMIT {
                eprintln!("warning: after {LIMIT:?} the nodes still lead {led:?} shards");
                return Ok(());
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
}

impl Store for Roost {
    type Session = Router;

    fn name(&self) -> &'static str {
        if self.stale { "roostdb, stale" } else { "roostdb" }
    }

    fn servers(&self) -> &[Server] {
        &self.nodes
    }

    async fn connect(&self) -> Result<Router> {
        let mut connections: Vec<Connection> = Vec::new();
        for node in &self.nodes {
            let mut connection = Connection::open(node.address).await?;
            if self.stale {
                connection.call(&["CONSISTENCY", "STALE"]).await?.ok()?;
            }
            connections.push(connection);
        }
        Ok(Router::new(self.ranges().await?, connections))
    }

    async fn drain(&self) -> Result<()> {
        let drained = async || {
            let lag = self.info_sum("fanout_lag").await?;
            ensure!(lag == 0, "fanout_lag is {lag}");
            Ok(())
        };
        self.nodes[0].eventually(drained).await
    }
}

impl Replicated for Roost {
    fn server_mut(&mut self, node: usize) -> &mut Server {
        &mut self.nodes[node]
    }

    async fn await_health(&self) -> Result<()> {
        self.await_writes().await?;
        if self.nodes.len() > 1 {
            self.await_even_leaders().await?;
            self.await_writes().await?;
        }
        Ok(())
    }

    async fn leader(&self) -> Result<(usize, Vec<String>)> {
        let ranges = self.ranges().await?;
        let leader = ranges[0].leader;
        let led = ranges.iter().filter(|range| range.leader == leader);
        Ok((leader, led.map(SlotRange::key).collect()))
    }

    async fn write(&self, node: usize, key: &str) -> Result<()> {
        Connection::open(self.nodes[node].address).await?.call(&["SET", key, "1"]).await?.ok()
    }
}
