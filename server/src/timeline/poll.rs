//! `STREAM.POLL`: what has joined a friend stream since a cursor.
//!
//! Each shard gives its posts rising IDs and commits them in that order. So a cursor is, for each
//! shard, the lowest ID not yet seen. It means the same on every node, and never expires.

use std::time::Duration;

use roostdb_protocol::{
    Code, Error, Id, Shown, Window,
    command::{Consistency, Poll, Stream},
    limits::MAX_PAGE,
    resp::Replies,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout_at},
};

use super::{FriendLists, Reading, Rules, judge::Missing, sieve::Sieve};
use crate::{
    layout::ShardId,
    store::{allocator::could_be_posted, query::Posts},
};

/// How often a blocked reader looks again while this node has no list to wake them by.
const UNWATCHED: Duration = Duration::from_millis(20);
const VERSION: &str = "p1";

/// By shard.
#[derive(Clone)]
struct Cursor(Vec<Id>);

impl Cursor {
    fn parse(text: &[u8], shards: usize) -> Result<Self, Error> {
        let ids = str::from_utf8(text)
            .ok()
            .and_then(|text| text.strip_prefix(VERSION)?.strip_prefix('-'));
        let ids = ids.and_then(|ids| {
            ids.split('-').map(|id| u64::from_str_radix(id, 16).ok().map(Id)).collect()
        });
        let refusal = |code: Code, cause| {
            code.because(format!("{} {cause}: poll without one to start anew", Shown(text)))
        };
        match ids.map(Self) {
            Some(cursor) if cursor.0.len() == shards => Ok(cursor),
            Some(_) => Err(refusal(Code::NotFound, "is a cursor of another deployment")),
            None => Err(refusal(Code::Err, "is not a cursor")),
        }
    }

    fn write(&self, out: &mut Replies) {
        out.bulk(self.0.iter().fold(VERSION.to_owned(), |text, Id(id)| format!("{text}-{id:x}")));
    }
}

impl FriendLists {
    pub async fn poll(
        &self,
        consistency: Consistency,
        poll: &Poll<'_>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        let (&Poll { user, count, .. }, cluster) = (poll, self.cluster());
        let reading = async || {
            let reading = Reading::new(cluster.view(consistency), self);
            reading.view.prepare(|| cluster.layout.shard_ids().collect()).await;
            reading
        };
        let Some(cursor) = poll.cursor else { return reading().await.start_polling(out).await };
        let mut cursor = Cursor::parse(cursor, cluster.layout.shards.len())?;
        let deadline = Instant::now() + poll.block;
        loop {
            // The bell is set before the look, so no post falls between the two.
            let may_wait = Instant::now() < deadline;
            let mut bell = may_wait.then(|| self.write().lists.watch(user)).flatten();
            if may_wait && bell.is_none() {
                bell = reading().await.warm_and_watch(user).await?;
            }
            if reading().await.poll(user, &mut cursor, count, may_wait, out).await? {
                return Ok(());
            }
            match &mut bell {
                Some(bell) => _ = timeout_at(deadline, bell.changed()).await,
                None => sleep_until(deadline.min(Instant::now() + UNWATCHED)).await,
            }
        }
    }
}

impl Reading<'_> {
    async fn start_polling(&self, out: &mut Replies) -> Result<(), Error> {
        let nobody = |shard| (shard, Posts { authors: Vec::new(), from: Id::MAX, count: 0 });
        let marks = self
            .view
            .ask_each(self.view.cluster.layout.shard_ids().map(nobody).collect(), None)
            .await?;
        out.array(2);
        Cursor(marks.into_iter().map(|(_, next)| next).collect()).write(out);
        out.array(0);
        Ok(())
    }

    async fn warm_and_watch(&self, user: &str) -> Result<Option<watch::Receiver<()>>, Error> {
        self.friend_ids(user, Window::newest(1)).await?;
        Ok(self.lists.write().lists.watch(user))
    }

    /// Moves the cursor on, and writes the reply unless it would be empty and the reader `may_wait`.
    async fn poll(
        &self,
        user: &str,
        cursor: &mut Cursor,
        count: usize,
        may_wait: bool,
        out: &mut Replies,
    ) -> Result<bool, Error> {
        let (stream, authors) = (Stream::Friends(user), self.authors(user, None).await?);
        let rules = Rules { missing: Missing::Required, ..Rules::of(stream, None) };
        let mut homes = self.by_home(&authors);
        // Shards with nobody to hear are asked too, so that a later follow brings no backlog.
        self.view.cluster.layout.shard_ids().for_each(|shard| _ = homes.entry(shard).or_default());
        loop {
            let (mut next, mut shown, mut has_more) = (cursor.clone(), Vec::new(), true);
            let mut batch = count;
            while has_more && shown.len() < count {
                let query = |(&shard, authors): (&ShardId, &Vec<_>)| {
                    (
                        shard,
                        Posts {
                            authors: authors.clone(),
                            from: next.0[shard.index()],
                            count: batch,
                        },
                    )
                };
                let answers = self.view.ask_each(homes.iter().map(query).collect(), None).await?;
                let (ids, mut reached, is_cut) = take_oldest(answers, batch);
                has_more = is_cut;
                for entry in self.judge(&ids, rules).await?.0 {
                    if shown.len() == count {
                        reached.iter_mut().for_each(|reached| *reached = entry.id.min(*reached));
                        break;
                    }
                    if entry.repost_of().is_none()
                        || Sieve::shows(self, stream, rules, entry).await?
                    {
                        shown.push(entry.id);
                    }
                }
                next.0
                    .iter_mut()
                    .zip(reached)
                    .for_each(|(next, reached)| *next = reached.max(*next));
                batch = (2 * batch).min(MAX_PAGE);
                tokio::task::consume_budget().await;
            }
            if shown.is_empty() && may_wait {
                *cursor = next;
                return Ok(false);
            }
            shown.sort_unstable_by(|a, b| b.cmp(a));
            let mut reply = Replies::new(out.version);
            reply.array(2);
            next.write(&mut reply);
            // It fails only if one of them has just been deleted.
            if self.write_page(&shown, Vec::new(), rules, false, |_| true, &mut reply).await? {
                out.bytes.append(&mut reply.bytes);
                return Ok(true);
            }
            tokio::task::yield_now().await;
        }
    }
}

/// The oldest posts of all shards, ascending. For each shard, the ID below which they are all of its
/// posts. And whether there are more.
fn take_oldest(answers: Vec<(Vec<Id>, Id)>, count: usize) -> (Vec<Id>, Vec<Id>, bool) {
    // Past the last ID of a shard that has more, the order is not yet known.
    let cut_short = answers.iter().filter(|(ids, _)| ids.len() >= count);
    let limit = cut_short.map(|(ids, _)| Id(ids[0].0 + 1)).min().unwrap_or(Id::MAX);
    let (mut posts, mut reached) = (Vec::new(), Vec::new());
    for (worker, (ids, next)) in (0..).zip(answers) {
        // The others were stored by `TWEET.PUT`.
        let is_post = |id: Id| id.parts().worker == worker && could_be_posted(id);
        posts.extend(ids.into_iter().filter(|&id| id < limit && is_post(id)));
        reached.push(next.min(limit));
    }
    posts.sort_unstable();
    (posts, reached, limit < Id::MAX)
}
