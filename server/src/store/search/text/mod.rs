//! What a text says, as far as search cares: its words, hashtags and mentions.

mod class;
mod entities;
mod fold;
mod words;

pub use class::is_word_char;
pub use entities::{AT_SIGNS, HASH_SIGNS, hashtags, is_name_char, is_tag_char, mentions};
pub use fold::{KEYCAP, fold, strip_accents};
pub use words::{Word, WordKind, words};
