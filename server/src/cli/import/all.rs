//! `import all`: loads an export with ordinary commands, in an order that makes each of them legal.
//!
//! Likes come after their tweets and before the blocks that would deny them. A reply learns whom it
//! answers from its parent, so a deleted parent is there for a while as an empty tweet, and a reply
//! that never knew comes after the deletes. Last come the orders of the rolls that many shards add
//! to.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::{Context, ensure};
use compact_str::CompactString;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use indicatif::{HumanCount, ProgressBar, ProgressFinish};
use roostdb_client::{Client, Code, Draft, Error, Id, IdKind};
use roostdb_protocol::{command::Tie, limits::MAX_VALUE_BYTES};
use serde::de::DeserializeOwned;

use super::{
    rolls::{self, Batcher, Command, Cut},
    send::{self, Clients},
};
use crate::{
    cli::export::lines::*,
    env::{Clock, SystemClock},
};

/// Of JSON. Some ten thousand tweets.
const BATCH_BYTES: usize = 4 << 20;
/// The largest string with every byte escaped, and its key.
const MAX_LINE_BYTES: usize = 7 * MAX_VALUE_BYTES;
/// Each like is a call of its own, and those of one tweet go together.
const LIKES_TOGETHER: usize = 1024;

const LINES_A_REPORT: u64 = 1 << 14;

struct Export<'a> {
    dir: PathBuf,
    contents: Contents,
    clients: &'a Clients,
    progress: ProgressBar,
}

pub async fn import(clients: &Clients, dir: PathBuf) -> anyhow::Result<String> {
    let path = dir.join(CONTENTS);
    let read = || anyhow::Ok(serde_json::from_slice::<Contents>(&fs::read(&path)?)?);
    let contents = read().with_context(|| {
        format!("cannot read {}: this is no export, or one that was never finished", path.display())
    })?;
    let format = contents.format;
    ensure!(
        format == FORMAT,
        "{} has format {format}, from a later roostdb: upgrade this one",
        path.display()
    );
    let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let export = Export { dir, contents, clients, progress };

    let (tweets, deleted) = export.tweets().await?;
    let mut added = vec![(TWEETS, tweets), (DELETED, deleted), (LIKES, export.likes().await?)];
    for tie in [Tie::Follow, Tie::Mute, Tie::Block] {
        added.push((file_of(tie), export.ties(tie).await?));
    }
    let set = async |client: &Client, line: &Value| {
        client.set(&line.key.0, &line.value.0).await.map(|()| true)
    };
    added.push((STRINGS, export.each(STRINGS, set).await?));
    added.push((LISTS, export.each(LISTS, add_list).await?));
    export.orders().await?;
    let report = |(name, added): (&str, u64)| {
        let others = export.lines(name) - added;
        format!("{name}: {}", super::summary(added, "line", &[(others, "changed nothing")]))
    };
    Ok(added.into_iter().map(report).collect::<Vec<_>>().join("\n"))
}

impl Export<'_> {
    /// Gives the number of new tweets, and of deleted IDs.
    async fn tweets(&self) -> anyhow::Result<(u64, u64)> {
        let put_if = |late: bool| {
            async move |client: &Client, tweet: &Tweet| {
                let is_orphan = tweet.reply_to.is_some() && tweet.reply_to_user.is_none();
                Ok(late == is_orphan && put(client, tweet).await?)
            }
        };
        self.each(DELETED, stand_in).await?;
        let early = self.each(TWEETS, put_if(false)).await?;
        let delete = async |client: &Client, line: &Deleted| {
            client.delete_tweet(line.id.0).await.map(|_| true)
        };
        let deleted = self.each(DELETED, delete).await?;
        Ok((early + self.each(TWEETS, put_if(true)).await?, deleted))
    }

    async fn likes(&self) -> anyhow::Result<u64> {
        let edge = |like: Like| (like.id.into(), [like.user]);
        self.rolls(LIKES, Cut::TO_ADD, edge, async |client, Command { owner, members }| {
            let id = Id::parse(owner.as_bytes())?;
            let like = async |user: &CompactString| match client.like(id, user).await {
                // It is there, if an earlier run got as far as the blocks.
                Err(error) if error.code() == Some(Code::Denied) => Ok(0),
                outcome => outcome.map(u64::from),
            };
            let mut added = 0;
            for users in members.chunks(LIKES_TOGETHER) {
                // One client sends its calls down one pipeline, which keeps their order.
                added += try_join_all(users.iter().map(like)).await?.into_iter().sum::<u64>();
            }
            Ok(added)
        })
        .await
    }

    async fn ties(&self, tie: Tie) -> anyhow::Result<u64> {
        let edge = |edge: Edge| (edge.user, [edge.target]);
        let add = async |client: &Client, Command { owner, members }: &Command| match tie {
            Tie::Follow => client.follow(owner, members).await,
            Tie::Mute => client.mute(owner, members).await,
            Tie::Block => client.block(owner, members).await,
        };
        self.rolls(file_of(tie), Cut::TO_ADD, edge, add).await
    }

    async fn orders(&self) -> anyhow::Result<()> {
        let (cut, order) = (Cut::TO_ORDER, |order: Order| (order.of, order.members));
        let likes = async |client: &Client, Command { owner, members }: &Command| {
            let ids = members.iter().map(|id| Id::parse(id.as_bytes()));
            client.order_likes(owner, &ids.collect::<Result<Vec<_>, _>>()?).await.map(u64::from)
        };
        let reposters = async |client: &Client, Command { owner, members }: &Command| {
            client.order_reposters(Id::parse(owner.as_bytes())?, members).await.map(u64::from)
        };
        self.rolls(FOLLOWER_ORDER, cut, order, rolls::order_followers).await?;
        self.rolls(LIKE_ORDER, cut, order, likes).await?;
        self.rolls(REPOSTER_ORDER, cut, order, reposters).await.map(drop)
    }

    /// `members_of` gives a line's owner, and what it has of the owner's roll.
    async fn rolls<T: DeserializeOwned, M: AsRef<[CompactString]>>(
        &self,
        name: &str,
        cut: Cut,
        members_of: impl Fn(T) -> (CompactString, M) + Send + 'static,
        write: impl AsyncFn(&Client, &Command) -> Result<u64, Error>,
    ) -> anyhow::Result<u64> {
        let file = self.file(name);
        let batches = send::read_ahead(move |batches| {
            let mut batcher = Batcher::new(batches, cut);
            file.read(|_, _, line| {
                let (owner, members) = members_of(line);
                members.as_ref().iter().try_for_each(|member| batcher.push(&owner, member))
            })?;
            batcher.flush()
        });
        rolls::send(self.clients, &self.path(name), batches, write).await
    }

    /// Sends the lines in no set order. Gives how many of them `write` counted.
    async fn each<T: DeserializeOwned + Send + 'static>(
        &self,
        name: &str,
        write: impl AsyncFn(&Client, &T) -> Result<bool, Error>,
    ) -> anyhow::Result<u64> {
        let (file, counted, write) = (self.file(name), &AtomicU64::new(0), &write);
        let mut batches = send::read_ahead(move |batches| {
            let (mut batch, mut batch_bytes) = (Vec::<(u64, T)>::new(), 0);
            file.read(|line, bytes, item| {
                batch.push((line, item));
                batch_bytes += bytes;
                if batch_bytes >= BATCH_BYTES {
                    batch_bytes = 0;
                    batches.send(std::mem::take(&mut batch))?;
                }
                Ok(())
            })?;
            batches.send(batch)
        });
        while let Some(batch) = batches.try_next().await? {
            send::concurrently(stream::iter(&batch).map(Ok), |(line, item)| async move {
                let counts = send::settle(|| write(self.clients.next(), item)).await;
                let counts = counts.with_context(|| format!("{}: line {line}", self.path(name)))?;
                counted.fetch_add(counts.into(), Relaxed);
                Ok(())
            })
            .await?;
        }
        Ok(counted.load(Relaxed))
    }

    fn file(&self, name: &str) -> Lines {
        Lines { path: self.path(name), expected: self.lines(name), progress: self.progress.clone() }
    }

    fn path(&self, name: &str) -> String {
        self.dir.join(name).display().to_string()
    }

    fn lines(&self, name: &str) -> u64 {
        self.contents.lines.get(name).copied().unwrap_or(0)
    }
}

struct Lines {
    path: String,
    expected: u64,
    progress: ProgressBar,
}

impl Lines {
    /// Calls `each` with every line's number, length and value.
    fn read<T: DeserializeOwned>(
        self,
        mut each: impl FnMut(u64, usize, T) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Self { path, expected, progress } = self;
        let mut file = BufReader::new(File::open(&path).with_context(|| path.clone())?);
        let (mut text, mut line) = (Vec::new(), 0);
        while file.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut text)? > 0 {
            line += 1;
            let item = serde_json::from_slice(&text);
            each(line, text.len(), item.with_context(|| format!("{path}: line {line}"))?)?;
            text.clear();
            if line % LINES_A_REPORT == 0 {
                let (line, expected) = (HumanCount(line), HumanCount(expected));
                progress.set_message(format!("{path}: {line} of {expected}"));
            }
        }
        ensure!(
            line == expected,
            "{path} has {line} lines and {CONTENTS} says {expected}: copy it again, or if it was \
             edited, correct the count"
        );
        Ok(())
    }
}

async fn stand_in(client: &Client, deleted: &Deleted) -> Result<bool, Error> {
    let Deleted { id, author, reply_to } = deleted;
    // No reply shows the author of a deleted reply that has none, so any name will do.
    let author = author.clone().or(reply_to.map(|_| "deleted".into()));
    let Some(author) = author else { return Ok(false) };
    let empty = Tweet { id: *id, author, reply_to: *reply_to, ..Tweet::default() };
    match put(client, &empty).await {
        // An earlier export has put the tweet itself there.
        Err(error) if error.code() == Some(Code::Conflict) => Ok(false),
        outcome => outcome,
    }
}

async fn put(client: &Client, tweet: &Tweet) -> Result<bool, Error> {
    let Tweet { id: Decimal(id), author, time, text, .. } = tweet;
    let links = [tweet.reply_to, tweet.quote_of, tweet.repost_of].map(|link| link.map(|id| id.0));
    let meta = tweet.meta.as_ref().map_or(&[][..], |meta| &meta.0);
    let mentions: Vec<&str> = tweet.mentions.iter().map(CompactString::as_str).collect();
    let draft = match links {
        [_, _, Some(original)] => Draft::repost(author, original),
        [parent, quoted, None] => Draft::new(author, text).reply_to(parent).quote(quoted),
    };
    // An ID that the source let lie in the future is Instagram's, or from a clock that ran ahead.
    // Instagram's layout reads both as past.
    let is_ahead = id.parts().time_ms > SystemClock.wall_ms();
    let kind = if is_ahead { IdKind::Instagram } else { IdKind::Twitter };
    client.put_as(kind, *id, draft.meta(meta).mentions(&mentions), Some(*time)).await
}

async fn add_list(client: &Client, List { key, cap, ids }: &List) -> Result<bool, Error> {
    let ids: Vec<Id> = ids.iter().map(|id| id.0).collect();
    client.list_add(&key.0, Some(*cap), &ids).await.map(|_| true)
}
