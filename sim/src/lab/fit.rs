//! Prices that explain measured totals.

use crate::model::{Kind, Tally};

const SWEEPS: usize = 20_000;

/// The non-negative prices with the least squared relative error, by coordinate descent.
pub fn fit<K: Kind>(observations: &[(Tally<K>, f64)]) -> Tally<K> {
    let kinds = K::value_variants();
    let column =
        |&kind: &K| observations.iter().map(|(counts, total)| counts.of(kind) / total).collect();
    let columns: Vec<Vec<f64>> = kinds.iter().map(column).collect();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut prices, mut unexplained) = (vec![0.0; kinds.len()], vec![1.0; observations.len()]);
    for _ in 0..SWEEPS {
        for (price, column) in prices.iter_mut().zip(&columns) {
            let wanted = dot(column, &unexplained) / dot(column, column).max(f64::MIN_POSITIVE);
            let step = wanted.max(-*price);
            *price += step;
            unexplained.iter_mut().zip(column).for_each(|(rest, count)| *rest -= step * count);
        }
    }
    kinds.iter().copied().zip(prices).collect()
}

/// The root mean square of the relative errors.
pub fn misfit<K: Kind>(observations: &[(Tally<K>, f64)], prices: &Tally<K>) -> f64 {
    let squares =
        observations.iter().map(|(counts, total)| (counts.total(prices) / total - 1.0).powi(2));
    (squares.sum::<f64>() / observations.len() as f64).sqrt()
}

/// Positive numbers near `start` that make `error` least, found by scaling one at a time.
pub fn descend<const N: usize>(start: [f64; N], error: impl Fn([f64; N]) -> f64) -> [f64; N] {
    /// A smaller gain is lost in the noise of the measurements.
    const LEAST_GAIN: f64 = 1e-5;
    let (mut best, mut least) = (start, error(start));
    for factor in [2.0, 1.4, 1.15] {
        let mut before = f64::INFINITY;
        while least < before {
            before = least;
            for (axis, factor) in (0..N).flat_map(|axis| [(axis, factor), (axis, 1.0 / factor)]) {
                let mut point = best;
                point[axis] *= factor;
                let found = error(point);
                if found < least - LEAST_GAIN {
                    (best, least) = (point, found);
                }
            }
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Item;

    fn observe(tweets: f64, edges: f64, total: f64) -> (Tally<Item>, f64) {
        (
            Tally::from_iter([(Item::Process, 1.0), (Item::Tweet, tweets), (Item::Edge, edges)]),
            total,
        )
    }

    #[test]
    fn exact_totals_give_the_true_prices() {
        let observations = [(0.0, 0.0), (1e6, 1e5), (1e6, 1e7), (3e6, 1e7)]
            .map(|(tweets, edges)| observe(tweets, edges, 5e6 + 37.0 * tweets + 12.0 * edges));
        let prices = fit(&observations);
        for (item, price) in [(Item::Process, 5e6), (Item::Tweet, 37.0), (Item::Edge, 12.0)] {
            assert!((prices.of(item) / price - 1.0).abs() < 1e-6, "{prices:?}");
        }
        assert!(misfit(&observations, &prices) < 1e-6);
    }

    #[test]
    fn a_descent_follows_a_slanted_valley() {
        let [x, y] =
            descend([1.0, 1.0], |[x, y]| (x * y / 0.3).ln().powi(2) + (y / 30.0).ln().powi(2));
        assert!((x / 0.01).ln().abs() < 0.3 && (y / 30.0).ln().abs() < 0.3, "{x} {y}");
    }

    #[test]
    fn noise_cannot_make_a_price_negative() {
        let observations = [observe(0.0, 0.0, 100.0), observe(0.0, 10.0, 90.0)];
        let prices = fit(&observations);
        assert_eq!(prices.of(Item::Edge), 0.0);
        assert!(misfit(&observations, &prices) > 0.05);
    }
}
