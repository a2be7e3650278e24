//! The life of one connection.

use std::{io, net::SocketAddr, time::Duration};

use roostdb_protocol::{
    Code,
    limits::RequestLimits,
    resp::{Replies, Requests},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{Instant, timeout, timeout_at},
};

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
/// How long a connection past the limit has to show that it is a peer's.
const PEER_DEADLINE: Duration = Duration::from_secs(1);

/// Answers a connection that the node has no room for. A peer is let in all the same, or clients
/// could cost a shard its quorum.
pub async fn turn_away(service: &Service, mut socket: Socket) -> io::Result<()> {
    let (cluster, mut first) = (&service.cluster, [0; peer::KNOCK.len()]);
    if !cluster.map().is_lone {
        _ = timeout(PEER_DEADLINE, socket.read_exact(&mut first)).await;
    }
    let mut reply = Replies::default();
    if first == *peer::KNOCK {
        reply.ok();
        socket.write_all(&reply.bytes).await?;
        socket.flush().await?;
        return Box::pin(peer::serve(&cluster.peers, socket, cluster.clone())).await;
    }
    let most = cluster.settings.max_clients;
    reply.error(&Code::Limit.because(format!("this node has {most} clients: raise --max-clients")));
    socket.write_all(&reply.bytes).await?;
    socket.flush().await
}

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
