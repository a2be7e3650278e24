//! Reading a user's TOML.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

/// Parses a file; an error names it, and the line.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let source =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    // A failed export must not pass for the defaults.
    ensure!(!source.trim().is_empty(), "{} is empty", path.display());
    toml::from_str(&source).with_context(|| format!("in {}", path.display()))
}
