//! A stream as an async iterator. The first page is small, to be shown soon, and the next two are
//! fetched while it is being read.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    vec,
};

use futures_util::{FutureExt, StreamExt};
use roostdb_protocol::{Id, command::Spec, limits::DEFAULT_PAGE};

use crate::{Client, Page, Result, Stream, Tweet, commands::streams, task::Task};

const FIRST_FETCH: usize = DEFAULT_PAGE;
const LATER_FETCH: usize = 2 * DEFAULT_PAGE;

/// A stream's tweets, from the newest to the first. It ends after an error; [`Feed::before`] with
/// the last ID seen takes it up again.
#[must_use = "a feed fetches nothing until it is read"]
pub struct Feed {
    client: Client,
    spec: &'static Spec,
    name: Vec<u8>,
    first: Page,
    ready: vec::IntoIter<Tweet>,
    /// The page that follows `ready`, or none at the end.
    next: Option<Page>,
    fetching: Option<Task<Result<Vec<Tweet>>>>,
}

impl Client {
    /// Reads a stream tweet by tweet.
    pub fn feed(&self, stream: Stream<'_>) -> Feed {
        let (spec, name) = streams::source(stream);
        let (client, name, first) = (self.clone(), name.to_vec(), Page::of(FIRST_FETCH));
        Feed {
            client,
            spec,
            name,
            first,
            ready: Default::default(),
            next: Some(first),
            fetching: None,
        }
    }
}

impl Feed {
    /// Starts afresh, below `id`.
    pub fn before(self, id: Id) -> Self {
        self.restart(|first| first.before(id))
    }

    /// Starts afresh, without replies.
    pub fn no_replies(self) -> Self {
        self.restart(Page::no_replies)
    }

    /// Starts afresh, without reposts.
    pub fn no_reposts(self) -> Self {
        self.restart(Page::no_reposts)
    }

    fn restart(self, narrow: impl FnOnce(Page) -> Page) -> Self {
        let first = narrow(self.first);
        Self { first, ready: Default::default(), next: Some(first), fetching: None, ..self }
    }

    /// The next older tweet. Cancelling this loses none.
    pub async fn next(&mut self) -> Option<Result<Tweet>> {
        StreamExt::next(self).await
    }

    fn fetch(&mut self, page: Page) -> &mut Task<Result<Vec<Tweet>>> {
        self.fetching.get_or_insert_with(|| {
            let (client, call) = (self.client.clone(), page.call(self.spec, &self.name));
            Task(tokio::spawn(async move { client.run(call).await }))
        })
    }
}

impl futures_util::Stream for Feed {
    type Item = Result<Tweet>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(tweet) = self.ready.next() {
                return Poll::Ready(Some(Ok(tweet)));
            }
            let Some(page) = self.next else { return Poll::Ready(None) };
            let fetched = ready!(self.fetch(page).0.poll_unpin(cx));
            (self.next, self.fetching) = (None, None);
            let tweets = fetched.expect("a feed is read on the runtime that fetches it")?;
            // Only the end of a stream makes a page short.
            if let Some(last) = tweets.get(page.count - 1) {
                let next = page.with_count(LATER_FETCH).before(last.id);
                self.next = Some(next);
                self.fetch(next);
            }
            self.ready = tweets.into_iter();
        }
    }
}
