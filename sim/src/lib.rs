//! Capacity simulations for roostdb, and the workload generator and the harness that they share
//! with the benchmarks.

mod solve;
pub mod workload;

#[cfg(feature = "simulator")]
pub mod cli;
#[cfg(all(feature = "harness", target_os = "linux"))]
pub mod harness;
#[cfg(feature = "simulator")]
mod inputs;
#[cfg(all(feature = "simulator", target_os = "linux"))]
mod lab;
#[cfg(feature = "simulator")]
mod model;
#[cfg(feature = "simulator")]
mod report;
#[cfg(feature = "simulator")]
mod run;
#[cfg(feature = "simulator")]
mod size;
#[cfg(feature = "simulator")]
mod units;
