//! What this machine is, as a profile names it.

use std::fs;

use anyhow::Result;

use crate::units::bytes;

pub fn hardware() -> Result<String> {
    let (cpus, memory) =
        (fs::read_to_string("/proc/cpuinfo")?, fs::read_to_string("/proc/meminfo")?);
    let kibibytes: f64 =
        field(&memory, "MemTotal").unwrap_or("").trim_end_matches(" kB").parse()?;
    let known = |name: &str| field(&cpus, name).unwrap_or("unknown");
    Ok(format!(
        "{} (family {}, model {}), {} {}cores, {}",
        known("model name"),
        known("cpu family"),
        known("model"),
        cpus.lines().filter(|line| line.starts_with("processor")).count(),
        if known("flags").contains("hypervisor") { "virtual " } else { "" },
        bytes(kibibytes * 1024.0),
    ))
}

/// The value on the first `name: value` line.
fn field<'a>(lines: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = lines.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
