//! Capacity simulations and a workload generator for roostdb.
