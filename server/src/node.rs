//! Starts a node, runs it, and stops it.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::task::JoinSet;

use crate::{
    cluster::Cluster,
    disk::{
        log::{Files, Flusher, Log},
        roster::{Identity, Roster},
        sealed,
    },
    env::{Env, offload},
    layout::{LONE, Layout, NodeId, Topology},
    net,
    peer::{Doorman, Peers},
    raft::Host,
    service::Service,
    settings::Settings,
    timeline::FriendLists,
};

/// After handing over, a node goes on forwarding for this long, so that writes in hand are answered.
const FAREWELL: Duration = Duration::from_millis(200);

#[derive(Debug, Clone)]
pub struct Config {
    pub listen: String,
    pub membership: Membership,
    pub settings: Settings,
}

#[derive(Debug, Clone)]
pub enum Membership {
    /// Whatever the data directory says, or else a lone node.
    Unstated { shards: Option<u16> },
    /// `addr` is how the topology names this node.
    Founder { topology: Topology, addr: String },
}

pub struct Node {
    addr: SocketAddr,
    cluster: Arc<Cluster>,
    pub service: Arc<Service>,
    tasks: JoinSet<io::Result<()>>,
    /// Apart from the others, as it must outlive the replicas.
    flushing: JoinSet<io::Result<()>>,
}

impl Node {
    /// Recovers the data directory, and then listens.
    pub async fn start(config: Config, env: Env) -> io::Result<Self> {
        let Config { listen, membership, settings } = config;
        let (disk_env, disk_settings) = (env.clone(), settings.clone());
        let open = move || open_directory(&disk_env, &membership, &disk_settings);
        let (roster, log, flusher) = offload(&*env.disk, open).await?;
        let (mut tasks, mut flushing) = (JoinSet::new(), JoinSet::new());
        flushing.spawn(flusher.run());
        let setup = settings.setup(&roster.layout);
        let secret = settings.peer_secret.clone().or(settings.password.clone()).unwrap_or_default();
        let peers = Arc::new(Peers::new(Doorman::new(&env, roster, secret).into()));
        let host =
            Host { setup, disk: env.disk.clone(), log, peers, heartbeat: settings.heartbeat };
        let cluster = tokio::select! {
            biased;
            failure = first_failure(&mut flushing) => return Err(failure),
            cluster = Cluster::open(env.clone(), settings, host) => cluster?,
        };
        let listener = env.network.listen(&listen).await.map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot listen on {listen}: {error}. Choose another with --listen"),
            )
        })?;
        let (addr, lists) = (listener.addr(), FriendLists::new(cluster.clone()));
        cluster.spawn(&mut tasks);
        lists.spawn(&mut tasks);
        let service = Arc::new(Service::new(cluster.clone(), lists));
        tasks.spawn(net::listen(listener, service.clone()));
        Ok(Self { addr, cluster, service, tasks, flushing })
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Serves until `stop` ends, or until something fails that the node must not go on without.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let cluster = self.cluster;
        let leave = async {
            stop.await;
            if !cluster.layout.is_lone() {
                cluster.hand_over().await;
                tokio::time::sleep(FAREWELL).await;
            }
        };
        tokio::select! {
            biased;
            failure = first_failure(&mut self.flushing) => return Err(failure),
            failure = first_failure(&mut self.tasks) => return Err(failure),
            () = leave => {}
        }
        // If the log fails now, closing never ends, or fails without the cause.
        tokio::select! {
            biased;
            failure = first_failure(&mut self.flushing) => Err(failure),
            Ok(()) = cluster.close() => Ok(()),
        }
    }
}

async fn first_failure(tasks: &mut JoinSet<io::Result<()>>) -> io::Error {
    while let Some(ended) = tasks.join_next().await {
        if let Err(error) = ended.map_err(io::Error::from).and_then(|result| result) {
            return error;
        }
    }
    io::Error::other("the node has no tasks")
}

fn open_directory(
    env: &Env,
    membership: &Membership,
    settings: &Settings,
) -> io::Result<(Roster, Arc<Log>, Flusher)> {
    let disk = &env.disk;
    let stored = Roster::load(&**disk)?;
    for name in disk.list()?.iter().filter(|name| sealed::is_temporary(name)) {
        disk.remove(name)?;
    }
    let roster = membership
        .reconcile(stored.clone(), || Identity(env.random()))
        .map_err(io::Error::other)?;
    if stored.as_ref() != Some(&roster) {
        roster.save(&**disk)?;
    }
    let thresholds = &settings.thresholds;
    let files = Files {
        disk: disk.clone(),
        identity: roster.identity,
        file_bytes: thresholds.log_file_bytes,
    };
    if !roster.founded {
        files.create()?;
    }
    let (log, flusher) = Log::open(files, thresholds.log_cache_bytes)?;
    Ok((roster, log, flusher))
}

impl Membership {
    /// Checks what the node is told against what it has stored.
    fn reconcile(
        &self,
        stored: Option<Roster>,
        fresh: impl FnOnce() -> Identity,
    ) -> Result<Roster, String> {
        let (layout, me) = match (self, &stored) {
            (Self::Unstated { shards }, Some(stored)) => {
                let count = stored.layout.shards.len();
                return match shards.filter(|&shards| usize::from(shards) != count) {
                    None => Ok(stored.clone()),
                    Some(shards) => {
                        Err(mismatch(&format!("the shard counts differ: {shards} against {count}")))
                    }
                };
            }
            (Self::Unstated { shards }, None) => {
                (Topology::single(vec![LONE.into()], *shards).lay_out()?, NodeId(0))
            }
            (Self::Founder { topology, addr }, _) => {
                let mut layout = topology.lay_out()?;
                if let Some(Roster {
                    layout: Layout { origin: Some(origin), shards, .. }, ..
                }) = &stored
                {
                    layout =
                        layout.restored(*origin, shards.iter().map(|shard| shard.slots.clone()));
                }
                let me = find_self(&layout, addr)?;
                (layout, me)
            }
        };
        match stored {
            Some(stored) if stored.layout == layout && stored.me == me => Ok(stored),
            Some(stored) if stored.founded || stored.layout.origin.is_some() => {
                Err(mismatch(&match layout.difference(&stored.layout) {
                    Some(_) if stored.layout.is_lone() => "it holds a lone node".to_owned(),
                    Some(difference) => difference,
                    None => format!("it belongs to the node at {}", layout.addr(stored.me)),
                }))
            }
            // Until it is founded a node has no data, so its flags can still be put right.
            stored => {
                let identity = stored.map_or_else(fresh, |stored| stored.identity);
                Ok(Roster { identity, me, layout, met: BTreeMap::new(), founded: false })
            }
        }
    }
}

fn find_self(layout: &Layout, addr: &str) -> Result<NodeId, String> {
    layout.node_ids().find(|&node| layout.addr(node) == addr).ok_or_else(|| {
        format!("{addr} is not among the peers: add it, or say which of them this node is with --advertise")
    })
}

fn mismatch(cause: &str) -> String {
    format!(
        "the flags do not match the data directory: {cause}. Use the flags it was founded with, or another --data"
    )
}
