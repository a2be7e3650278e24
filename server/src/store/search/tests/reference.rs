//! Search done the slow and obvious way, and random queries to hold it against the real one.
//!
//! It shares no code with the index, so that a test in any crate can include it by path. The
//! caller supplies each tweet's hashtags and mentions, which twitter-text's own cases vouch for.

use caseless::default_case_fold_str;
use rand::Rng;
use rand::seq::IndexedRandom;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_properties::{
    GeneralCategory, GeneralCategoryGroup, UnicodeEmoji, UnicodeGeneralCategory,
};
use unicode_script::{Script, UnicodeScript};

const UNSPACED_SCRIPTS: [&str; 17] = [
    "Hani", "Hira", "Kana", "Bopo", "Hang", "Yiii", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Tale",
    "Talu", "Lana", "Tavt", "Java", "Bali",
];

pub struct Tweet {
    pub id: u64,
    pub author: String,
    pub text: String,
    tags: Vec<(String, String)>,
    mentions: Vec<String>,
    tokens: Vec<Token>,
}

impl Tweet {
    pub fn new(id: u64, author: &str, text: &str, tags: &[&str], mentions: &[&str]) -> Tweet {
        Tweet {
            id,
            author: author.to_owned(),
            text: text.to_owned(),
            tags: tags.iter().map(|&tag| (tag.to_owned(), normalise(tag))).collect(),
            mentions: mentions.iter().map(|&name| name.to_owned()).collect(),
            tokens: tokenise(text),
        }
    }
}

/// A query as it is typed and as it is meant.
pub struct Question {
    pub typed: String,
    /// Every clause needs one term whose truth equals its flag.
    clauses: Vec<Vec<(Term, bool)>>,
}

enum Term {
    Words(Vec<Token>),
    Tag(String),
    Mention(String),
    Author(String),
}

impl Question {
    /// Draws its terms from `tweets`, often from a single one so that they meet.
    pub fn random(rng: &mut impl Rng, tweets: &[Tweet]) -> Question {
        let home = tweets.choose(rng).expect("there are tweets");
        let mut typed = Vec::new();
        let mut clauses = Vec::new();
        for position in 0..*[1, 1, 2, 2, 3].choose(rng).unwrap() {
            let mut clause = Vec::new();
            for alternative in 0..*[1, 1, 1, 2, 3].choose(rng).unwrap() {
                let wanted = position == 0 || rng.random_bool(0.7);
                let tweet =
                    if wanted && rng.random_bool(0.6) { home } else { tweets.choose(rng).unwrap() };
                let (text, term) = random_term(rng, tweet);
                let or = if alternative > 0 { "OR " } else { "" };
                typed.push(format!("{or}{}{text}", if wanted { "" } else { "-" }));
                clause.push((term, wanted));
            }
            clauses.push(clause);
        }
        Question { typed: typed.join(" "), clauses }
    }

    pub fn matches(&self, tweet: &Tweet) -> bool {
        self.clauses
            .iter()
            .all(|clause| clause.iter().any(|(term, wanted)| term.is_in(tweet) == *wanted))
    }
}

impl Term {
    fn is_in(&self, tweet: &Tweet) -> bool {
        match self {
            Term::Author(author) => tweet.author == *author,
            Term::Tag(tag) => tweet.tags.iter().any(|(_, normal)| normal == tag),
            Term::Mention(name) => tweet.mentions.iter().any(|own| own.eq_ignore_ascii_case(name)),
            Term::Words(asked) => tweet.tokens.windows(asked.len()).any(|found| {
                (0..asked.len()).all(|at| {
                    let is_substring = at > 0
                        && asked[at - 1].unspaced
                        && asked[at].unspaced
                        && !asked[at].after_gap;
                    (asked[at].text == found[at].text || asked[at].text == found[at].plain)
                        && !(is_substring && found[at].after_gap)
                })
            }),
        }
    }
}

fn random_term(rng: &mut impl Rng, tweet: &Tweet) -> (String, Term) {
    let form = rng.random_range(0..10);
    let shout = rng.random_bool(0.2);
    let cased = |text: &str| if shout { text.to_ascii_uppercase() } else { text.to_owned() };
    if let Some((tag, normal)) =
        tweet.tags.choose(rng).filter(|(_, normal)| form < 2 && !normal.is_empty())
    {
        return (
            format!("{}{}", ['#', '＃'].choose(rng).unwrap(), cased(tag)),
            Term::Tag(normal.clone()),
        );
    }
    if let Some(name) = tweet.mentions.choose(rng).filter(|_| form == 2) {
        return (format!("@{}", cased(name)), Term::Mention(name.clone()));
    }
    let start = rng.random_range(0..tweet.tokens.len().max(1));
    let longest = if tweet.tokens.get(start).is_some_and(|token| token.unspaced) { 9 } else { 3 };
    let len = if form < 7 { rng.random_range(1..=longest) } else { 1 };
    let mut picked: Vec<&Token> = tweet.tokens.iter().skip(start).take(len).collect();
    if rng.random_bool(0.1) {
        picked.reverse();
    }
    let (plain, squeezed) = (rng.random_bool(0.3), rng.random_bool(0.2));
    let mut text = String::new();
    for token in picked {
        let joins = token.unspaced && (squeezed || !token.after_gap);
        text += if joins || text.is_empty() { "" } else { [" ", "'", ", "].choose(rng).unwrap() };
        text += &cased(if plain { &token.plain } else { &token.text });
    }
    let tokens = tokenise(&text);
    if form == 3 || tokens.is_empty() || text.len() > 100 {
        return (format!("from:{}", tweet.author), Term::Author(tweet.author.clone()));
    }
    if text.contains(' ') || text == "OR" || rng.random_bool(0.1) {
        text = if rng.random() { format!("\"{text}\"") } else { format!("“{text}”") };
    }
    (text, Term::Words(tokens))
}

struct Token {
    text: String,
    /// Without Latin accents and skin tones.
    plain: String,
    unspaced: bool,
    after_gap: bool,
}

fn normalise(text: &str) -> String {
    let is_selector = |c: &char| matches!(*c as u32, 0xFE00..=0xFE0F | 0xE0100..=0xE01EF);
    default_case_fold_str(&text.chars().filter(|c| !is_selector(c)).nfkc().collect::<String>())
        .nfkc()
        .collect()
}

fn tokenise(text: &str) -> Vec<Token> {
    let chars: Vec<char> = text.chars().filter(|&c| c != '\u{FE0F}' && c != '\u{FE0E}').collect();
    let mut tokens = Vec::new();
    let (mut prose, mut at) = (String::new(), 0);
    while at < chars.len() {
        let len = emoji_len(&chars[at..]);
        if len == 0 {
            prose.push(chars[at]);
        } else {
            tokenise_prose(&std::mem::take(&mut prose), &mut tokens);
            let emoji = &chars[at..at + len];
            let plain =
                emoji[..1].iter().chain(emoji[1..].iter().filter(|&&c| !is_tone(c))).collect();
            tokens.push(Token {
                text: emoji.iter().collect(),
                plain,
                unspaced: false,
                after_gap: true,
            });
        }
        at += len.max(1);
    }
    tokenise_prose(&prose, &mut tokens);
    tokens
}

fn is_tone(c: char) -> bool {
    ('🏻'..='🏿').contains(&c)
}

fn emoji_len(chars: &[char]) -> usize {
    let is_flag_half = |c: char| ('🇦'..='🇿').contains(&c);
    let is_picture = |c: char| !c.is_ascii() && c.is_emoji_char() && !is_flag_half(c);
    match *chars {
        ['0'..='9' | '#' | '*', '\u{20E3}', ..] => 2,
        [a, b, ..] if is_flag_half(a) && is_flag_half(b) => 2,
        [a, ..] if is_flag_half(a) => 1,
        [a, ..] if is_picture(a) => {
            let len = 1 + chars[1..]
                .iter()
                .take_while(|&&c| is_tone(c) || ('\u{E0020}'..='\u{E007F}').contains(&c))
                .count();
            match chars[len..] {
                ['\u{200D}', next, ..] if is_picture(next) => {
                    len + 1 + emoji_len(&chars[len + 1..])
                }
                _ => len,
            }
        }
        _ => 0,
    }
}

fn tokenise_prose(prose: &str, tokens: &mut Vec<Token>) {
    let in_word = |c: char| {
        matches!(
            c.general_category_group(),
            GeneralCategoryGroup::Letter | GeneralCategoryGroup::Mark
        ) && c != '\u{20E3}'
            || matches!(
                c.general_category(),
                GeneralCategory::DecimalNumber | GeneralCategory::LetterNumber
            )
            || c == '_'
    };
    let listed = |script: Script| UNSPACED_SCRIPTS.contains(&script.short_name());
    let is_unspaced = |c: char| {
        listed(c.script())
            || c.script() != Script::Unknown && c.script_extension().iter().all(listed)
    };
    for stretch in normalise(prose).split(|c| !in_word(c)) {
        let chars: Vec<char> = stretch.chars().collect();
        for (at, word) in chars.chunk_by(|&a, &b| !is_unspaced(a) && !is_unspaced(b)).enumerate() {
            let (text, plain) = (word.iter().collect(), without_accents(word));
            tokens.push(Token { text, plain, unspaced: is_unspaced(word[0]), after_gap: at == 0 });
        }
    }
}

fn without_accents(word: &[char]) -> String {
    let mut plain = String::new();
    for letter in word.chunk_by(|_, &next| is_combining_mark(next)) {
        if letter[0].script() == Script::Latin {
            let base = letter[0].nfd().next().unwrap();
            plain.push(
                "øłđħı"
                    .chars()
                    .zip("oldhi".chars())
                    .find(|pair| pair.0 == base)
                    .map_or(base, |pair| pair.1),
            );
        } else {
            plain.extend(letter);
        }
    }
    plain
}
