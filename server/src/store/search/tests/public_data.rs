//! Tests on public data, which is not in the repository. Point `ROOSTDB_TEST_DATA` at its
//! directory and run `cargo test --release -- --ignored search`.

use std::fs::File;
use std::io::read_to_string;
use std::path::Path;

use flate2::read::GzDecoder;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::Value;

use super::super::{hashtags, mentions};
use super::Shard;
use super::random::{Arrival, check_history};

fn open(name: &str) -> File {
    let directory =
        std::env::var_os("ROOSTDB_TEST_DATA").expect("ROOSTDB_TEST_DATA names the data directory");
    File::open(Path::new(&directory).join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

#[test]
#[ignore = "needs ROOSTDB_TEST_DATA"]
fn twitter_text_conformance() {
    let suite: Value = serde_json::from_reader(open("twitter-text.json")).unwrap();
    let check = |section: &str, extract: fn(&str) -> Vec<&str>| {
        let cases = suite[section].as_array().unwrap();
        for case in cases {
            let found = Value::from(extract(case["text"].as_str().unwrap()));
            assert_eq!(found, case["expected"], "{}", case["description"]);
        }
        cases.len()
    };
    let tag_cases = ["hashtags", "hashtags_from_astral"]
        .map(|section| check(section, |text| hashtags(text).collect()));
    assert_eq!(tag_cases.iter().sum::<usize>(), 68);
    assert_eq!(check("mentions", |text| mentions(text).collect()), 23);
}

#[test]
#[ignore = "needs ROOSTDB_TEST_DATA"]
fn english_texts_answer_as_a_scan_does() {
    check_texts("tweeteval.txt.gz");
}

#[test]
#[ignore = "needs ROOSTDB_TEST_DATA"]
fn multilingual_texts_answer_as_a_scan_does() {
    check_texts("xlm-t.txt.gz");
}

#[test]
#[ignore = "needs ROOSTDB_TEST_DATA"]
fn thai_texts_answer_as_a_scan_does() {
    check_texts("wisesight-thai.txt.gz");
}

fn check_texts(name: &str) {
    let all = read_to_string(GzDecoder::new(open(name))).unwrap();
    let texts: Vec<String> = all.split_terminator('\n').map(str::to_owned).collect();
    let mut rng = StdRng::seed_from_u64(7);
    check_history(&mut rng, &mut [Shard::default()], &texts, Arrival::Jittered, 1_000);
    check_history(
        &mut rng,
        &mut [Shard::default(), Shard::tiny(100, 4), Shard::tiny(500, 8)],
        &texts,
        Arrival::Shuffled,
        1_000,
    );
}
