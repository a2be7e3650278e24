//! What the operator knows: the workload, the type of server and the layout.
//!
//! Each input is declared once and is both a flag and a TOML key. Layers apply in order: a preset,
//! files, flags.

mod check;
mod choices;
mod file;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use choices::{Consistency, Design, Preset, Racking};
pub use file::read_toml;

use crate::units::{Bandwidth, Bytes, Count, Given, Rate, Ratio, Share, Time};
use crate::workload::Workload;

macro_rules! inputs {
    (
        quantities { $($heading:literal { $($(#[$doc:meta])* $name:ident: $unit:ty,)* })* }
        choices { $($(#[$choice_doc:meta])* $choice:ident: $kind:ty,)* }
    ) => {
        /// Every input, in bytes, seconds and events a second.
        #[derive(Clone, Debug, Default, PartialEq, Serialize)]
        pub struct Inputs {
            $($($(#[$doc])* pub $name: f64,)*)*
            $($(#[$choice_doc])* pub $choice: $kind,)*
        }

        /// The inputs that one file or one command line states.
        #[derive(Clone, Debug, Default, Deserialize, clap::Args)]
        #[serde(deny_unknown_fields)]
        pub struct Layer {
            /// The inputs to start from [default: twitter-2013]
            #[arg(long)]
            pub preset: Option<Preset>,
            $($(
                $(#[$doc])*
                #[arg(long, help_heading = $heading, value_name = stringify!($unit))]
                #[arg(allow_negative_numbers = true)]
                pub $name: Option<Given<$unit>>,
            )*)*
            $($(#[$choice_doc])* #[arg(long, help_heading = "Layout")] pub $choice: Option<$kind>,)*
        }

        impl Inputs {
            fn overwrite(&mut self, layer: &Layer) {
                $($(self.$name = layer.$name.map_or(self.$name, Given::get);)*)*
                $(self.$choice = layer.$choice.unwrap_or(self.$choice);)*
            }
        }
    };
}

inputs! {
    quantities {
        "Workload" {
            /// Active users. The traffic and the largest account scale with them unless stated
            users: Count,
            /// Accounts that each user follows
            following: Count,
            /// Followers of the largest account
            largest_account: Count,
            /// Tweets a day. The rates scale with it unless stated
            tweets_per_day: Count,
            /// Tweets a second, on average. The other rates scale with it unless stated
            average_rate: Rate,
            /// Tweets a second at the daily peak
            peak_rate: Rate,
            /// Tweets a second during a world event, which roostdb is sized to sustain
            event_rate: Rate,
            /// Tweets a second in the worst burst
            record_rate: Rate,
            /// Pages read for each tweet written
            reads_per_tweet: Ratio,
            /// The share of pages that are of user streams; the rest are of friend streams
            user_pages: Share,
            /// The text of a tweet
            tweet_bytes: Bytes,
            /// Tweets stored for each user
            tweets_per_user: Count,
            /// Entries in a full stream
            stream_cap: Count,
            /// Requests that a client sends at once
            pipeline_depth: Count,
        }
        "Server" {
            /// Memory of one server
            server_memory: Bytes,
            /// Cores of one server
            server_cores: Count,
            /// Network bandwidth of one server, each way
            server_network: Bandwidth,
            /// Disk space of one server
            server_disk: Bytes,
            /// Sustained write bandwidth of that disk
            disk_bandwidth: Bandwidth,
            /// One-way network delay between two servers
            network_hop: Time,
        }
        "Layout" {
            /// Copies of everything. roostdb keeps 3, or one on each server of a smaller cluster
            replicas: Count,
            /// Servers in a rack
            rack_size: Count,
            /// Most servers in a cluster
            cluster_size: Count,
            /// Servers that run roostdb; 0 for the fewest that fit
            servers: Count,
            /// Shards of roostdb in all; 0 to choose
            shards: Count,
            /// How full roostdb may make memory and disk
            max_fill: Share,
            /// How busy a world event may make roostdb's CPU, network and disk
            max_busy: Share,
            /// Movers or updaters on each queue server of the reference design
            queue_workers: Count,
        }
        "Goals" {
            /// The time within which 99% of pages should be read
            page_goal: Time,
            /// The time within which 99% of tweets should reach every follower
            delivery_goal: Time,
            /// The wait after which a client gives up
            timeout: Time,
        }
    }
    choices {
        /// What roostdb's reads promise
        consistency: Consistency,
        /// Where neighbouring nodes, which share shards, stand
        racking: Racking,
    }
}

impl Inputs {
    /// The inputs that `layers` describe, the last one winning.
    pub fn from_layers(layers: &[&Layer]) -> Result<Self> {
        let mut inputs = Self::of(layers.iter().rev().find_map(|l| l.preset).unwrap_or_default());
        // What any layer states must not be scaled by a later one, so scale once and restate.
        let mut stated = inputs.clone();
        layers.iter().for_each(|layer| stated.overwrite(layer));
        inputs.scale_towards(&stated, layers);
        layers.iter().for_each(|layer| inputs.overwrite(layer));
        inputs.check()?;
        Ok(inputs)
    }

    /// The inputs of a preset.
    pub fn of(preset: Preset) -> Self {
        let mut inputs = Self::default();
        for source in [Preset::Twitter2013.source(), preset.source()] {
            inputs.overwrite(&toml::from_str(source).expect("the presets are tested"));
        }
        inputs
    }

    /// The users and their graph.
    pub fn workload(&self) -> Workload {
        Workload::new(self.users as u32, self.following as u32, 0)
    }

    fn scale_towards(&mut self, stated: &Self, layers: &[&Layer]) {
        let population = stated.users / self.users;
        let traffic = if layers.iter().any(|layer| layer.average_rate.is_some()) {
            stated.average_rate / self.average_rate
        } else if layers.iter().any(|layer| layer.tweets_per_day.is_some()) {
            stated.tweets_per_day / self.tweets_per_day
        } else {
            population
        };
        self.largest_account = (self.largest_account * population).floor();
        self.tweets_per_day = (self.tweets_per_day * traffic).round();
        self.average_rate *= traffic;
        // A rate that nobody stated stays in order with the ones that somebody did.
        let stated_or = |given: fn(&Layer) -> Option<Given<Rate>>, otherwise: f64| {
            layers.iter().rev().find_map(|layer| given(layer)).map_or(otherwise, Given::get)
        };
        self.peak_rate = stated_or(|layer| layer.peak_rate, self.peak_rate * traffic);
        self.event_rate =
            stated_or(|layer| layer.event_rate, self.peak_rate.max(self.event_rate * traffic));
        self.record_rate = self.event_rate.max(self.record_rate * traffic);
    }
}

#[cfg(test)]
pub(crate) fn parse(source: &str) -> Result<Inputs> {
    Inputs::from_layers(&[&toml::from_str(source)?])
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_preset_is_valid() {
        for &preset in Preset::value_variants() {
            Inputs::of(preset).check().unwrap();
        }
    }

    #[test]
    fn traffic_follows_the_users_unless_it_is_stated() {
        let inputs = parse("users = '15M'\nrecord_rate = '90k/s'").unwrap();
        assert_eq!((inputs.average_rate, inputs.tweets_per_day), (500.0, 40e6));
        assert_eq!((inputs.record_rate, inputs.largest_account), (90e3, 3.1e6));
        assert_eq!(parse("users = '15M'\naverage_rate = 10").unwrap().peak_rate, 14.0);
        assert_eq!(parse("peak_rate = '20k'").unwrap().event_rate, 20e3);
    }

    #[test]
    fn a_later_layer_wins_but_does_not_scale_what_an_earlier_one_states() {
        let file: Layer = toml::from_str("users = '1M'\naverage_rate = 70").unwrap();
        let flags: Layer = toml::from_str("users = '2M'").unwrap();
        let inputs = Inputs::from_layers(&[&file, &flags]).unwrap();
        assert_eq!((inputs.users, inputs.average_rate), (2e6, 70.0));
    }
}
