//! The Unicode properties of a character, packed in one number.
//!
//! The libraries answer by searching several tables, some 300 ns a character, so each answer is
//! remembered. The memo is untouched zero pages except where a script is in use.

use std::iter::once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use caseless::Caseless;
use unicode_normalization::char::{canonical_combining_class, is_combining_mark};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};
use unicode_properties::{
    GeneralCategory, GeneralCategoryGroup, UnicodeEmoji, UnicodeGeneralCategory,
};
use unicode_script::{Script, UnicodeScript};

/// Bits 0 to 11 are the flags below, 12 to 19 the combining class, and 20 to 31 the bare letter.
#[derive(Clone, Copy)]
pub struct Class(u32);

impl Class {
    const KNOWN: u32 = 1;
    /// Part of a word, in a script that puts spaces between words.
    pub const SPACED: u32 = 1 << 1;
    /// Part of a word, in a script that does not.
    pub const UNSPACED: u32 = 1 << 2;
    pub const EMOJI: u32 = 1 << 3;
    pub const LETTER: u32 = 1 << 4;
    pub const MARK: u32 = 1 << 5;
    pub const DIGIT: u32 = 1 << 6;
    pub const LATIN: u32 = 1 << 7;
    /// NFKC keeps it, whatever comes before.
    pub const NORMAL: u32 = 1 << 8;
    /// Case folding keeps it.
    pub const FOLDED: u32 = 1 << 9;
    /// Chooses a glyph for the character before, and says nothing itself.
    pub const SELECTOR: u32 = 1 << 10;
    const COMBINING_SHIFT: u32 = 12;
    const BARE_SHIFT: u32 = 20;

    #[inline]
    pub fn of(c: char) -> Class {
        static MEMO: [AtomicU32; char::MAX as usize + 1] =
            [const { AtomicU32::new(0) }; char::MAX as usize + 1];
        let slot = &MEMO[c as usize];
        let mut bits = slot.load(Relaxed);
        if bits == 0 {
            bits = look_up(c);
            slot.store(bits, Relaxed);
        }
        Class(bits)
    }

    pub fn any(self, flags: u32) -> bool {
        self.0 & flags != 0
    }

    pub fn all(self, flags: u32) -> bool {
        self.0 & flags == flags
    }

    pub fn combining(self) -> u8 {
        (self.0 >> Class::COMBINING_SHIFT) as u8
    }

    /// For an accented Latin letter, the letter under the accent.
    pub fn bare(self) -> Option<char> {
        char::from_u32(self.0 >> Class::BARE_SHIFT).filter(|&letter| letter != '\0')
    }
}

/// Whether `c` carries on a word in a script with spaces.
#[inline]
pub fn is_word_char(c: char) -> bool {
    Class::of(c).any(Class::SPACED)
}

#[cold]
fn look_up(c: char) -> u32 {
    let flag = |flag: u32, set: bool| if set { flag } else { 0 };
    let category = c.general_category();
    let letter = c.general_category_group() == GeneralCategoryGroup::Letter;
    let mark = c.general_category_group() == GeneralCategoryGroup::Mark;
    let digit = category == GeneralCategory::DecimalNumber;
    let latin = c.script() == Script::Latin;
    let role = if !c.is_ascii() && c.is_emoji_char() || c == super::KEYCAP {
        Class::EMOJI
    } else if letter || mark || digit || category == GeneralCategory::LetterNumber || c == '_' {
        // The long vowel mark belongs to no one script, and is used only by the two kana.
        let users = c.script_extension();
        let unspaced =
            is_unspaced(c.script()) || !users.is_empty() && users.iter().all(is_unspaced);
        if unspaced { Class::UNSPACED } else { Class::SPACED }
    } else {
        0
    };
    let selector = matches!(c, '\u{FE00}'..='\u{FE0F}' | '\u{E0100}'..='\u{E01EF}');
    let bare = bare_letter(c).filter(|_| latin).map_or(0, u32::from);
    Class::KNOWN
        | role
        | flag(Class::LETTER, letter)
        | flag(Class::MARK, mark)
        | flag(Class::DIGIT, digit)
        | flag(Class::LATIN, latin)
        | flag(Class::NORMAL, !selector && is_nfkc_quick(once(c)) == IsNormalized::Yes)
        | flag(Class::FOLDED, once(c).default_case_fold().eq(once(c)))
        | flag(Class::SELECTOR, selector)
        | u32::from(canonical_combining_class(c)) << Class::COMBINING_SHIFT
        | flag(bare << Class::BARE_SHIFT, bare.leading_zeros() >= Class::BARE_SHIFT)
}

/// Korean has spaces, but its particles join the word before them.
fn is_unspaced(script: Script) -> bool {
    use Script::*;
    matches!(
        script,
        Han | Hiragana
            | Katakana
            | Bopomofo
            | Hangul
            | Yi
            | Thai
            | Lao
            | Khmer
            | Myanmar
            | Tibetan
            | Tai_Le
            | New_Tai_Lue
            | Tai_Tham
            | Tai_Viet
            | Javanese
            | Balinese
    )
}

fn bare_letter(c: char) -> Option<char> {
    // Unicode does not take these apart, but people who lack the key type them so.
    let typed = match once(c).nfd().find(|&part| !is_combining_mark(part))? {
        'ø' => 'o',
        'ł' => 'l',
        'đ' => 'd',
        'ħ' => 'h',
        'ı' => 'i',
        letter => letter,
    };
    (typed != c).then_some(typed)
}
