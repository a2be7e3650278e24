//! A roostdb client that sends each command to the leader of its slot.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use roostdb_protocol::slot::{SLOT_COUNT, Slot};

use crate::harness::load::Session;
use crate::harness::resp::{Connection, Reply, Requests};

/// Slots that one node leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotRange {
    pub first: Slot,
    pub last: Slot,
    /// A position among the nodes.
    pub leader: usize,
}

impl SlotRange {
    pub(super) const ALL: Self = Self { first: Slot(0), last: Slot(SLOT_COUNT - 1), leader: 0 };

    /// Reads `CLUSTER SLOTS`, which must give every slot a leader among `nodes`.
    pub(super) fn parse_all(mut reply: Reply<'_>, nodes: &[SocketAddr]) -> Result<Vec<Self>> {
        let mut ranges: Vec<Self> = Vec::new();
        for _ in 0..reply.array()? {
            reply.array_of(3)?;
            let first = Slot(reply.number()?.try_into()?);
            let last = Slot(reply.number()?.try_into()?);
            let fields = reply.array()?;
            let address = SocketAddr::new(reply.text()?.parse()?, reply.number()?.try_into()?);
            reply.skip(fields.saturating_sub(2))?;
            let leader = nodes.iter().position(|&node| node == address);
            let leader = leader.with_context(|| format!("{address} is not one of the nodes"))?;
            ranges.push(Self { first, last, leader });
        }
        ranges.sort_by_key(|range| range.first);
        let end = ranges
            .iter()
            .try_fold(0, |next, range| (range.first.0 == next).then_some(range.last.0 + 1));
        ensure!(end == Some(SLOT_COUNT), "CLUSTER SLOTS does not cover each slot once");
        Ok(ranges)
    }

    /// The leader of `slot`, given every range in order.
    pub fn leader_of(ranges: &[Self], slot: Slot) -> usize {
        ranges[ranges.partition_point(|range| range.last < slot)].leader
    }

    /// A key that lives in this range.
    pub fn key(&self) -> String {
        let mut keys = (0_u32..).map(|number| format!("probe{number}"));
        keys.find(|key| (self.first..=self.last).contains(&Slot::of(key))).unwrap_or_default()
    }
}

/// A request to the leader of one slot, and the check of its reply.
pub trait Command {
    fn slot(&self) -> Slot;

    fn encode(&self, requests: &mut Requests);

    fn check(&self, reply: Reply<'_>) -> Result<()>;
}

/// A connection to every node. Replies must be taken in the order of their requests.
pub struct Router {
    ranges: Vec<SlotRange>,
    nodes: Vec<(Connection, Requests)>,
}

impl Router {
    pub(super) fn new(ranges: Vec<SlotRange>, connections: Vec<Connection>) -> Self {
        let nodes = connections.into_iter().map(|node| (node, Requests::default())).collect();
        Self { ranges, nodes }
    }

    /// For a server that owns every slot.
    pub fn to_one(connection: Connection) -> Self {
        Self::new(vec![SlotRange::ALL], vec![connection])
    }

    pub fn requests(&mut self, slot: Slot) -> &mut Requests {
        &mut self.leader(slot).1
    }

    pub async fn send(&mut self) -> Result<()> {
        for (connection, requests) in &mut self.nodes {
            connection.send(requests).await?;
        }
        Ok(())
    }

    pub async fn reply(&mut self, slot: Slot) -> Result<Reply<'_>> {
        self.leader(slot).0.reply().await
    }

    fn leader(&mut self, slot: Slot) -> &mut (Connection, Requests) {
        &mut self.nodes[SlotRange::leader_of(&self.ranges, slot)]
    }
}

impl<C: Command> Session<C> for Router {
    async fn perform(&mut self, batch: &[C]) -> Result<()> {
        for command in batch {
            command.encode(self.requests(command.slot()));
        }
        self.send().await?;
        for command in batch {
            command.check(self.reply(command.slot()).await?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(ranges: &[(u16, u16, u16)]) -> Result<Vec<SlotRange>> {
        let mut bytes = format!("*{}\r\n", ranges.len());
        for (first, last, port) in ranges {
            bytes +=
                &format!("*3\r\n:{first}\r\n:{last}\r\n*3\r\n+127.0.0.1\r\n:{port}\r\n+id\r\n");
        }
        let nodes = [1, 2].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        SlotRange::parse_all(Reply::new(bytes.as_bytes()), &nodes)
    }

    #[test]
    fn ranges_are_sorted_and_name_their_leader() {
        let ranges = parse(&[(100, 16383, 1), (0, 99, 2)]).unwrap();
        assert_eq!(ranges[0], SlotRange { first: Slot(0), last: Slot(99), leader: 1 });
        assert!(Slot::of(ranges[0].key()) <= Slot(99));
    }

    #[test]
    fn gaps_and_strangers_are_refused() {
        assert!(parse(&[(0, 99, 1), (101, 16383, 2)]).is_err());
        assert!(parse(&[(0, 99, 1)]).is_err());
        assert!(parse(&[(0, 16383, 3)]).is_err());
    }
}
