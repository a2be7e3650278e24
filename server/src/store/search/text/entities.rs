//! Finds hashtags and mentions by the rules of twitter-text, in time linear in the text.
//!
//! Two departures. A name is not cut at 20 characters, since names here are longer and the cut
//! would mention somebody else. And a link without a scheme is known by a country's or a common
//! top-level domain, not by the registry's whole list.

use super::class::Class;
use super::fold::KEYCAP;

pub const HASH_SIGNS: [char; 2] = ['#', '＃'];
pub const AT_SIGNS: [char; 2] = ['@', '＠'];

/// Joiners and punctuation that some script uses inside words.
const TAG_PUNCTUATION: [char; 16] = [
    '\u{B7}', '\u{5BE}', '\u{5F3}', '\u{5F4}', '\u{F0B}', '\u{F0C}', '\u{200C}', '\u{200D}',
    '\u{3003}', '\u{301C}', '\u{309B}', '\u{309C}', '\u{30A0}', '\u{30FB}', '\u{A67E}', '\u{FF5E}',
];
const COMMON_DOMAINS: [&str; 14] = [
    "app", "biz", "blog", "com", "dev", "edu", "gov", "info", "int", "mil", "net", "news", "org",
    "xyz",
];

/// The hashtags of `text` as written, without their signs, repeats included.
pub fn hashtags(text: &str) -> impl Iterator<Item = &str> {
    let mut links = Links::default();
    signs(text, HASH_SIGNS).filter_map(move |(before, after)| {
        let opens = |c: char| matches!(c, '\u{FE0E}' | '\u{FE0F}') || c != '&' && !is_tag_char(c);
        if !before.chars().next_back().is_none_or(opens) || after.starts_with(['\u{FE0F}', KEYCAP])
        {
            return None;
        }
        let (tag, rest) = split_while(after, is_tag_char);
        let is_tag = tag.chars().any(|c| Class::of(c).any(Class::LETTER | Class::MARK))
            && !rest.starts_with(HASH_SIGNS)
            && !rest.starts_with("://")
            && !links.is_open_after(before);
        is_tag.then_some(tag)
    })
}

/// The names that `text` mentions as written, without their signs, repeats included.
pub fn mentions(text: &str) -> impl Iterator<Item = &str> {
    signs(text, AT_SIGNS).filter_map(|(before, after)| {
        let glued = before.ends_with(|c| is_name_char(c) || "!#$%&*@＠".contains(c));
        if glued && !ends_with_retweet_mark(before) {
            return None;
        }
        let (name, rest) = split_while(after, is_name_char);
        let names_a_list =
            matches!(rest.as_bytes(), [b'/', first, ..] if first.is_ascii_alphabetic());
        let runs_on = rest.starts_with(AT_SIGNS)
            || rest.starts_with("://")
            || rest.starts_with(is_accented_latin);
        (!name.is_empty() && !names_a_list && !runs_on).then_some(name)
    })
}

#[inline]
pub fn is_tag_char(c: char) -> bool {
    if c.is_ascii() {
        return is_name_char(c);
    }
    Class::of(c).any(Class::LETTER | Class::MARK | Class::DIGIT) || TAG_PUNCTUATION.contains(&c)
}

#[inline]
pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The text before and after each of the two signs.
fn signs(text: &str, [narrow, wide]: [char; 2]) -> impl Iterator<Item = (&str, &str)> {
    const WIDE_LEAD_BYTE: u8 = 0xEF;
    memchr::memchr2_iter(narrow as u8, WIDE_LEAD_BYTE, text.as_bytes()).filter_map(move |at| {
        let (before, rest) = text.split_at(at);
        Some((before, rest.strip_prefix([narrow, wide])?))
    })
}

#[inline(always)]
fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn is_accented_latin(c: char) -> bool {
    matches!(c, '\u{2BB}' | '\u{300}'..='\u{36F}')
        || matches!(c, 'À'..='\u{1EFF}') && Class::of(c).any(Class::LATIN)
}

fn ends_with_retweet_mark(text: &str) -> bool {
    let earlier = text.strip_suffix(['t', 'T']).and_then(|text| text.strip_suffix(['r', 'R']));
    earlier.is_some_and(|text| !text.ends_with(|c| is_name_char(c) || "+~.-".contains(c)))
}

/// Follows links through ever longer prefixes of one text, reading each part once.
#[derive(Default)]
struct Links {
    read: usize,
    open: bool,
}

impl Links {
    #[inline]
    fn is_open_after(&mut self, prefix: &str) -> bool {
        let unread = &prefix[self.read..];
        let tail = &unread[unread.trim_end_matches(is_link_char).len()..];
        self.open = self.open && tail.len() == unread.len()
            || tail.match_indices(['/', '?']).any(|(at, _)| ends_with_host(&tail[..at]));
        self.read = prefix.len();
        self.open
    }
}

fn is_link_char(c: char) -> bool {
    c.is_ascii_graphic() && !"\"<>\\^`{}".contains(c)
        || is_accented_latin(c)
        || matches!(c, '\u{400}'..='\u{4FF}')
}

fn ends_with_host(text: &str) -> bool {
    let text =
        text.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':').unwrap_or(text);
    let before = text.trim_end_matches(|c: char| c.is_alphanumeric() || c == '.' || c == '-');
    let Some((name, domain)) = text[before.len()..].rsplit_once('.') else { return false };
    let known = domain.len() == 2
        || COMMON_DOMAINS.iter().any(|common| common.eq_ignore_ascii_case(domain));
    name.ends_with(char::is_alphanumeric)
        && domain.len() >= 2
        && domain.chars().all(char::is_alphabetic)
        && (known || before.ends_with("://"))
}
