//! Every way to read a conversation. Each answer becomes claims about the facts.

use std::iter;

use futures_util::FutureExt;
use roostdb_client::{ByteString, Cursor, Id, Original, Page, Roll, Stream, Tweet};

use super::{
    super::{Actor, actor::Span, model::User},
    Conversations,
    facts::{
        Fact, Facts,
        Rule::{self, All, Any, Is},
        TALKERS, entries,
    },
};

/// More than a run has of anything.
const ALL: usize = 1000;
/// A repost is left out if its tweet is among this many entries below it.
const WINDOW: usize = 40;

#[derive(Debug, Clone, Copy)]
pub enum View {
    Own(User),
    Friends(User),
    Mentions(User),
    Likes(User),
    Following(User),
    Followers(User),
    Muted(User),
    Blocked(User),
    Likers(usize, Id),
    Reposters(usize, Id),
    Replies(usize, Id),
    Thread(usize, Id),
}

impl View {
    pub fn of_user(user: User) -> [Self; 8] {
        use View::*;
        [Own, Friends, Mentions, Likes, Following, Followers, Muted, Blocked].map(|view| view(user))
    }

    pub fn of_tweet((number, id): (usize, Id)) -> [Self; 4] {
        [Self::Likers, Self::Reposters, Self::Replies, Self::Thread].map(|view| view(number, id))
    }
}

/// One answered read.
pub struct Sight<'a> {
    pub facts: &'a mut Facts,
    pub span: Span,
    /// What it finds is how things have ended up.
    pub settles: bool,
}

/// A like or a repost, as its tweet shows it.
fn reaction(fact: Fact) -> Rule {
    match fact {
        Fact::Like(_, number) | Fact::Repost(_, number) => {
            All(vec![Is(fact), Is(Fact::Tweet(number))])
        }
        _ => Is(fact),
    }
}

impl Sight<'_> {
    fn fact(&mut self, fact: Fact, rule: Rule, holds: bool) {
        self.facts.claim(rule, self.span, holds);
        self.facts.settled.extend((self.settles && holds).then_some(fact));
    }

    /// Claims a tweet's extras. Gives what entry it is, unless it is a repost of a missing tweet.
    pub fn entry(&mut self, tweet: &Tweet, viewer: Option<User>) -> Option<Fact> {
        match &tweet.repost_of {
            Some(Original::Present(original)) => {
                let user = TALKERS.into_iter().find(|user| tweet.author == *user).unwrap();
                Some(Fact::Repost(user, self.extras(original, viewer)))
            }
            Some(Original::Missing) => None,
            None => Some(Fact::Tweet(self.extras(tweet, viewer))),
        }
    }

    fn extras(&mut self, tweet: &Tweet, viewer: Option<User>) -> usize {
        let number = self.facts.identify(tweet);
        let kinds: [fn(User, usize) -> Fact; 2] = [Fact::Like, Fact::Repost];
        let found = [(tweet.likes, tweet.liked), (tweet.reposts, tweet.reposted)];
        for (kind, (count, by_viewer)) in kinds.into_iter().zip(found) {
            let by = |user| reaction(kind(user, number));
            self.facts.count(TALKERS.map(by).into(), self.span, count);
            self.facts.claim(viewer.map_or(false.into(), by), self.span, by_viewer);
        }
        let replies = self.facts.replies(number).map(|reply| Is(Fact::Tweet(reply))).collect();
        self.facts.count(replies, self.span, tweet.replies);
        let said = self.facts.tweets[number];
        let to = said.parent.map(|parent| self.facts.tweets[parent].author);
        if said.is_put && to.is_some() {
            self.fact(
                Fact::Linked(number),
                Is(Fact::Linked(number)),
                tweet.reply_to_user.is_some(),
            );
        }
        assert!(
            tweet.reply_to_user.as_deref() == to || (said.is_put && tweet.reply_to_user.is_none())
        );
        number
    }

    fn roll(&mut self, roll: &Roll<ByteString>, fact: impl Fn(User) -> Fact) {
        let is_in = |user: &User| roll.items.iter().any(|item| item == user);
        assert_eq!(roll.items.len(), TALKERS.into_iter().filter(is_in).count(), "{roll:?}");
        TALKERS.iter().for_each(|user| self.fact(fact(user), reaction(fact(user)), is_in(user)));
    }

    fn likes(&mut self, user: User, ids: &[Id]) {
        for number in 0..self.facts.tweets.len() {
            let (like, id) = (Fact::Like(user, number), self.facts.tweets[number].id);
            self.fact(like, reaction(like), id.is_some_and(|id| ids.contains(&id)));
        }
    }

    fn page(&mut self, view: View, tweets: &[Tweet]) {
        let viewer =
            if let View::Friends(user) | View::Mentions(user) = view { Some(user) } else { None };
        let shown = Vec::from_iter(tweets.iter().filter_map(|tweet| self.entry(tweet, viewer)));
        assert!(matches!(view, View::Own(_)) || shown.len() == tweets.len(), "{tweets:?}");
        let parent = |number: &usize| self.facts.tweets[*number].parent;
        let ancestors: Vec<usize> = match view {
            View::Thread(number, _) => iter::successors(parent(&number), parent).collect(),
            _ => Vec::new(),
        };
        for number in 0..self.facts.tweets.len() {
            let (tweet, said) = (Fact::Tweet(number), self.facts.tweets[number]);
            let rule = match view {
                View::Own(user) => {
                    let repost = Fact::Repost(user, number);
                    self.fact(repost, reaction(repost), shown.contains(&repost));
                    All(vec![Is(tweet), (said.author == user).into()])
                }
                View::Friends(reader) => {
                    self.reposts(reader, number, &shown);
                    self.facts.passes(reader, tweet)
                }
                View::Mentions(user) => self.facts.mentions(user, number),
                View::Replies(to, _) => All(vec![Is(tweet), (said.parent == Some(to)).into()]),
                _ => All(vec![Is(tweet), ancestors.contains(&number).into()]),
            };
            self.fact(tweet, rule, shown.contains(&tweet));
        }
    }

    /// A whole friend stream has a tweet in some form if any form of it passes, and has no repost
    /// just above another form.
    fn reposts(&mut self, reader: User, number: usize, shown: &[Fact]) {
        let is_form = |entry: &&Fact| entries(number).any(|form| form == **entry);
        let forms: Vec<Fact> = shown.iter().filter(is_form).copied().collect();
        let passes = |form| self.facts.passes(reader, form);
        let (any, each) = (entries(number).map(passes), forms.iter().copied().map(passes));
        let (any, each) = (Any(any.collect()), All(each.collect()));
        self.facts.claim(any, self.span, !forms.is_empty());
        self.facts.claim(each, self.span, true);
        if self.facts.most_entries <= WINDOW {
            let mut above = forms.iter().rev().skip(1);
            assert!(above.all(|form| *form == Fact::Tweet(number)), "a repeat shows: {shown:?}");
        }
    }
}

impl Conversations {
    pub(super) async fn read(&self, actor: &Actor, view: View, settles: bool) {
        let (client, start, what) = (&actor.client, Cursor::START, format!("{view:?}"));
        let page = async |stream| client.page(stream, Page::of(ALL)).await;
        let sight = |span, claim: &dyn Fn(&mut Sight<'_>)| {
            claim(&mut Sight { facts: &mut self.facts.borrow_mut(), span, settles });
        };
        let tweets = async |read| {
            if let Some((span, tweets)) = actor.read::<Vec<Tweet>>(&what, read).await {
                sight(span, &|sight| sight.page(view, &tweets));
            }
        };
        let users = async |read, fact: &dyn Fn(User) -> Fact| {
            if let Some((span, roll)) = actor.read(&what, read).await {
                sight(span, &|sight| sight.roll(&roll, fact));
            }
        };
        match view {
            View::Own(user) => tweets(page(Stream::User(user)).boxed_local()).await,
            View::Friends(user) => tweets(page(Stream::Friends(user)).boxed_local()).await,
            View::Mentions(user) => tweets(page(Stream::Mentions(user)).boxed_local()).await,
            View::Replies(_, id) => tweets(page(Stream::Replies(id)).boxed_local()).await,
            View::Thread(_, id) => tweets(client.thread(id).boxed_local()).await,
            View::Following(user) => {
                users(client.following(user, start, ALL).boxed_local(), &|to| {
                    Fact::Follow(user, to)
                })
                .await
            }
            View::Followers(user) => {
                users(client.followers(user, start, ALL).boxed_local(), &|by| {
                    Fact::Follow(by, user)
                })
                .await
            }
            View::Muted(user) => {
                users(client.muted(user, start, ALL).boxed_local(), &|to| Fact::Mute(user, to))
                    .await
            }
            View::Blocked(user) => {
                users(client.blocked(user, start, ALL).boxed_local(), &|to| Fact::Block(user, to))
                    .await
            }
            View::Likers(number, id) => {
                users(client.likers(id, start, ALL).boxed_local(), &|by| Fact::Like(by, number))
                    .await
            }
            View::Reposters(number, id) => {
                users(client.reposters(id, start, ALL).boxed_local(), &|by| {
                    Fact::Repost(by, number)
                })
                .await
            }
            View::Likes(user) => {
                if let Some((span, roll)) = actor.read(&what, client.likes(user, start, ALL)).await
                {
                    sight(span, &|sight| sight.likes(user, &roll.items));
                }
            }
        }
    }
}
