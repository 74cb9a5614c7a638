//! The sufficient statistics of a Gaussian linear model: accumulate, merge, solve.

mod columns;
mod design;
mod gram;
mod merge;
mod pass;
mod refinement;
mod root;
mod solve;
pub mod tall;

pub use columns::{accumulate_root, in_parts, summarise_columns};
pub use gram::{Gram, MAX_SIDE, Wide};
pub use refinement::{Accumulated, Refinement, accumulate};
pub use root::{Root, Rotated};
use serde::{Deserialize, Serialize};
pub use solve::Solution;

use crate::data::Linear;
use crate::numeric::{Double, dot_double};

/// The weighted means and centred cross-products of `[X r]`, where `r = y - X anchor`.
///
/// The residual sum of a nearly perfect fit would cancel out of the products of `y` itself, so
/// `anchor` is then close to the solution. Otherwise it is zero.
///
/// If the products are in a [`Wide`] form, the anchor is zero, and whatever solves for or evaluates
/// coefficients needs them [whole](Self::whole) first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub totals: Totals,
    pub anchor: Vec<f64>,
    pub mean: Vec<Double>,
    /// Powers of two that multiply the columns in `gram`, to keep their squares in range.
    pub scale: Vec<f64>,
    pub gram: Gram,
}

/// Sums over the rows of non-zero weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub count: u64,
    pub weight: Double,
    pub log_weight: f64,
}

impl Totals {
    fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            weight: self.weight + other.weight,
            log_weight: self.log_weight + other.log_weight,
        }
    }
}

impl Statistics {
    pub fn predictors(&self) -> usize {
        self.anchor.len()
    }

    /// The means of the predictors and then of the response.
    pub fn means(&self) -> Vec<Double> {
        let mut means = self.mean.clone();
        if self.gram.wide().is_none() {
            means[self.predictors()] = self.residual_mean(&vec![Double::ZERO; self.predictors()]);
        }
        means
    }

    /// The norms of the centred predictors and then of the centred response.
    pub fn norms(&self) -> Vec<f64> {
        if let Some(Wide { squares, .. }) = self.gram.wide() {
            return squares
                .iter()
                .zip(&self.scale)
                .map(|(square, by)| square.sqrt() / by)
                .collect();
        }
        let last = self.predictors();
        let response = self.residual_products(&vec![Double::ZERO; last])[last];
        let square = |j: usize| if j < last { self.gram[(j, j)] } else { response };
        (0..=last).map(|j| square(j).hi.max(0.0).sqrt() / self.scale[j]).collect()
    }

    /// In the order of the means. They divide by n - 1.
    pub fn sds(&self) -> Vec<f64> {
        let divisor = match self.totals.count as f64 {
            ..2.0 => f64::INFINITY,
            rows => (self.totals.weight.hi * (rows - 1.0) / rows).sqrt(),
        };
        self.norms().iter().map(|norm| norm / divisor).collect()
    }

    /// The weights on `[X r]` that give `y - X coef`.
    fn residual_weights(&self, coef: &[Double]) -> Vec<Double> {
        let steps =
            self.anchor.iter().zip(coef).map(|(&anchor, &coef)| Double::from(anchor) - coef);
        steps.chain([1.0.into()]).collect()
    }

    /// The mean of `y - X coef`.
    pub fn residual_mean(&self, coef: &[Double]) -> Double {
        dot_double(&self.residual_weights(coef), &self.mean)
    }

    /// The last row that `gram` would have with `coef` as the anchor.
    pub fn residual_products(&self, coef: &[Double]) -> Vec<Double> {
        let last = self.predictors();
        let mut weights = self.residual_weights(coef);
        for (weight, scale) in weights.iter_mut().zip(&self.scale) {
            *weight = *weight * (self.scale[last] / scale);
        }
        if let Some(root) = self.gram.root() {
            let residuals = root.rows() * faer::Col::from_fn(last + 1, |j| weights[j].hi);
            let products = root.rows().transpose() * &residuals;
            let square = residuals.squared_norm_l2();
            return products.iter().take(last).chain([&square]).map(|&one| one.into()).collect();
        }
        let mut products = self.gram.times_double(&weights);
        products[last] = dot_double(&products, &weights);
        products
    }

    /// The weighted norm of `y` less `line`.
    pub fn residual_norm(&self, coefficients: &Linear) -> f64 {
        let last = self.predictors();
        let level =
            self.level_norm(self.residual_mean(&coefficients.coef) - coefficients.constant, last);
        self.residual_products(&coefficients.coef)[last].hi.max(0.0).sqrt().hypot(level.hi)
            / self.scale[last]
    }

    /// The norm of a column of value `level`, in the units of column `column` of `gram`.
    fn level_norm(&self, level: Double, column: usize) -> Double {
        level * self.scale[column] * self.totals.weight.sqrt()
    }
}
