//! Clients and followers that ask too much cost bounded memory, and other clients are still served.

use std::{
    fs,
    io::{BufRead, Write},
    net::Shutdown,
    thread,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use crate::common::{Conn, Deployment, Node, eventually};

const MB: u64 = 1 << 20;

/// The most memory that the node has had.
fn peak(node: &Node) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    1024 * peak.trim_end_matches("kB").trim().parse::<u64>().unwrap()
}

#[track_caller]
fn assert_bounded_and_serving(node: &Node, most: u64) {
    let mut conn = node.connect();
    let id = eventually("a post is taken", || {
        Some(conn.ask("TWEET.POST ann hello KEY k")).filter(|reply| reply.code().is_empty())
    });
    assert_eq!(conn.ask("STREAM.FRIENDS ann").ids(), [id.id()]);
    println!("the peak is {} MB", peak(node) / MB);
    assert!(peak(node) < most, "the node has had {} MB", peak(node) / MB);
}

#[test]
fn ten_thousand_connections_are_all_served() {
    const CONNECTIONS: usize = 10_000;
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let node = Node::start(&[]);
    let mut conns: Vec<Conn> = (0..CONNECTIONS).map(|_| node.connect()).collect();
    conns.iter_mut().for_each(|conn| conn.send("INCR n\r\n"));
    // One that waited past its deadline is answered too, and may or may not have counted.
    let replies: Vec<_> = conns.iter_mut().map(Conn::read).collect();
    let mut tickets: Vec<i64> =
        replies.iter().filter(|reply| reply.code() != "UNKNOWN").map(|reply| reply.int()).collect();
    tickets.sort_unstable();
    assert!(!tickets.is_empty() && tickets.is_sorted_by(|a, b| a < b));
    assert_eq!(conns[0].info("connected_clients"), CONNECTIONS as u64);
    assert_bounded_and_serving(&node, 250 * MB);
}

/// Each of them asks for 600 MB, in replies of this size.
fn stall_readers(node: &Node, readers: usize, reply_bytes: usize) -> Vec<Conn> {
    assert_eq!(node.connect().call(&["SET", "k", &"x".repeat(reply_bytes)]).text(), "OK");
    let mut conns: Vec<Conn> = (0..readers).map(|_| node.connect()).collect();
    let requests = "GET k\r\n".repeat(600_000_000 / reply_bytes);
    conns.iter_mut().for_each(|conn| conn.send(&requests));
    conns.iter_mut().for_each(|conn| _ = conn.0.fill_buf());
    conns
}

#[test]
fn many_slow_readers_share_one_budget_and_lose_nothing() {
    let node = Node::start(&[]);
    let mut conns = stall_readers(&node, 100, 60_000);
    assert_bounded_and_serving(&node, 400 * MB);
    assert!(conns.iter_mut().all(|conn| conn.read().text().len() == 60_000));
}

#[test]
fn a_pipeline_without_end_is_answered_as_it_comes() {
    const COMMANDS: usize = 8000;
    let node = Node::start(&[]);
    let (mut conn, value) = (node.connect(), "x".repeat(50_000));
    let mut socket = conn.0.get_ref().try_clone().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let command = format!("*2\r\n$4\r\nECHO\r\n${}\r\n{value}\r\n", value.len());
            (0..COMMANDS).for_each(|_| socket.write_all(command.as_bytes()).unwrap());
            socket.shutdown(Shutdown::Write).unwrap();
        });
        for nth in 0..COMMANDS {
            assert_eq!(conn.read().text(), value);
            if nth == COMMANDS / 2 {
                assert_bounded_and_serving(&node, 200 * MB);
            }
        }
    });
    assert_bounded_and_serving(&node, 200 * MB);
}

#[test]
fn a_stalled_follower_costs_its_leader_bounded_memory_and_then_catches_up() {
    let mut deployment = Deployment::start(1, 3, 1, &[]);
    let leader = deployment.leader_of("k", 0);
    let stalled = (leader + 1) % 3;
    deployment.nodes[stalled].signal(Signal::STOP);
    let (mut conn, value) = (deployment.nodes[leader].connect(), "x".repeat(MB as usize));
    for _ in 0..300 {
        eventually("a write is taken", || {
            conn.call(&["SET", "k", &value]).code().is_empty().then_some(())
        });
    }
    assert_bounded_and_serving(&deployment.nodes[leader], 200 * MB);
    deployment.nodes[stalled].signal(Signal::CONT);
    deployment.verify();
}

#[test]
fn slow_readers_of_the_largest_values_are_dropped_past_a_ceiling() {
    let node = Node::start(&[]);
    let _conns = stall_readers(&node, 100, 16_000_000);
    assert_bounded_and_serving(&node, 1000 * MB);
}

#[test]
fn senders_that_never_finish_the_largest_requests_are_dropped_past_a_ceiling() {
    let node = Node::start(&[]);
    let unfinished = format!("*2\r\n$4\r\nECHO\r\n$16000001\r\n{}", "x".repeat(16_000_000));
    let mut conns: Vec<Conn> = (0..100).map(|_| node.connect()).collect();
    conns.iter_mut().for_each(|conn| _ = conn.0.get_mut().write_all(unfinished.as_bytes()));
    assert_bounded_and_serving(&node, 1000 * MB);
}

#[test]
fn a_node_that_is_full_of_clients_still_takes_its_peers() {
    let mut deployment = Deployment::start(1, 3, 1, &["--max-clients", "20"]);
    deployment.nodes[1].kill();
    deployment.nodes[2].kill();
    let mut conns = Vec::new();
    let mut is_refused = || {
        let mut conn = deployment.nodes[0].connect();
        let is_refused = conn.ask("PING").code() == "LIMIT";
        conns.push(conn);
        is_refused
    };
    // By the time of the second refusal the dead peers' places have been taken too.
    for _ in 0..2 {
        while !is_refused() {}
        thread::sleep(Duration::from_millis(200));
    }
    deployment.nodes[1].restart();
    let mut conn = deployment.nodes[1].connect();
    eventually("the two make a quorum", || conn.ask("INCR n").code().is_empty().then_some(()));
}
