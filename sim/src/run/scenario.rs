//! What happens to a deployment: the TOML that users write, and the built-in ones.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Deserializer};

use crate::inputs::{Inputs, Layer, read_toml};
use crate::units::{Count, Given, Rate, Time, Unit, number_or_text, time};

/// Each incident costs passes over the whole fleet.
const MAX_INCIDENTS: usize = 1000;

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*] };
}

/// The built-in scenarios, by name.
pub const BUILT_IN: [(&str, &str); 7] =
    built_in!["day", "event", "record", "celebrity", "node-loss", "rack-loss", "cold-start"];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub about: String,
    pub duration: Given<Time>,
    /// How long before the daily peak it begins.
    pub before_peak: Option<Given<Time>>,
    #[serde(default)]
    pub inputs: Layer,
    #[serde(default, rename = "surge")]
    pub surges: Vec<Surge>,
    #[serde(default, rename = "post")]
    pub posts: Vec<BigPost>,
    #[serde(default, rename = "outage")]
    pub outages: Vec<Outage>,
}

/// A time of more tweets than usual.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Surge {
    pub at: Given<Time>,
    pub duration: Given<Time>,
    pub rate: Level,
    /// Whether reading rises in step with the tweets.
    #[serde(default)]
    pub reads_follow: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Level {
    Event,
    Record,
    Exactly(f64),
}

/// One tweet to a large audience.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BigPost {
    pub at: Given<Time>,
    /// The largest account's, if left out.
    pub followers: Option<Given<Count>>,
}

/// Servers that lose power.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    pub at: Given<Time>,
    /// Until the power is back and they begin to load their data. For good, if left out.
    pub duration: Option<Given<Time>>,
    pub nodes: Option<Given<Count>>,
    pub racks: Option<Given<Count>>,
    #[serde(default)]
    pub everything: bool,
}

impl Level {
    pub fn per_second(self, inputs: &Inputs) -> f64 {
        match self {
            Self::Event => inputs.event_rate,
            Self::Record => inputs.record_rate,
            Self::Exactly(rate) => rate,
        }
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "event" => Ok(Self::Event),
            "record" => Ok(Self::Record),
            _ => match text.parse::<Given<Rate>>() {
                Ok(rate) => Ok(Self::Exactly(rate.get())),
                Err(error) => Err(format!("{error}, or \"event\" or \"record\"")),
            },
        }
    }
}

impl<'de> Deserialize<'de> for Level {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        number_or_text(deserializer, Rate::EXPECTED)
    }
}

impl Surge {
    pub fn end(&self) -> f64 {
        self.at.get() + self.duration.get()
    }
}

impl Scenario {
    /// A built-in scenario by its name, or a file by its path.
    pub fn find(name: &Path) -> Result<Self> {
        let mut scenario: Self = match BUILT_IN.iter().find(|(known, _)| Path::new(known) == name) {
            Some((_, source)) => toml::from_str(source)?,
            None if name.exists() => read_toml(name)?,
            None => bail!(
                "{} is neither a file nor a built-in scenario ({})",
                name.display(),
                BUILT_IN.map(|(known, _)| known).join(", ")
            ),
        };
        if scenario.name.is_empty() {
            scenario.name = name.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
        Ok(scenario)
    }

    /// The start and the end of each incident. An outage counts as the instant of the loss.
    pub(super) fn incidents(&self) -> impl Iterator<Item = (f64, f64)> {
        let instants = self.posts.iter().map(|post| post.at);
        let instants = instants.chain(self.outages.iter().map(|outage| outage.at));
        let surges = self.surges.iter().map(|surge| (surge.at.get(), surge.end()));
        instants.map(|at| (at.get(), at.get())).chain(surges)
    }

    pub(super) fn check(&self, inputs: &Inputs) -> Result<()> {
        let duration = self.duration.get();
        ensure!(duration >= 1.0, "duration must be at least 1 s");
        ensure!(
            self.incidents().count() <= MAX_INCIDENTS,
            "a scenario has at most {MAX_INCIDENTS} incidents"
        );
        for (at, _) in self.incidents() {
            ensure!(
                at < duration,
                "at ({}) must be within the duration ({})",
                time(at),
                time(duration)
            );
        }
        for followers in self.posts.iter().filter_map(|post| post.followers).map(Given::get) {
            ensure!(
                followers < inputs.users,
                "followers ({followers}) must be fewer than users ({})",
                inputs.users
            );
        }
        for outage in &self.outages {
            let stated = [outage.nodes.is_some(), outage.racks.is_some(), outage.everything];
            ensure!(
                stated.into_iter().filter(|&stated| stated).count() == 1,
                "an [[outage]] needs exactly one of nodes, racks and everything = true"
            );
        }
        Ok(())
    }
}
