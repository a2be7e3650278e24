//! Starting each store in its best form, and talking to it.

mod etcd;
mod redis;

pub use etcd::Etcd;
pub use redis::{Peer, Redis, RedisSession};
pub use roostdb_sim::harness::{CLUSTER_NODES, Roost, Router};
