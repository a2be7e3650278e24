//! Cuts folded text into words.
//!
//! In a script without spaces every character is a word, so that a substring is a phrase whose
//! words touch.

use unicode_properties::emoji::{is_regional_indicator, is_tag_character, is_zwj};

use super::class::Class;
use super::fold::{KEYCAP, is_skin_tone};

#[derive(Clone, Copy, Debug)]
pub struct Word<'a> {
    pub text: &'a str,
    pub kind: WordKind,
    /// Nothing stands between it and the word before.
    pub touches: bool,
    /// Its first eight bytes, little-endian and padded with zeros.
    pub head: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordKind {
    Ascii,
    /// Any other word of a script with spaces.
    Spaced,
    /// One character of a script without spaces.
    Unspaced,
    Emoji,
}

pub fn words(folded: &str) -> impl Iterator<Item = Word<'_>> {
    Words { text: folded, at: 0 }
}

struct Words<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Iterator for Words<'a> {
    type Item = Word<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Word<'a>> {
        let bytes = self.text.as_bytes();
        let previous_end = self.at;
        let mut start = self.at + usize::from(bytes.get(self.at) == Some(&b' '));
        loop {
            if start >= bytes.len() {
                return None;
            }
            let head = eight_bytes(bytes, start);
            let mut step = ascii_word_bytes(head);
            let mut end = start + step;
            while step == 8 {
                step = ascii_word_bytes(eight_bytes(bytes, end));
                end += step;
            }
            let mut kind = Some(WordKind::Ascii);
            if bytes.get(end).is_some_and(|byte| !byte.is_ascii()) {
                (kind, end) = finish_word(self.text, start, end);
            } else if end == start {
                (kind, end) = (None, start + 1);
            }
            if let Some(kind) = kind {
                self.at = end;
                let head = head & u64::MAX >> (64 - 8 * (end - start).min(8));
                return Some(Word {
                    text: &self.text[start..end],
                    kind,
                    touches: start == previous_end,
                    head,
                });
            }
            start = end;
        }
    }
}

#[inline(always)]
fn eight_bytes(bytes: &[u8], at: usize) -> u64 {
    match bytes[at..].first_chunk() {
        Some(chunk) => u64::from_le_bytes(*chunk),
        None => bytes[at..].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// How many of the eight bytes, from the first, are `a-z`, `0-9` or `_`, found without a branch.
#[inline(always)]
fn ascii_word_bytes(bytes: u64) -> usize {
    const EACH: u64 = u64::MAX / 0xFF;
    let seven_bits = bytes & (EACH * 0x7F);
    let at_least = |bound: u8| seven_bits + EACH * u64::from(0x80 - bound);
    let within = |low: u8, high: u8| at_least(low) & !at_least(high + 1);
    let in_word = (within(b'a', b'z') | within(b'0', b'9') | within(b'_', b'_')) & !bytes;
    (!in_word & (EACH * 0x80)).trailing_zeros() as usize / 8
}

/// The kind and end of what starts at `start` and is ASCII up to `ascii_end`; no kind for a separator.
fn finish_word(text: &str, start: usize, ascii_end: usize) -> (Option<WordKind>, usize) {
    let rest = &text[ascii_end..];
    let first = rest.chars().next().unwrap_or(' ');
    let class = Class::of(first);
    let (kind, len) = if class.any(Class::SPACED) {
        (Some(WordKind::Spaced), rest.find(|c| !super::is_word_char(c)).unwrap_or(rest.len()))
    } else if ascii_end > start {
        (Some(WordKind::Ascii), 0)
    } else if class.any(Class::EMOJI) {
        (Some(WordKind::Emoji), emoji_len(first, rest))
    } else {
        (class.any(Class::UNSPACED).then_some(WordKind::Unspaced), first.len_utf8())
    };
    (kind, ascii_end + len)
}

/// The length of the keycap, flag or joined sequence that opens `text` with `first`.
fn emoji_len(first: char, text: &str) -> usize {
    let mut len = first.len_utf8();
    let mut chars = text[len..].chars();
    if first == KEYCAP || is_regional_indicator(first) {
        let second = chars.next().filter(|&c| first == KEYCAP || is_regional_indicator(c));
        return len + second.map_or(0, char::len_utf8);
    }
    let joins =
        |c: char| Class::of(c).any(Class::EMOJI) && c != KEYCAP && !is_regional_indicator(c);
    while let Some(c) = chars.next() {
        if !(is_skin_tone(c) || is_tag_character(c) || is_zwj(c) && chars.next().is_some_and(joins))
        {
            break;
        }
        len = text.len() - chars.as_str().len();
    }
    len
}
