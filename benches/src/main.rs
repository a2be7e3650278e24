use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use roostdb_bench::options::Options;
use roostdb_bench::process::Tether;
use roostdb_bench::report::Report;
use roostdb_bench::{cluster, commands, conversations, data, depth, node, spill};

/// What `all` runs.
const EVERYTHING: &[&str] = &[
    "node",
    "node --beside valkey",
    "node --users 300000",
    "depth",
    "spill --tweets 100",
    "cluster --soak 600",
    "conversations --users 10000",
    "search",
    "search --tweets 10000000 --no-peer",
    "decode",
    "commands",
    "commands --nodes 3",
    "data --users 10000",
    "data --users 100000",
    "data --nodes 3 --users 10000",
    "data --nodes 3 --users 100000",
];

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
    /// Every figure of the manual, in about an hour. It needs a build with --all-features
    All,
    /// One durable node beside Redis or Valkey
    Node(node::Args),
    /// One node against the machine's limits: a bare sender, snapshots, a large post and the record
    Depth(depth::Args),
    /// Every command at two sizes, as RESP and through the Rust client, beside Redis
    Commands(commands::Args),
    /// Three nodes beside etcd and Redis
    Cluster(cluster::Args),
    /// Mixed pages, the live feed, hot likes and erasure on one node
    Conversations(conversations::Args),
    /// A node that holds five times its memory limit
    Spill(spill::Args),
    /// The search index beside tantivy and SQLite's FTS5, and its queries over RESP
    #[cfg(feature = "search-peers")]
    Search(roostdb_bench::search::Args),
    /// The Rust client's decoding of pages beside that of redis-rs
    #[cfg(feature = "client-peer")]
    Decode,
    /// Imports, backups, exports and the other jobs, and a restart beside Redis
    Data(data::Args),
    #[command(hide = true)]
    Tether(Tether),
    #[command(hide = true)]
    Sender(depth::sender::Args),
}

fn main() -> Result<()> {
    let Cli { command, options } = Cli::parse();
    match command {
        Command::All => run_all(&options),
        Command::Tether(tether) => Err(tether.exec()),
        suite => run(&options, suite),
    }
}

/// A suite that fails does not stop the others. The plot is of the first.
fn run_all(options: &Options) -> Result<()> {
    let mut plot = options.plot.clone();
    let mut failed: Vec<&str> = Vec::new();
    for line in EVERYTHING {
        if !options.json {
            println!("\n## roostdb-bench {line}\n");
        }
        let Cli { command: suite, options: own } = parse(line)?;
        let mut options = options.clone();
        (options.plot, options.no_peer) = (plot.take(), options.no_peer || own.no_peer);
        if let Err(error) = run(&options, suite) {
            eprintln!("{line}: {error:#}");
            failed.push(line);
        }
    }
    ensure!(failed.is_empty(), "these suites failed: {}", failed.join("; "));
    Ok(())
}

fn parse(line: &str) -> Result<Cli> {
    Ok(Cli::try_parse_from(["roostdb-bench"].into_iter().chain(line.split(' ')))?)
}

async fn measure(options: &Options, suite: Command, report: &mut Report) -> Result<()> {
    match suite {
        Command::Node(args) => node::run(options, &args, report).await,
        Command::Depth(args) => depth::run(options, &args, report).await,
        Command::Commands(args) => commands::run(options, &args, report).await,
        Command::Cluster(args) => cluster::run(options, &args, report).await,
        Command::Conversations(args) => conversations::run(options, &args, report).await,
        Command::Spill(args) => spill::run(options, &args, report).await,
        #[cfg(feature = "search-peers")]
        Command::Search(args) => roostdb_bench::search::run(options, &args, report).await,
        #[cfg(feature = "client-peer")]
        Command::Decode => roostdb_bench::decode::run(report),
        Command::Data(args) => data::run(options, &args, report).await,
        Command::Sender(args) => depth::sender::serve(args).await,
        Command::All | Command::Tether(_) => unreachable!("main runs these"),
    }
}

/// Prints what the suite measured even if it then failed.
fn run(options: &Options, suite: Command) -> Result<()> {
    let mut report = Report::default();
    let outcome = roostdb_sim::harness::run(measure(options, suite, &mut report));
    report.failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
    if options.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else if !report.is_empty() {
        print!("{report}");
    }
    outcome?;
    options.plot.as_deref().map_or(Ok(()), |path| report.plot(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_has_valid_lines_and_leaves_no_suite_out() {
        let cli = <Cli as clap::CommandFactory>::command();
        for suite in cli.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "all")
        {
            let is_its = |line: &&&str| line.split(' ').next() == Some(suite.get_name());
            let parsed = EVERYTHING.iter().filter(is_its).map(|line| parse(line).unwrap());
            assert!(!Vec::from_iter(parsed).is_empty(), "{}", suite.get_name());
        }
    }
}
