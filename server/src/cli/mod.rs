//! The `roostdb` program.

mod admin;
mod backup;
mod demo;
mod dev;
mod export;
mod heap;
mod import;
mod nodes;
mod prompt;
mod secret;
mod serve;
mod target;
mod topology;

use std::io;

use clap::{CommandFactory, Parser};
use tokio::signal::unix::{SignalKind, signal};

/// An in-memory, Raft-replicated store for tweets and timelines
#[derive(Parser)]
#[command(name = "roostdb", version)]
enum Command {
    /// Runs a node
    Serve(Box<serve::Args>),
    /// Runs a whole deployment on this machine, one process a node
    Dev(dev::Args),
    /// Opens a prompt, or sends one command
    Cli(prompt::Args),
    /// Loads follows or tweets from a file, or a whole export
    Import(import::Args),
    /// Writes every fact of a running deployment as JSON Lines
    Export(backup::Args),
    /// Takes a consistent copy of a running deployment
    Backup(backup::Args),
    /// Verifies a backup, and makes a node of a new deployment from it
    Restore(backup::restore::Args),
    /// Inspects a deployment, or changes its shape
    Cluster(admin::Args),
    /// Prints the script that lets a shell complete these commands
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> anyhow::Result<()> {
    let command = Command::parse();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .on_thread_park(heap::release_if_due)
        .thread_keep_alive(heap::IDLE_THREAD_LIFE)
        .enable_all()
        .build()?;
    runtime.spawn(heap::watch_for_quiet());
    let result = runtime.block_on(async {
        match command {
            // The flags are read again, with the layers below them.
            Command::Serve(_) => serve::run(serve::resolve(std::env::args_os().skip(2))?).await,
            Command::Dev(args) => dev::run(args).await,
            Command::Cli(args) => prompt::run(args).await,
            Command::Import(args) => import::run(args).await,
            Command::Export(args) => export::run(args).await,
            Command::Backup(args) => backup::run(args).await,
            Command::Restore(args) => backup::restore::run(args).await,
            Command::Cluster(args) => admin::run(args).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Command::command(), "roostdb", &mut script);
                Ok(io::Write::write_all(&mut io::stdout(), &script)?)
            }
        }
    });
    // A snapshot that is still being written is not needed: the log has all of it.
    runtime.shutdown_background();
    result
}

/// Ends on SIGTERM or Ctrl-C. Signals are caught from this call on.
fn stop_signal() -> io::Result<impl Future<Output = ()> + use<>> {
    let (mut term, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = term.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Prints a line for whoever started a server, which must outlive a closed standard output.
fn announce(line: impl std::fmt::Display) {
    _ = io::Write::write_fmt(&mut io::stdout(), format_args!("{line}\n"));
}
