//! The units that likelihoods compute in, where columns and parameters are of moderate size.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::layout::{Layout, LinearPredictor};
use crate::numeric::{Double, Triangle, arch, dot};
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

    /// Turns coefficients of the standardised columns into those of the columns that are only
    /// shifted, as the kernels read them. The same products turn derivatives back.
    pub(super) fn scale_coefficients(&self, layout: Layout, point: &mut [f64]) {
        for linear in layout.linear_predictors() {
            let coefficients = point[linear.coefficients()].iter_mut();
            coefficients.zip(&self.scale).for_each(|(value, scale)| *value *= scale);
        }
    }

    /// A bound on the weighted norm of one of the linear predictors of `point`.
    pub fn norm_bound(
        &self,
        statistics: &Statistics,
        linear: LinearPredictor,
        point: &[f64],
    ) -> f64 {
        let coef = &point[linear.coefficients()];
        let mean = point[linear.intercept()] + dot(&self.means(statistics), coef);
        let spread = |j: usize| {
            statistics.gram[(j, j)].hi.abs().sqrt() * (self.scale[j] / statistics.scale[j])
        };
        mean.abs() * statistics.totals.weight.hi.sqrt()
            + (0..self.predictors()).map(|j| spread(j) * coef[j].abs()).sum::<f64>()
    }

    /// The Hessian if each linear predictor had its one curvature in every row, and nothing else
    /// had any: those times the weighted products of the columns, with a column of ones.
    pub(super) fn gram(
        &self,
        statistics: &Statistics,
        layout: Layout,
        curvatures: &[f64],
    ) -> Triangle<Double> {
        let factors: Vec<f64> =
            self.scale.iter().zip(&statistics.scale).map(|(a, b)| a / b).collect();
        let (mut gram, means) = (Triangle::zeros(layout.size()), self.means(statistics));
        for (linear, &curvature) in layout.linear_predictors().zip(curvatures) {
            gram[(linear.intercept(), linear.intercept())] = statistics.totals.weight * curvature;
            for i in 0..layout.columns() {
                let row = &mut gram.row_mut(linear.coefficient(i))[linear.coefficient(0)..];
                scale_row(row, statistics.gram.row(i), [factors[i], curvature], &factors);
            }
            gram.shear(linear.intercept(), linear.coefficients(), &means);
        }
        gram
    }
}

#[pulp::with_simd(scale_row = arch())]
#[inline(always)]
fn scale_row_with<S: Simd>(
    _simd: S,
    to: &mut [Double],
    from: &[Double],
    own: [f64; 2],
    factors: &[f64],
) {
    for ((to, &from), &factor) in to.iter_mut().zip(from).zip(factors) {
        *to = from * own[0] * factor * own[1];
    }
}
