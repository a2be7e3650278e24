//! Error replies: a code for programs, then the cause and the cure for people.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The first word of an error reply. Every code but [`Code::Unknown`] means that nothing was done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    /// The request is malformed.
    Err,
    /// A list command met a string, or the reverse.
    WrongType,
    /// The ID or retry key belongs to other content.
    Conflict,
    NotFound,
    Denied,
    /// The request is past a stated limit.
    Limit,
    /// The node has no memory for more data.
    Oom,
    NoAuth,
    /// The deployment cannot answer now. The request is safe to send again.
    TryAgain,
    /// The write may yet happen.
    Unknown,
    /// `HELLO` asked for a protocol that does not exist. Stock clients look for this word.
    NoProto,
    /// The password is wrong. Stock clients look for this word.
    WrongPass,
}

const WORDS: [(Code, &str); 12] = [
    (Code::Err, "ERR"),
    (Code::WrongType, "WRONGTYPE"),
    (Code::Conflict, "CONFLICT"),
    (Code::NotFound, "NOTFOUND"),
    (Code::Denied, "DENIED"),
    (Code::Limit, "LIMIT"),
    (Code::Oom, "OOM"),
    (Code::NoAuth, "NOAUTH"),
    (Code::TryAgain, "TRYAGAIN"),
    (Code::Unknown, "UNKNOWN"),
    (Code::NoProto, "NOPROTO"),
    (Code::WrongPass, "WRONGPASS"),
];

impl Code {
    pub fn word(self) -> &'static str {
        WORDS[self as usize].1
    }

    pub fn from_word(word: &str) -> Option<Self> {
        WORDS.iter().find(|(_, known)| *known == word).map(|(code, _)| *code)
    }

    pub fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into() }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{code} {message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

impl Error {
    /// Reads the line of an error reply. A first word that is no known code stays in the message.
    pub fn from_reply(line: &[u8]) -> Self {
        let line = String::from_utf8_lossy(line);
        let (word, message) = line.split_once(' ').unwrap_or((&line, ""));
        match Code::from_word(word) {
            Some(code) => code.because(message),
            None => Code::Err.because(&*line),
        }
    }
}

/// Shows a client's bytes in a message: quoted, shortened, and with control characters escaped.
pub struct Shown<'a>(pub &'a [u8]);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST: usize = 48;
        let head = String::from_utf8_lossy(&self.0[..self.0.len().min(MOST)]);
        let more = if self.0.len() > MOST { "..." } else { "" };
        write!(f, "'{}{more}'", head.escape_debug())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_has_its_own_word() {
        for (code, word) in WORDS {
            assert_eq!(code.word(), word);
            assert_eq!(Code::from_word(word), Some(code));
        }
    }

    #[test]
    fn shown_bytes_cannot_end_a_line_or_drive_a_terminal() {
        assert_eq!(Shown(b"a\r\n+OK\x1b[2J").to_string(), r"'a\r\n+OK\u{1b}[2J'");
    }
}
