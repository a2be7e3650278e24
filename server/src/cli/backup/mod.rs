//! `roostdb backup` and `roostdb restore`.
//!
//! ```text
//! shard-S.snapshot            each shard's cut, as a snapshot with no log position
//! shard-S.segment-N-DIGEST
//! manifest                    written last: without it the directory is no backup
//! ```

mod download;
mod manifest;
pub mod restore;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use anyhow::ensure;

pub use self::{download::take, manifest::Backup};
use super::target::Target;
use crate::env::{Directory, Disk};

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty directory on this machine
    pub dir: PathBuf,
    #[command(flatten)]
    pub target: Target,
}

pub async fn run(Args { dir, target }: Args) -> anyhow::Result<()> {
    let started = Instant::now();
    let backup = fill_empty(&dir, async |disk| take(&target, disk).await).await?;
    println!("Wrote {backup} to {}.", dir.display());
    eprintln!("Took {:.1} s.", started.elapsed().as_secs_f64());
    Ok(())
}

/// Makes a directory that is private to its owner, or takes an empty one. A failure leaves it empty,
/// so that the same command can be run again.
pub async fn fill_empty<T>(
    dir: &Path,
    fill: impl AsyncFnOnce(Arc<dyn Disk>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let disk: Arc<dyn Disk> = Arc::new(Directory::lock(dir)?);
    // The root of a new file system has this.
    let is_content = |name: &String| name != "lost+found";
    let is_empty = !disk.list()?.iter().any(is_content);
    ensure!(is_empty, "{} is not empty: name a new directory", dir.display());
    fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
    let filled = fill(disk.clone()).await;
    if filled.is_err() {
        // The first error is the one to report.
        disk.list()
            .into_iter()
            .flatten()
            .filter(is_content)
            .for_each(|name| _ = disk.remove(&name));
    }
    filled
}
