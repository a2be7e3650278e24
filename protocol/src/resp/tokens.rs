//! Reads replies in RESP2 or RESP3, without allocating.
//!
//! [`Framer`] finds where a reply ends as its bytes arrive. [`Tokens`] then walks it.

use super::MAX_DIGITS;
use crate::limits::MAX_REPLY_BYTES;

/// A status or an error is one line, written for people.
const MAX_LINE_BYTES: usize = 64 * 1024;

/// Why bytes are not a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the reply ends early")]
    Truncated,
    #[error("the reply has an unknown type marker")]
    Marker,
    #[error("the reply has a bad number or length")]
    Number,
    #[error("a line of the reply does not end in CRLF where it should")]
    LineEnd,
    #[error("the reply is too large or too deeply nested")]
    Size,
}

/// A scalar, or the start of an array or a map.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Null,
    Integer(i64),
    Status(&'a [u8]),
    Bulk(&'a [u8]),
    Error(&'a [u8]),
    /// So many values follow.
    Array(usize),
    /// So many pairs follow.
    Map(usize),
}

impl Token<'_> {
    fn children(self) -> usize {
        match self {
            Self::Array(len) => len,
            Self::Map(len) => 2 * len,
            _ => 0,
        }
    }
}

/// Walks the bytes of replies.
#[derive(Debug, Clone)]
pub struct Tokens<'a> {
    rest: &'a [u8],
}

impl<'a> Tokens<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The bytes not yet read.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Reads the next token. An error leaves the position where it was.
    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>, Malformed> {
        let (&marker, rest) = self.rest.split_first().ok_or(Malformed::Truncated)?;
        let (token, rest) = match (marker, rest.first()) {
            (b'$' | b'*' | b':', Some(b'-')) => rare(marker, rest)?,
            (b'$', _) => blob(rest).map(|(bytes, rest)| (Token::Bulk(bytes), rest))?,
            (b'*', _) => length(rest).map(|(len, rest)| (Token::Array(len), rest))?,
            (b'%', _) => length(rest).map(|(len, rest)| (Token::Map(len), rest))?,
            (b':', _) => {
                let (number, rest) = digits(rest)?;
                (Token::Integer(number.try_into().map_err(|_| Malformed::Number)?), rest)
            }
            _ => rare(marker, rest)?,
        };
        self.rest = rest;
        Ok(token)
    }

    /// Passes over one whole value.
    pub fn skip(&mut self) -> Result<(), Malformed> {
        let mut awaited: usize = 1;
        while awaited > 0 {
            awaited = (awaited - 1).saturating_add(self.token()?.children());
        }
        Ok(())
    }
}

/// What was read, and the bytes after it.
type Step<'a, T> = Result<(T, &'a [u8]), Malformed>;

/// The tokens that no page holds.
#[inline(never)]
fn rare(marker: u8, bytes: &[u8]) -> Step<'_, Token<'_>> {
    match marker {
        b'+' => line(bytes).map(|(word, rest)| (Token::Status(word), rest)),
        b'-' => line(bytes).map(|(message, rest)| (Token::Error(message), rest)),
        b'_' => line_end(bytes).map(|rest| (Token::Null, rest)),
        b'$' | b'*' => match digits(&bytes[1..])? {
            (1, rest) => Ok((Token::Null, rest)),
            _ => Err(Malformed::Number),
        },
        b':' => {
            let (magnitude, rest) = digits(&bytes[1..])?;
            let number = 0i64.checked_sub_unsigned(magnitude).ok_or(Malformed::Number)?;
            Ok((Token::Integer(number), rest))
        }
        // A verbatim string starts with its format: `txt:`.
        b'=' => {
            let (text, rest) = blob(bytes)?;
            Ok((Token::Bulk(text.get(4..).ok_or(Malformed::Number)?), rest))
        }
        _ => Err(Malformed::Marker),
    }
}

#[inline(always)]
fn digits(bytes: &[u8]) -> Step<'_, u64> {
    let mut number: u64 = 0;
    for (at, byte) in bytes.iter().enumerate() {
        let digit = u64::from(byte.wrapping_sub(b'0'));
        if digit > 9 && at > 0 {
            return Ok((number, line_end(&bytes[at..])?));
        }
        // No reply holds a number above `i64::MAX`, and nineteen digits cannot overflow.
        if digit > 9 || at == MAX_DIGITS - 1 {
            return Err(Malformed::Number);
        }
        number = number * 10 + digit;
    }
    Err(Malformed::Truncated)
}

#[inline(always)]
fn length(bytes: &[u8]) -> Step<'_, usize> {
    match digits(bytes)? {
        (len, rest) if len <= MAX_REPLY_BYTES as u64 => Ok((len as usize, rest)),
        _ => Err(Malformed::Size),
    }
}

#[inline(always)]
fn blob(bytes: &[u8]) -> Step<'_, &[u8]> {
    let (len, rest) = length(bytes)?;
    let (blob, rest) = rest.split_at_checked(len).ok_or(Malformed::Truncated)?;
    Ok((blob, line_end(rest)?))
}

fn line(bytes: &[u8]) -> Step<'_, &[u8]> {
    match memchr::memchr(b'\r', &bytes[..bytes.len().min(MAX_LINE_BYTES)]) {
        Some(end) => Ok((&bytes[..end], line_end(&bytes[end..])?)),
        None if bytes.len() < MAX_LINE_BYTES => Err(Malformed::Truncated),
        None => Err(Malformed::Size),
    }
}

#[inline(always)]
fn line_end(bytes: &[u8]) -> Result<&[u8], Malformed> {
    match bytes {
        [b'\r', b'\n', rest @ ..] => Ok(rest),
        [] | [b'\r'] => Err(Malformed::Truncated),
        _ => Err(Malformed::LineEnd),
    }
}

/// Finds the end of each reply on a connection, resuming where the bytes last ran out.
#[derive(Debug, Clone, Default)]
pub struct Framer {
    at: usize,
    /// The values that the open reply has announced and not yet sent.
    awaited: usize,
}

impl Framer {
    /// The length of the reply that starts `bytes`, once all of it is there. After `None`, call
    /// again with the same bytes and more; after a length, with the bytes that follow the reply.
    pub fn frame(&mut self, bytes: &[u8]) -> Result<Option<usize>, Malformed> {
        let mut tokens = Tokens::new(&bytes[self.at..]);
        let mut awaited = self.awaited.max(1);
        while awaited > 0 {
            match tokens.token() {
                Ok(token) => awaited = (awaited - 1).saturating_add(token.children()),
                Err(Malformed::Truncated) if bytes.len() > MAX_REPLY_BYTES => {
                    return Err(Malformed::Size);
                }
                Err(Malformed::Truncated) => {
                    *self = Self { at: bytes.len() - tokens.rest.len(), awaited };
                    return Ok(None);
                }
                Err(malformed) => return Err(malformed),
            }
        }
        *self = Self::default();
        Ok(Some(bytes.len() - tokens.rest.len()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::resp::Value;

    fn wire(text: &str) -> Vec<u8> {
        text.replace('|', "\r\n").into_bytes()
    }

    #[test]
    fn both_versions_are_read() {
        let bytes = wire("*7|_|$-1|*-1|:-9223372036854775808|+OK|=6|txt:hi|%1|$1|a|$2|||");
        let value = Value::parse(&bytes).unwrap();
        let expected = [
            Value::Null,
            Value::Null,
            Value::Null,
            Value::Integer(i64::MIN),
            Value::Status(b"OK"),
            Value::Bulk(b"hi"),
            Value::Map(vec![(Value::Bulk(b"a"), Value::Bulk(b"\r\n"))]),
        ];
        assert_eq!(value.as_array().unwrap(), expected);
    }

    #[test]
    fn a_reply_is_framed_however_its_bytes_arrive() {
        let reply = wire("*3|%1|$1|a|*0|-ERR no|*2|:-5|$-1|");
        let bytes = [&reply[..], b"+next"].concat();
        let mut framer = Framer::default();
        for step in 1..=bytes.len() {
            for end in (0..reply.len()).step_by(step) {
                assert_eq!(framer.frame(&bytes[..end]), Ok(None));
            }
            assert_eq!(framer.frame(&bytes), Ok(Some(reply.len())));
        }
    }

    #[test]
    fn what_is_no_reply_is_refused_before_it_is_buffered() {
        let cases = [
            ("HTTP/1.1 400", Malformed::Marker),
            ("$999999999999|", Malformed::Size),
            (":9223372036854775808|", Malformed::Number),
            (":00000000000000000000", Malformed::Number),
            ("*|", Malformed::Number),
            ("$1|ab|", Malformed::LineEnd),
            (&"+".repeat(MAX_LINE_BYTES + 1), Malformed::Size),
        ];
        for (text, cause) in cases {
            assert_eq!(Framer::default().frame(&wire(text)), Err(cause));
        }
        assert_eq!(Value::parse(&wire(&"*1|".repeat(100_000))), Err(Malformed::Size));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_framer_and_the_tree_agree_on_any_bytes(text in r"([*%$:+_=-]-?[0-3]?\|?){0,12}") {
            let bytes = wire(&text);
            let mut tokens = Tokens::new(&bytes);
            let expected = match tokens.value() {
                Ok(_) => Ok(Some(bytes.len() - tokens.rest().len())),
                Err(Malformed::Truncated) => Ok(None),
                Err(malformed) => Err(malformed),
            };
            prop_assert_eq!(Framer::default().frame(&bytes), expected);
        }
    }
}
