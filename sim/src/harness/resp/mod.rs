//! A RESP2 client that allocates nothing for a request or a reply, so that the load generator
//! outruns the servers it measures.

mod connection;
mod reply;
mod requests;

pub use connection::{Connection, Info};
pub use reply::Reply;
pub use requests::Requests;
