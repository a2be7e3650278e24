//! Sends the members of rolls so that each roll gets them in order.
//!
//! Members come grouped by their roll's owner. A batch has one command for each owner, and starts
//! when the last has ended, so a roll that is too long for a command goes on in the next batch.

use std::{
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::Context;
use compact_str::CompactString;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use roostdb_client::{Client, Error};

use super::send::{self, Batches, Clients};

const BATCH_MEMBERS: usize = 1 << 17;

/// How a long roll is cut into commands.
#[derive(Clone, Copy)]
pub struct Cut {
    members: usize,
    /// How many of the command before each one repeats.
    overlap: usize,
}

impl Cut {
    /// A command holds up its shard for about a millisecond.
    pub const TO_ADD: Self = Self { members: 4096, overlap: 0 };
    /// A command goes on from the members that it repeats, of which some may have left the roll.
    pub const TO_ORDER: Self = Self { members: 16_384, overlap: 64 };
}

pub struct Command {
    /// A user, or a tweet's ID.
    pub owner: CompactString,
    pub members: Vec<CompactString>,
}

pub struct Batcher<'a> {
    batches: &'a Batches<Vec<Command>>,
    cut: Cut,
    batch: Vec<Command>,
    members: usize,
}

impl<'a> Batcher<'a> {
    pub fn new(batches: &'a Batches<Vec<Command>>, cut: Cut) -> Self {
        Self { batches, cut, batch: Vec::new(), members: 0 }
    }

    pub fn push(&mut self, owner: &str, member: &str) -> anyhow::Result<()> {
        self.members += 1;
        let mut members = match self.batch.last_mut().filter(|last| last.owner == owner) {
            Some(last) if last.members.len() < self.cut.members => {
                last.members.push(member.into());
                return Ok(());
            }
            Some(full) => {
                let repeated = full.members[self.cut.members - self.cut.overlap..].to_vec();
                self.flush()?;
                repeated
            }
            None if self.members > BATCH_MEMBERS => self.flush().map(|()| Vec::new())?,
            None => Vec::new(),
        };
        members.push(member.into());
        self.batch.push(Command { owner: owner.into(), members });
        Ok(())
    }

    pub fn flush(&mut self) -> anyhow::Result<()> {
        self.members = 0;
        self.batches.send(mem::take(&mut self.batch))
    }
}

/// Gives the sum of what `write` counted. `file` is for errors.
pub async fn send(
    clients: &Clients,
    file: &str,
    mut batches: impl Stream<Item = anyhow::Result<Vec<Command>>> + Unpin,
    write: impl AsyncFn(&Client, &Command) -> Result<u64, Error>,
) -> anyhow::Result<u64> {
    let (sum, write) = (&AtomicU64::new(0), &write);
    while let Some(batch) = batches.try_next().await? {
        send::concurrently(stream::iter(&batch).map(Ok), |command| async move {
            let counted = send::settle(|| write(clients.next(), command)).await;
            let place = || format!("{file}: the rows of {}", command.owner);
            sum.fetch_add(counted.with_context(place)?, Relaxed);
            Ok(())
        })
        .await?;
    }
    Ok(sum.load(Relaxed))
}

pub async fn order_followers(client: &Client, command: &Command) -> Result<u64, Error> {
    if command.members.len() < 2 {
        return Ok(0);
    }
    client.order_followers(&command.owner, &command.members).await.map(u64::from)
}
