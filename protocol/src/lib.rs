//! The roostdb wire protocol, with no I/O: framing, commands, IDs, slots, limits and errors.
//!
//! The server, the client and the CLI all read a command's name, arguments and placement from
//! [`command::TABLE`], so they cannot disagree about it.

pub mod command;
mod error;
pub mod id;
pub mod limits;
mod page;
pub mod resp;
pub mod slot;
pub mod text;

pub use error::{Code, Error, Shown};
pub use id::{Id, IdKind};
pub use page::{PageOptions, Window};
pub use slot::Slot;
