//! The flags that every suite takes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Every suite")]
pub struct Options {
    /// How long each work is timed, after a warm-up a fifth as long
    #[arg(long, global = true, default_value = "5", value_parser = parse_seconds)]
    pub seconds: Duration,
    /// Run roostdb alone, as for profiling
    #[arg(long, global = true)]
    pub no_peer: bool,
    /// Print JSON in place of Markdown
    #[arg(long, global = true)]
    pub json: bool,
    /// Also draw the ratios by CPU, as SVG
    #[arg(long, global = true, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// The roostdb program [default: beside this one]
    #[arg(long, global = true, env = "ROOSTDB_BIN", value_name = "PATH")]
    roostdb: Option<PathBuf>,
    /// The Redis program
    #[arg(long, global = true, env = "REDIS_BIN", value_name = "PATH")]
    #[arg(default_value = "redis-server")]
    pub redis: PathBuf,
    /// The Valkey program
    #[arg(long, global = true, env = "VALKEY_BIN", value_name = "PATH")]
    #[arg(default_value = "valkey-server")]
    pub valkey: PathBuf,
    /// The etcd program
    #[arg(long, global = true, env = "ETCD_BIN", value_name = "PATH", default_value = "etcd")]
    pub etcd: PathBuf,
}

impl Options {
    pub fn roostdb(&self) -> Result<PathBuf> {
        match &self.roostdb {
            Some(path) => Ok(path.clone()),
            None => Ok(std::env::current_exe()?.with_file_name("roostdb")),
        }
    }
}

pub fn parse_seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!duration.is_zero(), "give more than zero seconds");
    Ok(duration)
}

/// Whether `--only` leaves any of `works` in.
pub fn selects<Work: PartialEq>(only: &[Work], works: &[Work]) -> bool {
    only.is_empty() || works.iter().any(|work| only.contains(work))
}
