//! JSON Lines, a JSON array or a Twitter archive's script, read one object at a time.

use std::{borrow::Cow, io::BufRead};

use anyhow::{Context, anyhow, bail, ensure};
use roostdb_protocol::Shown;
use serde_json::{Map, Value};

use super::{
    columns::{ByField, Columns, Field, Kind, Row},
    input::MAX_RECORD_BYTES,
};

/// How an archive's script starts: `window.YTD.tweets.part0 = [`.
const SCRIPT: &[u8] = b"window.";
/// An archive wraps each tweet, and API v2 a tweet or a page of them.
const WRAPPERS: [&str; 3] = ["tweet", "data", "statuses"];
/// What Twitter's streams send between tweets, and all that an empty page has.
const NOTICES: [&str; 5] = ["delete", "limit", "info", "meta", "errors"];
/// Keys that only Twitter's tweets have. Their text has `&`, `<` and `>` escaped.
const TWITTER_KEYS: [&str; 3] = ["id_str", "edit_history_tweet_ids", "referenced_tweets"];

/// Where a field is nested, the best first. These come before the names at the top.
const NESTED: [(Field, &[&str]); 13] = [
    (Field::Text, &["extended_tweet", "full_text"]),
    (Field::Text, &["note_tweet", "text"]),
    (Field::Author, &["user", "id_str"]),
    (Field::Author, &["user", "id"]),
    (Field::Author, &["user", "screen_name"]),
    (Field::Author, &["author", "id"]),
    (Field::Author, &["author", "username"]),
    (Field::Meta, &["extras", "meta"]),
    (Field::ReplyTo, &["extras", "reply_to"]),
    (Field::QuoteOf, &["extras", "quote_of", "id"]),
    (Field::QuoteOf, &["extras", "quote_of"]),
    (Field::RepostOf, &["extras", "repost_of", "id"]),
    (Field::RepostOf, &["retweeted_status", "id_str"]),
];
/// The types of API v2's `referenced_tweets`.
const REFERENCES: [(Field, &str); 3] =
    [(Field::ReplyTo, "replied_to"), (Field::QuoteOf, "quoted"), (Field::RepostOf, "retweeted")];

/// Whether the input is JSON. A user's name may start with a `{tag}`, but then no quote follows.
pub fn starts(head: &[u8]) -> bool {
    let mut marks = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    let is_script = head.trim_ascii_start().starts_with(SCRIPT) && head.contains(&b'=');
    match (marks.next(), marks.next()) {
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b'[' | b']')) => true,
        _ => is_script,
    }
}

pub fn read(
    reader: impl BufRead,
    columns: &Columns<'_>,
    mut each: impl FnMut(&Row<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut objects = Objects { reader, line: 1, in_array: false, bytes: Vec::new() };
    let mut finder = Finder { columns, keys: Vec::new(), places: ByField::default() };
    while let Some(line) = objects.next().with_context(|| format!("line {}", objects.line))? {
        let value: Value = serde_json::from_slice(&objects.bytes).map_err(|error| {
            anyhow!("line {line}: the object that starts here is not JSON in UTF-8: {error} of it")
        })?;
        let wrapped = finder.wrapped(&value);
        for item in items(wrapped.unwrap_or(&value)) {
            let object =
                item.as_object().with_context(|| format!("line {line}: expected objects"))?;
            if object.keys().all(|key| NOTICES.contains(&key.as_str())) {
                continue;
            }
            let mut cells = finder.cells(item, object);
            if wrapped.is_some() || TWITTER_KEYS.iter().any(|key| object.contains_key(*key)) {
                cells[Field::Text as usize] = cells[Field::Text as usize].take().map(unescape);
            }
            each(&Row { line, cells: cells.each_ref().map(Option::as_deref) })?;
        }
    }
    Ok(())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Finds fields in objects, and remembers the last object's keys, which the next usually shares.
struct Finder<'a> {
    columns: &'a Columns<'a>,
    keys: Vec<String>,
    places: ByField<Option<usize>>,
}

impl Finder<'_> {
    /// What `value` wraps. A row may have a column named `data`, and a page the keys `from` and
    /// `to`, so names alone do not tell.
    fn wrapped<'v>(&mut self, value: &'v Value) -> Option<&'v Value> {
        let mut insides = WRAPPERS.iter().filter_map(|wrapper| value.get(wrapper));
        let inside = insides.find(|inside| inside.is_object() || inside.is_array())?;
        let is_page = inside.as_array().is_some_and(|all| all.iter().any(|item| self.is_row(item)));
        let is_wrapper = value.get("text").is_none() && (is_page || !self.is_row(value));
        is_wrapper.then_some(inside)
    }

    fn is_row(&mut self, item: &Value) -> bool {
        let Some(object) = item.as_object() else { return false };
        let cells = self.cells(item, object);
        let has = |field: Field| cells[field as usize].is_some();
        match self.columns.kind {
            Kind::Follows => has(Field::Follower) && has(Field::Followee),
            Kind::Tweets => has(Field::Text) || has(Field::RepostOf),
        }
    }

    fn cells<'v>(
        &mut self,
        item: &'v Value,
        object: &'v Map<String, Value>,
    ) -> ByField<Option<Cow<'v, str>>> {
        if !object.keys().eq(&self.keys) {
            self.keys = object.keys().cloned().collect();
            self.places = self.columns.find(&self.keys);
        }
        let mut cells = ByField::default();
        for &field in self.columns.kind.fields() {
            let named = self.places[field as usize].and_then(|place| object.get(&self.keys[place]));
            let found = match self.columns.chosen[field as usize] {
                Some(path) => path.split('.').try_fold(item, |value, key| value.get(key)).or(named),
                None => nested(item, field).or(named),
            };
            cells[field as usize] = match found {
                None => None,
                Some(Value::Null) => Some("".into()),
                Some(Value::String(text)) => Some(text.into()),
                Some(Value::Array(_) | Value::Object(_)) if field != Field::Meta => None,
                Some(other) => Some(other.to_string().into()),
            };
        }
        cells
    }
}

fn nested(item: &Value, field: Field) -> Option<&Value> {
    let mut paths = NESTED.iter().filter(|(known, _)| *known == field);
    let at = |path: &[&str]| path.iter().try_fold(item, |value, key| value.get(key));
    paths.find_map(|(_, path)| at(path).filter(|value| !value.is_null())).or_else(|| {
        let (_, kind) = REFERENCES.iter().find(|(known, _)| *known == field)?;
        let references = item.get("referenced_tweets")?.as_array()?;
        references.iter().find(|reference| reference["type"] == *kind)?.get("id")
    })
}

fn unescape(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains('&') {
        return text;
    }
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").into()
}

/// Cuts out each outermost object, so that an array of any length is read in constant memory and
/// every object has a line.
struct Objects<R> {
    reader: R,
    line: u64,
    in_array: bool,
    bytes: Vec<u8>,
}

impl<R: BufRead> Objects<R> {
    /// Puts the next object in `bytes`, and gives the line on which it starts.
    fn next(&mut self) -> anyhow::Result<Option<u64>> {
        loop {
            match self.reader.fill_buf()? {
                [] if self.in_array => bail!("the file ends inside its array: is it cut short?"),
                [] => return Ok(None),
                [b'{', ..] => break,
                [b'\n', ..] => self.line += 1,
                [b'[', ..] if !self.in_array => self.in_array = true,
                [b']', ..] if self.in_array => self.in_array = false,
                [b' ' | b'\t' | b'\r' | b',' | b';', ..] => {}
                // The buffer may end inside the word.
                rest if rest.starts_with(SCRIPT) || SCRIPT.starts_with(rest) => {
                    self.reader.skip_until(b'=')?;
                    let goes_on = !self.reader.fill_buf()?.is_empty();
                    ensure!(goes_on, "the file ends before its array: is it cut short?");
                    continue;
                }
                rest => bail!("expected an object, and found {}", Shown(rest)),
            }
            self.reader.consume(1);
        }
        self.cut()?;
        let start = self.line;
        self.line += self.bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
        Ok(Some(start))
    }

    fn cut(&mut self) -> anyhow::Result<()> {
        self.bytes.clear();
        let (mut depth, mut in_string, mut escaped) = (0u32, false, false);
        loop {
            let buffer = self.reader.fill_buf()?;
            let goes_on = !buffer.is_empty() && self.bytes.len() < MAX_RECORD_BYTES;
            ensure!(goes_on, "the object that starts here is cut short, or is over 16 MiB");
            let last = buffer.iter().position(|byte| {
                match byte {
                    _ if escaped => escaped = false,
                    b'\\' => escaped = true,
                    b'"' => in_string = !in_string,
                    b'{' if !in_string => depth += 1,
                    b'}' if !in_string => depth -= 1,
                    _ => {}
                }
                depth == 0
            });
            let len = last.map_or(buffer.len(), |last| last + 1);
            self.bytes.extend_from_slice(&buffer[..len]);
            self.reader.consume(len);
            if last.is_some() {
                return Ok(());
            }
        }
    }
}
