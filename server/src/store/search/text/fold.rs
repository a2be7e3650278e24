//! Brings the spellings of a text to one: NFKC, case folding, and NFKC again.
//!
//! Emoji stay as they are, or `Rust™` would become one word. The libraries see only the stretches
//! that they would change, cut where normalisation cannot reach across.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

use super::class::Class;

/// Ends an emoji such as 1️⃣. Folding moves it to the front, so that every emoji starts with an
/// emoji character.
pub const KEYCAP: char = '\u{20E3}';

/// Replaces `out` with the folded `text`.
pub fn fold(text: &str, out: &mut String) {
    out.clear();
    if text.is_ascii() {
        return push_ascii(text, out);
    }
    let mut rest = text;
    while !rest.is_empty() {
        // The last ASCII character waits, in case an accent follows it.
        let ascii = ascii_prefix(rest.as_bytes()).saturating_sub(1);
        if ascii > 0 {
            push_ascii(&rest[..ascii], out);
        }
        rest = push_segment(&rest[ascii..], out);
    }
}

/// The folded `word` without Latin accents and skin tones, in `out`, if it has any.
pub fn strip_accents<'a>(word: &str, out: &'a mut String) -> Option<&'a str> {
    out.clear();
    let mut after_latin = false;
    for c in word.chars() {
        let class = Class::of(c);
        let is_accent = after_latin && class.any(Class::MARK);
        let is_tone = is_skin_tone(c) && !out.is_empty();
        if !is_accent && !is_tone {
            after_latin = class.any(Class::LATIN);
            out.push(class.bare().unwrap_or(c));
        }
    }
    (out != word).then_some(out)
}

pub(super) fn is_skin_tone(c: char) -> bool {
    matches!(c, '\u{1F3FB}'..='\u{1F3FF}')
}

fn ascii_prefix(bytes: &[u8]) -> usize {
    let whole = 8 * bytes.as_chunks::<8>().0.iter().take_while(|chunk| chunk.is_ascii()).count();
    whole + bytes[whole..].iter().take_while(|byte| byte.is_ascii()).count()
}

#[inline]
fn push_ascii(text: &str, out: &mut String) {
    let start = out.len();
    out.push_str(text);
    out[start..].make_ascii_lowercase();
}

/// Folds the first character with those that may combine with it, and returns the rest.
fn push_segment<'a>(text: &'a str, out: &mut String) -> &'a str {
    let mut chars = text.chars();
    let Some(first) = chars.next() else { return text };
    let class = Class::of(first);
    if class.any(Class::EMOJI) {
        out.push(if first == KEYCAP { ' ' } else { first });
        return chars.as_str();
    }
    if matches!(first, '0'..='9' | '#' | '*')
        && let Some(rest) = chars.as_str().trim_start_matches('\u{FE0F}').strip_prefix(KEYCAP)
    {
        out.extend([KEYCAP, first, ' ']);
        return rest;
    }
    let mut unchanged = class.all(Class::NORMAL | Class::FOLDED);
    let mut order = class.combining();
    let mut len = first.len_utf8();
    for c in chars {
        let class = Class::of(c);
        if class.any(Class::NORMAL | Class::EMOJI) && class.combining() == 0 {
            break;
        }
        unchanged &= class.all(Class::NORMAL | Class::FOLDED) && class.combining() >= order;
        order = class.combining();
        len += c.len_utf8();
    }
    let (segment, rest) = text.split_at(len);
    if len == 1 {
        out.push(first.to_ascii_lowercase());
    } else if unchanged {
        out.push_str(segment);
    } else {
        let kept = segment.chars().filter(|&c| !Class::of(c).any(Class::SELECTOR));
        out.extend(kept.nfkc().default_case_fold().nfkc());
    }
    rest
}
