//! Inputs that are well spelt but impossible.

use anyhow::{Result, ensure};

use super::Inputs;

/// Beyond these a simulation would not fit in memory.
const MAX_REPLICAS: f64 = 9.0;
const MAX_QUEUE_WORKERS: f64 = 256.0;

impl Inputs {
    pub(super) fn check(&self) -> Result<()> {
        for (name, value) in [
            ("users", self.users),
            ("average_rate", self.average_rate),
            ("stream_cap", self.stream_cap),
            ("pipeline_depth", self.pipeline_depth),
            ("server_memory", self.server_memory),
            ("server_cores", self.server_cores),
            ("server_network", self.server_network),
            ("server_disk", self.server_disk),
            ("disk_bandwidth", self.disk_bandwidth),
            ("replicas", self.replicas),
            ("rack_size", self.rack_size),
            ("max_fill", self.max_fill),
            ("max_busy", self.max_busy),
            ("queue_workers", self.queue_workers),
            ("timeout", self.timeout),
        ] {
            ensure!(value > 0.0, "{name} must be more than 0");
        }
        for (name, value, limit_name, limit) in [
            ("users", self.users, "the limit", f64::from(u32::MAX)),
            ("following", self.following, "the other users", self.users - 1.0),
            ("largest_account", self.largest_account, "the other users", self.users - 1.0),
            ("average_rate", self.average_rate, "peak_rate", self.peak_rate),
            ("peak_rate", self.peak_rate, "event_rate", self.event_rate),
            ("event_rate", self.event_rate, "record_rate", self.record_rate),
            ("replicas", self.replicas, "the limit", MAX_REPLICAS),
            ("replicas", self.replicas, "cluster_size", self.cluster_size),
            ("queue_workers", self.queue_workers, "the limit", MAX_QUEUE_WORKERS),
        ] {
            ensure!(value <= limit, "{name} ({value}) must not exceed {limit_name} ({limit})");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::inputs::parse;

    #[test]
    fn an_error_names_the_key() {
        for (source, named) in [
            ("userz = 5", "unknown field `userz`"),
            ("server_memory = '256 GX'", "unknown unit \"GX\""),
            ("users = 0", "users must be more than 0"),
            ("users = 50", "following (100) must not exceed the other users (49)"),
            ("cluster_size = 2", "replicas (3) must not exceed cluster_size (2)"),
            ("peak_rate = 10", "average_rate (5000) must not exceed peak_rate (10)"),
            ("consistency = 'weak'", "unknown variant `weak`"),
        ] {
            let error = parse(source).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
