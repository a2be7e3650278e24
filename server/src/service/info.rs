//! `INFO`, in Redis's format, and the figures that it shares with the metrics.

use std::{
    fmt::{Display, Write},
    sync::atomic::Ordering::Relaxed,
};

use super::{Service, Session};
use crate::{store::Usage, timeline::ListUsage};

type Section<'a> = (&'a str, &'a [(&'a str, &'a dyn Display)]);

impl Service {
    pub fn uptime_s(&self) -> u64 {
        self.started.elapsed().as_secs()
    }

    pub fn connected(&self) -> usize {
        self.clients.load(Relaxed)
    }

    pub fn forwarded(&self) -> u64 {
        self.forwarded.load(Relaxed)
    }

    /// In bytes. They add up to what counts against the memory limit.
    pub fn memory_by_kind(&self, lists: &ListUsage) -> Vec<(&'static str, usize)> {
        vec![
            ("tweets", self.sum(|usage| usage.tweet_bytes)),
            ("users", self.sum(|usage| usage.user_bytes)),
            ("keys", self.sum(|usage| usage.key_bytes)),
            ("retry_keys", self.sum(|usage| usage.retry_bytes)),
            ("outbox", self.sum(|usage| usage.outbox_bytes)),
            ("search", self.sum(|usage| usage.search_bytes)),
            ("friend_lists", lists.bytes),
        ]
    }

    fn sum(&self, part: fn(&Usage) -> usize) -> usize {
        self.cluster.total(part)
    }

    pub(super) fn info(&self, session: &Session, wanted: &[&[u8]]) -> String {
        let cluster = &self.cluster;
        let (lists, limit) = (self.lists.usage(), cluster.settings.max_memory);
        let kinds = self.memory_by_kind(&lists);
        let mut sizes = vec![
            ("used_memory".to_owned(), kinds.iter().map(|&(_, bytes)| bytes).sum()),
            ("spilled_tweet_bytes".to_owned(), self.sum(|usage| usage.spilled_bytes)),
            ("maxmemory".to_owned(), if limit == usize::MAX { 0 } else { limit }),
        ];
        sizes.extend(kinds.iter().map(|&(kind, bytes)| (format!("memory_{kind}"), bytes)));
        let memory: Vec<(&str, &dyn Display)> =
            sizes.iter().map(|(name, bytes)| (name.as_str(), bytes as _)).collect();
        let led = cluster.map().replicas().filter(|replica| replica.leads()).count();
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
                    ("uptime_in_seconds", &self.uptime_s()),
                ],
            ),
            ("Clients", &[("connected_clients", &self.connected())]),
            ("Memory", &memory),
            // A node listens only once its data is loaded.
            ("Persistence", &[("loading", &0)]),
            (
                "Stats",
                &[
                    ("tweets", &self.sum(|usage| usage.tweets)),
                    ("keys", &self.sum(|usage| usage.keys)),
                    ("warm_readers", &lists.readers),
                    ("fanout_lag", &lists.lag),
                    ("forwarded_commands", &self.forwarded()),
                ],
            ),
            (
                "Cluster",
                &[
                    ("cluster_enabled", &1),
                    ("shards_hosted", &cluster.map().replicas().count()),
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
