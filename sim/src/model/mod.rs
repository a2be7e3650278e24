//! What roostdb does and holds for a workload.
//!
//! The model only counts: tasks a second, and items in memory. A profile prices them. Sizing, the
//! simulation and the calibration that fits the prices all use these same counts.

mod layout;
mod memory;
mod profile;
mod tally;
mod work;

use roostdb_protocol::limits::DEFAULT_PAGE;

pub use layout::{Layout, MAX_NODES, Role, Share, replica_nodes};
pub use memory::Item;
pub use profile::{Gathering, Profile};
pub use tally::{Kind, Tally};
pub use work::{Task, Traffic, Work};

use crate::inputs::Inputs;
use crate::workload::Workload;

/// Tweets on a page.
pub const PAGE: f64 = DEFAULT_PAGE as f64;

/// A workload on a layout.
#[derive(Clone, Debug)]
pub struct Model {
    pub inputs: Inputs,
    pub layout: Layout,
    pub workload: Workload,
}

impl Model {
    pub fn new(inputs: &Inputs, layout: Layout) -> Self {
        Self { inputs: inputs.clone(), layout, workload: inputs.workload() }
    }
}

/// How many of `bins` get at least one of `balls`.
fn occupied(bins: f64, balls: f64) -> f64 {
    if bins <= 1.0 { bins.min(balls) } else { bins * (1.0 - (1.0 - 1.0 / bins).powf(balls)) }
}
