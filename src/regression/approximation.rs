//! Gaussian approximations to a posterior, in the samplers' variables, with importance weights.

use faer::{Mat, MatRef, Side};

use super::{PreparedPosterior, Regression, Source};
use crate::diagnostics::Weights;
use crate::error::Result;
use crate::evidence::{FRESH_DRAWS, Integral, log_ratios};
use crate::numeric::mean_and_sd;
use crate::runtime::{Random, standard_normals, stream};
use crate::variational::{Optimum, maximise_bound};

/// The variational bound takes as many pairs of points as this much work allows, within these limits.
const BOUND_WORK: usize = 1 << 24;
const MIN_PAIRS: usize = 64;
const MAX_PAIRS: usize = 4000;

pub struct Approximation {
    /// Of the free parameters, end to end.
    pub draws: Vec<f64>,
    /// Each draw's linear predictor at the model's origin.
    pub intercepts: Vec<f64>,
    /// What makes the draws the posterior's. Their exponentials have a mean of one.
    pub log_weights: Vec<f64>,
    /// The same for fresh draws, which judge the approximation, and the integral that they give.
    pub fresh_log_weights: Vec<f64>,
    pub integral: Integral,
    /// For each variable: its mean and sd under the approximation, and then under those weights.
    pub moments: Vec<[f64; 4]>,
    /// The variational bound after each step, and whether it reached its maximum.
    pub bounds: Vec<f64>,
    pub converged: bool,
    pub modes: usize,
    /// Whether the intercept and the coefficients are Normal, with just the draws' moments.
    pub is_normal: bool,
}

/// With exactly the standard Normal's mean and covariance, if there are enough of them.
fn standard_draws(count: usize, size: usize, random: &mut Random) -> Vec<f64> {
    let values = standard_normals(count * size, 1.0, random);
    if count < 2 * size {
        return values;
    }
    let z = MatRef::from_column_major_slice(&values, size, count);
    let means: Vec<f64> = z.row_iter().map(|row| row.sum() / count as f64).collect();
    let mut z = Mat::from_fn(size, count, |i, k| z[(i, k)] - means[i]);
    let covariance = &z * z.transpose() / (count - 1) as f64;
    if let Ok(factor) = covariance.llt(Side::Lower) {
        factor.L().solve_lower_triangular_in_place(&mut z);
    }
    z.col_iter().flat_map(|point| point.iter().copied()).collect()
}

impl Regression<'_> {
    /// Laplace's, or else the `variational` one.
    pub fn approximate(
        &self,
        prepared: &PreparedPosterior,
        variational: bool,
        count: usize,
        seed: u64,
    ) -> Result<Approximation> {
        self.explore(prepared, |posterior| {
            let (density, at_mode, size) =
                (posterior.density, &posterior.fits[0], posterior.density.dimension());
            let Optimum { fit, history, converged } = if variational {
                let rows =
                    if let Source::Absent = self.source { size } else { self.source.length() };
                let pairs = (BOUND_WORK / ((size + 8) * rows)).clamp(MIN_PAIRS, MAX_PAIRS);
                maximise_bound(density, at_mode, pairs, &mut stream(seed, 0), self.job)?
            } else {
                Optimum { fit: at_mode.clone(), history: Vec::new(), converged: true }
            };
            let mut random = stream(seed, 1);
            let mut z = standard_draws(count, size, &mut random);
            z.extend(standard_normals(FRESH_DRAWS * size, 1.0, &mut random));
            let points: Vec<f64> = z.chunks(size).flat_map(|z| fit.place(z)).collect();
            let mut log_weights = log_ratios(density, &fit, &points, &z, self.job)?;
            let fresh_log_weights = log_weights.split_off(count);
            let (kept, fresh) = points.split_at(count * size);

            let (own, weights) =
                (Weights::from_logs(&log_weights), Weights::from_logs(&fresh_log_weights));
            let moments = |j: usize| {
                let values: Vec<f64> =
                    fresh.chunks(size).map(|point| point[j] - fit.centre()[j]).collect();
                let average = |term: &dyn Fn(f64) -> f64| {
                    values
                        .iter()
                        .zip(&weights.values)
                        .map(|(&x, weight)| weight * term(x))
                        .sum::<f64>()
                        / FRESH_DRAWS as f64
                };
                let ([mean, sd], weighted) = (mean_and_sd(&values), average(&|x| x));
                [mean, sd, weighted, average(&|x| (x - weighted).powi(2)).sqrt()]
            };
            Ok(Approximation {
                draws: kept.chunks(size).flat_map(|point| density.report(point)).collect(),
                intercepts: kept.chunks(size).map(posterior.intercept).collect(),
                log_weights: log_weights.iter().map(|log| log - own.log_mean).collect(),
                integral: Integral::by_importance(&fresh_log_weights),
                moments: (0..size).map(moments).collect(),
                fresh_log_weights,
                bounds: history,
                converged,
                modes: posterior.fits.len(),
                is_normal: posterior.is_linear && count >= 2 * size,
            })
        })
    }
}
