//! `STREAM.POLL`: what has joined a friend stream since a cursor.
//!
//! Each shard gives its posts rising IDs and commits them in that order. So a cursor is, for each
//! shard, the lowest ID not yet seen. It means the same on every node, and never expires.
//!
//! A poll first fixes how far it will go, and only then passes the barrier for the reads that judge
//! the posts up to there. So it sees the follow or the original that came before any of them, however
//! far one replica lags behind another.

use std::{
    pin::{Pin, pin},
    time::Duration,
};

use compact_str::CompactString;
use roostdb_protocol::{
    Code, Error, Id, Shown, Window,
    command::{Consistency, Poll, Stream},
    limits::{MAX_PAGE, MAX_SCAN},
    resp::Replies,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout_at},
};

use super::{FriendLists, Reading, Rules, judge::Missing, lists::Lookup, send::Form, sieve::Sieve};
use crate::{
    cluster::Chase,
    layout::{Epoch, ShardId},
    store::{
        allocator::could_be_posted,
        query::{Merge, NextPost},
    },
};

/// How often a blocked reader looks again while this node has no list to wake them by.
const UNWATCHED: Duration = Duration::from_millis(20);
const VERSION: &str = "p1";

#[derive(Clone)]
struct Cursor {
    /// An author whose slot has moved since may have posts to come from the shard that had it.
    epoch: Epoch,
    /// By shard.
    ids: Vec<Id>,
}

impl Cursor {
    fn parse(text: &[u8]) -> Option<Self> {
        let parts = str::from_utf8(text).ok()?.strip_prefix(VERSION)?.strip_prefix('-')?.split('-');
        let mut numbers = parts.map(|part| u64::from_str_radix(part, 16).ok());
        let epoch = Epoch(numbers.next()??);
        let ids: Vec<Id> = numbers.map(|id| id.map(Id)).collect::<Option<_>>()?;
        (!ids.is_empty()).then_some(Self { epoch, ids })
    }

    /// Whether any shard is further on in `other`.
    fn is_behind(&self, other: &Self) -> bool {
        self.ids.iter().zip(&other.ids).any(|(own, other)| own < other)
    }

    /// Takes in the shards that have been added. Each posts above the one that gave it slots.
    fn widen(&mut self, end: &Self) {
        let lowest = self.ids.iter().copied().min().unwrap_or_default();
        self.ids.extend(end.ids.iter().skip(self.ids.len()).map(|&end| end.min(lowest)));
    }

    /// Moves on to `end`, as far as that is below `limit`.
    fn advance(&mut self, end: &Self, limit: Id) {
        for (own, &end) in self.ids.iter_mut().zip(&end.ids) {
            *own = end.min(limit).max(*own);
        }
        if !self.is_behind(end) {
            self.epoch = self.epoch.max(end.epoch);
        }
    }

    /// Whether the ID is that of a post from this cursor up to `end`.
    fn is_due(&self, end: &Self, id: Id) -> bool {
        let shard = usize::from(id.parts().worker);
        let span = self.ids.get(shard).zip(end.ids.get(shard));
        span.is_some_and(|(&from, &end)| (from..end).contains(&id)) && could_be_posted(id)
    }

    /// Writes a reply but for its tweets.
    fn write(&self, out: &mut Replies) {
        let start = format!("{VERSION}-{:x}", self.epoch.0);
        out.array(2);
        out.bulk(self.ids.iter().fold(start, |text, Id(id)| format!("{text}-{id:x}")));
    }

    fn write_alone(&self, out: &mut Replies) {
        self.write(out);
        out.array(0);
    }
}

impl FriendLists {
    /// It stops waiting at `hangup`, so that a client who has gone holds no place.
    pub async fn poll(
        &self,
        consistency: Consistency,
        poll: &Poll<'_>,
        hangup: impl Future<Output = ()>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        let (deadline, mut chase) = (Instant::now() + poll.block, Chase::default());
        let mut hangup = pin!(hangup);
        while let Err(error) =
            self.poll_until(deadline, consistency, poll, hangup.as_mut(), out).await
        {
            chase.after(error).await?;
        }
        Ok(())
    }

    async fn poll_until(
        &self,
        deadline: Instant,
        consistency: Consistency,
        poll: &Poll<'_>,
        mut hangup: Pin<&mut impl Future<Output = ()>>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        let (user, cluster) = (poll.user, self.cluster());
        let reading = async |consistency| {
            let reading = Reading::new(cluster.view(consistency), self);
            reading.view.prepare(|| reading.view.map.layout.shard_ids().collect()).await;
            reading
        };
        let Some(text) = poll.cursor else {
            reading(consistency).await.present().await?.write_alone(out);
            return Ok(());
        };
        let refusal = |code: Code, cause| {
            code.because(format!("{} {cause}: poll without one to start anew", Shown(text)))
        };
        let mut cursor =
            Cursor::parse(text).ok_or_else(|| refusal(Code::Err, "is not a cursor"))?;
        let mut may_warm_at = Instant::now();
        loop {
            // The bell is set before the look, so no post falls between the two.
            let now = Instant::now();
            let may_wait = now < deadline;
            let mut bell = may_wait.then(|| self.write().lists.watch(user)).flatten();
            // Where readers outnumber the lists, each one warmed evicts and wakes another.
            if may_wait && bell.is_none() && now >= may_warm_at {
                may_warm_at = now + UNWATCHED;
                bell = reading(consistency).await.warm_and_watch(user).await?;
            }
            let end = reading(consistency).await.present().await?;
            let shards = cursor.ids.len();
            if shards > end.ids.len() && shards <= cluster.latest_layout().await?.shards.len() {
                return Err(cluster.moved(end.epoch));
            }
            cursor.widen(&end);
            let is_ahead = consistency == Consistency::Strong && end.is_behind(&cursor);
            if is_ahead || shards > end.ids.len() {
                return Err(refusal(Code::NotFound, "is a cursor of other shards than these"));
            }
            if cursor.is_behind(&end) {
                let reading = reading(Consistency::Strong).await;
                if reading.poll(poll, &mut cursor, &end, out).await? {
                    return Ok(());
                }
            }
            if !may_wait {
                break;
            }
            let news = async {
                match &mut bell {
                    Some(bell) => _ = timeout_at(deadline, bell.changed()).await,
                    None => sleep_until(deadline.min(Instant::now() + UNWATCHED)).await,
                }
            };
            tokio::select! {
                biased;
                () = news => {}
                () = &mut hangup => break,
            }
        }
        cursor.write_alone(out);
        Ok(())
    }
}

impl Reading<'_> {
    async fn present(&self) -> Result<Cursor, Error> {
        let queries = self.view.map.layout.shard_ids().map(|shard| (shard, NextPost {}));
        let ids = self.view.ask_each(queries.collect(), None).await?;
        Ok(Cursor { epoch: self.view.placement().epoch(), ids })
    }

    async fn warm_and_watch(&self, user: &str) -> Result<Option<watch::Receiver<()>>, Error> {
        self.friend_ids(user, Window::newest(1)).await?;
        Ok(self.lists.write().lists.watch(user))
    }

    /// Writes the reply and gives `true`, or else moves the cursor to `end`, past nothing to show.
    async fn poll(
        &self,
        &Poll { user, count, viewer, .. }: &Poll<'_>,
        cursor: &mut Cursor,
        end: &Cursor,
        out: &mut Replies,
    ) -> Result<bool, Error> {
        let (stream, mut authors) = (Stream::Friends(user), None);
        let rules = Rules { missing: Missing::Required, ..Rules::of(stream, viewer) };
        loop {
            let (mut next, mut shown) = (cursor.clone(), Vec::new());
            let (mut batch, mut scanned) = (count, 0);
            while next.is_behind(end) && shown.len() < count && scanned <= MAX_SCAN {
                let (ids, mut limit) = match self.listed_posts(user, &next, end, batch).await {
                    Some(listed) => listed,
                    None => {
                        let authors = match &authors {
                            Some(authors) => authors,
                            None => authors.insert(self.authors(user, None).await?),
                        };
                        self.merged_posts(authors, &next, end, batch).await?
                    }
                };
                for entry in self.judge(&ids, rules).await?.0 {
                    if shown.len() == count {
                        limit = entry.id;
                        break;
                    }
                    if !entry.is_veiled
                        && (entry.repost_of().is_none()
                            || Sieve::shows(self, stream, rules, entry).await?)
                    {
                        shown.push(entry.id);
                    }
                }
                next.advance(end, limit);
                (scanned, batch) = (scanned + batch, (2 * batch).min(MAX_PAGE));
                tokio::task::consume_budget().await;
            }
            if shown.is_empty() && !next.is_behind(end) {
                *cursor = next;
                return Ok(false);
            }
            shown.reverse();
            let mut reply = Replies::new(out.version);
            next.write(&mut reply);
            // It fails only if one of them has just been deleted.
            let form = Form { rules, ids_only: false, plain_only: false, is_shared: true };
            if self.write_page(&shown, &[], form, &mut reply).await? {
                out.bytes.append(&mut reply.bytes);
                return Ok(true);
            }
            tokio::task::yield_now().await;
        }
    }

    /// Some of the stream's posts between two cursors, ascending, and the ID below which that is
    /// all. Gives `None` unless the reader's list reaches down to them.
    async fn listed_posts(
        &self,
        user: &str,
        from: &Cursor,
        end: &Cursor,
        count: usize,
    ) -> Option<(Vec<Id>, Id)> {
        let (&lowest, _) = from.ids.iter().zip(&end.ids).filter(|(from, end)| from < end).min()?;
        let window = Window { lowest, oldest: true, ..Window::newest(count) };
        let (window, mut ids) = (window.below(*end.ids.iter().max()?), Vec::new());
        let is_listed = self.lists_serve().await
            && self.lists.read_for(user).lists.read(user, window, &mut ids) == Lookup::Covered;
        let limit = limit(&ids, count);
        is_listed
            .then(|| (ids.into_iter().rev().filter(|&id| from.is_due(end, id)).collect(), limit))
    }

    /// The same from the authors' own streams.
    async fn merged_posts(
        &self,
        authors: &[CompactString],
        from: &Cursor,
        end: &Cursor,
        count: usize,
    ) -> Result<(Vec<Id>, Id), Error> {
        let homes = self.by_home(authors);
        let (placement, mut shards, mut queries) = (self.view.placement(), Vec::new(), Vec::new());
        for (worker, (&lowest, &end)) in (0..).map(ShardId).zip(from.ids.iter().zip(&end.ids)) {
            let window = Window { lowest, oldest: true, ..Window::newest(count) }.below(end);
            let has_given = placement.has_given_since(worker, from.epoch);
            for (&home, authors) in homes.iter().filter(|&(&home, _)| has_given || home == worker) {
                if !window.is_empty() {
                    shards.push(worker);
                    queries.push((home, Merge { authors: authors.clone(), window }));
                }
            }
        }
        let answers = self.view.ask_each(queries, None).await?;
        let limit = answers.iter().map(|ids| limit(ids, count)).min().unwrap_or(Id::MAX);
        let mut posts = Vec::new();
        for (ShardId(worker), ids) in shards.into_iter().zip(answers) {
            // The others were stored by `TWEET.PUT`, or posted before or after a move.
            let is_post = |id: Id| id.parts().worker == worker && could_be_posted(id);
            posts.extend(ids.into_iter().filter(|&id| id < limit && is_post(id)));
        }
        posts.sort_unstable();
        Ok((posts, limit))
    }
}

/// Past the highest ID of a read that was cut short at `count`, the order is not yet known.
fn limit(ids: &[Id], count: usize) -> Id {
    if ids.len() >= count { Id(ids[0].0 + 1) } else { Id::MAX }
}
