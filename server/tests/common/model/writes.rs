//! What each write does to the facts, and what it must answer.

use super::{Model, Pairs, Tweet};
use crate::common::{Conn, Reply};

#[derive(Debug, Clone)]
pub enum Write {
    Post(Tweet),
    Put(u64, Tweet),
    Delete(u64),
    Repost(String, u64),
    Unrepost(String, u64),
    Like(u64, String),
    Unlike(u64, String),
    /// `FOLLOW`, `MUTE`, `BLOCK` or the undoing of one, by a user of some targets.
    Tie(&'static str, String, Vec<String>),
    Erase(String),
    /// Adds to the list `bookmarks`.
    Bookmark(u64),
}

/// A reply, or the code of an error.
type Outcome = Result<Reply, &'static str>;

impl Write {
    fn line(&self) -> String {
        match self {
            Self::Post(tweet) => format!("TWEET.POST {}", content(tweet)),
            Self::Put(id, tweet) => format!("TWEET.PUT {id} {}", content(tweet)),
            Self::Delete(id) => format!("TWEET.DEL {id}"),
            Self::Repost(user, id) => format!("TWEET.REPOST {user} {id}"),
            Self::Unrepost(user, id) => format!("TWEET.UNREPOST {user} {id}"),
            Self::Like(id, user) => format!("TWEET.LIKE {id} {user}"),
            Self::Unlike(id, user) => format!("TWEET.UNLIKE {id} {user}"),
            Self::Tie(verb, user, targets) => format!("USER.{verb} {user} {}", targets.join(" ")),
            Self::Erase(user) => format!("USER.ERASE {user}"),
            Self::Bookmark(id) => format!("LIST.ADD bookmarks {id}"),
        }
    }
}

fn content(tweet: &Tweet) -> String {
    let links =
        [("REPLY", tweet.reply_to), ("QUOTE", tweet.quote_of), ("REPOSTOF", tweet.repost_of)]
            .map(|(name, id)| (name, id.map(|id| id.to_string())));
    let options = [("META", tweet.meta.clone()), ("MENTION", tweet.mention.clone())];
    let set = |(name, value): (&str, Option<String>)| Some(format!(" {name} {}", value?));
    let options: String = options.into_iter().chain(links).filter_map(set).collect();
    format!("{} \"{}\"{options}", tweet.author, tweet.text)
}

fn count(changed: bool) -> Outcome {
    Ok(Reply::Int(changed.into()))
}

fn add<T: PartialEq>(pairs: &mut Pairs<T>, pair: (String, T)) -> bool {
    let is_new = !pairs.contains(&pair);
    pairs.extend(is_new.then_some(pair));
    is_new
}

fn remove<T: PartialEq>(pairs: &mut Pairs<T>, pair: (String, T)) -> bool {
    pairs.extract_if(.., |held| *held == pair).count() > 0
}

impl Model {
    /// Sends writes as one pipeline, and checks that they took effect in order.
    pub fn write(&mut self, conn: &mut Conn, writes: &[Write]) {
        self.write_before(conn, writes, "");
    }

    /// Ends the pipeline with `lines`, whose replies are left to be read.
    pub fn write_before(&mut self, conn: &mut Conn, writes: &[Write], lines: &str) {
        conn.send(writes.iter().map(|write| write.line() + "\n").collect::<String>() + lines);
        for write in writes {
            let reply = conn.read();
            let asked = || format!("{} gave {reply:?}, among {writes:?}", write.line());
            match self.apply(write.clone(), &reply) {
                Ok(expected) => assert_eq!(reply, expected, "{}", asked()),
                Err(code) => assert_eq!(reply.code(), code, "{}", asked()),
            }
        }
    }

    /// Only a new ID is taken from `reply`.
    fn apply(&mut self, write: Write, reply: &Reply) -> Outcome {
        match write {
            Write::Post(mut tweet) => {
                let (reply_to, quote_of) = (tweet.reply_to, tweet.quote_of);
                tweet.quote_of = quote_of.map(|id| self.existing(id)).transpose()?;
                tweet.reply_to =
                    reply_to.map(|id| self.within_reach(id, &tweet.author)).transpose()?;
                self.post(tweet, reply)
            }
            Write::Put(id, tweet) => match self.tweets.get(&id) {
                Some(old) if self.given[&id] != tweet && *old != self.redirected(tweet.clone()) => {
                    Err("CONFLICT")
                }
                None if !self.deleted.contains(&id) => {
                    self.store(id, tweet);
                    count(true)
                }
                _ => count(false),
            },
            Write::Delete(id) => count(self.delete(id)),
            Write::Repost(user, id) => {
                let original = self.within_reach(id, &user)?;
                match self.repost_by(&user, original) {
                    Some(first) => Ok(Reply::Text(first.to_string())),
                    None => self.post(Tweet::repost(&user, original), reply),
                }
            }
            Write::Unrepost(user, id) => {
                let own = self.reposts_of(self.original(id)).filter(|(_, author)| *author == user);
                let own: Vec<u64> = own.map(|(id, _)| id).collect();
                count(own.into_iter().filter(|&id| self.delete(id)).count() > 0)
            }
            Write::Like(id, user) => {
                let original = self.within_reach(id, &user)?;
                count(add(&mut self.likes, (user, original)))
            }
            Write::Unlike(id, user) => {
                let original = self.original(id);
                count(remove(&mut self.likes, (user, original)))
            }
            Write::Tie(verb, user, targets) => {
                if verb == "FOLLOW" && targets.iter().any(|target| self.is_blocked(&user, target)) {
                    return Err("DENIED");
                }
                let changed = |target: &String| *target != user && self.tie(verb, &user, target);
                Ok(Reply::Int(targets.into_iter().filter(changed).count() as i64))
            }
            Write::Erase(user) => {
                self.erase(&user);
                Ok("OK".into())
            }
            Write::Bookmark(id) => {
                self.bookmarks.insert(id);
                Ok(Reply::Int(self.bookmarks.len() as i64))
            }
        }
    }

    fn existing(&self, id: u64) -> Result<u64, &'static str> {
        Some(self.original(id)).filter(|id| self.tweets.contains_key(id)).ok_or("NOTFOUND")
    }

    fn within_reach(&self, id: u64, user: &str) -> Result<u64, &'static str> {
        let id = self.existing(id)?;
        if self.is_blocked(user, &self.tweets[&id].author) { Err("DENIED") } else { Ok(id) }
    }

    fn post(&mut self, tweet: Tweet, reply: &Reply) -> Outcome {
        let Reply::Text(_) = reply else { return Ok("a new ID".into()) };
        let id = reply.id();
        assert!(!self.deleted.contains(&id) && !self.tweets.contains_key(&id), "{id} is not new");
        let by_author = |id: &&u64| self.tweets.get(id).is_some_and(|t| t.author == tweet.author);
        assert!(self.posted.iter().rfind(by_author) < Some(&id), "an author's IDs rise");
        self.posted.push(id);
        self.store(id, tweet);
        Ok(reply.clone())
    }

    fn store(&mut self, id: u64, given: Tweet) {
        let tweet = self.redirected(given.clone());
        self.given.insert(id, given.clone());
        self.parents.extend(tweet.reply_to.map(|parent| (id, parent)));
        if let Some(original) = tweet.repost_of {
            if given != tweet
                || self.reposts_of(id).count() > 0
                || self.repost_by(&tweet.author, original).is_some()
            {
                self.jumbled.insert(original);
            }
            self.reposts.push(id);
            let links =
                self.tweets.values_mut().flat_map(Tweet::links).chain(self.parents.values_mut());
            links.filter(|link| **link == id).for_each(|link| *link = original);
        }
        self.tweets.insert(id, tweet);
        for (&reply, tweet) in &self.tweets {
            let parent = tweet.reply_to.and_then(|parent| self.tweets.get(&parent));
            self.answered.extend(parent.map(|parent| (reply, parent.author.clone())));
        }
    }

    fn delete(&mut self, id: u64) -> bool {
        self.deleted.insert(id);
        self.likes.retain(|(_, liked)| *liked != id);
        self.tweets.remove(&id).is_some()
    }

    fn tie(&mut self, verb: &str, user: &str, target: &str) -> bool {
        let pair = (user.to_owned(), target.to_owned());
        match verb {
            "FOLLOW" => add(&mut self.follows, pair),
            "UNFOLLOW" => remove(&mut self.follows, pair),
            "MUTE" => add(&mut self.mutes, pair),
            "UNMUTE" => remove(&mut self.mutes, pair),
            "UNBLOCK" => remove(&mut self.blocks, pair),
            "BLOCK" => {
                self.tie("UNFOLLOW", user, target);
                self.tie("UNFOLLOW", target, user);
                add(&mut self.blocks, pair)
            }
            _ => panic!("no such tie: {verb}"),
        }
    }

    fn erase(&mut self, user: &str) {
        for id in self.user_stream(user) {
            self.delete(id);
        }
        self.follows.retain(|(from, to)| from != user && to != user);
        self.likes.retain(|(from, _)| from != user);
        self.mutes.retain(|(from, _)| from != user);
        self.blocks.retain(|(from, _)| from != user);
    }
}
