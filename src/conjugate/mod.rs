//! The Gaussian linear model's exact posterior, wherever it takes more than a closed formula.
//!
//! Given sigma, and the scale that makes a Student-t intercept Normal, the posterior is Normal.
//! Quadrature over those two makes it a weighted set of Normal components.

mod bracket;
mod components;
mod evidence;
mod gauss;
mod mean_field;
mod mixtures;
mod posterior;
mod predict;
mod quadrature;
mod sigma;
mod spectrum;
mod student;

pub use evidence::Evidence;
pub use gauss::Rule;
pub use mean_field::MeanField;
pub use posterior::{Posterior, Sigma};
pub use predict::{Quantities, Query};
pub use sigma::{SigmaPosterior, SigmaPrior};
pub use spectrum::Spectrum;
pub use student::StudentIntercept;

/// The Euclidean norm of values whose squares need not be representable.
fn safe_norm(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let plain = crate::numeric::norm(values.clone());
    if (1e-140..1e140).contains(&plain) { plain } else { values.fold(0.0, f64::hypot) }
}

fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

/// The position of the first of the largest values.
fn position_of_largest(values: impl Iterator<Item = f64> + Clone) -> usize {
    let top = largest(values.clone());
    values.into_iter().position(|value| value == top).unwrap_or(0)
}

fn log_sum_exp(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let top = largest(values.clone());
    if top.is_finite() { top + values.map(|v| (v - top).exp()).sum::<f64>().ln() } else { top }
}

/// Probabilities in proportion to the exponentials of `logs`.
fn probabilities(logs: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let top = largest(logs.clone());
    let masses: Vec<f64> = logs.map(|log| (log - top).exp()).collect();
    let total: f64 = masses.iter().sum();
    masses.into_iter().map(|mass| mass / total).collect()
}
