//! Faults that a simulation cannot make: real signals and packets, bad bytes, and overload.

#[path = "../common/mod.rs"]
mod common;
// The simulation's clock goes unused here.
#[allow(dead_code)]
#[path = "../workload/mod.rs"]
mod workload;

mod damage;
mod formats;
mod fuzz;
mod growth;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod overload;
mod processes;
mod samples;
