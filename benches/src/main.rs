use anyhow::Result;
use clap::{Parser, Subcommand};
use roostdb_bench::options::Options;
use roostdb_bench::process::Tether;
use roostdb_bench::report::Report;
use roostdb_bench::{cluster, conversations, data, node};

/// Starts roostdb and its peers on loopback, runs the same work on each and prints the results.
///
/// Their data goes under TMPDIR, which should be a real disk for synced writes to mean anything.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// One durable node beside Redis
    Node(node::Args),
    /// Three nodes beside etcd and Redis
    Cluster(cluster::Args),
    /// Mixed pages, the live feed, hot likes and erasure on one node
    Conversations(conversations::Args),
    /// A node that holds five times its memory limit
    Spill(roostdb_bench::spill::Args),
    /// The search index beside tantivy and SQLite's FTS5, and its queries over RESP
    #[cfg(feature = "search-peers")]
    Search(roostdb_bench::search::Args),
    /// Imports, backups and exports of one node, and its restart beside Redis
    Data(data::Args),
    #[command(hide = true)]
    Tether(Tether),
}

fn main() -> Result<()> {
    let Cli { command, options } = Cli::parse();
    match command {
        Command::Node(args) => run(&options, async |out| node::run(&options, &args, out).await),
        Command::Cluster(args) => {
            run(&options, async |out| cluster::run(&options, &args, out).await)
        }
        Command::Conversations(args) => {
            run(&options, async |out| conversations::run(&options, &args, out).await)
        }
        Command::Spill(args) => {
            run(&options, async |out| roostdb_bench::spill::run(&options, &args, out).await)
        }
        #[cfg(feature = "search-peers")]
        Command::Search(args) => {
            run(&options, async |out| roostdb_bench::search::run(&options, &args, out).await)
        }
        Command::Data(args) => run(&options, async |out| data::run(&options, &args, out).await),
        Command::Tether(tether) => Err(tether.exec()),
    }
}

/// Prints what the suite measured even if it then failed.
fn run(options: &Options, suite: impl AsyncFnOnce(&mut Report) -> Result<()>) -> Result<()> {
    let mut report = Report::default();
    let outcome = roostdb_sim::harness::run(suite(&mut report));
    report.failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
    if options.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else if !report.is_empty() {
        print!("{report}");
    }
    outcome
}
