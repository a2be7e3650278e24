//! Search through the wire and across shards, against a scan of every tweet.

#[path = "../../src/store/search/tests/reference.rs"]
mod reference;

use rand::prelude::*;
use roostdb::store::search::{hashtags, mentions};

use self::reference::{Question, Tweet};
use crate::{
    common::{Conn, Deployment, Node, model::Bounds},
    real_data::unzipped,
};

/// Stores the texts out of ID order, and deletes every fifth. Gives the rest, highest ID first.
fn load(conn: &mut Conn, texts: &[&str], rng: &mut StdRng) -> Vec<Tweet> {
    let tweet = |(id, text): (u64, &&str)| {
        let (tags, names) = (Vec::from_iter(hashtags(text)), Vec::from_iter(mentions(text)));
        Tweet::new(id, &format!("u{}", id % 11), text, &tags, &names)
    };
    let mut tweets = Vec::from_iter((1..).zip(texts).map(tweet));
    tweets.shuffle(rng);
    let put = |tweet: &Tweet| {
        vec!["TWEET.PUT".into(), tweet.id.to_string(), tweet.author.clone(), tweet.text.clone()]
    };
    let mut commands = Vec::from_iter(tweets.iter().map(put));
    let deleted = tweets.extract_if(.., |tweet| tweet.id % 5 == 0);
    commands.extend(deleted.map(|tweet| vec!["TWEET.DEL".into(), tweet.id.to_string()]));
    assert!(conn.pipeline(&commands).iter().all(|reply| reply.int() == 1));
    tweets.sort_by_key(|tweet| !tweet.id);
    tweets
}

fn check(conn: &mut Conn, tweets: &[Tweet], questions: usize, rng: &mut StdRng) {
    let mut found = 0;
    for _ in 0..questions {
        let question = Question::random(rng, tweets);
        let mut bound = || rng.random_bool(0.3).then(|| rng.random_range(0..=tweets[0].id));
        let bounds = Bounds {
            before: bound(),
            since: bound(),
            count: rng.random_range(1..30),
            oldest: rng.random(),
        };
        let matches = Vec::from_iter(
            tweets.iter().filter(|tweet| question.matches(tweet)).map(|tweet| tweet.id),
        );
        let options = bounds.options();
        let words =
            Vec::from_iter(["SEARCH", &question.typed].into_iter().chain(options.split(' ')));
        assert_eq!(conn.call(&words).ids(), bounds.cut(&matches), "{words:?}");
        found += usize::from(!matches.is_empty());
    }
    assert!(found > questions / 3);
}

#[test]
fn searches_equal_a_scan_across_clusters_and_after_restarts() {
    let pieces = [
        "rust",
        "Rust's",
        "#Rust",
        "#café",
        "cafe",
        "@bob",
        "東京",
        "東京都に行く",
        "我爱北京",
        "#北京",
        "👍",
        "don't",
        "go",
    ];
    let mut rng = StdRng::seed_from_u64(1);
    let texts = Vec::from_iter(
        (0..400).map(|_| Vec::from_iter(pieces.choose_multiple(&mut rng, 4).copied()).join(" ")),
    );
    let mut deployment = Deployment::start(2, 1, 2, &["--tiny-thresholds"]);
    let tweets = load(
        &mut deployment.nodes[0].connect(),
        &Vec::from_iter(texts.iter().map(|text| &text[..])),
        &mut rng,
    );
    check(&mut deployment.nodes[1].connect(), &tweets, 100, &mut rng);
    deployment.nodes.iter_mut().for_each(Node::restart);
    deployment.await_healthy();
    check(&mut deployment.nodes[0].connect(), &tweets, 100, &mut rng);
}

#[test]
#[ignore = "needs the data sets"]
fn searches_of_real_texts_equal_a_scan_on_several_shards() {
    let mut rng = StdRng::seed_from_u64(2);
    for name in ["tweeteval.txt.gz", "xlm-t.txt.gz", "wisesight-thai.txt.gz"] {
        let (node, texts) = (Node::start(&["--shards", "3"]), unzipped(name));
        let texts = Vec::from_iter(texts.split_terminator('\n').take(30_000));
        let tweets = load(&mut node.connect(), &texts, &mut rng);
        check(&mut node.connect(), &tweets, 150, &mut rng);
    }
}
