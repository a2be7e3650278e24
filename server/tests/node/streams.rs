//! Streams against the model, and the cases in which caches go wrong.

use crate::{
    common::{Deployment, Node},
    run::{CALM, CRAMPED, Run},
};

#[test]
fn streams_equal_the_model_on_one_node_and_after_a_kill() {
    let roomy: &[&str] = &["--stream-cap", "200", "--shards", "1"];
    for (seed, flags) in
        [(1, &CRAMPED[..]), (2, &[&CRAMPED[..], &["--shards", "3"]].concat()), (3, roomy)]
    {
        let (mut node, mut run) = (Node::start(flags), Run::new(seed));
        for _ in 0..3 {
            run.steps(&mut [node.connect(), node.connect()], 250);
            run.check_everyone(&mut node.connect());
            assert!(node.connect().info("warm_readers") > 0);
            node.restart();
            run.check_everyone(&mut node.connect());
        }
    }
}

fn run_on(seed: u64, mut deployment: Deployment) {
    let (mut run, mut conns) =
        (Run::new(seed), Vec::from_iter(deployment.nodes.iter().map(Node::connect)));
    run.steps(&mut conns, 400);
    conns.iter_mut().for_each(|conn| run.check_everyone(conn));
    deployment.verify();
}

#[test]
fn streams_equal_the_model_on_three_nodes() {
    run_on(4, Deployment::start(1, 3, 4, &[&CRAMPED[..], &CALM].concat()));
}

#[test]
fn streams_equal_the_model_on_more_nodes_than_replicas() {
    run_on(5, Deployment::start(1, 5, 5, &CALM));
}

#[test]
fn streams_equal_the_model_on_two_clusters() {
    run_on(6, Deployment::start(2, 3, 2, &[&CRAMPED[..], &CALM].concat()));
}

#[test]
fn an_evicted_reader_misses_nothing() {
    let node = Node::start(&["--warm-readers", "1"]);
    let mut conn = node.connect();
    for line in ["USER.FOLLOW r a", "TWEET.PUT 1 a x", "STREAM.FRIENDS r", "STREAM.FRIENDS other"] {
        conn.ask(line);
    }
    assert_eq!(conn.ask("STREAM.INFO r").field("friends_len").int(), 0);
    for line in ["TWEET.PUT 2 a x", "STREAM.FRIENDS r", "TWEET.PUT 3 a x"] {
        conn.ask(line);
    }
    assert_eq!(conn.ask("STREAM.FRIENDS r").ids(), [3, 2, 1]);
    assert_eq!(conn.ask("STREAM.INFO r").field("friends_len").int(), 3);
}

#[test]
fn a_list_starts_shallow_and_deepens_for_a_reader_who_pages_on() {
    let node = Node::start(&["--stream-cap", "300"]);
    let mut conn = node.connect();
    conn.pipeline(&Vec::from_iter(
        (1..=500).map(|id| ["TWEET.PUT".into(), id.to_string(), "a".into(), "x".into()]),
    ));
    let mut lengths = Vec::new();
    for top in (20..=500).rev().step_by(20) {
        let before = if top == 500 { String::new() } else { format!("BEFORE {}", top + 1) };
        assert_eq!(
            conn.ask(&format!("STREAM.FRIENDS a {before}")).ids(),
            Vec::from_iter((top - 19..=top).rev())
        );
        lengths.push(conn.ask("STREAM.INFO a").field("friends_len").int());
    }
    lengths.dedup();
    assert_eq!(lengths, [60, 160, 300]);
}

#[test]
fn a_reader_is_exact_while_a_large_fan_out_is_under_way() {
    let node = Node::start(&[]);
    let mut conn = node.connect();
    let fans = || (0..20_000).map(|fan| format!("f{fan}"));
    conn.pipeline(&Vec::from_iter(fans().map(|fan| ["USER.FOLLOW".into(), fan, "star".into()])));
    conn.pipeline(&Vec::from_iter(fans().map(|fan| ["STREAM.FRIENDS".into(), fan])));
    conn.ask("USER.FOLLOW r b");
    let mut commands = vec![vec!["TWEET.POST", "star", "x"]; 30];
    commands.extend([
        vec!["TWEET.POST", "b", "x"],
        vec!["STREAM.FRIENDS", "r"],
        vec!["STREAM.FRIENDS", "f0", "COUNT", "1"],
    ]);
    let replies = conn.pipeline(&commands);
    assert_eq!(
        (replies[31].ids(), replies[32].ids()),
        (vec![replies[30].id()], vec![replies[29].id()])
    );
}
