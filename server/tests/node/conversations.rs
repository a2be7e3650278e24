//! Replies, reposts, likes, mutes, blocks, erasure and polls against the model.

use std::{collections::BTreeSet, net::Shutdown};

use crate::{
    common::{
        Conn, Deployment, Node, eventually,
        model::{Bounds, Model, Page, Source, Tweet, Write},
    },
    run::{CALM, CRAMPED, Mix, Run},
};

fn follow(user: &str, targets: &[&str]) -> Write {
    Write::Tie("FOLLOW", user.to_owned(), targets.iter().map(|&name| name.to_owned()).collect())
}

#[test]
fn conversations_equal_the_model_on_one_node_and_after_a_kill() {
    let sharded = [&CRAMPED[..], &["--shards", "3"]].concat();
    for (seed, flags) in [(11, &["--shards", "1"][..]), (12, &sharded)] {
        let (mut node, mut run) = (Node::start(flags), Run::of(Mix::TALK, seed));
        for _ in 0..2 {
            run.steps(&mut [node.connect(), node.connect()], 200);
            node.restart();
            run.check_everyone(&mut node.connect());
        }
        assert!(run.polled > 0);
    }
}

#[test]
fn long_streams_of_reposts_equal_the_model() {
    let mut distances = BTreeSet::new();
    for (seed, cap, shards) in [(13, "1000", "1"), (14, "70", "3")] {
        let node = Node::start(&["--stream-cap", cap, "--shards", shards]);
        let (mut run, mut conns) = (Run::of(Mix::ECHOES, seed), [node.connect()]);
        for user in run.users() {
            run.model.write(&mut conns[0], &[follow(&user, &["u0", "u1", "u2", "u3"])]);
        }
        run.load_history(&mut conns[0]);
        run.steps(&mut conns, 300);
        run.check_everyone(&mut conns[0]);
        let repeats = run.users().into_iter().flat_map(|user| run.model.repeats(&user));
        distances.extend(repeats.filter_map(|(_, distance)| distance));
    }
    assert!(distances.contains(&40) && distances.contains(&41), "the runs reach the window's edge");
}

fn connect_to_all(deployment: &Deployment) -> Vec<Conn> {
    deployment.nodes.iter().map(Node::connect).collect()
}

#[test]
fn conversations_equal_the_model_on_three_nodes_that_are_killed_in_turn() {
    let mut deployment = Deployment::start(1, 3, 4, &[&CRAMPED[..], &CALM].concat());
    let mut run = Run::of(Mix::TALK, 15);
    for victim in 0..2 {
        run.steps(&mut connect_to_all(&deployment), 100);
        deployment.nodes[victim].restart();
        deployment.verify();
    }
    run.steps(&mut connect_to_all(&deployment), 50);
    run.check_everyone(&mut deployment.nodes[1].connect());
    assert!(run.polled > 0);
}

#[test]
fn conversations_equal_the_model_on_two_clusters() {
    let mut deployment = Deployment::start(2, 3, 2, &CALM);
    let (mut run, mut conns) = (Run::of(Mix::TALK, 16), connect_to_all(&deployment));
    run.steps(&mut conns, 200);
    run.check_everyone(&mut conns[5]);
    deployment.verify();
}

/// Each change moves the original across the edge of the repost's window, under a warm list.
#[test]
fn the_window_follows_every_change_below_a_repost() {
    let node = Node::start(&["--shards", "2"]);
    let (mut conn, mut model) = (node.connect(), Model::default());
    let put = |id, tweet| Write::Put(id, tweet);
    let mut history = vec![follow("r", &["a", "b", "c"]), put(10, Tweet::new("a", "original"))];
    history.extend((100..138).map(|id| put(id, Tweet::new("a", "filler"))));
    history.extend([put(50, Tweet::new("c", "filler")), put(200, Tweet::repost("b", 10))]);
    history.push(put(60, Tweet { reply_to: Some(1), ..Tweet::new("a", "early reply") }));
    history.push(put(70, Tweet::repost("a", 2)));
    history.iter().for_each(|write| model.write(&mut conn, std::slice::from_ref(write)));
    let tie = |verb, user: &str, target: &str| Write::Tie(verb, user.into(), vec![target.into()]);
    for (change, is_shown) in [
        (Write::Like(10, "r".into()), false),
        (put(1, Tweet::new("b", "late parent")), true),
        (Write::Delete(100), false),
        (put(2, Tweet::new("stranger", "late original")), true),
        (tie("BLOCK", "stranger", "r"), false),
        (tie("UNBLOCK", "stranger", "r"), true),
        (Write::Delete(2), false),
        (put(80, Tweet::new("r", "own")), true),
        (tie("MUTE", "r", "c"), false),
        (tie("UNMUTE", "r", "c"), true),
        (Write::Erase("c".into()), false),
    ] {
        model.write(&mut conn, std::slice::from_ref(&change));
        assert_eq!(model.friend_stream("r")[0] == 200, is_shown, "{change:?}");
        for count in [1, 1, 20, 100] {
            let page =
                Page::new(Source::Friends("r".into()), Bounds { count, ..Bounds::default() });
            model.check_page(&page, &conn.ask(&page.line()));
        }
    }
}

/// Polls on from `cursor`, through `TRYAGAIN`.
fn poll(conn: &mut Conn, cursor: &mut String, options: &str) -> Vec<u64> {
    let reply = eventually("the poll is answered", || {
        Some(conn.ask(&format!("STREAM.POLL r CURSOR {cursor} {options}")))
            .filter(|reply| reply.code() != "TRYAGAIN")
    });
    *cursor = reply.items()[0].text().to_owned();
    reply.items()[1].ids()
}

fn cursor_for_now(conn: &mut Conn) -> String {
    conn.ask("STREAM.POLL r").items()[0].text().to_owned()
}

#[test]
fn a_blocked_poll_wakes_on_any_node_and_its_cursor_outlives_a_leader() {
    let mut deployment = Deployment::start(1, 3, 3, &CALM);
    let victim = deployment.leader_of("a", 0);
    let mut conns = connect_to_all(&deployment);
    conns.rotate_left(victim);
    conns[0].ask("USER.FOLLOW r a muted");
    conns[0].ask("USER.MUTE r muted");
    let mut cursor = cursor_for_now(&mut conns[0]);
    for (reader, writer) in [(0, 1), (1, 2), (2, 0)] {
        conns[reader].send(format!("STREAM.POLL r CURSOR {cursor} BLOCK 300000\n"));
        for unseen in ["TWEET.POST stranger x", "TWEET.POST muted x"] {
            conns[writer].ask(unseen).id();
        }
        let id = conns[writer].ask("TWEET.POST a wake").id();
        let reply = conns[reader].read();
        assert_eq!(reply.items()[1].ids(), [id]);
        cursor = reply.items()[0].text().to_owned();
    }
    let before = conns[0].ask("TWEET.POST a before").id();
    deployment.nodes[victim].kill();
    assert_eq!(poll(&mut conns[1], &mut cursor, ""), [before]);
    conns[2].send(format!("STREAM.POLL r CURSOR {cursor} BLOCK 300000\n"));
    let after = eventually("a new leader takes the post", || {
        Some(conns[1].ask("TWEET.POST a after KEY k")).filter(|reply| reply.code().is_empty())
    });
    assert_eq!(conns[2].read().items()[1].ids(), [after.id()]);
}

/// A friend page is put together from copies that earlier readers left, and `TWEET.MGET` is not.
#[test]
fn a_friend_page_shows_each_change_to_tweets_that_others_have_been_sent() {
    let node = Node::start(&["--shards", "2"]);
    let (mut conn, mut readers) = (node.connect(), [node.connect(), node.connect()]);
    readers[1].ask("HELLO 3");
    let likes = |id, count| (0..count).map(move |fan| format!("TWEET.LIKE {id} fan{fan}"));
    let line = |line: &str| vec![line.to_owned()];
    let start = [
        "USER.FOLLOW r a".to_owned(),
        "USER.FOLLOW s a".to_owned(),
        "TWEET.PUT 1 stranger original META m".to_owned(),
        "TWEET.PUT 2 a plain".to_owned(),
        format!("TWEET.PUT 3 a {}", "long".repeat(1000)),
        "TWEET.PUT 4 a plain".to_owned(),
    ];
    for (changes, ids) in [
        (start.to_vec(), "4 3 2"),
        (line("TWEET.LIKE 2 r"), "4 3 2"),
        (line(r#"TWEET.PUT 5 a "" REPOSTOF 1"#), "5 4 3 2"),
        (line("TWEET.LIKE 5 s"), "5 4 3 2"),
        (line("TWEET.PUT 6 a reply REPLY 4 QUOTE 8"), "6 5 4 3 2"),
        (line(r#"TWEET.PUT 8 stranger "" REPOSTOF 2"#), "6 5 4 3 2"),
        (line("TWEET.UNLIKE 2 r"), "6 5 4 3 2"),
        (likes(1, 300).collect(), "6 5 4 3 2"),
        // More than a shard remembers of its changes come after the one to tweet 2.
        (likes(2, 1).chain(likes(3, 9000)).collect(), "6 5 4 3 2"),
        (line("TWEET.DEL 6"), "5 4 3 2"),
        (line("TWEET.DEL 1"), "4 3 2"),
    ] {
        conn.send(changes.join("\n") + "\n");
        changes.iter().for_each(|change| assert_eq!(conn.read().code(), "", "{change}"));
        for user in ["r", "s", "r", "s"] {
            for reader in &mut readers {
                let expected = reader.ask(&format!("TWEET.MGET {ids} AS {user}"));
                assert_eq!(reader.ask(&format!("STREAM.FRIENDS {user}")), expected, "{changes:?}");
            }
        }
    }
}

#[test]
fn a_poll_takes_a_viewer() {
    let node = Node::start(&[]);
    let mut conn = node.connect();
    conn.ask("USER.FOLLOW r a muted");
    conn.ask("USER.MUTE viewer muted");
    let start = cursor_for_now(&mut conn);
    let [hidden, shown] = ["muted", "a"].map(|by| conn.ask(&format!("TWEET.POST {by} x")).id());
    conn.ask(&format!("TWEET.LIKE {shown} viewer"));
    assert_eq!(poll(&mut conn, &mut start.clone(), ""), [shown, hidden]);
    let seen = conn.ask(&format!("STREAM.POLL r CURSOR {start} COUNT 1 AS viewer"));
    assert_eq!(seen.items()[1].ids(), [shown]);
    assert_eq!(seen.items()[1].items()[0].items()[4].field("liked").int(), 1);
}

#[test]
fn a_blocked_poll_ends_when_its_client_hangs_up() {
    let node = Node::start(&[]);
    let [mut conn, mut gone, mut done] = [(); 3].map(|()| node.connect());
    let cursor = cursor_for_now(&mut conn);
    for reader in [&mut gone, &mut done] {
        reader.send(format!("PING\nSTREAM.POLL r CURSOR {cursor} BLOCK 300000\n"));
        assert_eq!(reader.read(), "PONG".into());
        reader.send("ECHO behind\n");
    }
    drop(gone);
    done.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(done.read().items()[1].ids(), [0u64; 0]);
    assert_eq!(done.read(), "behind".into());
    drop(done);
    eventually("both places are free", || (conn.info("connected_clients") == 1).then_some(()));
}

#[test]
fn pipelined_unreposts_answer_as_if_sent_one_by_one() {
    use std::io::{Read, Write};
    let node = Node::start(&[]);
    let mut conn = node.connect();
    let original = conn.ask("TWEET.POST ann hello").id();
    let [bobs, ..] =
        ["bob", "cat", "dan"].map(|user| conn.ask(&format!("TWEET.REPOST {user} {original}")).id());
    // By cat's turn bob's repost is gone, and leads nowhere.
    let lines = [("bob", original), ("dan", original), ("cat", bobs), ("cat", original)]
        .map(|(user, id)| format!("TWEET.UNREPOST {user} {id}\r\n"));
    conn.0.get_mut().write_all(lines.concat().as_bytes()).unwrap();
    let mut replies = [0; 16];
    conn.0.read_exact(&mut replies).unwrap();
    assert_eq!(&replies, b":1\r\n:1\r\n:0\r\n:1\r\n");
}
