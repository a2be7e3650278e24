//! Parts of any roll: of followers, likes, mutes and the rest.

use roostdb_protocol::{Id, command::Spec};

use crate::{
    Decoder, FromReply, Result,
    call::{Call, Key},
};

/// Where a roll goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor(pub u64);

impl Cursor {
    pub const START: Self = Self(0);
}

/// A part of a list, the latest added first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Roll<T> {
    pub items: Vec<T>,
    /// None at the end.
    pub next: Option<Cursor>,
}

impl<T: FromReply> FromReply for Roll<T> {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        decoder.tuple(2)?;
        let Id(cursor) = decoder.read()?;
        Ok(Self { next: (cursor != 0).then_some(Cursor(cursor)), items: decoder.read()? })
    }
}

pub(super) fn roll(spec: &Spec, of: &impl Key, Cursor(at): Cursor, count: usize) -> Call {
    Call::new(spec, of).number("CURSOR", Some(at)).number("COUNT", Some(count as u64))
}
