//! Texts whose words repeat as a language's do, which is what sizes a search index.

use std::sync::LazyLock;

use rand::Rng;

use super::power_law::PowerLaw;
use super::user_name;

const VOCABULARY: u32 = 200_000;
/// Mentions name the most followed users, who exist in all but the smallest workloads.
const MENTIONED_USERS: u32 = 1_000;
const TAGS: u32 = 20_000;
/// The chance that a word is a tag, and again that it is a mention.
const MARK_CHANCE: f64 = 0.01;
/// The last word is drawn again rather than cut, since cut words would swell the vocabulary.
const TRIES_TO_FIT: u32 = 4;

const COMMON_WORDS: &str = "the to a i and is in of you for it on my that this with me at be so \
    just have not we are was all but your out up like what new get now day love one good time \
    today about can from when people know how see will more back going great night think really \
    still need want home work game happy first last morning world best never always right week \
    music news live watch coffee friends weekend city team tonight thanks year life rain school \
    book photo train lunch summer code story movie launch garden dinner travel birds rust";
const ONSETS: [&str; 20] = [
    "b", "d", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "t", "v", "w", "br", "ch", "pl",
    "st", "tr",
];
const RHYMES: [&str; 10] = ["a", "e", "i", "o", "u", "an", "er", "in", "ol", "us"];

struct Lexicon {
    common: Vec<&'static str>,
    words: PowerLaw,
    tags: PowerLaw,
    mentions: PowerLaw,
}

static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| {
    // Mandelbrot's fit to English.
    let zipf = |ranks: u32| PowerLaw::new(ranks, 1.1, 2.7);
    Lexicon {
        common: COMMON_WORDS.split(' ').collect(),
        words: zipf(VOCABULARY),
        tags: zipf(TAGS),
        mentions: zipf(MENTIONED_USERS),
    }
});

/// Exactly `bytes` bytes of ASCII words, with a hashtag or a mention now and then.
pub fn text(rng: &mut impl Rng, bytes: usize) -> String {
    let mut text = String::with_capacity(bytes + 16);
    let mut misfits = 0;
    while text.len() < bytes && misfits < TRIES_TO_FIT {
        let before = text.len();
        if before > 0 {
            text.push(' ');
        }
        LEXICON.push_token(rng, &mut text);
        if text.len() > bytes {
            text.truncate(before);
            misfits += 1;
        }
    }
    text.extend(std::iter::repeat_n('.', bytes - text.len()));
    text
}

impl Lexicon {
    fn push_token(&self, rng: &mut impl Rng, text: &mut String) {
        let chance: f64 = rng.random();
        if chance < MARK_CHANCE {
            text.push('@');
            text.push_str(&user_name(self.mentions.draw(rng)));
        } else if chance < 2.0 * MARK_CHANCE {
            text.push('#');
            // The last common words are nouns, which make likelier tags than "the".
            let rank = self.tags.draw(rng) as usize;
            self.push_word(self.common.len().checked_sub(rank + 1).unwrap_or(rank), text);
        } else {
            self.push_word(self.words.draw(rng) as usize, text);
        }
    }

    /// Past the common words a rank is spelt in syllables, so rarer words are longer.
    fn push_word(&self, rank: usize, text: &mut String) {
        if let Some(word) = self.common.get(rank) {
            text.push_str(word);
            return;
        }
        let mut rest = rank;
        while rest > 0 {
            text.push_str(ONSETS[rest % ONSETS.len()]);
            rest /= ONSETS.len();
            text.push_str(RHYMES[rest % RHYMES.len()]);
            rest /= RHYMES.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::SeedableRng;
    use rand::rngs::SmallRng;

    use super::*;

    #[test]
    fn a_text_has_exactly_the_length_asked_for() {
        let mut rng = SmallRng::seed_from_u64(1);
        for bytes in (0..300).chain([65_536]) {
            assert_eq!(text(&mut rng, bytes).len(), bytes);
        }
    }

    #[test]
    fn texts_have_a_wide_vocabulary_with_tags_and_mentions() {
        let mut rng = SmallRng::seed_from_u64(2);
        let texts: Vec<String> = (0..2_000).map(|_| text(&mut rng, 200)).collect();
        let words: HashSet<&str> = texts.iter().flat_map(|text| text.split([' ', '.'])).collect();
        assert!((10_000..25_000).contains(&words.len()), "{}", words.len());
        for mark in ['#', '@'] {
            let marked = texts.iter().filter(|text| text.contains(mark)).count();
            assert!((400..900).contains(&marked), "{mark} {marked}");
        }
    }
}
