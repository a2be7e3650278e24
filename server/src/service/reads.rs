//! Commands that read.

use roostdb_protocol::{
    Error,
    command::{Consistency, Read, Roll, Stream},
    resp::Replies,
};
use smallvec::SmallVec;

use super::{
    Service, rolls,
    tweets::{Form, thread, tweets},
};
use crate::{
    cluster::{Chase, Map, ShardSet, is_moved},
    layout::{Placement, ShardId},
    store::{Shard, parcel::Subject, query},
    timeline::Reading,
};

/// As many as there are reads that start together.
type Few<T> = SmallVec<[T; 16]>;

impl Service {
    /// Passes the barrier for a run of reads.
    pub async fn begin_reads(&self, consistency: Consistency, reads: &[&Read<'_>]) -> Reading<'_> {
        let reading = Reading::new(self.cluster.view(consistency), &self.lists);
        let (map, placement) = (&reading.view.map, reading.view.placement());
        let touched = || {
            if reads.iter().any(|read| matches!(read, Read::Page(..))) {
                return map.layout.shard_ids().collect();
            }
            let mut shards = ShardSet::default();
            reads.iter().for_each(|read| homes(placement, read, |home| shards.insert(home)));
            shards
        };
        reading.view.prepare(touched).await;
        if !map.hosts_all() {
            let is_away = |read: &&&Read| {
                let mut away = false;
                homes(placement, read, |home| away |= map.replica(home).is_none());
                away
            };
            self.count_forwarded(reads.iter().filter(is_away).count());
        }
        reading
    }

    /// Starts loading what these reads will touch first, so that their cache misses overlap.
    pub fn expect(&self, reading: &Reading<'_>, reads: &[&Read<'_>]) {
        let (mut readers, mut users, mut keys, mut tweets): (Few<_>, Few<_>, Few<_>, Few<_>) =
            Default::default();
        let (map, placement) = (&reading.view.map, reading.view.placement());
        for read in reads {
            match **read {
                Read::Page(Stream::Friends(user), _) => readers.push(user),
                _ => subjects(read, 1, |subject| match subject {
                    Subject::User(user) | Subject::Followers(user) => users.push(user),
                    Subject::Key(key) => keys.push((placement.of_name(key), key)),
                    Subject::Tweet(id) => tweets.push((placement.of_id(id), id)),
                }),
            }
        }
        reading.expect(readers.iter().copied());
        expect_users(map, users.into_iter());
        at_homes(map, &keys, |shard, keys| shard.expect_keys(keys.iter().copied()));
        at_homes(map, &tweets, Shard::expect_tweets);
    }

    /// Writes nothing to `out` if it fails.
    #[inline]
    pub async fn read(
        &self,
        reading: &Reading<'_>,
        read: &Read<'_>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        match self.read_once(reading, read, out).await {
            Err(error) if is_moved(&error) => {
                Box::pin(self.read_again(error, reading.view.consistency, read, out)).await
            }
            done => done,
        }
    }

    async fn read_again(
        &self,
        error: Error,
        consistency: Consistency,
        read: &Read<'_>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        let (mut outcome, mut chase) = (Err(error), Chase::default());
        while let Err(error) = outcome {
            chase.after(error).await?;
            outcome =
                self.read_once(&self.begin_reads(consistency, &[read]).await, read, out).await;
        }
        Ok(())
    }

    async fn read_once(
        &self,
        reading: &Reading<'_>,
        read: &Read<'_>,
        out: &mut Replies,
    ) -> Result<(), Error> {
        let (view, placement) = (&reading.view, reading.view.placement());
        match *read {
            Read::Page(stream, options) => reading.page(stream, options, out).await?,
            Read::Get(key) => {
                write_string(view.ask(placement.of_name(key), query::Get { key }).await??, out)
            }
            Read::Tweet { id, viewer } => {
                Box::pin(tweets(reading, &[id], viewer, Form::One, out)).await?
            }
            Read::Tweets { ref ids, viewer } => {
                Box::pin(tweets(reading, ids, viewer, Form::Each, out)).await?
            }
            Read::Thread { id, viewer } => Box::pin(thread(reading, id, viewer, out)).await?,
            Read::Roll { roll, cursor, count, viewer } => {
                rolls::read(reading, roll, cursor, count, viewer, out).await?
            }
            Read::Follows { user, ref targets } => {
                let query = query::Relations { user, others: targets.clone() };
                let relations = view.ask(placement.of_name(user), query).await?;
                out.array(relations.len());
                relations.into_iter().for_each(|relation| out.integer(u8::from(relation.follows)));
            }
            Read::UserInfo(user) => {
                let counts = view.ask(placement.of_name(user), query::UserInfo { user }).await?;
                let query::UserCounts { tweets, following, followers, .. } = counts;
                out.counts(&[
                    ("tweets", tweets),
                    ("following", following),
                    ("followers", followers),
                ]);
            }
            Read::StreamInfo(user) => {
                let counts = view.ask(placement.of_name(user), query::UserInfo { user }).await?;
                out.counts(&[
                    ("cap", self.cluster.settings.stream_cap.into()),
                    ("user_len", counts.recent),
                    ("friends_len", reading.list_len(user).await as u64),
                ]);
            }
            Read::ListIds(key, window) => {
                let query = query::ListPage { key, window };
                out.ids(&view.ask(placement.of_name(key), query).await??);
            }
            Read::ListLen(key) => {
                out.integer(view.ask(placement.of_name(key), query::ListLen { key }).await??)
            }
            Read::MultiGet(ref keys) => self.strings(reading, keys, out).await?,
            Read::Exists(ref keys) if let [key] = keys[..] => {
                let query = query::Exists { keys: vec![key] };
                out.integer(view.ask(placement.of_name(key), query).await?);
            }
            Read::Exists(ref keys) => {
                let queries = placement
                    .by_home(keys.iter().copied())
                    .into_iter()
                    .map(|(home, keys)| (home, query::Exists { keys }));
                out.integer(
                    view.ask_each(queries.collect(), None).await?.into_iter().sum::<usize>(),
                );
            }
        }
        Ok(())
    }

    async fn strings(
        &self,
        reading: &Reading<'_>,
        keys: &[&[u8]],
        out: &mut Replies,
    ) -> Result<(), Error> {
        let queries: Vec<_> = reading
            .view
            .placement()
            .by_home(keys.iter().copied())
            .into_iter()
            .map(|(home, keys)| (home, query::MultiGet { keys }))
            .collect();
        let homes: ShardSet = queries.iter().map(|&(home, _)| home).collect();
        let answers = reading.view.ask_each(queries, None).await?;
        let answers = answers.into_iter().collect::<Result<Vec<_>, _>>()?;
        query::check_reply_size(answers.iter().flatten().flatten().map(|value| value.0.len()))?;
        let mut answers: Vec<_> = answers.into_iter().map(Vec::into_iter).collect();
        out.array(keys.len());
        for key in keys {
            write_string(
                answers[homes.rank(reading.view.placement().of_name(key))].next().flatten(),
                out,
            );
        }
        Ok(())
    }
}

/// Visits the first `most` of the users, keys and tweets that a read names.
#[inline]
fn subjects<'r>(read: &Read<'r>, most: usize, mut visit: impl FnMut(Subject<'r>)) {
    match *read {
        Read::Page(Stream::Tag(_) | Stream::Search(_), _) => {}
        Read::Tweet { id, .. }
        | Read::Thread { id, .. }
        | Read::Page(Stream::Replies(id), _)
        | Read::Roll { roll: Roll::Likers(id) | Roll::Reposters(id), .. } => {
            visit(Subject::Tweet(id))
        }
        Read::Tweets { ref ids, .. } => {
            ids.iter().take(most).copied().map(Subject::Tweet).for_each(visit)
        }
        Read::Page(Stream::User(user) | Stream::Friends(user) | Stream::Mentions(user), _)
        | Read::Follows { user, .. }
        | Read::Roll { roll: Roll::Users(user, _) | Roll::Likes(user), .. }
        | Read::UserInfo(user)
        | Read::StreamInfo(user) => visit(Subject::User(user)),
        Read::Page(Stream::List(key), _)
        | Read::ListIds(key, _)
        | Read::ListLen(key)
        | Read::Get(key) => visit(Subject::Key(key)),
        Read::MultiGet(ref keys) | Read::Exists(ref keys) => {
            keys.iter().take(most).copied().map(Subject::Key).for_each(visit)
        }
    }
}

fn homes(placement: &Placement, read: &Read<'_>, mut visit: impl FnMut(ShardId)) {
    subjects(read, usize::MAX, |subject| visit(placement.home(subject)));
}

pub(super) fn expect_users<'u>(map: &Map, users: impl Iterator<Item = &'u str>) {
    let home = |user| (map.placement.of_name(user), user);
    at_homes(map, &users.map(home).collect::<Few<_>>(), Shard::expect_users);
}

/// Shows each replica on this node those of `items` that live there.
fn at_homes<T: Copy>(map: &Map, items: &[(ShardId, T)], visit: impl Fn(&Shard, &[T])) {
    let homes: ShardSet = items.iter().map(|item| item.0).collect();
    for replica in homes.iter().filter_map(|home| map.replica(home)) {
        let own = items.iter().filter(|item| item.0 == replica.id()).map(|item| item.1);
        visit(&replica.read(), &own.collect::<Few<T>>());
    }
}

fn write_string(string: Option<query::Blob>, out: &mut Replies) {
    match string {
        Some(string) => out.bulk(string.0),
        None => out.null(),
    }
}
