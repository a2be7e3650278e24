//! The typed commands, one file for each group of the command table. Each takes its name, its
//! access and its placement from its row there.

mod history;
pub mod ids;
mod lists;
pub mod poll;
mod reactions;
pub mod rolls;
mod session;
pub mod streams;
mod strings;
pub mod tweets;
pub mod users;
