//! User streams and friend streams are exact.

use super::{
    Actor, Feature, Model, Step, chance,
    model::{Holds, USERS, User},
    pages::{Pages, Source},
};

#[derive(Default)]
pub struct Streams(Pages);

fn own(user: User) -> Source {
    Source::new("STREAM.USER", user, move |_, tweet, _| (tweet.author == user).into())
}

fn friends(user: User) -> Source {
    Source::new("STREAM.FRIENDS", user, move |model, tweet, read| {
        Holds::from(tweet.author == user).max(model.follows(user, tweet.author, read))
    })
}

impl Feature for Streams {
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        let source = chance::pick(&[own, friends, friends, friends])(chance::pick(&USERS));
        Box::pin(async move { self.0.read_any(actor, &source).await })
    }

    fn audit<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            for source in USERS.map(friends).iter().chain([&own(chance::pick(&USERS))]) {
                self.0.read_all(actor, source).await;
            }
        })
    }

    fn check(&self, model: &Model) {
        self.0.check(model);
    }
}
