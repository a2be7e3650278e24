//! Decides whether one tweet matches a query.
//!
//! Most candidates have a phrase just as it was typed, and a substring search says so. For the
//! rest, one pass over the tweet's words runs all the phrases at once as a shift-and automaton,
//! with a bit for each word of the query, so no text makes it go back.

use std::ops::Range;

use memchr::memmem::Finder;

use super::keys::{Field, bare_word};
use super::text::{
    KEYCAP, Word, WordKind, fold, hashtags, is_name_char, is_word_char, mentions, words,
};

/// Past this many sightings inside other words, reading the words is the cheaper way.
const MAX_SIGHTINGS: usize = 16;
/// The work for each byte that is cut into words, or is folded outside ASCII.
const SLOW_BYTE_WORK: u64 = 4;

#[derive(Clone, Debug)]
pub struct Matcher {
    clauses: Vec<Vec<Term>>,
    /// The distinct words of the phrases.
    vocabulary: Vec<Known>,
    /// The bits of words that open a phrase.
    openers: u128,
    /// The bits of words that must touch the word before.
    touching: u128,
}

#[derive(Clone, Debug)]
pub struct Term {
    pub negated: bool,
    pub test: Test,
}

#[derive(Clone, Debug)]
pub enum Test {
    /// The value is folded, unless it is an author.
    Field(Field, String),
    Phrase(Box<Phrase>),
}

/// One or more words in a row.
#[derive(Clone, Debug)]
pub struct Phrase {
    /// The folded text, from its first word to its last.
    text: String,
    /// Absent for emoji, which may be part of a longer emoji.
    finder: Option<Finder<'static>>,
    first_bit: usize,
    len: usize,
    /// Whether the text's first and last characters could be the middle of a longer word.
    open_ends: [bool; 2],
    /// If every word is ASCII.
    anchor: Option<Anchor>,
}

/// A phrase's longest word, and where it lies in the phrase's text.
#[derive(Clone, Debug)]
struct Anchor {
    finder: Finder<'static>,
    span: Range<usize>,
}

#[derive(Clone, Debug)]
struct Known {
    head: u64,
    text: String,
    bits: u128,
}

/// Reusable space for matching, and the work done in it.
#[derive(Default)]
pub struct Scratch {
    folded: String,
    word: String,
    pub work: u64,
}

impl Phrase {
    pub fn new(folded: &str, first_bit: usize) -> Phrase {
        let span = |word: Word| {
            let start = word.text.as_ptr().addr() - folded.as_ptr().addr();
            (start, start + word.text.len())
        };
        let (start, end) =
            words(folded).map(span).reduce(|first, last| (first.0, last.1)).unwrap_or_default();
        let text = &folded[start..end];
        let has_emoji = words(text).any(|word| word.kind == WordKind::Emoji);
        let longest = words(folded).max_by_key(|word| word.text.len());
        let longest = longest.filter(|_| words(text).all(|word| word.kind == WordKind::Ascii));
        Phrase {
            anchor: longest.map(|word| Anchor {
                finder: Finder::new(word.text).into_owned(),
                span: span(word).0 - start..span(word).1 - start,
            }),
            text: text.to_owned(),
            finder: (!has_emoji).then(|| Finder::new(text).into_owned()),
            first_bit,
            len: words(text).count(),
            open_ends: [text.starts_with(is_word_char), text.ends_with(is_word_char)],
        }
    }

    /// Whether `text` has an ASCII phrase letter for letter between ASCII separators, which no folding
    /// would change.
    #[inline]
    fn is_spelt_out_in(&self, text: &str) -> bool {
        let joins = |c: char| !c.is_ascii() || is_name_char(c);
        self.text.is_ascii()
            && self
                .sight(text, |before, after| !before.ends_with(joins) && !after.starts_with(joins))
                == Some(true)
    }

    /// Whether `folded` has the phrase, if a substring search can tell.
    #[inline]
    fn glance(&self, folded: &str) -> Option<bool> {
        if let Some(anchor) = self.anchor.as_ref().filter(|_| folded.is_ascii()) {
            return self.is_around(anchor, folded.as_bytes());
        }
        let is_found = self.sight(folded, |before, after| {
            !(self.open_ends[0] && before.ends_with(|c| is_word_char(c) || c == KEYCAP)
                || self.open_ends[1] && after.starts_with(is_word_char))
        })?;
        (is_found || self.len == 1 && folded.is_ascii()).then_some(is_found)
    }

    /// Whether `ascii`, which is folded, has the phrase's other words around its anchor.
    #[inline]
    fn is_around(&self, Anchor { finder, span }: &Anchor, ascii: &[u8]) -> Option<bool> {
        let (before, after) =
            (&self.text.as_bytes()[..span.start], &self.text.as_bytes()[span.end..]);
        let mut sightings = finder.find_iter(ascii);
        let is_found = sightings.by_ref().take(MAX_SIGHTINGS).any(|at| {
            leads_on(ascii[at + span.len()..].iter(), after.iter())
                && leads_on(ascii[..at].iter().rev(), before.iter().rev())
        });
        (is_found || sightings.next().is_none()).then_some(is_found)
    }

    /// Whether the phrase's text occurs with surroundings that `stands_alone` accepts.
    #[inline(always)]
    fn sight(&self, text: &str, stands_alone: impl Fn(&str, &str) -> bool) -> Option<bool> {
        let finder = self.finder.as_ref()?;
        let mut from = 0;
        for _ in 0..MAX_SIGHTINGS {
            let Some(at) = finder.find(&text.as_bytes()[from..]) else { return Some(false) };
            let before = &text[..from + at];
            from += at + self.text.len();
            if stands_alone(before, &text[from..]) {
                return Some(true);
            }
        }
        None
    }
}

/// Whether `text` starts at the edge of a word and goes on with the words of `wanted`, whatever
/// separates them.
#[inline(always)]
fn leads_on<'a>(text: impl Iterator<Item = &'a u8>, wanted: impl Iterator<Item = &'a u8>) -> bool {
    let in_word = |byte: &&u8| is_name_char(char::from(**byte));
    let (mut text, mut was_in_word) = (text.peekable(), true);
    for byte in wanted {
        let is_in_word = in_word(&byte);
        if is_in_word && text.next() != Some(byte) {
            return false;
        }
        if !is_in_word && was_in_word {
            if text.peek().is_none_or(in_word) {
                return false;
            }
            while text.next_if(|byte| !in_word(byte)).is_some() {}
        }
        was_in_word = is_in_word;
    }
    !text.peek().is_some_and(in_word)
}

impl Matcher {
    pub fn new(clauses: Vec<Vec<Term>>) -> Matcher {
        let mut matcher =
            Matcher { clauses: Vec::new(), vocabulary: Vec::new(), openers: 0, touching: 0 };
        for term in clauses.iter().flatten() {
            if let Test::Phrase(phrase) = &term.test {
                matcher.learn(phrase);
            }
        }
        Matcher { clauses, ..matcher }
    }

    #[inline]
    pub fn matches(&self, author: &str, text: &str, scratch: &mut Scratch) -> bool {
        let mut is_folded = false;
        let mut reached = None;
        let mut holds = |test: &Test| {
            scratch.work += text.len() as u64 / 8;
            let mut is = |written: &str, wanted: &str| {
                scratch.work += SLOW_BYTE_WORK * written.len() as u64;
                if written.is_ascii() {
                    return written.eq_ignore_ascii_case(wanted);
                }
                fold(written, &mut scratch.word);
                scratch.word == wanted
            };
            match test {
                Test::Field(Field::Author, user) => author == user,
                Test::Field(Field::Tag, tag) => hashtags(text).any(|written| is(written, tag)),
                Test::Field(Field::Mention, name) => {
                    mentions(text).any(|written| is(written, name))
                }
                Test::Phrase(phrase) if !is_folded && phrase.is_spelt_out_in(text) => true,
                Test::Phrase(phrase) => {
                    if !std::mem::replace(&mut is_folded, true) {
                        fold(text, &mut scratch.folded);
                        scratch.work += if text.is_ascii() {
                            0
                        } else {
                            SLOW_BYTE_WORK * scratch.folded.len() as u64
                        };
                    }
                    phrase.glance(&scratch.folded).unwrap_or_else(|| {
                        let reached: u128 =
                            *reached.get_or_insert_with(|| self.read_words(scratch));
                        reached >> (phrase.first_bit + phrase.len - 1) & 1 == 1
                    })
                }
            }
        };
        self.clauses
            .iter()
            .all(|clause| clause.iter().any(|term| holds(&term.test) != term.negated))
    }

    fn learn(&mut self, phrase: &Phrase) {
        self.openers |= 1 << phrase.first_bit;
        let mut after_unspaced = false;
        for (bit, word) in (phrase.first_bit..).zip(words(&phrase.text)) {
            let unspaced = word.kind == WordKind::Unspaced;
            self.touching |= u128::from(after_unspaced && unspaced && word.touches) << bit;
            after_unspaced = unspaced;
            match self.vocabulary.iter_mut().find(|known| known.text == word.text) {
                Some(known) => known.bits |= 1 << bit,
                None => self.vocabulary.push(Known {
                    head: word.head,
                    text: word.text.to_owned(),
                    bits: 1 << bit,
                }),
            }
        }
    }

    /// The bits of the query's words that the text reaches, each after those before it in its phrase.
    fn read_words(&self, scratch: &mut Scratch) -> u128 {
        scratch.work +=
            (SLOW_BYTE_WORK + self.vocabulary.len() as u64 / 8) * scratch.folded.len() as u64;
        let bits_of = |word: &Word| {
            let known = self
                .vocabulary
                .iter()
                .find(|known| known.head == word.head && known.text == word.text);
            known.map_or(0, |known| known.bits)
        };
        let (mut state, mut reached) = (0u128, 0);
        for word in words(&scratch.folded) {
            let fits = bits_of(&word)
                | bare_word(&word, &mut scratch.word).map_or(0, |bare| bits_of(&bare));
            let barred = if word.touches { 0 } else { self.touching };
            state = (state << 1 | self.openers) & fits & !barred;
            reached |= state;
        }
        reached
    }
}
