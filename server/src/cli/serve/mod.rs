//! `roostdb serve`.

mod args;
mod exposure;
mod layers;

use std::{io, sync::Arc};

use anyhow::Context;
use rand::{SeedableRng, rngs::StdRng};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing_subscriber::{Layer, layer::SubscriberExt, util::SubscriberInitExt};

use self::args::LogFormat;
pub use self::{args::Args, layers::resolve};
use super::{announce, demo, stop_signal};
use crate::{
    disk::roster::Roster,
    env::{Directory, Env, Network, SystemClock, Tcp},
    monitor::Monitor,
    node::{Config, Membership, Node},
    settings::Settings,
};

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let lines = match args.log_format {
        LogFormat::Text => lines.with_target(false).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(args.log.clone()).init();
    if args.exit_with_stdin {
        std::thread::spawn(|| {
            _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(1);
        });
    }
    // Each client is a file descriptor. A node still works within a limit that cannot be raised.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    match serve(&args, stop).await {
        // The last line is the one that matters most to whoever parses them.
        Err(error) if args.log_format == LogFormat::Json => {
            tracing::error!("{error:#}");
            std::process::exit(1)
        }
        ended => ended,
    }
}

async fn serve(args: &Args, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let config = args.config()?;
    let env = open_env(args, &config)?;
    let monitor = start_monitor(args, &config.settings).await?;
    let max_memory = config.settings.max_memory;
    let mut stop = std::pin::pin!(stop);
    let node = tokio::select! {
        node = Node::start(config, env) => node?,
        () = &mut stop => return Ok(()),
    };
    monitor.note_loaded(node.service.clone());
    let addr = node.addr();
    tracing::info!(%addr, version = env!("CARGO_PKG_VERSION"), max_memory, "started");
    let greet = async {
        announce(format_args!(
            "roostdb is listening on {addr}, with its data in {}\nConnect with any of:\n{}",
            args.data.display(),
            args.ways_in(addr)
        ));
        if args.demo {
            demo::load(addr, args.client_options()?).await.context("cannot load the demo")?;
        }
        std::future::pending::<anyhow::Result<()>>().await
    };
    let stop = async {
        stop.await;
        monitor.note_stopping();
    };
    tokio::select! {
        ended = node.run(stop) => ended?,
        failed = greet => failed?,
    }
    tracing::info!("stopped");
    Ok(())
}

/// Fails unless the node has the secrets that its address calls for.
fn open_env(args: &Args, config: &Config) -> anyhow::Result<Env> {
    let (tls, disk) = (args.tls()?, Directory::lock(&args.data)?);
    if config.settings.is_exposed {
        // A node may restart with no word of its peers.
        let has_peers = !matches!(config.membership, Membership::Unstated { .. })
            || Roster::load(&disk)?.is_some_and(|roster| !roster.layout.is_lone());
        exposure::check_secrets(&config.listen, &config.settings, has_peers)?;
        if tls.is_none() {
            tracing::warn!("secrets and data cross the network unencrypted: see --tls-cert");
        }
    }
    Ok(Env {
        clock: Arc::new(SystemClock),
        network: tls.map_or(Arc::new(Tcp) as Arc<dyn Network>, |tls| Arc::new(tls)),
        disk: Arc::new(disk),
        chance: Arc::new(StdRng::from_os_rng().into()),
    })
}

async fn start_monitor(args: &Args, settings: &Settings) -> anyhow::Result<Arc<Monitor>> {
    let token = args.http_token()?;
    let monitor = Monitor::new(token.clone());
    if let Some(addr) = &args.http {
        exposure::check_http(addr, token.as_ref(), settings)?;
        let listener = Tcp.listen(addr).await;
        let listener = listener.with_context(|| format!("cannot listen on --http {addr}"))?;
        tracing::info!(addr = %listener.addr(), "serving /livez, /readyz and /metrics");
        tokio::spawn(monitor.clone().serve(listener));
    }
    Ok(monitor)
}
