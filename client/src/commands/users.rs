//! The follow graph.

use bytestring::ByteString;
use roostdb_protocol::{
    Id,
    command::{Spec, table},
};

use crate::{
    Client, Decoder, FromReply, Result,
    call::{Call, Name},
    reply::expected,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserInfo {
    pub tweets: u64,
    pub following: u64,
    pub followers: u64,
}

impl FromReply for UserInfo {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        match decoder.numbers(["tweets", "following", "followers"])? {
            [Some(tweets), Some(following), Some(followers)] => {
                Ok(Self { tweets, following, followers })
            }
            _ => Err(expected("a user's three counts")),
        }
    }
}

impl Client {
    /// Gives how many of the targets are newly followed.
    pub async fn follow(&self, user: &str, targets: &[impl AsRef<str>]) -> Result<u64> {
        self.edges(&table::USER_FOLLOW, user, targets).await
    }

    /// Gives how many of the targets had been followed.
    pub async fn unfollow(&self, user: &str, targets: &[impl AsRef<str>]) -> Result<u64> {
        self.edges(&table::USER_UNFOLLOW, user, targets).await
    }

    /// Whether the user follows each target.
    pub async fn follows(&self, user: &str, targets: &[impl AsRef<str>]) -> Result<Vec<bool>> {
        self.edges(&table::USER_FOLLOWS, user, targets).await
    }

    /// Up to `count` of those whom the user follows.
    pub async fn following(
        &self,
        user: &str,
        at: Cursor,
        count: usize,
    ) -> Result<Roll<ByteString>> {
        self.run(roll(&table::USER_FOLLOWING, user, at, count)).await
    }

    /// Up to `count` of the user's followers.
    pub async fn followers(
        &self,
        user: &str,
        at: Cursor,
        count: usize,
    ) -> Result<Roll<ByteString>> {
        self.run(roll(&table::USER_FOLLOWERS, user, at, count)).await
    }

    pub async fn user_info(&self, user: &str) -> Result<UserInfo> {
        self.run(Call::new(&table::USER_INFO, &Name(user))).await
    }

    async fn edges<T: FromReply + Default>(
        &self,
        spec: &Spec,
        user: &str,
        targets: &[impl AsRef<str>],
    ) -> Result<T> {
        if targets.is_empty() {
            return Ok(T::default());
        }
        let call = Call::new(spec, &Name(user)).words(targets.iter().map(AsRef::as_ref));
        self.run(call).await
    }
}

fn roll(spec: &Spec, user: &str, Cursor(at): Cursor, count: usize) -> Call {
    Call::new(spec, &Name(user)).number("CURSOR", Some(at)).number("COUNT", Some(count as u64))
}
