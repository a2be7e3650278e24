//! Which tweets a reader or a viewer is shown, one tweet at a time.

use std::time::Duration;

use compact_str::CompactString;
use roostdb_protocol::{
    Code, Error, Id,
    command::{Consistency, Stream},
};
use tokio::time::{Instant, sleep, timeout};

use super::{Reading, Sight, hydrate::Tweets};
use crate::store::{
    Found,
    query::{Relation, Relations},
};

/// How long a stale read waits for a body that is on its way, before it answers from what it has.
const STALE_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    /// Whose friend stream it is.
    pub reader: Option<&'a str>,
    pub viewer: Option<&'a str>,
    pub heeds_mutes: bool,
    pub missing: Missing,
}

/// What an ID with neither a body nor a tombstone is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// The client named it, and it may never come.
    Skipped,
    /// A post in flight. Only a stale read may go on without it.
    Awaited,
    /// A post in flight, which no later read would make up for.
    Required,
}

impl<'a> Rules<'a> {
    pub fn of(stream: Stream<'a>, viewer: Option<&'a str>) -> Self {
        let usual = Self { reader: None, viewer, heeds_mutes: true, missing: Missing::Awaited };
        match stream {
            Stream::Friends(user) => {
                Self { reader: Some(user), viewer: viewer.or(Some(user)), ..usual }
            }
            Stream::Mentions(user) => Self { viewer: viewer.or(Some(user)), ..usual },
            Stream::User(_) => Self { heeds_mutes: false, ..usual },
            Stream::List(_) => Self { missing: Missing::Skipped, ..usual },
            Stream::Tag(_) | Stream::Search(_) | Stream::Replies(_) => usual,
        }
    }

    /// For tweets that are not read as a stream.
    pub fn by_id(viewer: Option<&'a str>, heeds_mutes: bool) -> Self {
        Self { reader: None, viewer, heeds_mutes, missing: Missing::Skipped }
    }
}

/// A tweet that is in its stream, unless it is a repeat of another.
#[derive(Debug, Clone, Copy)]
pub struct Passed {
    pub id: Id,
    /// A repost's original, and otherwise `id`.
    pub subject: Id,
    pub is_reply: bool,
    /// Hidden from the viewer.
    pub is_veiled: bool,
    /// For a repost in a friend stream, once it has been worked out.
    pub is_repeat: Option<bool>,
}

impl Passed {
    pub fn repost_of(&self) -> Option<Id> {
        (self.subject != self.id).then_some(self.subject)
    }
}

/// What the rules have yet to ask about a live tweet. Users are places in [`Briefs::users`].
struct Brief {
    passed: Passed,
    /// A friend stream's candidates are by nobody whom its reader has muted or blocked, so only
    /// another viewer needs this.
    author: Option<usize>,
    original_author: Option<usize>,
    /// Someone whom the reader must follow to be shown this reply.
    reply_to_user: Option<usize>,
}

#[derive(Default)]
struct Briefs {
    briefs: Vec<Brief>,
    users: Vec<CompactString>,
    in_flight: Option<Id>,
    /// A parent or an original has yet to arrive, and a verdict may change when it does.
    is_provisional: bool,
}

impl Briefs {
    fn new(ids: &[Id], tweets: &Tweets<'_, '_>, rules: Rules<'_>) -> Self {
        let mut all = Self { briefs: Vec::with_capacity(ids.len()), ..Self::default() };
        for (&id, found) in ids.iter().zip(tweets.found) {
            let Found::Live(tweet) = found else {
                all.in_flight = all.in_flight.or((*found == Found::Unknown).then_some(id));
                continue;
            };
            let (original, is_reply) = (tweets.original(tweet), tweet.reply_to().is_some());
            let original_author = original.and_then(Found::live).map(|original| original.author);
            let is_others_reply = is_reply && rules.reader.is_some_and(|it| it != tweet.author);
            let to = tweet.talk.as_ref().and_then(|talk| talk.reply_to_user);
            let is_orphan = is_others_reply && to.is_none();
            all.is_provisional |= is_orphan || original == Some(Found::Unknown);
            let is_void = rules.reader.is_some() && original.is_some() && original_author.is_none();
            if is_orphan || is_void {
                continue;
            }
            let to =
                to.filter(|&to| is_others_reply && to != tweet.author && Some(to) != rules.reader);
            let subject = tweet.repost_of().unwrap_or(id);
            let brief = Brief {
                passed: Passed { id, subject, is_reply, is_veiled: false, is_repeat: None },
                author: (rules.viewer != rules.reader).then(|| all.place(tweet.author)),
                original_author: original_author.map(|user| all.place(user)),
                reply_to_user: to.map(|user| all.place(user)),
            };
            all.briefs.push(brief);
        }
        all
    }

    fn place(&mut self, user: &str) -> usize {
        self.users.push(user.into());
        self.users.len() - 1
    }
}

impl Brief {
    fn is_hidden(&self, relations: &[Relation], heeds_mutes: bool) -> bool {
        let mut authors = self.original_author.into_iter().chain(self.author);
        authors.any(|user| relations[user].hides(heeds_mutes))
    }

    fn is_for_friends(&self, relations: &[Relation]) -> bool {
        !self.is_hidden(relations, true)
            && self.reply_to_user.is_none_or(|to| relations[to].follows)
    }
}

impl Relation {
    pub fn hides(self, heeds_mutes: bool) -> bool {
        self.has_block || (self.mutes && heeds_mutes)
    }
}

impl Reading<'_> {
    /// Gives those of `ids` that pass, in order, and whether a verdict may change with no event.
    pub async fn judge(&self, ids: &[Id], rules: Rules<'_>) -> Result<(Vec<Passed>, bool), Error> {
        let mut patience = None;
        let Briefs { mut briefs, users, in_flight, is_provisional } = loop {
            let all = self
                .with_originals(ids, Vec::new(), Sight::BARE, |tweets| {
                    Briefs::new(ids, &tweets, rules)
                })
                .await?;
            match all.in_flight.filter(|_| rules.missing != Missing::Skipped) {
                Some(id) if self.await_body(id, rules.missing, &mut patience).await? => {}
                _ => break all,
            }
        };
        if let Some(reader) = rules.reader.filter(|_| !users.is_empty()) {
            let relations = self.relations(reader, &users).await?;
            briefs.retain(|brief| brief.is_for_friends(&relations));
        }
        if let Some(viewer) = rules.viewer.filter(|_| rules.viewer != rules.reader) {
            let relations = self.relations(viewer, &users).await?;
            for brief in &mut briefs {
                brief.passed.is_veiled = brief.is_hidden(&relations, rules.heeds_mutes);
            }
        }
        Ok((
            briefs.into_iter().map(|brief| brief.passed).collect(),
            is_provisional || in_flight.is_some(),
        ))
    }

    pub async fn relations(
        &self,
        user: &str,
        others: &[CompactString],
    ) -> Result<Vec<Relation>, Error> {
        let others = others.iter().map(CompactString::as_str).collect();
        self.view.ask(self.view.placement().of_name(user), Relations { user, others }).await
    }

    /// Waits a moment for the shard of `id`. Gives whether to look again.
    async fn await_body(
        &self,
        id: Id,
        missing: Missing,
        patience: &mut Option<(Instant, Instant)>,
    ) -> Result<bool, Error> {
        let cluster = self.view.cluster;
        let (home, now) = (self.view.placement().of_id(id), Instant::now());
        let (started, until) = *patience.get_or_insert_with(|| (now, cluster.patience(home)));
        let may_go_on = self.view.consistency == Consistency::Stale && missing == Missing::Awaited;
        if may_go_on && now > until.min(started + STALE_PATIENCE) {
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
