//! What the comparison needs of a search engine.

use std::time::Duration;

use anyhow::Result;
use nix::time::{ClockId, clock_gettime};

use super::questions::Question;
pub use crate::timeline::PAGE;

/// A parsed query. Calling it gives the IDs of the newest `PAGE` matches, highest first.
pub type Prepared<'a> = Box<dyn FnMut() -> Result<Vec<u64>> + 'a>;

pub trait Engine {
    fn name(&self) -> &'static str;
    fn cost(&self) -> Cost;
    fn prepare(&self, question: &Question) -> Result<Prepared<'_>>;
}

/// What it took to index the corpus.
#[derive(Clone, Copy)]
pub struct Cost {
    pub time: Duration,
    pub bytes: usize,
}

/// The result of `work`, and the CPU time that this thread spent on it.
pub fn cpu_time<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let now = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from);
    let start = now()?;
    let result = work()?;
    Ok((result, now()? - start))
}
