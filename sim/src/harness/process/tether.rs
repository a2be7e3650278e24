//! The step between the benchmark and a server.
//!
//! The benchmark starts a copy of itself, which takes its cores, asks the kernel to kill it when
//! its parent dies, and then becomes the server. Both settings survive `exec`, so they hold for
//! every thread of the server and even if the benchmark gets SIGKILL.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Error, Result, ensure};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;

use super::cores::{Cores, confine_to};

#[derive(clap::Args)]
pub struct Tether {
    #[arg(long)]
    parent: u32,
    #[arg(long)]
    core: Vec<usize>,
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl Tether {
    /// A command whose further arguments go to `program`.
    pub(super) fn command(program: &Path, cores: &Cores) -> Result<Command> {
        let mut command = Command::new("/proc/self/exe");
        command.arg("tether").arg(format!("--parent={}", std::process::id()));
        command.args(cores.0.iter().map(|core| format!("--core={core}"))).arg("--");
        // The server runs in its own directory, and a bare name is looked up on PATH.
        if program.components().count() > 1 {
            command.arg(std::path::absolute(program)?);
        } else {
            command.arg(program);
        }
        // Ctrl-C then reaches the benchmark alone, which ends its servers in order.
        command.process_group(0);
        Ok(command)
    }

    /// Returns only if the program could not be run.
    pub fn exec(self) -> Error {
        let Err(error) = self.try_exec();
        error
    }

    fn try_exec(self) -> Result<Infallible> {
        set_pdeathsig(Signal::SIGKILL)?;
        ensure!(parent_id() == self.parent, "the benchmark has already ended");
        confine_to(&self.core)?;
        Err(Command::new(&self.program).args(&self.arguments).exec()).with_context(|| {
            format!("cannot run {}; --help names the flag for its path", self.program.display())
        })
    }
}
