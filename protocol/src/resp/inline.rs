//! Lines as people type them, with Redis's quoting.

use std::ops::Range;

use crate::{Code, Error};

/// Splits a typed line into its words, with quotes and escapes undone.
pub fn split_line(line: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let mut line = line.to_vec();
    let mut words = Vec::new();
    split_in_place(&mut line, |word| words.push(word))?;
    Ok(words.into_iter().map(|word| line[word].to_vec()).collect())
}

/// Reports each word as a range of `line`. Undoing quotes only shortens a word, so it is done in
/// place.
pub(super) fn split_in_place(
    line: &mut [u8],
    mut word: impl FnMut(Range<usize>),
) -> Result<(), Error> {
    let mut at = 0;
    loop {
        while line.get(at).is_some_and(u8::is_ascii_whitespace) {
            at += 1;
        }
        if at == line.len() {
            return Ok(());
        }
        let (start, mut end) = (at, at);
        let mut quote = None;
        loop {
            let (byte, width) = match (quote, &line[at..]) {
                (None, []) => break,
                (None, [space, ..]) if space.is_ascii_whitespace() => break,
                (None, &[mark @ (b'"' | b'\''), ..]) => {
                    quote = Some(mark);
                    at += 1;
                    continue;
                }
                (Some(_), []) => return Err(misquoted("a quote is never closed")),
                (Some(mark), [close, rest @ ..]) if *close == mark => {
                    if rest.first().is_some_and(|next| !next.is_ascii_whitespace()) {
                        return Err(misquoted("a closing quote must be followed by a space"));
                    }
                    at += 1;
                    break;
                }
                (Some(b'"'), [b'\\', escaped @ ..]) if !escaped.is_empty() => unescape(escaped),
                (Some(b'\''), [b'\\', b'\'', ..]) => (b'\'', 2),
                (_, &[byte, ..]) => (byte, 1),
            };
            line[end] = byte;
            end += 1;
            at += width;
        }
        word(start..end);
    }
}

/// The byte that a backslash and `escaped` stand for, and how many bytes they take.
fn unescape(escaped: &[u8]) -> (u8, usize) {
    let hex = |at: usize| char::from(*escaped.get(at)?).to_digit(16);
    match (escaped[0], hex(1), hex(2)) {
        (b'x', Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
        (b'n', ..) => (b'\n', 2),
        (b'r', ..) => (b'\r', 2),
        (b't', ..) => (b'\t', 2),
        (b'b', ..) => (8, 2),
        (b'a', ..) => (7, 2),
        (other, ..) => (other, 2),
    }
}

fn misquoted(cause: &str) -> Error {
    Code::Err.because(format!(
        r#"{cause}: put the whole text in double quotes, as in "it's here", and write \" for a quote inside it"#
    ))
}

/// Whether a line is the start of an HTTP request. A web page can make a browser send one to
/// loopback, with commands in its body.
pub(super) fn is_http(line: &[u8]) -> bool {
    const METHODS: [&[u8]; 9] =
        [b"GET", b"POST", b"PUT", b"HEAD", b"DELETE", b"OPTIONS", b"PATCH", b"CONNECT", b"TRACE"];
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let Some(first) = words.next() else { return false };
    if first.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b"host:")) {
        return true;
    }
    if !METHODS.iter().any(|method| first.eq_ignore_ascii_case(method)) {
        return false;
    }
    // `GET /path` alone reads the key `/path`.
    let is_path = words.next().is_some_and(|target| target.starts_with(b"/"));
    (is_path && !first.eq_ignore_ascii_case(b"GET"))
        || words.next_back().is_some_and(|version| version.starts_with(b"HTTP/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        let words = split_line(line.as_bytes()).unwrap();
        words.into_iter().map(|word| String::from_utf8(word).unwrap()).collect()
    }

    #[test]
    fn quoting_is_that_of_redis() {
        assert_eq!(words("  a\tb  "), ["a", "b"]);
        assert_eq!(words(r#"a "b c" '' "it's""#), ["a", "b c", "", "it's"]);
        assert_eq!(words(r#""\x41\n\"\\\xZZ" 'a\'b\n'"#), ["A\n\"\\xZZ", r"a'b\n"]);
        assert_eq!(words(r#"a"b c" d\n"#), ["ab c", r"d\n"]);
    }

    #[test]
    fn a_stray_quote_is_explained() {
        for line in [r#"a "b"#, "it's", r#""a"b"#, r#""a\"#] {
            let message = split_line(line.as_bytes()).unwrap_err().message;
            assert!(message.contains("double quotes"), "{line}: {message}");
        }
    }

    #[test]
    fn http_is_told_from_commands() {
        for line in ["POST / HTTP/1.1", "GET /x HTTP/1.0", "post /", "Host: a", "host:a"] {
            assert!(is_http(line.as_bytes()), "{line}");
        }
        for line in ["GET /x", "GET HTTP/1.1", "POST alice hi", "SET a HTTP/1.1", ""] {
            assert!(!is_http(line.as_bytes()), "{line}");
        }
    }
}
