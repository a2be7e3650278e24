//! Lays out a reply for people: `HELLO TEXT` and the CLI's prompt.
//!
//! Whatever a user wrote stays text. It cannot drive the terminal, reorder the line, or start a
//! line where a tweet's heading would.

use std::fmt::Write;

use crate::{command::Shape, resp::Value};

const INDENT: &str = "  ";

/// Lays out one complete RESP3 reply. Every line ends in LF.
pub fn render(reply: &[u8], shape: Shape) -> String {
    let mut text = match Value::parse(reply) {
        Ok(value) => lines(&value, shape).join("\n"),
        Err(malformed) => format!("(unreadable: {malformed})"),
    };
    text.push('\n');
    text
}

/// The parts of a reply that is a tweet.
pub struct TweetParts<'v, 'a> {
    pub id: &'a [u8],
    pub author: &'a [u8],
    pub time_ms: i64,
    pub text: &'a [u8],
    pub extras: &'v [(Value<'a>, Value<'a>)],
}

impl<'v, 'a> TweetParts<'v, 'a> {
    pub fn of(value: &'v Value<'a>) -> Option<Self> {
        use Value::{Bulk, Integer, Map};
        match value.as_array()? {
            [Bulk(id), Bulk(author), Integer(time_ms), Bulk(text), Map(extras)] => {
                Some(Self { id, author, time_ms: *time_ms, text, extras })
            }
            _ => None,
        }
    }

    fn lines(&self) -> Vec<String> {
        let (author, id) = (escaped(self.author), escaped(self.id));
        let mut lines = vec![format!("@{author}  {}  id {id}", utc(self.time_ms))];
        if !self.text.is_empty() {
            lines.extend(prose(self.text).map(|line| format!("{INDENT}| {line}")));
        }
        lines.extend(indented(fields(self.extras, Shape::Tweet)));
        lines
    }
}

fn lines(value: &Value<'_>, shape: Shape) -> Vec<String> {
    if let Some(tweet) = TweetParts::of(value) {
        return tweet.lines();
    }
    match (value, shape) {
        (Value::Null, Shape::Tweet) => vec!["(no such tweet)".to_owned()],
        (Value::Null, _) => vec!["(null)".to_owned()],
        (Value::Integer(number), _) => vec![number.to_string()],
        (Value::Error(line), _) => vec![format!("(error) {}", escaped(line))],
        (Value::Status(text) | Value::Bulk(text), Shape::Prose) => {
            prose(text.trim_ascii_end()).collect()
        }
        (Value::Bulk([]), _) => vec![r#""""#.to_owned()],
        (Value::Status(text) | Value::Bulk(text), _) => vec![escaped(text)],
        (Value::Array(items), Shape::Prose) => {
            items.iter().flat_map(|item| lines(item, shape)).collect()
        }
        (Value::Array(items), Shape::Tweets) => page(items),
        (Value::Array(items), _) => match &items[..] {
            [cursor, items] if shape == Shape::Roll => roll(cursor, items),
            [cursor, tweets] if shape == Shape::Poll => poll(cursor, tweets),
            items => numbered(items),
        },
        (Value::Map(pairs), _) if pairs.is_empty() => vec!["(empty)".to_owned()],
        (Value::Map(pairs), _) => fields(pairs, Shape::Plain),
    }
}

fn page(items: &[Value<'_>]) -> Vec<String> {
    if items.is_empty() {
        return vec!["(no tweets)".to_owned()];
    }
    let entries: Vec<Vec<String>> = items.iter().map(|item| lines(item, Shape::Tweet)).collect();
    if entries.iter().all(|entry| entry.len() == 1) {
        entries.concat()
    } else {
        entries.join(&String::new())
    }
}

fn roll(cursor: &Value<'_>, items: &Value<'_>) -> Vec<String> {
    let mut roll = lines(items, Shape::Plain);
    let cursor = lines(cursor, Shape::Plain).concat();
    if cursor != "0" {
        roll.push(format!("(for more, repeat the command with CURSOR {cursor})"));
    }
    roll
}

fn poll(cursor: &Value<'_>, tweets: &Value<'_>) -> Vec<String> {
    let (mut poll, cursor) = (lines(tweets, Shape::Tweets), lines(cursor, Shape::Plain).concat());
    poll.push(format!("(for what comes next, poll with CURSOR {cursor})"));
    poll
}

fn numbered(items: &[Value<'_>]) -> Vec<String> {
    let Some(digits) = items.len().checked_ilog10() else { return vec!["(empty)".to_owned()] };
    let width = digits as usize + 1;
    let mut list = Vec::new();
    for (number, item) in (1..).zip(items) {
        let mut label = format!("{number:>width$}) ");
        for line in lines(item, Shape::Plain) {
            list.push(format!("{label}{line}"));
            label = " ".repeat(label.len());
        }
    }
    list
}

fn fields(pairs: &[(Value<'_>, Value<'_>)], shape: Shape) -> Vec<String> {
    let mut list = Vec::new();
    for (name, value) in pairs {
        let name = lines(name, Shape::Plain).concat();
        let value = lines(value, shape);
        if let [line] = &value[..] {
            list.push(format!("{name}: {line}"));
        } else {
            list.push(format!("{name}:"));
            list.extend(indented(value));
        }
    }
    list
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("{INDENT}{line}"))
}

fn prose(text: &[u8]) -> impl Iterator<Item = String> {
    text.split(|&byte| byte == b'\n').map(|line| escaped(line.strip_suffix(b"\r").unwrap_or(line)))
}

/// Whether a character is a control, a line or paragraph separator, or a bidi embedding, override
/// or isolate. Joiners and the plain direction marks are part of ordinary writing.
pub fn disturbs_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if disturbs_terminal(character) {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

fn utc(time_ms: i64) -> String {
    match jiff::Timestamp::from_millisecond(time_ms) {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
        Err(_) => format!("{time_ms} ms"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(reply: &str, shape: Shape) -> String {
        render(reply.replace('|', "\r\n").as_bytes(), shape)
    }

    #[test]
    fn a_page_shows_tweets_with_their_extras() {
        let original = "*5|$1|7|$2|al|:1612980000250|$3|a\nb|%1|$5|likes|:2|";
        let repost = format!("*5|$1|9|$2|bo|:0|$0||%1|$9|repost_of|{original}");
        let expected = "\
@bo  1970-01-01 00:00:00 UTC  id 9
  repost_of:
    @al  2021-02-10 18:00:00 UTC  id 7
      | a
      | b
      likes: 2

(no such tweet)
";
        assert_eq!(shown(&format!("*2|{repost}_|"), Shape::Tweets), expected);
        assert_eq!(shown("*2|$1|9|$1|7|", Shape::Tweets), "9\n7\n");
        assert_eq!(shown("*0|", Shape::Tweets), "(no tweets)\n");
    }

    #[test]
    fn a_roll_says_how_to_go_on() {
        let more = "1) al\n2) bo\n(for more, repeat the command with CURSOR 5)\n";
        assert_eq!(shown("*2|$1|5|*2|$2|al|$2|bo|", Shape::Roll), more);
        assert_eq!(shown("*2|$1|0|*0|", Shape::Roll), "(empty)\n");
    }

    #[test]
    fn a_poll_is_a_page_and_its_cursor() {
        let expected = "\
@bo  1970-01-01 00:00:00 UTC  id 9
  repost_of: (no such tweet)
(for what comes next, poll with CURSOR c)
";
        assert_eq!(
            shown("*2|$1|c|*1|*5|$1|9|$2|bo|:0|$0||%1|$9|repost_of|_|", Shape::Poll),
            expected
        );
    }

    #[test]
    fn other_replies_are_plain() {
        assert_eq!(
            shown("%2|$1|a|:1|$1|b|*2|_|+OK|", Shape::Plain),
            "a: 1\nb:\n  1) (null)\n  2) OK\n"
        );
        assert_eq!(shown("-ERR no|", Shape::Tweets), "(error) ERR no\n");
        assert_eq!(shown("$6|a|b||", Shape::Prose), "a\nb\n");
        assert_eq!(shown("*3|+a|+|+  b|", Shape::Prose), "a\n\n  b\n");
    }

    #[test]
    fn what_users_wrote_stays_text() {
        let text = "\x1b[2J\r\n\u{9b}\u{202e}é 👩\u{200d}🚀".as_bytes();
        assert_eq!(escaped(text), "\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}é 👩\u{200d}🚀");
        assert_eq!(escaped(b"a\xff"), r"a\xff");
    }
}
