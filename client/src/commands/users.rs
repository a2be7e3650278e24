//! Follows, mutes, blocks and erasure.

use bytestring::ByteString;
use roostdb_protocol::command::{Spec, table};

use super::rolls::roll;
use crate::{
    Client, Cursor, Decoder, Error, FromReply, Result, Roll,
    call::{Call, LONGEST_PAUSE, Name},
    reply::expected,
};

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
        self.run(roll(&table::USER_FOLLOWING, &Name(user), at, count)).await
    }

    /// Up to `count` of the user's followers.
    pub async fn followers(
        &self,
        user: &str,
        at: Cursor,
        count: usize,
    ) -> Result<Roll<ByteString>> {
        self.run(roll(&table::USER_FOLLOWERS, &Name(user), at, count)).await
    }

    pub async fn user_info(&self, user: &str) -> Result<UserInfo> {
        self.run(Call::new(&table::USER_INFO, &Name(user))).await
    }

    /// Hides the targets' tweets, and reposts of them, from the user. Gives how many are newly muted.
    pub async fn mute(&self, user: &str, targets: &[impl AsRef<str>]) -> Result<u64> {
        self.edges(&table::USER_MUTE, user, targets).await
    }

    pub async fn unmute(&self, user: &str, targets: &[impl AsRef<str>]) -> Result<u64> {
        self.edges(&table::USER_UNMUTE, user, targets).await
    }

    pub async fn muted(&self, user: &str, at: Cursor, count: usize) -> Result<Roll<ByteString>> {
        self.run(roll(&table::USER_MUTED, &Name(user), at, count)).await
    }

    /// Hides the user and each target from each other, and ends their follows both ways. Gives how
    /// many are newly blocked.
    pub async fn block(&self, user: &str, targets: &[impl AsRef<str>]) -> Result<u64> {
        self.edges(&table::USER_BLOCK, user, targets).await
    }

    pub async fn unblock(&self, user: &str, targets: &[impl AsRef<str>]) -> Result<u64> {
        self.edges(&table::USER_UNBLOCK, user, targets).await
    }

    pub async fn blocked(&self, user: &str, at: Cursor, count: usize) -> Result<Roll<ByteString>> {
        self.run(roll(&table::USER_BLOCKED, &Name(user), at, count)).await
    }

    /// Removes the user's tweets, reposts, likes, edges, mutes and blocks. A node works at it for a
    /// few seconds at a time, so the command is repeated up to [`retries`](crate::Options::retries)
    /// times, each with its own deadline. After [`Error::Unknown`], call it again to go on.
    pub async fn erase(&self, user: &str) -> Result<()> {
        let mut repeats = 0;
        loop {
            match self.run(Call::new(&table::USER_ERASE, &Name(user))).await {
                Err(Error::Unknown { .. }) if repeats < self.shared.options.retries => repeats += 1,
                Err(error) if repeats > 0 => return Err(error.in_doubt()),
                outcome => return outcome,
            }
            // A node that cannot reach a shard answers at once, and would use up the repeats.
            tokio::time::sleep(LONGEST_PAUSE).await;
        }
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
