//! The files of an export: one for each kind of fact, with a JSON object on each line.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use compact_str::CompactString;
use roostdb_protocol::{Id, command::Tie};
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;
/// Written last: without it the directory is no export.
pub const CONTENTS: &str = "export.json";

pub const TWEETS: &str = "tweets.jsonl";
pub const DELETED: &str = "deleted.jsonl";
pub const LIKES: &str = "likes.jsonl";
pub const FOLLOWS: &str = "follows.jsonl";
pub const MUTES: &str = "mutes.jsonl";
pub const BLOCKS: &str = "blocks.jsonl";
pub const STRINGS: &str = "strings.jsonl";
pub const LISTS: &str = "lists.jsonl";
pub const FOLLOWER_ORDER: &str = "follower-order.jsonl";
pub const LIKE_ORDER: &str = "like-order.jsonl";
pub const REPOSTER_ORDER: &str = "reposter-order.jsonl";
pub const FILES: [&str; 11] = [
    TWEETS,
    DELETED,
    LIKES,
    FOLLOWS,
    MUTES,
    BLOCKS,
    STRINGS,
    LISTS,
    FOLLOWER_ORDER,
    LIKE_ORDER,
    REPOSTER_ORDER,
];

pub fn file_of(tie: Tie) -> &'static str {
    match tie {
        Tie::Follow => FOLLOWS,
        Tie::Mute => MUTES,
        Tie::Block => BLOCKS,
    }
}

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub format: u32,
    /// When the cut was taken, in Unix milliseconds.
    pub time: u64,
    /// By file.
    pub lines: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tweet {
    pub id: Decimal,
    pub author: CompactString,
    pub time: u64,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Blob>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to_user: Option<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote_of: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repost_of: Option<Decimal>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mentions: Vec<CompactString>,
}

/// It has more than its ID only if replies still tell of it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deleted {
    pub id: Decimal,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<Decimal>,
}

/// A follow, a mute or a block.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edge {
    pub user: CompactString,
    pub target: CompactString,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Like {
    pub id: Decimal,
    pub user: CompactString,
}

/// Members of a roll, the earliest first. A long roll goes on in the next line.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    pub of: CompactString,
    pub members: Vec<CompactString>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Value {
    pub key: Blob,
    pub value: Blob,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    pub key: Blob,
    pub cap: u32,
    pub ids: Vec<Decimal>,
}

/// An ID is a string, as many readers of JSON round large numbers.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(into = "CompactString", try_from = "CompactString")]
pub struct Decimal(pub Id);

impl From<Decimal> for CompactString {
    fn from(Decimal(Id(number)): Decimal) -> Self {
        itoa::Buffer::new().format(number).into()
    }
}

impl TryFrom<CompactString> for Decimal {
    type Error = String;

    fn try_from(digits: CompactString) -> Result<Self, String> {
        Id::parse(digits.as_bytes()).map(Self).map_err(|error| error.message)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Spelling", try_from = "Spelling")]
pub struct Blob(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = r#"expected a string, or {"base64": "..."}"#)]
enum Spelling {
    Text(String),
    Binary { base64: String },
}

impl From<Blob> for Spelling {
    fn from(Blob(bytes): Blob) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) => Self::Text(text),
            Err(other) => Self::Binary { base64: BASE64_STANDARD.encode(other.as_bytes()) },
        }
    }
}

impl TryFrom<Spelling> for Blob {
    type Error = base64::DecodeError;

    fn try_from(spelling: Spelling) -> Result<Self, Self::Error> {
        match spelling {
            Spelling::Text(text) => Ok(Self(text.into_bytes())),
            Spelling::Binary { base64 } => BASE64_STANDARD.decode(base64).map(Self),
        }
    }
}
