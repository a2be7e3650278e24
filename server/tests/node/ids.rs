//! `ID.NEXT`, and IDs that callers choose.

use std::collections::BTreeSet;

use roostdb_protocol::{Id, IdKind};

use crate::common::{Node, Reply};

#[test]
fn every_kind_is_distinct_rises_and_decodes_to_now() {
    let node = Node::start(&["--shards", "2"]);
    let mut conn = node.connect();
    for kind in IdKind::ALL {
        let name = kind.name();
        let batches = [0; 2].map(|_| conn.ask(&format!("ID.NEXT {name} COUNT 10000")));
        let ids: Vec<&str> = batches.iter().flat_map(Reply::items).map(Reply::text).collect();
        assert_eq!(BTreeSet::from_iter(&ids).len(), 20_000, "{name}");
        if kind != IdKind::Uuid4 {
            assert!(ids.is_sorted(), "{name}");
            let time_ms = conn.ask(&format!("ID.DECODE {} {name}", ids[0])).field("time").int();
            let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
            assert!((now_ms - time_ms).abs() < 60_000, "{name}");
        }
    }
}

#[test]
fn ids_never_meet_a_posts_and_rise_through_a_kill() {
    let mut node = Node::start(&[]);
    let (mut all, mut highest) = (BTreeSet::new(), [0, 0]);
    for _ in 0..3 {
        let mut commands = vec![vec!["TWEET.POST", "a", "x"]; 3000];
        (0..3000).step_by(100).for_each(|at| commands[at] = vec!["ID.NEXT"]);
        for (command, reply) in commands.iter().zip(node.connect().pipeline(&commands)) {
            let last = &mut highest[usize::from(command.len() == 1)];
            assert!(all.insert(reply.id()) && reply.id() > std::mem::replace(last, reply.id()));
        }
        node.restart();
    }
}

#[test]
fn an_id_in_the_future_is_refused_unless_it_was_given_out() {
    let node = Node::start(&["--shards", "3"]);
    let mut conn = node.connect();
    let (now, instagram) = (conn.ask("ID.NEXT").id(), conn.ask("ID.NEXT instagram").id());
    assert!(Id(instagram).parts().time_ms > Id(now).parts().time_ms + 60_000);
    for future in [now + (60_000 << 22), instagram + (60_000 << 23), u64::MAX] {
        assert_eq!(conn.ask(&format!("TWEET.PUT {future} a x")).code(), "ERR");
    }
    assert_eq!(conn.ask(&format!("TWEET.PUT {instagram} a x")), Reply::Int(1));
}

#[test]
fn a_post_never_takes_an_id_that_was_put_or_deleted_ahead_of_it() {
    let node = Node::start(&["--shards", "3"]);
    let mut conn = node.connect();
    let posted = conn.ask("TWEET.POST a x").id();
    let ahead: Vec<u64> = (1..900).map(|ms| posted + (ms << 22)).collect();
    let take = |id: &u64| match id % 3 {
        0 => vec!["TWEET.DEL".into(), id.to_string()],
        _ => vec!["TWEET.PUT".into(), id.to_string(), "b".into(), "put".into()],
    };
    assert!(
        conn.pipeline(&Vec::from_iter(ahead.iter().rev().map(take)))
            .iter()
            .all(|reply| reply.code() == "")
    );
    loop {
        let id = conn.ask("TWEET.POST a x").id();
        assert!(!ahead.contains(&id));
        if id > ahead[ahead.len() - 1] {
            break;
        }
    }
}
