//! Founding, failover and routing, on several real nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{Conn, Deployment, Node, Reply, eventually, free_ports, roostdb};

/// Sends a command through one node after another until it is answered without an error.
fn insist(addrs: &[String], turn: &mut usize, line: &str) -> Reply {
    eventually(line, || {
        *turn += 1;
        let mut conn = Conn::try_open(&addrs[*turn % addrs.len()]).ok()?;
        conn.0.get_ref().set_read_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
        let reply = conn.try_ask(line).ok()?;
        assert!(["", "TRYAGAIN", "UNKNOWN"].contains(&reply.code()), "{line}: {reply:?}");
        reply.code().is_empty().then_some(reply)
    })
}

/// Posts, and checks through another node that each post tops a follower's stream at once.
fn post_until(
    stop: &AtomicBool,
    posts: &AtomicUsize,
    addrs: &[String],
    author: usize,
) -> (Vec<u64>, Vec<u64>) {
    let (mut turn, mut posted, mut drawn) = (author, Vec::new(), Vec::new());
    insist(addrs, &mut turn, &format!("USER.FOLLOW fan{author} a{author}"));
    while !stop.load(Relaxed) {
        posted.insert(
            0,
            insist(addrs, &mut turn, &format!("TWEET.POST a{author} text KEY {}", posted.len()))
                .id(),
        );
        let page = insist(addrs, &mut turn, &format!("STREAM.FRIENDS fan{author} COUNT 5"));
        assert_eq!(page.ids(), posted[..posted.len().min(5)]);
        drawn.push(insist(addrs, &mut turn, "ID.NEXT").id());
        posts.fetch_add(1, Relaxed);
    }
    (posted, drawn)
}

#[test]
fn nothing_is_lost_doubled_or_stale_while_leaders_are_killed_and_paused() {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let mut deployment = Deployment::start(1, 3, 4, &["--tiny-thresholds"]);
    let (addrs, stop, posts) = (deployment.addrs(), AtomicBool::new(false), AtomicUsize::new(0));
    let more_posts = || {
        let wanted = posts.load(Relaxed) + 16;
        eventually("posts go on", || (posts.load(Relaxed) >= wanted).then_some(()));
    };
    let histories = std::thread::scope(|scope| {
        let (addrs, stop, posts) = (&addrs, Stop(&stop), &posts);
        let authors = Vec::from_iter(
            (0..8).map(|author| scope.spawn(move || post_until(stop.0, posts, addrs, author))),
        );
        for author in ["a0", "a1"] {
            more_posts();
            let leader = deployment.leader_of(author, 0);
            deployment.nodes[leader].kill();
            more_posts();
            deployment.nodes[leader].restart();
            let leader = deployment.leader_of(author, leader);
            deployment.nodes[leader].signal(Signal::STOP);
            more_posts();
            deployment.nodes[leader].signal(Signal::CONT);
        }
        more_posts();
        deployment.nodes.iter().for_each(|node| node.signal(Signal::KILL));
        deployment.nodes.iter_mut().for_each(Node::restart);
        more_posts();
        drop(stop);
        Vec::from_iter(authors.into_iter().map(|author| author.join().unwrap()))
    });
    let mut all = BTreeSet::new();
    for (author, (posted, drawn)) in histories.iter().enumerate() {
        let stream = insist(&addrs, &mut 0, &format!("STREAM.USER a{author} COUNT 1000"));
        assert_eq!(stream.ids(), posted[..posted.len().min(1000)]);
        assert!(posted.iter().chain(drawn).all(|&id| all.insert(id)));
    }
    deployment.verify();
}

#[test]
fn without_a_quorum_strong_reads_and_writes_fail_and_stale_reads_go_on() {
    let mut deployment = Deployment::start(1, 3, 2, &[]);
    let id = insist(&deployment.addrs(), &mut 0, "TWEET.POST a x").id();
    let mut conn = deployment.nodes[0].connect();
    eventually("the node has the post", || {
        (conn.ask("STREAM.FRIENDS a").code() == "").then_some(())
    });
    deployment.nodes[1..].iter_mut().for_each(Node::kill);
    assert_eq!(conn.ask("READONLY").text(), "OK");
    for line in ["STREAM.FRIENDS a", "STREAM.USER a", "GET k"] {
        assert_eq!(conn.ask(line).code(), "TRYAGAIN", "{line}");
    }
    assert!(["TRYAGAIN", "UNKNOWN"].contains(&conn.ask("TWEET.POST a y").code()));
    // A deadline for each would outlast the connection's own.
    let pair = |key| {
        [vec!["SET".into(), format!("k{key}"), "v".into()], vec!["GET".into(), format!("k{key}")]]
    };
    assert!(
        conn.pipeline(&Vec::from_iter((0..30).flat_map(pair)))
            .iter()
            .all(|reply| reply.code() == "TRYAGAIN")
    );
    conn.ask("CONSISTENCY STALE");
    assert_eq!(conn.ask("STREAM.FRIENDS a").ids(), [id]);
    let status = roostdb()
        .args(["cluster", "status", "--addr", &deployment.nodes[0].addr])
        .output()
        .unwrap();
    assert!(!status.status.success() && String::from_utf8_lossy(&status.stdout).contains("DOWN"));
}

#[test]
fn a_replica_far_behind_gets_a_snapshot() {
    let mut deployment = Deployment::start(1, 3, 2, &["--tiny-thresholds"]);
    deployment.nodes[2].kill();
    let (addrs, text) = (&deployment.addrs()[..2], "x".repeat(300));
    let mut posts = 0;
    eventually("both survivors purge their first log files", || {
        posts += 1;
        insist(addrs, &mut 0, &format!("TWEET.POST u{} {text} KEY {posts}", posts % 7));
        deployment.nodes[..2]
            .iter()
            .all(|node| !node.data().join("log-00000003").exists() && posts > 60)
            .then_some(())
    });
    deployment.nodes[2].restart();
    deployment.verify();
    assert!(deployment.nodes[2].log().contains("installing a snapshot"));
    deployment.nodes[2].restart();
    deployment.verify();
    assert_eq!(deployment.nodes[2].connect().info("tweets"), posts);
}

#[test]
fn leaders_spread_evenly_and_sigterm_hands_them_over() {
    let mut deployment = Deployment::start(1, 3, 6, &["--heartbeat-ms", "200"]);
    let led =
        |nodes: &[Node]| Vec::from_iter(nodes.iter().map(|node| node.connect().info("shards_led")));
    eventually("each node leads two shards", || {
        (led(&deployment.nodes) == [2, 2, 2]).then_some(())
    });
    deployment.verify();
    let elections = |node: &Node| node.log().matches("elected").count();
    let before = elections(&deployment.nodes[0]);
    deployment.nodes[0].signal(Signal::TERM);
    assert!(deployment.nodes[0].await_exit().success());
    // The node itself saw its successors elected.
    assert_eq!(elections(&deployment.nodes[0]), before + 2);
    eventually("the others share its shards", || {
        (led(&deployment.nodes[1..]) == [3, 3]).then_some(())
    });
    deployment.nodes[0].restart();
    eventually("it gets its shards back", || (led(&deployment.nodes) == [2, 2, 2]).then_some(()));
}

#[test]
fn a_full_outbox_pushes_back_and_drains_once() {
    let mut deployment = Deployment::start(2, 1, 1, &["--tiny-thresholds"]);
    let author = (0..)
        .map(|nth| format!("u{nth}"))
        .find(|name| roostdb_protocol::Slot::of(name).0 < 8192)
        .unwrap();
    deployment.nodes[1].kill();
    let (mut conn, text, mut queued) =
        (deployment.nodes[0].connect(), "x".repeat(1000), Vec::new());
    loop {
        match conn.call(&["TWEET.POST", &author, &text, "ASYNC"]) {
            Reply::Error(error) => {
                break assert!(
                    error.starts_with("TRYAGAIN") && error.contains("outbox"),
                    "{error}"
                );
            }
            id => queued.insert(0, id.id()),
        }
        assert!(queued.len() < 1000);
    }
    assert_eq!(conn.ask(&format!("STREAM.USER {author}")).code(), "TRYAGAIN");
    deployment.nodes[0].restart();
    deployment.nodes[1].restart();
    let addrs = deployment.addrs();
    assert_eq!(insist(&addrs, &mut 0, &format!("STREAM.USER {author} COUNT 1000")).ids(), queued);
    let stored: u64 = deployment.nodes.iter().map(|node| node.connect().info("tweets")).sum();
    assert_eq!(stored, queued.len() as u64);
    insist(&addrs, &mut 0, &format!("TWEET.POST {author} more"));
}

#[test]
fn one_authors_slow_posts_spread_over_the_shards() {
    let node = Node::start(&["--shards", "4"]);
    let mut conn = node.connect();
    let mut quarters = BTreeMap::<i64, usize>::new();
    for _ in 0..400 {
        let id = conn.ask("TWEET.POST a x").id();
        *quarters.entry(conn.ask(&format!("CLUSTER KEYSLOT {id}")).int() / 4096).or_default() += 1;
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let stored = conn.ask("CLUSTER STATUS");
    assert!(
        stored
            .items()
            .iter()
            .map(|shard| shard.field("tweets").int() as usize)
            .eq(quarters.values().copied())
    );
    assert!(quarters.values().all(|&count| count > 50), "{quarters:?}");
}

#[test]
fn a_founder_that_disagrees_is_refused_and_can_be_put_right() {
    let mut deployment = Deployment::new(1, 3, 2, &[]);
    deployment.nodes[..2].iter_mut().for_each(Node::restart);
    let mut early = deployment.nodes[0].connect();
    early.ask("CONSISTENCY STALE");
    assert_eq!(early.ask("STREAM.USER a").code(), "TRYAGAIN");
    let odd = &mut deployment.nodes[2];
    let right = odd.flags.clone();
    odd.flags[3] = "3".into();
    assert!(odd.refusal().contains("the shard counts differ: 3 against 2"));
    odd.flags = [&right[..], &["--peer-secret".into(), "other".into()]].concat();
    assert!(odd.refusal().contains("secrets differ"));
    odd.flags = right;
    odd.restart();
    deployment.await_healthy();
}

#[test]
fn a_wiped_node_and_one_from_another_deployment_are_refused() {
    let mut deployment = Deployment::start(1, 3, 1, &[]);
    deployment.verify();
    deployment.nodes.iter_mut().for_each(Node::kill);
    let elsewhere = tempfile::tempdir().unwrap();
    let foreign = elsewhere.path().join("data");
    fs::rename(deployment.nodes[2].data(), &foreign).unwrap();
    for node in &mut deployment.nodes {
        _ = fs::remove_dir_all(node.data());
        node.restart();
    }
    deployment.verify();
    insist(&deployment.addrs(), &mut 0, "SET k v");
    let odd = &mut deployment.nodes[2];
    odd.kill();
    fs::remove_dir_all(odd.data()).unwrap();
    assert!(odd.refusal().contains("wiped"));
    fs::remove_dir_all(odd.data()).unwrap();
    fs::rename(&foreign, odd.data()).unwrap();
    assert!(odd.refusal().contains("another deployment"));
    assert_eq!(insist(&deployment.addrs()[..2], &mut 0, "GET k").text(), "v");
}

#[test]
fn peers_may_be_dns_names() {
    let first = free_ports(2);
    let peers = format!("localhost:{},localhost:{first}", first + 1);
    let mut nodes = [first, first + 1]
        .map(|port| Node::new(&format!("127.0.0.1:{port}"), &["--peers", &peers]));
    nodes.iter_mut().for_each(Node::restart);
    assert_eq!(insist(&[nodes[0].addr.clone()], &mut 0, "SET k v").text(), "OK");
}

#[test]
fn dev_runs_a_deployment_that_outlives_a_node_and_ends_with_it() {
    struct Dev(std::process::Child);
    impl Drop for Dev {
        fn drop(&mut self) {
            _ = (self.0.kill(), self.0.wait());
        }
    }
    let (dir, port) = (tempfile::tempdir().unwrap(), free_ports(6));
    let mut command = roostdb();
    command
        .args(["dev", "--clusters", "2", "--shards", "2", "--port", &port.to_string(), "--data"])
        .arg(dir.path());
    let mut dev = Dev(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut lines = BufReader::new(dev.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("Ready")));
    let addrs = Vec::from_iter((port..port + 6).map(|port| format!("127.0.0.1:{port}")));
    assert_eq!(Conn::open(&addrs[5]).ask("CLUSTER SLOTS").items().len(), 4);
    let id = insist(&addrs, &mut 0, "TWEET.POST a x KEY k").id();
    let signal =
        |pid: u64, signal| kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
    signal(Conn::open(&addrs[0]).info("process_id"), Signal::KILL);
    assert!(lines.any(|line| line.contains("To bring it back")));
    assert_eq!(insist(&addrs, &mut 3, "STREAM.USER a").ids(), [id]);
    signal(dev.0.id().into(), Signal::TERM);
    assert!(dev.0.wait().unwrap().success());
    assert!(addrs.iter().all(|addr| Conn::try_open(addr).is_err()));
}
