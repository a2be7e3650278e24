//! Waits for a deployment to be well, asking only what any client may ask.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use roostdb::{
    cluster::admin::{FORMAT, Report, Request},
    codec,
    layout::Layout,
};
use roostdb_client::{Client, Error, Options, Reply, Value};
use tokio::time::sleep;

use super::{Target, trace};

const POLL: Duration = Duration::from_millis(100);
/// Short, so that a call lost to a fault does not hide the recovery.
const FIRST_DEADLINE: Duration = Duration::from_secs(1);

impl Target {
    /// Every node, but for one, takes a write and a strong read for every shard.
    pub async fn all_serve(self, but: Option<usize>) {
        let placement = &self.layout.placement;
        let key_on = |shard| {
            let mut keys = (0..).map(|nth| format!("probe{nth}"));
            let has_slots = placement.slot_count(shard) > 0;
            has_slots.then(|| keys.find(|key| placement.of_name(key) == shard).unwrap())
        };
        let keys: Vec<String> = self.layout.shard_ids().filter_map(key_on).collect();
        let serves = async |node| {
            for key in &keys {
                self.insist(node, &["SET", key, "1"]).await;
                self.insist(node, &["GET", key]).await;
            }
        };
        join_all(self.nodes().filter(|&node| Some(node) != but).map(serves)).await;
    }

    /// Waits until each shard is led by the node that should, and gives the terms.
    pub async fn rightful_terms(self) -> Vec<i64> {
        let mut terms = Vec::new();
        for (shard, place) in (0..).zip(&self.layout.shards) {
            terms.push(loop {
                let replicas =
                    self.status(place.replicas[0].node.index(), ["shard", "leads", "term"]);
                match replicas.await.into_iter().find(|replica| replica[..2] == [shard, 1]) {
                    Some([.., term]) => break term,
                    None => sleep(POLL).await,
                }
            });
        }
        terms
    }

    /// No write is still under way, and the replicas of every shard hash equal.
    pub async fn at_rest(self) {
        // Its entry on each shard settles every entry before it.
        self.verify().await;
        for node in self.nodes() {
            while self.status(node, ["outbox"]).await.iter().any(|&[bytes]| bytes > 0) {
                sleep(POLL).await;
            }
        }
        self.verify().await;
    }

    /// Makes a request of `roostdb cluster`, once, of any node.
    pub async fn administer(&self, request: &Request) -> Result<Layout, Error> {
        let options = Options { retries: 0, ..self.seeded_options() };
        let node = Client::for_node(self.addr(self.any_node()), options);
        let words = [&b"CLUSTER"[..], b"CHANGE", &codec::encode(&(FORMAT, request))];
        let reply = node.command(&words).await?.decode::<Bytes>()?;
        Ok(codec::decode::<Report>(&reply).unwrap().layout)
    }

    async fn verify(&self) {
        loop {
            let reply = self.insist(self.any_node(), &["CLUSTER", "VERIFY"]).await;
            let report = String::from_utf8_lossy(reply.bytes());
            if !report.contains("none:") {
                let shards = numbers(&reply, ["equal"]);
                return assert_eq!(shards, vec![[1]; self.layout.shards.len()], "{report}");
            }
            sleep(POLL).await;
        }
    }

    async fn status<const N: usize>(&self, node: usize, fields: [&str; N]) -> Vec<[i64; N]> {
        numbers(&self.insist(node, &["CLUSTER", "STATUS"]).await, fields)
    }

    async fn insist(&self, node: usize, words: &[&str]) -> Reply {
        let mut deadline = FIRST_DEADLINE;
        loop {
            let options = Options { deadline, ..self.seeded_options() };
            deadline += FIRST_DEADLINE / 4;
            match Client::for_node(self.addr(node), options).command(words).await {
                Ok(reply) => return reply,
                Err(error) => {
                    trace::note(format_args!("probe of n{node}: {words:?}: {error}"));
                    assert!(error.is_transient(), "{words:?}: {error}");
                }
            }
            sleep(POLL).await;
        }
    }
}

/// These fields of each map in an array.
fn numbers<const N: usize>(reply: &Reply, fields: [&str; N]) -> Vec<[i64; N]> {
    let of = |map: &Value<'_>| fields.map(|field| map.get(field).unwrap().as_integer().unwrap());
    reply.value().unwrap().as_array().unwrap().iter().map(of).collect()
}
