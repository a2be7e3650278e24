//! The record of what a run did, and the time of a simulated one.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt::{self, Display},
    io,
};

use serde::{Deserialize, Serialize};
use tracing_subscriber::{filter::Targets, prelude::*};

/// Milliseconds since the run began.
pub type Millis = u64;

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Of every note, and of the time and the path of every packet.
    pub digest: u64,
    /// How often each fault fired, and each step of note was taken.
    pub counts: BTreeMap<String, u64>,
}

thread_local! {
    static NOW: Cell<Millis> = const { Cell::new(0) };
    /// The host that is running, if one is.
    static HOST: Cell<Option<usize>> = const { Cell::new(None) };
    static SHOWN: Cell<bool> = const { Cell::new(false) };
    static SUMMARY: RefCell<Summary> = RefCell::default();
}

pub fn now() -> Millis {
    NOW.get()
}

pub fn advance(by: Millis) {
    NOW.set(now() + by);
}

pub fn on_host<T>(host: usize, work: impl FnOnce() -> T) -> T {
    HOST.set(Some(host));
    let result = work();
    HOST.set(None);
    result
}

/// Prints the notes from now on, and the nodes' logs as far as `ROOSTDB_LOG` asks.
pub fn show() {
    SHOWN.set(true);
    let filter = std::env::var("ROOSTDB_LOG").unwrap_or_else(|_| "roostdb=info".into());
    let stamp: fn(&mut tracing_subscriber::fmt::format::Writer<'_>) -> fmt::Result =
        |out| write!(out, "{Stamp}");
    let lines = tracing_subscriber::fmt::layer().with_timer(stamp).with_writer(io::stdout);
    tracing_subscriber::registry().with(filter.parse::<Targets>().unwrap()).with(lines).init();
}

pub fn note(what: impl Display) {
    let line = format!("{Stamp} {what}");
    absorb(line.as_bytes());
    if SHOWN.get() {
        println!("{line}");
    }
}

pub fn absorb(bytes: &[u8]) {
    SUMMARY.with_borrow_mut(|summary| {
        summary.digest = xxhash_rust::xxh3::xxh3_64_with_seed(bytes, summary.digest ^ now());
    });
}

pub fn count(event: impl Display) {
    SUMMARY.with_borrow_mut(|summary| *summary.counts.entry(event.to_string()).or_default() += 1);
}

pub fn summary() -> Summary {
    SUMMARY.take()
}

pub struct Stamp;

impl Display for Stamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:>6} ms", now())?;
        HOST.get().map_or(Ok(()), |host| write!(out, " n{host}"))
    }
}
