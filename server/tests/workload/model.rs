//! The facts that features share: tweets and edges, with when each was written.
//!
//! Commands over several slots are not atomic, so a read is judged fact by fact. A fact that was
//! acknowledged before the read began, and that nothing was undoing, must show. One that was being
//! written may.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
};

use roostdb_client::{Id, Tweet};

use super::actor::{Moment, NEVER, Span};

pub type User = &'static str;
pub const USERS: [User; 5] = ["ann", "bob", "cat", "dan", "eve"];

/// Whether a fact held for a read. `min` is "and", and `max` is "or".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Holds {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl Holds {
    pub fn allows(self, seen: bool) -> bool {
        self == Self::Maybe || self == seen.into()
    }
}

/// The writes to something that starts false, and can be set and cleared.
#[derive(Debug, Default)]
pub struct Switch {
    pub writes: Vec<(Span, bool)>,
    /// As it was found once the deployment was at rest.
    pub settled: bool,
}

#[derive(Debug, Clone)]
pub struct Posted {
    pub author: User,
    /// It starts with a number that no other tweet has.
    pub text: String,
    pub id: Option<Id>,
    /// It came by `TWEET.PUT`.
    pub is_put: bool,
    /// From the first try that was not refused, to the first answer after which it must be readable.
    pub written: Span,
    /// The first answer of any kind.
    pub answered: Moment,
}

#[derive(Default)]
pub struct Model {
    /// By the number in their text.
    pub tweets: RefCell<Vec<Posted>>,
    pub numbers: RefCell<BTreeMap<Id, usize>>,
    pub deletes: RefCell<BTreeMap<Id, Vec<Span>>>,
    /// The tweets that were found once the deployment was at rest.
    pub alive: RefCell<BTreeSet<Id>>,
    pub edges: RefCell<BTreeMap<(User, User), Switch>>,
    /// No write was under way after this.
    pub rested_at: Cell<Option<Moment>>,
    /// A read that begins after this has only one right answer.
    pub settled_at: Cell<Option<Moment>>,
}

impl Model {
    /// Gives the number of a tweet that is about to be sent.
    pub fn draft(&self, author: User, words: &str, is_put: bool) -> usize {
        let mut tweets = self.tweets.borrow_mut();
        let (number, written) = (tweets.len(), Span { begin: NEVER, end: NEVER });
        let text = format!("{number} {words}");
        tweets.push(Posted { author, text, id: None, is_put, written, answered: NEVER });
        number
    }

    pub fn tweet(&self, number: usize) -> Posted {
        self.tweets.borrow()[number].clone()
    }

    /// One tweet has one ID, and one ID has one tweet.
    pub fn identify(&self, number: usize, id: Id) {
        let first = *self.tweets.borrow_mut()[number].id.get_or_insert(id);
        assert_eq!(first, id, "tweet {number} has two IDs");
        let owner = *self.numbers.borrow_mut().entry(id).or_insert(number);
        assert_eq!(owner, number, "two tweets have the ID {id}");
    }

    /// Checks the content of a tweet that a read gave.
    pub fn see(&self, tweet: &Tweet) -> Id {
        let number = tweet.text.split(' ').next().unwrap().parse().unwrap();
        let Posted { author, text, .. } = self.tweet(number);
        assert_eq!((&tweet.author[..], &tweet.text[..]), (author, &text[..]));
        self.identify(number, tweet.id);
        tweet.id
    }

    pub fn exists(&self, tweet: &Posted, read: Span) -> Holds {
        let Some(id) = tweet.id else { return Holds::No };
        if self.is_settled(read) {
            return self.alive.borrow().contains(&id).into();
        }
        let deletes = self.deletes.borrow();
        let deleted = deletes.get(&id).into_iter().flatten().map(|&delete| done(delete, read));
        match deleted.max().unwrap_or(Holds::No) {
            Holds::Yes => Holds::No,
            Holds::Maybe => done(tweet.written, read).min(Holds::Maybe),
            Holds::No => done(tweet.written, read),
        }
    }

    pub fn follows(&self, user: User, target: User, read: Span) -> Holds {
        self.edges.borrow().get(&(user, target)).map_or(Holds::No, |edge| self.is_on(edge, read))
    }

    pub fn is_on(&self, switch: &Switch, read: Span) -> Holds {
        if self.is_settled(read) {
            return switch.settled.into();
        }
        let writes = || [(Span { begin: 0, end: 0 }, false)].iter().chain(&switch.writes);
        let is_replaced = |write: Span| {
            writes().any(|&(later, _)| write.end < later.begin && done(later, read) == Holds::Yes)
        };
        let may_be = |wanted: bool| {
            writes()
                .any(|&(write, on)| on == wanted && write.begin < read.end && !is_replaced(write))
        };
        if may_be(true) && may_be(false) { Holds::Maybe } else { may_be(true).into() }
    }

    fn is_settled(&self, read: Span) -> bool {
        self.settled_at.get().is_some_and(|at| at < read.begin)
    }
}

fn done(write: Span, read: Span) -> Holds {
    if write.end < read.begin {
        Holds::Yes
    } else {
        Holds::from(write.begin < read.end).min(Holds::Maybe)
    }
}
