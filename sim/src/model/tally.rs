//! A number for each kind of something: counts, or their prices.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// An enum of things that are counted and priced.
pub trait Kind: Copy + Ord + std::fmt::Debug + clap::ValueEnum {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tally<K: Kind>(BTreeMap<K, f64>);

impl<K: Kind> Tally<K> {
    pub fn of(&self, kind: K) -> f64 {
        self.0.get(&kind).copied().unwrap_or(0.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, f64)> {
        self.0.iter().map(|(&kind, &number)| (kind, number))
    }

    /// The price of everything.
    pub fn total(&self, prices: &Self) -> f64 {
        self.iter().map(|(kind, count)| count * prices.of(kind)).sum()
    }

    /// The price of these kinds.
    pub fn subtotal(&self, prices: &Self, kinds: &[K]) -> f64 {
        kinds.iter().map(|&kind| self.of(kind) * prices.of(kind)).sum()
    }

    pub fn scaled(&self, factor: impl Fn(K) -> f64) -> Self {
        self.iter().map(|(kind, number)| (kind, number * factor(kind))).collect()
    }

    /// A kind whose number is absent, negative or not finite.
    pub fn unusable(&self) -> Option<K> {
        let usable = |kind: &K| self.0.get(kind).is_some_and(|n| (0.0..1e15).contains(n));
        K::value_variants().iter().copied().find(|kind| !usable(kind))
    }
}

impl<K: Kind> FromIterator<(K, f64)> for Tally<K> {
    fn from_iter<I: IntoIterator<Item = (K, f64)>>(numbers: I) -> Self {
        Self(numbers.into_iter().collect())
    }
}
