//! The Gaussian linear model's exact posterior.
//!
//! Given sigma, and the scale that makes a Student-t intercept Normal, the posterior is Normal.
//! Quadrature over those two makes it a weighted set of Normal components.

mod bracket;
mod components;
mod diagonal;
mod evidence;
mod exact;
mod gauss;
mod inverse_gamma;
mod leave_out;
mod lift;
mod marginals;
mod mean_field;
mod mixtures;
mod narrow;
mod posterior;
mod predict;
mod quadrature;
mod sigma;
mod spectrum;
mod student;
mod svd;
mod thin;

pub use diagonal::{Diagonal, ParameterPrior};
pub use evidence::Evidence;
pub use exact::{Exact, Noise, Variates};
pub use gauss::Rule;
pub use inverse_gamma::InverseGamma;
pub use marginals::Students;
pub use mean_field::MeanField;
pub use narrow::{Scratch, Summaries};
pub use predict::{Quantities, Query};
pub use sigma::{SigmaPosterior, SigmaPrior};

use crate::numeric::{largest, log_sum_exp};

/// The library's is several times slower, and is needed only near the ends of the range.
#[inline]
fn hypot(left: f64, right: f64) -> f64 {
    let square = left * left + right * right;
    if (1e-280..1e280).contains(&square) { square.sqrt() } else { left.hypot(right) }
}

/// The Euclidean norm of values whose squares need not be representable.
fn safe_norm(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let plain = crate::numeric::norm(values.clone());
    if (1e-140..1e140).contains(&plain) { plain } else { values.fold(0.0, f64::hypot) }
}

/// The position of the first of the largest values.
fn position_of_largest(values: impl Iterator<Item = f64> + Clone) -> usize {
    let top = largest(values.clone());
    values.into_iter().position(|value| value == top).unwrap_or(0)
}

/// Probabilities in proportion to the exponentials of `logs`.
fn probabilities(logs: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let top = largest(logs.clone());
    let masses: Vec<f64> = logs.map(|log| (log - top).exp()).collect();
    let total: f64 = masses.iter().sum();
    masses.into_iter().map(|mass| mass / total).collect()
}
