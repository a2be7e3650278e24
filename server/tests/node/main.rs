//! The real program, through real sockets.

#[path = "../common/mod.rs"]
mod common;

mod backup;
mod cluster;
mod conversations;
mod durability;
mod export;
mod history;
mod ids;
mod joining;
mod manual;
mod memory;
mod monitoring;
mod real_data;
mod released;
mod run;
mod search;
mod security;
mod settings;
mod streams;
mod timers;
mod tls;
mod transcripts;
mod wire;
