//! Looks up the tweets that a write acts on or links to.

use compact_str::CompactString;
use roostdb_protocol::{Error, Id, command::Draft};

use crate::{
    store::{
        not_found,
        op::{Content, Links, Targets},
    },
    timeline::{Reading, Sight},
};

/// The tweet that a command acts on. For a repost that is its original.
pub struct Subject {
    pub id: Id,
    /// `None` if there is no such tweet.
    author: Option<CompactString>,
}

impl Subject {
    async fn of(reading: &Reading<'_>, id: Id) -> Result<Self, Error> {
        let ids = [id];
        let found = reading.with_originals(&ids, Vec::new(), Sight::BARE, |tweets| {
            let Some(tweet) = tweets.found[0].as_ref().live() else {
                return Self { id, author: None };
            };
            let subject = tweets.original(tweet).map_or(Some(tweet), |original| original.live());
            Self {
                id: tweet.repost_of().unwrap_or(id),
                author: subject.map(|subject| subject.author.into()),
            }
        });
        found.await
    }

    /// A run often acts on one tweet many times, and none of its own writes changes what that is.
    pub async fn recall<'s>(
        reading: &Reading<'_>,
        id: Id,
        last: &'s mut Option<(Id, Self)>,
    ) -> Result<&'s Self, Error> {
        let subject = match last.take() {
            Some((asked, subject)) if asked == id => subject,
            _ => Box::pin(Self::of(reading, id)).await?,
        };
        Ok(&last.insert((id, subject)).1)
    }

    pub fn author(&self) -> Result<&str, Error> {
        self.author.as_deref().ok_or_else(|| not_found(self.id))
    }
}

/// What a draft replies to, quotes and reposts.
#[derive(Default)]
pub struct Subjects([Option<Subject>; 3]);

impl Subjects {
    pub async fn of(reading: &Reading<'_>, draft: &Draft<'_>) -> Result<Self, Error> {
        let mut subjects = Self::default();
        for (subject, id) in subjects.0.iter_mut().zip(links(draft)) {
            if let Some(id) = id {
                *subject = Some(Box::pin(Subject::of(reading, id)).await?);
            }
        }
        Ok(subjects)
    }

    /// The error for the first that is not stored.
    pub fn refusal(&self) -> Option<Error> {
        self.0.iter().flatten().find_map(|subject| subject.author().err())
    }

    /// Those that are stored.
    pub fn originals(&self) -> Targets {
        self.0
            .each_ref()
            .map(|subject| subject.as_ref().filter(|it| it.author.is_some()).map(|it| it.id))
    }

    pub fn content<'a>(&'a self, draft: &Draft<'a>, targets: Targets) -> Content<'a> {
        let [reply_to, quote_of, repost_of] = targets;
        let reply_to_user = self.0[0].as_ref().and_then(|parent| parent.author.as_deref());
        let links = Links {
            reply_to,
            reply_to_user,
            quote_of,
            repost_of,
            mentions: draft.mentions.clone(),
        };
        let links = (links != Links::default()).then(|| links.into());
        Content { author: draft.author, text: draft.text, meta: draft.meta, links }
    }
}

/// As they were given.
pub fn links(draft: &Draft<'_>) -> Targets {
    [draft.reply_to, draft.quote_of, draft.repost_of]
}
