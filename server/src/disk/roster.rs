//! The `node` file: who this node is, the deployment it belongs to, and whom it has met.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize};

use super::sealed;
use crate::{
    codec,
    env::Disk,
    layout::{Identity, Layout, NodeId},
};

pub const FILE: &str = "node";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    pub identity: Identity,
    pub me: NodeId,
    /// The deployment's first layout, which a founder's flags must give.
    pub founding: Layout,
    /// The latest that this node has heard of.
    pub layout: Layout,
    /// Where a node that is no founder asked to join.
    pub sponsor: Option<String>,
    /// The identity that each peer had when this node first met it.
    pub met: BTreeMap<NodeId, Identity>,
    /// Every founder of the cluster has accepted this one, or it has been let in. Only then does it
    /// have a log, or a vote.
    pub founded: bool,
}

impl Roster {
    pub fn unfounded(identity: Identity, me: NodeId, layout: Layout) -> Self {
        let (founding, met) = (layout.clone(), BTreeMap::new());
        Self { identity, me, founding, layout, sponsor: None, met, founded: false }
    }

    pub fn load(disk: &dyn Disk) -> io::Result<Option<Self>> {
        let names = disk.list()?;
        if names.iter().any(|name| name == FILE) {
            return sealed::read(disk, FILE, codec::read).map(Some);
        }
        if names.iter().any(|name| super::log::is_log(name) || super::snapshot::is_shards(name)) {
            return Err(super::damaged(disk, FILE, "it is missing, and the data beside it is not"));
        }
        Ok(None)
    }

    pub fn save(&self, disk: &dyn Disk) -> io::Result<()> {
        sealed::write(disk, FILE, |out| codec::write(self, out))?;
        disk.sync()
    }
}
