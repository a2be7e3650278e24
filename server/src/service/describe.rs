//! The `CLUSTER` commands.

use roostdb_protocol::{Error, Slot, command::Cluster as Asked, resp::Replies, slot::SLOT_COUNT};

use super::{Service, Session};
use crate::layout::{NodeId, ShardId};

impl Service {
    pub(super) async fn describe(
        &self,
        session: &Session,
        asked: &Asked<'_>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        match asked {
            Asked::KeySlot(key) => out.integer(Slot::of(key).0),
            Asked::Slots => self.slots(session, &self.leaders().await, out),
            Asked::Map => self.map(session, &self.leaders().await, out),
            Asked::Info => out.bulk(self.health(&self.leaders().await)),
            Asked::Status => self.status(out),
            Asked::Backup(request) => out.bulk(self.cluster.back_up(request).await?),
            Asked::Verify => self.verify(session, out).await?,
        }
        Ok(())
    }

    /// By shard, the leader that a majority stands behind now.
    async fn leaders(&self) -> Vec<Option<NodeId>> {
        let layout = &self.cluster.layout;
        let confirmed = self.cluster.barrier(layout.shard_ids().collect()).await;
        layout.shard_ids().map(|shard| confirmed.get(&shard).map(|&(leader, _)| leader)).collect()
    }

    /// A lone node has no address of its own: it is wherever it was reached.
    fn addr(&self, session: &Session, node: NodeId) -> String {
        let layout = &self.cluster.layout;
        if layout.is_lone() { session.reached.to_string() } else { layout.addr(node).to_owned() }
    }

    fn slots(&self, session: &Session, leaders: &[Option<NodeId>], out: &mut Replies) {
        let shards = &self.cluster.layout.shards;
        out.array(shards.iter().map(|shard| shard.slots.len()).sum());
        for (shard, leader) in shards.iter().zip(leaders) {
            // Stock clients refuse a map with a gap, and this node forwards whatever it is sent.
            let node = leader.unwrap_or(self.cluster.me);
            let addr = self.addr(session, node);
            let (host, port) = addr.rsplit_once(':').unwrap_or_default();
            for slots in &shard.slots {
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

    fn map(&self, session: &Session, leaders: &[Option<NodeId>], out: &mut Replies) {
        let layout = &self.cluster.layout;
        out.array(layout.shards.len());
        for (number, (shard, leader)) in layout.shards.iter().zip(leaders).enumerate() {
            out.map(5);
            out.bulk("shard");
            out.integer(number);
            out.bulk("cluster");
            out.bulk(&layout.clusters[shard.cluster]);
            out.bulk("slots");
            out.array(2 * shard.slots.len());
            shard
                .slots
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
            shard.replicas.iter().for_each(|&node| out.bulk(self.addr(session, node)));
        }
    }

    fn health(&self, leaders: &[Option<NodeId>]) -> String {
        let layout = &self.cluster.layout;
        let led = layout.shards.iter().zip(leaders).filter(|(_, leader)| leader.is_some());
        let served: usize = led.flat_map(|(shard, _)| &shard.slots).map(|slots| slots.len()).sum();
        let failed = usize::from(SLOT_COUNT) - served;
        format!(
            "cluster_state:{}\r\ncluster_slots_assigned:{SLOT_COUNT}\r\ncluster_slots_ok:{served}\r\n\
             cluster_slots_pfail:0\r\ncluster_slots_fail:{failed}\r\ncluster_known_nodes:{}\r\ncluster_size:{}\r\n",
            if failed == 0 { "ok" } else { "fail" },
            layout.nodes.len(),
            layout.shards.len(),
        )
    }

    fn status(&self, out: &mut Replies) {
        out.array(self.cluster.replicas().count());
        for replica in self.cluster.replicas() {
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
        for shard in self.cluster.layout.shard_ids() {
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
