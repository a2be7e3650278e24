//! Replies as lines of JSON. A tweet is an object that `import tweets` reads back.

use std::fmt::Write;

use roostdb_client::{Code, Error, Value};
use roostdb_protocol::text::{TweetParts, disturbs_terminal};
use serde_json::{Value as Json, json};

pub fn reply(value: &Value<'_>) -> String {
    line(&convert(value))
}

pub fn error(error: &Error) -> String {
    line(&json!({ "error": error.to_string(), "code": error.code().map(Code::word) }))
}

fn line(json: &Json) -> String {
    let mut line = String::new();
    // In compact JSON these occur only inside strings, where an escape means the same.
    for character in json.to_string().chars() {
        if disturbs_terminal(character) {
            let _ = write!(line, "\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

fn convert(value: &Value<'_>) -> Json {
    if let Some(tweet) = TweetParts::of(value) {
        return json!({
            "id": string(tweet.id),
            "author": string(tweet.author),
            "time": tweet.time_ms,
            "text": string(tweet.text),
            "extras": object(tweet.extras),
        });
    }
    match value {
        Value::Null => Json::Null,
        Value::Integer(number) => json!(number),
        Value::Status(bytes) | Value::Bulk(bytes) => string(bytes),
        Value::Error(line) => json!({ "error": string(line) }),
        Value::Array(items) => items.iter().map(convert).collect(),
        Value::Map(pairs) => object(pairs),
    }
}

/// Bytes that are not UTF-8 become an array of numbers, which loses none.
fn string(bytes: &[u8]) -> Json {
    str::from_utf8(bytes).map_or_else(|_| json!(bytes), Json::from)
}

fn object(pairs: &[(Value<'_>, Value<'_>)]) -> Json {
    let name = |key: &Value<'_>| key.as_str().map_or_else(|| convert(key).to_string(), Into::into);
    pairs.iter().map(|(key, value)| (name(key), convert(value))).collect()
}
