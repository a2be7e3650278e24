//! What each read must give.

use std::{collections::BTreeMap, iter};

use super::{Bounds, Model, Pairs, Tweet, has, roll};
use crate::common::{Conn, Reply};

/// How many entries below a repost can make it a repeat.
const WINDOW: usize = 40;

#[derive(Debug, Clone)]
pub enum Source {
    User(String),
    Friends(String),
    Mentions(String),
    Replies(u64),
    Bookmarks,
    /// A search for a word.
    Word(&'static str),
}

#[derive(Debug, Clone)]
pub struct Page {
    pub source: Source,
    pub bounds: Bounds,
    pub viewer: Option<String>,
    /// `IDS`, `NOREPLIES` and `NOREPOSTS`.
    pub flags: Vec<&'static str>,
}

impl Page {
    pub fn new(source: Source, bounds: Bounds) -> Self {
        Self { source, bounds, viewer: None, flags: Vec::new() }
    }

    pub fn line(&self) -> String {
        let command = match &self.source {
            Source::User(user) => format!("STREAM.USER {user}"),
            Source::Friends(user) => format!("STREAM.FRIENDS {user}"),
            Source::Mentions(user) => format!("STREAM.MENTIONS {user}"),
            Source::Replies(id) => format!("STREAM.REPLIES {id}"),
            Source::Bookmarks => "STREAM.LIST bookmarks".to_owned(),
            Source::Word(word) => format!("SEARCH {word}"),
        };
        let (bounds, flags) = (self.bounds.options(), self.flags.join(" "));
        format!("{command} {bounds} {flags}{}", seen_as(self.viewer.as_deref()))
    }

    fn viewer(&self) -> Option<&str> {
        match (&self.viewer, &self.source) {
            (Some(user), _) | (_, Source::Friends(user) | Source::Mentions(user)) => Some(user),
            _ => None,
        }
    }
}

fn seen_as(viewer: Option<&str>) -> String {
    viewer.map(|viewer| format!(" AS {viewer}")).unwrap_or_default()
}

fn id_reply(id: u64) -> Reply {
    Reply::Text(id.to_string())
}

fn tweet_reply(id: Reply, author: Reply, text: Reply, extras: BTreeMap<&str, Reply>) -> Reply {
    let extras = extras.into_iter().flat_map(|(name, value)| [name.into(), value]);
    Reply::Array(vec![id, author, text, Reply::Array(extras.collect())])
}

/// A tweet without what the model cannot know: its time, and the order of its extras.
fn comparable(item: &Reply) -> Reply {
    let Reply::Array(parts) = item else { return item.clone() };
    let [id, author, Reply::Int(_), text, extras] = &parts[..] else { panic!("{item:?}") };
    let extras = extras.items().chunks(2).map(|pair| (pair[0].text(), comparable(&pair[1])));
    tweet_reply(id.clone(), author.clone(), text.clone(), extras.collect())
}

impl Model {
    fn stream(&self, keep: impl Fn(u64, &Tweet) -> bool) -> Vec<u64> {
        self.tweets
            .iter()
            .rev()
            .filter(|(id, tweet)| keep(**id, tweet))
            .map(|(&id, _)| id)
            .collect()
    }

    pub fn user_stream(&self, user: &str) -> Vec<u64> {
        self.stream(|_, tweet| tweet.author == user)
    }

    fn shuns(&self, viewer: Option<&str>, user: &str, with_mutes: bool) -> bool {
        viewer.is_some_and(|viewer| {
            self.is_blocked(viewer, user) || (with_mutes && has(&self.mutes, viewer, user))
        })
    }

    /// Whether a tweet is there, and neither by nor a repost of someone whom the viewer shuns.
    fn shows(&self, viewer: Option<&str>, id: u64, with_mutes: bool) -> bool {
        let mut tweets = [id, self.original(id)].into_iter().filter_map(|id| self.tweets.get(&id));
        self.tweets.contains_key(&id)
            && !tweets.any(|tweet| self.shuns(viewer, &tweet.author, with_mutes))
    }

    /// The entries that pass the first three rules of the friend stream.
    fn passing(&self, reader: &str) -> Vec<u64> {
        let is_friend = |user: &str| user == reader || has(&self.follows, reader, user);
        self.stream(|id, tweet| {
            let is_of_interest = || {
                tweet.reply_to.is_none()
                    || tweet.author == reader
                    || self.answered.get(&id).is_some_and(|to| is_friend(to) || *to == tweet.author)
            };
            is_friend(&tweet.author)
                && self.shows(Some(reader), id, true)
                && is_of_interest()
                && tweet.repost_of.is_none_or(|original| self.tweets.contains_key(&original))
        })
    }

    /// Each passing entry, and for a repost how far below it the same tweet last appeared.
    pub fn repeats(&self, reader: &str) -> Vec<(u64, Option<usize>)> {
        let passing = self.passing(reader);
        let originals: Vec<u64> = passing.iter().map(|&id| self.original(id)).collect();
        let distance = |place: usize| {
            let original = self.tweets[&passing[place]].repost_of?;
            Some(1 + originals[place + 1..].iter().position(|below| *below == original)?)
        };
        (0..passing.len()).map(|place| (passing[place], distance(place))).collect()
    }

    pub fn friend_stream(&self, reader: &str) -> Vec<u64> {
        let is_fresh = |(_, distance): &(u64, Option<usize>)| distance.is_none_or(|d| d > WINDOW);
        self.repeats(reader).into_iter().filter(is_fresh).map(|(id, _)| id).collect()
    }

    /// All of a page's stream, whatever its bounds.
    fn whole(&self, page: &Page) -> Vec<u64> {
        let says = |tweet: &Tweet, word: &str| tweet.text.split(' ').any(|said| said == word);
        let mut ids = match &page.source {
            Source::User(user) => self.user_stream(user),
            Source::Friends(user) => self.friend_stream(user),
            Source::Mentions(user) => self.stream(|id, tweet| {
                let is_named =
                    [self.answered.get(&id), tweet.mention.as_ref()].contains(&Some(user));
                is_named || says(tweet, &format!("@{user}"))
            }),
            Source::Replies(id) => {
                self.stream(|_, tweet| tweet.reply_to == Some(self.original(*id)))
            }
            Source::Bookmarks => self.stream(|id, _| self.bookmarks.contains(&id)),
            Source::Word(word) => self.stream(|_, tweet| says(tweet, word)),
        };
        let with_mutes = !matches!(page.source, Source::User(_));
        ids.retain(|id| {
            let leaves_out = |flag, link: Option<u64>| link.is_some() && page.flags.contains(&flag);
            self.shows(page.viewer(), *id, with_mutes)
                && !leaves_out("NOREPLIES", self.tweets[id].reply_to)
                && !leaves_out("NOREPOSTS", self.tweets[id].repost_of)
        });
        ids
    }

    fn render(&self, id: u64, viewer: Option<&str>) -> Reply {
        let Some(tweet) = self.tweets.get(&id) else { return Reply::Null };
        let likers = self.likers(id);
        let reposters = self.reposters(id);
        let replies = self.tweets.values().filter(|reply| reply.reply_to == Some(id)).count();
        let number = |number: usize| (number > 0).then_some(Reply::Int(number as i64));
        let among = |users: &[&str]| number(viewer.is_some_and(|v| users.contains(&v)).into());
        let extras = [
            ("meta", tweet.meta.as_deref().map(Reply::from)),
            ("reply_to", tweet.reply_to.map(id_reply)),
            ("reply_to_user", self.answered.get(&id).cloned().map(Reply::Text)),
            ("quote_of", tweet.quote_of.map(id_reply)),
            ("repost_of", tweet.repost_of.map(|original| self.render(original, viewer))),
            ("likes", number(likers.len())),
            ("reposts", number(reposters.len())),
            ("replies", number(replies)),
            ("liked", among(&likers)),
            ("reposted", among(&reposters)),
        ];
        let extras = extras.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        tweet_reply(id_reply(id), tweet.author[..].into(), tweet.text[..].into(), extras)
    }

    fn likers(&self, id: u64) -> Vec<&str> {
        self.likes.iter().rev().filter(|like| like.1 == id).map(|like| &like.0[..]).collect()
    }

    #[track_caller]
    pub fn check_tweets(&self, reply: &Reply, ids: &[u64], viewer: Option<&str>, asked: &str) {
        assert_eq!(reply.ids(), ids, "{asked}");
        for (tweet, &id) in reply.items().iter().zip(ids) {
            assert_eq!(comparable(tweet), self.render(id, viewer), "{asked}");
        }
    }

    #[track_caller]
    pub fn check_page(&self, page: &Page, reply: &Reply) {
        let (ids, asked) = (page.bounds.cut(&self.whole(page)), page.line());
        if page.flags.contains(&"IDS") {
            assert_eq!(*reply, Reply::Array(ids.into_iter().map(id_reply).collect()), "{asked}");
        } else {
            self.check_tweets(reply, &ids, page.viewer(), &asked);
        }
    }

    /// Checks all that the node says of a tweet.
    pub fn check_tweet(&self, conn: &mut Conn, id: u64, viewer: Option<&str>) {
        let (original, option) = (self.original(id), seen_as(viewer));
        let seen = |id| match self.shows(viewer, id, false) {
            true => self.render(id, viewer),
            false => Reply::Null,
        };
        let asked = format!("TWEET.GET {id}{option}");
        assert_eq!(comparable(&conn.ask(&asked)), seen(id), "{asked}");
        let asked = format!("TWEET.MGET {original} {id}{option}");
        let both = Vec::from_iter(conn.ask(&asked).items().iter().map(comparable));
        assert_eq!(both, [seen(original), seen(id)], "{asked}");

        if !self.tweets.contains_key(&original) {
            return;
        }
        let (asked, mut reposters) = (format!("TWEET.REPOSTERS {id}"), self.reposters(original));
        if self.jumbled.contains(&original) {
            let order = roll(conn, &asked);
            reposters.sort_by_key(|user| order.iter().position(|other| other == user));
        }
        self.check_roll(conn, &format!("TWEET.LIKERS {id}"), viewer, self.likers(original));
        self.check_roll(conn, &asked, viewer, reposters);
        let parent = |id: &u64| self.parents.get(id).copied();
        let ancestors = iter::successors(parent(&original), parent);
        let mut thread: Vec<u64> = ancestors.filter(|&id| self.shows(viewer, id, true)).collect();
        thread.reverse();
        let asked = format!("TWEET.THREAD {id}{option}");
        self.check_tweets(&conn.ask(&asked), &thread, viewer, &asked);
    }

    #[track_caller]
    fn check_roll(
        &self,
        conn: &mut Conn,
        command: &str,
        viewer: Option<&str>,
        mut users: Vec<&str>,
    ) {
        users.retain(|user| !self.shuns(viewer, user, true));
        let asked = format!("{command}{}", seen_as(viewer));
        assert_eq!(roll(conn, &asked), users, "{asked}");
    }

    /// Checks a user's rolls and counts.
    pub fn check_profile(&self, conn: &mut Conn, user: &str, viewer: Option<&str>) {
        fn targets<'a>(pairs: &'a Pairs, user: &str) -> Vec<&'a str> {
            pairs.iter().rev().filter(|pair| pair.0 == user).map(|pair| &pair.1[..]).collect()
        }
        let inverse = self.follows.iter().map(|(from, to)| (to.clone(), from.clone())).collect();
        let (following, followers) = (targets(&self.follows, user), targets(&inverse, user));
        let info = conn.ask(&format!("USER.INFO {user}"));
        let counts =
            ["tweets", "following", "followers"].map(|name| info.field(name).int() as usize);
        assert_eq!(counts, [self.user_stream(user).len(), following.len(), followers.len()]);
        self.check_roll(conn, &format!("USER.FOLLOWING {user}"), viewer, following);
        self.check_roll(conn, &format!("USER.FOLLOWERS {user}"), viewer, followers);
        self.check_roll(conn, &format!("USER.MUTED {user}"), None, targets(&self.mutes, user));
        self.check_roll(conn, &format!("USER.BLOCKED {user}"), None, targets(&self.blocks, user));

        let shown = |like: &&(String, u64)| like.0 == user && self.shows(viewer, like.1, true);
        let liked = Vec::from_iter(self.likes.iter().rev().filter(shown).map(|l| l.1.to_string()));
        let asked = format!("USER.LIKES {user}{}", seen_as(viewer));
        assert_eq!(roll(conn, &asked), liked, "{asked}");
    }

    /// Checks all that the node says of a user, paging to the end.
    pub fn check_user(&self, conn: &mut Conn, user: &str) {
        for source in [Source::User, Source::Friends, Source::Mentions] {
            let mut page =
                Page::new(source(user.to_owned()), Bounds { count: 7, ..Bounds::default() });
            let stream = self.whole(&page);
            for _ in 0..=stream.len() / page.bounds.count {
                let (asked, ids) = (page.line(), page.bounds.cut(&stream));
                self.check_tweets(&conn.ask(&asked), &ids, page.viewer(), &asked);
                page.bounds.before = ids.last().copied();
            }
        }
        self.check_profile(conn, user, None);
    }
}
