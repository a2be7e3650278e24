//! Which processor cores the servers and the load run on.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The cores given to servers.
pub struct Cores(pub(super) Vec<usize>);

impl Cores {
    /// Moves the load to a core of its own, and returns another for the servers.
    pub fn one_apart() -> Result<Self> {
        let [load, servers] = two_cores()?;
        confine_to(&[load])?;
        Ok(Self(vec![servers]))
    }

    /// Moves the load to two cores, and returns the same two for the servers.
    pub fn two_shared() -> Result<Self> {
        let both = two_cores()?;
        confine_to(&both)?;
        Ok(Self(both.to_vec()))
    }
}

/// Threads and programs started from here on inherit the confinement.
pub(super) fn confine_to(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    for &core in cores {
        set.set(core)?;
    }
    Ok(sched_setaffinity(THIS_THREAD, &set)?)
}

/// The first and the last: neighbours are often two threads of one physical core.
fn two_cores() -> Result<[usize; 2]> {
    /// As it was before the first confinement.
    static ALLOWED: LazyLock<nix::Result<CpuSet>> =
        LazyLock::new(|| sched_getaffinity(THIS_THREAD));
    let allowed = (*ALLOWED)?;
    let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
    match (cores.next(), cores.next_back()) {
        (Some(first), Some(last)) => Ok([first, last]),
        _ => bail!("measuring needs two cores: one for the server and one for the load"),
    }
}
