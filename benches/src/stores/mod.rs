//! Starting each store in its best form, and talking to it.

mod etcd;
mod redis;
mod roost;
mod router;

pub use etcd::Etcd;
pub use redis::{Redis, RedisSession};
pub use roost::Roost;
pub use router::{Router, SlotRange};

/// The size of a replicated store.
pub const CLUSTER_NODES: usize = 3;
