//! Starts servers as child processes on loopback, puts load on them and reads what it cost, on Linux.
//!
//! A program that uses it must have [`process::Tether`] as its subcommand `tether`.

// Everything runs on one thread, so no future needs a `Send` bound.
#![allow(async_fn_in_trait)]

pub mod failover;
pub mod load;
pub mod process;
pub mod resp;
mod roost;
mod router;

use anyhow::{Result, anyhow};
use tokio::signal::unix::{SignalKind, signal};

pub use roost::Roost;
pub use router::{Command, Router, SlotRange};

/// The usual size of a replicated store.
pub const CLUSTER_NODES: usize = 3;

/// Runs `work` on this thread. A signal drops it, which ends its servers and removes their data.
pub fn run<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            outcome = work => outcome,
            _ = interrupt.recv() => Err(anyhow!("interrupted")),
            _ = terminate.recv() => Err(anyhow!("terminated")),
        }
    })
}
