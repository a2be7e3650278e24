//! The file that `--topology` names.

use std::{fs, path::Path};

use anyhow::Context;

use crate::layout::Topology;

pub fn read(path: &Path) -> anyhow::Result<Topology> {
    let read = || anyhow::Ok(toml::from_str(&fs::read_to_string(path)?)?);
    read().with_context(|| format!("cannot read the topology in {}", path.display()))
}
