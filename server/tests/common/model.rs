//! What the streams must be, worked out in the plainest way.

use std::collections::{BTreeMap, BTreeSet};

use super::{Conn, Reply};

#[derive(Debug, Default)]
pub struct Model {
    /// Author and text.
    pub tweets: BTreeMap<u64, (String, String)>,
    pub deleted: BTreeSet<u64>,
    /// Follower and followed, in the order they were made.
    pub edges: Vec<(String, String)>,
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

impl Model {
    pub fn follows(&self, user: &str, target: &str) -> bool {
        self.edges.iter().any(|(from, to)| from == user && to == target)
    }

    pub fn follow(&mut self, user: &str, target: &str) -> bool {
        let is_new = user != target && !self.follows(user, target);
        self.edges.extend(is_new.then(|| (user.to_owned(), target.to_owned())));
        is_new
    }

    pub fn unfollow(&mut self, user: &str, target: &str) -> bool {
        self.edges.extract_if(.., |(from, to)| from == user && to == target).count() > 0
    }

    pub fn delete(&mut self, id: u64) -> bool {
        self.deleted.insert(id);
        self.tweets.remove(&id).is_some()
    }

    fn stream(&self, by: impl Fn(&str) -> bool) -> Vec<u64> {
        self.tweets.iter().rev().filter(|(_, (author, _))| by(author)).map(|(&id, _)| id).collect()
    }

    pub fn user_stream(&self, user: &str) -> Vec<u64> {
        self.stream(|author| author == user)
    }

    pub fn friend_stream(&self, user: &str) -> Vec<u64> {
        self.stream(|author| author == user || self.follows(user, author))
    }

    #[track_caller]
    pub fn check_page(&self, page: &Reply, expected: &[u64], asked: &str) {
        assert_eq!(page.ids(), expected, "{asked}");
        for tweet in page.items().iter().filter(|item| matches!(item, Reply::Array(_))) {
            let (author, text) = &self.tweets[&tweet.id()];
            assert_eq!(
                (tweet.items()[1].text(), tweet.items()[3].text()),
                (&author[..], &text[..])
            );
        }
    }

    /// Checks all that the node says of a user, paging to the end.
    pub fn check_user(&self, conn: &mut Conn, user: &str) {
        for (name, stream) in
            [("USER", self.user_stream(user)), ("FRIENDS", self.friend_stream(user))]
        {
            let mut bounds = Bounds { count: 7, ..Bounds::default() };
            for _ in 0..=stream.len() / bounds.count {
                let (asked, expected) =
                    (format!("STREAM.{name} {user} {}", bounds.options()), bounds.cut(&stream));
                self.check_page(&conn.ask(&asked), &expected, &asked);
                bounds.before = expected.last().copied();
            }
        }
        let edges = || self.edges.iter().rev();
        let following: Vec<_> =
            edges().filter(|edge| edge.0 == user).map(|edge| edge.1.clone()).collect();
        let followers: Vec<_> =
            edges().filter(|edge| edge.1 == user).map(|edge| edge.0.clone()).collect();
        assert_eq!(roll(conn, &format!("USER.FOLLOWING {user}")), following);
        assert_eq!(roll(conn, &format!("USER.FOLLOWERS {user}")), followers);
        let info = conn.ask(&format!("USER.INFO {user}"));
        let counts =
            ["tweets", "following", "followers"].map(|name| info.field(name).int() as usize);
        assert_eq!(counts, [self.user_stream(user).len(), following.len(), followers.len()]);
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
