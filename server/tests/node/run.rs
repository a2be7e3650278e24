//! Seeded runs of the tweet, user and stream commands, compared with the model at each step.

use std::{collections::BTreeMap, iter};

use rand::prelude::*;

use crate::common::{
    Conn,
    model::{Bounds, Model, Page, Source, Tweet, Write},
};

/// Lists overflow, are evicted and miss events all the time.
pub const CRAMPED: [&str; 5] = ["--stream-cap", "6", "--warm-readers", "5", "--tiny-thresholds"];
/// A busy test machine must not bring on an election, as these runs expect no error.
pub const CALM: [&str; 2] = ["--heartbeat-ms", "150"];
/// History is put under IDs below this.
const OLD_IDS: u64 = 600;

/// What a run is made of.
#[derive(Debug, Clone, Copy)]
pub struct Mix {
    pub users: usize,
    /// How often each is drawn: a post, a repost, a put, a delete, a like, a follow, a mute or
    /// block, and an erasure.
    pub weights: [u32; 8],
    /// The share of tweets that reply, and of those that quote or mention.
    pub links: f64,
}

impl Mix {
    pub const PLAIN: Self = Self { users: 12, weights: [6, 0, 5, 4, 0, 5, 0, 0], links: 0.0 };
    pub const TALK: Self = Self { users: 8, weights: [40, 30, 40, 15, 30, 30, 15, 1], links: 0.3 };
    /// Long streams that are full of reposts, read by lists that are seldom discarded.
    pub const ECHOES: Self = Self { users: 6, weights: [30, 50, 20, 20, 2, 1, 1, 0], links: 0.2 };
}

pub struct Run {
    rng: StdRng,
    mix: Mix,
    pub model: Model,
    /// For each reader who polls: their cursor, and how many posts came before it.
    polls: BTreeMap<String, (String, usize)>,
    /// How many tweets the polls have given.
    pub polled: usize,
}

impl Run {
    pub fn new(seed: u64) -> Self {
        Self::of(Mix::PLAIN, seed)
    }

    pub fn of(mix: Mix, seed: u64) -> Self {
        let rng = StdRng::seed_from_u64(seed);
        Self { rng, mix, model: Model::default(), polls: BTreeMap::new(), polled: 0 }
    }

    pub fn users(&self) -> Vec<String> {
        (0..self.mix.users).map(|nth| format!("u{nth}")).collect()
    }

    fn user(&mut self) -> String {
        format!("u{}", self.rng.random_range(0..self.mix.users))
    }

    fn maybe<T>(&mut self, chance: f64, draw: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.rng.random_bool(chance).then(|| draw(self))
    }

    /// Often the ID of a tweet, and most often of a recent one.
    fn id(&mut self) -> u64 {
        let reach = *[10, 70, 70, usize::MAX].choose(&mut self.rng).unwrap();
        match self.model.tweets.keys().rev().take(reach).choose(&mut self.rng) {
            Some(&id) if self.rng.random_bool(0.8) => id,
            _ => self.rng.random_range(0..OLD_IDS),
        }
    }

    fn bound(&mut self) -> u64 {
        self.id().saturating_sub(self.rng.random_range(0..2))
    }

    /// Each step writes through one connection and reads at once through others.
    pub fn steps(&mut self, conns: &mut [Conn], steps: usize) {
        for _ in 0..steps {
            let (writes, page) = (self.pipeline(), self.page());
            let conn = conns.choose_mut(&mut self.rng).unwrap();
            self.model.write_before(conn, &writes, &(page.line() + "\n"));
            self.model.check_page(&page, &conn.read());
            for _ in 0..2 {
                self.read(conns);
            }
        }
    }

    /// Writes with the same first argument, which must apply in order.
    fn pipeline(&mut self) -> Vec<Write> {
        // A burst overruns the feed.
        let len = [(1, 40), (3, 9), (30, 1)].choose_weighted(&mut self.rng, |len| len.1).unwrap().0;
        let (user, id) = (self.user(), self.id());
        let first = self.write(&user, id);
        let is_on_tweet = |write: &Write| {
            matches!(write, Write::Put(..) | Write::Delete(_) | Write::Like(..) | Write::Unlike(..))
        };
        let (on_tweet, len) = if is_on_tweet(&first) { (true, len.min(4)) } else { (false, len) };
        let rest = iter::repeat_with(|| self.write(&user, id));
        iter::once(first)
            .chain(rest.filter(|write| is_on_tweet(write) == on_tweet))
            .take(len)
            .collect()
    }

    /// A write whose first argument is `user` or `id`.
    fn write(&mut self, user: &str, id: u64) -> Write {
        let (user, other, link) = (user.to_owned(), self.user(), self.id());
        let (weights, undo) = (self.mix.weights, self.rng.random_bool(0.3));
        match *[0, 1, 2, 3, 4, 5, 6, 7].choose_weighted(&mut self.rng, |&nth| weights[nth]).unwrap()
        {
            0 => Write::Post(self.tweet(&user, Self::id)),
            1 if undo => Write::Unrepost(user, link),
            1 => Write::Repost(user, link),
            2 => Write::Put(id, self.history(id)),
            3 => Write::Delete(id),
            4 if undo => Write::Unlike(id, other),
            4 => Write::Like(id, other),
            5 => {
                Write::Tie(if undo { "UNFOLLOW" } else { "FOLLOW" }, user, vec![other, self.user()])
            }
            6 => match *["MUTE", "UNMUTE", "BLOCK", "UNBLOCK"].choose(&mut self.rng).unwrap() {
                verb @ ("MUTE" | "BLOCK") => Write::Tie(verb, user, vec![other.clone(), other]),
                verb => Write::Tie(verb, user, self.users()),
            },
            _ => Write::Erase(user),
        }
    }

    fn tweet(&mut self, author: &str, link: impl Fn(&mut Self) -> u64) -> Tweet {
        let chance = self.mix.links;
        let named = self.maybe(chance / 2.0, |run| format!(" @{}", run.user()));
        let word = ["red", "green", "blue"].choose(&mut self.rng).unwrap();
        Tweet {
            meta: self.maybe(0.1, Self::user),
            reply_to: self.maybe(chance, &link),
            quote_of: self.maybe(chance / 2.0, &link),
            mention: self.maybe(chance / 2.0, Self::user),
            ..Tweet::new(author, &format!("{word}{}", named.unwrap_or_default()))
        }
    }

    /// A tweet to put. Old IDs that divide by three are reposts, and links lead to older IDs,
    /// which may arrive before them, after them or never.
    fn history(&mut self, id: u64) -> Tweet {
        let older = |run: &mut Self| id.saturating_sub(run.rng.random_range(1..150));
        match self.model.tweets.get(&id) {
            Some(same) if id < OLD_IDS && self.rng.random() => {
                return if self.rng.random() { same } else { &self.model.given[&id] }.clone();
            }
            _ if !(3..OLD_IDS).contains(&id) => return Tweet::new(&self.user(), "put"),
            _ => {}
        }
        let (author, original) = (self.user(), older(self));
        match self.mix.weights[1] > 0 && id.is_multiple_of(3) {
            true => Tweet::repost(&author, original),
            false => self.tweet(&author, older),
        }
    }

    /// Puts a history in a random order.
    pub fn load_history(&mut self, conn: &mut Conn) {
        let mut ids: Vec<u64> = (0..OLD_IDS).collect();
        ids.shuffle(&mut self.rng);
        for id in ids.into_iter().skip(OLD_IDS as usize / 3) {
            let put = Write::Put(id, self.history(id));
            self.model.write(conn, &[put]);
        }
    }

    fn page(&mut self) -> Page {
        let source = match self.rng.random_range(0..16) {
            0 | 1 => Source::User(self.user()),
            2 => Source::Mentions(self.user()),
            3 => Source::Replies(self.id()),
            4 => Source::Bookmarks,
            5 => Source::Word("red"),
            _ => Source::Friends(self.user()),
        };
        let bounds = Bounds {
            count: *[1, 2, 3, 5, 20, 20, 90].choose(&mut self.rng).unwrap(),
            before: self.maybe(0.3, Self::bound),
            since: self.maybe(0.3, Self::bound),
            oldest: self.rng.random(),
        };
        let viewer = self.maybe(0.2, Self::user);
        let mut flags = vec!["IDS", "NOREPLIES", "NOREPOSTS"];
        flags.retain(|_| self.rng.random_bool(0.2));
        Page { source, bounds, viewer, flags }
    }

    fn read(&mut self, conns: &mut [Conn]) {
        let (user, id, viewer) = (self.user(), self.id(), self.maybe(0.5, Self::user));
        let conn = conns.choose_mut(&mut self.rng).unwrap();
        match self.rng.random_range(0..20) {
            0 => self.model.check_profile(conn, &user, viewer.as_deref()),
            1 => self.model.write(conn, &[Write::Bookmark(id)]),
            2 | 3 => self.model.check_tweet(conn, id, viewer.as_deref()),
            4..7 => self.poll(conns, user),
            _ => {
                let page = self.page();
                self.model.check_page(&page, &conn.ask(&page.line()));
            }
        }
    }

    /// Follows a reader's cursor from node to node until nothing more comes.
    fn poll(&mut self, conns: &mut [Conn], reader: String) {
        let now = self.model.posted.len();
        let (mut cursor, seen) = self.polls.remove(&reader).unwrap_or_else(|| {
            let reply = conns[0].ask(&format!("STREAM.POLL {reader}"));
            assert_eq!(reply.items()[1].items(), []);
            (reply.items()[0].text().to_owned(), now)
        });
        let mut owed = self.model.friend_stream(&reader);
        owed.retain(|id| self.model.posted[seen..].contains(id));
        loop {
            let count = *[1, 3, 20].choose(&mut self.rng).unwrap();
            let asked = format!("STREAM.POLL {reader} CURSOR {cursor} COUNT {count}");
            let reply = conns.choose_mut(&mut self.rng).unwrap().ask(&asked);
            let [next, tweets] = reply.items() else { panic!("{asked} gave {reply:?}") };
            let (given, due) = (tweets.ids(), count.min(owed.len()));
            let ids: Vec<u64> = owed.extract_if(.., |id| given.contains(id)).collect();
            self.model.check_tweets(tweets, &ids, Some(&reader), &asked);
            assert_eq!(ids.len(), due, "{asked} still owes {owed:?}");
            (cursor, self.polled) = (next.text().to_owned(), self.polled + due);
            if due < count {
                break;
            }
        }
        self.polls.insert(reader, (cursor, now));
    }

    pub fn check_everyone(&self, conn: &mut Conn) {
        self.users().iter().for_each(|user| self.model.check_user(conn, user));
    }
}
