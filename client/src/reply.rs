//! From a reply's bytes to Rust values, in one pass and with no tree between. Text and bytes are
//! slices of the buffer that the reply was read into.

use bytes::Bytes;
use bytestring::ByteString;
use roostdb_protocol::{
    Id,
    resp::{Token, Tokens, Value},
};

use crate::{Error, Result};

/// One whole RESP3 reply that is not an error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply(Bytes);

impl Reply {
    /// Takes a reply as it came off the wire. An error reply becomes its error.
    pub fn new(bytes: Bytes) -> Result<Self> {
        match Tokens::new(&bytes).token()? {
            Token::Error(line) => Err(roostdb_protocol::Error::from_reply(line).into()),
            _ => Ok(Self(bytes)),
        }
    }

    /// The reply as it came off the wire.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The reply as a tree.
    pub fn value(&self) -> Result<Value<'_>> {
        Ok(Value::parse(&self.0)?)
    }

    pub fn decode<T: FromReply>(&self) -> Result<T> {
        Decoder { buffer: &self.0, tokens: Tokens::new(&self.0) }.read()
    }
}

/// What a reply, or a part of one, can be read as.
pub trait FromReply: Sized {
    /// Takes exactly one value from the decoder.
    fn read(decoder: &mut Decoder<'_>) -> Result<Self>;
}

/// A position in a reply.
pub struct Decoder<'a> {
    buffer: &'a Bytes,
    tokens: Tokens<'a>,
}

impl<'a> Decoder<'a> {
    #[inline]
    pub fn read<T: FromReply>(&mut self) -> Result<T> {
        T::read(self)
    }

    pub fn value(&mut self) -> Result<Value<'a>> {
        Ok(self.tokens.value()?)
    }

    /// Enters an array of exactly `len` values.
    #[inline]
    pub fn tuple(&mut self, len: usize) -> Result<()> {
        match self.tokens.token()? {
            Token::Array(found) if found == len => Ok(()),
            _ => Err(expected("an array of another length")),
        }
    }

    /// Reads a map. `field` reads the value of each name it knows and gives `false` for the others,
    /// which a newer node may add.
    #[inline]
    pub fn fields(
        &mut self,
        mut field: impl FnMut(&[u8], &mut Self) -> Result<bool>,
    ) -> Result<()> {
        let Token::Map(len) = self.tokens.token()? else { return Err(expected("a map")) };
        for _ in 0..len {
            if !field(self.string()?, self)? {
                self.tokens.skip()?;
            }
        }
        Ok(())
    }

    /// Reads a map's numbers by name.
    pub(crate) fn numbers<const N: usize>(&mut self, names: [&str; N]) -> Result<[Option<u64>; N]> {
        let mut numbers = [None; N];
        self.fields(|name, decoder| {
            let place = names.iter().position(|known| known.as_bytes() == name);
            if let Some(place) = place {
                numbers[place] = Some(decoder.read()?);
            }
            Ok(place.is_some())
        })?;
        Ok(numbers)
    }

    #[inline]
    fn string(&mut self) -> Result<&'a [u8]> {
        match self.tokens.token()? {
            Token::Bulk(bytes) | Token::Status(bytes) => Ok(bytes),
            _ => Err(expected("a string")),
        }
    }
}

#[cold]
pub(crate) fn expected(what: &str) -> Error {
    Error::BadReply(format!("expected {what}"))
}

impl FromReply for Reply {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        let start = decoder.tokens.rest();
        decoder.tokens.skip()?;
        Ok(Self(decoder.buffer.slice_ref(&start[..start.len() - decoder.tokens.rest().len()])))
    }
}

/// A status, such as `OK`.
impl FromReply for () {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        decoder.string().map(drop)
    }
}

impl FromReply for i64 {
    #[inline]
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        match decoder.tokens.token()? {
            Token::Integer(number) => Ok(number),
            _ => Err(expected("an integer")),
        }
    }
}

impl FromReply for u64 {
    #[inline]
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        decoder.read::<i64>()?.try_into().map_err(|_| expected("a count"))
    }
}

impl FromReply for bool {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        Ok(decoder.read::<u64>()? != 0)
    }
}

impl FromReply for Id {
    #[inline]
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        Self::parse(decoder.string()?).map_err(|_| expected("an ID"))
    }
}

impl FromReply for Bytes {
    #[inline]
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        Ok(decoder.buffer.slice_ref(decoder.string()?))
    }
}

impl FromReply for ByteString {
    #[inline]
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        decoder.read::<Bytes>()?.try_into().map_err(|_| expected("UTF-8"))
    }
}

impl FromReply for String {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        Ok(decoder.read::<ByteString>()?.into())
    }
}

impl<T: FromReply> FromReply for Option<T> {
    #[inline]
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        let mut ahead = decoder.tokens.clone();
        if ahead.token()? != Token::Null {
            return decoder.read().map(Some);
        }
        decoder.tokens = ahead;
        Ok(None)
    }
}

impl<T: FromReply> FromReply for Vec<T> {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        let Token::Array(len) = decoder.tokens.token()? else { return Err(expected("an array")) };
        let mut items = Self::with_capacity(len.min(decoder.tokens.rest().len()));
        for _ in 0..len {
            items.push(decoder.read()?);
        }
        Ok(items)
    }
}
