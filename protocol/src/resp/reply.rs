//! Writes replies in RESP2 or RESP3.

use crate::{Error, Id};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Version {
    #[default]
    Resp2,
    Resp3,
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
        self.bytes.extend_from_slice(match self.version {
            Version::Resp2 => b"$-1\r\n",
            Version::Resp3 => b"_\r\n",
        });
    }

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
        self.bulk(itoa::Buffer::new().format(id.0));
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
    #[inline]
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_written_in_decimal() {
        for len in 0..1100 {
            let mut replies = Replies::default();
            replies.array(len);
            assert_eq!(replies.bytes, format!("*{len}\r\n").as_bytes());
        }
    }
}
