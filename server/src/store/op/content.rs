//! A tweet as ops and effects carry it.

use roostdb_protocol::Id;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content<'a> {
    pub author: &'a str,
    pub text: &'a str,
    #[serde(with = "serde_bytes")]
    pub meta: &'a [u8],
    pub links: Option<Box<Links<'a>>>,
}

/// The tweets and users that a tweet names. It is also how a segment holds them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Links<'a> {
    pub reply_to: Option<Id>,
    /// Unknown while the parent has not arrived.
    pub reply_to_user: Option<&'a str>,
    pub quote_of: Option<Id>,
    pub repost_of: Option<Id>,
    /// Besides those in the text. Sorted.
    pub mentions: Vec<&'a str>,
}

/// What a tweet replies to, quotes and reposts.
pub type Targets = [Option<Id>; 3];

impl Content<'_> {
    pub fn targets(&self) -> Targets {
        self.links.as_deref().map_or([None; 3], Links::targets)
    }
}

impl Links<'_> {
    pub fn targets(&self) -> Targets {
        [self.reply_to, self.quote_of, self.repost_of]
    }
}
