//! Tweets that are asked for by ID, and threads.

use std::collections::BTreeSet;

use roostdb_protocol::{Code, Error, Id, limits::MAX_THREAD, resp::Replies};

use crate::{
    store::query::{Parent, check_tweets_size},
    timeline::{Reading, Rules, Sight},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// A tweet or null.
    One,
    /// An array of those.
    Each,
    /// An array of only the tweets. A mute hides one here.
    Thread,
}

pub async fn tweets(
    reading: &Reading<'_>,
    ids: &[Id],
    viewer: Option<&str>,
    form: Form,
    out: &mut Replies,
) -> Result<(), Error> {
    // A tweet that arrives after the verdicts is not shown either.
    let mut allowed = None;
    if viewer.is_some() {
        let (passed, _) =
            Box::pin(reading.judge(ids, Rules::by_id(viewer, form == Form::Thread))).await?;
        allowed = Some(BTreeSet::from_iter(
            passed.iter().filter(|entry| !entry.is_veiled).map(|entry| entry.id),
        ));
    }
    let written =
        reading.with_originals(ids, Vec::new(), Sight { with_bodies: true, viewer }, |tweets| {
            let originals = tweets.live().filter_map(|tweet| tweets.original(tweet)?.live());
            check_tweets_size(tweets.live().chain(originals))?;
            let shown = tweets.found.iter().map(|found| {
                found.as_ref().live().filter(|tweet| {
                    allowed.as_ref().is_none_or(|allowed| allowed.contains(&tweet.id))
                })
            });
            match form {
                Form::One => {}
                Form::Each => out.array(ids.len()),
                Form::Thread => out.array(shown.clone().flatten().count()),
            }
            for tweet in shown {
                match tweet {
                    Some(tweet) => tweets.write(tweet, out),
                    None if form == Form::Thread => {}
                    None => out.null(),
                }
            }
            Ok(())
        });
    written.await?
}

pub async fn thread(
    reading: &Reading<'_>,
    id: Id,
    viewer: Option<&str>,
    out: &mut Replies,
) -> Result<(), Error> {
    let (view, mut id) = (&reading.view, reading.subject(id).await?);
    // Loaded history may have a loop.
    let (mut ancestors, mut seen) = (Vec::new(), BTreeSet::from([id]));
    while let Some(parent) = view.ask(view.placement().of_id(id), Parent { id }).await?
        && seen.insert(parent)
    {
        if ancestors.len() == MAX_THREAD {
            let cause = format!(
                "the thread is over {MAX_THREAD} tweets deep: follow reply_to with TWEET.GET"
            );
            return Err(Code::Limit.because(cause));
        }
        ancestors.push(parent);
        id = parent;
        tokio::task::consume_budget().await;
    }
    ancestors.reverse();
    tweets(reading, &ancestors, viewer, Form::Thread, out).await
}
