//! IDs, and the bit layouts that put a time, a worker and a sequence in one.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Shown};

/// A tweet's ID. Streams sort by it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Id(pub u64);

impl Id {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub fn parse(digits: &[u8]) -> Result<Self, Error> {
        decimal(digits).map(Self).ok_or_else(|| {
            Code::Err.because(format!(
                "{} is not an ID: give a decimal number from 0 to {}",
                Shown(digits),
                u64::MAX
            ))
        })
    }

    /// The parts of an ID in Twitter's layout, which allocated tweet IDs have.
    pub fn parts(self) -> Parts {
        Layout::TWITTER.decode(self)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(digits: &str) -> Result<Self, Error> {
        Self::parse(digits.as_bytes())
    }
}

/// Reads digits alone, with no sign or space.
pub fn decimal(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |number, byte| {
        number.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())
    })
}

/// From the top bit down: milliseconds since the epoch, the worker, the sequence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub epoch_ms: u64,
    pub worker_bits: u32,
    pub sequence_bits: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parts {
    /// Unix milliseconds.
    pub time_ms: u64,
    pub worker: u16,
    pub sequence: u16,
}

impl Layout {
    pub const TWITTER: Self = Self::new(1_288_834_974_657, 10, 12);
    pub const DISCORD: Self = Self::new(1_420_070_400_000, 10, 12);
    pub const INSTAGRAM: Self = Self::new(1_314_220_021_721, 13, 10);
    pub const MASTODON: Self = Self::new(0, 0, 16);

    const fn new(epoch_ms: u64, worker_bits: u32, sequence_bits: u32) -> Self {
        Self { epoch_ms, worker_bits, sequence_bits }
    }

    /// A layout without worker bits leaves the worker out.
    pub fn encode(self, parts: Parts) -> Id {
        let elapsed = parts.time_ms.saturating_sub(self.epoch_ms);
        let worker = u64::from(parts.worker) & mask(self.worker_bits);
        Id((elapsed << self.worker_bits | worker) << self.sequence_bits | u64::from(parts.sequence))
    }

    pub fn decode(self, Id(id): Id) -> Parts {
        Parts {
            time_ms: (id >> (self.worker_bits + self.sequence_bits)) + self.epoch_ms,
            worker: (id >> self.sequence_bits & mask(self.worker_bits)) as u16,
            sequence: (id & mask(self.sequence_bits)) as u16,
        }
    }
}

const fn mask(bits: u32) -> u64 {
    (1 << bits) - 1
}

/// What `ID.NEXT` can make.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum IdKind {
    #[default]
    Twitter,
    Discord,
    Instagram,
    Mastodon,
    Ulid,
    Uuid4,
    Uuid7,
    ObjectId,
}

impl IdKind {
    pub const ALL: [Self; 8] = [
        Self::Twitter,
        Self::Discord,
        Self::Instagram,
        Self::Mastodon,
        Self::Ulid,
        Self::Uuid4,
        Self::Uuid7,
        Self::ObjectId,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Twitter => "twitter",
            Self::Discord => "discord",
            Self::Instagram => "instagram",
            Self::Mastodon => "mastodon",
            Self::Ulid => "ulid",
            Self::Uuid4 => "uuid4",
            Self::Uuid7 => "uuid7",
            Self::ObjectId => "objectid",
        }
    }

    pub fn parse(name: &[u8]) -> Result<Self, Error> {
        let named = |kind: &Self| name.eq_ignore_ascii_case(kind.name().as_bytes());
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            let kinds = Self::ALL.map(Self::name).join(", ");
            Code::Err.because(format!("{} is not a kind of ID: use one of {kinds}", Shown(name)))
        })
    }

    /// The layout of a kind that is a 64-bit number.
    pub fn layout(self) -> Option<Layout> {
        match self {
            Self::Twitter => Some(Layout::TWITTER),
            Self::Discord => Some(Layout::DISCORD),
            Self::Instagram => Some(Layout::INSTAGRAM),
            Self::Mastodon => Some(Layout::MASTODON),
            Self::Ulid | Self::Uuid4 | Self::Uuid7 | Self::ObjectId => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discords_documented_example_decodes() {
        let parts = Layout::DISCORD.decode(Id(175_928_847_299_117_063));
        assert_eq!(parts, Parts { time_ms: 1_462_015_105_796, worker: 32, sequence: 7 });
    }

    #[test]
    fn every_layout_round_trips() {
        for layout in IdKind::ALL.into_iter().filter_map(IdKind::layout) {
            for id in [0, 1, 1_009_651_914_519_660_511, u64::MAX].map(Id) {
                assert_eq!(layout.encode(layout.decode(id)), id);
            }
        }
    }

    #[test]
    fn only_digits_that_fit_are_an_id() {
        assert_eq!("007".parse(), Ok(Id(7)));
        assert_eq!("18446744073709551615".parse(), Ok(Id::MAX));
        for bad in ["", "+1", "-1", "1.0", "1e3", " 1", "18446744073709551616"] {
            assert!(bad.parse::<Id>().is_err(), "{bad}");
        }
    }
}
