//! The answering side of a peer connection.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{BoxFuture, poll_immediate};
use roostdb_protocol::Error;
use tokio::task::{JoinSet, unconstrained};

use super::{
    Peers,
    frame::{Outbound, PING},
    handshake::Caller,
};
use crate::{
    codec,
    env::Socket,
    layout::{Applicant, Layout},
};

/// A caller pings every second, so one that is silent for this long has gone.
const IDLE: Duration = Duration::from_secs(30);
/// No more calls are read while this much waits for the caller.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

pub trait Handler: Send + Sync {
    /// The futures of one connection are first polled in the order of their calls. An error closes
    /// the connection.
    fn handle(self: Arc<Self>, request: Bytes) -> BoxFuture<'static, io::Result<Bytes>>;

    /// Gives a layout that has the applicant in it.
    fn sponsor(self: Arc<Self>, applicant: Applicant) -> BoxFuture<'static, Result<Layout, Error>>;
}

/// Takes over a connection whose `PEER` has been answered, until it ends.
pub async fn serve(peers: &Peers, mut socket: Socket, handler: Arc<dyn Handler>) -> io::Result<()> {
    let (caller, mut inbound) = match peers.doorman.admit(&mut socket).await? {
        Caller::Peer(node, inbound) => (node, inbound),
        Caller::Applicant(applicant) => {
            let layout = match peers.doorman.reach(&applicant).await {
                Ok(()) => handler.sponsor(applicant).await,
                Err(unreached) => Err(unreached),
            };
            return peers.doorman.welcome(&mut socket, layout).await;
        }
    };
    peers.links(caller).iter().for_each(|link| link.forget_failure());
    let (mut reader, writer) = tokio::io::split(socket);
    let outbound = Outbound::default();
    let answer = |call, bytes: Bytes| outbound.push(call, |out| out.extend_from_slice(&bytes));
    let mut running = JoinSet::new();
    let read = async {
        let mut idle = tokio::time::interval_at(tokio::time::Instant::now() + IDLE, IDLE);
        idle.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut heard = true;
        loop {
            while let Some((call, request)) = inbound.take()? {
                if call == PING {
                    answer(PING, codec::encode(&peers.doorman.time.own_ms()));
                    continue;
                }
                let mut work = handler.clone().handle(request);
                match poll_immediate(unconstrained(&mut work)).await {
                    Some(result) => answer(call, result?),
                    None => _ = running.spawn(async move { (call, work.await) }),
                }
            }
            let has_room = outbound.backlog() < MAX_BACKLOG_BYTES;
            tokio::select! {
                biased;
                Some(done) = running.join_next() => {
                    let (call, result) = done?;
                    answer(call, result?);
                }
                filled = inbound.fill(&mut reader), if has_room => heard = filled.map(|()| true)?,
                () = tokio::time::sleep(Duration::from_millis(10)), if !has_room => {}
                _ = idle.tick() => if !std::mem::take(&mut heard) {
                    return Err::<(), _>(io::ErrorKind::TimedOut.into());
                },
            }
        }
    };
    tokio::try_join!(biased; read, outbound.drain(writer, || ())).map(drop)
}
