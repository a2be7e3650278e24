//! Search: the index beside its peers in this process, and the same queries over RESP.

mod corpus;
mod engine;
mod fts5;
mod peers;
mod questions;
mod roost;
mod tantivy;
mod wire;

use std::path::PathBuf;

use anyhow::Result;

use self::corpus::Corpus;
use crate::options::Options;
use crate::report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// How many tweets to index
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1_000..))]
    tweets: u32,
    /// A file of English texts, one a line, plain or gzipped, repeated as needed [default: generated texts]
    #[arg(long, value_name = "FILE")]
    texts: Option<PathBuf>,
    /// The length of a generated text
    #[arg(long, default_value_t = 200, conflicts_with = "texts")]
    text_bytes: usize,
}

pub async fn run(options: &Options, args: &Args, report: &mut Report) -> Result<()> {
    let count = args.tweets as usize;
    let corpus = match &args.texts {
        Some(path) => Corpus::from_file(path, count, report)?,
        None => Corpus::generated(count, args.text_bytes),
    };
    peers::run(options, &corpus, report)?;
    wire::run(options, &corpus, report).await
}
