//! Joining and leaving, as an operator meets them.

use std::{
    io::{Read, Write},
    net::TcpListener,
};

use roostdb_protocol::{
    Id,
    id::{Layout, Parts},
};

use crate::common::{Deployment, Node, eventually, fails, free_ports, succeeds};

fn joiner(sponsor: &Node, flags: &[&str]) -> Node {
    let addr = format!("127.0.0.1:{}", free_ports(1));
    Node::new(&addr, &[&["--join", &sponsor.addr], flags].concat())
}

fn cluster(node: &Node, words: &[&str]) -> String {
    succeeds(&[&["cluster", "--addr", &node.addr], words].concat())
}

#[test]
fn a_node_that_cannot_join_is_told_why() {
    let sponsor = Node::start(&["--peer-secret", "ours"]);
    let refusal = joiner(&sponsor, &["--peer-secret", "theirs"]).refusal();
    assert!(refusal.contains("the peer secrets differ"), "{refusal}");

    let mut used = Node::start(&["--peer-secret", "ours"]);
    used.connect().ask("SET kept 1");
    used.kill();
    used.flags.extend(["--join".into(), sponsor.addr.clone()]);
    assert!(used.refusal().contains("cannot join with a used data directory"));
    used.flags.truncate(2);
    used.restart();
    assert_eq!(used.connect().ask("GET kept").text(), "1");

    let twin = ["--peer-secret", "ours", "--advertise", &sponsor.addr];
    assert!(joiner(&sponsor, &twin).refusal().contains("is this node"));
    assert!(joiner(&Node::new("127.0.0.1", &[]), &[]).refusal().contains("write HOST:PORT"));
    assert_eq!(cluster(&sponsor, &["status"]).lines().count(), 2);
}

#[test]
fn a_node_that_cannot_be_reached_is_refused_until_its_address_is_put_right() {
    let sponsor = Node::start(&[]);
    // It never answers, as behind a firewall.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let wrong = silent.local_addr().unwrap().to_string();
    let stranger = Node::start(&[]);
    let mut mistaken = joiner(&sponsor, &["--advertise", &stranger.addr]);
    let mut node = joiner(&sponsor, &["--advertise", &wrong]);
    let (refusal, other) = std::thread::scope(|threads| {
        let other = threads.spawn(|| mistaken.refusal());
        (node.refusal(), other.join().unwrap())
    });
    assert!(other.contains("another node answers there"), "{other}");
    assert!(refusal.contains(&format!("cannot be reached at {wrong}")), "{refusal}");
    assert!(refusal.contains("--advertise"), "{refusal}");
    assert!(!cluster(&sponsor, &["status"]).contains(&wrong));

    node.flags.truncate(2);
    node.spawn();
    eventually("it has joined", || {
        cluster(&sponsor, &["status"]).contains(&node.addr).then_some(())
    });
}

#[test]
fn a_sponsor_of_another_version_is_named_as_such() {
    let later = TcpListener::bind("127.0.0.1:0").unwrap();
    let sponsor = Node::new(&later.local_addr().unwrap().to_string(), &[]);
    let answer = std::thread::spawn(move || {
        let (mut socket, _) = later.accept().unwrap();
        socket.read_exact(&mut [0; 6]).unwrap();
        socket.write_all(b"+OK\r\n").unwrap();
        socket.read_exact(&mut [0; 17]).unwrap();
        let checked = [99, 0, 0, 0, 0, 0, 0, 0, 0];
        let frame = [&[0; 4][..], &crc32fast::hash(&checked).to_le_bytes(), &checked].concat();
        socket.write_all(&frame).unwrap();
        _ = socket.read_to_end(&mut Vec::new());
    });
    let refusal = joiner(&sponsor, &[]).refusal();
    assert!(refusal.contains("it speaks version 99 of the peer protocol"), "{refusal}");
    answer.join().unwrap();
}

#[test]
fn a_lone_node_hands_everything_to_a_newcomer_and_stops() {
    let mut first = Node::start(&[]);
    let id = first.connect().ask("TWEET.POST ann hello KEY k");
    assert!(
        fails(&["cluster", "remove", "nowhere:1", "--addr", &first.addr]).contains("not a node")
    );
    let mut second = joiner(&first, &[]);
    second.spawn();
    eventually("it has joined", || {
        cluster(&first, &["status"]).contains(&second.addr).then_some(())
    });
    cluster(&first, &["remove", &first.addr]);
    assert!(first.await_exit().success());
    assert!(first.refusal().contains("was removed from its deployment"));

    // Its sponsor has gone, and the same line still restarts it.
    second.restart();
    assert_eq!(second.connect().ask("TWEET.POST ann hello KEY k"), id);
    let last = fails(&["cluster", "remove", &second.addr, "--addr", &second.addr]);
    assert!(last.contains("is the last node"), "{last}");
}

#[test]
fn a_wiped_node_is_replaced_under_its_address_but_no_quorum_is_given_up() {
    let mut deployment = Deployment::start(1, 3, 2, &[]);
    let [first, second, third] = &mut deployment.nodes[..] else { unreachable!() };
    first.connect().ask("SET kept 1");
    third.kill();
    std::fs::remove_dir_all(third.data()).unwrap();
    let refusal = fails(&["cluster", "remove", &second.addr, "--addr", &first.addr]);
    assert!(refusal.contains("would have no quorum") && refusal.contains(&third.addr), "{refusal}");

    third.flags = vec!["--join".into(), first.addr.clone()];
    assert!(third.refusal().contains(&format!("roostdb cluster remove {}", third.addr)));
    cluster(first, &["remove", &third.addr]);
    third.spawn();
    eventually("it has joined", || cluster(first, &["status"]).contains(&third.addr).then_some(()));
    cluster(first, &["rebalance"]);
    first.kill();
    eventually("it votes", || (third.connect().ask("GET kept") == "1".into()).then_some(()));
}

#[test]
fn a_new_shard_posts_no_id_that_was_taken_before_it_existed() {
    let node = Node::start(&["--shards", "2"]);
    let mut conn = node.connect();
    // The first ID of each of the next milliseconds, for the third shard.
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let first = |time_ms| Layout::TWITTER.encode(Parts { time_ms, worker: 2, sequence: 0 });
    let deletes: String =
        (now_ms..now_ms + 20_000).map(|ms| format!("TWEET.DEL {}\r\n", first(ms))).collect();
    let mut socket = conn.0.get_ref().try_clone().unwrap();
    let sender = std::thread::spawn(move || socket.write_all(deletes.as_bytes()).unwrap());
    conn.0.read_exact(&mut [0; 20_000 * 4]).unwrap();
    sender.join().unwrap();
    cluster(&node, &["add-shard"]);
    cluster(&node, &["rebalance"]);
    let posts =
        (0..30).map(|nth| Id(conn.ask(&format!("TWEET.POST user{nth} hello")).id()).parts());
    let on_the_new: Vec<Parts> = posts.filter(|post| post.worker == 2).collect();
    assert!(!on_the_new.is_empty());
    assert!(on_the_new.iter().all(|post| post.sequence > 0 || post.time_ms >= now_ms + 20_000));
}

#[test]
fn a_backup_after_a_move_restores_with_the_moved_slots() {
    let node = Node::start(&[]);
    let mut conn = node.connect();
    let users = || (0..40).map(|nth| format!("user{nth}"));
    users().for_each(|user| _ = conn.ask(&format!("TWEET.POST {user} hello")));
    cluster(&node, &["add-shard"]);
    cluster(&node, &["rebalance"]);
    let mut restored = Node::new(&format!("127.0.0.1:{}", free_ports(1)), &[]);
    let backup = restored.data().with_file_name("backup").display().to_string();
    succeeds(&["backup", &backup, "--addr", &node.addr]);
    succeeds(&["restore", &backup, "--data", restored.data().to_str().unwrap()]);
    restored.restart();
    cluster(&restored, &["add-shard"]);
    cluster(&restored, &["rebalance"]);
    let mut again = restored.connect();
    for page in
        users().map(|user| format!("STREAM.USER {user}")).chain(["SEARCH hello COUNT 99".into()])
    {
        assert!(!conn.ask(&page).items().is_empty());
        assert_eq!(again.ask(&page), conn.ask(&page));
    }
}
