//! What makes the states of several shards, each frozen at an entry of its own, one state.
//!
//! They are consistent if none has received more from another's outbox than that one has queued,
//! nor less than it has trimmed. Then every effect is either applied or still queued.
//!
//! A [`Hold`] brings that about. A held shard takes no deliveries and trims nothing until its cut.
//! If every shard is held before any is cut, then whatever a cut has received or trimmed dates from
//! before all cuts.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};

use super::Shard;
use crate::layout::{Epoch, ShardId};

/// Writes that cross shards wait this long at most: well within a command's deadline.
const HOLD_MS: u64 = 1000;

/// When it began, by the entry's stamp. It is replicated, so it outlasts a leader.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Hold(pub Option<u64>);

impl Hold {
    /// A clock that steps back ends it too.
    pub fn is_on(self, now_ms: u64) -> bool {
        self.0.is_some_and(|since_ms| since_ms.abs_diff(now_ms) < HOLD_MS)
    }
}

/// Where a shard stands with each other shard.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    pub pending: BTreeMap<ShardId, Range<u64>>,
    pub received: BTreeMap<ShardId, u64>,
    /// `None` while it has a part in a move.
    pub tenure: Option<Epoch>,
}

impl Shard {
    pub fn marks(&self) -> Marks {
        let outbox = &self.outbox;
        let pending = outbox.destinations().map(|to| (to, outbox.pending(to))).collect();
        let tenure = self.custody.is_at_rest().then(|| self.tenure());
        Marks { pending, received: outbox.received.clone(), tenure }
    }
}

/// The marks of every shard, in their order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cut(pub Vec<Marks>);

impl Cut {
    pub fn check(&self) -> Result<(), String> {
        for (from, to) in self.shards().flat_map(|from| self.shards().map(move |to| (from, to))) {
            let (Range { start, end }, received) = self.channel(from, to);
            if !(start..=end).contains(&received) {
                return Err(format!(
                    "shard {to} has received {received} bytes from shard {from}, whose outbox \
                     holds bytes {start} to {end}"
                ));
            }
        }
        Ok(())
    }

    /// The shards that have effects on their way.
    pub fn senders(&self) -> impl Iterator<Item = ShardId> {
        let owes = |from, to| {
            let (pending, received) = self.channel(from, to);
            received < pending.end
        };
        self.shards().filter(move |&from| self.shards().any(|to| owes(from, to)))
    }

    fn shards(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.0.len() as u16).map(ShardId)
    }

    fn channel(&self, from: ShardId, to: ShardId) -> (Range<u64>, u64) {
        let pending = self.0[from.index()].pending.get(&to).cloned();
        let received = self.0[to.index()].received.get(&from).copied();
        (pending.unwrap_or_default(), received.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use roostdb_protocol::Id;

    use super::*;
    use crate::{
        codec,
        layout::Topology,
        store::{
            Setup, Shard,
            facts::Fact,
            op::{Answer, Batch, Content, Links, Op, Stamp, Tie},
        },
    };

    const SENDER: ShardId = ShardId(0);
    const RECEIVER: ShardId = ShardId(1);

    fn apply(shard: &mut Shard, time_ms: u64, ops: &[Op<'_>]) -> Answer {
        let stamp = Stamp { time_ms, max_following: 10, ..Stamp::default() };
        let ops = ops.iter().flat_map(codec::encode).collect();
        shard.apply(&Batch { stamp, ops }).unwrap().answers.pop().unwrap()
    }

    /// Two shards, of which the first has one effect for the second.
    fn pair() -> [Shard; 2] {
        let layout = Topology::single(vec!["host:1".into()], Some(2)).lay_out().unwrap();
        let placement = layout.placement;
        let setup = Setup {
            placement,
            stream_cap: 10,
            segment_bytes: 4096,
            feed_events: 10,
            resident_bytes: usize::MAX,
        };
        let mut shards = [SENDER, RECEIVER].map(|id| Shard::new(id, &setup));
        let follow = Op::Tie { tie: Tie::Follow, user: "b", targets: vec!["a"], adds: true };
        apply(&mut shards[0], 0, &[follow]);
        shards
    }

    #[test]
    fn a_cut_may_neither_lose_an_effect_nor_have_one_from_nowhere() {
        let [mut sender, mut receiver] = pair();
        let effects = sender.outbox().read(RECEIVER, 0, usize::MAX);
        let (unborn, queued) = (receiver.marks(), sender.marks());
        apply(&mut receiver, 0, &[Op::Deliver { from: SENDER, offset: 0, effects: &effects }]);
        apply(&mut sender, 0, &[Op::Trim { to: RECEIVER, delivered: effects.len() as u64 }]);
        let (trimmed, delivered) = (sender.marks(), receiver.marks());
        let senders = |sender: &Marks, receiver: &Marks| {
            let cut = Cut(vec![sender.clone(), receiver.clone()]);
            cut.check().ok().map(|()| cut.senders().count())
        };
        assert_eq!(senders(&queued, &unborn), Some(1));
        assert_eq!(senders(&queued, &delivered), Some(0));
        assert_eq!(senders(&trimmed, &delivered), Some(0));
        assert_eq!(senders(&trimmed, &unborn), None);
        assert_eq!(senders(&unborn, &delivered), None);
    }

    #[test]
    fn a_post_that_is_still_in_a_queue_is_a_fact_once() {
        let [mut sender, mut receiver] = pair();
        let content = Content { author: "b", text: "queued", ..Content::default() };
        let post = Op::Post { content, key: None, queued: true };
        apply(&mut sender, 0, &vec![post; 20]);
        let tweets = |shard: &Shard| {
            let mut count = 0;
            let each = |fact: Fact<'_>| {
                count += usize::from(matches!(fact, Fact::Tweet { .. }));
                Ok(())
            };
            shard.facts(each).unwrap();
            count
        };
        assert!(tweets(&sender) < 20 && tweets(&receiver) == 0);
        for _ in 0..2 {
            receiver.catch_up(SENDER, sender.outbox()).unwrap();
            assert_eq!(tweets(&sender) + tweets(&receiver), 20);
        }
    }

    #[test]
    fn a_late_parent_tells_its_replies_in_steps_that_wait_in_the_outbox() {
        let [mut shard, _] = pair();
        let placement = shard.routes().clone();
        let mut ids = (1..).map(Id).filter(|&id| placement.of_id(id) == SENDER);
        let (parent, replies) = (ids.next().unwrap(), Vec::from_iter(ids.take(1500)));
        let put = |id, reply_to: Option<Id>| {
            let links = reply_to.map(|_| Links { reply_to, ..Links::default() }.into());
            let content = Content { author: "b", links, ..Content::default() };
            Op::Put { id, content, originals: [None; 3], time_ms: None }
        };
        let told = |shard: &Shard| shard.user("b").unwrap().social().unwrap().mentions.len();
        apply(&mut shard, 0, &Vec::from_iter(replies.iter().map(|&id| put(id, Some(parent)))));
        apply(&mut shard, 0, &[put(parent, None), Op::DeleteTweet(parent)]);
        assert_eq!(told(&shard), 512);
        shard.catch_up(SENDER, &shard.outbox().clone()).unwrap();
        assert_eq!(told(&shard), replies.len());
    }

    #[test]
    fn a_hold_ends_after_the_entry_of_its_cut_or_by_itself() {
        let [mut sender, mut receiver] = pair();
        let effects = sender.outbox().read(RECEIVER, 0, usize::MAX);
        let deliver = Op::Deliver { from: SENDER, offset: 0, effects: &effects };
        let trim = Op::Trim { to: RECEIVER, delivered: effects.len() as u64 };
        for (shard, op) in [(&mut receiver, deliver), (&mut sender, trim)] {
            let mut is_refused = |time_ms, before: &[Op<'_>]| {
                let ops = [before, std::slice::from_ref(&op)].concat();
                matches!(apply(shard, time_ms, &ops), Answer::Failed(_))
            };
            assert!(is_refused(5000, &[Op::Hold]) && is_refused(4999 + HOLD_MS, &[]));
            assert!(!is_refused(5000 + HOLD_MS, &[]) && !is_refused(5000 - HOLD_MS, &[]));
            assert!(is_refused(5000, &[Op::Cut(7)]) && !is_refused(5000, &[]));
        }
    }
}
