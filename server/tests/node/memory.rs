//! The memory limit, and what becomes of deleted text.

use std::fs;

use crate::common::{Conn, Deployment, Node, Reply, eventually};

#[test]
fn at_the_memory_limit_reads_and_deletes_go_on() {
    let node = Node::start(&["--max-memory", "2MB"]);
    let (mut conn, value) = (node.connect(), "x".repeat(100_000));
    let refused =
        (0..100).find(|key| conn.call(&["SET", &key.to_string(), &value]).code() == "OOM").unwrap();
    assert_eq!(conn.ask("TWEET.POST a x").code(), "OOM");
    assert_eq!(conn.ask(&format!("EXISTS 0 {refused}")), Reply::Int(1));
    assert_eq!(conn.ask("DEL 0 1 2"), Reply::Int(3));
    assert_eq!(conn.ask("TWEET.POST a x").code(), "");
}

/// Few words, so that the test is not one of the search index.
fn long_text(id: usize) -> String {
    format!("tweet{id} {}", ".".repeat(20_000))
}

#[test]
fn a_node_holds_five_times_its_limit_and_loses_nothing() {
    const LIMIT: u64 = 12_000_000;
    const TWEETS: usize = 3000;
    let mut node = Node::start(&["--max-memory", &LIMIT.to_string()]);
    let put = |id: usize| ["TWEET.PUT".into(), id.to_string(), "a".into(), long_text(id)];
    assert!(
        node.connect()
            .pipeline(&Vec::from_iter((0..TWEETS).map(put)))
            .iter()
            .all(|reply| reply.int() == 1)
    );
    for round in 0..2 {
        let mut conn = node.connect();
        assert_eq!(conn.ask(&format!("TWEET.DEL {round}")), Reply::Int(1));
        eventually("old tweets leave RAM", || (conn.info("used_memory") < LIMIT).then_some(()));
        assert!(conn.info("spilled_tweet_bytes") > 4 * LIMIT);
        for top in (100..=TWEETS).step_by(100) {
            let page = conn.ask(&format!("STREAM.FRIENDS a BEFORE {top} COUNT 90"));
            assert!(
                page.items()
                    .iter()
                    .map(|tweet| tweet.items()[3].text())
                    .eq((top - 90..top).rev().map(long_text))
            );
        }
        assert_eq!(conn.ask("SEARCH tweet7 IDS").ids(), [7]);
        node.restart();
    }
}

fn is_on_disk(node: &Node, text: &str) -> bool {
    let files = fs::read_dir(node.data())
        .unwrap()
        .map(|entry| fs::read(entry.unwrap().path()).unwrap_or_default());
    files.into_iter().any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

fn post(conn: &mut Conn, author: &str, text: &str) -> u64 {
    conn.call(&["TWEET.POST", author, &format!("{text} {}", "x".repeat(100))]).id()
}

#[test]
fn deleted_and_erased_text_leaves_every_replicas_disk() {
    let mut deployment =
        Deployment::start(1, 3, 2, &["--tiny-thresholds", "--heartbeat-ms", "150"]);
    let mut conn = deployment.nodes[0].connect();
    let mut kept = Vec::new();
    for _ in 0..30 {
        kept.insert(0, post(&mut conn, "a", "lasting"));
        post(&mut conn, "b", "regretted");
    }
    conn.ask(&format!("TWEET.LIKE {} fan", kept[9]));
    let slip = post(&mut conn, "a", "slip of the pen");
    assert!(deployment.nodes.iter().any(|node| is_on_disk(node, "regretted")));
    assert_eq!(
        (conn.ask(&format!("TWEET.DEL {slip}")).int(), conn.ask("USER.ERASE b").text()),
        (1, "OK")
    );
    for node in &deployment.nodes {
        let is_clean = || !is_on_disk(node, "regretted") && !is_on_disk(node, "slip of the pen");
        eventually("the text is gone", || {
            (is_clean() && is_on_disk(node, "lasting") && is_clean()).then_some(())
        });
    }
    for _ in 0..2 {
        deployment.verify();
        let page = deployment.nodes[1].connect().ask("STREAM.USER a COUNT 99");
        assert_eq!(
            (page.ids(), page.items()[9].items()[4].field("likes").int()),
            (kept.clone(), 1)
        );
        deployment.nodes[1].restart();
    }
}
