//! The facts of a conversation, with when each was written, and the rules that follow from them.

use std::collections::{BTreeMap, BTreeSet};

use roostdb_client::{Id, Tweet};

use super::super::{
    actor::Span,
    model::{Holds, Model, Switch, User},
};

/// Apart from the other features' users, whose streams must not meet a mute or an erasure.
pub const TALKERS: [User; 4] = ["tia", "uma", "vic", "wes"];

/// A tweet is named by its text, which is its place in [`Facts::tweets`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    Tweet(usize),
    /// A reply that was stored before its parent knows the parent's author.
    Linked(usize),
    /// A link that was given as one to a repost leads to that repost's original.
    Redirected(usize),
    Repost(User, usize),
    Like(User, usize),
    Follow(User, User),
    Mute(User, User),
    Block(User, User),
}

#[derive(Debug, Clone)]
pub enum Rule {
    Is(Fact),
    Not(Box<Rule>),
    All(Vec<Rule>),
    Any(Vec<Rule>),
}

use Rule::{All, Any, Is, Not};

impl From<bool> for Rule {
    fn from(holds: bool) -> Self {
        if holds { All(Vec::new()) } else { Any(Vec::new()) }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Said {
    pub author: User,
    pub parent: Option<usize>,
    pub quoted: Option<usize>,
    /// The repost that its link names in place of that tweet.
    pub via: Option<Id>,
    pub mention: Option<User>,
    /// The ID that `TWEET.PUT` is given for it.
    pub put: Option<Id>,
    /// Once the tweet is known to have been stored.
    pub id: Option<Id>,
}

/// The options of a read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Lens {
    pub viewer: Option<User>,
    pub no_replies: bool,
    pub no_reposts: bool,
}

/// A read found that so many of some rules held.
#[derive(Debug)]
struct Claim {
    rules: Vec<Rule>,
    held: usize,
    read: Span,
}

#[derive(Default)]
pub struct Facts {
    pub tweets: Vec<Said>,
    /// How many tweets and reposts there can be.
    pub most_entries: usize,
    pub writes: BTreeMap<Fact, Vec<(Span, bool)>>,
    /// The reposts that were put, which no poll announces.
    pub loaded: BTreeSet<Fact>,
    pub erasures: Vec<(User, Span)>,
    /// Those that held once the deployment was at rest.
    pub settled: BTreeSet<Fact>,
    claims: Vec<Claim>,
}

pub fn blocked(one: User, other: User) -> Rule {
    Any(vec![Is(Fact::Block(one, other)), Is(Fact::Block(other, one))])
}

fn hears(reader: User, user: User) -> Rule {
    Not(Any(vec![blocked(reader, user), Is(Fact::Mute(reader, user))]).into())
}

impl Lens {
    pub fn shows(self, user: User, heeds_mutes: bool) -> Rule {
        match self.viewer {
            Some(viewer) if heeds_mutes => hears(viewer, user),
            Some(viewer) => Not(blocked(viewer, user).into()),
            None => true.into(),
        }
    }
}

fn is_friend(reader: User, user: User) -> Rule {
    Any(vec![(reader == user).into(), Is(Fact::Follow(reader, user))])
}

/// A tweet and every repost that it can have.
pub fn entries(number: usize) -> impl Iterator<Item = Fact> {
    TALKERS.map(|user| Fact::Repost(user, number)).into_iter().chain([Fact::Tweet(number)])
}

impl Facts {
    pub fn write(&mut self, fact: Fact, span: Span, on: bool) {
        self.writes.entry(fact).or_default().push((span, on));
    }

    pub fn claim(&mut self, rule: Rule, read: Span, holds: bool) {
        self.count(vec![rule], read, holds.into());
    }

    pub fn count(&mut self, rules: Vec<Rule>, read: Span, held: u64) {
        self.claims.push(Claim { rules, held: held as usize, read });
    }

    /// Checks the content of a tweet that is not a repost, and gives its number.
    pub fn identify(&mut self, tweet: &Tweet) -> usize {
        let number: usize = tweet.text.parse().unwrap();
        let said = &mut self.tweets[number];
        assert_eq!(*said.id.get_or_insert(tweet.id), tweet.id, "tweet {number} has two IDs");
        assert_eq!(tweet.author, said.author);
        let said = *said;
        for (link, to) in [(tweet.reply_to, said.parent), (tweet.quote_of, said.quoted)] {
            let to = to.and_then(|to| self.tweets[to].put.or(self.tweets[to].id));
            let may_be_as_given = to.is_some() && link.is_some() && link == said.via;
            assert!(link == to || may_be_as_given, "{tweet:?} was sent as {said:?}");
        }
        number
    }

    /// Whether a tweet's link leads to where it is meant to.
    pub fn leads_home(&self, number: usize) -> Rule {
        self.tweets[number].via.map_or(true.into(), |_| Is(Fact::Redirected(number)))
    }

    pub fn replies_to(&self, number: usize, parent: usize) -> Rule {
        match self.tweets[number].parent == Some(parent) {
            true => All(vec![Is(Fact::Tweet(number)), self.leads_home(number)]),
            false => false.into(),
        }
    }

    /// Whether a read's options leave a tweet or a repost in.
    pub fn fits(&self, lens: Lens, entry: Fact, heeds_mutes: bool) -> Rule {
        let (is_wanted, by, number) = match entry {
            Fact::Repost(user, number) => (!lens.no_reposts, user, number),
            Fact::Tweet(number) => {
                let Said { author, parent, .. } = self.tweets[number];
                (!lens.no_replies || parent.is_none(), author, number)
            }
            _ => unreachable!("{entry:?} is in no stream"),
        };
        let shown = [by, self.tweets[number].author].map(|user| lens.shows(user, heeds_mutes));
        All(vec![is_wanted.into(), All(shown.into())])
    }

    /// Whether a tweet replies to a user who fits `test`.
    fn answers(&self, number: usize, test: impl Fn(User) -> Rule) -> Rule {
        let Said { parent, put, .. } = self.tweets[number];
        let Some(parent) = parent else { return false.into() };
        let is_linked = if put.is_some() { Is(Fact::Linked(number)) } else { true.into() };
        All(vec![is_linked, test(self.tweets[parent].author)])
    }

    /// Whether a tweet or a repost, if it exists, passes all but the rule on repeats.
    pub fn admits(&self, reader: User, entry: Fact) -> Rule {
        let from = |user| All(vec![is_friend(reader, user), hears(reader, user)]);
        match entry {
            Fact::Repost(user, number) => {
                let author = self.tweets[number].author;
                All(vec![from(user), Is(Fact::Tweet(number)), hears(reader, author)])
            }
            Fact::Tweet(number) => {
                let Said { author, parent, .. } = self.tweets[number];
                let to = |user| Any(vec![(user == author).into(), is_friend(reader, user)]);
                let is_plain = parent.is_none() || author == reader;
                All(vec![from(author), Any(vec![is_plain.into(), self.answers(number, to)])])
            }
            _ => unreachable!("{entry:?} is in no stream"),
        }
    }

    pub fn passes(&self, reader: User, entry: Fact) -> Rule {
        All(vec![Is(entry), self.admits(reader, entry)])
    }

    pub fn mentions(&self, user: User, number: usize) -> Rule {
        let is_named = (self.tweets[number].mention == Some(user)).into();
        let is_meant = Any(vec![is_named, self.answers(number, |to| (to == user).into())]);
        All(vec![Is(Fact::Tweet(number)), is_meant])
    }

    /// A fact's own writes, and the blocks and erasures that end it.
    fn switch(&self, fact: Fact) -> Switch {
        let own = |fact| self.writes.get(&fact).into_iter().flatten().copied();
        let mut writes: Vec<(Span, bool)> = own(fact).collect();
        let owners = match fact {
            Fact::Linked(_) | Fact::Redirected(_) => Vec::new(),
            Fact::Tweet(number) => vec![self.tweets[number].author],
            Fact::Repost(user, _) | Fact::Like(user, _) => vec![user],
            Fact::Mute(user, _) | Fact::Block(user, _) => vec![user],
            Fact::Follow(user, target) => {
                let blocks = own(Fact::Block(user, target)).chain(own(Fact::Block(target, user)));
                writes.extend(blocks.filter(|&(_, on)| on).map(|(span, _)| (span, false)));
                vec![user, target]
            }
        };
        let erasures = self.erasures.iter().filter(|(user, _)| owners.contains(user));
        writes.extend(erasures.map(|&(_, span)| (span, false)));
        Switch { writes, settled: self.settled.contains(&fact) }
    }

    pub fn holds(&self, model: &Model, rule: &Rule, read: Span) -> Holds {
        let holds = |rule| self.holds(model, rule, read);
        match rule {
            Is(fact) if !self.writes.contains_key(fact) => Holds::No,
            Is(fact) => model.is_on(&self.switch(*fact), read),
            All(rules) => rules.iter().map(holds).min().unwrap_or(Holds::Yes),
            Any(rules) => rules.iter().map(holds).max().unwrap_or(Holds::No),
            Not(rule) => match holds(rule) {
                Holds::Maybe => Holds::Maybe,
                sure => (sure == Holds::No).into(),
            },
        }
    }

    pub fn check(&self, model: &Model) {
        for claim @ Claim { rules, held, read } in &self.claims {
            let verdicts = Vec::from_iter(rules.iter().map(|rule| self.holds(model, rule, *read)));
            let at_least = |least: Holds| verdicts.iter().filter(|&&holds| holds >= least).count();
            let is_allowed = (at_least(Holds::Yes)..=at_least(Holds::Maybe)).contains(held);
            assert!(is_allowed, "a read is wrong: {claim:?}, where the rules give {verdicts:?}");
        }
    }
}
