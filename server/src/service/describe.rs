//! The `CLUSTER` commands.

use std::sync::Arc;

use roostdb_protocol::{Error, Slot, command::Cluster as Asked, resp::Replies, slot::SLOT_COUNT};

use super::{Service, Session};
use crate::{
    cluster::Map,
    layout::{LONE, NodeId, ShardId},
};

/// A map, and by shard the leader that a majority stands behind now.
struct Survey(Arc<Map>, Vec<Option<NodeId>>);

impl Service {
    pub(super) async fn describe(
        &self,
        session: &Session,
        asked: &Asked<'_>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        match asked {
            Asked::KeySlot(key) => out.integer(Slot::of(key).0),
            Asked::Slots => self.slots(session, &self.survey().await, out),
            Asked::Map => self.map(session, &self.survey().await, out),
            Asked::Info => out.bulk(self.health(&self.survey().await)),
            Asked::Status => self.status(out),
            Asked::Backup(request) => out.bulk(self.cluster.back_up(request).await?),
            Asked::Change(request) => out.bulk(self.cluster.administer(request).await?),
            Asked::Verify => self.verify(session, out).await?,
        }
        Ok(())
    }

    async fn survey(&self) -> Survey {
        let confirmed = self.cluster.barrier(self.cluster.layout().shard_ids().collect()).await;
        let map = Arc::clone(&self.cluster.map());
        let leader = |shard| confirmed.get(&shard).map(|&(leader, _)| leader);
        let leaders = map.layout.shard_ids().map(leader).collect();
        Survey(map, leaders)
    }

    /// A lone node has no address of its own: it is wherever it was reached.
    fn addr(&self, session: &Session, node: NodeId) -> String {
        match self.cluster.layout().addr(node) {
            LONE => session.reached.to_string(),
            addr => addr.to_owned(),
        }
    }

    fn slots(&self, session: &Session, Survey(map, leaders): &Survey, out: &mut Replies) {
        let shards = || map.layout.shard_ids();
        out.array(shards().map(|shard| map.placement.slots(shard).len()).sum());
        for (shard, leader) in shards().zip(leaders) {
            // Stock clients refuse a map with a gap, and this node forwards whatever it is sent.
            let node = leader.unwrap_or(self.cluster.me);
            let addr = self.addr(session, node);
            let (host, port) = addr.rsplit_once(':').unwrap_or_default();
            for slots in map.placement.slots(shard) {
                out.array(3);
                out.integer(*slots.start());
                out.integer(*slots.end());
                out.array(3);
                out.bulk(host.trim_matches(['[', ']']));
                out.integer(port.parse::<u16>().unwrap_or_default());
                out.bulk(format!("{:040x}", node.0 + 1));
            }
        }
    }

    fn map(&self, session: &Session, Survey(map, leaders): &Survey, out: &mut Replies) {
        let layout = &map.layout;
        out.array(layout.shards.len());
        for (number, (shard, leader)) in layout.shard_ids().zip(layout.shards.iter().zip(leaders)) {
            let slots = map.placement.slots(number);
            out.map(5);
            out.bulk("shard");
            out.integer(number.0);
            out.bulk("cluster");
            out.bulk(&layout.clusters[shard.cluster]);
            out.bulk("slots");
            out.array(2 * slots.len());
            slots
                .iter()
                .flat_map(|slots| [*slots.start(), *slots.end()])
                .for_each(|slot| out.integer(slot));
            out.bulk("leader");
            match leader {
                Some(leader) => out.bulk(self.addr(session, *leader)),
                None => out.null(),
            }
            out.bulk("replicas");
            out.array(shard.replicas.len());
            shard.replicas.iter().for_each(|seat| out.bulk(self.addr(session, seat.node)));
        }
    }

    fn health(&self, Survey(map, leaders): &Survey) -> String {
        let layout = &map.layout;
        let led = layout.shard_ids().zip(leaders).filter(|(_, leader)| leader.is_some());
        let served: usize = led.map(|(shard, _)| map.placement.slot_count(shard)).sum();
        let failed = usize::from(SLOT_COUNT) - served;
        format!(
            "cluster_state:{}\r\ncluster_slots_assigned:{SLOT_COUNT}\r\ncluster_slots_ok:{served}\r\n\
             cluster_slots_pfail:0\r\ncluster_slots_fail:{failed}\r\ncluster_known_nodes:{}\r\ncluster_size:{}\r\n",
            if failed == 0 { "ok" } else { "fail" },
            layout.node_ids().count(),
            layout.shards.len(),
        )
    }

    fn status(&self, out: &mut Replies) {
        let map = self.cluster.map();
        out.array(map.replicas().count());
        for replica in map.replicas() {
            let (witness, progress) = (replica.witness(), replica.progress());
            out.counts(&[
                ("shard", replica.id().0.into()),
                ("leads", witness.mark.is_some().into()),
                ("term", witness.term),
                ("applied", progress.applied.map_or(0, |id| id.index)),
                ("tweets", progress.usage.tweets as u64),
                ("memory", progress.usage.bytes() as u64),
                ("outbox", progress.usage.outbox_bytes as u64),
            ]);
        }
    }

    async fn verify(&self, session: &Session, out: &mut Replies) -> Result<(), Error> {
        let mut shards = Vec::new();
        for shard in self.cluster.layout().shard_ids() {
            shards.push((shard, self.cluster.verify(shard).await?));
        }
        out.array(shards.len());
        for (ShardId(shard), checked) in shards {
            let is_equal = checked.iter().all(|(_, hash)| hash.is_ok() && *hash == checked[0].1);
            out.map(3);
            out.bulk("shard");
            out.integer(shard);
            out.bulk("equal");
            out.integer(u8::from(is_equal));
            out.bulk("hashes");
            out.map(checked.len());
            for (node, hash) in checked {
                out.bulk(self.addr(session, node));
                out.bulk(
                    hash.map_or_else(
                        |cause| format!("none: {cause}"),
                        |hash| format!("{hash:016x}"),
                    ),
                );
            }
        }
        Ok(())
    }
}
