//! The life of one call: where each attempt goes, and whether there may be another.
//!
//! A request is sent again only if that cannot repeat its effect: it is a read, it was refused
//! with `TRYAGAIN`, it never left this process, or it carries a retry key. Once any attempt at a
//! write may have been logged, a failure of the call is [`Error::Unknown`].

use std::{collections::BTreeMap, sync::atomic::Ordering, time::Duration};

use futures_util::future::join_all;
use rand::Rng;
use roostdb_protocol::{
    Code, Id, Slot,
    command::{Access, Consistency, Home, Spec},
    resp::Request,
};
use tokio::time::{self, Instant};

use crate::{Client, Error, FromReply, ReadFrom, Reply, Result, map::Choice, node::Lane};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// Short beside an election, so that calls resume soon after one.
pub const LONGEST_PAUSE: Duration = Duration::from_millis(160);

pub struct Call {
    pub request: Request,
    slot: Option<Slot>,
    kind: Kind,
    /// The command's arguments, as its row of the table gives them.
    usage: &'static str,
    /// How long the node may keep the reply back. The attempts share this time.
    block: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read,
    Allocation,
    Write,
    KeyedWrite,
}

/// A command's first argument, which places it.
pub trait Key {
    fn slot(&self, spec: &Spec) -> Option<Slot>;
    fn write(&self, request: &mut Request);
}

impl Key for Id {
    fn slot(&self, _: &Spec) -> Option<Slot> {
        Some(Slot::of_id(*self))
    }

    fn write(&self, request: &mut Request) {
        request.number(self.0);
    }
}

/// A user or a key.
pub struct Name<T>(pub T);

impl<T: AsRef<[u8]>> Key for Name<T> {
    fn slot(&self, spec: &Spec) -> Option<Slot> {
        spec.slot(Some(self.0.as_ref()))
    }

    fn write(&self, request: &mut Request) {
        request.word(&self.0);
    }
}

impl Call {
    pub fn new(spec: &Spec, first: &impl Key) -> Self {
        let mut call = Self::bare(spec);
        call.slot = first.slot(spec);
        first.write(&mut call.request);
        call
    }

    pub fn bare(spec: &Spec) -> Self {
        let kind = match (spec.access, spec.home) {
            (Access::Write, _) => Kind::Write,
            (_, Home::Allocator) => Kind::Allocation,
            _ => Kind::Read,
        };
        Self {
            request: Request::new([spec.name]),
            slot: spec.slot(None),
            kind,
            usage: spec.usage,
            block: Duration::ZERO,
        }
    }

    /// A command that is not in the table. A newer node may know it, and it may be a write.
    pub fn foreign(name: &[u8]) -> Self {
        Self {
            request: Request::new([name]),
            slot: None,
            kind: Kind::Write,
            usage: "",
            block: Duration::ZERO,
        }
    }

    pub fn words(mut self, words: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        for word in words {
            self.request.word(word);
        }
        self
    }

    pub fn ids(mut self, ids: &[Id]) -> Self {
        ids.iter().for_each(|id| id.write(&mut self.request));
        self
    }

    /// Adds an option and its number, if there is one.
    pub fn number(mut self, option: &str, number: Option<u64>) -> Self {
        if let Some(number) = number {
            self.request.word(option).number(number);
        }
        self
    }

    /// Adds an option and its bytes, unless they are empty.
    pub fn bytes(self, option: &str, bytes: &[u8]) -> Self {
        if bytes.is_empty() { self } else { self.words([option.as_bytes(), bytes]) }
    }

    pub fn flag(self, flag: &str, set: bool) -> Self {
        self.words(set.then_some(flag))
    }

    pub fn retry_key(self, key: &str) -> Self {
        Self { kind: Kind::KeyedWrite, ..self.words(["KEY", key]) }
    }

    pub fn block(self, block: Duration) -> Self {
        Self { block, ..self }
    }

    fn seen_by(self, viewer: Option<&str>) -> Self {
        match viewer.filter(|_| self.usage.contains("[AS viewer]")) {
            Some(viewer) => self.words(["AS", viewer]),
            None => self,
        }
    }

    fn is_write(&self) -> bool {
        matches!(self.kind, Kind::Write | Kind::KeyedWrite)
    }
}

/// What the attempts so far have left behind. It outlives them when the deadline cuts one short.
#[derive(Default)]
struct History {
    /// How many attempts may have been carried out.
    unsettled: u32,
    last_error: Option<Error>,
    /// Set by the first attempt of a call that blocks.
    blocks_until: Option<Instant>,
}

impl Client {
    pub(crate) async fn run<T: FromReply>(&self, call: Call) -> Result<T> {
        self.shared.topology.note_use();
        let (call, mut history) = (call.seen_by(self.viewer.as_deref()), History::default());
        let deadline = self.deadline.saturating_add(call.block);
        let error = match time::timeout(deadline, self.persist(&call, &mut history)).await {
            Ok(Ok(reply)) => return reply.decode(),
            Ok(Err(error)) => error,
            Err(_) => {
                self.shared.topology.doubt();
                history.last_error.unwrap_or(Error::TimedOut)
            }
        };
        // A key that belongs to other content has refused the earlier attempts too.
        let settled = history.unsettled == 0 || error.code() == Some(Code::Conflict);
        Err(if call.is_write() && !settled { error.in_doubt() } else { error })
    }

    async fn persist(&self, call: &Call, history: &mut History) -> Result<Reply> {
        let (mut attempt, mut pause) = (0, FIRST_PAUSE);
        loop {
            let error = match self.attempt(call, attempt as usize, history).await {
                Err(error) if error.is_transient() => error,
                outcome => return outcome,
            };
            self.shared.topology.doubt();
            let may_repeat = call.kind == Kind::Write && history.unsettled > 0;
            if may_repeat || attempt == self.shared.options.retries {
                return Err(error);
            }
            history.last_error = Some(error);
            let jittered = self.shared.random.lock().random_range(pause / 2..=pause);
            time::sleep(jittered).await;
            (attempt, pause) = (attempt + 1, LONGEST_PAUSE.min(2 * pause));
        }
    }

    async fn attempt(&self, call: &Call, attempt: usize, history: &mut History) -> Result<Reply> {
        let lane = match self.consistency {
            _ if call.is_write() => Lane::Writes,
            Consistency::Strong => Lane::StrongReads,
            Consistency::Stale => Lane::StaleReads,
        };
        let node = {
            let map = self.shared.topology.map.read();
            let allocates = call.kind == Kind::Allocation;
            let slot = if allocates { map.allocator(attempt) } else { call.slot };
            map.pick(slot, self.choice(call, attempt)).clone()
        };
        if !call.block.is_zero() {
            let until = *history.blocks_until.get_or_insert_with(|| Instant::now() + call.block);
            return node.block(&call.request, self.consistency, until).await;
        }
        let pending = node.connection(lane).send(&call.request).await?;
        history.unsettled += 1;
        let (error, may_be_done) = match pending.reply().await.map(Reply::new) {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(unknown @ Error::Unknown { .. })) => (unknown, true),
            Ok(Err(refusal)) => (refusal, false),
            Err(lost) => (lost.error, lost.sent),
        };
        history.unsettled -= u32::from(!may_be_done);
        Err(error)
    }

    fn choice(&self, call: &Call, attempt: usize) -> Choice {
        let spread = self.read_from == ReadFrom::Replicas || call.slot.is_none();
        match call.kind {
            Kind::Read if spread => {
                Choice::Replica { turn: self.shared.turn.fetch_add(1, Ordering::Relaxed) }
            }
            // The leader may be cut off from its peers and not from us.
            Kind::Read if attempt > 0 => Choice::Replica { turn: attempt },
            _ => Choice::Leader { turn: attempt },
        }
    }

    /// Runs a command whose every argument has a home of its own, as one call to each shard. Gives
    /// each call's reply with the places in `keys` that it answers for.
    async fn scatter<T: FromReply>(
        &self,
        spec: &Spec,
        keys: &[impl Key],
    ) -> Result<Vec<(Vec<usize>, T)>> {
        let mut parts: BTreeMap<Option<usize>, (Vec<usize>, Call)> = BTreeMap::new();
        {
            let map = self.shared.topology.map.read();
            for (place, key) in keys.iter().enumerate() {
                let slot = key.slot(spec);
                let (places, call) = parts
                    .entry(slot.and_then(|slot| map.owner(slot)))
                    .or_insert_with(|| (Vec::new(), Call { slot, ..Call::bare(spec) }));
                places.push(place);
                key.write(&mut call.request);
            }
        }
        let run = |(places, call)| async move { Ok((places, self.run(call).await?)) };
        let outcomes: Vec<Result<_>> = join_all(parts.into_values().map(run)).await;
        let refused = |outcome: &Result<_>| {
            outcome.as_ref().is_err_and(|error: &Error| error.code() != Some(Code::Unknown))
        };
        let partly_done = spec.access == Access::Write && !outcomes.iter().all(refused);
        let replies = outcomes.into_iter().collect::<Result<_>>();
        replies.map_err(|error| if partly_done { error.in_doubt() } else { error })
    }

    /// One item or null for each key, in the keys' order.
    pub(crate) async fn gather<T: FromReply>(
        &self,
        spec: &Spec,
        keys: &[impl Key],
    ) -> Result<Vec<Option<T>>> {
        let mut gathered: Vec<Option<T>> = keys.iter().map(|_| None).collect();
        for (places, items) in self.scatter::<Vec<Option<T>>>(spec, keys).await? {
            if items.len() != places.len() {
                return Err(Error::BadReply("expected one item for each key".to_owned()));
            }
            places.into_iter().zip(items).for_each(|(place, item)| gathered[place] = item);
        }
        Ok(gathered)
    }

    /// The sum of each shard's count.
    pub(crate) async fn total(&self, spec: &Spec, keys: &[impl Key]) -> Result<u64> {
        Ok(self.scatter::<u64>(spec, keys).await?.into_iter().map(|(_, count)| count).sum())
    }
}
