//! Secrets, which may come from files so that they show in no process list.

use std::{fs, path::Path};

use anyhow::{Context, ensure};

/// The file's text without its line ending, if there is a file, and else `given`.
pub fn read(given: Option<&str>, file: Option<&Path>) -> anyhow::Result<Option<String>> {
    let Some(file) = file else { return Ok(given.map(str::to_owned)) };
    let text = fs::read_to_string(file)
        .with_context(|| format!("cannot read the secret in {}", file.display()))?;
    let secret = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(
        !secret.is_empty() && !secret.contains('\n'),
        "{} must hold one line, which is the secret",
        file.display()
    );
    Ok(Some(secret.to_owned()))
}
