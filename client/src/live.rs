//! A friend stream's new tweets as an async iterator: one blocking poll after another.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt};

use crate::{Client, PollCursor, Polled, Result, Tweet, task::Task};

const FETCH: usize = 100;
/// A node that hangs without closing its connections is noticed this much later than by other calls.
const BLOCK: Duration = Duration::from_secs(5);

/// Each post and repost that joins a friend stream, exactly once. It has no end. An error comes
/// only once a poll has used up its retries, and loses nothing: read on to try again.
#[must_use = "a live feed fetches nothing until it is read"]
pub struct Live {
    client: Client,
    user: Arc<str>,
    /// Before the tweets of `latest`.
    previous: PollCursor,
    /// Its tweets are taken from the end.
    latest: Polled,
    polling: Option<Task<Result<Polled>>>,
}

impl Client {
    /// Follows the user's friend stream from `cursor`, which [`Self::poll_start`] gives for now.
    pub fn live(&self, user: &str, cursor: PollCursor) -> Live {
        let latest = Polled { cursor: cursor.clone(), tweets: Vec::new() };
        Live { client: self.clone(), user: user.into(), previous: cursor, latest, polling: None }
    }
}

impl Live {
    /// Waits for the next tweet. Cancelling this loses none.
    pub async fn next(&mut self) -> Result<Tweet> {
        StreamExt::next(self).await.expect("a live feed has no end")
    }

    /// Where another feed can take over and miss nothing. Tweets come in batches, and until the last
    /// of one has been read, this lies before them all.
    pub fn cursor(&self) -> &PollCursor {
        if self.latest.tweets.is_empty() { &self.latest.cursor } else { &self.previous }
    }
}

impl futures_util::Stream for Live {
    type Item = Result<Tweet>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { client, user, previous, latest, polling } = &mut *self;
        loop {
            if let Some(tweet) = latest.tweets.pop() {
                return Poll::Ready(Some(Ok(tweet)));
            }
            let poll = polling.get_or_insert_with(|| {
                let (client, user, cursor) = (client.clone(), user.clone(), latest.cursor.clone());
                Task(tokio::spawn(async move { client.poll(&user, &cursor, FETCH, BLOCK).await }))
            });
            let polled = ready!(poll.0.poll_unpin(cx));
            *polling = None;
            let polled = polled.expect("a live feed is read on the runtime that fetches it");
            *previous = std::mem::replace(latest, polled?).cursor;
        }
    }
}
