//! Capacity simulations for roostdb, and the workload generator that they share with the
//! benchmarks.

pub mod workload;
