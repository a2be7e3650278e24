//! Reposts and likes. Acting on a repost acts on its original.

use bytestring::ByteString;
use roostdb_protocol::{Id, command::table};

use super::rolls::roll;
use crate::{
    Client, Cursor, Result, Roll,
    call::{Call, Name},
};

impl Client {
    /// Gives the repost's own ID, the same one on a repeat.
    pub async fn repost(&self, user: &str, id: Id) -> Result<Id> {
        self.run(Call::new(&table::TWEET_REPOST, &Name(user)).ids(&[id])).await
    }

    /// Gives `false` if the user had not reposted the tweet.
    pub async fn unrepost(&self, user: &str, id: Id) -> Result<bool> {
        self.run(Call::new(&table::TWEET_UNREPOST, &Name(user)).ids(&[id])).await
    }

    /// Gives `false` if the user liked the tweet already.
    pub async fn like(&self, id: Id, user: &str) -> Result<bool> {
        self.run(Call::new(&table::TWEET_LIKE, &id).words([user])).await
    }

    /// Gives `false` if the user did not like the tweet.
    pub async fn unlike(&self, id: Id, user: &str) -> Result<bool> {
        self.run(Call::new(&table::TWEET_UNLIKE, &id).words([user])).await
    }

    /// Up to `count` of those who like the tweet.
    pub async fn likers(&self, id: Id, at: Cursor, count: usize) -> Result<Roll<ByteString>> {
        self.run(roll(&table::TWEET_LIKERS, &id, at, count)).await
    }

    /// Up to `count` of those who have reposted the tweet.
    pub async fn reposters(&self, id: Id, at: Cursor, count: usize) -> Result<Roll<ByteString>> {
        self.run(roll(&table::TWEET_REPOSTERS, &id, at, count)).await
    }

    /// Up to `count` of the undeleted tweets that the user likes.
    pub async fn likes(&self, user: &str, at: Cursor, count: usize) -> Result<Roll<Id>> {
        self.run(roll(&table::USER_LIKES, &Name(user), at, count)).await
    }
}
