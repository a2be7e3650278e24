//! Writes replies in RESP2 or RESP3.

use crate::{Error, Id};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Version {
    #[default]
    Resp2,
    Resp3,
}

impl Version {
    pub fn null(self) -> &'static [u8] {
        match self {
            Self::Resp2 => b"$-1\r\n",
            Self::Resp3 => b"_\r\n",
        }
    }
}

/// Replies on their way to one connection.
#[derive(Debug, Default)]
pub struct Replies {
    pub bytes: Vec<u8>,
    pub version: Version,
}

impl Replies {
    pub fn new(version: Version) -> Self {
        Self { bytes: Vec::new(), version }
    }

    pub fn ok(&mut self) {
        self.status("OK");
    }

    pub fn status(&mut self, word: &'static str) {
        self.bytes.push(b'+');
        self.line(word.as_bytes());
    }

    /// An array with a status for each line of the server's own prose.
    pub fn lines(&mut self, prose: &str) {
        self.array(prose.lines().count());
        for line in prose.lines() {
            self.bytes.push(b'+');
            self.line(line.as_bytes());
        }
    }

    pub fn error(&mut self, error: &Error) {
        self.bytes.push(b'-');
        self.line(error.to_string().replace(['\r', '\n'], " ").as_bytes());
    }

    pub fn null(&mut self) {
        self.bytes.extend_from_slice(self.version.null());
    }

    #[inline]
    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.bytes.push(b':');
        self.line(itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.header(b'$', bytes.len());
        self.line(bytes);
    }

    #[inline]
    pub fn id(&mut self, id: Id) {
        // A snowflake has had 19 digits since 2018.
        match digits::<19>(id.0) {
            Some(digits) => self.fixed::<19, 26>(b"$19\r\n", digits),
            None => self.bulk(itoa::Buffer::new().format(id.0)),
        }
    }

    #[inline]
    pub(super) fn time(&mut self, time_ms: u64) {
        match digits::<13>(time_ms) {
            Some(digits) => self.fixed::<13, 16>(b":", digits),
            None => self.integer(time_ms),
        }
    }

    /// `ALL` is the length of the start, the digits and CRLF.
    #[inline(always)]
    fn fixed<const DIGITS: usize, const ALL: usize>(&mut self, start: &[u8], digits: [u8; DIGITS]) {
        let at = self.bytes.len();
        self.bytes.extend_from_slice(&[b'\n'; ALL]);
        let line = &mut self.bytes[at..at + ALL];
        line[..start.len()].copy_from_slice(start);
        line[start.len()..ALL - 2].copy_from_slice(&digits);
        line[ALL - 2] = b'\r';
    }

    pub fn ids(&mut self, ids: &[Id]) {
        self.array(ids.len());
        for &id in ids {
            self.id(id);
        }
    }

    /// Announces `len` replies.
    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    /// Announces `len` pairs of a name and a value.
    #[inline]
    pub fn map(&mut self, len: usize) {
        match self.version {
            Version::Resp2 => self.header(b'*', 2 * len),
            Version::Resp3 => self.header(b'%', len),
        }
    }

    pub fn counts(&mut self, fields: &[(&str, u64)]) {
        self.map(fields.len());
        for (name, count) in fields {
            self.bulk(name);
            self.integer(*count);
        }
    }

    /// Lengths are nearly always short, and a copy of a fixed size needs no call.
    #[inline(always)]
    fn header(&mut self, marker: u8, len: usize) {
        let digit = |place: usize| b'0' + (len / place % 10) as u8;
        match len {
            0..10 => self.bytes.extend_from_slice(&[marker, digit(1), b'\r', b'\n']),
            10..100 => self.bytes.extend_from_slice(&[marker, digit(10), digit(1), b'\r', b'\n']),
            100..1000 => {
                self.bytes.extend_from_slice(&[
                    marker,
                    digit(100),
                    digit(10),
                    digit(1),
                    b'\r',
                    b'\n',
                ]);
            }
            _ => {
                self.bytes.push(marker);
                self.line(itoa::Buffer::new().format(len).as_bytes());
            }
        }
    }

    #[inline]
    fn line(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.bytes.extend_from_slice(b"\r\n");
    }
}

/// The decimal form of a number that has exactly `N` digits. With the length known, it takes no
/// branch and no call. A page has forty of these.
#[inline(always)]
fn digits<const N: usize>(mut number: u64) -> Option<[u8; N]> {
    static PAIRS: [[u8; 2]; 100] = {
        let (mut pairs, mut value) = ([[0; 2]; 100], 0);
        while value < 100 {
            pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
            value += 1;
        }
        pairs
    };
    if !(10u64.pow(N as u32 - 1)..10u64.pow(N as u32)).contains(&number) {
        return None;
    }
    let mut digits = [0; N];
    for quad in digits.rchunks_mut(4) {
        let value = (number % 10_000) as u32;
        let pairs = [PAIRS[value as usize / 100], PAIRS[value as usize % 100]];
        quad.copy_from_slice(&pairs.as_flattened()[4 - quad.len()..]);
        number /= 10_000;
    }
    Some(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_the_usual_lengths_are_written_like_any_other() {
        let edges = [12, 13, 18, 19].map(|power| 10u64.pow(power));
        for number in edges.into_iter().flat_map(|edge| [edge - 1, edge, edge + 1_020_304_567]) {
            let mut replies = Replies::default();
            replies.id(Id(number));
            replies.time(number);
            let len = number.to_string().len();
            assert_eq!(replies.bytes, format!("${len}\r\n{number}\r\n:{number}\r\n").as_bytes());
        }
    }

    #[test]
    fn every_length_is_written_in_decimal() {
        for len in 0..1100 {
            let mut replies = Replies::default();
            replies.array(len);
            assert_eq!(replies.bytes, format!("*{len}\r\n").as_bytes());
        }
    }
}
