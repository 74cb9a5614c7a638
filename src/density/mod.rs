//! What a sampler knows of a distribution, and the changes of variables that make it easier.

mod non_centred;
mod operator;
mod profile;
mod quantile_map;
mod transform;
mod transport;
mod whitening;

pub use non_centred::NonCentred;
pub use operator::sparse_dot;
pub use profile::{Direction, Profile};
pub use quantile_map::QuantileMap;
pub use transform::{Mapped, Transform, Transformed, softplus};
pub use transport::Transport;
pub use whitening::Whitening;

use crate::error::Result;
use crate::runtime::Job;

/// The logarithm of a density, up to a constant. It is minus infinity where the density is zero,
/// and never NaN.
pub trait LogDensity: Sync {
    fn dimension(&self) -> usize;

    /// The value at each of `points`, which lie end to end. None depends on the others.
    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>>;

    /// As [`Self::at_each`], for callers that always have hundreds of points. It may cost more for
    /// each call to cost less for each point, and may differ by a millionth.
    fn in_bulk(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.at_each(points, job)
    }

    /// The value and the gradient. Where the density is zero, the gradient may be anything.
    fn with_gradient(&self, point: &[f64], job: &Job) -> Result<(f64, Vec<f64>)>;

    /// How many entries [`Self::report`] gives.
    fn reported(&self) -> usize {
        self.dimension()
    }

    /// The point as the user sees it. Diagnostics are of these.
    fn report(&self, point: &[f64]) -> Vec<f64> {
        point.to_vec()
    }

    /// Whether its tails are known to curve away, where a few hundred proposals would seldom go.
    fn has_hidden_tails(&self) -> bool {
        false
    }

    /// Whether the point is so near where float64 ends that mass beyond it would be lost.
    fn is_at_edge(&self, _point: &[f64]) -> bool {
        false
    }
}

#[cfg(test)]
pub mod testing {
    use super::*;

    /// A density of independent variables, from one variable's logarithm and its derivative.
    pub struct Product(pub usize, pub fn(f64) -> [f64; 2]);

    impl LogDensity for Product {
        fn dimension(&self) -> usize {
            self.0
        }

        fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
            points.chunks(self.0).map(|point| Ok(self.with_gradient(point, job)?.0)).collect()
        }

        fn with_gradient(&self, point: &[f64], _: &Job) -> Result<(f64, Vec<f64>)> {
            let terms = point.iter().map(|&value| self.1(value));
            Ok((terms.clone().map(|term| term[0]).sum(), terms.map(|term| term[1]).collect()))
        }
    }
}
