//! Orders the rolls that mirror other shards' facts. Those arrive from many shards at once, so
//! loaded history is out of order until it is told its order.

use super::Step;
use crate::store::op::Order;

impl Step<'_> {
    /// Gives whether anything moved.
    pub(super) fn order(&mut self, order: &Order<'_>) -> bool {
        let shard = &mut *self.shard;
        let numbers = |names: &[&str]| {
            Vec::from_iter(shard.names.find_all(names).into_iter().flatten().map(|name| name.0))
        };
        match order {
            Order::Followers(user, followers) => {
                let followers = numbers(followers);
                shard.user(user).is_some()
                    && shard.update_user(user, |user| user.followers.order(&followers))
            }
            Order::Likes(user, ids) => {
                let ids = Vec::from_iter(ids.iter().map(|id| id.0));
                shard.user(user).is_some_and(|user| user.social().is_some())
                    && shard.update_user(user, |user| user.social_mut().likes.order(&ids))
            }
            Order::Reposters(id, users) => {
                let users = numbers(users);
                shard.reactions.get(id).is_some()
                    && shard.reactions.update(id, |reactions| reactions.reposters.order(&users))
            }
        }
    }
}
