//! Reading a quantity from a flag or a file.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::DAY;

const PREFIXES: [(&str, f64); 6] =
    [("", 1.0), ("k", 1e3), ("K", 1e3), ("M", 1e6), ("B", 1e9), ("G", 1e9)];

/// A kind of quantity.
pub trait Unit {
    /// What to write, for error messages.
    const EXPECTED: &'static str;
    const MAX: f64 = 1e18;
    const WHOLE: bool = false;

    /// The size of a suffix in base units.
    fn scale(suffix: &str) -> Option<f64>;
}

#[derive(Clone, Copy, Debug)]
pub enum Count {}
#[derive(Clone, Copy, Debug)]
pub enum Ratio {}
#[derive(Clone, Copy, Debug)]
pub enum Share {}
#[derive(Clone, Copy, Debug)]
pub enum Rate {}
#[derive(Clone, Copy, Debug)]
pub enum Bytes {}
#[derive(Clone, Copy, Debug)]
pub enum Bandwidth {}
#[derive(Clone, Copy, Debug)]
pub enum Time {}

fn look_up(table: &[(&str, f64)], suffix: &str) -> Option<f64> {
    table.iter().find(|(name, _)| *name == suffix).map(|(_, scale)| *scale)
}

impl Unit for Count {
    const EXPECTED: &'static str = "a whole number such as 7000000, 150k, 7M or 1.5B";
    const WHOLE: bool = true;

    fn scale(suffix: &str) -> Option<f64> {
        look_up(&PREFIXES, suffix)
    }
}

impl Unit for Ratio {
    const EXPECTED: &'static str = "a number such as 60 or 0.5";

    fn scale(suffix: &str) -> Option<f64> {
        Count::scale(suffix)
    }
}

impl Unit for Share {
    const EXPECTED: &'static str = "a share of at most 100%, such as 80% or 0.8";
    const MAX: f64 = 1.0;

    fn scale(suffix: &str) -> Option<f64> {
        look_up(&[("", 1.0), ("%", 0.01)], suffix)
    }
}

impl Unit for Rate {
    const EXPECTED: &'static str = "a rate such as 5000, 12k/s or 400M/day";

    fn scale(suffix: &str) -> Option<f64> {
        let (prefix, period) = suffix.split_once('/').unwrap_or((suffix, "s"));
        Some(Count::scale(prefix.trim())? / Time::scale(period.trim())?)
    }
}

impl Unit for Bytes {
    const EXPECTED: &'static str = "a size such as 200, 64kB, 256GB or 256GiB";

    fn scale(suffix: &str) -> Option<f64> {
        let suffix = suffix.to_ascii_uppercase();
        let mut letters = suffix.chars();
        let power = match letters.next() {
            None => return Some(1.0),
            Some('B') => return letters.as_str().is_empty().then_some(1.0),
            Some(prefix) => "KMGTP".find(prefix)? as i32 + 1,
        };
        Some(look_up(&[("", 1e3), ("B", 1e3), ("IB", 1024.0)], letters.as_str())?.powi(power))
    }
}

impl Unit for Bandwidth {
    const EXPECTED: &'static str = "a bandwidth such as 10Gbit/s, 10Gbps or 500MB/s";

    fn scale(suffix: &str) -> Option<f64> {
        let in_bits = ["bit/s", "bit", "bps", "b/s"].iter().find_map(|s| suffix.strip_suffix(s));
        match in_bits {
            Some(prefix) => Some(Bytes::scale(prefix)? / 8.0),
            None if suffix.is_empty() => Some(1.0),
            None => Bytes::scale(suffix.strip_suffix("/s")?),
        }
    }
}

impl Unit for Time {
    const EXPECTED: &'static str =
        "a time of at most a year, such as 100us, 5ms, 90s, 10min, 2h or 1d";
    const MAX: f64 = 366.0 * DAY;

    fn scale(suffix: &str) -> Option<f64> {
        Some(match suffix {
            "ns" => 1e-9,
            "us" | "µs" => 1e-6,
            "ms" => 1e-3,
            "" | "s" | "sec" => 1.0,
            "m" | "min" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => DAY,
            _ => return None,
        })
    }
}

/// A non-negative quantity from a flag or a file, in base units.
#[derive(Clone, Copy, Debug)]
pub struct Given<U>(f64, PhantomData<U>);

impl<U> Given<U> {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl<U: Unit> FromStr for Given<U> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |fault: &str| format!("{text:?} {fault}: expected {}", U::EXPECTED);
        let plain = text.trim().replace('_', "");
        if plain.contains(',') {
            return Err(refuse("has a comma, which could mark thousands or decimals"));
        }
        let (number, suffix) = (1..=plain.len().min(64))
            .rev()
            .find_map(|end| Some((plain.get(..end)?.parse::<f64>().ok()?, plain[end..].trim())))
            .ok_or_else(|| refuse("does not start with a number"))?;
        let scale =
            U::scale(suffix).ok_or_else(|| refuse(&format!("has the unknown unit {suffix:?}")))?;
        let value = number * scale;
        if !(0.0..=U::MAX).contains(&value) {
            return Err(refuse("is out of range"));
        }
        if U::WHOLE && (value - value.round()).abs() > 1e-4 {
            return Err(refuse("is a fraction"));
        }
        Ok(Self(if U::WHOLE { value.round() } else { value }, PhantomData))
    }
}

impl<'de, U: Unit> Deserialize<'de> for Given<U> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        number_or_text(deserializer, U::EXPECTED)
    }
}

/// Reads a TOML number or string through the parser that flags use.
pub fn number_or_text<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
    expected: &'static str,
) -> Result<T, D::Error> {
    struct Parser<T>(&'static str, PhantomData<T>);

    impl<T: FromStr<Err = String>> Visitor<'_> for Parser<T> {
        type Value = T;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }

        fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
    }

    deserializer.deserialize_any(Parser(expected, PhantomData))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse<U: Unit>(text: &str) -> Result<f64, String> {
        text.parse().map(Given::<U>::get)
    }

    #[test]
    fn spellings_of_one_quantity_agree() {
        for text in ["7000000", "7M", "7 M", "7_000_000", "7e6", "7000k", "0.007B"] {
            assert_eq!(parse::<Count>(text), Ok(7e6), "{text}");
        }
        for text in ["10Gbit/s", "10 Gbps", "10Gb/s", "1.25GB/s", "1250000000"] {
            assert_eq!(parse::<Bandwidth>(text), Ok(1.25e9), "{text}");
        }
        assert_eq!(parse::<Bytes>("256 GB"), Ok(256e9));
        assert_eq!(parse::<Bytes>("1GiB"), Ok(1_073_741_824.0));
        assert_eq!(parse::<Rate>("7.2k/h"), Ok(2.0));
        assert_eq!(parse::<Time>("1.5min"), Ok(90.0));
        assert_eq!(parse::<Share>("50%"), Ok(0.5));
    }

    #[test]
    fn a_bad_quantity_is_named_with_its_fault() {
        for (result, fault) in [
            (parse::<Count>("7X"), "unknown unit \"X\""),
            (parse::<Count>("7,5M"), "comma"),
            (parse::<Count>("1.5"), "fraction"),
            (parse::<Count>("-3"), "out of range"),
            (parse::<Count>("NaN"), "out of range"),
            (parse::<Count>("é"), "does not start with a number"),
            (parse::<Bytes>("3 min"), "unknown unit \"min\""),
            (parse::<Bandwidth>("10G"), "unknown unit \"G\""),
            (parse::<Share>("80"), "out of range"),
        ] {
            assert!(result.as_ref().is_err_and(|error| error.contains(fault)), "{result:?}");
        }
    }
}
