//! However the benchmark ends, its servers end too. A script stands in for roostdb.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

/// A fork while another test has its script open for writing would make that script unrunnable.
static STARTING: Mutex<()> = Mutex::new(());

fn start(script: &str) -> (Child, TempDir) {
    let _alone = STARTING.lock().unwrap();
    let directory = tempfile::tempdir().unwrap();
    let server = directory.path().join("server");
    fs::write(&server, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&server, fs::Permissions::from_mode(0o700)).unwrap();
    let benchmark = Command::new(env!("CARGO_BIN_EXE_roostdb-bench"))
        .args(["node", "--no-peer", "--users=2", "--texts=server", "--roostdb=./server"])
        .current_dir(&directory)
        .env("TMPDIR", directory.path())
        .stderr(Stdio::piped())
        .spawn();
    (benchmark.unwrap(), directory)
}

/// Signals the benchmark once its server is running, and waits for both to end.
fn end_with(signal: Signal) -> TempDir {
    let (mut benchmark, directory) = start("exec sleep 120");
    let mut line = String::new();
    BufReader::new(benchmark.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    let pid: u32 = line.split(' ').nth(2).and_then(|pid| pid.parse().ok()).expect(&line);
    let sleeps = || fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|c| c.starts_with(b"sleep"));
    wait_until(sleeps);
    kill(Pid::from_raw(benchmark.id().try_into().unwrap()), signal).unwrap();
    assert!(!benchmark.wait().unwrap().success());
    wait_until(|| !sleeps());
    directory
}

fn wait_until(condition: impl Fn() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("the server did not start or end");
}

#[test]
fn an_interrupt_ends_the_server_and_removes_its_data() {
    let directory = end_with(Signal::SIGINT);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1, "only the script should be left");
}

#[test]
fn a_killed_benchmark_takes_the_server_with_it() {
    end_with(Signal::SIGKILL);
}

#[test]
fn a_server_that_exits_fails_the_run_with_its_last_words() {
    let (benchmark, _directory) = start("echo the disk is full; exit 1");
    let output = benchmark.wait_with_output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("the disk is full"));
}
