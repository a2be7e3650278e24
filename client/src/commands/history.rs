//! The order of loaded history. Each takes members the earliest first, and gives whether any moved.

use roostdb_protocol::{Id, command::table};

use crate::{
    Client, Result,
    call::{Call, Name},
};

impl Client {
    /// Puts those of `followers` who follow `user` in that order.
    pub async fn order_followers(&self, user: &str, followers: &[impl AsRef<str>]) -> Result<bool> {
        let followers = followers.iter().map(AsRef::as_ref);
        self.run(Call::new(&table::ORDER_FOLLOWERS, &Name(user)).words(followers)).await
    }

    /// Puts those of `ids` that `user` likes in that order.
    pub async fn order_likes(&self, user: &str, ids: &[Id]) -> Result<bool> {
        self.run(Call::new(&table::ORDER_LIKES, &Name(user)).ids(ids)).await
    }

    /// Puts those of `users` who have reposted `id` in that order.
    pub async fn order_reposters(&self, id: Id, users: &[impl AsRef<str>]) -> Result<bool> {
        let users = users.iter().map(AsRef::as_ref);
        self.run(Call::new(&table::ORDER_REPOSTERS, &id).words(users)).await
    }
}
