//! The inputs that are one of a few names.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// 150M users on servers of 256 GB
    #[default]
    #[serde(rename = "twitter-2013")]
    #[value(name = "twitter-2013")]
    Twitter2013,
    /// 5M users on servers of 128 GB
    Medium,
    /// 100,000 users on servers of 16 GB
    Small,
}

impl Preset {
    pub(super) fn source(self) -> &'static str {
        match self {
            Self::Twitter2013 => include_str!("../../presets/twitter-2013.toml"),
            Self::Medium => include_str!("../../presets/medium.toml"),
            Self::Small => include_str!("../../presets/small.toml"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Design {
    Roostdb,
    Reference,
}

impl Design {
    pub fn name(self) -> &'static str {
        match self {
            Self::Roostdb => "roostdb",
            Self::Reference => "reference",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Consistency {
    /// A read sees every acknowledged write, and waits for a barrier to be sure
    #[default]
    Strong,
    /// Replicas answer from what they have
    Stale,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Racking {
    /// In different racks
    #[default]
    Striped,
    /// In the same rack, until it is full
    Packed,
}
