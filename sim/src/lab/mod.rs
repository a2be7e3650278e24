//! Measurements of real servers on this machine, to fit a profile and to test it.
//!
//! All the nodes of a deployment share one core and the load runs on another, so that saturation
//! means the same on any machine. Costs are CPU time, which other programs disturb least.

mod calibrate;
mod cpu;
mod fit;
mod machine;
mod readings;
mod rig;
mod validate;

pub use calibrate::calibrate;
pub use validate::validate;
