//! A command that runs to its end, and what it took.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::{Cores, RETRY_PAUSE, Tether, status_bytes};

pub struct Job {
    pub seconds: f64,
    /// Of its resident set, up to the last look before it ended.
    pub peak_bytes: u64,
    pub output: String,
}

impl Job {
    /// For a command that prints less than a pipe holds.
    pub async fn run(program: &Path, cores: &Cores, within: &Path, words: &[&str]) -> Result<Self> {
        let mut command = Tether::command(program, cores)?;
        command.args(words).current_dir(within).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (start, mut child, mut peak_bytes) = (Instant::now(), command.spawn()?, 0);
        while child.try_wait()?.is_none() {
            peak_bytes = status_bytes(child.id(), "VmHWM:").unwrap_or(peak_bytes);
            sleep(RETRY_PAUSE).await;
        }
        let (seconds, ended) = (start.elapsed().as_secs_f64(), child.wait_with_output()?);
        ensure!(ended.status.success(), "{words:?}: {}", String::from_utf8_lossy(&ended.stderr));
        Ok(Self { seconds, peak_bytes, output: String::from_utf8(ended.stdout)? })
    }
}
