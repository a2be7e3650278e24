//! Framing, dialects, pipelines and clients that misbehave.

use std::{io::Write, net::Shutdown, time::Duration};

use crate::common::{Node, Reply};

/// Sends `input`, closes that direction, and gives all that comes back.
fn exchange(node: &Node, input: &[u8]) -> String {
    let mut conn = node.connect();
    conn.send(input);
    conn.0.get_ref().shutdown(Shutdown::Write).unwrap();
    conn.rest()
}

#[test]
fn each_dialect_has_its_own_bytes() {
    let node = Node::start(&[]);
    node.connect().ask("TWEET.PUT 7 al \"hi\\x1b[2J\" TIME 1000 META m");
    let tweet = "*5\r\n$1\r\n7\r\n$2\r\nal\r\n:1000\r\n$6\r\nhi\x1b[2J\r\n";
    let extras = "\r\n$4\r\nmeta\r\n$1\r\nm\r\n";
    assert_eq!(exchange(&node, b"TWEET.GET 7\nGET k\r\n"), format!("{tweet}*2{extras}$-1\r\n"));
    assert!(
        exchange(&node, b"HELLO 3\nTWEET.GET 7\nGET k\n")
            .ends_with(&format!("{tweet}%1{extras}_\r\n"))
    );
    let text = exchange(&node, b"hello text\nSTREAM.USER al\nnope\nHELP get\n");
    assert!(
        text.contains("@al  1970-01-01")
            && text.contains("(error) ERR unknown")
            && text.contains("GET key\r\n"),
        "{text}"
    );
    assert!(!text.contains(['\x1b', '$']), "{text}");
}

#[test]
fn http_closes_the_connection_before_its_body_runs() {
    let node = Node::start(&[]);
    for start in ["POST / HTTP/1.1\r\nHost: x\r\n", "GET /k HTTP/1.1\r\n", "Host: x\r\n"] {
        let replies = exchange(&node, format!("{start}\r\nSET k v\r\n").as_bytes());
        assert_eq!(replies.lines().count(), 1, "{replies}");
    }
    assert_eq!(node.connect().ask("GET k"), Reply::Null);
}

#[test]
fn lost_framing_gets_its_error_after_the_earlier_replies() {
    let node = Node::start(&[]);
    for (input, code) in [
        (&b"*1\r\n$999999999999\r\n"[..], "LIMIT"),
        (b"*-5\r\n", "ERR"),
        (&[b'x'; 2 << 20], "LIMIT"),
    ] {
        let mut conn = node.connect();
        conn.send([b"PING\r\n", input].concat());
        assert_eq!((conn.read().text(), conn.read().code(), &conn.rest()[..]), ("PONG", code, ""));
    }
}

#[test]
fn the_largest_tweet_fits_and_one_byte_more_is_refused() {
    let node = Node::start(&["--shards", "2"]);
    let (mut conn, author, full) = (node.connect(), "a".repeat(255), "é".repeat(32 * 1024));
    let id = conn.call(&["TWEET.POST", &author, &full, "META", &full]).id();
    let tweet = conn.ask(&format!("TWEET.GET {id}"));
    assert_eq!(
        (tweet.items()[3].text(), tweet.items()[4].field("meta").text()),
        (&full[..], &full[..])
    );
    assert_eq!(conn.call(&["TWEET.POST", &author, &format!("{full}x")]).code(), "LIMIT");
    assert_eq!(conn.call(&["TWEET.POST", &format!("{author}a"), ""]).code(), "LIMIT");
    assert_eq!(conn.ask(&format!("TWEET.MGET {}", format!("{id} ").repeat(2000))).code(), "LIMIT");
    assert_eq!(conn.call(&["STREAM.USER", &author]).ids(), [id]);
}

#[test]
fn a_pipeline_reads_its_own_writes_in_order() {
    let node = Node::start(&["--shards", "3"]);
    let round = |nth: usize| {
        [vec!["INCR".into(), format!("k{}", nth % 5)], vec!["GET".into(), format!("k{}", nth % 5)]]
    };
    let replies = node.connect().pipeline(&Vec::from_iter((0..200).flat_map(round)));
    for (nth, pair) in replies.chunks(2).enumerate() {
        assert_eq!(
            (pair[0].int(), pair[1].text()),
            (nth as i64 / 5 + 1, &(nth / 5 + 1).to_string()[..])
        );
    }
}

#[test]
fn a_pipeline_larger_than_the_socket_buffers_may_be_sent_before_any_reply_is_read() {
    let node = Node::start(&[]);
    let word = "x".repeat(1000);
    let replies = node.connect().pipeline(&vec![["ECHO", &word]; 40_000]);
    assert!(replies.iter().all(|reply| reply.text() == word));
}

#[cfg(target_os = "linux")]
#[test]
fn a_client_that_never_reads_costs_bounded_memory() {
    let node = Node::start(&[]);
    let mut conn = node.connect();
    conn.call(&["SET", "k", &"x".repeat(60_000)]);
    conn.0.get_ref().set_write_timeout(Some(Duration::from_secs(2))).unwrap();
    let requests = "GET k\r\n".repeat(100_000);
    // Were they all answered, the replies would come to 6 GB for each round.
    assert!((0..1000).any(|_| conn.0.get_mut().write_all(requests.as_bytes()).is_err()));
    assert_eq!(node.connect().ask("PING").text(), "PONG");
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() < 200_000, "{peak}");
}

#[test]
fn a_password_guards_every_command() {
    let node = Node::start(&["--password", "sesame"]);
    let mut conn = node.connect();
    for line in ["PING", "SET k v", "INFO", "HELLO 3", "CLUSTER SLOTS"] {
        assert_eq!(conn.ask(line).code(), "NOAUTH", "{line}");
    }
    assert_eq!(conn.ask("AUTH wrong").code(), "WRONGPASS");
    let mut impostor = node.connect();
    impostor.ask("PEER");
    impostor.0.get_mut().write_all("SET sneaked 1\r\n".repeat(3).as_bytes()).unwrap();
    _ = std::io::copy(&mut impostor.0, &mut std::io::sink());
    let replies = conn.pipeline(&[vec!["AUTH", "sesame"], vec!["SET", "k", &"x".repeat(100_000)]]);
    assert_eq!(replies, ["OK".into(), "OK".into()]);
    assert_eq!(conn.ask("EXISTS sneaked").int(), 0);
    assert_eq!(node.connect().ask("HELLO 3 AUTH default sesame").field("proto").int(), 3);
    assert!(!conn.ask("INFO").text().contains("sesame") && !node.log().contains("sesame"));
}

#[test]
fn a_node_will_not_face_the_network_without_a_password() {
    assert!(Node::new("0.0.0.0:0", &[]).refusal().contains("needs a password"));
}
