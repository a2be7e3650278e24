//! Times as databases, APIs and spreadsheets spell them. A spelling with two meanings is an error.

use anyhow::{Context, bail, ensure};
use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    fmt::{strtime, temporal::DateTimeParser},
    tz::TimeZone,
};
use roostdb_protocol::Shown;

use super::numbers::is_digits;

const UNKNOWN: &str = "write it as in 2021-02-10T18:00:00Z";
const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

#[derive(Clone, Default, clap::Args)]
pub struct TimeFormat {
    /// Which comes first in a date such as 02/10/2021
    #[arg(long)]
    date_order: Option<DateOrder>,
    /// The zone of times that name none, such as Europe/Paris or +05:30 [default: UTC]
    #[arg(long, value_parser = zone, allow_hyphen_values = true)]
    zone: Option<TimeZone>,
    /// The unit of times that are numbers [default: the one that gives 1973 to 2286]
    #[arg(long)]
    time_unit: Option<Unit>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
}

/// Each is worth so many digits below a second.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Unit {
    S = 0,
    Ms = 3,
    Us = 6,
    Ns = 9,
}

fn zone(name: &str) -> Result<TimeZone, jiff::Error> {
    DateTimeParser::new().parse_time_zone(name)
}

/// Whether a cell is a time, even an ambiguous one, rather than a weight or a name.
pub fn looks_like_time(cell: &str) -> bool {
    let in_order = |order| TimeFormat { date_order: Some(order), ..TimeFormat::default() };
    [DateOrder::Dmy, DateOrder::Mdy].into_iter().any(|order| in_order(order).parse(cell).is_ok())
}

impl TimeFormat {
    /// Unix milliseconds. Finer digits are dropped.
    pub fn parse(&self, cell: &str) -> anyhow::Result<u64> {
        let read = || {
            let (whole, fraction) = cell.split_once(['.', ',']).unwrap_or((cell, "0"));
            let time = if is_digits(whole) && is_digits(fraction) {
                self.number(whole, fraction)?
            } else if let Ok(time) = cell.parse() {
                time
            } else if let Ok(civil) = cell.parse() {
                self.place(civil, None)?
            } else {
                self.spelled(&cell.to_lowercase())?
            };
            u64::try_from(time.as_millisecond()).ok().context("it is before 1970")
        };
        read().with_context(|| format!("cannot read the time {}", Shown(cell.as_bytes())))
    }

    fn number(&self, whole: &str, fraction: &str) -> anyhow::Result<Timestamp> {
        let unit = match (self.time_unit, whole.len()) {
            (Some(unit), _) => unit,
            (_, 9 | 10) => Unit::S,
            (_, 12 | 13) => Unit::Ms,
            (_, 15 | 16) => Unit::Us,
            (_, 18 | 19) => Unit::Ns,
            _ => bail!("give --time-unit if it is a Unix time, or {UNKNOWN}"),
        };
        let thousandths = fraction.bytes().chain([b'0'; 3]).take(3);
        let thousandths = thousandths.fold(0, |sum, digit| 10 * sum + i128::from(digit - b'0'));
        let time_ms =
            (i128::from(whole.parse::<u64>()?) * 1000 + thousandths) / 10i128.pow(unit as u32);
        Ok(Timestamp::from_millisecond(time_ms.try_into()?)?)
    }

    fn place(&self, civil: DateTime, named: Option<TimeZone>) -> anyhow::Result<Timestamp> {
        let zone = named.or_else(|| self.zone.clone()).unwrap_or(TimeZone::UTC);
        let time = zone.to_ambiguous_timestamp(civil).unambiguous().ok();
        time.context("the clocks changed then, so it needs its offset from UTC")
    }

    /// Sorts the words of `Wed Feb 10 18:00:00 +0000 2021` or `2/10/2021 6:00 PM` by their kinds.
    fn spelled(&self, text: &str) -> anyhow::Result<Timestamp> {
        let (mut date, mut clock, mut suffixes) = (Vec::new(), "", Vec::new());
        for word in text.split(|letter: char| letter.is_whitespace() || letter == ',') {
            let starts_with_digit = word.starts_with(|letter: char| letter.is_ascii_digit());
            if starts_with_digit && word.contains(':') && clock.is_empty() {
                let end = word.find(|letter| !matches!(letter, '0'..='9' | ':' | '.'));
                let (digits, suffix) = word.split_at(end.unwrap_or(word.len()));
                clock = digits;
                suffixes.push(suffix);
            } else if starts_with_digit || name_in(MONTHS, word).is_some() {
                date.extend(word.split(['-', '/', '.']).filter(|part| !part.is_empty()));
            } else if name_in(WEEKDAYS, word).is_none() {
                suffixes.push(word);
            }
        }
        let (mut half_day, mut named) = ("", None);
        for suffix in suffixes {
            match suffix {
                "" | "at" | "-" => {}
                "am" | "pm" => half_day = suffix,
                "z" | "utc" | "gmt" => named = named.or(Some(TimeZone::UTC)),
                offset if offset.contains(['+', '-']) => {
                    let offset = offset.trim_start_matches(char::is_alphabetic);
                    named = Some(zone(offset).ok().context(UNKNOWN)?);
                }
                _ => bail!("{suffix:?} is no month or offset from UTC: {UNKNOWN}"),
            }
        }
        self.place(self.date(&date)?.to_datetime(time_of_day(clock, half_day)?), named)
    }

    fn date(&self, parts: &[&str]) -> anyhow::Result<Date> {
        let &[first, second, third] = parts else { bail!(UNKNOWN) };
        let named = |part: &str| name_in(MONTHS, part);
        let number = |part: &str| {
            let digits = part.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']);
            named(part).or(digits.parse().ok()).context(UNKNOWN)
        };
        let (a, b, c): (i16, i16, i16) = (number(first)?, number(second)?, number(third)?);
        let short_year = third.len() < 4;
        let (year, month, day) = match self.date_order {
            _ if first.len() == 4 && is_digits(first) => (a, b, c),
            _ if named(first).is_some() => (c, a, b),
            _ if named(second).is_some() => (c, b, a),
            Some(DateOrder::Dmy) => (c, b, a),
            Some(DateOrder::Mdy) => (c, a, b),
            None if !short_year && (a > 12 || a == b) => (c, b, a),
            None if !short_year && b > 12 => (c, a, b),
            None => bail!("the day or the month may come first: say --date-order dmy or mdy"),
        };
        ensure!(named(third).is_none(), UNKNOWN);
        // Times start in 1970, so two digits leave no doubt until 2070.
        let year = match year {
            0..70 => 2000 + year,
            70..100 => 1900 + year,
            _ => year,
        };
        Ok(Date::new(year, month.try_into()?, day.try_into()?)?)
    }
}

/// The number, from 1, of the name that `word` is or abbreviates.
fn name_in(names: &str, word: &str) -> Option<i16> {
    let word = word.split(['.', '-', '/']).next().filter(|word| word.len() >= 3)?;
    (1..).zip(names.split(' ')).find(|(_, name)| name.starts_with(word)).map(|(number, _)| number)
}

fn time_of_day(clock: &str, half_day: &str) -> anyhow::Result<Time> {
    if clock.is_empty() && half_day.is_empty() {
        return Ok(Time::midnight());
    }
    let seconds = if clock.matches(':').count() == 1 { ":00" } else { "" };
    let format = if half_day.is_empty() { "%H:%M:%S%.f" } else { "%I:%M:%S%.f%p" };
    let parsed = strtime::parse(format, format!("{clock}{seconds}{half_day}"));
    parsed.and_then(|parsed| parsed.to_time()).ok().context(UNKNOWN)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2021-02-13T18:00:00Z.
    const MOMENT: u64 = 1_613_239_200_000;

    #[test]
    fn every_spelling_gives_the_same_time() {
        let spellings = [
            "2021-02-13T18:00:00Z",
            "2021-02-13 23:30:00+05:30",
            "2021-02-13 18:00:00.000999+00",
            "2021-02-13 18:00:00 UTC",
            "2021-02-13 13:00:00 -0500",
            "2021-02-13 18:00",
            "2021/2/13 18:00",
            "Sat Feb 13 18:00:00 +0000 2021",
            "Sat, 13 Feb 2021 19:00:00 GMT+0100",
            "February 13th, 2021 at 6:00pm",
            "13-Feb-21 18:00",
            "2/13/2021 6:00:00\u{202f}PM",
            "13.02.2021 18:00:00",
            "1613239200",
            "1613239200000",
            "1613239200000999",
        ];
        for spelling in spellings {
            assert_eq!(TimeFormat::default().parse(spelling).unwrap(), MOMENT, "{spelling}");
        }
        assert_eq!(TimeFormat::default().parse("1613239200.25").unwrap(), MOMENT + 250);
    }

    #[test]
    fn what_is_ambiguous_names_its_cure() {
        let cases = [
            ("02/10/2021 18:00", "--date-order"),
            ("13/02/21", "--date-order"),
            ("44240.75", "--time-unit"),
            ("20210213", "--time-unit"),
            ("2021-02-13 18:00:00 CST", "offset"),
            ("1969-12-31", "before 1970"),
            ("2021-02-30", "day"),
        ];
        for (spelling, cure) in cases {
            let message = format!("{:#}", TimeFormat::default().parse(spelling).unwrap_err());
            assert!(message.contains(cure), "{message}");
        }
    }

    #[test]
    fn flags_settle_what_a_file_leaves_open() {
        let format = TimeFormat {
            date_order: Some(DateOrder::Dmy),
            zone: Some(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()),
            time_unit: Some(Unit::Ms),
        };
        assert_eq!(format.parse("12/02/21 19:00").unwrap(), MOMENT - 86_400_000);
        assert_eq!(format.parse("2021-02-13T18:00Z").unwrap(), MOMENT);
        assert_eq!(format.parse("5").unwrap(), 5);
        assert!(format.parse("2/13/2021").is_err());
        assert!(format.parse("2021-10-31 02:30").is_err());
    }
}
