//! Streams a snapshot to a replica that the log can no longer catch up, file by file. Segments that
//! the replica has are skipped, so a broken transfer resumes about where it stopped.

use std::{io, sync::Arc};

use openraft::{
    AnyError, StorageError, alias::VoteOf, errors::StreamingError, raft::SnapshotResponse,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    machine::Shared,
    network::{Call, Remote, unreachable},
    types::Types,
};
use crate::{
    disk::{
        log::LogId,
        snapshot::{Arriving, Part, Stored},
    },
    env::offload,
    peer::Lane,
    store::Shard,
};

const CHUNK_BYTES: usize = 1 << 20;

/// Tells one transfer from another: the sender's term, and where its snapshot ends.
type Transfer = (u64, Option<LogId>);

#[derive(Serialize, Deserialize)]
pub enum Step {
    /// Answered with whether the part is wanted.
    Offer(Transfer, Part),
    Chunk {
        transfer: Transfer,
        offset: u64,
        bytes: serde_bytes::ByteBuf,
        last: bool,
    },
    Install(Transfer, VoteOf<Types>),
}

pub async fn send(
    remote: &Remote,
    vote: VoteOf<Types>,
    stored: Stored,
) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
    let transfer = (vote.leader_id.term, stored.position().applied);
    let (stored, disk) = (Arc::new(stored), &*remote.dialler.disk);
    for part in stored.parts() {
        let mut wanted: bool =
            remote.call(Lane::Bulk, Call::Snapshot(Step::Offer(transfer, part))).await?;
        let mut offset = 0;
        while wanted {
            let stored = stored.clone();
            let read = offload(disk, move || {
                if offset == 0 {
                    stored.check_part(part)?;
                }
                stored.read_part(part, offset, CHUNK_BYTES)
            });
            let (bytes, last) = read.await.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => {
                    StorageError::read_snapshot(None, AnyError::new(&error)).into()
                }
                _ => StreamingError::from(unreachable(error)),
            })?;
            let next = offset + bytes.len() as u64;
            let chunk = Step::Chunk { transfer, offset, bytes: bytes.into(), last };
            wanted = remote.call(Lane::Bulk, Call::Snapshot(chunk)).await?;
            offset = next;
        }
    }
    Ok(remote.call(Lane::Bulk, Call::Snapshot(Step::Install(transfer, vote))).await?)
}

pub enum Received {
    /// Whether more of the part is wanted.
    More(bool),
    Whole(VoteOf<Types>, Box<(Stored, Shard)>),
}

/// The one transfer that a replica is receiving. A new offer replaces it.
#[derive(Default)]
pub struct Inbox(Arc<Mutex<Option<Receiving>>>);

/// With the part that is on its way, if one is.
type Receiving = (Transfer, Option<Arriving>);

impl Inbox {
    pub async fn receive(&self, shared: &Arc<Shared>, step: Step) -> io::Result<Received> {
        let (inbox, replica) = (self.0.clone(), shared.clone());
        offload(&*shared.disk, move || {
            let (current, Shared { disk, id, setup, .. }) = (&mut *inbox.lock(), &*replica);
            match (step, &mut *current) {
                (Step::Offer(transfer, part), _) => {
                    let arriving = Arriving::start(&**disk, *id, part)?;
                    Ok(Received::More(current.insert((transfer, arriving)).1.is_some()))
                }
                (Step::Chunk { transfer, offset, bytes, last }, Some((expected, part)))
                    if transfer == *expected =>
                {
                    let arriving = part.as_mut().filter(|part| part.received == offset);
                    arriving.ok_or_else(superseded)?.append(&bytes)?;
                    part.take_if(|_| last).map(|part| part.finish(&**disk)).transpose()?;
                    Ok(Received::More(!last))
                }
                (Step::Install(transfer, vote), Some((expected, None)))
                    if transfer == *expected =>
                {
                    let (stored, shard) = Stored::received(disk, *id, setup)?;
                    if stored.position().applied != transfer.1 {
                        return Err(superseded());
                    }
                    Ok(Received::Whole(vote, Box::new((stored, shard))))
                }
                _ => Err(superseded()),
            }
        })
        .await
    }
}

fn superseded() -> io::Error {
    io::Error::other("another snapshot transfer has begun")
}
