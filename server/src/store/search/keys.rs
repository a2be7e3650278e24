//! Turns a tweet, or a term of a query, into the keys of the index.
//!
//! Both go through the same functions, so a tweet that matches a term has every key of the term.
//! The hashes are saved in snapshots: changing one means a new `ANALYSIS_VERSION`.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::text::{Word, WordKind, fold, hashtags, mentions, strip_accents, words};

pub type Key = u32;

/// Each bit more costs a bit for every distinct word of a run. With these, one word in some
/// 300,000 shares its key with one of the thousand commonest, and is slower to find.
pub const KEY_BITS: u32 = 28;

/// A posting keeps this many bits of the next word's key, which spares a phrase search fifteen in
/// sixteen of the tweets that have its words apart.
pub const FOLLOWER_BITS: u32 = 4;
pub const FOLLOWER_MASK: u32 = (1 << FOLLOWER_BITS) - 1;

/// A key that a tweet has, and what follows it there if that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub key: Key,
    pub follower: Option<u32>,
}

/// Keeps the keys of tags, mentions and authors apart from each other and from words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Tag = 1,
    Mention = 2,
    Author = 3,
}

impl Field {
    pub fn probe(self, value: &str) -> Probe {
        Probe { key: key_of(xxh3_64_with_seed(value.as_bytes(), self as u64)), follower: None }
    }
}

/// Reusable space for finding keys.
#[derive(Default)]
pub struct Analyzer {
    folded: String,
    bare: String,
    words: Vec<WordKeys>,
}

#[derive(Clone, Copy)]
struct WordKeys {
    exact: Key,
    /// The key without accents and skin tones.
    bare: Key,
    /// A letter of a small alphabet without spaces, such as Thai or kana. Alone it is in most
    /// tweets of its language, so it is also indexed together with the next.
    paired: bool,
}

impl Analyzer {
    #[inline]
    pub fn tweet(&mut self, author: &str, text: &str, mut emit: impl FnMut(Probe)) {
        emit(Field::Author.probe(author));
        for tag in hashtags(text) {
            fold(tag, &mut self.folded);
            emit(Field::Tag.probe(&self.folded));
        }
        for name in mentions(text) {
            fold(name, &mut self.folded);
            emit(Field::Mention.probe(&self.folded));
        }
        self.read_words(text);
        self.emit_words(true, emit);
    }

    pub fn phrase(&mut self, text: &str, emit: impl FnMut(Probe)) {
        self.read_words(text);
        self.emit_words(self.words.len() == 1, emit);
    }

    pub fn memory(&self) -> usize {
        self.folded.capacity()
            + self.bare.capacity()
            + self.words.capacity() * size_of::<WordKeys>()
    }

    fn read_words(&mut self, text: &str) {
        const FIRST_IDEOGRAPH: &str = "\u{3400}";
        fold(text, &mut self.folded);
        self.words.clear();
        for word in words(&self.folded) {
            let exact = word_key(&word);
            let bare = bare_word(&word, &mut self.bare).map_or(exact, |bare| word_key(&bare));
            let paired = word.kind == WordKind::Unspaced && word.text < FIRST_IDEOGRAPH;
            self.words.push(WordKeys { exact, bare, paired });
        }
    }

    #[inline]
    fn emit_words(&self, lone_letters: bool, mut emit: impl FnMut(Probe)) {
        let follower = |at: usize| self.words.get(at + 1).map(|next| next.bare & FOLLOWER_MASK);
        for (at, word) in self.words.iter().enumerate() {
            if !word.paired {
                emit(Probe { key: word.exact, follower: follower(at) });
                if word.bare != word.exact {
                    emit(Probe { key: word.bare, follower: follower(at) });
                }
                continue;
            }
            if lone_letters {
                emit(Probe { key: word.exact, follower: None });
            }
            if let Some(next) = self.words.get(at + 1) {
                let key = mix(u64::from(word.exact) << 32 | u64::from(next.bare));
                emit(Probe { key, follower: follower(at + 1) });
            }
        }
    }
}

/// `word` without accents and skin tones, if it has any.
#[inline]
pub fn bare_word<'a>(word: &Word, scratch: &'a mut String) -> Option<Word<'a>> {
    match word.kind {
        WordKind::Ascii | WordKind::Unspaced => None,
        WordKind::Spaced | WordKind::Emoji => words(strip_accents(word.text, scratch)?).next(),
    }
}

#[inline]
fn word_key(word: &Word) -> Key {
    if word.text.len() <= 8 { mix(word.head) } else { key_of(xxh3_64(word.text.as_bytes())) }
}

/// Hashes eight bytes without the branches on length that a general hash would mispredict.
#[inline]
fn mix(value: u64) -> Key {
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    let product = u128::from(value) * u128::from(GOLDEN_RATIO);
    key_of((product as u64 ^ (product >> 64) as u64).wrapping_mul(GOLDEN_RATIO))
}

fn key_of(hash: u64) -> Key {
    (hash >> (u64::BITS - KEY_BITS)) as Key
}
