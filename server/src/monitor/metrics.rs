//! `/metrics`. A gauge is read from the node when it is asked for, so it costs nothing in between.

use std::{fmt, sync::Arc};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};

use super::unready_shards;
use crate::{
    layout::ShardId,
    meters::{self, Timings},
    raft::Replica,
    service::Service,
};

type Labels = Vec<(&'static str, String)>;

#[derive(Debug, Default)]
struct Report(Vec<Family>);

#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    samples: Vec<(Labels, Sample)>,
}

#[derive(Debug)]
enum Sample {
    Gauge(u64),
    Counter(u64),
    Histogram { seconds: f64, buckets: Vec<(f64, u64)> },
}

/// There is no service while the data loads.
pub async fn report(service: Option<Arc<Service>>) -> String {
    let mut report = Report::default();
    let version = label("version", env!("CARGO_PKG_VERSION"));
    report.family("version", "1, with the version as a label", [(version, Sample::Gauge(1))]);
    report.gauge("loading", "1 until the data is loaded", service.is_none() as usize);
    if let Some(service) = service {
        report.work(&service);
        report.memory(&service);
        report.shards(&service, &unready_shards(&service.cluster).await);
    }
    let (mut registry, mut text) = (Registry::with_prefix("roostdb"), String::new());
    registry.register_collector(Box::new(report));
    text::encode(&mut text, &registry).expect("a string takes any text");
    text
}

impl Report {
    fn work(&mut self, service: &Service) {
        let kinds =
            [("read", &meters::READS), ("write", &meters::WRITES), ("id", &meters::ID_COMMANDS)];
        self.family(
            "command_seconds",
            "Time to answer a command, with those of its kind that it was pipelined with",
            kinds.map(|(kind, timings)| (label("kind", kind), timings.into())),
        );
        let syncs = [(Labels::new(), (&meters::LOG_SYNCS).into())];
        self.family("log_sync_seconds", "Time to write and sync a batch of the log", syncs);
        let results = [("hit", &meters::LIST_HITS), ("miss", &meters::LIST_MISSES)];
        self.family(
            "friend_list_lookups",
            "Friend stream reads that a warm list served, or that had to merge",
            results
                .map(|(result, count)| (label("result", result), Sample::Counter(count.total()))),
        );
        let (timeouts, wrong) = (meters::SHARD_TIMEOUTS.total(), meters::WRONG_PASSWORDS.total());
        self.counter("shard_timeouts", "Waits for a shard that ended in vain", timeouts);
        self.counter("wrong_passwords", "Logins that were refused", wrong);
        self.counter("forwarded_commands", "Commands for a shard elsewhere", service.forwarded());
        self.counter(
            "elections",
            "Leaders that this node saw elected",
            service.cluster.elections(),
        );
        self.gauge("clients", "Open connections, with those of peers", service.connected());
        self.gauge("clients_limit", "The most connections", service.cluster.settings.max_clients);
        self.gauge("uptime_seconds", "Time since the data was loaded", service.uptime_s() as usize);
    }

    fn memory(&mut self, service: &Service) {
        let lists = service.lists.usage();
        let kinds = service.memory_by_kind(&lists).into_iter();
        let kinds = kinds.map(|(kind, bytes)| (label("kind", kind), Sample::Gauge(bytes as u64)));
        self.family("memory_bytes", "Memory that the data takes", kinds);
        let limit = service.cluster.settings.max_memory;
        self.gauge("memory_limit_bytes", "The most memory that the data may take", limit);
        self.gauge("warm_readers", "Readers who have a friend list here", lists.readers);
        self.gauge("fanout_lag_events", "Events not yet in the friend lists", lists.lag as usize);
    }

    fn shards(&mut self, service: &Service, unready: &[ShardId]) {
        let map = service.cluster.map();
        let mut each = |name, help, read: &dyn Fn(&Replica) -> u64| {
            let sample =
                |replica: &Replica| (label("shard", replica.id()), Sample::Gauge(read(replica)));
            self.family(name, help, map.replicas().map(sample));
        };
        let applied = |replica: &Replica| replica.progress().applied.map_or(0, |id| id.index);
        each("shard_ready", "1 if this replica can serve a strong read", &|replica| {
            (!unready.contains(&replica.id())).into()
        });
        each("shard_leader", "1 if this replica leads", &|replica| replica.leads().into());
        each("shard_term", "The replica's Raft term", &|replica| replica.witness().term);
        each("shard_applied_index", "The last log entry applied", &applied);
        each("shard_tweets", "Tweets held", &|replica| replica.progress().usage.tweets as u64);
        each("shard_outbox_bytes", "Effects not yet delivered to other shards", &|replica| {
            replica.progress().usage.outbox_bytes as u64
        });

        let (mut lags, mut silent) = (Vec::new(), Vec::new());
        for replica in map.replicas().filter(|replica| replica.leads()) {
            let (shard, live) = (label("shard", replica.id()), replica.live_followers());
            for &(seat, last) in &live {
                let labels =
                    [shard.clone(), label("follower", map.layout.addr(seat.node))].concat();
                lags.push((labels, Sample::Gauge(applied(replica).saturating_sub(last))));
            }
            let missing = map.layout.holders(replica.id()).len().saturating_sub(1 + live.len());
            silent.push((shard, Sample::Gauge(missing as u64)));
        }
        self.family("shard_lag_entries", "On a leader, the entries that a follower lacks", lags);
        self.family("shard_silent_followers", "On a leader, followers that do not answer", silent);
    }

    fn gauge(&mut self, name: &'static str, help: &'static str, value: usize) {
        self.family(name, help, [(Labels::new(), Sample::Gauge(value as u64))]);
    }

    fn counter(&mut self, name: &'static str, help: &'static str, total: u64) {
        self.family(name, help, [(Labels::new(), Sample::Counter(total))]);
    }

    fn family(
        &mut self,
        name: &'static str,
        help: &'static str,
        samples: impl IntoIterator<Item = (Labels, Sample)>,
    ) {
        self.0.push(Family { name, help, samples: samples.into_iter().collect() });
    }
}

fn label(name: &'static str, value: impl ToString) -> Labels {
    vec![(name, value.to_string())]
}

impl Collector for Report {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, samples } in &self.0 {
            let Some((_, first)) = samples.first() else { continue };
            let mut family = encoder.encode_descriptor(name, help, None, first.kind())?;
            for (labels, sample) in samples {
                if labels.is_empty() {
                    sample.encode(&mut family)?;
                } else {
                    sample.encode(&mut family.encode_family(labels)?)?;
                }
            }
        }
        Ok(())
    }
}

impl From<&Timings> for Sample {
    fn from(timings: &Timings) -> Self {
        Self::Histogram { seconds: timings.seconds(), buckets: timings.buckets().into() }
    }
}

impl Sample {
    fn kind(&self) -> MetricType {
        match self {
            Self::Gauge(_) => MetricType::Gauge,
            Self::Counter(_) => MetricType::Counter,
            Self::Histogram { .. } => MetricType::Histogram,
        }
    }

    fn encode(&self, encoder: &mut MetricEncoder) -> fmt::Result {
        match self {
            Self::Gauge(value) => encoder.encode_gauge(&i64::try_from(*value).unwrap_or(i64::MAX)),
            Self::Counter(total) => encoder.encode_counter::<NoLabelSet, _, u64>(total, None),
            Self::Histogram { seconds, buckets } => {
                let count = buckets.iter().map(|&(_, count)| count).sum();
                encoder.encode_histogram::<NoLabelSet>(*seconds, count, buckets, None)
            }
        }
    }
}
