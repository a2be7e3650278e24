//! Servers as child processes that never outlive the benchmark.

mod cores;
mod job;
mod tether;

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout};

pub use cores::Cores;
pub use job::Job;
pub use tether::Tether;

/// Long enough for Redis to write out gigabytes, or for a node to replay its log.
const PATIENCE: Duration = Duration::from_secs(180);
/// How long one attempt may hang before it is made again.
const ATTEMPT_LIMIT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(10);
const LOG_FILE: &str = "output.log";
const LOG_LINES_SHOWN: usize = 20;

/// A running server. Dropping it kills the process and removes its directory.
pub struct Server {
    pub address: SocketAddr,
    name: &'static str,
    command: Command,
    child: Child,
    killed: bool,
    directory: TempDir,
}

impl Server {
    /// Runs `program` in a fresh directory, with the arguments that `configure` adds.
    pub fn start(
        name: &'static str,
        program: &Path,
        cores: &Cores,
        address: SocketAddr,
        configure: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("roostdb-harness-").tempdir()?;
        let log = File::create(directory.path().join(LOG_FILE))?;
        let mut command = Tether::command(program, cores)?;
        command.current_dir(&directory).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        configure(&mut command);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        eprintln!("{name}: pid {} on {address}", child.id());
        Ok(Self { address, name, command, child, killed: false, directory })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Where it runs.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Ends the process with SIGKILL.
    pub fn kill(&mut self) -> Result<()> {
        self.killed = true;
        Ok(self.child.kill()?)
    }

    /// Runs the same command on the same data, after [`Self::kill`].
    pub fn restart(&mut self) -> Result<()> {
        self.child.wait()?;
        self.child = self.command.spawn()?;
        self.killed = false;
        Ok(())
    }

    /// User and kernel time of all its threads so far.
    pub fn cpu_time(&self) -> Result<Duration> {
        let clock = clock_getcpuclockid(Pid::from_raw(self.pid().try_into()?))?;
        Ok(clock.now()?.into())
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        status_bytes(self.pid(), "VmRSS:")
    }

    pub fn peak_bytes(&self) -> Result<u64> {
        status_bytes(self.pid(), "VmHWM:")
    }

    /// Repeats `attempt` until it succeeds, for as long as the server lives.
    pub async fn eventually<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let error = match timeout(ATTEMPT_LIMIT, attempt()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => error,
                Err(_) => anyhow!("no answer"),
            };
            if self.has_exited() {
                bail!("{} has exited", self.name);
            }
            if Instant::now() > deadline {
                return Err(error.context(format!("gave up on {} after {PATIENCE:?}", self.name)));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Waits for background work, such as a snapshot, to stop using the processor.
    pub async fn quieten(&self) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(100);
        let watch = async {
            loop {
                let before = self.cpu_time()?;
                sleep(WINDOW).await;
                if self.cpu_time()? - before < WINDOW / 10 {
                    return Ok(());
                }
            }
        };
        timeout(PATIENCE, watch)
            .await
            .with_context(|| format!("{} stays busy with no load", self.name))?
    }

    /// An exited child stays a zombie until it is waited for, which only `restart` and `drop` do.
    fn has_exited(&self) -> bool {
        status(self.pid(), "State:").is_ok_and(|state| state.starts_with('Z'))
    }

    fn show_last_output(&self) {
        let log = fs::read(self.directory.path().join(LOG_FILE)).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        eprintln!("{} exited by itself. Its last output:", self.name);
        for line in log.lines().skip(log.lines().count().saturating_sub(LOG_LINES_SHOWN)) {
            eprintln!("  {line}");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A crashing server closes its sockets before it can be waited for, so only the status
        // that follows the kill tells whose doing the exit was.
        let gone = !self.killed && self.has_exited();
        let status = self.child.kill().and_then(|()| self.child.wait());
        if gone || status.is_ok_and(|status| status.signal() != Some(nix::libc::SIGKILL)) {
            self.show_last_output();
        }
    }
}

fn status(pid: u32, field: &str) -> Result<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    Ok(value.with_context(|| format!("process {pid} has exited"))?.trim().to_owned())
}

fn status_bytes(pid: u32, field: &str) -> Result<u64> {
    let kibibytes: u64 = status(pid, field)?.trim_end_matches(" kB").parse()?;
    Ok(kibibytes * 1024)
}

/// Distinct loopback addresses on which nothing listens.
pub fn free_addresses(count: usize) -> Result<Vec<SocketAddr>> {
    let listeners: Vec<TcpListener> = (0..count)
        .map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .collect::<Result<_, _>>()?;
    Ok(listeners.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?)
}
