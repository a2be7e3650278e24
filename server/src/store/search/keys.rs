//! Turns a tweet, or a term of a query, into the keys of the index.
//!
//! Both go through the same functions, so a tweet that matches a term has every key of the term.
//! The hashes are saved in snapshots: changing one means a new `ANALYSIS_VERSION`.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::text::{Word, WordKind, fold, hashtags, mentions, strip_accents, words};

/// A hash in its top `HASH_BITS`, and then a tail.
///
/// A word or a tag of up to twelve letters from a to z is spelt out: its hash and its tail, which is
/// never zero, hold all of it, so no other has its key. Anything else has only a hash.
pub type Key = u64;

/// Each bit more costs a bit for every distinct word of a run. With these, one word in some
/// 300,000 shares its hash with one of the thousand commonest.
pub const HASH_BITS: u32 = 28;
pub const TAIL_BITS: u32 = Key::BITS - HASH_BITS;
const MAX_SPELT_LETTERS: usize = 12;
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

#[inline(always)]
pub fn hash_of(key: Key) -> u32 {
    (key >> TAIL_BITS) as u32
}

#[inline(always)]
pub fn tail_of(key: Key) -> u64 {
    key & ((1 << TAIL_BITS) - 1)
}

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

impl Probe {
    /// Whether every tweet that has it has the term that it came from.
    pub fn is_exact(self) -> bool {
        tail_of(self.key) != 0 && self.follower.is_none()
    }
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
        let bytes = value.as_bytes();
        let is_plain = self == Field::Tag && bytes.iter().all(u8::is_ascii_lowercase);
        let spelt = is_plain.then(|| spell(padded(&bytes[..bytes.len().min(8)]), bytes, true));
        let key = spelt.flatten().unwrap_or_else(|| key_of(xxh3_64_with_seed(bytes, self as u64)));
        Probe { key, follower: None }
    }
}

/// Reusable space for finding keys.
#[derive(Default)]
pub struct Analyzer {
    folded: String,
    bare: String,
    words: Vec<WordKeys>,
    /// Those of the last tweet.
    pub tags: Vec<Probe>,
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
        self.tags.clear();
        for tag in hashtags(text) {
            fold(tag, &mut self.folded);
            self.tags.push(Field::Tag.probe(&self.folded));
        }
        self.tags.iter().copied().for_each(&mut emit);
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
        let follower = |at: usize| {
            self.words.get(at + 1).map(|next| (next.bare >> (Key::BITS - FOLLOWER_BITS)) as u32)
        };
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
                let key = mix(u64::from(hash_of(word.exact)) << 32 | u64::from(hash_of(next.bare)));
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
    let bytes = word.text.as_bytes();
    let spelt = (word.kind == WordKind::Ascii).then(|| spell(word.head, bytes, false));
    spelt.flatten().unwrap_or_else(|| match bytes.len() {
        ..=8 => mix(word.head),
        _ => key_of(xxh3_64(bytes)),
    })
}

/// `word` has only `a-z`, `0-9` and `_`, and `head` is its first eight bytes.
#[inline(always)]
fn spell(head: u64, word: &[u8], is_tag: bool) -> Option<Key> {
    let rest = match word.len() {
        ..=8 => 0,
        len @ ..=MAX_SPELT_LETTERS => padded(&word[len - 4..]) >> (8 * (MAX_SPELT_LETTERS - len)),
        _ => return None,
    };
    let letters = (letters(head)? | letters(rest)? << 40) << 1 | u64::from(is_tag);
    let tail = letters >> HASH_BITS;
    // For any one tail, multiplying by an odd number maps the other bits one to one.
    let scattered = (letters ^ tail.wrapping_mul(GOLDEN_RATIO) >> TAIL_BITS) << TAIL_BITS;
    Some(scattered.wrapping_mul(GOLDEN_RATIO >> TAIL_BITS | 1) | (tail + 1))
}

/// Five bits for each byte, unless one is a digit or `_`. Those have just one of bits 5 and 6.
#[inline(always)]
fn letters(bytes: u64) -> Option<u64> {
    let pairs = bytes & 0x001F_001F_001F_001F | bytes >> 3 & 0x03E0_03E0_03E0_03E0;
    let fours = pairs & 0x0000_03FF_0000_03FF | pairs >> 6 & 0x000F_FC00_000F_FC00;
    let are_letters = (bytes ^ bytes >> 1) & 0x2020_2020_2020_2020 == 0;
    are_letters.then_some(fours & 0xF_FFFF | fours >> 32 << 20)
}

#[inline(always)]
fn padded(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// Hashes eight bytes without the branches on length that a general hash would mispredict.
#[inline]
fn mix(value: u64) -> Key {
    let product = u128::from(value) * u128::from(GOLDEN_RATIO);
    key_of((product as u64 ^ (product >> 64) as u64).wrapping_mul(GOLDEN_RATIO))
}

fn key_of(hash: u64) -> Key {
    hash >> TAIL_BITS << TAIL_BITS
}
