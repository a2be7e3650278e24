//! Secrets, and what a node demands before it faces a network. No node here gets to face one.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::common::{Deployment, Node};

const EXPOSED: &str = "0.0.0.0:0";

#[test]
fn peers_beyond_loopback_need_a_secret_that_is_not_the_password() {
    let founder = ["--peers", "127.0.0.1:1,127.0.0.1:2", "--password", "sesame"];
    for secret in [&[][..], &["--peer-secret", "sesame"]] {
        let refusal = Node::new(EXPOSED, &[&founder, secret].concat()).refusal();
        assert!(refusal.contains("differs from the password"), "{refusal}");
    }
}

#[test]
fn a_member_needs_that_secret_even_when_it_restarts_without_its_peers() {
    let mut deployment = Deployment::start(1, 2, 1, &[]);
    let node = &mut deployment.nodes[0];
    node.kill();
    (node.addr, node.flags) = (EXPOSED.into(), vec!["--password=sesame".into()]);
    assert!(node.refusal().contains("differs from the password"));
}

#[test]
fn metrics_beyond_loopback_need_a_token_that_is_no_other_secret() {
    let refusal = |flags: &[&str]| Node::new("127.0.0.1:0", flags).refusal();
    assert!(refusal(&["--http", EXPOSED, "--password=a"]).contains("need a token"));
    assert!(
        refusal(&["--http", EXPOSED, "--password=a", "--http-token=a"]).contains("must differ")
    );
}

#[test]
fn a_secret_file_holds_one_line() {
    for text in ["", "\n", "one\ntwo\n"] {
        let mut node = Node::new("127.0.0.1:0", &[]);
        node.flags = vec!["--password-file".into(), node.file("password", text)];
        assert!(node.refusal().contains("must hold one line"));
    }
}

#[test]
fn secrets_reach_no_log_reply_or_data_file_and_the_files_are_private() {
    let mut deployment = Deployment::new(1, 2, 1, &["--log=trace"]);
    for node in &mut deployment.nodes {
        let (password, secret) = (node.file("a", "hush-client\n"), node.file("b", "hush-peer\n"));
        node.flags.extend([
            format!("--password-file={password}"),
            format!("--peer-secret-file={secret}"),
        ]);
        node.restart();
    }
    let node = &deployment.nodes[0];
    let mut conn = node.connect();
    assert_eq!(conn.ask("AUTH hush-peer").code(), "WRONGPASS");
    assert_eq!(conn.ask("AUTH hush-client"), "OK".into());
    crate::common::eventually("a write", || (conn.ask("SET a 1") == "OK".into()).then_some(()));
    assert!(!conn.ask("INFO").text().contains("hush") && !node.log().contains("hush"));

    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&node.data()), 0o700);
    deployment.nodes[0].kill();
    let files = Vec::from_iter(
        fs::read_dir(deployment.nodes[0].data()).unwrap().map(|file| file.unwrap().path()),
    );
    assert!(files.len() >= 2, "{files:?}");
    for path in files {
        assert_eq!(mode(&path), 0o600);
        assert!(memchr::memmem::find(&fs::read(&path).unwrap(), b"hush").is_none());
    }
}
