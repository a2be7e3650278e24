//! IDs and users, and the marks that a spreadsheet leaves on them. It keeps 15 digits of a number,
//! and a snowflake has 19.

use anyhow::{bail, ensure};
use roostdb_protocol::{Id, Shown, limits::MAX_USER_BYTES};

const KEPT_DIGITS: usize = 15;
/// One in ten numbers of 16 digits ends in a zero, which is too many to be a sign.
const TELLING_DIGITS: usize = KEPT_DIGITS + 2;
const CURE: &str = "export the file again with that column as text";

pub struct Numbers {
    /// The user says that nothing was rounded.
    exact: bool,
    /// The same, or a long number has shown it.
    trusted: bool,
    /// The first long number and its line, while every long number has ended in zeros.
    suspect: Option<(u64, String)>,
}

impl Numbers {
    pub fn new(exact: bool) -> Self {
        Self { exact, trusted: exact, suspect: None }
    }

    pub fn id(&mut self, cell: &str, line: u64) -> anyhow::Result<Id> {
        // `="123"` and `'123` keep a spreadsheet from rounding.
        let digits = cell.trim_start_matches(['=', '"', '\'']).trim_end_matches('"');
        let whole = digits.strip_suffix(".0").filter(|whole| whole.len() <= KEPT_DIGITS);
        let digits = whole.unwrap_or(digits);
        ensure!(!is_float(digits), "the ID {cell} has been rounded: {CURE}");
        self.watch(digits, line);
        digits.parse().map_err(|error: roostdb_protocol::Error| anyhow::anyhow!(error.message))
    }

    pub fn user<'a>(&mut self, cell: &'a str, line: u64) -> anyhow::Result<&'a str> {
        ensure!(
            cell.len() <= MAX_USER_BYTES,
            "the user {} has {} bytes; the most is {MAX_USER_BYTES}",
            Shown(cell.as_bytes()),
            cell.len()
        );
        ensure!(
            self.exact || !is_float(cell),
            "the user {cell} looks like a rounded number: {CURE}, or say --exact-ids"
        );
        self.watch(cell, line);
        Ok(cell)
    }

    /// Call this before sending what has been read. A true ID may end in zeros, but not all do.
    pub fn check(&self) -> anyhow::Result<()> {
        match &self.suspect {
            Some((line, digits)) if !self.trusted => bail!(
                "{digits} on line {line}, like every long number so far, has only zeros after its \
                 15th digit, as if a spreadsheet had rounded it: {CURE}, or say --exact-ids"
            ),
            _ => Ok(()),
        }
    }

    fn watch(&mut self, cell: &str, line: u64) {
        if self.trusted || cell.len() < TELLING_DIGITS || !is_digits(cell) {
            return;
        }
        if cell.bytes().skip(KEPT_DIGITS).all(|digit| digit == b'0') {
            self.suspect.get_or_insert_with(|| (line, cell.to_owned()));
        } else {
            self.trusted = true;
        }
    }
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `1.35956E+18`, `1,35956E+18`, `1e+18` or `12.0`, but not `12e4`, which may be hexadecimal.
fn is_float(cell: &str) -> bool {
    let Some(mark) = cell.bytes().position(|byte| !byte.is_ascii_digit()).filter(|&at| at > 0)
    else {
        return false;
    };
    let tail = &cell[mark..];
    let Some((fraction, exponent)) = tail.split_once(['e', 'E']) else { return tail == ".0" };
    match fraction.strip_prefix(['.', ',']) {
        Some(fraction) => is_digits(fraction) && is_digits(exponent.trim_start_matches('+')),
        None => fraction.is_empty() && exponent.strip_prefix('+').is_some_and(is_digits),
    }
}
