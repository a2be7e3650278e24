//! Reading replies in place. No benchmark expects an error or a null, at any depth, so the one pass
//! that finds the end of a reply also refuses those.

use anyhow::{Context, Result, bail, ensure};
use roostdb_protocol::resp::{Malformed, Token, Tokens};

/// A cursor over one whole reply.
pub struct Reply<'a>(Tokens<'a>);

impl<'a> Reply<'a> {
    /// The length of the first reply in `bytes`, once all of it is there.
    pub(super) fn length(bytes: &[u8]) -> Result<Option<usize>> {
        let mut tokens = Tokens::new(bytes);
        let mut awaited: usize = 1;
        while awaited > 0 {
            match tokens.token() {
                Ok(Token::Bulk(_) | Token::Integer(_) | Token::Status(_)) => {}
                Ok(Token::Array(length)) => awaited += length,
                Ok(Token::Map(pairs)) => awaited += 2 * pairs,
                Ok(Token::Null) => bail!("the server answered null where a value was due"),
                Ok(Token::Error(line)) => {
                    bail!("the server answered {}", String::from_utf8_lossy(line))
                }
                Err(Malformed::Truncated) => return Ok(None),
                Err(malformed) => return Err(malformed.into()),
            }
            awaited -= 1;
        }
        Ok(Some(bytes.len() - tokens.rest().len()))
    }

    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Tokens::new(bytes))
    }

    /// Enters an array and returns its length.
    pub fn array(&mut self) -> Result<usize> {
        match self.0.token()? {
            Token::Array(length) => Ok(length),
            other => bail!("expected an array in the reply, not {other:?}"),
        }
    }

    /// Enters an array that must have `expected` items.
    pub fn array_of(&mut self, expected: usize) -> Result<()> {
        let length = self.array()?;
        ensure!(length == expected, "got {length} items where {expected} were due");
        Ok(())
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        match self.0.token()? {
            Token::Bulk(bytes) | Token::Status(bytes) => Ok(bytes),
            other => bail!("expected a string in the reply, not {other:?}"),
        }
    }

    pub fn text(&mut self) -> Result<&'a str> {
        Ok(str::from_utf8(self.bytes()?)?)
    }

    /// An integer reply, or a decimal string.
    pub fn number(&mut self) -> Result<u64> {
        let token = self.0.token()?;
        let number: Option<u64> = match token {
            Token::Integer(number) => number.try_into().ok(),
            Token::Bulk(digits) => str::from_utf8(digits)?.parse().ok(),
            _ => None,
        };
        number.with_context(|| format!("expected a number in the reply, not {token:?}"))
    }

    pub fn ok(&mut self) -> Result<()> {
        let status = self.bytes()?;
        ensure!(status == b"OK", "expected OK, not {}", status.escape_ascii());
        Ok(())
    }

    /// Passes over `values` values and whatever is nested in them.
    pub fn skip(&mut self, values: usize) -> Result<()> {
        Ok((0..values).try_for_each(|_| self.0.skip())?)
    }

    /// What has not been read yet, as it came.
    pub fn rest(&self) -> &'a [u8] {
        self.0.rest()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NESTED: &[u8] = b"*3\r\n*2\r\n$4\r\na\r\nb\r\n*0\r\n:42\r\n+OK\r\n";

    #[test]
    fn a_reply_has_a_length_only_when_whole() {
        for cut in 0..NESTED.len() {
            assert_eq!(Reply::length(&NESTED[..cut]).unwrap(), None, "cut at {cut}");
        }
        let followed = [NESTED, b"-ERR the next one\r\n"].concat();
        assert_eq!(Reply::length(&followed).unwrap(), Some(NESTED.len()));
    }

    #[test]
    fn the_cursor_skips_nested_values() {
        let mut reply = Reply::new(NESTED);
        reply.array_of(3).unwrap();
        reply.skip(1).unwrap();
        assert_eq!(reply.number().unwrap(), 42);
        reply.ok().unwrap();
        assert!(reply.rest().is_empty());
    }

    #[test]
    fn errors_nulls_and_garbage_fail_at_any_depth() {
        for (bytes, cause) in [
            ("-TRYAGAIN no leader\r\n", "TRYAGAIN no leader"),
            ("*2\r\n:1\r\n-ERR nested\r\n", "ERR nested"),
            ("*2\r\n$1\r\na\r\n$-1\r\n", "null"),
            ("*-1\r\n", "null"),
            ("$99999999999999999999\r\n", "length"),
            ("HTTP/1.1 400\r\n", "marker"),
        ] {
            let error = Reply::length(bytes.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_short_array_fails() {
        assert!(Reply::new(NESTED).array_of(4).is_err());
    }
}
