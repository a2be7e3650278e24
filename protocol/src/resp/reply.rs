//! Writes replies in RESP2 or RESP3.

use crate::{Error, Id};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Version {
    #[default]
    Resp2,
    Resp3,
}

/// A tweet as it is sent, borrowed from wherever it is kept. `author` and `text` are UTF-8.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TweetRef<'a> {
    pub id: Id,
    #[serde(with = "serde_bytes")]
    pub author: &'a [u8],
    /// Unix milliseconds.
    pub time_ms: u64,
    #[serde(with = "serde_bytes")]
    pub text: &'a [u8],
    /// Empty if it has none.
    #[serde(with = "serde_bytes")]
    pub meta: &'a [u8],
}

impl TweetRef<'_> {
    /// At least as many bytes as it takes in a reply.
    pub fn size(&self) -> usize {
        128 + self.author.len() + self.text.len() + self.meta.len()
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

    #[inline]
    pub fn tweet(&mut self, tweet: &TweetRef<'_>) {
        self.array(5);
        self.id(tweet.id);
        self.bulk(tweet.author);
        self.integer(tweet.time_ms);
        self.bulk(tweet.text);
        if tweet.meta.is_empty() {
            self.map(0);
        } else {
            self.map(1);
            self.bulk("meta");
            self.bulk(tweet.meta);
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

    #[test]
    fn extras_are_a_map_only_in_resp3() {
        let tweet = TweetRef { id: Id(7), author: b"al", time_ms: 12, text: b"hi", meta: b"m" };
        for (version, extras) in [(Version::Resp2, "*2"), (Version::Resp3, "%1")] {
            let mut replies = Replies::new(version);
            replies.tweet(&tweet);
            let expected = format!("*5|$1|7|$2|al|:12|$2|hi|{extras}|$4|meta|$1|m|");
            assert_eq!(replies.bytes, expected.replace('|', "\r\n").as_bytes());
        }
    }
}
