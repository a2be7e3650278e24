//! The prices that a calibration measured.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Item, Tally, Task};
use crate::inputs::read_toml;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// The machine that was measured.
    pub hardware: String,
    /// The server that was measured.
    pub server: String,
    /// From sending a lone node one post to its reply.
    pub sync_seconds: f64,
    /// From killing a leader to the next write on its shard.
    pub failover_seconds: f64,
    /// The CPU time that a restart takes for each GB in memory.
    pub restart_seconds_per_gb: f64,
    pub gathering: Gathering,
    pub cpu_nanoseconds: Tally<Task>,
    pub bytes: Tally<Item>,
}

/// How long batches gather on a node whose CPU is busy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gathering {
    /// The share of a request's time, while that is short.
    pub share: f64,
    /// Batches stop growing: timers fire, entries fill, and threads are preempted.
    pub longest_seconds: f64,
    /// How many times longer the calls to one peer gather into a packet.
    pub on_links: f64,
}

impl Gathering {
    /// The slack of batches whose requests each spend this long waiting for others.
    pub fn slack(self, waiting: f64) -> f64 {
        1.0 / (1.0 / (self.share * waiting) + 1.0 / self.longest_seconds)
    }
}

impl Profile {
    pub fn shipped() -> Self {
        toml::from_str(include_str!("../../profiles/default.toml")).expect("the profile is tested")
    }

    pub fn read(path: &Path) -> Result<Self> {
        let profile: Self = read_toml(path)?;
        profile.check().map_err(|error| error.context(format!("in {}", path.display())))?;
        Ok(profile)
    }

    /// The CPU seconds that some tasks take.
    pub fn cpu(&self, tasks: &Tally<Task>) -> f64 {
        tasks.total(&self.cpu_nanoseconds) * 1e-9
    }

    /// The CPU seconds that these of some tasks take.
    pub fn cpu_of(&self, tasks: &Tally<Task>, kinds: &[Task]) -> f64 {
        tasks.subtotal(&self.cpu_nanoseconds, kinds) * 1e-9
    }

    /// The CPU seconds that one task takes.
    pub fn price(&self, task: Task) -> f64 {
        self.cpu_nanoseconds.of(task) * 1e-9
    }

    fn check(&self) -> Result<()> {
        for (name, value) in [
            ("sync_seconds", self.sync_seconds),
            ("failover_seconds", self.failover_seconds),
            ("restart_seconds_per_gb", self.restart_seconds_per_gb),
            ("gathering.share", self.gathering.share),
            ("gathering.longest_seconds", self.gathering.longest_seconds),
            ("gathering.on_links", self.gathering.on_links),
        ] {
            ensure!(
                (1e-6..1e4).contains(&value),
                "{name} ({value}) must be from 0.000001 to 10000"
            );
        }
        match (self.cpu_nanoseconds.unusable(), self.bytes.unusable()) {
            (Some(task), _) => bail!("[cpu_nanoseconds] needs a price of 0 or more for {task:?}"),
            (_, Some(item)) => bail!("[bytes] needs a size of 0 or more for {item:?}"),
            (None, None) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_profile_prices_everything_and_a_gap_is_named() {
        let mut profile = Profile::shipped();
        profile.check().unwrap();
        profile.bytes = profile.bytes.iter().filter(|(item, _)| *item != Item::Edge).collect();
        assert!(profile.check().unwrap_err().to_string().contains("Edge"));
    }
}
