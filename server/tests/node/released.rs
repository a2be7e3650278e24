//! Each directory in `released/` has a data directory and a backup that a release wrote, and what
//! that release answered from them. They never change, and every later version must answer the same.
//! `ROOSTDB_RECORD=NAME` adds one for a new format.

use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use crate::common::{Node, eventually, free_ports, succeeds};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/node/released")
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// Each read, and under it the answer.
fn answers<'r>(node: &Node, reads: impl Iterator<Item = &'r str>) -> String {
    let (mut conn, mut text) = (node.connect(), String::new());
    reads.for_each(|read| writeln!(text, "{read}\n{:?}", conn.ask(read)).unwrap());
    text
}

/// It is killed with snapshots, sealed segments, a slot move and a tail of log behind it.
fn record(dir: &Path) {
    let mut node = Node::start(&["--tiny-thresholds"]);
    let mut conn = node.connect();
    let mut write = |line: &str| assert_eq!(conn.ask(line).code(), "", "{line}");
    for (id, user) in (1..=60).zip(["ann", "bob", "cat", "雪"].iter().cycle()) {
        write(&format!(
            "TWEET.PUT {id} {user} \"{id}: {} #owl @dan\" TIME {id}",
            "hoot ".repeat(12)
        ));
    }
    write("USER.FOLLOW dan ann bob cat 雪");
    write("TWEET.PUT 70 bob yes REPLY 1 QUOTE 2 MENTION eve META here TIME 70");
    write("TWEET.PUT 71 cat \"\" REPOSTOF 1 TIME 71");
    write("TWEET.POST ann posted KEY once");
    for task in ["add-shard", "rebalance"] {
        succeeds(&["cluster", task, "--addr", &node.addr]);
    }
    let lines = "TWEET.LIKE 1 dan; TWEET.DEL 5; USER.MUTE dan 雪; USER.BLOCK eve cat; SET key value; \
                 INCR count; LIST.ADD list CAP 2 1 2 3";
    lines.split("; ").for_each(&mut write);
    let has = |part: &str| {
        let mut files = fs::read_dir(node.data()).unwrap();
        files.any(|file| file.unwrap().file_name().to_string_lossy().contains(part)).then_some(())
    };
    eventually("there are snapshots", || has("1.snapshot").and(has("segment")));
    write("SET last word");
    let reads = "STREAM.FRIENDS dan COUNT 5; STREAM.USER 雪 COUNT 2 BEFORE 20; STREAM.MENTIONS eve; \
                 STREAM.TAG owl IDS COUNT 99; SEARCH posted; TWEET.MGET 1 5 AS dan; TWEET.THREAD 70; \
                 USER.FOLLOWERS ann; USER.MUTED dan; USER.BLOCKED eve; USER.LIKES dan; USER.INFO bob; \
                 MGET key count last; LIST.GET list; TWEET.PUT 5 ann back";
    fs::create_dir_all(root()).and_then(|()| fs::create_dir(dir)).expect("it is a new name");
    fs::write(dir.join("answers.txt"), answers(&node, reads.split("; "))).unwrap();
    succeeds(&["backup", dir.join("backup").to_str().unwrap(), "--addr", &node.addr]);
    node.kill();
    copy(&node.data(), &dir.join("data"));
}

#[test]
fn what_every_release_stored_still_opens_whole() {
    if let Ok(name) = std::env::var("ROOSTDB_RECORD") {
        record(&root().join(name));
    }
    let releases: Vec<_> = fs::read_dir(root()).unwrap().map(|dir| dir.unwrap().path()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let expected = fs::read_to_string(release.join("answers.txt")).unwrap();
        let new = || Node::new(&format!("127.0.0.1:{}", free_ports(1)), &[]);
        let (reopened, restored) = (new(), new());
        copy(&release.join("data"), &reopened.data());
        let (backup, data) = (release.join("backup"), restored.data());
        succeeds(&["restore", backup.to_str().unwrap(), "--data", data.to_str().unwrap()]);
        for mut node in [reopened, restored] {
            node.restart();
            assert_eq!(answers(&node, expected.lines().step_by(2)), expected, "{release:?}");
        }
    }
}
