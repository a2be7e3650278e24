//! Root finding.

/// The value between two positive bounds at which `enough` turns from false to true, or the nearer
/// bound if it never does.
pub fn threshold(mut low: f64, mut high: f64, enough: impl Fn(f64) -> bool) -> f64 {
    if enough(low) {
        return low;
    }
    for _ in 0..40 {
        let middle = (low * high).sqrt();
        if enough(middle) {
            high = middle;
        } else {
            low = middle;
        }
    }
    high
}
