//! Every random choice of a run comes from its seed.

use std::cell::RefCell;

use rand::{
    distr::uniform::{SampleRange, SampleUniform},
    prelude::*,
};

thread_local! {
    static CHANCE: RefCell<StdRng> = RefCell::new(StdRng::seed_from_u64(0));
}

pub fn seed(seed: u64) {
    CHANCE.set(StdRng::seed_from_u64(seed));
}

pub fn any() -> u64 {
    within(0..=u64::MAX)
}

pub fn within<T: SampleUniform>(range: impl SampleRange<T>) -> T {
    CHANCE.with_borrow_mut(|chance| chance.random_range(range))
}

pub fn one_in(times: u32) -> bool {
    within(0..times) == 0
}

pub fn pick<T: Clone>(choices: &[T]) -> T {
    choices[within(0..choices.len())].clone()
}
