//! Carries batches from the thread that reads to the calls that write.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use anyhow::anyhow;
use futures_util::{Stream, TryStreamExt, future::try_join_all};
use roostdb_client::{Client, Error};
use tokio::{sync::mpsc, task::coop};

use crate::cli::target::Target;

/// A deployment that is pushing back on writers is slow, not down.
const DEADLINE: Duration = Duration::from_secs(30);
/// A node takes only some hundreds of writes from one connection into each disk sync.
const CLIENTS: usize = 8;
/// Enough calls to fill the next disk sync while the last is being answered.
const CALLS_IN_FLIGHT: usize = 8192;
const BATCHES_AHEAD: usize = 2;
/// How often a write with an unknown outcome is tried.
const ATTEMPTS: u32 = 5;

/// Clients that take turns, each with connections of its own.
pub struct Clients {
    clients: Vec<Client>,
    turn: AtomicUsize,
}

impl Clients {
    pub async fn connect(target: &Target) -> anyhow::Result<Self> {
        let clients = try_join_all((0..CLIENTS).map(|_| target.connect())).await?;
        let clients = clients.iter().map(|client| client.with_deadline(DEADLINE)).collect();
        Ok(Self { clients, turn: 0.into() })
    }

    pub fn next(&self) -> &Client {
        &self.clients[self.turn.fetch_add(1, Ordering::Relaxed) % CLIENTS]
    }
}

/// The reading thread's end.
pub struct Batches<T>(mpsc::Sender<anyhow::Result<T>>);

impl<T> Batches<T> {
    pub fn send(&self, batch: T) -> anyhow::Result<()> {
        self.0.blocking_send(Ok(batch)).map_err(|_| anyhow!("the import has stopped"))
    }
}

/// The batches that `read` makes, and then its error if it has one. Nothing joins its thread, which
/// may be waiting on a pipe when a write fails.
pub fn read_ahead<T: Send + 'static>(
    read: impl FnOnce(&Batches<T>) -> anyhow::Result<()> + Send + 'static,
) -> impl Stream<Item = anyhow::Result<T>> + Unpin {
    let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
    thread::spawn(move || {
        let batches = Batches(sender);
        if let Err(error) = read(&batches) {
            let _ = batches.0.blocking_send(Err(error));
        }
    });
    futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx))
}

/// Runs many calls at once, and stops at the first error.
pub async fn concurrently<T, F: Future<Output = anyhow::Result<()>>>(
    items: impl Stream<Item = anyhow::Result<T>>,
    call: impl FnMut(T) -> F,
) -> anyhow::Result<()> {
    // Under tokio's budget, every waiting call would be polled again for each few that advance.
    coop::unconstrained(items.try_for_each_concurrent(CALLS_IN_FLIGHT, call)).await
}

/// Repeats an idempotent write until its outcome is known.
pub async fn settle<T, F>(write: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut attempts = 1;
    loop {
        match write().await {
            Err(Error::Unknown { .. }) if attempts < ATTEMPTS => attempts += 1,
            outcome => return outcome,
        }
    }
}
