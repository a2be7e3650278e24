//! One tweet with very many likes, and one user with very many tweets.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use roostdb_protocol::Slot;

use super::{Counted, Suite};
use crate::load::{DEPTHS, Session, Shape, Store, measure_for, perform_all};
use crate::report::{Figure, Speedup, Target, announce, rounded};
use crate::resp::{Connection, Reply, Requests};
use crate::stores::{Peer, Redis, RedisSession, Roost};
use crate::timeline::on_roost::Command;

/// Two default heartbeats. A longer wait is a stall.
const LONGEST_WAIT_MS: f64 = 100.0;
const HOT_TWEET: &str = "1";

/// A like of the hot tweet by a user who has not liked it. Users are rising numbers, which Redis
/// appends to an intset.
struct Like(u32);

impl Like {
    fn write(&self, command: &[u8], requests: &mut Requests) {
        requests.begin(3).word(command).word(HOT_TWEET.as_bytes()).number(self.0);
    }
}

impl Command for Like {
    fn slot(&self) -> Slot {
        Slot::of(HOT_TWEET)
    }

    fn encode(&self, requests: &mut Requests) {
        self.write(b"TWEET.LIKE", requests);
    }

    fn check(&self, mut reply: Reply<'_>) -> Result<()> {
        ensure!(reply.number()? == 1, "the like by {} was not new", self.0);
        Ok(())
    }
}

impl Session<Like> for RedisSession {
    async fn perform(&mut self, batch: &[Like]) -> Result<()> {
        batch.iter().for_each(|like| like.write(b"SADD", &mut self.requests));
        self.connection.send(&mut self.requests).await?;
        for like in batch {
            like.check(self.connection.reply().await?)?;
        }
        Ok(())
    }
}

impl Suite<'_> {
    async fn node_with_hot_tweet(&self) -> Result<(Roost, Connection)> {
        let roost = self.node().await?;
        let mut connection = roost.open().await?;
        connection.call(&["TWEET.PUT", HOT_TWEET, "star", "hot"]).await?;
        Ok((roost, connection))
    }

    pub(super) async fn hot_likes(&mut self) -> Result<()> {
        let (roost, _) = self.node_with_hot_tweet().await?;
        let mut redis: Option<Redis> = None;
        if !self.options.no_peer {
            let started = redis.insert(Redis::start(self.options, Peer::Redis, &self.cores).await?);
            started.make_durable().await?;
            self.report.note(
                "Redis's like is one `SADD` to an intset with `appendfsync always`. roostdb also \
                 checks the tweet and the blocks, and keeps each user's own roll of likes.",
            );
        }
        let (mut ours, mut theirs) = ((0..).map(Like), (0..).map(Like));
        for depth in DEPTHS {
            let work = format!("Synced like of one tweet, depth {depth}");
            let (shape, duration) = (Shape::depth(depth), self.options.seconds);
            announce(&work);
            let ours = measure_for(&roost, shape, &mut ours, duration).await?;
            let theirs = match &redis {
                Some(redis) => Some(measure_for(redis, shape, &mut theirs, duration).await?),
                None => None,
            };
            self.report.rate(work, ours, theirs, Some(Speedup::ByRate(1.0)));
        }
        Ok(())
    }

    pub(super) async fn stalls(&mut self) -> Result<()> {
        let ((roost, mut connection), heap) = (self.node_with_hot_tweet().await?, self.args.heap);
        let (shape, many) = (Shape { sessions: 4, depth: 64 }, rounded(heap.into()));
        let likes = perform_all(&roost, shape, (0..heap).map(Like));
        self.beside(&roost, &format!("{many} likes of one tweet"), likes).await?;
        self.beside(&roost, "reading and deleting that tweet", async {
            let mut tweet = connection.call(&["TWEET.GET", HOT_TWEET, "AS", "star"]).await?;
            tweet.array_of(5)?;
            tweet.skip(4)?;
            tweet.array_of(2)?;
            ensure!((tweet.text()?, tweet.number()?) == ("likes", heap.into()), "likes were lost");
            connection.call(&["TWEET.LIKERS", HOT_TWEET, "COUNT", "1000"]).await?;
            connection.call(&["TWEET.DEL", HOT_TWEET]).await.map(drop)
        })
        .await?;

        let put = |nth: u32| Counted(format!("TWEET.PUT {} talker words", u64::from(nth) + 2), 1);
        perform_all(&roost, Shape::BULK, (0..heap).map(put)).await?;
        let erasure = format!("erasing a user with {many} tweets");
        let took = self.beside(&roost, &erasure, erase(&roost, "talker")).await?;
        self.report.figure(Figure::new(format!("Time for {erasure}"), took.as_secs_f64(), " s"));
        Ok(())
    }

    /// Reports the longest wait of a client who sets keys all through `work`. Gives the work's time.
    async fn beside(
        &mut self,
        roost: &Roost,
        name: &str,
        work: impl Future<Output = Result<()>>,
    ) -> Result<Duration> {
        roost.settle().await?;
        announce(name);
        let mut connection = roost.open().await?;
        let (start, took, mut longest) = (Instant::now(), Cell::new(None), Duration::ZERO);
        let probe = async {
            // The keys go round every shard.
            for key in (0..1000).cycle().take_while(|_| took.get().is_none()) {
                let sent = Instant::now();
                connection.call(&["SET", &format!("key{key}"), "1"]).await?.ok()?;
                longest = longest.max(sent.elapsed());
            }
            Ok(())
        };
        tokio::try_join!(probe, async { work.await.map(|()| took.set(Some(start.elapsed()))) })?;
        let name = format!("Longest synced `SET` beside {name}");
        let figure = Figure::new(name, longest.as_secs_f64() * 1e3, " ms");
        self.report.figure(figure.target(Target::Under(LONGEST_WAIT_MS)));
        Ok(took.get().unwrap_or_default())
    }
}

async fn erase(roost: &Roost, user: &str) -> Result<()> {
    let mut connection = roost.open().await?;
    while let Err(error) = connection.call(&["USER.ERASE", user]).await {
        ensure!(format!("{error:#}").contains("partly erased"), error);
        // A connection does not get past an error reply.
        connection = roost.open().await?;
    }
    let mut info = connection.call(&["USER.INFO", user]).await?;
    info.array()?;
    ensure!((info.text()?, info.number()?) == ("tweets", 0), "{user} still has tweets");
    Ok(())
}
