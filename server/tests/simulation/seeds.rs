//! Runs each seed in a process of its own. tokio mixes a process-wide counter into its seeds, and a
//! panic on any task, or a loop that never yields, must end only that run.

use std::{ops::Range, process::Command};

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::workload::trace::{self, Stamp, Summary};

const SUMMARY: &str = "summary: ";
/// Some hundred times what a run takes in a debug build.
const CPU_SECONDS: u64 = 120;

/// `ROOSTDB_SEEDS`, which is `FIRST..END`.
pub fn chosen() -> Option<Range<u64>> {
    let seeds = std::env::var("ROOSTDB_SEEDS").ok()?;
    let (first, end) = seeds.split_once("..").expect("ROOSTDB_SEEDS is FIRST..END");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

/// A failure comes with the command that replays it.
pub fn run_apart(seed: u64) -> Result<Summary, String> {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["replay", "--exact", "--ignored", "--nocapture"])
        .envs([("ROOSTDB_SEED", seed.to_string()), ("ROOSTDB_QUIET", "1".into())])
        .output()
        .unwrap();
    match String::from_utf8_lossy(&output.stdout).split_once(SUMMARY) {
        Some((_, rest)) => Ok(serde_json::from_str(rest.lines().next().unwrap()).unwrap()),
        None => Err(format!(
            "seed {seed} failed ({}): {}\nreplay it with: ROOSTDB_SEED={seed} cargo test --test \
             simulation replay -- --ignored --nocapture\n",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        )),
    }
}

/// Takes over this process.
pub fn run_here(seed: u64) {
    setrlimit(Resource::Cpu, Rlimit { current: Some(CPU_SECONDS), maximum: Some(CPU_SECONDS) })
        .unwrap();
    // Zeroing a huge page for each tiny segment would take longer than the rest of the run.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        eprint!("at {Stamp}:");
        report(panic);
        std::process::exit(1);
    }));
    let run = move || {
        if std::env::var_os("ROOSTDB_QUIET").is_none() {
            trace::show();
        }
        crate::run::run(seed)
    };
    let summary = std::thread::Builder::new().stack_size(16 << 20).spawn(run).unwrap().join();
    println!("{SUMMARY}{}", serde_json::to_string(&summary.unwrap()).unwrap());
}
