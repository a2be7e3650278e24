//! Benchmarks of roostdb beside its peers.
