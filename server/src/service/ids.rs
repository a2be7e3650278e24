//! The `ID.*` commands. Kinds that are numbers come from a shard; the others are random enough to be
//! made on the spot.

use roostdb_protocol::{Code, Error, Id, IdKind, Shown, command::Ids, resp::Replies};
use ulid::Ulid;
use uuid::Uuid;

use super::Service;

/// The state of ULIDs, version 7 UUIDs and ObjectIds.
#[derive(Default)]
pub struct Sortables {
    by_millisecond: Sortable,
    by_second: Sortable,
}

/// A time and random bits, which count up while the time does not, so that a node's IDs rise.
#[derive(Default, Clone, Copy)]
struct Sortable {
    time: u64,
    bits: u128,
}

impl Sortable {
    fn next(&mut self, now: u64, random: impl FnOnce() -> u128) -> Self {
        // The count starts low enough never to carry into a UUID's variant bits.
        const ROOM: u128 = 1 << 61;
        *self = if now > self.time {
            Self { time: now, bits: random() & !ROOM }
        } else {
            Self { bits: self.bits + 1, ..*self }
        };
        *self
    }
}

impl Service {
    pub async fn ids(&self, command: &Ids<'_>, out: &mut Replies) -> Result<(), Error> {
        match *command {
            Ids::Next { kind, count } if kind.layout().is_some() => {
                let cluster = &self.cluster;
                let is_away = !cluster.map().is_lone
                    && cluster.leader(cluster.mint_of(kind)) != Some(cluster.me);
                self.count_forwarded(is_away.into());
                let ids = cluster.next_ids(kind, count.unwrap_or(1)).await?;
                count.inspect(|&count| out.array(count));
                ids.into_iter().for_each(|id| out.id(id));
            }
            Ids::Next { kind, count } => {
                count.inspect(|&count| out.array(count));
                self.random_ids(kind, count.unwrap_or(1), out);
            }
            Ids::Hash(text) => out.bulk(Uuid::new_v5(&Uuid::NAMESPACE_URL, text).to_string()),
            Ids::Decode { id, kind } => decode(id, kind.unwrap_or_else(|| kind_of(id)), out)?,
        }
        Ok(())
    }

    fn random_ids(&self, kind: IdKind, count: usize, out: &mut Replies) {
        let (now_ms, random) = (self.cluster.now_ms(), || self.cluster.env.random());
        let (mut sortables, mut text) = (self.sortables.lock(), Uuid::encode_buffer());
        for _ in 0..count {
            let uuid = match kind {
                IdKind::ObjectId => {
                    let Sortable { time, bits } = sortables.by_second.next(now_ms / 1000, random);
                    out.bulk(format!("{:08x}{:016x}", time as u32, bits as u64));
                    continue;
                }
                IdKind::Ulid => {
                    let Sortable { time, bits } = sortables.by_millisecond.next(now_ms, random);
                    out.bulk(Ulid::from_parts(time, bits).array_to_str(&mut [0; ulid::ULID_LEN]));
                    continue;
                }
                IdKind::Uuid7 => {
                    let Sortable { time, bits } = sortables.by_millisecond.next(now_ms, random);
                    let bits = std::array::from_fn(|nth| bits.to_be_bytes()[6 + nth]);
                    uuid::Builder::from_unix_timestamp_millis(time, &bits)
                }
                _ => uuid::Builder::from_random_bytes(random().to_be_bytes()),
            };
            out.bulk(uuid.into_uuid().hyphenated().encode_lower(&mut text));
        }
    }
}

/// A number has at most 20 digits, so the other kinds show by their length.
fn kind_of(id: &[u8]) -> IdKind {
    match id.len() {
        24 => IdKind::ObjectId,
        ulid::ULID_LEN => IdKind::Ulid,
        36 => IdKind::Uuid7,
        _ => IdKind::Twitter,
    }
}

fn decode(id: &[u8], kind: IdKind, out: &mut Replies) -> Result<(), Error> {
    if let Some(layout) = kind.layout() {
        let parts = layout.decode(Id::parse(id)?);
        let mut fields = vec![("time", parts.time_ms)];
        fields.extend((layout.worker_bits > 0).then_some(("worker", parts.worker.into())));
        fields.push(("sequence", parts.sequence.into()));
        out.counts(&fields);
        return Ok(());
    }
    let text = str::from_utf8(id).unwrap_or_default();
    let time_ms = match (kind, Uuid::try_parse(text)) {
        (IdKind::Ulid, _) => {
            Ulid::from_string(text).ok().filter(|_| text < "8").map(|ulid| ulid.timestamp_ms())
        }
        (IdKind::ObjectId, _) if id.len() == 24 && id.iter().all(u8::is_ascii_hexdigit) => {
            u64::from_str_radix(&text[..8], 16).ok().map(|seconds| seconds * 1000)
        }
        (IdKind::Uuid4 | IdKind::Uuid7, Ok(uuid)) if uuid.get_version_num() != 7 => {
            return Err(Code::Err.because("only a UUID of version 7 holds a time to decode"));
        }
        (IdKind::Uuid7, Ok(uuid)) => Some((uuid.as_u128() >> 80) as u64),
        _ => None,
    };
    let wrong =
        || Code::Err.because(format!("{} is not an ID of the kind {}", Shown(id), kind.name()));
    out.counts(&[("time", time_ms.ok_or_else(wrong)?)]);
    Ok(())
}
