//! The program, as a user runs it.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

fn sim(directory: &TempDir, line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_roostdb-sim"));
    command.current_dir(directory).args(line.split(' ')).output().unwrap()
}

fn with_file(content: &str) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("my.toml"), content).unwrap();
    directory
}

#[test]
fn flags_and_a_file_from_windows_give_the_same_exact_sizes() {
    let directory = with_file("\u{feff}users = 7_000_000\r\nserver_memory = \"128 GB\"\r\n");
    let size = |inputs: &str| -> Value {
        let output = sim(&directory, &format!("size --design both --json {inputs}"));
        serde_json::from_slice(&output.stdout).unwrap()
    };
    let both = size("--users 7M --server-memory 128GB");
    assert_eq!(both, size("--inputs my.toml"));
    assert_eq!(both[0]["design"], "roostdb");
    assert_eq!(both[1]["parts"][0]["bytes"], 4_200_000_000_000_u64);
    assert_eq!(both[1]["parts"][0]["servers"], 33);
}

#[test]
fn the_manuals_scenario_runs() {
    let manual = include_str!("../../docs/capacity.md");
    let scenario = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let output = sim(&with_file(scenario), "run my.toml --design reference --json");
    let outcome: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(outcome["scripted_posts"][0]["followers"].as_f64(), Some(800e3));
}

#[test]
fn bad_input_fails_and_is_named() {
    let directory = with_file("users = '1M'\nfolowing = 3\n");
    for (line, named) in [
        ("size --inputs my.toml", ["line 2", "folowing"]),
        ("size --inputs /dev/null", ["is empty", "/dev/null"]),
        ("size --inputs absent.toml", ["cannot read", "absent.toml"]),
        ("size --server-memory 3parsecs", ["--server-memory", "parsecs"]),
        ("size --servers 2", ["replicas (3)", "(2)"]),
        ("run doomsday", ["doomsday", "rack-loss"]),
    ] {
        let output = sim(&directory, line);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && output.stdout.is_empty(), "{line}");
        assert!(named.iter().all(|word| error.contains(word)), "{error}");
    }
}

#[test]
fn a_scenarios_words_stay_words_in_the_terminal_and_on_the_page() {
    let directory =
        with_file("name = \"<script>x</script>\"\nabout = \"\\u001b[2J\"\nduration = 10");
    let output = sim(&directory, "run my.toml --preset small --design reference --html page.html");
    assert!(output.status.success() && !output.stdout.contains(&0x1b));
    let page = fs::read_to_string(directory.path().join("page.html")).unwrap();
    assert!(page.contains("&lt;script&gt;x") && !page.contains("<script"));
    assert_eq!(page.matches("<svg").count(), 6);
}
