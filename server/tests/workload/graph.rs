//! Follows. An edge is linearizable, and both of its directions and their counts agree.

use std::cell::RefCell;

use roostdb_client::Cursor;

use super::{
    Actor, Feature, Model, Step,
    actor::{Call, Span},
    chance,
    linear::{Histories, Sequential},
    model::{USERS, User},
};

/// The follower, and the followed.
type Pair = (User, User);

#[derive(Default)]
pub struct Graph {
    histories: Histories<Pair, Edge>,
    /// Whether a roll had an edge.
    sightings: RefCell<Vec<(Pair, Span, bool)>>,
}

#[derive(Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Edge(bool);

impl Sequential for Edge {
    /// What to set it to, or `None` to read it.
    type Op = Option<bool>;
    type Answer = bool;

    fn apply(&mut self, op: &Option<bool>) -> bool {
        op.map_or(self.0, |on| std::mem::replace(&mut self.0, on) != on)
    }
}

impl Graph {
    async fn rewire(&self, actor: &Actor, (user, target): Pair, on: bool) {
        let change = async {
            Ok(1 == match on {
                true => actor.client.follow(user, &[target]).await?,
                false => actor.client.unfollow(user, &[target]).await?,
            })
        };
        let call = actor.call(format!("{user} follows {target}: {on}"), change).await;
        let write = call.as_ref().map(|call| (call.span, on));
        actor.model.edges.borrow_mut().entry((user, target)).or_default().writes.extend(write);
        self.histories.record((user, target), Some(on), call);
    }

    async fn follows(&self, actor: &Actor, user: User) -> Option<Vec<bool>> {
        let ask = actor.client.follows(user, &USERS);
        let (span, edges) = actor.read(format!("whom {user} follows"), ask).await?;
        for (target, &on) in USERS.into_iter().zip(&edges) {
            self.histories.record((user, target), None, Some(Call { span, answer: Some(on) }));
        }
        Some(edges)
    }

    /// Gives its length.
    async fn roll(&self, actor: &Actor, user: User, of_followers: bool) -> Option<u64> {
        let ask = async {
            match of_followers {
                true => actor.client.followers(user, Cursor::START, 100).await,
                false => actor.client.following(user, Cursor::START, 100).await,
            }
        };
        let (span, roll) = actor.read(format!("roll {user}, in: {of_followers}"), ask).await?;
        let is_in = |other: User| roll.items.iter().any(|item| item == other);
        let distinct = USERS.into_iter().filter(|other| is_in(other)).count();
        assert_eq!(roll.items.len(), distinct, "a roll has a stranger or a double: {roll:?}");
        self.sightings.borrow_mut().extend(USERS.map(|other| {
            (if of_followers { (other, user) } else { (user, other) }, span, is_in(other))
        }));
        Some(distinct as u64)
    }
}

impl Feature for Graph {
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        let (user, target) = (chance::pick(&USERS), chance::pick(&USERS));
        Box::pin(async move {
            match chance::within(0..8) {
                0..5 if user != target => {
                    self.rewire(actor, (user, target), !chance::one_in(3)).await
                }
                5 => _ = self.follows(actor, user).await,
                _ => _ = self.roll(actor, user, !chance::one_in(4)).await,
            }
        })
    }

    fn settle<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            for user in USERS {
                for (target, on) in USERS.into_iter().zip(self.follows(actor, user).await.unwrap())
                {
                    actor.model.edges.borrow_mut().entry((user, target)).or_default().settled = on;
                }
            }
            for user in USERS {
                let rolls =
                    (self.roll(actor, user, false).await, self.roll(actor, user, true).await);
                let (_, info) = actor.read(user, actor.client.user_info(user)).await.unwrap();
                assert_eq!(rolls, (Some(info.following), Some(info.followers)), "{user}'s counts");
            }
        })
    }

    fn audit<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            for user in USERS {
                self.roll(actor, user, true).await;
            }
        })
    }

    fn check(&self, model: &Model) {
        self.histories.check();
        for &((user, target), read, seen) in self.sightings.borrow().iter() {
            let holds = model.follows(user, target, read);
            assert!(holds.allows(seen), "a roll at {read:?} says {user} follows {target}: {seen}");
        }
    }
}
