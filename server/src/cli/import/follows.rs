//! `import follows`, in two passes. The first sends each user's follows, in order. Their other halves
//! reach a followed user from many shards at once, so the second puts each user's followers in order.

use anyhow::Context;
use compact_str::CompactString;
use foldhash::HashSet;
use futures_util::TryStreamExt;
use indicatif::HumanCount;
use roostdb_client::Client;
use tokio::sync::oneshot;

use super::{
    columns::{Field, Kind, missing},
    input::Input,
    numbers::Numbers,
    rolls::{self, Batcher, Command, Cut},
    send::{self, Clients},
    sort::{Edge, RUN_BYTES, Sorter},
};

/// Room for more is given back, as each later user would pay to clear it.
const USUAL_FOLLOWS: usize = 512;

#[derive(Default)]
struct Counts {
    edges: u64,
    self_follows: u64,
    deleted: u64,
}

pub async fn import(clients: &Clients, input: Input) -> anyhow::Result<String> {
    let (name, progress) = (input.name(), input.progress.clone());
    let shown = |verb: &'static str| {
        let (progress, mut done) = (&progress, 0);
        move |batch: &Vec<Command>| {
            progress.set_message(format!("{} follows {verb}", HumanCount(done)));
            done += batch.iter().map(|command| command.members.len() as u64).sum::<u64>();
        }
    };
    let (hand_over, handed_over) = oneshot::channel();
    let batches = send::read_ahead(move |batches| {
        let (by_follower, counts) = read(&input)?;
        let by_followee = turn_round(by_follower, Batcher::new(batches, Cut::TO_ADD))?;
        _ = hand_over.send((by_followee, counts));
        Ok(())
    });
    let follow = async |client: &Client, command: &Command| {
        client.follow(&command.owner, &command.members).await
    };
    let added = rolls::send(clients, &name, batches.inspect_ok(shown("sent")), follow).await?;

    let (by_followee, Counts { edges, self_follows, deleted }) = handed_over.await?;
    let batches = send::read_ahead(move |batches| {
        let mut batcher = Batcher::new(batches, Cut::TO_ORDER);
        by_followee.drain(|edge| batcher.push(edge.owner, edge.member))?;
        batcher.flush()
    });
    let batches = batches.inspect_ok(shown("put in order"));
    rolls::send(clients, &name, batches, rolls::order_followers).await?;
    progress.finish_and_clear();
    let others = [
        (edges - added, "repeated or already there"),
        (self_follows, "of oneself left out"),
        (deleted, "deleted left out"),
    ];
    Ok(super::summary(added, "follow", &others))
}

fn read(input: &Input) -> anyhow::Result<(Sorter, Counts)> {
    let mut numbers = Numbers::new(input.source.exact_ids);
    let (mut sorter, mut counts) = (Sorter::new(RUN_BYTES)?, Counts::default());
    input.rows(Kind::Follows, |row| {
        let mut user =
            |field| numbers.user(row.get(field).ok_or_else(|| missing(field))?, row.line);
        let (owner, member) = (user(Field::Follower)?, user(Field::Followee)?);
        let time_ms =
            row.value(Field::Time).map(|cell| input.source.times.parse(cell)).transpose()?;
        if row.is_deleted() {
            counts.deleted += 1;
        } else if owner == member {
            counts.self_follows += 1;
        } else {
            sorter.push(Edge {
                owner,
                member,
                time_ms: time_ms.unwrap_or(0),
                row: counts.edges,
            })?;
            counts.edges += 1;
        }
        Ok(())
    })?;
    numbers.check().with_context(|| input.name())?;
    Ok((sorter, counts))
}

/// Sends each follow where it first occurs, and gives those by followee.
fn turn_round(by_follower: Sorter, mut batcher: Batcher<'_>) -> anyhow::Result<Sorter> {
    let mut by_followee = Sorter::new(RUN_BYTES)?;
    // A node refuses a user's follows past its limit, which ends this too.
    let (mut follower, mut followed) = (CompactString::default(), HashSet::default());
    by_follower.drain(|edge @ Edge { owner, member, .. }| {
        if follower != owner {
            follower = owner.into();
            followed.clear();
            followed.shrink_to(USUAL_FOLLOWS);
        }
        if followed.insert(CompactString::from(member)) {
            batcher.push(owner, member)?;
            by_followee.push(Edge { owner: member, member: owner, ..edge })?;
        }
        Ok(())
    })?;
    batcher.flush().map(|()| by_followee)
}
