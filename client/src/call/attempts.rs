//! The life of one call: where each attempt goes, and whether there may be another.
//!
//! A request is sent again only if that cannot repeat its effect: it is a read, it was refused
//! with `TRYAGAIN`, it never left this process, or it carries a retry key. Once any attempt at a
//! write may have been logged, a failure of the call is [`Error::Unknown`].

use std::{sync::atomic::Ordering, time::Duration};

use rand::Rng;
use roostdb_protocol::{Code, command::Consistency};
use tokio::time::{self, Instant};

use super::{Call, Kind};
use crate::{Client, Error, FromReply, ReadFrom, Reply, Result, map::Choice, node::Lane};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// Short beside an election, so that calls resume soon after one.
pub const LONGEST_PAUSE: Duration = Duration::from_millis(160);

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
}
