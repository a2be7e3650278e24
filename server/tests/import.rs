//! `roostdb import` and `roostdb cli` against real nodes.

mod common;

use std::{
    fs,
    io::{Seek, Write},
};

use common::{Node, data_file, free_ports, model::roll, roostdb};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

/// Runs the program on `input`. Gives what it printed, or on failure all that it said.
fn run(addr: &str, args: &str, input: impl AsRef<[u8]>) -> Result<String, String> {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_ref()).and_then(|()| stdin.rewind()).unwrap();
    let output =
        roostdb().args(args.split(' ')).args(["--addr", addr]).stdin(stdin).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    if output.status.success() { Ok(out.trim_end().to_owned()) } else { Err(out + &err) }
}

fn ask(node: &Node, command: &str) -> Value {
    serde_json::from_str(&run(&node.addr, &format!("cli --json {command}"), "").unwrap()).unwrap()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

const TWEETS: &str = "\
id,user_id,body,created_at
1360650000000000007,zoë,\"a, \"\"b\"\"\n<c> & \\ d\",2021-02-13 23:30:00+05:30
2,zoë,,2021-02-13 18:00:01+00
";

#[test]
fn every_form_of_the_same_tweets_gives_the_same_stream() {
    let text = "a, \"b\"\n<c> & \\ d";
    let escaped = json!("a, \"b\"\n&lt;c&gt; &amp; \\ d");
    let expected = json!([
        { "id": "1360650000000000007", "author": "zoë", "time": 1_613_239_200_000u64, "text": text, "extras": {} },
        { "id": "2", "author": "zoë", "time": 1_613_239_201_000u64, "text": "", "extras": {} },
    ]);
    let v1 = |user: &str| {
        [
            format!(
                r#"{{"id":1360650000000000000,"id_str":"1360650000000000007",{user}"text":"a…","extended_tweet":{{"full_text":{escaped}}},"created_at":"Sat Feb 13 18:00:00 +0000 2021"}}"#
            ),
            format!(
                r#"{{"id_str":"2",{user}"full_text":"","created_at":"Sat Feb 13 18:00:01 +0000 2021"}}"#
            ),
        ]
    };
    let sheet = "\u{feff}Our tweets;;;\r\n\r\nCreated At;Text;AUTHOR;Tweet ID\r\n\
        13.02.2021 18:00;\"a, \"\"b\"\"\n<c> & \\ d\";zoë;'1360650000000000007\r\n;;;\r\n\
        2/13/2021 6:00:01 PM;;zoë;2\r\n";
    let copy =
        "1360650000000000007\tzoë\ta, \"b\"\\n<c> & \\\\ d\t1613239200\n2\tzoë\t\\N\t1613239201\n";
    let v2 = format!(
        r#"{{"data":[{{"id":"1360650000000000007","author_id":"zoë","text":{escaped},"created_at":"2021-02-13T18:00:00.000Z"}},
        {{"id":"2","author_id":"zoë","text":"","created_at":"2021-02-13T18:00:01.000Z"}}],"meta":{{}}}}
        {{"meta":{{"result_count":0}}}}"#
    );
    let archive = v1("").map(|tweet| format!("{{\n\"tweet\" : {tweet}\n}}")).join(",");
    let forms: [(&str, Vec<u8>); 12] = [
        ("", TWEETS.into()),
        ("", gzip(TWEETS)),
        ("", TWEETS.replace(",zoë,", ", zoë, ").replacen(',', ", ", 3).into()),
        ("", sheet.into()),
        ("", sheet.replace("\r\n", "\r").into()),
        ("", sheet.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        (" --column text=said", TWEETS.replace("body", "said").into()),
        (" --column id=1 --column author=2 --column text=3 --column time=4", copy.into()),
        ("", format!("{}\n\n{}\n", expected[0], expected[1]).into()),
        ("", v1(r#""user":{"id_str":"zoë"},"#).join("\n").into()),
        ("", v2.into()),
        (" --author zoë", format!("window.YTD.tweets.part0 = [{archive}]").into()),
    ];
    // Other content under the same ID would be a conflict.
    let node = Node::start(&["--shards", "2"]);
    let mut summary = "Imported 2 tweets.";
    for (flags, input) in forms {
        let printed = run(&node.addr, &format!("import tweets -{flags}"), &input);
        assert_eq!(printed.as_deref(), Ok(summary), "{}", String::from_utf8_lossy(&input));
        summary = "Imported 0 tweets; 2 already there or since deleted.";
    }
    assert_eq!(ask(&node, "STREAM.USER zoë"), expected);
}

#[test]
fn links_are_stored_whatever_the_order_of_the_rows() {
    let rows = "id,author,text,time,reply_to,quote_of,retweet_of\n\
        3,cy,RT @al: why?,1613239200,,9,1\n2,bo,because,1613239200,1,9,\n1,al,why?,1613239200,,,\n";
    let tweet = |id: &str, author: &str, text: &str, extras: Value| json!({ "id": id, "author": author, "time": 1_613_239_200_000u64, "text": text, "extras": extras });
    let root = tweet("1", "al", "why?", json!({ "reposts": 1, "replies": 1 }));
    let links = json!({ "reply_to": "1", "reply_to_user": "al", "quote_of": "9" });
    let repost = tweet("3", "cy", "", json!({ "repost_of": root }));
    let expected = json!([repost, tweet("2", "bo", "because", links), root]);
    for input in [rows.to_owned(), expected.to_string()] {
        let node = Node::start(&["--shards", "3"]);
        assert_eq!(run(&node.addr, "import tweets -", input).unwrap(), "Imported 3 tweets.");
        assert_eq!(ask(&node, "TWEET.MGET 3 2 1"), expected);

        let start = ask(&node, "STREAM.POLL al");
        let id = ask(&node, "TWEET.POST al more");
        let poll = format!("STREAM.POLL al BLOCK 60000 CURSOR {}", start[0].as_str().unwrap());
        assert_eq!(ask(&node, &poll)[1][0]["id"], id);
    }
}

#[test]
fn every_form_of_the_same_follows_keeps_their_order() {
    let forms = [
        "A C\nB C\nA D\nA A\nD C\nA C\n",
        "# Directed graph\r\n# FromNodeId\tToNodeId\r\nA\tC\r\nB\tC\r\n\r\n# more\r\nA\tD\r\nD\tC",
        "% konect\n  D   C  1613239204\nA \t D 1613239203\nB C 1613239202\nA C 1613239201\n",
        "user_id,follower_id,created_at\nD,A,2021-02-13\nC,D,2021-02-14\nC,B,2021-02-13\nC,A,\n",
        "Follows\nSource|Target\nA|C\nB|C\nSource|Target\nA|D\nD|C\n",
        r#"[{"follower":"A","followee":"C"},{"to":"C","from":"B"},{"from":"A","to":"D"},{"from":"D","to":"C"}]"#,
    ];
    let node = Node::start(&["--shards", "4"]);
    for (nth, form) in forms.iter().enumerate() {
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|user| format!("{user}{nth}"));
        let named = |word: &str| {
            let user = word.starts_with(['A', 'B', 'C', 'D']) && word.len() <= 2;
            if user {
                format!("{}{nth}{}", word[..1].to_lowercase(), &word[1..])
            } else {
                word.to_owned()
            }
        };
        let input: String =
            form.split_inclusive(|c: char| !c.is_alphanumeric()).map(named).collect();
        let printed = run(&node.addr, "import follows -", &input).unwrap();
        assert!(printed.starts_with("Imported 4 follows"), "{input}: {printed}");
        let mut conn = node.connect();
        assert_eq!(roll(&mut conn, &format!("USER.FOLLOWING {a}")), [&*d, &*c], "{input}");
        assert_eq!(roll(&mut conn, &format!("USER.FOLLOWERS {c}")), [d, b, a], "{input}");
    }
}

#[test]
fn both_sides_of_follows_stay_in_order_over_many_commands_and_a_second_run() {
    let node = Node::start(&["--shards", "3"]);
    let others = Vec::from_iter((0..17_000).map(|n| (2 + n * 7 % 17_000).to_string()));
    let edges: String = others.iter().map(|other| format!("1 {other}\n{other} 1\n")).collect();
    let (input, mut conn) = (edges.clone() + &edges[..edges.find("\n1 ").unwrap()], node.connect());
    let printed = run(&node.addr, "import follows -", &input).unwrap();
    assert_eq!(printed, "Imported 34,000 follows; 2 repeated or already there.");
    conn.ask("USER.FOLLOW live 1");
    assert!(run(&node.addr, "import follows -", &input).unwrap().starts_with("Imported 0 "));
    assert!(roll(&mut conn, "USER.FOLLOWING 1").iter().eq(others.iter().rev()));
    let followers = roll(&mut conn, "USER.FOLLOWERS 1");
    assert!(followers[0] == "live" && followers[1..].iter().eq(others.iter().rev()));
}

#[test]
fn ids_of_another_kind_are_dated_by_their_own_layout() {
    let (node, rows) = (Node::start(&[]), "id,author,text\n7000000000000000001,al,hi\n");
    let said = run(&node.addr, "import tweets - --id-kind instagram", rows).unwrap_err();
    assert!(said.contains("in the future"), "{said}");
    let rows = rows.replace("70", "37");
    assert!(run(&node.addr, "import tweets -", &rows).unwrap_err().contains("KIND"));
    run(&node.addr, "import tweets - --id-kind instagram", &rows).unwrap();
    let time = ask(&node, "ID.DECODE 3700000000000000001 instagram")["time"].clone();
    assert_eq!(ask(&node, "TWEET.GET 3700000000000000001")["time"], time);
}

#[test]
fn rows_without_ids_sort_by_time_and_are_stored_once() {
    // Before the snowflake epoch a millisecond has 16 IDs, so some of these must collide.
    let early: String = (0..40).map(|n| format!("al,early {n},2009-01-01,\n")).collect();
    let input = format!(
        "author,text,date,gone\nal,late,2021-01-02,f\n{early}al,middle,2021-01-01,\nal,no,2021-01-03,t\n"
    );
    let node = Node::start(&[]);
    let import = || run(&node.addr, "import tweets - --column deleted=gone", &input).unwrap();
    assert_eq!(import(), "Imported 42 tweets; 1 deleted left out.");
    assert!(import().starts_with("Imported 0 tweets; 42 already there"));
    let page = ask(&node, "STREAM.USER al COUNT 2");
    assert_eq!([&page[0]["text"], &page[1]["text"]], ["late", "middle"]);
}

#[test]
fn no_row_is_taken_for_a_comment_an_end_mark_or_a_wrapper() {
    let node = Node::start(&[]);
    let import = |kind: &str, input: &str| run(&node.addr, &format!("import {kind} -"), input);
    let said = import("tweets", "text,author,id\n#rust, at last,al,1\n").unwrap_err();
    assert!(said.contains("line 2") && said.contains("expected 3 cells"), "{said}");
    assert!(import("tweets", "author,text,id\n#al,at, last,1\n").unwrap_err().contains("line 2"));
    let inputs = [
        ("tweets", "author,text,id\n# from here, by hand\nal,hi,1\n"),
        ("tweets", r#"{"id":4,"author":"bo","body":"","repost_of":1,"data":{}}"#),
        ("tweets --author al", r#"{"id":5,"content":"hi","data":[]}"#),
        ("follows", r#"{"from":"al","to":"di","data":{"from":"x","to":"y"}}"#),
        ("tweets", "text,author,id\n\\.,al,2\n\\.\n"),
        ("tweets", r#"{"id":3,"author":"al","body":"hi","data":{}}"#),
        ("follows", r#"{"from":"al","to":"bo","data":[]}"#),
        ("follows", r#"{"from":1,"to":1,"data":[{"from":"al","to":"cy"}]}"#),
    ];
    for (kind, input) in inputs {
        assert!(import(kind, input).unwrap().starts_with("Imported 1 "), "{input}");
    }
    assert_eq!(roll(&mut node.connect(), "USER.FOLLOWING al"), ["cy", "bo", "di"]);
}

#[test]
fn the_parts_of_an_archive_may_meet_at_the_end_of_a_buffer() {
    let node = Node::start(&[]);
    let import = |input: &str| run(&node.addr, "import tweets - --author al", input);
    let part = |id| format!(r#"window.YTD.tweets.part{id} = [{{"id_str":"{id}","text":"hi"}}]"#);
    let padding = " ".repeat(64 * 1024 - part(1).len() - "win".len());
    assert_eq!(import(&(part(1) + &padding + &part(2))).unwrap(), "Imported 2 tweets.");
    assert!(import(&(part(1) + "window.YTD")).unwrap_err().contains("cut short"));
}

#[test]
fn what_is_ambiguous_or_broken_names_its_line_and_cure() {
    let tweets = |rows: &str| format!("id,author,text,time\r\n\r\n{rows}").into_bytes();
    let cut_gzip = gzip(TWEETS)[..60].to_vec();
    let cases: [(&str, Vec<u8>, [&str; 2]); 15] = [
        ("tweets", tweets("1,al,\"a\nb\",\n2,al,hi,02/03/2021"), ["line 5", "--date-order"]),
        ("tweets", tweets("1.36065E+18,al,hi,"), ["line 3", "rounded"]),
        ("tweets", tweets("1360650000000010000,al,hi,"), ["line 3", "--exact-ids"]),
        ("tweets", tweets("1,al,\"hi,\n2,al,ho,"), ["line 3", "never closed"]),
        ("tweets", tweets("1,al,\"hi\" she said,"), ["line 3", "--dialect"]),
        ("tweets", tweets("1,al,hi, there,2021-01-01"), ["line 3", "expected 4 cells"]),
        ("tweets", tweets(",al,hi,"), ["line 3", "an ID or a time"]),
        ("tweets", [tweets("1,al,caf"), b"\xe9,".into()].concat(), ["line 3", "UTF-8"]),
        ("tweets", "id\tauthor\ttext\n1\tal\ta\\nb".into(), ["line 2", "--dialect postgres"]),
        ("tweets", "[{\"id\":1,\n\"text\":\"hi\"}]".into(), ["line 1", "--author"]),
        (
            "tweets",
            "[{\"id\":1,\"author\":\"al\",\"text\":\"\"},\n".into(),
            ["line 2", "cut short"],
        ),
        ("tweets", cut_gzip, ["standard input", "deflate"]),
        ("follows", "fan,idol\n1,2\n".into(), ["line 1", "--column follower="]),
        ("follows", "7,1,2\n".into(), ["line 1", "--column follower="]),
        ("follows", "1 2\n3\n".into(), ["line 2", "expected 2 cells"]),
    ];
    let node = Node::start(&[]);
    for (kind, input, clues) in cases {
        let said = run(&node.addr, &format!("import {kind} -"), input).unwrap_err();
        assert!(clues.iter().all(|clue| said.contains(clue)), "{clues:?}: {said}");
    }
    assert_eq!(ask(&node, "STREAM.USER al"), json!([]));

    run(&node.addr, "import tweets -", tweets("1,al,hi,")).unwrap();
    let said = run(&node.addr, "import tweets -", tweets("1,al,other,")).unwrap_err();
    assert!(said.contains("line 3") && said.contains("CONFLICT"), "{said}");
}

#[test]
fn the_cli_remembers_its_session_and_fails_after_an_error() {
    let node = Node::start(&["--password", "s3cret"]);
    let script = "GET a\nAUTH s3cret\nAUTH wrong\nCONSISTENCY STALE\nCONSISTENCY\n\n\
                  MULTI\nSET a 1\nEXEC\nGET a\nECHO \"a\\x7fb\"\nECHO 'open\nQUIT\nSET a 2\n";
    let said = run(&node.addr, "cli --json", script).unwrap_err();
    let replies = said.lines().map_while(|line| serde_json::from_str::<Value>(line).ok());
    let replies: Value = replies.map(|reply| reply.get("code").unwrap_or(&reply).clone()).collect();
    let expected = json!([
        "NOAUTH",
        "OK",
        "WRONGPASS",
        "OK",
        "STALE",
        "ERR",
        "ERR",
        "ERR",
        null,
        "a\x7fb",
        "ERR"
    ]);
    assert_eq!(replies, expected);
    assert!(!said.contains('\x7f'));

    let file = node.data().with_file_name("password");
    fs::write(&file, "s3cret\n").unwrap();
    let command = format!("cli --password-file {} INCRBY a -5", file.display());
    assert_eq!(run(&node.addr, &command, "").unwrap(), "-5");
    assert!(run(&node.addr, "cli GET a", "").unwrap_err().contains("ROOSTDB_PASSWORD"));
}

#[test]
fn a_missing_node_is_explained() {
    let addr = format!("127.0.0.1:{}", free_ports(1));
    for command in ["cli", "cli PING", "import follows -"] {
        let said = run(&addr, command, "").unwrap_err();
        assert!(said.contains(&addr) && said.contains("roostdb serve"), "{said}");
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn public_samples_are_imported() {
    let node = Node::start(&["--shards", "2"]);
    let samples = [
        ("follows", "import/snap-slashdot-head.txt", "199 follows"),
        ("follows", "import/postgres-follows.csv", "2 follows"),
        ("tweets", "import/postgres-tweets-kolkata.csv", "5 tweets"),
        ("tweets", "import/api-v1.1.jsonl", "25 tweets"),
        ("tweets --author me", "import/tweets.js", "30 tweets"),
    ];
    for (kind, name, count) in samples {
        let input = fs::read(data_file(name)).unwrap();
        for count in [count, "0 "] {
            let printed = run(&node.addr, &format!("import {kind} -"), &input).unwrap();
            assert!(printed.starts_with(&format!("Imported {count}")), "{name}: {printed}");
        }
    }
    assert_eq!(ask(&node, "TWEET.GET 1359562777325563904")["time"], 1_612_980_002_123u64);

    let graph = fs::read(data_file("ego-twitter.txt.gz")).unwrap();
    let printed = run(&node.addr, "import follows -", graph).unwrap();
    assert!(printed.starts_with("Imported 1,768,135 follows"), "{printed}");
}
