//! The fields that an import needs, and the names that they go by.

use std::str::FromStr;

use anyhow::{Context, anyhow, ensure};
use clap::ValueEnum;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Follows,
    Tweets,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Field {
    Follower,
    Followee,
    Id,
    Author,
    Text,
    Time,
    Meta,
    ReplyTo,
    QuoteOf,
    RepostOf,
    Deleted,
}

const FIELD_COUNT: usize = Field::Deleted as usize + 1;

/// One value for each field.
pub type ByField<T> = [T; FIELD_COUNT];

impl Kind {
    pub fn fields(self) -> &'static [Field] {
        use Field::*;
        match self {
            Self::Follows => &[Follower, Followee, Time, Deleted],
            Self::Tweets => &[Id, Author, Text, Time, Meta, ReplyTo, QuoteOf, RepostOf, Deleted],
        }
    }

    /// The fields without which a table cannot be read.
    pub fn required(self) -> &'static [Field] {
        match self {
            Self::Follows => &[Field::Follower, Field::Followee],
            Self::Tweets => &[Field::Text],
        }
    }
}

impl Field {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no field is hidden").get_name().to_owned()
    }

    /// Folded, and the best first. A plain `user` is whichever end of an edge has no better name.
    fn usual_names(self) -> &'static str {
        match self {
            Self::Follower => {
                "follower followerid followeruserid followername source sourceid sourceuserid src \
                 from fromid fromnodeid fromuser fromuserid user userid accountid"
            }
            Self::Followee => {
                "followee followeeid followeeuserid followeename followed followedid \
                 followeduserid following followingid followinguserid follows target targetid \
                 targetuserid targetaccountid dst to toid tonodeid touser touserid friend friendid \
                 user userid accountid"
            }
            Self::Id => "idstr tweetid id statusid postid",
            Self::Author => "author authorid userid accountid user username screenname handle",
            Self::Text => "fulltext text tweettext body content tweet message",
            Self::Time => {
                "timestampms timems createdat followedat time timestamp created createdon postedat \
                 publishedat insertedat datetime date since"
            }
            Self::Meta => "meta metadata",
            Self::ReplyTo => {
                "inreplytostatusidstr inreplytostatusid inreplytotweetid inreplytoid inreplyto \
                 replyto replytoid parentid"
            }
            Self::QuoteOf => "quotedstatusidstr quotedstatusid quotedtweetid quoteof quoteofid",
            Self::RepostOf => {
                "retweetedstatusid retweetedtweetid retweetof retweetofid repostof repostofid \
                 reblogofid"
            }
            // Leaving rows out is never a guess.
            Self::Deleted => "",
        }
    }
}

/// `--column FIELD=COLUMN`.
#[derive(Debug, Clone)]
pub struct Choice {
    field: Field,
    column: String,
}

impl FromStr for Choice {
    type Err = anyhow::Error;

    fn from_str(flag: &str) -> anyhow::Result<Self> {
        let (field, column) = flag.split_once('=').context("write it as in author=handle")?;
        let field = Field::from_str(&field.replace('_', "-"), true)
            .map_err(|_| anyhow!("the fields are {}", list(Field::value_variants())))?;
        Ok(Self { field, column: column.to_owned() })
    }
}

fn list(fields: &[Field]) -> String {
    fields.iter().map(|field| field.name()).collect::<Vec<_>>().join(", ")
}

/// Finds fields among names.
pub struct Columns<'a> {
    pub kind: Kind,
    pub chosen: ByField<Option<&'a str>>,
}

impl<'a> Columns<'a> {
    pub fn new(kind: Kind, choices: &'a [Choice]) -> anyhow::Result<Self> {
        let mut chosen = ByField::default();
        for Choice { field, column } in choices {
            let fields = kind.fields();
            ensure!(
                fields.contains(field),
                "--column {}: use one of {}",
                field.name(),
                list(fields)
            );
            chosen[*field as usize] = Some(column.as_str());
        }
        Ok(Self { kind, chosen })
    }

    /// Each field's place among `names`. A column serves one field, and flags choose first.
    pub fn find(&self, names: &[impl AsRef<str>]) -> ByField<Option<usize>> {
        let names: Vec<String> = names.iter().map(|name| fold(name.as_ref())).collect();
        let place = |wanted: &str| names.iter().position(|name| name == wanted);
        let mut places = self.chosen.map(|chosen| place(&fold(chosen?)));
        for &field in self.kind.fields() {
            if self.chosen[field as usize].is_none() {
                let mut found = field.usual_names().split_whitespace().filter_map(place);
                places[field as usize] = found.find(|place| !places.contains(&Some(*place)));
            }
        }
        places
    }
}

/// `Created At`, `created_at` and `createdAt` are one name.
pub fn fold(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// One row's fields. A field is none if the file has no place for it.
pub struct Row<'a> {
    pub line: u64,
    pub cells: ByField<Option<&'a str>>,
}

impl<'a> Row<'a> {
    /// A field that is there and is not empty.
    pub fn get(&self, field: Field) -> Option<&'a str> {
        self.cells[field as usize].filter(|cell| !cell.is_empty())
    }

    /// A number, a time or a flag, in which a word for null cannot be meant as it stands.
    pub fn value(&self, field: Field) -> Option<&'a str> {
        let is_null =
            |cell: &str| ["null", r"\N"].iter().any(|null| cell.eq_ignore_ascii_case(null));
        self.get(field).filter(|cell| !is_null(cell))
    }

    /// A flag that is true, or a time of deletion.
    pub fn is_deleted(&self) -> bool {
        let is_false = |cell: &str| {
            ["f", "false", "n", "no", "0"].iter().any(|word| cell.eq_ignore_ascii_case(word))
        };
        self.value(Field::Deleted).is_some_and(|cell| !is_false(cell))
    }
}

pub fn missing(field: Field) -> anyhow::Error {
    let field = field.name();
    anyhow!("there is no {field}: fill it in, or say where it is with --column {field}=COLUMN")
}
