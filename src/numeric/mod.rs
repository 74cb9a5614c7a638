//! Vector arithmetic, double-double numbers, Gram kernels and triangular algebra.

pub mod cholesky;
mod double;
pub mod gram;
pub mod gram_double;
mod lanes;
mod panel;
mod prefetch;
mod triangle;

pub use double::{Double, dot_double};
pub use lanes::{Lanes, Real, arch};
pub use panel::Panel;
pub use prefetch::{Prefetcher, Runs, Stretch};
pub use triangle::Triangle;

/// The Euclidean norm. Callers keep their values far from overflow.
pub fn norm(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(|value| value * value).sum::<f64>().sqrt()
}

/// Irregular numbers in (-1, 1), for tests.
#[cfg(test)]
pub fn irregular(index: usize) -> f64 {
    ((index * index) as f64 * 0.731 + 0.3).sin()
}
