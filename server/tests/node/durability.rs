//! A lone node's data directory.

use std::fs;

use rustix::process::Signal;

use crate::common::{Node, Reply, eventually, free_ports};

fn files(node: &Node, part: &str) -> Vec<String> {
    let names = fs::read_dir(node.data())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> =
        names.filter(|name| name.contains(part) && !name.ends_with(".tmp")).collect();
    names.sort();
    names
}

/// A node whose first log file has been purged, with every kind of fact in its snapshot.
fn snapshotted() -> (Node, u64) {
    let node = Node::start(&["--tiny-thresholds", "--stream-cap", "3"]);
    let mut conn = node.connect();
    let keyed = conn.ask("TWEET.POST a keyed KEY k META m").id();
    for line in [
        "USER.FOLLOW b a",
        "SET s v",
        "LIST.ADD l CAP 2 1 2 3",
        "TWEET.DEL 5",
        "TWEET.PUT 6 a old TIME 7",
    ] {
        assert_eq!(conn.ask(line).code(), "");
    }
    (0..200).for_each(|_| _ = conn.call(&["TWEET.POST", "a", &"x".repeat(100)]).id());
    eventually("the log is purged", || (files(&node, "log-")[0] != "log-00000001").then_some(()));
    (node, keyed)
}

#[test]
fn every_kind_of_fact_outlives_its_log() {
    let (mut node, keyed) = snapshotted();
    let reads = [
        "STREAM.FRIENDS b COUNT 1000",
        "USER.FOLLOWERS a",
        "GET s",
        "LIST.GET l",
        "CLUSTER VERIFY",
    ];
    let before = reads.map(|line| node.connect().ask(line));
    node.restart();
    let mut conn = node.connect();
    assert_eq!(reads.map(|line| conn.ask(line)), before);
    assert_eq!(before[0].items().len(), 202);
    assert_eq!(conn.ask("TWEET.POST a keyed KEY k META m").id(), keyed);
    assert_eq!(conn.ask("TWEET.PUT 5 a back"), Reply::Int(0));
    assert_eq!(conn.ask("LIST.ADD l 4"), Reply::Int(2));
}

#[test]
fn a_damaged_or_missing_file_stops_the_node_and_is_named() {
    let (mut node, _) = snapshotted();
    node.signal(Signal::TERM);
    assert!(node.await_exit().success());
    for part in ["snapshot", "segment-0-", "node"] {
        let name = files(&node, part).remove(0);
        let (path, whole) = (node.data().join(&name), fs::read(node.data().join(&name)).unwrap());
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 4;
        for harmed in [Some(&flipped[..]), Some(&whole[..whole.len() - 1]), None] {
            harmed.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
            let refusal = node.refusal();
            assert!(refusal.contains(path.to_str().unwrap()), "{refusal}");
        }
        fs::write(&path, whole).unwrap();
    }
    node.restart();
    assert_eq!(node.connect().ask("USER.INFO a").field("tweets").int(), 202);
}

#[test]
fn ctrl_c_stops_a_node_cleanly() {
    let mut node = Node::start(&[]);
    let mut conn = node.connect();
    conn.ask("SET k v");
    node.signal(Signal::INT);
    assert!(node.await_exit().success());
    node.addr = format!("127.0.0.1:{}", free_ports(1));
    node.restart();
    assert_eq!(node.connect().ask("GET k").text(), "v");
}

#[test]
fn a_directory_serves_one_process_and_one_shape() {
    let mut node = Node::start(&["--shards", "2"]);
    node.connect().ask("SET k v");
    let mut second = crate::common::roostdb();
    let second = second
        .args(["serve", "--listen", "127.0.0.1:0", "--data"])
        .arg(node.data())
        .output()
        .unwrap();
    assert!(
        !second.status.success() && String::from_utf8_lossy(&second.stderr).contains("is locked")
    );
    node.kill();
    node.flags[1] = "3".into();
    assert!(node.refusal().contains("3 against 2"));
    node.flags.clear();
    node.restart();
    assert_eq!(node.connect().ask("GET k").text(), "v");
}

#[test]
fn the_demo_loads_once() {
    let mut node = Node::start(&["--demo"]);
    for runs in 1..=2 {
        eventually("the demo is ready", || {
            (node.log().matches("STREAM.FRIENDS alice").count() == runs).then_some(())
        });
        assert_eq!(node.connect().ask("STREAM.FRIENDS alice").items().len(), 20);
        assert_eq!(node.connect().info("tweets"), 2000);
        node.restart();
    }
}
