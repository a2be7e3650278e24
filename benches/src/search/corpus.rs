//! The tweets to index, held as a shard holds them: bodies end to end, and a table by ID.

use std::path::Path;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roostdb::store::search::{Tweets, hashtags, mentions};
use roostdb_sim::workload::{text, user_name};

use crate::report::Report;
use crate::timeline::read_text;

const AUTHORS: u32 = 1_000_000;
const TWEETS_PER_MILLISECOND: u64 = 5;
const FIRST_MILLISECOND: u64 = 500_000_000_000;

pub struct Corpus {
    /// Ascending.
    pub ids: Vec<u64>,
    bodies: String,
    places: HashMap<u64, Place>,
}

struct Place {
    start: usize,
    author_len: u32,
    text_len: u32,
}

impl Corpus {
    pub fn generated(count: usize, text_bytes: usize) -> Corpus {
        Corpus::new(count, |rng, _| text(rng, text_bytes))
    }

    pub fn from_file(path: &Path, count: usize, report: &mut Report) -> Result<Corpus> {
        let all = read_text(path)?;
        let texts: Vec<&str> = all.split_terminator('\n').collect();
        ensure!(!texts.is_empty(), "{} has no texts", path.display());
        if texts.len() < count {
            report.note(format!(
                "The {} texts repeat, so the vocabulary is smaller than in life.",
                texts.len()
            ));
        }
        Ok(Corpus::new(count, |_, nth| texts[nth % texts.len()].to_owned()))
    }

    fn new(count: usize, mut next_text: impl FnMut(&mut SmallRng, usize) -> String) -> Corpus {
        let mut rng = SmallRng::seed_from_u64(1);
        let mut corpus =
            Corpus { ids: Vec::new(), bodies: String::new(), places: HashMap::default() };
        for nth in 0..count as u64 {
            let id = (FIRST_MILLISECOND + nth / TWEETS_PER_MILLISECOND) << 22
                | (nth % TWEETS_PER_MILLISECOND) << 12;
            let (author, text) =
                (user_name(rng.random_range(0..AUTHORS)), next_text(&mut rng, nth as usize));
            let place = Place {
                start: corpus.bodies.len(),
                author_len: author.len() as u32,
                text_len: text.len() as u32,
            };
            corpus.bodies.extend([author, text]);
            corpus.places.insert(id, place);
            corpus.ids.push(id);
        }
        corpus
    }

    #[inline]
    pub fn tweet(&self, id: u64) -> Option<(&str, &str)> {
        let place = self.places.get(&id)?;
        let (author, rest) = self.bodies[place.start..].split_at(place.author_len as usize);
        Some((author, &rest[..place.text_len as usize]))
    }

    /// Every tweet's ID, author and text, oldest first, so that no engine is timed looking them up.
    pub fn rows(&self) -> Vec<(u64, &str, &str)> {
        self.ids
            .iter()
            .filter_map(|&id| self.tweet(id).map(|(author, text)| (id, author, text)))
            .collect()
    }

    /// For the peers: every tweet newest first, with its author, tags and mentions as words that no
    /// text has. Finding those is not counted in the peers' time.
    pub fn marked_rows(&self) -> Vec<(u64, String, &str)> {
        let marks = |author: &str, text: &str| {
            let (tags, names) =
                (hashtags(text).map(tag_mark), mentions(text).map(|name| mark('m', name)));
            tags.chain(names).fold(mark('a', author), |marks, next| marks + " " + &next)
        };
        self.rows()
            .into_iter()
            .rev()
            .map(|(id, author, text)| (id, marks(author, text), text))
            .collect()
    }

    pub fn text_bytes(&self) -> usize {
        self.places.values().map(|place| place.text_len as usize).sum()
    }
}

impl Tweets for Corpus {
    #[inline]
    fn get(&self, id: u64) -> Option<(&str, &str)> {
        self.tweet(id)
    }

    /// As on a shard that has no tombstones. The peers have no deletes to check either.
    #[inline]
    fn has(&self, _: u64) -> bool {
        true
    }
}

pub fn tag_mark(tag: &str) -> String {
    mark('t', tag)
}

fn mark(kind: char, value: &str) -> String {
    format!("0x0{kind}{}", value.to_lowercase())
}
