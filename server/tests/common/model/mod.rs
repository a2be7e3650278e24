//! What every reply must be, worked out from the facts in the plainest way.

mod reads;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

pub use reads::{Page, Source};
pub use writes::Write;

use super::Conn;

/// Pairs in the order they were made.
pub type Pairs<T = String> = Vec<(String, T)>;

#[derive(Debug, Default)]
pub struct Model {
    pub tweets: BTreeMap<u64, Tweet>,
    pub deleted: BTreeSet<u64>,
    /// The IDs that `POST` and `REPOST` gave, in order.
    pub posted: Vec<u64>,
    /// Every tweet that was ever stored, with its links as they were given.
    pub given: BTreeMap<u64, Tweet>,
    /// The parent of every reply that was ever stored.
    parents: BTreeMap<u64, u64>,
    /// For a reply, the author of its parent, once the two have existed together.
    answered: BTreeMap<u64, String>,
    follows: Pairs,
    mutes: Pairs,
    blocks: Pairs,
    likes: Pairs<u64>,
    /// Every repost that was ever stored, in order.
    reposts: Vec<u64>,
    /// Tweets whose reposters are in no set order, as reposts were redirected to them.
    jumbled: BTreeSet<u64>,
    bookmarks: BTreeSet<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tweet {
    pub author: String,
    pub text: String,
    pub meta: Option<String>,
    pub reply_to: Option<u64>,
    pub quote_of: Option<u64>,
    pub repost_of: Option<u64>,
    pub mention: Option<String>,
}

impl Tweet {
    pub fn new(author: &str, text: &str) -> Self {
        Self { author: author.to_owned(), text: text.to_owned(), ..Self::default() }
    }

    fn links(&mut self) -> impl Iterator<Item = &mut u64> {
        [&mut self.reply_to, &mut self.quote_of, &mut self.repost_of].into_iter().flatten()
    }

    pub fn repost(author: &str, original: u64) -> Self {
        Self { repost_of: Some(original), ..Self::new(author, "") }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Bounds {
    pub count: usize,
    pub before: Option<u64>,
    pub since: Option<u64>,
    /// `since` is sent as `AFTER`.
    pub oldest: bool,
}

impl Bounds {
    pub fn options(&self) -> String {
        let lower = if self.oldest { "AFTER" } else { "SINCE" };
        let before = self.before.map(|id| format!(" BEFORE {id}")).unwrap_or_default();
        let since = self.since.map(|id| format!(" {lower} {id}")).unwrap_or_default();
        format!("COUNT {}{before}{since}", self.count)
    }

    /// `stream` is highest first.
    pub fn cut(&self, stream: &[u64]) -> Vec<u64> {
        let within =
            |id: &u64| self.before.is_none_or(|b| *id < b) && self.since.is_none_or(|s| *id > s);
        let ids: Vec<u64> = stream.iter().copied().filter(within).collect();
        let skipped = if self.oldest && self.since.is_some() {
            ids.len().saturating_sub(self.count)
        } else {
            0
        };
        ids.into_iter().skip(skipped).take(self.count).collect()
    }
}

fn has(pairs: &Pairs, user: &str, target: &str) -> bool {
    pairs.iter().any(|(from, to)| from == user && to == target)
}

impl Model {
    fn is_blocked(&self, one: &str, other: &str) -> bool {
        has(&self.blocks, one, other) || has(&self.blocks, other, one)
    }

    /// The tweet that acting on `id` acts on.
    fn original(&self, id: u64) -> u64 {
        self.tweets.get(&id).and_then(|tweet| tweet.repost_of).unwrap_or(id)
    }

    fn redirected(&self, mut tweet: Tweet) -> Tweet {
        tweet.links().for_each(|link| *link = self.original(*link));
        tweet
    }

    /// The standing reposts of a tweet and their authors, the latest stored first.
    fn reposts_of(&self, original: u64) -> impl Iterator<Item = (u64, &str)> {
        let standing = self.reposts.iter().rev().filter_map(|id| self.tweets.get_key_value(id));
        standing
            .filter(move |(_, repost)| repost.repost_of == Some(original))
            .map(|(&id, repost)| (id, &repost.author[..]))
    }

    pub fn repost_by(&self, user: &str, original: u64) -> Option<u64> {
        self.reposts_of(original).filter(|(_, author)| *author == user).map(|(id, _)| id).min()
    }

    fn reposters(&self, original: u64) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        self.reposts_of(original).map(|(_, user)| user).filter(|&user| seen.insert(user)).collect()
    }
}

/// Walks a roll to its end.
pub fn roll(conn: &mut Conn, command: &str) -> Vec<String> {
    let (mut items, mut cursor) = (Vec::new(), "0".to_owned());
    loop {
        let reply = conn.ask(&format!("{command} CURSOR {cursor} COUNT 3"));
        items.extend(reply.items()[1].items().iter().map(|item| item.text().to_owned()));
        cursor = reply.items()[0].text().to_owned();
        if cursor == "0" {
            return items;
        }
    }
}
