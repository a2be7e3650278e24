//! Flags, variables and the settings file.

use std::{
    net::TcpStream,
    process::{Command, Stdio},
};

use crate::{
    common::{Node, eventually, free_ports, roostdb},
    manual::in_repository,
};

fn with_file(text: &str) -> Node {
    let mut node = Node::new(&format!("127.0.0.1:{}", free_ports(1)), &[]);
    node.variables.push(("ROOSTDB_CONFIG", node.file("roostdb.toml", text)));
    node
}

#[test]
fn flags_override_variables_and_those_the_file() {
    let mut node = with_file("\u{feff}stream-cap = 11\r\nmax_memory = \"7MB\"\r\ndemo = false\r\n");
    let in_force = |node: &mut Node| {
        node.restart();
        let mut conn = node.connect();
        (conn.ask("STREAM.INFO a").field("cap").int(), conn.info("maxmemory"))
    };
    assert_eq!(in_force(&mut node), (11, 7_000_000));
    node.variables.push(("ROOSTDB_STREAM_CAP", "12".into()));
    assert_eq!(in_force(&mut node), (12, 7_000_000));
    node.flags.push("--stream-cap=13".into());
    assert_eq!(in_force(&mut node), (13, 7_000_000));
}

#[test]
fn a_secret_and_its_file_are_one_setting() {
    let mut node = with_file("password = \"from the settings\"");
    let logs_in = |node: &mut Node, password| {
        node.restart();
        assert_eq!(node.connect().call(&["AUTH", password]), "OK".into());
    };
    logs_in(&mut node, "from the settings");
    node.variables.push(("ROOSTDB_PASSWORD_FILE", node.file("password", "from a file\r\n")));
    logs_in(&mut node, "from a file");
    node.flags.push("--password=from a flag".into());
    logs_in(&mut node, "from a flag");
}

#[test]
fn a_bad_setting_is_fatal_and_named_without_any_secret() {
    let cases = [
        ("pasword = \"hunter2\"", "no setting \"pasword\""),
        ("[server]\npassword = \"hunter2\"", "no setting \"server\""),
        ("tiny-thresholds = true", "no setting \"tiny-thresholds\""),
        ("shards = 2\npassword = \"hunter2", "roostdb.toml: line 2"),
        ("password = [\"hunter2\"]", "password cannot be of type array"),
        ("password = \"hunter2\"\npassword-file = \"x\"", "cannot be used with"),
        ("shards = 0", "shards: invalid value '0'"),
        ("demo = \"yes\"", "demo must be true or false"),
        ("peers = [\"a:1\", \"b:1\"]\nadvertise = \"c:1\"", "c:1 is not among the peers"),
        ("tls-cert = \"x\"", "TLS needs all of"),
    ];
    for (text, cause) in cases {
        let mut node = with_file(text);
        assert!(node.refusal().contains(cause), "{text}");
        assert!(!node.log().contains("hunter2"));
    }
    let mut node = with_file("");
    node.variables.push(("ROOSTDB_MAX_MEMORY", "plenty".into()));
    assert!(node.refusal().contains("ROOSTDB_MAX_MEMORY: invalid value 'plenty'"));
}

#[test]
fn memory_is_limited_by_default_to_less_than_the_machine_has() {
    let mut machine = sysinfo::System::new();
    machine.refresh_memory();
    let limit = Node::start(&[]).connect().info("maxmemory");
    assert!((1..machine.total_memory() / 3 * 2).contains(&limit), "{limit}");
}

#[test]
#[ignore = "needs root, for a mount namespace"]
fn memory_is_limited_by_default_to_a_share_of_the_cgroup() {
    // The node sees these files in place of the machine's, which stay as they are.
    let serve = r#"mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory &&
        eval "$1" && exec "$0" serve --exit-with-stdin --listen "$2" --data "$3""#;
    let version_2 = "echo 500000000 >memory.max; echo 1 >memory.current; echo anon 1 >memory.stat";
    let version_1 = "cd memory; echo 500000000 >memory.limit_in_bytes; \
        echo 1 >memory.usage_in_bytes; echo total_rss 1 >memory.stat";
    for files in [version_2, version_1] {
        let node = Node::new(&format!("127.0.0.1:{}", free_ports(1)), &[]);
        let mut unshare = Command::new("unshare");
        unshare.args([
            "--mount",
            "sh",
            "-c",
            serve,
            env!("CARGO_BIN_EXE_roostdb"),
            files,
            &node.addr,
        ]);
        let mut child = unshare.arg(node.data()).stdin(Stdio::piped()).spawn().unwrap();
        eventually("it listens", || TcpStream::connect(&node.addr).ok());
        assert_eq!(node.connect().info("maxmemory"), 300_000_000);
        child.wait().unwrap();
    }
}

#[test]
fn the_manual_and_the_completions_have_every_setting() {
    let printed = |words: [&str; 2]| {
        String::from_utf8(roostdb().args(words).output().unwrap().stdout).unwrap()
    };
    let manual = std::fs::read_to_string(in_repository("docs/operating.md")).unwrap();
    let (help, script) = (printed(["serve", "--help"]), printed(["completions", "bash"]));
    let flags = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    let flags = Vec::from_iter(flags);
    assert!(flags.contains(&"listen"), "{help}");
    for flag in flags {
        assert!(manual.contains(&format!("`--{flag}")), "docs/operating.md lacks --{flag}");
        assert!(script.contains(&format!(" --{flag} ")), "the completions lack --{flag}");
    }
}
