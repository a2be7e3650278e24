//! Printing a quantity.

use super::DAY;

/// Three significant digits, without trailing zeros.
fn digits(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize;
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

/// Each step is the least value that it shows, its size and its suffix.
fn stepped(value: f64, steps: &[(f64, f64, &str)]) -> String {
    let step = steps.iter().rfind(|(least, ..)| value >= least * 0.9995).unwrap_or(&steps[0]);
    format!("{}{}", digits(value / step.1), step.2)
}

pub fn count(value: f64) -> String {
    stepped(value, &[(0.0, 1.0, ""), (1e4, 1e3, "k"), (1e6, 1e6, "M"), (1e9, 1e9, "B")])
}

pub fn rate(per_second: f64) -> String {
    format!("{}/s", count(per_second))
}

pub fn bytes(value: f64) -> String {
    let steps =
        [(1.0, " B"), (1e3, " kB"), (1e6, " MB"), (1e9, " GB"), (1e12, " TB"), (1e15, " PB")];
    stepped(value, &steps.map(|(size, suffix)| (size, size, suffix)))
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    format!("{}/s", bytes(bytes_per_second))
}

pub fn time(seconds: f64) -> String {
    let steps = [
        (0.0, 1.0, " s"),
        (1e-12, 1e-9, " ns"),
        (1e-6, 1e-6, " µs"),
        (1e-3, 1e-3, " ms"),
        (1.0, 1.0, " s"),
        (120.0, 60.0, " min"),
        (7200.0, 3600.0, " h"),
        (2.0 * DAY, DAY, " days"),
    ];
    stepped(seconds, &steps)
}

pub fn percent(share: f64) -> String {
    format!("{}%", digits((share * 1e4).round() / 100.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_print_in_three_digits() {
        assert_eq!(bytes(2.0736e12), "2.07 TB");
        assert_eq!(bytes(999_999.0), "1 MB");
        assert_eq!(count(150e6), "150M");
        assert_eq!(rate(5000.0), "5000/s");
        assert_eq!(time(2880.0), "48 min");
        assert_eq!(time(0.0), "0 s");
        assert_eq!(percent(0.1234), "12.3%");
    }
}
