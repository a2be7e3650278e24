//! The life of one connection.

use std::{io, net::SocketAddr, time::Duration};

use roostdb_protocol::{limits::RequestLimits, resp::Requests};
use tokio::time::{Instant, timeout_at};

use super::{
    pipeline::Pipeline,
    wire::{Budget, Wire},
};
use crate::{
    env::Socket,
    peer,
    service::{Next, Service},
};

/// How many requests are taken at a time. They share a barrier or a log entry.
const BATCH: usize = 2048;
/// Long enough to type a password.
const AUTH_DEADLINE: Duration = Duration::from_secs(30);

pub async fn serve(
    service: &Service,
    socket: Socket,
    reached: SocketAddr,
    budget: &Budget,
) -> io::Result<()> {
    let auth_deadline = Instant::now() + AUTH_DEADLINE;
    let mut pipeline =
        Pipeline::new(service, service.open_session(reached), Wire::new(socket, budget));
    let mut requests = Requests::default();
    let next = loop {
        let is_trusted = pipeline.session.is_trusted;
        let framing = match is_trusted {
            true => requests.parse(RequestLimits::TRUSTED, BATCH),
            false => requests.parse(RequestLimits::BEFORE_AUTH, 1),
        };
        if !requests.is_empty() || framing.is_err() {
            let answered = pipeline.answer(&requests, framing);
            match if is_trusted {
                answered.await?
            } else {
                timeout_at(auth_deadline, answered).await??
            } {
                Next::GoOn => requests.consume(),
                next => break next,
            }
            tokio::task::consume_budget().await;
            continue;
        }
        requests.consume();
        let received = pipeline.wire.receive(requests.buffer());
        if !if is_trusted { received.await? } else { timeout_at(auth_deadline, received).await?? } {
            break Next::Close;
        }
    };
    if next == Next::BecomePeer {
        let socket = pipeline.wire.into_socket().await?;
        return Box::pin(peer::serve(&service.cluster.peers, socket, service.cluster.clone()))
            .await;
    }
    Box::pin(pipeline.wire.close()).await
}
