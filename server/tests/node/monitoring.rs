//! Probes, metrics and logs.

use std::{collections::BTreeSet, fs};

use rustix::process::Signal;
use serde_json::Value;

use crate::{
    common::{Conn, Deployment, Node, eventually, free_ports},
    manual::in_repository,
};

struct Http(String);

impl Http {
    /// Gives a node that has not been started an HTTP port.
    fn of(node: &mut Node) -> Self {
        let addr = format!("127.0.0.1:{}", free_ports(1));
        node.flags.push(format!("--http={addr}"));
        Self(addr)
    }

    fn ask(&self, request: &str, headers: &str) -> (u16, String) {
        let mut conn = Conn::open(&self.0);
        conn.send(format!("{request} HTTP/1.1\r\nHost: node\r\n{headers}\r\n"));
        let response = conn.rest();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    fn status(&self, path: &str) -> u16 {
        self.ask(&format!("GET {path}"), "").0
    }

    fn await_ready(&self, status: u16) {
        eventually("readiness changes", || (self.status("/readyz") == status).then_some(()));
    }

    fn metrics(&self) -> String {
        self.ask("GET /metrics", "").1
    }

    /// Adds up the series that start so.
    fn sum(&self, series: &str) -> f64 {
        let (metrics, prefix) = (self.metrics(), format!("roostdb_{series}"));
        let lines = metrics.lines().filter(|line| line.starts_with(&prefix));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

fn lone_node(flags: &[&str]) -> (Node, Http) {
    let mut node = Node::new(&format!("127.0.0.1:{}", free_ports(1)), flags);
    let http = Http::of(&mut node);
    node.restart();
    http.await_ready(200);
    (node, http)
}

#[test]
fn metrics_count_what_the_node_did() {
    let (node, http) = lone_node(&["--password=sesame"]);
    let (mut conn, syncs) = (node.connect(), http.sum("log_sync_seconds_count"));
    assert_eq!(conn.ask("AUTH wrong").code(), "WRONGPASS");
    conn.ask("AUTH sesame");
    conn.pipeline(&[["TWEET.POST", "alice", "hello"]; 7]);
    conn.pipeline(&[["STREAM.FRIENDS", "alice"]; 5]);
    conn.ask("ID.NEXT");
    let counts = [
        ("command_seconds_count{kind=\"write\"}", 7),
        ("command_seconds_count{kind=\"read\"}", 5),
        ("command_seconds_bucket{le=\"+Inf\",kind=\"read\"}", 5),
        ("command_seconds_count{kind=\"id\"}", 1),
        ("friend_list_lookups_total{result=\"miss\"}", 1),
        ("friend_list_lookups_total{result=\"hit\"}", 4),
        ("wrong_passwords_total", 1),
        ("warm_readers", 1),
        ("shard_tweets", 7),
        ("shard_leader", 1),
    ];
    for (series, count) in counts {
        assert_eq!(http.sum(series), f64::from(count), "{series} in\n{}", http.metrics());
    }
    assert!(http.sum("log_sync_seconds_count") > syncs);
    assert_eq!(http.sum("memory_bytes"), conn.info("used_memory") as f64);
}

#[test]
fn a_token_guards_the_metrics_and_idle_connections_keep_no_probe_out() {
    let (_node, http) = lone_node(&["--http-token=sesame"]);
    let with = |token| http.ask("GET /metrics", &format!("Authorization: Bearer {token}\r\n")).0;
    assert_eq!([http.status("/metrics"), with("sesam"), with("sesame")], [401, 401, 200]);
    assert_eq!([http.status("/"), http.ask("POST /livez", "").0], [404, 405]);
    let _idle = Vec::from_iter((0..200).map(|_| Conn::open(&http.0)));
    assert_eq!(http.status("/livez"), 200);
}

#[test]
fn a_node_is_ready_only_with_a_quorum_and_its_metrics_are_those_of_the_manual() {
    let mut deployment = Deployment::new(1, 3, 3, &[]);
    let https = Vec::from_iter(deployment.nodes.iter_mut().map(Http::of));
    let first = &https[0];
    deployment.nodes[0].restart();
    assert_eq!([first.status("/livez"), first.status("/readyz")], [200, 503]);
    deployment.nodes[1..].iter_mut().for_each(Node::restart);
    https.iter().for_each(|http| http.await_ready(200));

    let metrics = eventually("it leads a shard", || {
        Some(first.metrics()).filter(|metrics| metrics.contains("roostdb_shard_lag_entries"))
    });
    let served = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let served = BTreeSet::from_iter(served.map(String::from));
    assert_eq!(metrics_named_in("docs/operating.md"), served);
    assert!(metrics_named_in("docs/deploy/alerts.yml").is_subset(&served));

    deployment.nodes[2].kill();
    eventually("the leaders miss a follower each", || {
        let silent = https[..2].iter().map(|http| http.sum("shard_silent_followers"));
        (silent.sum::<f64>() == 3.0).then_some(())
    });
    first.await_ready(200);
    deployment.nodes[1].kill();
    first.await_ready(503);
    assert_eq!((first.status("/livez"), first.sum("shard_ready")), (200, 0.0));
    let timeouts = first.sum("shard_timeouts_total");
    assert_eq!(deployment.nodes[0].connect().ask("GET a").code(), "TRYAGAIN");
    assert!(first.sum("shard_timeouts_total") > timeouts);
    deployment.nodes[1].restart();
    first.await_ready(200);
}

fn metrics_named_in(path: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(in_repository(path)).unwrap();
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let names = words.filter(|word| word.starts_with("roostdb_"));
    names.map(|name| name.trim_end_matches("_total").trim_end_matches("_bucket").into()).collect()
}

#[test]
fn a_json_log_is_json_to_its_last_line() {
    let (mut node, _) = lone_node(&["--log-format=json"]);
    node.signal(Signal::TERM);
    assert!(node.await_exit().success());
    node.flags.push("--shards=2".into());
    let failure: Value = serde_json::from_str(&node.refusal()).unwrap();
    assert!(failure["message"].as_str().unwrap().contains("shard counts differ"));
    let events = Vec::<Value>::from_iter(node.log().lines().flat_map(serde_json::from_str));
    let started = events.iter().find(|event| event["message"] == "started").unwrap();
    assert_eq!((&started["level"], &started["addr"]), (&"INFO".into(), &node.addr[..].into()));
}
