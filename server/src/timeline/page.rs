//! Fills a page: takes IDs from a stream, drops the deleted, and takes more until the page is full
//! or the stream ends.

use std::time::Duration;

use roostdb_protocol::{
    Code, Error, Id, PageOptions, Window,
    command::{Consistency, Stream},
    limits::MAX_PAGE,
    resp::{Replies, TweetRef},
};
use tokio::{
    sync::OnceCell,
    time::{Instant, sleep, timeout},
};

use super::FriendLists;
use crate::{
    cluster::View,
    store::{
        Found,
        query::{ListPage, Merge, Search},
    },
};

/// How long a stale read waits for a body that is on its way, before it answers from what it has.
const STALE_PATIENCE: Duration = Duration::from_millis(100);

/// What the reads of one run share.
pub struct Reading<'a> {
    pub view: View<'a>,
    pub lists: &'a FriendLists,
    lists_serve: OnceCell<bool>,
}

impl<'a> Reading<'a> {
    pub fn new(view: View<'a>, lists: &'a FriendLists) -> Self {
        Self { view, lists, lists_serve: OnceCell::new() }
    }

    /// A hint that these users' friend streams are about to be read.
    pub fn expect<'u>(&self, users: impl Iterator<Item = &'u str> + Clone) {
        if users.clone().next().is_some() {
            self.lists.read().lists.prefetch(users);
        }
    }

    /// The entries in a reader's friend list on this node.
    pub async fn list_len(&self, user: &str) -> usize {
        self.lists_serve().await;
        self.lists.read().lists.list_len(user)
    }

    #[inline]
    pub(super) async fn lists_serve(&self) -> bool {
        match self.lists_serve.get() {
            Some(&serve) => serve,
            None => *self.lists_serve.get_or_init(|| self.lists.catch_up(&self.view)).await,
        }
    }

    pub async fn page(
        &self,
        stream: Stream<'_>,
        options: PageOptions,
        out: &mut Replies,
    ) -> Result<(), Error> {
        let PageOptions { window, ids_only } = options;
        // A list may name any ID. In other streams an ID without a body is a post still in flight.
        let mut awaits_bodies = !matches!(stream, Stream::List(_));
        let (mut rest, mut ids) = (Some(window), Vec::new());
        let mut patience = None;
        loop {
            if let Some(next) = rest.filter(|_| ids.len() < window.count) {
                let mut more = self.ids(stream, next).await?;
                let count = (2 * next.count).min(MAX_PAGE);
                rest = (more.len() == next.count).then(|| Window { count, ..next.past(&more) });
                if window.oldest || ids.is_empty() {
                    std::mem::swap(&mut ids, &mut more);
                }
                ids.append(&mut more);
            }
            let may_be_whole =
                ids.len() == window.count || (rest.is_none() && ids.len() < window.count);
            let sifted = self.with_tweets(&ids, may_be_whole && !ids_only, |found| {
                let is_whole =
                    may_be_whole && found.iter().all(|found| matches!(found, Found::Live(_)));
                if is_whole {
                    write_page(found, ids_only, out);
                }
                (!is_whole).then(|| {
                    ids.iter().zip(found).map(|(&id, found)| (id, found.map(drop))).collect()
                })
            });
            let Some(mut sifted): Option<Vec<(Id, Found<()>)>> = sifted.await? else {
                return Ok(());
            };
            sifted.retain(|&(_, found)| {
                found == Found::Live(()) || (awaits_bodies && found == Found::Unknown)
            });
            let has_spare = sifted.len() > window.count;
            window.keep(&mut sifted);
            ids = sifted.iter().map(|&(id, _)| id).collect();
            if has_spare {
                rest = Some(window.past(&ids));
            }
            match sifted.iter().find(|(_, found)| *found == Found::Unknown) {
                Some(&(id, _)) => {
                    awaits_bodies = Box::pin(self.await_body(id, &mut patience)).await?
                }
                None => tokio::task::consume_budget().await,
            }
        }
    }

    #[inline]
    async fn ids(&self, stream: Stream<'_>, window: Window) -> Result<Vec<Id>, Error> {
        let placement = &self.view.cluster.placement;
        match stream {
            Stream::Friends(user) => self.friend_ids(user, window).await,
            Stream::User(user) => {
                self.view.ask(placement.of_name(user), Merge { authors: vec![user], window }).await
            }
            Stream::List(key) => {
                self.view.ask(placement.of_name(key), ListPage { key, window }).await?
            }
            Stream::Tag(tag) => {
                Box::pin(self.search(Search::new(tag, true, window)?, window)).await
            }
            Stream::Search(query) => {
                Box::pin(self.search(Search::new(query, false, window)?, window)).await
            }
        }
    }

    async fn search(&self, search: Search<'_>, window: Window) -> Result<Vec<Id>, Error> {
        let queries = self.view.cluster.layout.shard_ids().map(|shard| (shard, search.clone()));
        let answers = self.view.ask_each(queries.collect(), None).await?;
        Ok(best(answers.into_iter().collect::<Result<_, _>>()?, window))
    }

    /// Waits a moment for the shard of `id`. Gives whether the page should go on waiting for bodies.
    async fn await_body(
        &self,
        id: Id,
        patience: &mut Option<(Instant, Instant)>,
    ) -> Result<bool, Error> {
        let cluster = self.view.cluster;
        let (home, now) = (cluster.placement.of_id(id), Instant::now());
        let (started, until) = *patience.get_or_insert_with(|| (now, cluster.patience(home)));
        if self.view.consistency == Consistency::Stale && now > until.min(started + STALE_PATIENCE)
        {
            return Ok(false);
        }
        if now > until {
            return Err(cluster.give_up(home, Code::TryAgain));
        }
        let moment = ((now - started) / 4).max(Duration::from_micros(500));
        match self.view.here(home) {
            Some(replica) => _ = timeout(moment, replica.watch_progress().changed()).await,
            None => sleep(moment).await,
        }
        Ok(true)
    }
}

/// The window's part of what several shards gave for it.
pub(super) fn best(parts: Vec<Vec<Id>>, window: Window) -> Vec<Id> {
    let mut ids = parts.concat();
    ids.sort_by(|a, b| b.cmp(a));
    window.keep(&mut ids);
    ids
}

#[inline]
fn write_page(found: &[Found<TweetRef<'_>>], ids_only: bool, out: &mut Replies) {
    out.array(found.len());
    for found in found {
        match found {
            Found::Live(tweet) if ids_only => out.id(tweet.id),
            Found::Live(tweet) => out.tweet(tweet),
            Found::Deleted | Found::Unknown => unreachable!("a whole page has only live tweets"),
        }
    }
}
