//! `roostdb export` and `roostdb import all`.

use std::{fs, path::Path};

use rand::prelude::*;

use crate::{
    backup::text,
    common::{Conn, Deployment, Node, Reply, fails, succeeds},
};

const USERS: u32 = 14;
const IDS: u64 = 160;

/// Every kind of fact, with parents that come late, never, or are deleted.
fn fill(conn: &mut Conn, rng: &mut StdRng) {
    for step in 0..900 {
        let [user, other] = [(); 2].map(|()| format!("u{}", rng.random_range(0..USERS)));
        let [id, link] = [(); 2].map(|()| rng.random_range(1..=IDS));
        let put = format!("TWEET.PUT {id} {user}");
        let reply = conn.ask(&match rng.random_range(0..40) {
            0..3 => {
                format!(r#"{put} "é \"{step}\"\n#tag @{other}" META "\xff\x00{step}" TIME {step}"#)
            }
            3..5 => format!("{put} quote QUOTE {link} MENTION {other} META plain"),
            5..13 => format!("{put} reply REPLY {link}"),
            13..15 => format!(r#"{put} "" REPOSTOF {link}"#),
            15 => format!("TWEET.POST {user} posted REPLY {link}"),
            16 => format!("TWEET.REPOST {user} {link}"),
            17..19 => format!("TWEET.DEL {id}"),
            19..27 => format!("TWEET.LIKE {} {user}", id / 8),
            27..33 => format!("USER.FOLLOW {user} {other}"),
            33 => format!("USER.UNFOLLOW {user} {other}"),
            34 => format!("USER.MUTE {user} {other}"),
            35 => format!("USER.BLOCK {user} {other}"),
            36 => format!(r#"SET "s\xfe{user}" "\x80{step}""#),
            37 => format!("INCR count{user}"),
            _ => format!("LIST.ADD list{user} CAP 3 {id} {link}"),
        });
        assert!(!["UNKNOWN", "TRYAGAIN"].contains(&reply.code()), "{reply:?}");
    }
    for kind in ["twitter", "discord", "instagram", "mastodon"] {
        let id = conn.ask(&format!("ID.NEXT {kind}")).id();
        assert_eq!(conn.ask(&format!("TWEET.PUT {id} u0 {kind}")), Reply::Int(1));
        for user in (1..USERS).rev() {
            conn.ask(&format!("TWEET.REPOST u{user} {id}"));
        }
    }
}

/// What readers see.
fn observe(conn: &mut Conn) -> Vec<(String, Reply)> {
    let mut lines = vec!["STREAM.TAG tag COUNT 1000".to_owned()];
    for user in (0..USERS).map(|user| format!("u{user}")) {
        let pages = ["STREAM.USER", "STREAM.FRIENDS", "STREAM.MENTIONS"];
        let rolls =
            ["USER.FOLLOWING", "USER.FOLLOWERS", "USER.MUTED", "USER.BLOCKED", "USER.LIKES"];
        lines.extend(pages.iter().chain(&rolls).map(|name| format!("{name} {user} COUNT 1000")));
        lines.extend(
            ["USER.INFO ", "GET count", "LIST.GET list"].map(|start| format!("{start}{user}")),
        );
        lines.push(format!(r#"GET "s\xfe{user}""#));
    }
    for id in 1..=IDS {
        let names =
            ["TWEET.GET", "TWEET.LIKERS", "TWEET.REPOSTERS", "STREAM.REPLIES", "TWEET.THREAD"];
        lines.extend(names.map(|name| format!("{name} {id}")));
    }
    lines.into_iter().map(|line| (line.clone(), conn.ask(&line))).collect()
}

fn export(addr: &str, dir: &Path) -> Vec<String> {
    succeeds(&["export", text(dir), "--addr", addr]);
    let mut lines = Vec::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let (name, file) =
            (text(path.strip_prefix(dir).unwrap()), fs::read_to_string(&path).unwrap());
        assert!(!file.is_empty(), "{name} is empty");
        // The order of likes still names deleted tweets.
        if !["export.json", "like-order.jsonl"].contains(&name) {
            lines.extend(file.lines().map(|line| format!("{name} {line}")));
        }
    }
    lines.sort();
    lines
}

#[test]
fn an_export_loads_into_another_shape_with_equal_streams_even_after_an_interruption() {
    let (source, home) =
        (Node::start(&["--shards", "3", "--tiny-thresholds"]), tempfile::tempdir().unwrap());
    let [edges, first, second] = ["edges", "first", "second"].map(|name| home.path().join(name));
    fs::write(&edges, "u1 u3\nu1 u2\nu2 u1\n").unwrap();
    succeeds(&["import", "follows", text(&edges), "--addr", &source.addr]);
    fill(&mut source.connect(), &mut StdRng::seed_from_u64(1));
    let exported = export(&source.addr, &first);
    for kind in [r#""meta":{"base64":"/wA"#, r#""meta":"plain""#, r#""cap":3"#] {
        assert!(exported.iter().any(|line| line.contains(kind)), "no line has {kind}");
    }
    assert!(exported.iter().any(|line| line.starts_with("deleted") && line.contains("reply_to")));

    let target = Deployment::start(2, 1, 2, &[]);
    let import = ["import", "all", text(&first), "--addr", &target.nodes[0].addr];
    for name in ["deleted.jsonl", "likes.jsonl", "strings.jsonl"] {
        let (path, whole) = (first.join(name), fs::read_to_string(first.join(name)).unwrap());
        fs::write(&path, whole.split_once('\n').unwrap().1).unwrap();
        assert!(fails(&import).contains(&format!("{name} has")));
        fs::write(&path, whole).unwrap();
    }
    assert!(succeeds(&import).contains("tweets.jsonl: Imported 0 lines"));
    let (expected, seen) =
        (observe(&mut source.connect()), observe(&mut target.nodes[1].connect()));
    expected.iter().zip(&seen).for_each(|(expected, seen)| assert_eq!(expected, seen));
    assert_eq!(export(&target.nodes[1].addr, &second), exported);

    fs::remove_file(first.join("export.json")).unwrap();
    assert!(fails(&import).contains("never finished"));
}
