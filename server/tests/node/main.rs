//! The real program, through real sockets.

#[path = "../common/mod.rs"]
mod common;

mod cluster;
mod durability;
mod ids;
mod manual;
mod real_data;
mod search;
mod streams;
mod transcripts;
mod wire;
