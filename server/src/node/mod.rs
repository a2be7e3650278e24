//! Starts a node, runs it, and stops it.

mod membership;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::task::JoinSet;

pub use self::membership::Membership;
use self::membership::join;
use crate::{
    cluster::Cluster,
    disk::{
        log::{Files, Log},
        roster::Roster,
        sealed,
    },
    env::{Env, Listener, offload},
    layout::{Applicant, Identity},
    net,
    peer::{Doorman, Peers},
    raft::Host,
    service::Service,
    settings::Settings,
    timeline::FriendLists,
};

/// After handing over, a node goes on forwarding for this long, so that writes in hand are answered.
const FAREWELL: Duration = Duration::from_millis(200);
/// A removed node does so until clients have read the map again.
const LAST_FAREWELL: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub struct Config {
    pub listen: String,
    pub membership: Membership,
    pub settings: Settings,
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
        let (disk, disk_env, told) = (&*env.disk, env.clone(), membership.clone());
        let mut roster = offload(disk, move || open_roster(&disk_env, &told)).await?;
        let (identity, is_new, thresholds) =
            (roster.identity, !roster.founded, &settings.thresholds);
        let files =
            Files { disk: env.disk.clone(), identity, file_bytes: thresholds.log_file_bytes };
        let cache_bytes = thresholds.log_cache_bytes;
        let open = move || {
            is_new.then(|| files.create()).transpose()?;
            Log::open(files, cache_bytes)
        };
        let ((log, flusher), mut listener) = (offload(disk, open).await?, None);
        if let (Membership::Joiner { sponsor, addr, cluster }, true) = (membership, is_new) {
            let bound = &**listener.insert(bind(&env, &listen).await?);
            let (addr, zone) = (addr.unwrap_or(bound.addr().to_string()), settings.zone.clone());
            let applicant = Applicant { identity, addr, cluster, zone, reached: sponsor };
            let joined = join(&env, &settings, bound, applicant).await?;
            let own_disk = env.disk.clone();
            roster = offload(disk, move || joined.save(&*own_disk).map(|()| joined)).await?;
        }
        let (mut tasks, mut flushing) = (JoinSet::new(), JoinSet::new());
        flushing.spawn(flusher.run());
        let setup = settings.setup(&roster.founding, &roster.layout);
        let peers = Arc::new(Peers::new(Doorman::new(&env, roster, settings.peer_key()).into()));
        let host =
            Host { setup, disk: env.disk.clone(), log, peers, heartbeat: settings.heartbeat };
        let cluster = tokio::select! {
            biased;
            failure = first_failure(&mut flushing) => return Err(failure),
            cluster = Cluster::open(env.clone(), settings, &host) => cluster?,
        };
        let listener = match listener {
            Some(listener) => listener,
            None => bind(&env, &listen).await?,
        };
        let (addr, lists) = (listener.addr(), FriendLists::new(cluster.clone()));
        cluster.spawn(host, &mut tasks);
        lists.spawn(&mut tasks);
        let service = Arc::new(Service::new(cluster.clone(), lists));
        tasks.spawn(net::listen(listener, service.clone()));
        Ok(Self { addr, cluster, service, tasks, flushing })
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Serves until `stop` ends, the node is removed, or something fails that the node must not go on without.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let cluster = self.cluster;
        let leave = async {
            stop.await;
            if !cluster.map().is_lone {
                cluster.hand_over().await;
                tokio::time::sleep(FAREWELL).await;
            }
        };
        let retire = async {
            cluster.await_removal().await;
            tracing::info!("this node has been removed from its deployment, and stops");
            tokio::time::sleep(LAST_FAREWELL).await;
        };
        tokio::select! {
            biased;
            failure = first_failure(&mut self.flushing) => return Err(failure),
            failure = first_failure(&mut self.tasks) => return Err(failure),
            () = leave => {}
            () = retire => {}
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

fn open_roster(env: &Env, membership: &Membership) -> io::Result<Roster> {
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
    Ok(roster)
}

async fn bind(env: &Env, addr: &str) -> io::Result<Box<dyn Listener>> {
    env.network.listen(addr).await.map_err(|error| {
        let cause = format!("cannot listen on {addr}: {error}. Choose another with --listen");
        io::Error::new(error.kind(), cause)
    })
}
