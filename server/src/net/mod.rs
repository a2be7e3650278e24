//! Client connections: accepting them, reading their pipelines, and answering in order.

mod connection;
mod pipeline;
mod spare;
mod wire;

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::task::JoinSet;

use self::wire::Budget;
use crate::{
    env::{Listener, Socket},
    service::Service,
};

/// Accepting fails while the process has no file descriptor to spare.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Serves until it is dropped, which closes every connection.
pub async fn listen(listener: Box<dyn Listener>, service: Arc<Service>) -> io::Result<()> {
    let (budget, mut connections) = (Arc::new(Budget::default()), JoinSet::new());
    loop {
        let (socket, reached) = tokio::select! {
            biased;
            Some(ended) = connections.join_next() => {
                ended?;
                continue;
            }
            accepted = accept(&*listener) => accepted,
        };
        let (service, budget) = (service.clone(), budget.clone());
        connections.spawn(async move {
            let most = service.cluster.settings.max_clients;
            let served = if service.clients.fetch_add(1, Relaxed) < most {
                connection::serve(&service, socket, reached, &budget).await
            } else {
                connection::turn_away(&service, socket).await
            };
            service.clients.fetch_sub(1, Relaxed);
            if let Err(error) = served {
                tracing::debug!(%error, "a connection ended");
            }
        });
    }
}

/// Waits out any failure.
pub async fn accept(listener: &dyn Listener) -> (Socket, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}
