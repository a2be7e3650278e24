//! Flags over the environment over a TOML file.
//!
//! A setting is described once, as a flag. A variable or a key becomes that flag, unless a higher
//! layer has given it or one that rules it out. So all three have the same names and checks.

use std::{env, ffi::OsString, fs, path::Path};

use anyhow::{Context, anyhow, bail};
use clap::{Arg, ArgMatches, Args as _, Command, FromArgMatches, parser::ValueSource};
use toml::{Table, Value};

use super::Args;

/// A value from a variable or a key.
struct Given<'c> {
    flag: &'c Arg,
    value: OsString,
    origin: String,
}

struct Layers<'c> {
    command: &'c Command,
    words: Vec<OsString>,
    settled: Vec<&'c Arg>,
}

/// `flags` are the words after `serve`.
pub fn resolve(flags: impl IntoIterator<Item = impl Into<OsString>>) -> anyhow::Result<Args> {
    let mut command = Args::augment_args(Command::new("roostdb serve").no_binary_name(true));
    command.build();
    let words = flags.into_iter().map(Into::into).collect();
    let mut layers = Layers { command: &command, words, settled: Vec::new() };
    let typed = layers.parse()?;
    let is_typed =
        |flag: &&Arg| typed.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    layers.settled = settings(&command).map(|(_, flag)| flag).filter(is_typed).collect();
    layers.add(variables(&command))?;
    if let Some(path) = Args::from_arg_matches(&layers.parse()?)?.config {
        let added = keys(&command, &path).and_then(|keys| layers.add(keys));
        added.with_context(|| format!("cannot use the settings in {}", path.display()))?;
    }
    Ok(Args::from_arg_matches(&layers.parse()?)?)
}

impl<'c> Layers<'c> {
    fn add(&mut self, mut layer: Vec<Given<'c>>) -> anyhow::Result<()> {
        let excludes = |one, other| self.command.get_arg_conflicts_with(one).contains(&other);
        layer.retain(|&Given { flag, .. }| {
            let overrides = |&high| high == flag || excludes(high, flag) || excludes(flag, high);
            !self.settled.iter().any(overrides)
        });
        for Given { flag, value, origin } in layer {
            let mut word = OsString::from(format!("--{}", flag.get_long().unwrap_or_default()));
            if flag.get_action().takes_values() {
                word.extend(["=".into(), value]);
                self.words.push(word);
            } else if value == "true" {
                self.words.push(word);
            } else if value != "false" {
                bail!("{origin} must be true or false");
            }
            self.settled.push(flag);
            self.parse().context(origin)?;
        }
        Ok(())
    }

    fn parse(&self) -> anyhow::Result<ArgMatches> {
        self.command.clone().try_get_matches_from(&self.words).map_err(|error| {
            // What follows the cause is about typing flags.
            let text = error.to_string();
            let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            anyhow!("{}", Vec::from_iter(cause.split_whitespace()).join(" "))
        })
    }
}

fn settings(command: &Command) -> impl Iterator<Item = (&str, &Arg)> {
    let flags = command.get_arguments().filter(|flag| !flag.is_hide_set());
    flags.filter_map(|flag| Some((flag.get_long().filter(|&name| name != "help")?, flag)))
}

fn variables(command: &Command) -> Vec<Given<'_>> {
    let given = settings(command).filter_map(|(name, flag)| {
        let origin = format!("ROOSTDB_{}", name.to_uppercase().replace('-', "_"));
        Some(Given { flag, value: env::var_os(&origin)?, origin })
    });
    given.collect()
}

fn keys<'c>(command: &'c Command, path: &Path) -> anyhow::Result<Vec<Given<'c>>> {
    let text = fs::read_to_string(path)?;
    // The error's own report quotes the line, which may hold a secret.
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = text.bytes().take(error.span().unwrap_or_default().start);
        anyhow!("line {}: {}", before.filter(|&byte| byte == b'\n').count() + 1, error.message())
    })?;
    let given = table.into_iter().map(|(key, value)| {
        let is_key = |&(name, _): &(&str, _)| name != "config" && name == key.replace('_', "-");
        let (_, flag) = settings(command).find(is_key).with_context(|| {
            format!("there is no setting {key:?}: the keys are the flags of `roostdb serve --help`")
        })?;
        let items = match value {
            Value::Array(items) if flag.get_value_delimiter().is_some() => items,
            value => vec![value],
        };
        let words = items.into_iter().map(|item| match item {
            Value::String(text) => Ok(text),
            Value::Integer(number) => Ok(number.to_string()),
            Value::Boolean(truth) => Ok(truth.to_string()),
            other => bail!("{key} cannot be of type {}: write it in quotes", other.type_str()),
        });
        let value = words.collect::<anyhow::Result<Vec<String>>>()?.join(",").into();
        Ok(Given { flag, value, origin: key })
    });
    given.collect()
}
