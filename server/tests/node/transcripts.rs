//! Each file in `transcripts/` is a telnet session: `#` starts a comment, `>` a typed line, and the
//! rest is what came back. `ROOSTDB_BLESS=1` records them anew.
//!
//! Allocated IDs show as `$1`, `$2` and so on, and may be typed so. Their times show as `NOW`.

use std::{fmt::Write, fs, path::Path};

use crate::common::{Conn, Node, Reply};

#[derive(Default)]
struct Names(Vec<String>);

impl Names {
    fn show(&mut self, reply: &Reply) -> String {
        let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        let is_now = |ms: u64| ms.abs_diff(now_ms) < 600_000;
        match reply {
            Reply::Null => "null".into(),
            Reply::Int(ms) if is_now(*ms as u64) => "NOW".into(),
            Reply::Int(number) => format!(":{number}"),
            Reply::Error(line) => {
                self.0.iter().zip(1..).fold(format!("-{line}"), |line, (id, nth)| {
                    line.replace(id, &format!("${nth}"))
                })
            }
            Reply::Text(id)
                if id.parse().is_ok_and(|id: roostdb_protocol::Id| is_now(id.parts().time_ms)) =>
            {
                if !self.0.contains(id) {
                    self.0.push(id.clone());
                }
                format!("${}", self.0.iter().position(|known| known == id).unwrap() + 1)
            }
            Reply::Text(text) if !text.is_empty() && text.chars().all(char::is_alphanumeric) => {
                text.clone()
            }
            Reply::Text(text) => format!("{text:?}"),
            Reply::Array(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(|item| self.show(item))).join(" "))
            }
        }
    }

    fn fill_in(&self, line: &str) -> String {
        let known =
            |word: &str| self.0.get(word.strip_prefix('$')?.parse::<usize>().ok()? - 1).cloned();
        Vec::from_iter(line.split(' ').map(|word| known(word).unwrap_or(word.into()))).join(" ")
    }
}

fn replay(script: &str, conn: &mut Conn) -> String {
    let (mut names, mut played) = (Names::default(), String::new());
    for line in script.lines().filter(|line| line.is_empty() || line.starts_with(['#', '>'])) {
        writeln!(played, "{line}").unwrap();
        if let Some(typed) = line.strip_prefix("> ") {
            let (reply, posts) = (conn.ask(&names.fill_in(typed)), names.0.len());
            writeln!(played, "{}", names.show(&reply)).unwrap();
            // Posts in one millisecond sort by their shards, and a transcript must not depend on that.
            if names.0.len() > posts {
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        }
    }
    played
}

#[test]
fn every_transcript_plays_the_same_on_one_shard_and_on_five() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/node/transcripts");
    let paths: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for (path, shards) in paths.iter().flat_map(|path| [(path, "1"), (path, "5")]) {
        let node = Node::start(&["--shards", shards, "--stream-cap", "4", "--max-following", "5"]);
        let script = fs::read_to_string(path).unwrap();
        let played = replay(&script, &mut node.connect());
        if shards == "1" && std::env::var_os("ROOSTDB_BLESS").is_some() {
            fs::write(path, played).unwrap();
            continue;
        }
        for (number, (recorded, now)) in (1..).zip(script.lines().zip(played.lines())) {
            assert_eq!(now, recorded, "{}:{number}, on {shards} shards", path.display());
        }
        assert_eq!(played.len(), script.len(), "{}", path.display());
    }
}
