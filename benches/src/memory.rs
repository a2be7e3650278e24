//! What edges and tweets cost, from the growth of a server's resident set as they are loaded.

use anyhow::Result;

use crate::load::Store;
use crate::report::{Figure, Report, Target, rounded};
use crate::stores::{Redis, Roost};
use crate::timeline::{History, LIST_CAP, Stage, on_redis, on_roost};

pub const MEGABYTE: f64 = 1e6;
const ACCOUNTS: [&str; 5] = ["tweets", "users", "keys", "friend_lists", "search"];

/// The bytes by which each stage of a load grew a store.
#[derive(Default)]
pub struct Growth {
    resident: [f64; Stage::ALL.len()],
    /// What roostdb says that the last stage added to its search index.
    search: f64,
}

pub async fn load_roost(roost: &Roost, history: &History<'_>) -> Result<Growth> {
    let mut growth = Growth::default();
    for stage in Stage::ALL {
        let indexed = roost.info_sum("memory_search").await? as f64;
        growth.resident[stage as usize] =
            grow(roost, on_roost::load_stage(roost, history, stage)).await?;
        growth.search = roost.info_sum("memory_search").await? as f64 - indexed;
    }
    Ok(growth)
}

pub async fn load_redis(redis: &Redis, history: &History<'_>) -> Result<Growth> {
    let mut growth = Growth::default();
    for stage in Stage::ALL {
        growth.resident[stage as usize] =
            grow(redis, on_redis::load_stage(redis, history, stage)).await?;
    }
    on_redis::finish_load(redis, history).await?;
    Ok(growth)
}

/// Call it once every reader is warm.
pub async fn report(
    report: &mut Report,
    history: &History<'_>,
    (roost, ours): (&Roost, &Growth),
    redis: Option<(&Redis, &Growth)>,
) -> Result<()> {
    let our_total = resident(roost).await? / MEGABYTE;
    let their_total = match redis {
        Some((redis, _)) => Some(resident(redis).await? / MEGABYTE),
        None => None,
    };
    let peer = redis.map_or("", |(redis, _)| redis.name());
    let total = Figure::new("Resident memory, all readers warm", our_total, " MB");
    report.figure(total.beside(peer, their_total));
    if let Some(their_total) = their_total {
        let share =
            Figure::new(format!("The same, as a share of {peer}'s"), our_total / their_total, "x");
        report.figure(share.target(Target::AtMost(0.5)));
    }

    let theirs = redis.map(|(_, growth)| growth);
    let tweets = history.tweets_of(Stage::Tweets);
    let count = tweets.len() as f64;
    let text_bytes = tweets.map(|tweet| tweet.text.len()).sum::<usize>() as f64;
    let a_tweet = |bytes: f64| (bytes - text_bytes) / count;
    let measured = |growth: &Growth| growth.resident[Stage::Tweets as usize];
    let whole = Figure::new("A tweet beyond its text, as measured", a_tweet(measured(ours)), " B");
    report.figure(whole.beside(peer, theirs.map(measured).map(a_tweet)));
    let unindexed = a_tweet(measured(ours) - ours.search);
    let unindexed = Figure::new("The same, less the search index", unindexed, " B");
    report.figure(unindexed.target(Target::AtMost(40.0)));

    let edges = history.dataset.edges() as f64;
    let an_edge = |growth: &Growth| growth.resident[Stage::Edges as usize] / edges;
    let edge = Figure::new("An edge, both directions", an_edge(ours), " B");
    report.figure(edge.beside(peer, theirs.map(an_edge)).target(Target::AtMost(16.0)));

    if redis.is_some() {
        report.note(format!(
            "{} of {peer}'s {} friend lists are full at their cap of {LIST_CAP}. They were written \
             directly, not by fan-out. The memory ratio rises with the tweets loaded for each \
             user. A tweet's bytes include its user stream entry on roostdb and not on {peer}.",
            rounded(history.full_lists() as f64),
            rounded(history.dataset.users.len() as f64),
        ));
    }
    let mut accounts: Vec<String> = Vec::new();
    for account in ACCOUNTS {
        let bytes = roost.info_sum(&format!("memory_{account}")).await? as f64;
        accounts.push(format!("{account} {}", rounded(bytes / MEGABYTE)));
    }
    report.note(format!("roostdb's own account of its memory, in MB: {}.", accounts.join(", ")));
    Ok(())
}

async fn grow(store: &impl Store, load: impl Future<Output = Result<()>>) -> Result<f64> {
    let before = resident(store).await?;
    load.await?;
    Ok(resident(store).await? - before)
}

async fn resident(store: &impl Store) -> Result<f64> {
    store.settle().await?;
    Ok(store.resident_bytes()? as f64)
}
