//! Pins the bytes of the log, the snapshots and the peer calls. After a change that is meant,
//! `ROOSTDB_BLESS=1` rewrites formats.txt.

use std::{fmt::Write, fs};

use crate::samples;

const PINNED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/formats.txt");

#[tokio::test]
async fn the_formats_are_as_pinned() {
    let dir = tempfile::tempdir().unwrap();
    let (_, files) = samples::directory(dir.path()).await.unwrap();
    let mut text = String::new();
    let mut add = |kind: &str, name: &str, bytes: &[u8]| {
        writeln!(text, "{kind} {name}: {} bytes", bytes.len()).unwrap();
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        for line in bytes[..used].chunks(48) {
            text.extend(line.iter().map(|byte| format!("{byte:02x}")).chain(["\n".into()]));
        }
    };
    files.iter().for_each(|(name, bytes)| add("file", name, bytes));
    samples::calls().iter().for_each(|(name, bytes)| add("call", name, bytes));
    samples::answers().iter().for_each(|(name, bytes)| add("answer", name, bytes));
    if std::env::var_os("ROOSTDB_BLESS").is_some() {
        fs::write(PINNED, &text).unwrap();
    }
    let (pinned, mut item) = (fs::read_to_string(PINNED).unwrap(), "");
    for (was, is) in pinned.lines().chain([""]).zip(text.lines().chain([""])) {
        item = if was.contains(':') { was } else { item };
        assert_eq!(
            was, is,
            "{item}: the format has changed. If that is meant, set ROOSTDB_BLESS=1"
        );
    }
}
