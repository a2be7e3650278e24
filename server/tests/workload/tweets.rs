//! Posts, puts and deletes. A tweet is stored once, its ID is linearizable, and one author's IDs rise.

use std::{cell::RefCell, collections::BTreeSet};

use roostdb_client::{Draft, Id, Page, PostOptions, Stream};

use super::{
    Actor, Feature, Model, Step,
    actor::{Call, Span},
    chance,
    linear::{Histories, Sequential},
    model::{Posted, USERS},
};

const WORDS: [&str; 4] = ["#rust", "#raft", "owl", "wren"];

#[derive(Default)]
pub struct Tweets {
    histories: Histories<Id, Body>,
    /// The numbers of those that may be sent again: they have a retry key, or their own ID.
    repeatable: RefCell<Vec<usize>>,
}

#[derive(Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Body {
    #[default]
    Absent,
    Live,
    Deleted,
}

#[derive(Debug)]
enum Op {
    Store,
    Delete,
    Get,
}

impl Sequential for Body {
    type Op = Op;
    type Answer = bool;

    fn apply(&mut self, op: &Op) -> bool {
        match op {
            Op::Store if *self == Self::Absent => std::mem::replace(self, Self::Live) != Self::Live,
            Op::Store => false,
            Op::Delete => std::mem::replace(self, Self::Deleted) == Self::Live,
            Op::Get => *self == Self::Live,
        }
    }
}

fn draft(model: &Model, is_put: bool) -> usize {
    let words = WORDS.into_iter().filter(|_| chance::one_in(2)).collect::<Vec<_>>().join(" ");
    let padding = ".".repeat(chance::pick(&[0, 0, 40, 40, 150, 150, 700]));
    model.draft(chance::pick(&USERS), &format!("{words} {padding}"), is_put)
}

/// One of the last few, so that calls meet.
fn recent<T: Clone>(all: &[T]) -> Option<T> {
    let reach = chance::pick(&[2, 6, 1000]);
    (!all.is_empty()).then(|| chance::pick(&all[all.len().saturating_sub(reach)..]))
}

fn recent_id(model: &Model) -> Option<Id> {
    recent(&model.tweets.borrow().iter().filter_map(|tweet| tweet.id).collect::<Vec<_>>())
}

fn note_try(model: &Model, number: usize, span: Span, is_queued: bool) {
    let Posted { written, answered, .. } = &mut model.tweets.borrow_mut()[number];
    written.begin = written.begin.min(span.begin);
    *answered = span.end.min(*answered);
    if !is_queued {
        written.end = written.end.min(span.end);
    }
}

impl Tweets {
    async fn post(&self, actor: &Actor, number: usize, has_key: bool) {
        let Posted { author, text, .. } = actor.model.tweet(number);
        let (key, queued) = (number.to_string(), has_key && chance::one_in(5));
        let post = async {
            if !has_key {
                return actor.client.command(&["TWEET.POST", author, &text]).await?.decode();
            }
            let options = PostOptions { key: Some(&key), queued };
            actor.client.post_with(Draft::new(author, &text), options).await
        };
        let what = format!("post {number} by {author}, key {has_key}, async {queued}");
        let Some(Call { span, answer }) = actor.call(what, post).await else { return };
        note_try(&actor.model, number, span, queued);
        answer.inspect(|&id| actor.model.identify(number, id));
    }

    async fn put_new(&self, actor: &Actor) {
        let id = match chance::one_in(2) {
            true => Some(Id(chance::within(1..1 << 60))),
            false => actor.read("ID.NEXT", actor.client.next_id()).await.map(|(_, id)| id),
        };
        let Some(id) = id else { return };
        let number = draft(&actor.model, true);
        actor.model.identify(number, id);
        self.repeatable.borrow_mut().push(number);
        self.put(actor, number).await;
    }

    async fn put(&self, actor: &Actor, number: usize) {
        let Posted { author, text, id, .. } = actor.model.tweet(number);
        let id = id.unwrap();
        let put = actor.client.put(id, Draft::new(author, &text), None);
        let call = actor.call(format!("put {number} by {author} as {id}"), put).await;
        call.as_ref().inspect(|call| note_try(&actor.model, number, call.span, false));
        self.histories.record(id, Op::Store, call);
    }

    async fn delete(&self, actor: &Actor, id: Id) {
        let call = actor.call(format!("delete {id}"), actor.client.delete_tweet(id)).await;
        let span = call.as_ref().map(|call| call.span);
        actor.model.deletes.borrow_mut().entry(id).or_default().extend(span);
        self.histories.record(id, Op::Delete, call);
    }

    /// Gives those that are there.
    async fn get(&self, actor: &Actor, ids: &[Id]) -> BTreeSet<Id> {
        let get = async {
            let tweets = actor.client.tweets(ids).await?;
            Ok(tweets.iter().flatten().map(|tweet| actor.model.see(tweet)).collect::<BTreeSet<_>>())
        };
        let Some((span, found)) = actor.read(format!("get {ids:?}"), get).await else {
            return BTreeSet::new();
        };
        for &id in ids {
            let answer = Some(found.contains(&id));
            self.histories.record(id, Op::Get, Some(Call { span, answer }));
        }
        found
    }
}

impl Feature for Tweets {
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        let (model, again) = (&*actor.model, recent(&self.repeatable.borrow()));
        Box::pin(async move {
            match (chance::within(0..14), recent_id(model), again) {
                (0 | 1, Some(id), _) => self.delete(actor, id).await,
                (2 | 3, Some(id), _) => _ = self.get(actor, &[id]).await,
                (4 | 5, _, Some(old)) if model.tweet(old).is_put => self.put(actor, old).await,
                (4 | 5, _, Some(old)) => self.post(actor, old, true).await,
                (6 | 7, ..) => self.put_new(actor).await,
                (8 | 9, ..) => self.post(actor, draft(model, false), false).await,
                _ => {
                    let number = draft(model, false);
                    self.repeatable.borrow_mut().push(number);
                    self.post(actor, number, true).await;
                }
            }
        })
    }

    fn settle<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            // Only its author's stream tells the ID of a post that was never answered.
            for user in USERS {
                let page = async {
                    let tweets = actor.client.page(Stream::User(user), Page::of(1000)).await?;
                    Ok(tweets.iter().map(|tweet| actor.model.see(tweet)).collect::<Vec<_>>())
                };
                actor.read(format!("tweets of {user}"), page).await;
            }
            let ids: Vec<Id> = actor.model.numbers.borrow().keys().copied().collect();
            actor.model.alive.replace(self.get(actor, &ids).await);
        })
    }

    fn audit<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            let (model, user) = (&*actor.model, chance::pick(&USERS));
            let (_, info) = actor.read(user, actor.client.user_info(user)).await.unwrap();
            let is_own =
                |id: &&Id| model.tweets.borrow()[model.numbers.borrow()[id]].author == user;
            let own = model.alive.borrow().iter().filter(is_own).count();
            assert_eq!(info.tweets, own as u64, "the count of {user}'s tweets");
        })
    }

    fn check(&self, model: &Model) {
        let (tweets, rested_at) = (model.tweets.borrow(), model.rested_at.get().unwrap());
        let posts = || tweets.iter().filter(|tweet| !tweet.is_put && tweet.id.is_some());
        for post in posts() {
            assert!(post.written.begin < rested_at, "a refused post was stored: {post:?}");
            let span = Span { end: post.written.end.min(rested_at), ..post.written };
            self.histories.record(post.id.unwrap(), Op::Store, Some(Call { span, answer: None }));
            let is_earlier = |other: &&Posted| {
                other.author == post.author && other.answered < post.written.begin
            };
            for earlier in posts().filter(is_earlier) {
                assert!(earlier.id < post.id, "an author's IDs fell: {earlier:?}, then {post:?}");
            }
        }
        self.histories.check();
    }
}
