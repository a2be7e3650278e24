//! The work on Redis, laid out as a careful application would.
//!
//! A tweet is a string under its ID: the author's number, a space and the text (the time is in the
//! ID). Each user has two lists of IDs and two intsets of user numbers. A batch takes two round
//! trips: `LRANGE` then `MGET` for a page, `SMEMBERS` then the fan-out for a post.

use anyhow::{Context, Result};
use roostdb_sim::workload::user_name;

use super::on_roost::Command;
use super::{DEEP, History, LIST_CAP, Name, Op, PAGE, Seen, Stage, Stream, Tweet};
use crate::load::{Session, Store};
use crate::resp::{Connection, Reply, Requests};
use crate::stores::{Redis, RedisSession};

const USER_LIST: &[u8] = b"u";
const FRIEND_LIST: &[u8] = b"f";
const FOLLOWING: &[u8] = b"o";
const FOLLOWERS: &[u8] = b"i";
/// One post in this many trims the lists that it is pushed to.
const TRIM_EVERY: u64 = 32;

/// Loads the tweets under the IDs that roostdb gave them.
pub async fn load(redis: &Redis, history: &History<'_>) -> Result<()> {
    for stage in Stage::ALL {
        load_stage(redis, history, stage).await?;
    }
    finish_load(redis, history).await
}

pub async fn load_stage(redis: &Redis, history: &History<'_>, stage: Stage) -> Result<()> {
    let mut connection = redis.open().await?;
    if let Stage::Edges = stage {
        load_sets(&mut connection, FOLLOWING, &history.dataset.following).await?;
        return load_sets(&mut connection, FOLLOWERS, &history.dataset.followers()).await;
    }
    let set = |tweet: &Tweet, requests: &mut Requests| {
        set_tweet(requests, tweet.id.get(), tweet.author, tweet.text);
    };
    connection.bulk(history.tweets_of(stage), set).await
}

/// Writes each list whole, which packs it best and is far quicker than fan-out, then makes Redis
/// durable.
pub async fn finish_load(redis: &Redis, history: &History<'_>) -> Result<()> {
    let lists = history.dataset.users.iter().flat_map(|user| {
        [(USER_LIST, history.user_stream(user)), (FRIEND_LIST, history.friend_stream(user))]
            .map(|(kind, tweets)| (kind, user.number, tweets))
    });
    let mut session = redis.connect().await?;
    let pushed = session.connection.bulk(lists, |(kind, user, tweets), requests| {
        key(requests.begin(2 + tweets.len()).word(b"RPUSH"), kind, user);
        for tweet in tweets {
            requests.number(tweet.id.get());
        }
    });
    pushed.await?;
    session.last_id.set(history.tweets.iter().map(|tweet| tweet.id.get()).max().unwrap_or(0));
    session.connection.call(&["MEMORY", "PURGE"]).await?;
    redis.make_durable().await
}

async fn load_sets(connection: &mut Connection, kind: &[u8], sets: &[Vec<u32>]) -> Result<()> {
    let sets = (0..).zip(sets).filter(|(_, members)| !members.is_empty());
    let added = connection.bulk(sets, |(user, members), requests| {
        key(requests.begin(2 + members.len()).word(b"SADD"), kind, user);
        for &member in members {
            requests.number(member);
        }
    });
    added.await
}

impl Session<Op<'_>> for RedisSession {
    async fn perform(&mut self, batch: &[Op<'_>]) -> Result<()> {
        batch.iter().for_each(|op| begin(op, &mut self.requests));
        self.connection.send(&mut self.requests).await?;

        let mut replies_due: Vec<usize> = Vec::with_capacity(batch.len());
        for op in batch {
            let mut reply = self.connection.reply().await?;
            replies_due.push(match *op {
                Op::Page { seen, .. } => {
                    reply.array_of(PAGE)?;
                    self.requests.begin(1 + PAGE).word(b"MGET").encoded(reply.rest());
                    if let Some(seen) = seen {
                        seen.replace(ids(reply)?);
                    }
                    1
                }
                Op::Post { author, text, id } => {
                    let new_id = self.last_id.get() + 1;
                    self.last_id.set(new_id);
                    id.inspect(|id| id.set(new_id));
                    set_tweet(&mut self.requests, new_id, author, text);
                    1 + fan_out(&mut self.requests, new_id, author, reply)?
                }
                Op::Get { .. } | Op::Set { .. } => op.check(reply).map(|()| 0)?,
            });
        }
        self.connection.send(&mut self.requests).await?;

        for (op, due) in batch.iter().zip(replies_due) {
            for _ in 0..due {
                let mut reply = self.connection.reply().await?;
                let Op::Page { seen, .. } = op else { continue };
                reply.array_of(PAGE)?;
                if let Some(seen) = seen {
                    fill_in(&mut seen.borrow_mut(), reply)?;
                }
            }
        }
        Ok(())
    }
}

fn begin(op: &Op<'_>, requests: &mut Requests) {
    match *op {
        Op::Page { user, stream, .. } => {
            let (kind, first) = match stream {
                Stream::User => (USER_LIST, 0),
                Stream::Friends => (FRIEND_LIST, 0),
                Stream::Deep { .. } => (FRIEND_LIST, DEEP),
            };
            key(requests.begin(4).word(b"LRANGE"), kind, user.number);
            requests.number(first).number(first + PAGE - 1);
        }
        Op::Post { author, .. } => {
            key(requests.begin(2).word(b"SMEMBERS"), FOLLOWERS, author.number);
        }
        Op::Get { .. } | Op::Set { .. } => op.encode(requests),
    }
}

/// Returns how many commands it wrote.
fn fan_out(
    requests: &mut Requests,
    id: u64,
    author: &Name,
    mut followers: Reply<'_>,
) -> Result<usize> {
    let (mut id_digits, mut author_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
    let trims = id.is_multiple_of(TRIM_EVERY);
    let id = id_digits.format(id).as_bytes();
    let author = author_digits.format(author.number).as_bytes();
    requests.begin(3).word(b"LPUSH").joined(&[USER_LIST, author]).word(id);
    let readers = 1 + followers.array()?;
    for position in 0..readers {
        let list = [FRIEND_LIST, if position == 0 { author } else { followers.bytes()? }];
        requests.begin(3).word(b"LPUSH").joined(&list).word(id);
        if trims {
            requests.begin(4).word(b"LTRIM").joined(&list).number(0).number(LIST_CAP - 1);
        }
    }
    Ok(1 + readers * (1 + usize::from(trims)))
}

fn set_tweet(requests: &mut Requests, id: u64, author: &Name, text: &str) {
    let mut digits = itoa::Buffer::new();
    let value = [digits.format(author.number).as_bytes(), b" ", text.as_bytes()];
    requests.begin(3).word(b"SET").number(id).joined(&value);
}

fn key(requests: &mut Requests, kind: &[u8], user: u32) {
    requests.joined(&[kind, itoa::Buffer::new().format(user).as_bytes()]);
}

fn ids(mut reply: Reply<'_>) -> Result<Vec<Seen>> {
    let next = |_| Ok(Seen { id: reply.number()?, author: String::new(), text: String::new() });
    (0..PAGE).map(next).collect()
}

fn fill_in(page: &mut [Seen], mut bodies: Reply<'_>) -> Result<()> {
    for tweet in page {
        let (author, text) = bodies.text()?.split_once(' ').context("a tweet has no author")?;
        (tweet.author, tweet.text) = (user_name(author.parse()?), text.to_owned());
    }
    Ok(())
}
