//! The roostdb server. Each module imports only those below it in this list.
//!
//! | Module | Its job |
//! |---|---|
//! | [`cli`] | The subcommands |
//! | [`monitor`] | Probes and metrics over HTTP |
//! | [`node`] | Wiring, start-up and shutdown |
//! | [`net`] | Client connections and pipeline order |
//! | [`service`] | What each command does |
//! | [`timeline`] | Pages, friend lists and their updater |
//! | [`cluster`] | Routing, the read barrier, the mover, and changes of shape |
//! | [`raft`] | A shard's replica |
//! | [`peer`] | Calls between nodes |
//! | [`disk`] | The log and the snapshots |
//! | [`settings`] | What an operator may set |
//! | [`store`] | The state machine of one shard |
//! | [`layout`] | Clusters, nodes, shards and slots, and how they change |
//! | [`meters`] | Counts and timings |
//! | [`lock`] | The lock that reads take |
//! | [`codec`] | How values become bytes |
//! | [`env`](mod@env) | Clock, network and disk |

pub mod cli;
pub mod cluster;
pub mod codec;
pub mod disk;
pub mod env;
pub mod layout;
pub mod lock;
pub mod meters;
pub mod monitor;
pub mod net;
pub mod node;
pub mod peer;
pub mod raft;
pub mod service;
pub mod settings;
pub mod store;
pub mod timeline;
