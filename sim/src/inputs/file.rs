//! Reading a user's TOML.

use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

/// Parses a file; an error names it, and the line.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let source =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    toml::from_str(&source).with_context(|| format!("in {}", path.display()))
}
