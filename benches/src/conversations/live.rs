//! The time from sending a post to its arrival at readers who are blocked in `STREAM.POLL`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Counted, Suite};
use crate::load::{Shape, Store, perform_all};
use crate::report::{Figure, Target, announce, rounded};
use crate::resp::{Connection, Requests};
use crate::timeline::on_roost;

/// How many readers each author has, and how many authors each reader.
const FOLLOWERS: u32 = 100;
const POSTS_TO_ALL: usize = 5;
const PATIENCE: Duration = Duration::from_secs(60);

/// A tweet's ID and when a reader got it, or why the reader has stopped.
type Arrival = Result<(u64, Instant)>;

impl Suite<'_> {
    pub(super) async fn live_feed(&mut self) -> Result<()> {
        announce("blocking readers");
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
        let (roost, readers) = (self.node().await?, self.args.readers);
        let follows = (0..readers).map(|reader| {
            let author = |nth| format!(" a{}", (reader + nth * (readers / FOLLOWERS)) % readers);
            let authors: String = (0..FOLLOWERS).map(author).collect();
            Counted(format!("USER.FOLLOW r{reader} star{authors}"), u64::from(FOLLOWERS) + 1)
        });
        perform_all(&roost, Shape::depth(1), follows).await?;
        let (address, (arrivals, mut arrived)) =
            (roost.servers()[0].address, channel(readers as usize));
        let mut tasks = JoinSet::new();
        for reader in (0..readers).map(|reader| format!("r{reader}")) {
            let (mut connection, arrivals) = (Connection::open(address).await?, arrivals.clone());
            let mut start = connection.call(&["STREAM.POLL", &reader]).await?;
            start.array_of(2)?;
            let cursor = start.text()?.to_owned();
            tasks.spawn(async move {
                let ended = listen(connection, &reader, cursor, &arrivals).await;
                _ = arrivals.send(ended).await;
            });
        }
        roost.settle().await?;
        roost.expect_warm(readers as usize).await?;

        announce("posts to blocked readers");
        let mut poster = Connection::open(address).await?;
        let (mut last_us, start) = (Histogram::<u64>::new(3)?, Instant::now());
        for author in (0..readers).cycle().take_while(|_| start.elapsed() < self.options.seconds) {
            let took = deliver(&mut poster, &format!("a{author}"), FOLLOWERS, &mut arrived).await?;
            last_us.record(took.as_micros().try_into()?)?;
        }
        let mut to_all = Duration::ZERO;
        for _ in 0..POSTS_TO_ALL {
            roost.settle().await?;
            to_all = to_all.max(deliver(&mut poster, "star", readers, &mut arrived).await?);
        }

        let figure = |name: &str, quantile: f64| {
            let name = format!("A post reaches the last of {FOLLOWERS} blocked followers, {name}");
            Figure::new(name, last_us.value_at_quantile(quantile) as f64 / 1e3, " ms")
        };
        self.report.figure(figure("p50", 0.5));
        self.report.figure(figure("p99", 0.99).target(Target::AtMost(10.0)));
        let readers = rounded(readers.into());
        let name = format!("A post reaches the last of all {readers}, worst of {POSTS_TO_ALL}");
        self.report.figure(Figure::new(name, to_all.as_secs_f64() * 1e3, " ms"));
        self.report.note(format!(
            "{readers} readers were blocked, each on a connection of their own. The {} posts were \
             sent one at a time, each as soon as the last had reached every follower, and timed \
             from before the post was sent and synced.",
            rounded(last_us.len() as f64)
        ));
        Ok(())
    }
}

/// Ends only with an error.
async fn listen(
    mut connection: Connection,
    reader: &str,
    mut cursor: String,
    arrivals: &Sender<Arrival>,
) -> Arrival {
    let mut requests = Requests::default();
    loop {
        let words = ["STREAM.POLL", reader, "CURSOR", &cursor, "BLOCK", "300000"];
        requests.command(&words.map(str::as_bytes));
        connection.send(&mut requests).await?;
        let mut reply = connection.reply().await?;
        let at = Instant::now();
        reply.array_of(2)?;
        cursor = reply.text()?.to_owned();
        for _ in 0..reply.array()? {
            arrivals.send(Ok((on_roost::tweet(&mut reply)?.id, at))).await?;
        }
    }
}

/// Posts, and gives the time until the last follower had the tweet.
async fn deliver(
    poster: &mut Connection,
    author: &str,
    followers: u32,
    arrived: &mut Receiver<Arrival>,
) -> Result<Duration> {
    let (text, sent) = ("x".repeat(200), Instant::now());
    let posted = poster.call(&["TWEET.POST", author, &text]).await?.number()?;
    let mut last = sent;
    for _ in 0..followers {
        let arrival = timeout(PATIENCE, arrived.recv()).await.ok().flatten();
        let (id, at) = arrival.context("a follower did not get a post")??;
        ensure!(id == posted, "a reader got {id} where {posted} was due");
        last = last.max(at);
    }
    Ok(last - sent)
}
