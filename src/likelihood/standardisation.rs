//! The units that likelihoods compute in, where columns and parameters are of moderate size.

use serde::{Deserialize, Serialize};

use crate::numeric::{Double, Triangle, dot};
use crate::statistics::Statistics;

/// The predictors are `(x - shift) * scale`, the response is `(y - centre) * response_scale`, and
/// the offset scales with it. Scales are powers of two, so they round nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standardisation {
    pub shift: Vec<f64>,
    pub scale: Vec<f64>,
    pub centre: f64,
    pub response_scale: f64,
}

impl Standardisation {
    pub fn predictors(&self) -> usize {
        self.shift.len()
    }

    /// The predictors' weighted means.
    pub(super) fn means(&self, statistics: &Statistics) -> Vec<f64> {
        (0..self.predictors())
            .map(|j| (statistics.mean[j] - self.shift[j].into()).hi * self.scale[j])
            .collect()
    }

    /// A bound on the weighted norm of the linear predictor of `point`.
    pub fn norm_bound(&self, statistics: &Statistics, point: &[f64]) -> f64 {
        let level = (point[0] + dot(&self.means(statistics), &point[1..])).abs()
            * statistics.totals.weight.hi.sqrt();
        let spread = |j: usize| {
            statistics.gram[(j, j)].hi.abs().sqrt() * (self.scale[j] / statistics.scale[j])
        };
        level + (0..self.predictors()).map(|j| spread(j) * point[j + 1].abs()).sum::<f64>()
    }

    /// `curvature` times the weighted products of a column of ones and the predictors, in a
    /// matrix of `size` that has room for auxiliaries.
    pub(super) fn gram(
        &self,
        statistics: &Statistics,
        curvature: f64,
        size: usize,
    ) -> Triangle<Double> {
        let factor = |j: usize| self.scale[j - 1] / statistics.scale[j - 1];
        let mut gram = Triangle::from_fn(size, |i, j| match (i, j) {
            (0, 0) => statistics.totals.weight * curvature,
            (_, 1..) if i <= self.predictors() => {
                statistics.gram[(i - 1, j - 1)] * factor(i) * factor(j) * curvature
            }
            _ => Double::ZERO,
        });
        gram.shear(&self.means(statistics));
        gram
    }
}
