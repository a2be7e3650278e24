//! A rebalance onto a new shard, under the mix, as the Rust client meets it.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use roostdb_client::{Client, Page};
use roostdb_protocol::Slot;

use crate::load::{CONNECTIONS, Store};
use crate::options::Options;
use crate::process::{Cores, Job};
use crate::report::{Figure, Report, Target, announce};
use crate::stores::Roost;
use crate::timeline::{Dataset, Op, Stream};

/// What the load saw while some work went on.
#[derive(Default)]
struct Seen {
    seconds: f64,
    operations: Cell<u64>,
    errors: Cell<u64>,
    /// Of the posts whose authors' slots move.
    longest: Cell<Duration>,
    /// Of the last of those on the old shard and the first on the new, as their IDs tell.
    at_handover: Cell<Duration>,
}

impl Seen {
    fn rate(&self) -> f64 {
        self.operations.get() as f64 / self.seconds
    }

    fn count<T>(&self, outcome: roostdb_client::Result<T>) {
        let counter = if outcome.is_ok() { &self.operations } else { &self.errors };
        counter.update(|count| count + 1);
    }
}

pub async fn run(
    options: &Options,
    roost: &Roost,
    cores: &Cores,
    dataset: &Dataset,
    report: &mut Report,
) -> Result<()> {
    let (program, addr) = (options.roostdb()?, roost.servers()[0].address.to_string());
    let client = Client::connect(&addr).await?;
    // A shard gives its last slots away.
    let mut movers: Vec<String> = Vec::new();
    for shard in client.shards().await? {
        let last = Slot(*shard.slots.last().context("a shard has no slots")?.end());
        movers.extend((0..).map(|nth| format!("mover{nth}")).find(|name| Slot::of(name) == last));
    }
    let administer = async |task: &str| {
        let words = ["cluster", task, "--addr", &addr];
        Job::run(&program, cores, &std::env::temp_dir(), &words).await.map(drop)
    };
    let rest = async |time| {
        tokio::time::sleep(time).await;
        Ok(())
    };
    administer("add-shard").await?;
    announce("the mix before, during and after a rebalance");
    let before = under_load(&client, dataset, &movers, rest(options.seconds)).await?;
    let during = under_load(&client, dataset, &movers, administer("rebalance")).await?;
    let after =
        under_load(&client, dataset, &movers, rest(Duration::from_secs_f64(during.seconds)))
            .await?;

    let ms = |time: &Cell<Duration>| 1000.0 * time.get().as_secs_f64();
    let kept = 100.0 * during.rate() / before.rate();
    let errors = [&before, &during, &after].map(|seen| seen.errors.get()).iter().sum::<u64>();
    let figures = [
        Figure::new("A rebalance onto one more shard", during.seconds, " s"),
        Figure::new("Longest post at a handover", ms(&during.at_handover), " ms")
            .target(Target::Under(100.0)),
        Figure::new("Longest post to a moving slot at any time", ms(&during.longest), " ms")
            .target(Target::Under(100.0)),
        Figure::new("The same in as long a time afterwards", ms(&after.longest), " ms"),
        Figure::new("Throughput during it, of that before", kept, "%")
            .target(Target::AtLeast(70.0)),
        Figure::new(
            "Throughput after it, of that before",
            100.0 * after.rate() / before.rate(),
            "%",
        ),
        Figure::new("Errors that the Rust client saw", errors as f64, "")
            .target(Target::AtMost(0.0)),
    ];
    figures.into_iter().for_each(|figure| report.figure(figure));
    report.note(format!(
        "In the rebalance every shard gives slots to a new one. The Rust client keeps {CONNECTIONS} \
         calls of the mix in flight ({:.0}/s before), and posts without a pause by one author in a \
         moving slot of each shard.",
        before.rate()
    ));
    Ok(())
}

async fn under_load(
    client: &Client,
    dataset: &Dataset,
    movers: &[String],
    work: impl Future<Output = Result<()>>,
) -> Result<Seen> {
    let (seen, is_over, ops) = (Seen::default(), Cell::new(false), RefCell::new(dataset.mix()));
    let next = || ops.borrow_mut().next().filter(|_| !is_over.get());
    let mix = async |_| {
        while let Some(op) = next() {
            match op {
                Op::Page { user, stream: Stream::User, .. } => seen.count(
                    client.page(roostdb_client::Stream::User(&user.text), Page::default()).await,
                ),
                Op::Page { user, .. } => seen.count(
                    client.page(roostdb_client::Stream::Friends(&user.text), Page::default()).await,
                ),
                Op::Post { author, text, .. } => seen.count(client.post(&author.text, text).await),
                Op::Get { .. } | Op::Set { .. } => unreachable!("the mix has pages and posts"),
            }
        }
    };
    let probe = async |author: &String| {
        let mut last: Option<(u16, Duration)> = None;
        while !is_over.get() {
            let (started, posted) = (Instant::now(), client.post(author, "on the move").await);
            let took = started.elapsed();
            seen.longest.update(|longest| longest.max(took));
            if let Ok(shard) = posted.as_ref().map(|id| id.parts().worker)
                && let Some((_, before)) = last.replace((shard, took)).filter(|it| it.0 != shard)
            {
                seen.at_handover.update(|longest| longest.max(before).max(took));
            }
            seen.count(posted);
        }
    };
    let timed = async {
        let (started, outcome) = (Instant::now(), work.await);
        is_over.set(true);
        outcome.map(|()| started.elapsed().as_secs_f64())
    };
    let (seconds, ..) = tokio::join!(
        timed,
        join_all((0..CONNECTIONS).map(mix)),
        join_all(movers.iter().map(probe))
    );
    Ok(Seen { seconds: seconds?, ..seen })
}
