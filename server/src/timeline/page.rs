//! Pages, from any stream.

use std::sync::OnceLock;

use roostdb_protocol::{Code, Error, Id, PageOptions, Window, command::Stream, resp::Replies};
use tokio::{sync::OnceCell, time::Instant};

use super::{
    FriendLists, Rules,
    lists::{Front, Recall},
    send::Form,
    sieve::Sieve,
};
use crate::{
    cluster::{DEADLINE, View},
    meters::LIST_HITS,
    store::query::{self, HidesAnyone, ListPage, Mentions, Merge, Search},
};

/// What the reads of one run share.
pub struct Reading<'a> {
    pub view: View<'a>,
    pub lists: &'a FriendLists,
    lists_serve: OnceCell<bool>,
    pub(super) copies_serve: OnceLock<bool>,
}

impl<'a> Reading<'a> {
    pub fn new(view: View<'a>, lists: &'a FriendLists) -> Self {
        Self { view, lists, lists_serve: OnceCell::new(), copies_serve: OnceLock::new() }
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
        self.lists.read_for(user).lists.list_len(user)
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
        options: PageOptions<'_>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        let stream = match stream {
            Stream::Replies(id) => Stream::Replies(Box::pin(self.subject(id)).await?),
            stream => stream,
        };
        let rules = Rules::of(stream, options.viewer);
        let (window, form) = (options.window, Form::of(stream, rules, options));
        let mut may_be_plain =
            !options.no_replies && !options.no_reposts && !self.may_veil(rules).await?;
        let mut recall = None;
        if let Some(reader) = rules.reader
            && self.lists_serve().await
        {
            let is_usual = may_be_plain && window == Window::newest(window.count);
            let front =
                is_usual.then(|| self.lists.read_for(reader).lists.front(reader, window.count));
            if let Some(Front { ids, originals_from, is_judged }) = front.flatten() {
                LIST_HITS.add_one();
                let (ids, originals) = (&ids[..window.count], &ids[originals_from..]);
                if self
                    .write_page(ids, originals, Form { plain_only: !is_judged, ..form }, out)
                    .await?
                {
                    return Ok(());
                }
                may_be_plain = false;
            }
            recall = self.lists.read_for(reader).lists.recall(reader);
        }
        if may_be_plain && !recall.as_ref().is_some_and(|recall| recall.is_chatty) {
            let ids = self.ids(stream, window).await?;
            let form = Form { plain_only: rules.reader.is_some(), ..form };
            if self.write_page(&ids, &[], form, out).await? {
                return Ok(());
            }
        }
        Box::pin(self.sift(stream, rules, options, recall, out)).await
    }

    #[inline]
    async fn may_veil(&self, rules: Rules<'_>) -> Result<bool, Error> {
        match rules.viewer {
            // A friend stream's candidates are by nobody whom its reader has muted or blocked.
            viewer if viewer == rules.reader => Ok(false),
            Some(user) if rules.reader.is_none() => {
                self.view.ask(self.view.placement().of_name(user), HidesAnyone { user }).await
            }
            _ => Ok(true),
        }
    }

    async fn sift(
        &self,
        stream: Stream<'_>,
        rules: Rules<'_>,
        options: PageOptions<'_>,
        mut recall: Option<Recall>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        let mut deadline = None;
        loop {
            let stamp = recall.as_ref().map(|recall| recall.stamp);
            let page = Sieve::page(self, stream, rules, options, recall.take()).await?;
            let ids: Vec<Id> = page.iter().map(|entry| entry.id).collect();
            let mut originals = Vec::with_capacity(page.len());
            originals.extend(page.iter().filter_map(|entry| entry.repost_of()));
            if self.write_page(&ids, &originals, Form::of(stream, rules, options), out).await? {
                return Ok(());
            }
            // Something on the page was deleted after it was judged.
            if let Some((reader, stamp)) = rules.reader.zip(stamp) {
                self.lists.read().lists.remember(reader, stamp, None);
            }
            if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + DEADLINE) {
                return Err(
                    Code::TryAgain.because("the page's tweets keep being deleted: try again")
                );
            }
            tokio::task::yield_now().await;
        }
    }

    /// A stream's candidates.
    #[inline]
    pub(super) async fn ids(&self, stream: Stream<'_>, window: Window) -> Result<Vec<Id>, Error> {
        let placement = self.view.placement();
        match stream {
            Stream::Friends(user) => self.friend_ids(user, window).await,
            Stream::User(user) => {
                self.view.ask(placement.of_name(user), Merge { authors: vec![user], window }).await
            }
            Stream::List(key) => {
                self.view.ask(placement.of_name(key), ListPage { key, window }).await?
            }
            Stream::Mentions(user) => {
                self.view.ask(placement.of_name(user), Mentions { user, window }).await
            }
            Stream::Replies(id) => {
                self.view.ask(placement.of_id(id), query::Replies { id, window }).await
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
        let queries = self.view.map.layout.shard_ids().map(|shard| (shard, search.clone()));
        let answers = self.view.ask_each(queries.collect(), None).await?;
        Ok(best(answers.into_iter().collect::<Result<_, _>>()?, window))
    }
}

/// The window's part of what several shards gave for it.
pub(super) fn best(parts: Vec<Vec<Id>>, window: Window) -> Vec<Id> {
    let mut ids = parts.concat();
    ids.sort_by(|a, b| b.cmp(a));
    window.keep(&mut ids);
    ids
}
