//! `INFO`, in Redis's format.

use std::{fmt::Write, sync::atomic::Ordering::Relaxed};

use super::{Service, Session};
use crate::store::Usage;

type Section<'a> = (&'a str, &'a [(&'a str, &'a dyn std::fmt::Display)]);

impl Service {
    pub(super) fn info(&self, session: &Session, wanted: &[&[u8]]) -> String {
        let cluster = &self.cluster;
        let usages: Vec<Usage> =
            cluster.replicas().map(|replica| replica.progress().usage).collect();
        let sum = |part: fn(&Usage) -> usize| usages.iter().map(part).sum::<usize>();
        let (lists, limit) = (self.lists.usage(), cluster.settings.max_memory);
        let led = cluster.replicas().filter(|replica| replica.witness().mark.is_some()).count();
        let sections: [Section; 6] = [
            (
                "Server",
                &[
                    ("roostdb_version", &env!("CARGO_PKG_VERSION")),
                    // Stock clients choose their commands by these two.
                    ("redis_version", &"7.0.0"),
                    ("redis_mode", &"standalone"),
                    ("process_id", &std::process::id()),
                    ("tcp_port", &session.reached.port()),
                    ("uptime_in_seconds", &self.started.elapsed().as_secs()),
                ],
            ),
            ("Clients", &[("connected_clients", &self.clients.load(Relaxed))]),
            (
                "Memory",
                &[
                    ("used_memory", &(sum(Usage::bytes) + lists.bytes)),
                    ("maxmemory", &if limit == usize::MAX { 0 } else { limit }),
                    ("memory_tweets", &sum(|usage| usage.tweet_bytes)),
                    ("memory_users", &sum(|usage| usage.user_bytes)),
                    ("memory_keys", &sum(|usage| usage.key_bytes)),
                    ("memory_retry_keys", &sum(|usage| usage.retry_bytes)),
                    ("memory_outbox", &sum(|usage| usage.outbox_bytes)),
                    ("memory_search", &sum(|usage| usage.search_bytes)),
                    ("memory_friend_lists", &lists.bytes),
                ],
            ),
            // A node listens only once its data is loaded.
            ("Persistence", &[("loading", &0)]),
            (
                "Stats",
                &[
                    ("tweets", &sum(|usage| usage.tweets)),
                    ("keys", &sum(|usage| usage.keys)),
                    ("warm_readers", &lists.readers),
                    ("fanout_lag", &lists.lag),
                    ("forwarded_commands", &self.forwarded.load(Relaxed)),
                ],
            ),
            (
                "Cluster",
                &[
                    ("cluster_enabled", &1),
                    ("shards_hosted", &usages.len()),
                    ("shards_led", &led),
                    ("elections", &cluster.elections()),
                ],
            ),
        ];
        let is = |name: &str| wanted.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
        let wants_all = wanted.is_empty() || ["all", "default", "everything"].into_iter().any(is);
        let section = |(name, fields): &Section| {
            fields.iter().fold(format!("# {name}\r\n"), |mut text, (field, value)| {
                _ = write!(text, "{field}:{value}\r\n");
                text
            })
        };
        let shown = sections.iter().filter(|(name, _)| wants_all || is(name));
        shown.map(section).collect::<Vec<_>>().join("\r\n")
    }
}
