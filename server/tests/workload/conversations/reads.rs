//! Every way to read a conversation. Each answer becomes claims about the facts.

use std::iter;

use futures_util::FutureExt;
use roostdb_client::{ByteString, Cursor, Id, Original, Page, Roll, Stream, Tweet};

use super::{
    super::{Actor, actor::Span, chance, model::User, trace},
    Conversations,
    facts::{
        Fact, Facts, Lens,
        Rule::{self, All, Any, Is, Not},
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

impl Lens {
    pub fn any() -> Self {
        Self {
            viewer: chance::one_in(3).then(|| chance::pick(&TALKERS)),
            no_replies: chance::one_in(6),
            no_reposts: chance::one_in(6),
        }
    }

    /// As the view takes it.
    fn on(self, view: View) -> Self {
        match view {
            View::Friends(user) | View::Mentions(user) => {
                Self { viewer: self.viewer.or(Some(user)), ..self }
            }
            View::Thread(..) => Self { viewer: self.viewer, ..Self::default() },
            View::Muted(_) | View::Blocked(_) => Self::default(),
            _ => self,
        }
    }

    fn page(self) -> Page {
        let page = if self.no_replies { Page::of(ALL).no_replies() } else { Page::of(ALL) };
        if self.no_reposts { page.no_reposts() } else { page }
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
        let replies = (0..self.facts.tweets.len()).map(|it| self.facts.replies_to(it, number));
        let replies = replies.filter(|rule| !matches!(rule, Any(none) if none.is_empty()));
        self.facts.count(replies.collect(), self.span, tweet.replies);
        let said = self.facts.tweets[number];
        let to = said.parent.map(|parent| self.facts.tweets[parent].author);
        if said.via.is_some() {
            let has_moved = tweet.reply_to.or(tweet.quote_of) != said.via;
            self.fact(Fact::Redirected(number), Is(Fact::Redirected(number)), has_moved);
            has_moved.then(|| trace::count("redirect seen"));
        }
        if said.put.is_some() && to.is_some() {
            self.fact(
                Fact::Linked(number),
                Is(Fact::Linked(number)),
                tweet.reply_to_user.is_some(),
            );
        }
        assert!(
            tweet.reply_to_user.as_deref() == to
                || (said.put.is_some() && tweet.reply_to_user.is_none())
        );
        number
    }

    fn roll(&mut self, roll: &Roll<ByteString>, lens: Lens, fact: impl Fn(User) -> Fact) {
        let is_in = |user: &User| roll.items.iter().any(|item| item == user);
        assert_eq!(roll.items.len(), TALKERS.into_iter().filter(is_in).count(), "{roll:?}");
        for user in TALKERS {
            let rule = All(vec![reaction(fact(user)), lens.shows(user, true)]);
            self.fact(fact(user), rule, is_in(&user));
        }
    }

    fn likes(&mut self, user: User, lens: Lens, ids: &[Id]) {
        for number in 0..self.facts.tweets.len() {
            let (like, said) = (Fact::Like(user, number), self.facts.tweets[number]);
            let rule = All(vec![reaction(like), lens.shows(said.author, true)]);
            self.fact(like, rule, said.id.is_some_and(|id| ids.contains(&id)));
        }
    }

    fn page(&mut self, view: View, lens: Lens, tweets: &[Tweet]) {
        let shown =
            Vec::from_iter(tweets.iter().filter_map(|tweet| self.entry(tweet, lens.viewer)));
        let is_own = matches!(view, View::Own(_));
        assert!((is_own && !lens.no_reposts) || shown.len() == tweets.len(), "{tweets:?}");
        for number in 0..self.facts.tweets.len() {
            let (tweet, said) = (Fact::Tweet(number), self.facts.tweets[number]);
            let rule = match view {
                View::Own(user) => {
                    let repost = Fact::Repost(user, number);
                    let rule = All(vec![reaction(repost), self.facts.fits(lens, repost, false)]);
                    self.fact(repost, rule, shown.contains(&repost));
                    All(vec![Is(tweet), (said.author == user).into()])
                }
                View::Friends(reader) => {
                    self.reposts(reader, lens, number, &shown);
                    self.facts.passes(reader, tweet)
                }
                View::Mentions(user) => self.facts.mentions(user, number),
                View::Replies(to, _) => self.facts.replies_to(number, to),
                View::Thread(from, _) => self.is_above(from, number, shown.contains(&tweet)),
                _ => unreachable!("{view:?} is a roll"),
            };
            let rule = All(vec![rule, self.facts.fits(lens, tweet, !is_own)]);
            self.fact(tweet, rule, shown.contains(&tweet));
        }
    }

    /// Nothing else tells whether a deleted reply was redirected, so only a miss is held to that.
    fn is_above(&self, from: usize, number: usize, is_shown: bool) -> Rule {
        let path = iter::successors(Some(from), |&reply| self.facts.tweets[reply].parent);
        let is_ancestor = path.clone().skip(1).any(|ancestor| ancestor == number);
        let links = path.take_while(|&reply| reply != number && !is_shown);
        let is_joined = All(links.map(|reply| self.facts.leads_home(reply)).collect());
        All(vec![Is(Fact::Tweet(number)), is_ancestor.into(), is_joined])
    }

    /// A whole friend stream has a tweet in some form if any form of it passes, unless the options
    /// leave out one that does. It has no repost just above another form.
    fn reposts(&mut self, reader: User, lens: Lens, number: usize, shown: &[Fact]) {
        let is_form = |entry: &&Fact| entries(number).any(|form| form == **entry);
        let forms: Vec<Fact> = shown.iter().filter(is_form).copied().collect();
        let passes = |form| self.facts.passes(reader, form);
        let fits = |form| self.facts.fits(lens, form, true);
        let rule = if forms.is_empty() {
            let is_left_out = |form| All(vec![passes(form), Not(fits(form).into())]);
            let none_passes = Not(Any(entries(number).map(passes).collect()).into());
            let is_usual = lens.viewer == Some(reader) && !lens.no_replies && !lens.no_reposts;
            let excuses = entries(number).filter(|_| !is_usual).map(is_left_out);
            Any(excuses.chain([none_passes]).collect())
        } else {
            All(forms.iter().flat_map(|&form| [passes(form), fits(form)]).collect())
        };
        self.facts.claim(rule, self.span, true);
        if self.facts.most_entries <= WINDOW {
            let mut above = forms.iter().rev().skip(1);
            assert!(above.all(|form| *form == Fact::Tweet(number)), "a repeat shows: {shown:?}");
        }
    }
}

impl Conversations {
    pub(super) async fn read(&self, actor: &Actor, view: View, given: Lens, settles: bool) {
        let viewing = given.viewer.map(|viewer| actor.client.with_viewer(viewer));
        let (client, start) = (viewing.as_ref().unwrap_or(&actor.client), Cursor::START);
        let (lens, what) = (given.on(view), format!("{view:?} {given:?}"));
        let page = async |stream| client.page(stream, lens.page()).await;
        let sight = |span, claim: &dyn Fn(&mut Sight<'_>)| {
            claim(&mut Sight { facts: &mut self.facts.borrow_mut(), span, settles });
        };
        let tweets = async |read| {
            if let Some((span, tweets)) = actor.read::<Vec<Tweet>>(&what, read).await {
                sight(span, &|sight| sight.page(view, lens, &tweets));
            }
        };
        let users = async |read, fact: &dyn Fn(User) -> Fact| {
            if let Some((span, roll)) = actor.read(&what, read).await {
                sight(span, &|sight| sight.roll(&roll, lens, fact));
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
                    sight(span, &|sight| sight.likes(user, lens, &roll.items));
                }
            }
        }
    }
}
