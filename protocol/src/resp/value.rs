//! A reply as a tree, for callers that do not know its shape.

use super::{Malformed, Token, Tokens};

/// `COMMAND` and a roll of reposts nest four deep. The limit keeps recursion off the stack's end.
const MAX_DEPTH: usize = 32;

/// A whole reply, borrowed from its bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Status(&'a [u8]),
    Bulk(&'a [u8]),
    Error(&'a [u8]),
    Array(Vec<Value<'a>>),
    Map(Vec<(Value<'a>, Value<'a>)>),
}

impl<'a> Value<'a> {
    /// Reads the reply that starts `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        Tokens::new(bytes).value()
    }

    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        match self {
            Self::Status(bytes) | Self::Bulk(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&'a str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_array(&self) -> Option<&[Self]> {
        match self {
            Self::Array(items) => Some(items),
            _ => None,
        }
    }

    /// A field of a map, or of the flat array that stands for one in RESP2.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let named = |key: &Self| key.as_bytes() == Some(name.as_bytes());
        match self {
            Self::Map(pairs) => pairs.iter().find(|(key, _)| named(key)).map(|(_, value)| value),
            Self::Array(flat) => flat.chunks_exact(2).find(|pair| named(&pair[0])).map(|p| &p[1]),
            _ => None,
        }
    }
}

impl<'a> Tokens<'a> {
    /// Reads one whole value.
    pub fn value(&mut self) -> Result<Value<'a>, Malformed> {
        self.nested(MAX_DEPTH)
    }

    fn nested(&mut self, depth_left: usize) -> Result<Value<'a>, Malformed> {
        let below = depth_left.checked_sub(1).ok_or(Malformed::Size)?;
        Ok(match self.token()? {
            Token::Null => Value::Null,
            Token::Integer(number) => Value::Integer(number),
            Token::Status(word) => Value::Status(word),
            Token::Bulk(bytes) => Value::Bulk(bytes),
            Token::Error(line) => Value::Error(line),
            Token::Array(len) => {
                Value::Array((0..len).map(|_| self.nested(below)).collect::<Result<_, _>>()?)
            }
            Token::Map(len) => {
                let pairs = (0..len).map(|_| Ok((self.nested(below)?, self.nested(below)?)));
                Value::Map(pairs.collect::<Result<_, _>>()?)
            }
        })
    }
}
