//! The queries, drawn from the tweets themselves so that each has a match.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use roostdb::store::search::hashtags;

use super::corpus::Corpus;

const PER_KIND: usize = 1_000;
const SAMPLED_TWEETS: usize = 100_000;
const COMMON_WORDS: usize = 100;

#[derive(Clone, Debug)]
pub enum Question {
    Tag(String),
    Word(String),
    Both(String, String),
    Phrase(String, String),
}

impl Question {
    pub fn typed(&self) -> String {
        match self {
            Self::Tag(tag) => format!("#{tag}"),
            Self::Word(word) => word.clone(),
            Self::Both(a, b) => format!("{a} {b}"),
            Self::Phrase(a, b) => format!("\"{a} {b}\""),
        }
    }
}

/// A common word is one of the sample's hundred commonest, and a rare word is among its rarest.
/// Tags, pairs and phrases come from random tweets, so popular ones are asked more often.
pub fn draw(corpus: &Corpus) -> [(&'static str, Vec<Question>); 5] {
    let rng = &mut SmallRng::seed_from_u64(2);
    let sample = corpus.ids.choose_multiple(rng, SAMPLED_TWEETS);
    let texts: Vec<&str> = sample.filter_map(|&id| Some(corpus.tweet(id)?.1)).collect();
    let sentences: Vec<Vec<&str>> = texts.iter().map(|text| text.split(' ').collect()).collect();
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for word in sentences.iter().flatten().filter(|word| is_plain(word)) {
        *counts.entry(word).or_default() += 1;
    }
    let mut ranked: Vec<(usize, &str)> =
        counts.into_iter().map(|(word, count)| (count, word)).collect();
    ranked.sort_unstable();
    let rarest = &ranked[..ranked.partition_point(|&(count, _)| count <= ranked[0].0)];
    let commonest = &ranked[ranked.len().saturating_sub(COMMON_WORDS)..];

    let tags = texts
        .iter()
        .flat_map(|text| hashtags(text))
        .map(str::to_lowercase)
        .filter(|tag| is_plain(tag));
    let words = |pool: &[(usize, &str)], rng: &mut SmallRng| {
        pool.choose_multiple(rng, PER_KIND)
            .map(|&(_, word)| Question::Word(word.to_owned()))
            .collect()
    };
    let pairs = sentences.iter().filter_map(|words| {
        let [a, b] = words.choose_multiple_array(rng)?;
        (a != b && is_plain(a) && is_plain(b)).then(|| Question::Both(a.to_owned(), b.to_owned()))
    });
    let pairs = pairs.take(PER_KIND).collect();
    let phrases = sentences.iter().filter_map(|words| {
        match words.windows(2).collect::<Vec<_>>().choose(rng)? {
            &&[a, b] if is_plain(a) && is_plain(b) => {
                Some(Question::Phrase(a.to_owned(), b.to_owned()))
            }
            _ => None,
        }
    });
    let phrases = phrases.take(PER_KIND).collect();
    [
        ("a tag", tags.take(PER_KIND).map(Question::Tag).collect()),
        ("a common word", words(commonest, rng)),
        ("a rare word", words(rarest, rng)),
        ("two words", pairs),
        ("a phrase", phrases),
    ]
}

/// Whether every engine's query language takes `word` as one word, just as it is.
fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase())
}
