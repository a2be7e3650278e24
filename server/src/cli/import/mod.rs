//! `roostdb import`: bulk loads from the files that users have.
//!
//! One thread turns the input into rows ([`table`] or [`json`]) and the rows into batches
//! ([`follows`] or [`tweets`]), a few batches ahead of the calls that send them. Every write is
//! idempotent, so a lost one is sent again and an interrupted import is simply run again. What a
//! file leaves open is an error that names the line and the flag that settles it.

mod all;
mod cells;
mod columns;
mod follows;
mod input;
mod json;
mod numbers;
mod rolls;
mod send;
mod sort;
mod table;
mod time;
mod tweets;

use std::{path::PathBuf, time::Instant};

use indicatif::HumanCount;
use roostdb_protocol::IdKind;

use self::input::{Input, Source};
use super::target::Target;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum What {
    /// Load who follows whom from an edge list, CSV, TSV or JSON Lines
    Follows {
        #[command(flatten)]
        source: Source,
    },
    /// Load tweets from CSV, TSV, JSON Lines, Twitter's API or a Twitter archive's tweets.js
    Tweets {
        #[command(flatten)]
        source: Source,
        /// The author of rows that name none, as in a Twitter archive
        #[arg(long, value_name = "USER")]
        author: Option<String>,
        /// How to read the date in an ID: twitter, discord, instagram or mastodon
        #[arg(long, value_name = "KIND", default_value = "twitter", value_parser = tweets::id_kind)]
        id_kind: IdKind,
    },
    /// Load everything that `roostdb export` wrote
    All { dir: PathBuf },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let started = Instant::now();
    let clients = send::Clients::connect(&args.target).await?;
    let summary = match args.what {
        What::Follows { source } => follows::import(&clients, Input::new(source)).await?,
        What::Tweets { source, author, id_kind } => {
            tweets::import(&clients, Input::new(source), author, id_kind).await?
        }
        What::All { dir } => all::import(&clients, dir).await?,
    };
    println!("{summary}");
    eprintln!("Took {:.1} s.", started.elapsed().as_secs_f64());
    Ok(())
}

/// `Imported 3 follows; 1 of oneself left out.`
fn summary(added: u64, noun: &str, others: &[(u64, &str)]) -> String {
    let plural = if added == 1 { "" } else { "s" };
    let mut parts = vec![format!("Imported {} {noun}{plural}", HumanCount(added))];
    let others = others.iter().filter(|(count, _)| *count > 0);
    parts.extend(others.map(|(count, what)| format!("{} {what}", HumanCount(*count))));
    parts.join("; ") + "."
}
