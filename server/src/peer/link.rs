//! The calling side: one connection to a peer, dialled when it is needed.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep},
};

use super::{
    CallError, Doorman, SILENT_TICKS, TICK,
    frame::{Inbound, Outbound, PING},
};
use crate::{codec, env::Socket, layout::NodeId};

/// How long a failed dial answers for later calls.
const REDIAL: Duration = Duration::from_millis(100);
/// Calls are refused while this much waits for a slow peer.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

pub struct Link {
    doorman: Arc<Doorman>,
    node: NodeId,
    state: Arc<watch::Sender<State>>,
}

#[derive(Clone)]
enum State {
    /// With why and when the last dial failed.
    Down(Option<(Arc<str>, Instant)>),
    /// After a failure, calls do not wait for the dial: a peer that is paused would hold them all.
    Dialling(Option<Arc<str>>),
    Up(Arc<Connection>),
}

pub struct Connection {
    outbound: Outbound,
    /// `None` once the connection is lost.
    calls: Mutex<Option<Calls>>,
}

#[derive(Default)]
struct Calls {
    last: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Bytes>>,
}

/// The answer to a call that has been started.
pub struct Reply(oneshot::Receiver<Bytes>);

impl Reply {
    pub async fn decode<A: DeserializeOwned>(self) -> Result<A, CallError> {
        super::decode(&self.0.await.map_err(|_| CallError::Lost)?)
    }
}

impl Link {
    pub fn new(doorman: Arc<Doorman>, node: NodeId) -> Self {
        Self { doorman, node, state: Arc::new(watch::Sender::new(State::Down(None))) }
    }

    pub async fn connect(&self) -> Result<Arc<Connection>, CallError> {
        if let State::Up(connection) = &*self.state.borrow() {
            return Ok(connection.clone());
        }
        let mut states = self.state.subscribe();
        loop {
            self.dial_if_due();
            match &*states.borrow_and_update() {
                State::Up(connection) => return Ok(connection.clone()),
                State::Down(Some((cause, _))) | State::Dialling(Some(cause)) => {
                    return Err(CallError::NotSent(cause.clone()));
                }
                State::Down(None) | State::Dialling(None) => {}
            }
            _ = states.changed().await;
        }
    }

    /// The peer has shown that it is up, so the next call should wait for a dial.
    pub fn forget_failure(&self) {
        self.state.send_if_modified(|state| {
            match state {
                State::Down(failure) => *failure = None,
                State::Dialling(failure) => *failure = None,
                State::Up(_) => {}
            }
            false
        });
    }

    fn dial_if_due(&self) {
        let due = self.state.send_if_modified(|state| {
            let State::Down(failure) = state else { return false };
            let due = failure.as_ref().is_none_or(|(_, at)| at.elapsed() >= REDIAL);
            if due {
                *state = State::Dialling(failure.take().map(|(cause, _)| cause));
            }
            due
        });
        if due {
            tokio::spawn(dial_and_run(self.doorman.clone(), self.node, self.state.clone()));
        }
    }
}

async fn dial_and_run(doorman: Arc<Doorman>, node: NodeId, state: Arc<watch::Sender<State>>) {
    let addr = doorman.layout().addr(node).to_owned();
    let cause = match doorman.dial(node).await {
        Ok((socket, inbound)) => {
            let calls = Mutex::new(Some(Calls::default()));
            let connection = Arc::new(Connection { outbound: Outbound::default(), calls });
            state.send_replace(State::Up(connection.clone()));
            let error = connection
                .run(socket, inbound, |wall_ms| doorman.time.witness(node, wall_ms))
                .await;
            tracing::info!(peer = addr, %error, "lost a connection to a peer");
            *connection.calls.lock() = None;
            error.to_string()
        }
        Err(error) => error.to_string(),
    };
    let cause = format!("{addr} is unreachable: {cause}").into();
    state.send_replace(State::Down(Some((cause, Instant::now()))));
}

impl Connection {
    pub fn start(&self, request: &impl Serialize) -> Result<Reply, CallError> {
        let mut calls = self.calls.lock();
        let calls = calls.as_mut().ok_or_else(|| CallError::NotSent("a peer has gone".into()))?;
        if self.outbound.backlog() > MAX_BACKLOG_BYTES {
            return Err(CallError::NotSent("a peer is too slow".into()));
        }
        let (answer, reply) = oneshot::channel();
        calls.last += 1;
        calls.waiting.insert(calls.last, answer);
        self.outbound.push(calls.last, |out| codec::append(request, out));
        Ok(Reply(reply))
    }

    async fn run(&self, socket: Socket, mut inbound: Inbound, on_clock: impl Fn(u64)) -> io::Error {
        let (mut reader, writer) = tokio::io::split(socket);
        // Silence is counted in ticks, so that this node's own pause is not taken for the peer's.
        let silent = AtomicU32::new(0);
        let read = async {
            loop {
                while let Some((call, answer)) = inbound.take()? {
                    if call == PING {
                        on_clock(codec::decode(&answer)?);
                    } else if let Some(caller) = self.take_caller(call) {
                        _ = caller.send(answer);
                    }
                }
                inbound.fill(&mut reader).await?;
                silent.store(0, Relaxed);
            }
        };
        let watch = async {
            for tick in 0u64.. {
                sleep(TICK).await;
                match silent.fetch_add(1, Relaxed) {
                    SILENT_TICKS.. => break,
                    ticks if ticks == 2 || tick % 4 == 0 => self.outbound.push(PING, |_| ()),
                    _ => {}
                }
            }
            Err::<(), _>(io::Error::new(io::ErrorKind::TimedOut, "it has fallen silent"))
        };
        let write = self.outbound.drain(writer, || silent.store(0, Relaxed));
        let ended: io::Result<()> = tokio::select! {
            biased;
            ended = read => ended,
            ended = write => ended,
            ended = watch => ended,
        };
        ended.expect_err("each part runs until it fails")
    }

    fn take_caller(&self, call: u64) -> Option<oneshot::Sender<Bytes>> {
        self.calls.lock().as_mut()?.waiting.remove(&call)
    }
}
