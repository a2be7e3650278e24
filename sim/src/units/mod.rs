//! Quantities as people write them (`7M`, `256 GB`, `90s`), to and from plain numbers.
//!
//! Numbers are held in base units: bytes, seconds, events a second. Prefixes are decimal.

mod given;
mod shown;

pub use given::{Bandwidth, Bytes, Count, Given, Rate, Ratio, Share, Time, Unit, number_or_text};
pub use shown::{bandwidth, bytes, count, percent, rate, time};

pub const DAY: f64 = 86_400.0;
