//! The work on roostdb, where each operation is one command.

use anyhow::{Result, ensure};
use roostdb_protocol::Slot;
pub use roostdb_sim::harness::Command;

use super::{History, Name, Op, PAGE, Seen, Stage, Stream, Tweet, verify};
use crate::load::{Shape, perform_all};
use crate::report::announce;
use crate::resp::{Reply, Requests};
use crate::stores::Roost;

/// `ID.NEXT`, which has no counterpart in Redis.
#[derive(Clone, Copy)]
pub enum NextId {
    Single,
    Batch(usize),
}

struct Follow<'a> {
    user: &'a Name,
    targets: &'a [u32],
    users: &'a [Name],
}

pub async fn load(roost: &Roost, history: &History<'_>) -> Result<()> {
    for stage in Stage::ALL {
        load_stage(roost, history, stage).await?;
    }
    Ok(())
}

/// Leaves each reader warm on the leader of their shard, and checks some pages.
pub async fn load_warm(roost: &Roost, history: &History<'_>) -> Result<()> {
    announce("loading roostdb");
    load(roost, history).await?;
    perform_all(roost, Shape::depth(16), history.dataset.first_pages()).await?;
    roost.expect_warm(history.dataset.users.len()).await?;
    verify::pages(roost, history).await
}

pub async fn load_stage(roost: &Roost, history: &History<'_>, stage: Stage) -> Result<()> {
    const TARGETS_A_COMMAND: usize = 1000;
    /// Each carries a hundred edges or so.
    const FOLLOWS: Shape = Shape { depth: 16, ..Shape::BULK };
    if let Stage::Edges = stage {
        let users = &history.dataset.users;
        let follows = users.iter().zip(&history.dataset.following).flat_map(|(user, targets)| {
            targets.chunks(TARGETS_A_COMMAND).map(move |targets| Follow { user, targets, users })
        });
        return perform_all(roost, FOLLOWS, follows).await;
    }
    perform_all(roost, Shape::BULK, history.tweets_of(stage).map(Tweet::post)).await
}

impl Command for Op<'_> {
    fn slot(&self) -> Slot {
        match self {
            Self::Page { user, .. } | Self::Post { author: user, .. } => user.slot,
            Self::Get { key } | Self::Set { key, .. } => key.slot,
        }
    }

    fn encode(&self, requests: &mut Requests) {
        match *self {
            Self::Page { user, stream, .. } => {
                let user = user.text.as_bytes();
                match stream {
                    Stream::User => requests.command(&[b"STREAM.USER", user]),
                    Stream::Friends => requests.command(&[b"STREAM.FRIENDS", user]),
                    Stream::Deep { before } => {
                        let command = requests.begin(4).word(b"STREAM.FRIENDS").word(user);
                        command.word(b"BEFORE").number(before);
                    }
                }
            }
            Self::Post { author, text, .. } => {
                requests.command(&[b"TWEET.POST", author.text.as_bytes(), text.as_bytes()]);
            }
            Self::Get { key } => requests.command(&[b"GET", key.text.as_bytes()]),
            Self::Set { key, value } => requests.command(&[b"SET", key.text.as_bytes(), value]),
        }
    }

    fn check(&self, mut reply: Reply<'_>) -> Result<()> {
        match self {
            Self::Page { seen, .. } => {
                reply.array_of(PAGE)?;
                if let Some(seen) = seen {
                    seen.replace((0..PAGE).map(|_| tweet(&mut reply)).collect::<Result<_>>()?);
                }
            }
            Self::Post { id, .. } => {
                let allocated = reply.number()?;
                id.inspect(|id| id.set(allocated));
            }
            Self::Get { .. } => reply.bytes().map(drop)?,
            Self::Set { .. } => reply.ok()?,
        }
        Ok(())
    }
}

impl Command for Follow<'_> {
    fn slot(&self) -> Slot {
        self.user.slot
    }

    fn encode(&self, requests: &mut Requests) {
        requests.begin(2 + self.targets.len()).word(b"USER.FOLLOW").word(self.user.text.as_bytes());
        for &target in self.targets {
            requests.word(self.users[target as usize].text.as_bytes());
        }
    }

    fn check(&self, mut reply: Reply<'_>) -> Result<()> {
        let (added, sent) = (reply.number()?, self.targets.len() as u64);
        ensure!(added == sent, "{} gained {added} of {sent} new edges", self.user.text);
        Ok(())
    }
}

impl Command for NextId {
    fn slot(&self) -> Slot {
        Slot(0)
    }

    fn encode(&self, requests: &mut Requests) {
        match *self {
            Self::Single => requests.begin(1).word(b"ID.NEXT"),
            Self::Batch(count) => requests.begin(3).word(b"ID.NEXT").word(b"COUNT").number(count),
        };
    }

    fn check(&self, mut reply: Reply<'_>) -> Result<()> {
        match *self {
            Self::Single => reply.number().map(drop),
            Self::Batch(count) => reply.array_of(count),
        }
    }
}

/// Decodes the next tweet of a page.
pub fn tweet(reply: &mut Reply<'_>) -> Result<Seen> {
    reply.array_of(5)?;
    let (id, author, _time) = (reply.number()?, reply.text()?.to_owned(), reply.number()?);
    let text = reply.text()?.to_owned();
    reply.skip(1)?;
    Ok(Seen { id, author, text })
}
