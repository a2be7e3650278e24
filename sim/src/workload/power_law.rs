//! Ranks drawn by a Zipf–Mandelbrot law, in constant time and space.

use rand::Rng;

use crate::solve::threshold;

/// Gives rank `r` of `0..ranks` a weight near `(r + offset)^-exponent`.
#[derive(Clone, Copy, Debug)]
pub(super) struct PowerLaw {
    ranks: u32,
    offset: f64,
    /// The exponent of the weight's integral.
    power: f64,
    start: f64,
    span: f64,
}

impl PowerLaw {
    /// The exponent must not be 1, where the integral is a logarithm.
    pub(super) fn new(ranks: u32, exponent: f64, offset: f64) -> Self {
        let power = 1.0 - exponent;
        let start = offset.powf(power);
        let span = (f64::from(ranks) + offset).powf(power) - start;
        Self { ranks, offset, power, start, span }
    }

    /// The steepest law of this exponent whose first rank takes at most `share` of the draws.
    pub(super) fn with_top_share(ranks: u32, exponent: f64, share: f64) -> Self {
        let law = |offset: f64| Self::new(ranks, exponent, offset);
        law(threshold(1.0, f64::from(ranks) * 100.0, |offset| law(offset).share(0) <= share))
    }

    /// The probability that a draw gives `rank`.
    pub(super) fn share(&self, rank: u32) -> f64 {
        let at = f64::from(rank) + self.offset;
        ((at + 1.0).powf(self.power) - at.powf(self.power)) / self.span
    }

    pub(super) fn draw(&self, rng: &mut impl Rng) -> u32 {
        let at = (self.start + rng.random::<f64>() * self.span).powf(self.power.recip());
        ((at - self.offset) as u32).min(self.ranks.saturating_sub(1))
    }
}
