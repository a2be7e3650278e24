//! The published design: a pool of servers for each kind of data, sized by memory alone.

use super::{Figure, Machines, Part, Resource, Sizing};
use crate::inputs::{Design, Inputs};
use crate::units::{DAY, bytes, count, rate, time};

const ID_BYTES: f64 = 8.0;
/// A tweet's ID and a follower's.
const PAIR_BYTES: f64 = 16.0;
const GRAPH_OVERHEAD: f64 = 1.1;

/// The parts of the design.
pub struct Pools {
    pub tweet_store: Part,
    pub friend_streams: Part,
    pub user_streams: Part,
    pub follow_graph: Part,
    pub post_queue: Part,
    pub fan_out_queue: Part,
}

/// A number in a product, as it is shown.
type Factor = (f64, fn(f64) -> String);

fn product(factors: &[Factor]) -> (f64, String) {
    let shown: Vec<String> = factors.iter().map(|(value, show)| show(*value)).collect();
    (factors.iter().map(|(value, _)| value).product(), shown.join(" × "))
}

fn figure(name: &'static str, factors: &[Factor], show: fn(f64) -> String) -> Figure {
    let (value, working) = product(factors);
    Figure::new(name, working, value, show)
}

impl Pools {
    pub fn new(inputs: &Inputs) -> Self {
        let pool = |name: &'static str, spare: f64, factors: &[Factor]| {
            let (size, working) = product(&[factors, &[(inputs.replicas, count)]].concat());
            let exact = (size.round() / inputs.server_memory).ceil();
            let mut servers = exact.max(inputs.replicas) + spare;
            if servers > inputs.rack_size {
                servers = (servers / inputs.rack_size).ceil() * inputs.rack_size;
            }
            let machines = Machines::new(servers, inputs);
            Part {
                name,
                working,
                bytes: size.round() as u64,
                servers_exact: exact as u64,
                machines,
            }
        };
        let users: Factor = (inputs.users, count);
        let following: Factor = (inputs.following, count);
        let tweet: Factor = (inputs.tweet_bytes, bytes);
        let day: Factor = (DAY, |seconds| format!("{seconds} s"));
        let posts: Factor = (inputs.average_rate, rate);
        let stream: [Factor; 3] = [users, (inputs.stream_cap, count), (ID_BYTES, bytes)];
        let graph: [Factor; 4] = [users, following, (ID_BYTES, bytes), (GRAPH_OVERHEAD, count)];
        Self {
            tweet_store: pool("Tweet store", 0.0, &[users, (inputs.tweets_per_user, count), tweet]),
            friend_streams: pool("Friend streams", 0.0, &stream),
            user_streams: pool("User streams", 0.0, &stream),
            follow_graph: pool("Follow graph", 0.0, &graph),
            post_queue: pool("Post queue", 1.0, &[day, posts, tweet]),
            fan_out_queue: pool(
                "Fan-out queue",
                0.0,
                &[day, posts, following, (PAIR_BYTES, bytes)],
            ),
        }
    }

    pub fn into_parts(self) -> [Part; 6] {
        [
            self.tweet_store,
            self.friend_streams,
            self.user_streams,
            self.follow_graph,
            self.post_queue,
            self.fan_out_queue,
        ]
    }
}

pub(super) fn size(inputs: &Inputs) -> Sizing {
    let parts = Pools::new(inputs).into_parts();
    let servers: f64 = parts.iter().map(|part| part.machines.servers as f64).sum();
    let clusters = parts.iter().map(|part| part.machines.clusters).fold(0, u64::saturating_add);
    let posts: Factor = (inputs.average_rate, rate);
    let tweet: Factor = (inputs.tweet_bytes, bytes);
    let queued = DAY * inputs.average_rate;
    let lasts =
        format!("{} posts ÷ {}, with nothing draining", count(queued), rate(inputs.record_rate));
    let figures = vec![
        figure("A day of tweets", &[(inputs.tweets_per_day, count), tweet], bytes),
        figure("Reads", &[posts, (inputs.reads_per_tweet, count)], rate),
        figure("Fan-out", &[posts, (inputs.following, count)], rate),
        figure("One copy of the post queue", &[(queued, count), tweet], bytes),
        Figure::new("The post queue at the record", lasts, queued / inputs.record_rate, time),
    ];
    Sizing {
        design: Design::Reference,
        bytes: parts.iter().map(|part| part.bytes).fold(0, u64::saturating_add),
        machines: Machines { clusters, ..Machines::new(servers, inputs) },
        binds: Resource::Memory,
        parts: parts.into(),
        figures,
        limits: Vec::new(),
        notes: NOTES.map(str::to_owned).into(),
        inputs: inputs.clone(),
    }
}

const NOTES: [&str; 6] = [
    "This design is sized by memory alone, with no overhead and no headroom. Each queue holds a day.",
    "A pool has at least a server a replica, and whole racks once it outgrows one. The post queue \
     has a spare, which gives the published 4.",
    "Slip: for Twitter in 2013 the publication gives the follow graph as 39 GB, having taken \
     150M × 100 for 1.5 billion. It is 396 GB.",
    "Slip: it gives 300 million reads a second. Its own ratio of 60 makes that 300,000.",
    "Slip: it gives a day's post queue as 84.6 GB, lasting 29 minutes at the record rate. It is \
     86.4 GB and 48 minutes.",
    "Slip: its \"half within 3.5 s, 99% within 5 minutes\" are times to deliver a tweet, not to \
     read a page.",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::parse;

    #[test]
    fn the_published_table_is_derived() {
        let sizing = size(&parse("").unwrap());
        let row = |part: &Part| (part.bytes, part.servers_exact, part.machines.servers);
        let rows: Vec<(u64, u64, u64)> = sizing.parts.iter().map(row).collect();
        let published = [
            (90_000_000_000_000, 352, 360),
            (3_600_000_000_000, 15, 15),
            (3_600_000_000_000, 15, 15),
            (396_000_000_000, 2, 3),
            (259_200_000_000, 2, 4),
            (2_073_600_000_000, 9, 9),
        ];
        assert_eq!(rows, published);
        assert_eq!((sizing.parts[0].machines.racks, sizing.parts[0].machines.clusters), (9, 6));
        let figures: Vec<f64> = sizing.figures.iter().map(|figure| figure.value).collect();
        assert_eq!(figures, [80e9, 300e3, 500e3, 86.4e9, 48.0 * 60.0]);
    }

    #[test]
    fn the_table_follows_the_inputs() {
        let store = Pools::new(&parse("users = '7M'\nreplicas = 2").unwrap()).tweet_store;
        assert_eq!((store.bytes, store.machines.servers), (2_800_000_000_000, 11));
        assert_eq!(store.working, "7M × 1000 × 200 B × 2");
    }
}
