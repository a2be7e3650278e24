//! Rolls. Deleted tweets and hidden users are passed over.

use compact_str::{CompactString, ToCompactString};
use roostdb_protocol::{
    Error, Id,
    command::{Roll, Side},
    limits::{MAX_PAGE, MAX_SCAN},
    resp::{Replies, TweetRef},
};

use crate::{
    store::{
        Found,
        query::{Likes, TweetRoll, UserRoll},
    },
    timeline::{Reading, Rules, Sight},
};

pub async fn read(
    reading: &Reading<'_>,
    roll: Roll<'_>,
    mut cursor: u64,
    count: usize,
    viewer: Option<&str>,
    out: &mut Replies,
) -> Result<(), Error> {
    let roll = match roll {
        Roll::Likers(id) => Roll::Likers(reading.subject(id).await?),
        Roll::Reposters(id) => Roll::Reposters(reading.subject(id).await?),
        roll => roll,
    };
    let (mut items, mut scanned) = (Vec::new(), 0);
    loop {
        // A cursor is known only for the end of what is asked for. So after a stretch with nothing
        // to show it looks further ahead, and takes that step again if it finds too much.
        let wanted = count - items.len();
        let mut step = wanted.max((scanned / 2).min(MAX_PAGE));
        let (shown, next) = loop {
            let (shown, next) = part(reading, roll, cursor, step, viewer).await?;
            if shown.len() <= wanted {
                break (shown, next);
            }
            step = wanted.max(step / 2);
        };
        if items.is_empty() {
            items = shown
        } else {
            items.extend(shown)
        }
        (cursor, scanned) = (next, scanned + step);
        // A roll ends only at cursor 0, so a long stretch with nothing to show may make a part short.
        if cursor == 0 || items.len() == count || scanned > MAX_SCAN {
            break;
        }
        tokio::task::consume_budget().await;
    }
    out.array(2);
    out.bulk(itoa::Buffer::new().format(cursor));
    out.array(items.len());
    items.iter().for_each(|item| out.bulk(item));
    Ok(())
}

/// Those to show among the next `count`, and the cursor after them all.
async fn part(
    reading: &Reading<'_>,
    roll: Roll<'_>,
    cursor: u64,
    count: usize,
    viewer: Option<&str>,
) -> Result<(Vec<CompactString>, u64), Error> {
    let (view, placement) = (&reading.view, reading.view.placement());
    let (mut users, next) = match roll {
        Roll::Likes(user) => {
            let (ids, next) =
                view.ask(placement.of_name(user), Likes { user, cursor, count }).await?;
            return Ok((Box::pin(shown_ids(reading, &ids, viewer)).await?, next));
        }
        Roll::Users(user, side) => {
            view.ask(placement.of_name(user), UserRoll { user, side, cursor, count }).await?
        }
        Roll::Likers(id) | Roll::Reposters(id) => {
            let of_likers = roll == Roll::Likers(id);
            view.ask(placement.of_id(id), TweetRoll { id, of_likers, cursor, count }).await?
        }
    };
    // These two exist to show whom the others hide.
    if let Some(viewer) =
        viewer.filter(|_| !matches!(roll, Roll::Users(_, Side::Muted | Side::Blocked)))
    {
        let mut relations = Box::pin(reading.relations(viewer, &users)).await?.into_iter();
        users.retain(|_| relations.next().is_some_and(|relation| !relation.hides(true)));
    }
    Ok((users, next))
}

async fn shown_ids(
    reading: &Reading<'_>,
    ids: &[Id],
    viewer: Option<&str>,
) -> Result<Vec<CompactString>, Error> {
    let spell = |Id(id)| id.to_compact_string();
    if viewer.is_none() {
        let live = |found: &[Found<TweetRef<'_>>]| {
            found.iter().filter_map(|found| Some(spell(found.as_ref().live()?.id))).collect()
        };
        return reading.with_tweets(ids, Sight::BARE, live).await;
    }
    let (passed, _) = reading.judge(ids, Rules::by_id(viewer, true)).await?;
    Ok(passed.iter().filter(|entry| !entry.is_veiled).map(|entry| spell(entry.id)).collect())
}
