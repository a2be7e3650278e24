//! Real nodes on loopback, a plain connection to them, and a model to compare them with.

// Each test program uses its own part of this.
#![allow(dead_code, unused_imports)]

mod conn;
pub mod model;
mod process;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

pub use conn::{Conn, Reply};
pub use process::{Deployment, Node, fails, free_ports, roostdb, succeeds};

/// Waits for something that must come about. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A file of the public data sets, which only ignored tests use.
pub fn data_file(name: &str) -> PathBuf {
    let dir = std::env::var_os("ROOSTDB_TEST_DATA").expect("ROOSTDB_TEST_DATA names the data sets");
    PathBuf::from(dir).join(name)
}
