//! What takes minutes, on a node in this process whose timers the test moves on.

use std::{sync::Arc, time::Duration};

use rand::{SeedableRng, rngs::StdRng};
use roostdb::{
    env::{Directory, Env, SystemClock, Tcp},
    node::{Config, Membership, Node},
    settings::{Settings, Thresholds},
    store::{Usage, search::MERGE_LEVELS},
};
use roostdb_client::{Client, Id, Value};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time,
};

async fn start(settings: Settings) -> (Node, TempDir) {
    let home = tempfile::tempdir().unwrap();
    let env = Env {
        clock: Arc::new(SystemClock),
        network: Arc::new(Tcp),
        disk: Arc::new(Directory::lock(home.path()).unwrap()),
        chance: Arc::new(StdRng::seed_from_u64(1).into()),
    };
    let (listen, membership) = ("127.0.0.1:0".into(), Membership::Unstated { shards: None });
    (Node::start(Config { listen, membership, settings }, env).await.unwrap(), home)
}

async fn skip(seconds: u64) {
    time::pause();
    time::advance(Duration::from_secs(seconds)).await;
    time::resume();
    time::sleep(Duration::from_millis(20)).await;
}

/// The first line of the reply, which is empty if the node has closed the connection.
async fn ask(conn: &mut BufReader<TcpStream>, line: &str) -> String {
    let mut reply = String::new();
    _ = conn.write_all(format!("{line}\r\n").as_bytes()).await;
    _ = conn.read_line(&mut reply).await;
    reply
}

#[tokio::test]
async fn a_connection_that_has_not_logged_in_is_closed_after_thirty_seconds_however_busy() {
    let (node, _home) =
        start(Settings { password: Some("sesame".into()), ..Settings::default() }).await;
    let connect = async || BufReader::new(TcpStream::connect(node.addr()).await.unwrap());
    let (mut silent, mut guessing, mut slow) = (connect().await, connect().await, connect().await);
    assert!(ask(&mut silent, "GET a").await.starts_with("-NOAUTH"));
    for _ in 0..2 {
        assert!(ask(&mut guessing, "AUTH barley").await.starts_with("-WRONGPASS"));
        skip(10).await;
    }
    assert_eq!(ask(&mut slow, "AUTH sesame").await, "+OK\r\n");
    assert!(ask(&mut guessing, "AUTH oats").await.starts_with("-WRONGPASS"));
    skip(11).await;
    assert_eq!(
        [ask(&mut silent, "AUTH sesame").await, ask(&mut guessing, "AUTH sesame").await],
        ["", ""]
    );
    assert_eq!(ask(&mut slow, "PING").await, "+PONG\r\n");
}

#[tokio::test]
async fn a_node_merges_the_runs_of_its_search_index() {
    let (node, _home) = start(Settings::default()).await;
    let client = Client::connect(&node.addr().to_string()).await.unwrap();
    // Every second post fills the index's buffer, which makes runs for two merges.
    let (text, mut ids) = ("a ".repeat(30_000), Vec::new());
    for _ in 0..32 {
        ids.insert(0, client.post("ann", &text).await.unwrap().to_string());
    }
    let map = node.service.cluster.map();
    let is_due = || {
        map.replicas().any(|replica| {
            MERGE_LEVELS.filter_map(|level| replica.read().next_to_merge(level)).count() > 0
        })
    };
    for _ in 0..500 {
        if is_due() {
            skip(1).await;
        }
    }
    assert!(!is_due());
    let found = client.command(&["SEARCH", "a", "IDS", "COUNT", "99"]).await.unwrap();
    assert_eq!(
        found.value().unwrap(),
        Value::Array(ids.iter().map(|id| Value::Bulk(id.as_bytes())).collect())
    );
}

#[tokio::test]
async fn a_node_whose_writes_pause_trades_its_log_for_a_snapshot() {
    let thresholds = Thresholds { log_file_bytes: 100_000, log_files: 12, ..Thresholds::USUAL };
    let (node, home) = start(Settings { thresholds, ..Settings::default() }).await;
    let client = Client::connect(&node.addr().to_string()).await.unwrap();
    let has_snapshot = || home.path().join("shard-0.snapshot").exists();
    for _ in 0..10 {
        client.set("key", "x".repeat(50_000)).await.unwrap();
    }
    assert!(!has_snapshot());
    for _ in 0..500 {
        if has_snapshot() {
            return;
        }
        skip(1).await;
    }
    panic!("there is no snapshot");
}

#[tokio::test]
async fn the_words_of_a_deleted_tweet_leave_the_saved_search_index() {
    let (node, home) = start(Settings::default()).await;
    let client = Client::connect(&node.addr().to_string()).await.unwrap();
    let text: String = (0..5000).map(|nth| format!("#w{nth} ")).collect();
    let (regretted, kept) =
        (client.post("a", &text).await.unwrap(), client.post("a", "#w7").await.unwrap());
    client.delete_tweet(regretted).await.unwrap();
    let snapshot = home.path().join("shard-0.snapshot");
    while !snapshot.exists() {
        skip(60).await;
    }
    assert!(snapshot.metadata().unwrap().len() < 20_000, "its keys alone take 100 kB");
    for query in ["w7", "#w7"] {
        let found = client.command(&["SEARCH", query, "IDS"]).await.unwrap();
        assert_eq!(found.decode::<Vec<Id>>().unwrap(), [kept]);
    }
}

#[tokio::test]
async fn near_the_limit_idle_lists_go_first_then_the_oldest_tweets_and_then_any_list() {
    const LIMIT: usize = 10_000_000;
    let thresholds = Thresholds { segment_bytes: 100_000, ..Thresholds::USUAL };
    let (node, _home) =
        start(Settings { max_memory: LIMIT, thresholds, ..Settings::default() }).await;
    let (client, cluster) =
        (Client::connect(&node.addr().to_string()).await.unwrap(), &node.service.cluster);
    let usage = || -> Usage { cluster.map().replicas().next().unwrap().progress().usage };
    let (text, mut ids) = (".".repeat(50_000), Vec::<Id>::new());
    let mut post_up_to = async |percent: usize| {
        while cluster.memory() + usage().spilled_bytes < LIMIT / 100 * percent {
            ids.push(client.post("star", &text).await.unwrap());
        }
        ids.clone()
    };
    let read = async |user| client.command(&["STREAM.FRIENDS", user, "IDS"]).await.unwrap();
    let lists = async || {
        skip(2).await;
        let has_list = async |user| client.stream_info(user).await.unwrap().friends_len > 0;
        [has_list("idle").await, has_list("active").await]
    };
    post_up_to(65).await;
    for user in ["idle", "active"] {
        client.follow(user, &["star"]).await.unwrap();
        read(user).await;
    }
    skip(400).await;
    read("active").await;
    assert_eq!((lists().await, usage().spilled_bytes), ([true, true], 0));

    post_up_to(72).await;
    assert_eq!((lists().await, usage().spilled_bytes), ([false, true], 0));

    let ids = post_up_to(110).await;
    while cluster.memory() > LIMIT / 100 * 75 {
        skip(1).await;
    }
    let gone = ids.partition_point(|&id| id < usage().resident_from);
    assert_eq!((lists().await, gone), ([false, true], usage().spilled_bytes / text.len()));
    assert!((ids.len() / 4..ids.len() / 2).contains(&gone), "{gone} of {}", ids.len());

    for key in (0..).take_while(|_| cluster.memory() - usage().spillable_bytes < LIMIT / 100 * 96) {
        client.set(format!("{key}"), "x".repeat(LIMIT / 50)).await.unwrap();
    }
    assert_eq!(lists().await, [false, false]);
}
