//! How many machines a workload needs.

mod reference;
mod roostdb;

use anyhow::Result;
use serde::Serialize;

pub use reference::Pools;
pub use roostdb::plan;

use crate::inputs::{Design, Inputs};
use crate::model::Profile;

/// What a server can run short of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Memory,
    Cpu,
    Network,
    Disk,
}

impl Resource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Cpu => "CPU",
            Self::Network => "network",
            Self::Disk => "disk",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Sizing {
    pub design: Design,
    /// Memory, over all replicas.
    pub bytes: u64,
    #[serde(flatten)]
    pub machines: Machines,
    /// The resource that runs out first.
    pub binds: Resource,
    pub parts: Vec<Part>,
    /// Figures on the way, or beside it.
    pub figures: Vec<Figure>,
    /// The use of the fullest server.
    pub limits: Vec<Limit>,
    pub notes: Vec<String>,
    pub inputs: Inputs,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Machines {
    pub servers: u64,
    pub racks: u64,
    pub clusters: u64,
}

impl Machines {
    fn new(servers: f64, inputs: &Inputs) -> Self {
        let groups = |size: f64| (servers / size).ceil() as u64;
        Self {
            servers: groups(1.0),
            racks: groups(inputs.rack_size),
            clusters: groups(inputs.cluster_size),
        }
    }
}

/// One kind of data.
#[derive(Debug, Serialize)]
pub struct Part {
    pub name: &'static str,
    pub working: String,
    pub bytes: u64,
    /// The servers that its bytes fill, before rounding up for any other reason.
    pub servers_exact: u64,
    #[serde(flatten)]
    pub machines: Machines,
}

#[derive(Debug, Serialize)]
pub struct Figure {
    pub name: &'static str,
    pub working: String,
    /// In bytes, seconds, cores or events a second.
    pub value: f64,
    pub shown: String,
}

impl Figure {
    fn new(name: &'static str, working: String, value: f64, show: fn(f64) -> String) -> Self {
        Self { name, working, value, shown: show(value) }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Limit {
    pub name: &'static str,
    pub resource: Resource,
    pub used: f64,
    /// What the server has, less the headroom.
    pub allowed: f64,
    #[serde(skip)]
    pub show: fn(f64) -> String,
}

impl Limit {
    pub fn share(&self) -> f64 {
        self.used / self.allowed
    }
}

pub fn size(design: Design, inputs: &Inputs, profile: &Profile) -> Result<Sizing> {
    match design {
        Design::Reference => Ok(reference::size(inputs)),
        Design::Roostdb => roostdb::size(inputs, profile),
    }
}
