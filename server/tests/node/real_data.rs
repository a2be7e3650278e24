//! Checks on public data sets. They are ignored unless asked for, as the data is not in the project.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Read,
};

use rand::prelude::*;

use crate::common::{Conn, Node, data_file, roostdb};

pub fn unzipped(name: &str) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(fs::File::open(data_file(name)).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}

#[test]
#[ignore = "needs the data sets"]
fn real_snowflakes_decode_to_their_published_second() {
    let node = Node::start(&[]);
    let (mut conn, table) =
        (node.connect(), fs::read_to_string(data_file("snowflakes.csv")).unwrap());
    let rows: Vec<_> = table.lines().skip(1).map(|row| row.split_once(',').unwrap()).collect();
    assert_eq!(rows.len(), 1827);
    for (id, second) in rows {
        let early_ms = conn.call(&["ID.DECODE", id]).field("time").int()
            - second.parse::<i64>().unwrap() * 1000;
        assert!((-11..1000).contains(&early_ms), "{id}");
    }
}

#[test]
#[ignore = "needs the data sets"]
fn streams_on_a_real_graph_equal_the_model_before_and_after_a_kill() {
    let mut node = Node::start(&[]);
    let import = roostdb()
        .args(["import", "follows", "--addr", &node.addr])
        .arg(data_file("ego-twitter.txt.gz"))
        .status();
    assert!(import.unwrap().success());
    let (edges, texts) = (unzipped("ego-twitter.txt.gz"), unzipped("tweeteval.txt.gz"));
    let mut sources = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (user, target) in edges.lines().map(|line| line.split_once(' ').unwrap()) {
        sources.entry(user).or_default().extend([user, target]);
        sources.entry(target).or_default().insert(target);
    }
    let (users, mut rng) = (Vec::from_iter(sources.keys().copied()), StdRng::seed_from_u64(1));
    let readers = Vec::from_iter(users.choose_multiple(&mut rng, 3000).copied());
    let mut tweets = BTreeMap::<&str, Vec<(u64, &str)>>::new();
    let check = |conn: &mut Conn, tweets: &BTreeMap<&str, Vec<(u64, &str)>>, count: &str| {
        for &reader in &readers {
            for (command, authors) in
                [("STREAM.FRIENDS", &sources[reader]), ("STREAM.USER", &[reader].into())]
            {
                let mut expected = Vec::from_iter(
                    authors.iter().filter_map(|author| tweets.get(author)).flatten().copied(),
                );
                expected.sort_by(|a, b| b.cmp(a));
                expected.truncate(count.parse().unwrap());
                let page = conn.call(&[command, reader, "COUNT", count]);
                let page = page.items().iter().map(|tweet| (tweet.id(), tweet.items()[3].text()));
                assert_eq!(Vec::from_iter(page), expected, "{command} {reader}");
            }
        }
    };
    let (mut conn, texts) = (node.connect(), Vec::from_iter(texts.split_terminator('\n')));
    assert_eq!((users.len(), texts.len()), (81_306, 128_100));
    // The readers are warm from the first part on, so the later parts reach them by fan-out.
    for part in texts.chunks(50_000) {
        let posts = Vec::from_iter(
            part.iter().map(|&text| ["TWEET.POST", users.choose(&mut rng).unwrap(), text]),
        );
        for ([_, author, text], reply) in posts.iter().zip(conn.pipeline(&posts)) {
            tweets.entry(author).or_default().push((reply.id(), text));
        }
        check(&mut conn, &tweets, "20");
    }
    node.restart();
    let mut conn = node.connect();
    check(&mut conn, &tweets, "1000");
    let infos = conn.pipeline(&Vec::from_iter(users.iter().map(|user| ["USER.INFO", user])));
    for side in ["following", "followers"] {
        assert_eq!(infos.iter().map(|info| info.field(side).int()).sum::<i64>(), 1_768_149 - 14);
    }
}
