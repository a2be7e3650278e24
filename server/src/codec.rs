//! The encoding of everything logged, saved or sent to a peer. The only module that names bincode.
//!
//! An enum is encoded by the position of its variant, so stored enums only ever grow at the end.

use std::io;

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The largest value is the follower roll of one user: 4 bytes a follower.
const MAX_VALUE_BYTES: usize = 1 << 30;

const CONFIG: Configuration<LittleEndian, Varint, Limit<MAX_VALUE_BYTES>> =
    bincode::config::standard().with_limit();

pub fn write<T: Serialize + ?Sized>(value: &T, out: &mut impl io::Write) -> io::Result<()> {
    match bincode::serde::encode_into_std_write(value, out, CONFIG) {
        Ok(_) => Ok(()),
        Err(bincode::error::EncodeError::Io { inner, .. }) => Err(inner),
        Err(other) => Err(io::Error::other(other)),
    }
}

pub fn read<T: DeserializeOwned>(input: &mut impl io::Read) -> io::Result<T> {
    bincode::serde::decode_from_std_read(input, CONFIG).map_err(undecodable)
}

pub fn append<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    write(value, out).expect("plain data always encodes into memory");
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Bytes {
    let mut bytes = Vec::new();
    append(value, &mut bytes);
    bytes.into()
}

/// Takes one value off the front of `bytes`.
pub fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> io::Result<T> {
    let (value, used) =
        bincode::serde::borrow_decode_from_slice(bytes, CONFIG).map_err(undecodable)?;
    *bytes = &bytes[used..];
    Ok(value)
}

pub fn decode<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> io::Result<T> {
    take(&mut bytes)
}

pub fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

fn undecodable(error: bincode::error::DecodeError) -> io::Error {
    match error {
        bincode::error::DecodeError::Io { inner, .. } => inner,
        other => invalid(format!("undecodable data: {other}")),
    }
}
