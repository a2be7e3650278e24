//! History that is loaded with `TWEET.PUT` reads the same whatever order it came in.

use std::thread;

use rand::prelude::*;

use crate::common::{Conn, Node, Reply};

const USERS: u64 = 4;
const IDS: u64 = 90;

/// Half of it is reposts, so links lead through chains of them, round circles, and to nothing.
fn history(rng: &mut StdRng) -> Vec<String> {
    let fixed = [
        r#"1 u0 "" REPOSTOF 2"#,
        r#"2 u1 "" REPOSTOF 3"#,
        r#"3 u2 "" REPOSTOF 1"#,
        r#"4 u3 "" REPOSTOF 5"#,
        r#"5 u0 "" REPOSTOF 6"#,
        "6 u1 itself REPLY 4 QUOTE 2",
    ];
    let drawn = (7..IDS - 5).map(|id| {
        let [link, other] = [(); 2].map(|()| (id + rng.random_range(1..IDS)) % IDS);
        let content = match rng.random_range(0..8) {
            0 => "plain".to_owned(),
            1 => format!("quote QUOTE {link}"),
            2 => format!("both REPLY {link} QUOTE {other}"),
            3 => format!("reply REPLY {link}"),
            _ => format!(r#""" REPOSTOF {link}"#),
        };
        format!("{id} u{} {content}", rng.random_range(0..USERS))
    });
    let all = fixed.into_iter().map(str::to_owned).chain(drawn);
    all.map(|tweet| format!("TWEET.PUT {tweet} TIME 1")).collect()
}

fn observe(conn: &mut Conn) -> Vec<(String, Reply)> {
    let of_users = (0..USERS).flat_map(|user| {
        ["USER", "FRIENDS", "MENTIONS"].map(|name| format!("STREAM.{name} u{user} COUNT 1000"))
    });
    let of_tweets = (0..IDS).flat_map(|id| {
        let get = format!("TWEET.GET {id} AS u{}", id % USERS);
        [get, format!("TWEET.THREAD {id}"), format!("STREAM.REPLIES {id} COUNT 1000")]
    });
    of_users.chain(of_tweets).map(|line| (line.clone(), conn.ask(&line))).collect()
}

fn put_all(conn: &mut Conn, lines: &[String], answer: i64) {
    conn.send(lines.join("\n") + "\n");
    lines.iter().for_each(|line| assert_eq!(conn.read(), Reply::Int(answer), "{line}"));
}

#[test]
fn every_order_of_loading_gives_the_same_pages_and_counts() {
    for seed in 0..2 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (mut lines, mut expected) = (history(rng), None);
        for (shards, writers) in [("1", 1), ("1", 1), ("4", 1), ("4", 12), ("3", 45)] {
            let mut node = Node::start(&["--shards", shards, "--tiny-thresholds"]);
            let mut conn = node.connect();
            conn.ask("USER.FOLLOW u0 u1 u2 u3");
            conn.ask("USER.FOLLOW u1 u2");
            lines.shuffle(rng);
            for (nth, half) in lines.chunks(lines.len().div_ceil(2)).enumerate() {
                if nth > 0 {
                    node.restart();
                    // Warm lists must follow the redirects.
                    observe(&mut node.connect());
                }
                thread::scope(|scope| {
                    for part in half.chunks(half.len().div_ceil(writers)) {
                        let mut conn = node.connect();
                        scope.spawn(move || put_all(&mut conn, part, 1));
                    }
                });
            }
            let seen = observe(&mut node.connect());
            let expected = expected.get_or_insert_with(|| seen.clone());
            expected.iter().zip(&seen).for_each(|(was, is)| assert_eq!(was, is, "{lines:#?}"));
            put_all(&mut node.connect(), &lines, 0);
        }
    }
}

/// They are more than one step tells, twice over: first of the repost, and then of its original.
#[test]
fn a_late_tweet_answers_once_all_its_early_replies_know_of_it() {
    for shards in ["1", "3"] {
        let node = Node::start(&["--shards", shards]);
        let mut conn = node.connect();
        let replies =
            Vec::from_iter((10..1610).map(|id| format!("TWEET.PUT {id} a early REPLY 2")));
        put_all(&mut conn, &replies, 1);
        put_all(
            &mut conn,
            &[r#"TWEET.PUT 2 b "" REPOSTOF 1"#.into(), "TWEET.PUT 1 c late".into()],
            1,
        );
        let oldest = conn.ask("STREAM.MENTIONS c BEFORE 610 COUNT 1000 IDS").ids();
        let newest = conn.ask("STREAM.MENTIONS c COUNT 1000 IDS").ids();
        assert!(newest.into_iter().chain(oldest).eq((10..1610).rev()));
        assert_eq!(conn.ask("TWEET.GET 1").items()[4].field("replies").int(), 1600);
    }
}
