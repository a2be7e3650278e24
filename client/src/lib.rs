//! The async Rust client for roostdb.
