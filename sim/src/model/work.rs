//! What a deployment does in a second.
//!
//! Much of it is batched: log entries, syncs, barrier rounds, feed replies, packets. Each such lane
//! sends what has gathered during a window, so its cost a request falls as the rate rises.

use serde::{Deserialize, Serialize};

use super::{Kind, Model, PAGE, Profile, Role, Tally, occupied};
use crate::inputs::{Consistency, Inputs};

const HEARTBEATS_PER_SECOND: f64 = 20.0;
/// A mover drops delivered effects this long after it could.
const TRIM_DELAY: f64 = 0.1;
/// A barrier round starts when the last one ends, or after this long.
const BARRIER_PACE: f64 = 0.002;

// Estimates from the formats, where the profile has measurements.
/// A tweet's ID, author, time and framing, in a reply or a log entry.
const TWEET_FRAMING_BYTES: f64 = 70.0;
/// A call or its answer, less what it carries, and a packet's headers.
const CALL_BYTES: f64 = 40.0;
const PACKET_BYTES: f64 = 80.0;
/// A name and a number: a feed event, a replica's word in a barrier, an account in a merge.
const FACT_BYTES: f64 = 24.0;
/// A sync writes at least a page.
const SYNC_BYTES: f64 = 4096.0;
/// A tweet is logged on its author's shard and on its own, and sealed into a segment; snapshots
/// then write about as much again as the log.
const DISK_COPIES: f64 = 5.0;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Waking a node that had nothing to do.
    Wake,
    /// Reading a client's batch of requests and writing its replies.
    Exchange,
    /// Parsing and routing a request for a page, and finding its IDs.
    Page,
    /// Finding and formatting one tweet of a page.
    SentTweet,
    SentByte,
    /// Bringing one tweet from another node.
    RemoteTweet,
    /// One followed account's part in building a friend list.
    MergedAccount,
    /// One shard's part in building a friend list.
    MergedShard,
    /// Bringing that part from another node.
    RemoteMerge,
    /// One replica's word in a barrier round.
    Witness,
    /// Applying a post on one replica.
    Post,
    /// Logging, storing and indexing a byte of text on one replica.
    PostedByte,
    /// Carrying a post to another shard, on one replica.
    Move,
    /// One Raft entry on one replica.
    Entry,
    /// One write and sync of a node's log.
    Sync,
    /// Putting an ID into a friend list.
    Push,
    /// One node's look at one new tweet.
    FeedEvent,
    /// A call to a peer and its answer, at both ends.
    Call,
    /// The system calls that carry a batch of calls there and back.
    Packet,
    /// One heartbeat to one follower.
    Heartbeat,
}

impl Kind for Task {}

impl Task {
    /// A node does these under one lock, so on one core at most.
    pub const UPDATER: &[Self] = &[Self::Push, Self::FeedEvent];
    /// A replica does these one after another.
    pub const WRITER: &[Self] = &[Self::Post, Self::PostedByte, Self::Move, Self::Entry];

    pub fn role(self) -> Role {
        match self {
            Self::Post | Self::PostedByte | Self::Move | Self::Entry | Self::Sync => Role::Replica,
            Self::Heartbeat => Role::Replica,
            Self::FeedEvent => Role::Everyone,
            _ => Role::Leader,
        }
    }
}

/// Requests a second, and the state that they meet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub posts: f64,
    pub friend_pages: f64,
    pub user_pages: f64,
    /// The share of the users who have a friend list.
    pub warmth: f64,
    /// The share of friend pages that are merged.
    pub merged: f64,
    /// How much longer than on an idle node a batch has to gather, because the CPU is busy.
    pub slack: f64,
}

impl Traffic {
    /// `posts` and `pages` a second, when `warmth` of the readers have a list.
    pub fn new(inputs: &Inputs, posts: f64, pages: f64, warmth: f64) -> Self {
        let user_pages = pages * inputs.user_pages;
        let friend_pages = pages - user_pages;
        Self { posts, friend_pages, user_pages, warmth, merged: 1.0 - warmth, slack: 0.0 }
    }

    pub fn requests(&self) -> f64 {
        self.posts + self.friend_pages + self.user_pages
    }

    /// A node answers a pipeline a run of reads or of writes at a time, each after the last. So a
    /// mix is batched far less than its `depth` suggests.
    pub fn runs(&self, depth: f64) -> Runs {
        let writes = self.posts / self.requests().max(f64::MIN_POSITIVE);
        let (batches, turns) = (self.requests() / depth, (depth - 1.0) * writes * (1.0 - writes));
        Runs { reads: batches * (1.0 - writes + turns), writes: batches * (writes + turns) }
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            posts: self.posts * factor,
            friend_pages: self.friend_pages * factor,
            user_pages: self.user_pages * factor,
            ..self
        }
    }
}

/// Runs a second.
#[derive(Clone, Copy, Debug)]
pub struct Runs {
    reads: f64,
    writes: f64,
}

impl Runs {
    pub fn total(self) -> f64 {
        self.reads + self.writes
    }
}

/// The work of all nodes together, in a second.
#[derive(Clone, Debug)]
pub struct Work {
    pub tasks: Tally<Task>,
    /// The calls, by what they are for.
    pub calls: Calls,
    /// Bytes sent.
    pub network: f64,
    /// Bytes written.
    pub disk: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Calls {
    pub fetch: f64,
    pub merge: f64,
    pub barrier: f64,
    pub feed: f64,
    pub write: f64,
}

impl Calls {
    pub fn total(&self) -> f64 {
        self.fetch + self.merge + self.barrier + self.feed + self.write
    }
}

/// The batches a second of `lanes` lanes that share `rate` arrivals.
fn batches(rate: f64, lanes: f64, window: f64) -> f64 {
    if lanes <= 0.0 { 0.0 } else { rate / (1.0 + rate / lanes * window) }
}

impl Model {
    /// The time for a majority to have an entry on disk, on idle nodes.
    pub fn commit_time(&self, profile: &Profile) -> f64 {
        let hops = if self.layout.replicas > 1 { 2.0 } else { 0.0 };
        profile.sync_seconds + hops * self.inputs.network_hop
    }

    /// The cores that the writers of a node's replicas can use.
    pub fn writer_cores(&self) -> f64 {
        let hosted = (self.layout.shards * self.layout.replicas).div_ceil(self.layout.nodes);
        self.inputs.server_cores.min(hosted as f64)
    }

    pub fn needs_barrier(&self) -> bool {
        self.inputs.consistency == Consistency::Strong && self.layout.nodes > 1
    }

    /// The time that a node takes to call `peers` peers and take their answers. One task does that,
    /// while each link has a task of its own.
    pub fn asking_time(&self, peers: usize, profile: &Profile) -> f64 {
        let each =
            profile.price(Task::Call) + profile.price(Task::Packet) / self.inputs.server_cores;
        peers as f64 * each / 2.0
    }

    /// The time between barrier rounds on a node that always has readers waiting. On a large fleet it
    /// is the asking that makes a round last.
    pub fn barrier_pace(&self, slack: f64, profile: &Profile) -> f64 {
        let asking = self.asking_time(self.layout.nodes - 1, profile);
        (BARRIER_PACE.min(2.0 * self.inputs.network_hop) + slack).max(BARRIER_PACE.min(asking))
    }

    pub fn work(&self, traffic: &Traffic, profile: &Profile) -> Work {
        let (inputs, layout) = (&self.inputs, &self.layout);
        let [nodes, shards, replicas] =
            [layout.nodes, layout.shards, layout.replicas].map(|count| count as f64);
        let (remote, depth, slack) = (layout.remote(), inputs.pipeline_depth, traffic.slack);
        let pages = traffic.friend_pages + traffic.user_pages;
        let exchanges = traffic.requests() / depth;
        let runs = traffic.runs(depth);
        // A run reaches a lane as one arrival, however many of its requests do.
        let bursts = |runs: f64, requests: f64, chance: f64, lanes: f64| {
            let length = requests / runs.max(f64::MIN_POSITIVE);
            runs * lanes * (1.0 - (1.0 - (chance / lanes).min(1.0)).powf(length))
        };

        let user_page = self.user_page_length();
        let sent = traffic.friend_pages * PAGE + traffic.user_pages * user_page;
        let spread = |bins: f64| {
            traffic.friend_pages * occupied(bins, PAGE)
                + traffic.user_pages * occupied(bins, user_page)
        };
        let merges = traffic.friend_pages * traffic.merged;
        let accounts = inputs.following + 1.0;
        let rounds = if self.needs_barrier() {
            batches(runs.reads, self.leaders(), self.barrier_pace(slack, profile))
        } else {
            0.0
        };

        let gather = self.commit_time(profile) + slack;
        let led = (shards / self.leaders()).max(1.0);
        let entries = batches(bursts(runs.writes, traffic.posts, 1.0, led), shards, gather);
        let routes = shards * (shards - 1.0);
        let moved = traffic.posts * (1.0 - 1.0 / shards);
        let posts_per_entry = traffic.posts / entries.max(f64::MIN_POSITIVE);
        let parcels = entries * occupied(shards, posts_per_entry) * (1.0 - 1.0 / shards);
        let deliveries = batches(parcels, routes, gather);
        let trims = batches(deliveries, routes, TRIM_DELAY);
        let all_entries = entries + batches(deliveries + trims, shards, gather);
        let syncs = batches(all_entries * replicas, nodes, profile.sync_seconds + slack);

        let calls = Calls {
            fetch: spread(self.leaders()) * remote,
            merge: merges * occupied(self.leaders(), accounts) * remote,
            barrier: rounds * (nodes - 1.0),
            feed: batches(entries, shards, 2.0 * inputs.network_hop + slack) * nodes * remote,
            write: all_entries * (replicas - 1.0) + deliveries * (1.0 - 1.0 / nodes),
        };
        // The calls that one run of reads makes to one peer leave together.
        let fetches = calls.fetch / pages.max(f64::MIN_POSITIVE);
        let fetch_packets = bursts(runs.reads, pages, fetches, (nodes - replicas).max(1.0));
        let links = nodes * (nodes - 1.0);
        let sends = calls.total() - calls.fetch + fetch_packets;
        let packets = batches(sends, links, slack * profile.gathering.on_links);
        let heartbeats = shards * (replicas - 1.0) * HEARTBEATS_PER_SECOND;

        let tasks = Tally::from_iter([
            (Task::Wake, batches(exchanges, nodes, slack)),
            (Task::Exchange, exchanges),
            (Task::Page, pages),
            (Task::SentTweet, sent),
            (Task::SentByte, sent * (1.0 + remote) * inputs.tweet_bytes),
            (Task::RemoteTweet, sent * remote),
            (Task::MergedAccount, merges * accounts),
            (Task::MergedShard, merges * occupied(shards, accounts)),
            (Task::RemoteMerge, merges * occupied(shards, accounts) * remote),
            (Task::Witness, rounds * shards * replicas),
            (Task::Post, traffic.posts * replicas),
            (Task::PostedByte, traffic.posts * replicas * inputs.tweet_bytes),
            (Task::Move, moved * replicas),
            (Task::Entry, all_entries * replicas),
            (Task::Sync, syncs),
            (Task::Push, traffic.posts * accounts * traffic.warmth),
            (Task::FeedEvent, traffic.posts * nodes),
            (Task::Call, calls.total()),
            (Task::Packet, packets),
            (Task::Heartbeat, heartbeats),
        ]);
        let tweet = inputs.tweet_bytes + TWEET_FRAMING_BYTES;
        let copies = sent * (1.0 + remote) + traffic.posts * (replicas - 1.0) + moved * replicas;
        let facts = tasks.of(Task::Witness)
            + (tasks.of(Task::FeedEvent) + tasks.of(Task::MergedAccount) * PAGE) * remote;
        let network = copies * tweet
            + facts * FACT_BYTES
            + 2.0 * (calls.total() + heartbeats) * CALL_BYTES
            + (2.0 * (packets + heartbeats) + exchanges) * PACKET_BYTES;
        let disk = traffic.posts * replicas * tweet * DISK_COPIES + syncs * SYNC_BYTES;
        Work { tasks, calls, network, disk }
    }

    /// Most users have written few tweets, so their pages can be short.
    fn user_page_length(&self) -> f64 {
        let tweets = self.inputs.users * self.inputs.tweets_per_user;
        let classes = self.workload.author_classes();
        classes.iter().map(|(each, class)| class * (tweets * each).min(PAGE)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::parse;
    use crate::model::Layout;

    fn work(source: &str, nodes: usize, posts: f64, pages: f64) -> Work {
        let inputs = parse(source).unwrap();
        let model = Model::new(&inputs, Layout::new(&inputs, nodes).unwrap());
        model.work(&Traffic::new(&inputs, posts, pages, 1.0), &Profile::shipped())
    }

    #[test]
    fn a_lone_node_calls_nobody() {
        let work = work("replicas = 1", 1, 100.0, 6000.0);
        assert_eq!((work.calls.total(), work.tasks.of(Task::Packet)), (0.0, 0.0));
    }

    #[test]
    fn a_rare_request_shares_nothing() {
        let calls = work("", 600, 1e-3, 1e-3).calls;
        for (found, expected) in [(calls.barrier, 599.0), (calls.feed, 597.0), (calls.fetch, 19.6)]
        {
            assert!((found / 1e-3 / expected - 1.0).abs() < 0.01, "{calls:?}");
        }
        assert_eq!(work("consistency = 'stale'", 600, 1.0, 1.0).calls.barrier, 0.0);
    }

    #[test]
    fn a_flood_of_reads_needs_one_round_after_another_and_no_more() {
        let rounds_per_node = work("", 3, 0.0, 1e9).calls.barrier / 2.0 / 3.0;
        assert!((rounds_per_node - 1.0 / 200e-6).abs() < 1.0, "{rounds_per_node}");
        let on_a_fleet = work("", 3000, 0.0, 1e12).calls.barrier / 2999.0 / 1000.0;
        assert!((on_a_fleet - 1.0 / BARRIER_PACE).abs() < 1.0, "{on_a_fleet}");
    }
}
