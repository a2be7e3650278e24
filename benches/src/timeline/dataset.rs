//! The users, follow graph and texts of a run, generated or read from files.

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use roostdb_protocol::Slot;
use roostdb_sim::workload::{Workload, text, user_name};

use super::PAGE;
use crate::report::rounded;

const SEED: u64 = 1;
const TEXT_BYTES: usize = 200;
const GENERATED_TEXTS: usize = 100_000;
const KEYS: u32 = 100_000;

#[derive(clap::Args)]
pub struct Source {
    /// Users in the generated graph
    #[arg(long, default_value_t = 30_000, value_parser = clap::value_parser!(u32).range(2..))]
    pub users: u32,
    /// How many others each of them follows
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    pub following: u32,
    /// Tweets loaded for each user; at least a page
    #[arg(long, default_value_t = PAGE as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(PAGE as i64..))]
    pub tweets: u32,
    /// A real graph, plain or gzip: on each line a user, then one whom they follow
    #[arg(long, value_name = "FILE", conflicts_with_all = ["users", "following"])]
    pub graph: Option<PathBuf>,
    /// Real texts, plain or gzip, one a line
    #[arg(long, value_name = "FILE")]
    pub texts: Option<PathBuf>,
}

/// A user or a key.
pub struct Name {
    pub number: u32,
    pub text: String,
    pub slot: Slot,
}

pub struct Dataset {
    pub users: Vec<Name>,
    /// Whom each user follows, in rising order.
    pub following: Vec<Vec<u32>>,
    pub texts: Vec<String>,
    pub tweets_each: u32,
    pub keys: Vec<Name>,
    /// What every key is set to.
    pub value: String,
    pub(super) workload: Workload,
}

impl Dataset {
    pub fn new(source: &Source) -> Result<Self> {
        let mut following: Vec<Vec<u32>> = match &source.graph {
            Some(path) => {
                parse_graph(&read_text(path)?).with_context(|| path.display().to_string())?
            }
            None => {
                let workload = Workload::new(source.users, source.following, SEED);
                (0..source.users).map(|user| workload.following(user)).collect()
            }
        };
        for targets in &mut following {
            targets.sort_unstable();
            targets.dedup();
        }
        let mut rng = rng();
        let texts: Vec<String> = match &source.texts {
            Some(path) => read_text(path)?.split_terminator('\n').map(str::to_owned).collect(),
            None => (0..GENERATED_TEXTS).map(|_| text(&mut rng, TEXT_BYTES)).collect(),
        };
        ensure!(!texts.is_empty(), "the file of texts is empty");
        let users: u32 = following.len().try_into()?;
        Ok(Self {
            users: names(users, user_name),
            following,
            texts,
            tweets_each: source.tweets,
            keys: names(KEYS, |key| format!("key{key}")),
            value: text(&mut rng, TEXT_BYTES),
            workload: Workload::new(users, source.following, SEED),
        })
    }

    pub fn edges(&self) -> usize {
        self.following.iter().map(Vec::len).sum()
    }

    /// Who follows each user, in rising order.
    pub fn followers(&self) -> Vec<Vec<u32>> {
        let mut followers: Vec<Vec<u32>> = vec![Vec::new(); self.users.len()];
        for (user, targets) in (0..).zip(&self.following) {
            for &target in targets {
                followers[target as usize].push(user);
            }
        }
        followers
    }

    pub fn describe(&self) -> String {
        let (users, edges) = (self.users.len() as f64, self.edges() as f64);
        let text_bytes: usize = self.texts.iter().map(String::len).sum();
        format!(
            "{} users with {} followers on average ({} edges) and {} tweets each, drawn from {} \
             texts of {} bytes on average. Keys hold {TEXT_BYTES} bytes.",
            rounded(users),
            rounded(edges / users),
            rounded(edges),
            self.tweets_each,
            rounded(self.texts.len() as f64),
            rounded(text_bytes as f64 / self.texts.len() as f64),
        )
    }
}

/// The same numbers every time, so that each store gets the same operations.
pub(super) fn rng() -> SmallRng {
    SmallRng::seed_from_u64(SEED)
}

fn names(count: u32, spell: impl Fn(u32) -> String) -> Vec<Name> {
    let name = |number| {
        let text = spell(number);
        Name { number, slot: Slot::of(&text), text }
    };
    (0..count).map(name).collect()
}

pub fn read_text(path: &Path) -> Result<String> {
    const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
    let decode = || -> Result<String> {
        let bytes = fs::read(path)?;
        if !bytes.starts_with(&GZIP_MAGIC) {
            return Ok(String::from_utf8(bytes)?);
        }
        let mut text = String::new();
        MultiGzDecoder::new(bytes.as_slice()).read_to_string(&mut text)?;
        Ok(text)
    };
    decode().with_context(|| format!("cannot read {}", path.display()))
}

/// Numbers users densely, as Redis's intsets need, and drops self-follows.
fn parse_graph(edges: &str) -> Result<Vec<Vec<u32>>> {
    let mut numbers: HashMap<&str, u32> = HashMap::new();
    let mut following: Vec<Vec<u32>> = Vec::new();
    for (line_number, line) in (1..).zip(edges.lines()) {
        let mut fields = line.split([' ', '\t', ',']).filter(|field| !field.is_empty());
        let Some(user) = fields.next().filter(|first| !first.starts_with('#')) else { continue };
        let Some(target) = fields.next() else { bail!("line {line_number} needs two users") };
        let [user, target] = [user, target].map(|name| {
            let next = numbers.len() as u32;
            *numbers.entry(name).or_insert(next)
        });
        following.resize(numbers.len(), Vec::new());
        if user != target {
            following[user as usize].push(target);
        }
    }
    ensure!(following.iter().any(|targets| !targets.is_empty()), "the graph has no edges");
    Ok(following)
}

#[cfg(test)]
pub(super) mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;

    use super::*;

    /// From a gzip graph and plain texts: 0 follows 1 and 2, and 2 follows 1.
    pub fn three_users() -> Dataset {
        let directory = tempfile::tempdir().unwrap();
        let (graph, texts) = (directory.path().join("graph"), directory.path().join("texts"));
        let mut gzip = GzEncoder::new(fs::File::create(&graph).unwrap(), Default::default());
        gzip.write_all(b"# who whom\r\na\tb\r\n\na c\nc,b\na b\nb b\n").unwrap();
        gzip.finish().unwrap();
        fs::write(&texts, "one\rline\ntwo\n").unwrap();
        let (graph, texts) = (Some(graph), Some(texts));
        Dataset::new(&Source { users: 2, following: 1, tweets: 20, graph, texts }).unwrap()
    }

    #[test]
    fn files_lose_their_comments_repeats_and_self_follows() {
        let dataset = three_users();
        assert_eq!(dataset.following, [vec![1, 2], vec![], vec![1]]);
        assert_eq!(dataset.followers(), [vec![], vec![0, 2], vec![0]]);
        assert_eq!(dataset.texts, ["one\rline", "two"]);
    }

    #[test]
    fn a_bad_graph_is_refused_with_the_cause() {
        assert_eq!(parse_graph("a b\nc\n").unwrap_err().to_string(), "line 2 needs two users");
        assert_eq!(parse_graph("a a\n").unwrap_err().to_string(), "the graph has no edges");
    }
}
