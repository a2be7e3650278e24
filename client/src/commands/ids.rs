//! Unique IDs.

use roostdb_protocol::{Id, IdKind, command::table};

use crate::{Client, Decoder, FromReply, Result, call::Call, reply::expected};

/// What an ID says of its making.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct IdParts {
    /// Unix milliseconds.
    pub time_ms: u64,
    pub worker: Option<u64>,
    pub sequence: Option<u64>,
}

impl FromReply for IdParts {
    fn read(decoder: &mut Decoder<'_>) -> Result<Self> {
        let [time, worker, sequence] = decoder.numbers(["time", "worker", "sequence"])?;
        Ok(Self { time_ms: time.ok_or_else(|| expected("an ID's time"))?, worker, sequence })
    }
}

impl Client {
    /// A new ID in Twitter's layout, which no tweet has.
    pub async fn next_id(&self) -> Result<Id> {
        self.run(Call::bare(&table::ID_NEXT)).await
    }

    /// Up to 10,000 such IDs.
    pub async fn next_ids(&self, count: usize) -> Result<Vec<Id>> {
        self.run(batch(IdKind::Twitter, count)).await
    }

    /// Up to 10,000 IDs of any kind, each as that kind is usually written.
    pub async fn next_ids_of(&self, kind: IdKind, count: usize) -> Result<Vec<String>> {
        self.run(batch(kind, count)).await
    }

    /// The same UUID for the same text.
    pub async fn hash_id(&self, text: impl AsRef<[u8]>) -> Result<String> {
        self.run(Call::bare(&table::ID_HASH).words([text])).await
    }

    /// Reads an ID of the given kind, or of the kind that its form suggests.
    pub async fn decode_id(&self, id: &str, kind: Option<IdKind>) -> Result<IdParts> {
        self.run(Call::bare(&table::ID_DECODE).words([id]).words(kind.map(IdKind::name))).await
    }
}

fn batch(kind: IdKind, count: usize) -> Call {
    Call::bare(&table::ID_NEXT).words([kind.name()]).number("COUNT", Some(count as u64))
}
