//! Leaves out each training row of a model whose columns can fit nearly all of them.
//!
//! One less a row's leverage is then tiny at a small sigma. Here it is a sum of positive terms, one
//! for each direction of the spectrum, so that it keeps its digits.

use faer::{Col, Mat};
use pulp::Simd;

use super::mixtures::{MAX_LEFT_OUT_TILT, MIN_SPARE};
use super::posterior::Posterior;
use super::predict::Quantities;
use super::{hypot, largest};
use crate::error::Result;
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{dot_lanes, exp_in_place, widest};
use crate::runtime::Job;

const ROWS_AT_ONCE: usize = 32;

impl Posterior {
    /// As [`super::Exact::leave_out`], under Normal and flat priors.
    pub(super) fn leave_out(
        &self,
        rows: &Quantities<'_>,
        y: &[f64],
        job: &Job,
    ) -> Result<[Vec<f64>; 2]> {
        let (spectrum, sigmas) = (&self.spectrum, self.sigmas());
        let (flat, informed) = (spectrum.flat, spectrum.strength.len());
        let unit = hypot(largest(spectrum.strength.iter().copied()).max(0.0), sigmas.nodes[0]);
        // The share of each direction that is left unfitted, over the square of sigma over `unit`.
        let variances: Vec<f64> = sigmas.nodes.iter().map(|sigma| (sigma / unit).powi(2)).collect();
        let mut shares = Mat::zeros(variances.len(), informed);
        for (k, strength) in spectrum.strength.iter().enumerate() {
            let (square, each) = ((strength / unit).powi(2), shares.col_as_slice_mut(k).iter_mut());
            each.zip(&variances).for_each(|(share, variance)| *share = (variance + square).recip());
        }
        let first = self.base.len() - rows.origin.len();
        let mut found = vec![[0.0; 2]; y.len()];
        job.each(&mut found.chunks_mut(ROWS_AT_ONCE).collect::<Vec<_>>(), |part, found| {
            let row = |i: usize| part * ROWS_AT_ONCE + i;
            let design = Mat::from_fn(self.base.len(), found.len(), |j, i| {
                j.checked_sub(first).map_or(1.0, |j| rows.x.get(row(i), j)) / rows.noise[row(i)]
            });
            let loadings = self.basis.transpose() * &design;
            let score = |k: usize, i: usize| match spectrum.strength[k] {
                0.0 => 0.0,
                strength => loadings[(flat + k, i)] / strength,
            };
            let scores = Mat::from_fn(informed, found.len(), score);
            let weighted = |by: &dyn Fn(usize, usize) -> f64| -> Mat<f64> {
                &shares * Mat::from_fn(informed, found.len(), |k, i| scores[(k, i)] * by(k, i))
            };
            let spares = weighted(&|k, i| scores[(k, i)]);
            let residuals = weighted(&|k, _| spectrum.signal[k] / unit);
            let centres = design.transpose() * Col::from_fn(self.base.len(), |j| self.base[j]);
            for (i, found) in found.iter_mut().enumerate() {
                let (scores, noise) = (scores.col(i), rows.noise[row(i)]);
                let spanned = scores.squared_norm_l2();
                let mut spare = 1.0 - loadings.get(..flat, i).squared_norm_l2() - spanned;
                let mut residual = (y[row(i)] - rows.offset[row(i)]) / noise - centres[i];
                residual -= scores.iter().zip(&spectrum.signal).map(|(a, b)| a * b).sum::<f64>();
                // Rounding would pass for noise in a row that least squares fits exactly.
                if spare < MIN_SPARE || spectrum.residual_freedom() == 0.0 {
                    (spare, residual) = (0.0, 0.0);
                }
                let own = [&spares, &residuals].map(|all| all.col_as_slice(i));
                let [without, with] =
                    log_densities(&variances, &sigmas.weights, [spare, residual / unit], own);
                let is_alone = spare + spanned < MIN_SPARE;
                let constant = unit.ln() + noise.ln() + LOG_ROOT_TWO_PI;
                *found = [if is_alone { f64::NAN } else { without - constant }, with - constant];
            }
            Ok(())
        })?;
        Ok([0, 1].map(|which| found.iter().map(|pair| pair[which]).collect()))
    }
}

/// Of one row without it and with it, but for a constant. In a unit that sigma's `variances` share,
/// one less the row's leverage, and its residual, are their `least` plus those times their `growth`.
#[pulp::with_simd(log_densities = widest())]
#[inline(always)]
fn log_densities_with<S: Simd>(
    simd: S,
    variances: &[f64],
    weights: &[f64],
    least: [f64; 2],
    growth: [&[f64]; 2],
) -> [f64; 2] {
    let count = variances.len();
    let mut space = vec![0.0; 4 * count];
    let (powers, factors) = space.split_at_mut(2 * count);
    let ((without, with), (inverse, direct)) =
        (powers.split_at_mut(count), factors.split_at_mut(count));
    let growth = [&growth[0][..count], &growth[1][..count]];
    for k in 0..count {
        // The first two are over the variance.
        let (variance, over) = (variances[k], variances[k].recip());
        let (spare, residual) = (least[0] * over + growth[0][k], least[1] * over + growth[1][k]);
        let (narrowing, precision) = (spare.recip(), (2.0 - spare * variance).recip());
        (without[k], inverse[k]) = (0.5 * residual * residual * narrowing, narrowing.sqrt());
        with[k] = -0.5 * residual * residual * variance * precision;
        direct[k] = (precision * over).sqrt();
    }
    // The reciprocal of the density sought is the posterior mean of the reciprocals.
    let (reciprocal, tilt) = log_mean(simd, without, inverse, weights);
    [
        if tilt < MAX_LEFT_OUT_TILT { -reciprocal } else { f64::NAN },
        log_mean(simd, with, direct, weights).0,
    ]
}

/// Of the `factors` times the exponentials of the `powers`, and how far those move the weights.
#[inline(always)]
fn log_mean<S: Simd>(
    simd: S,
    powers: &mut [f64],
    factors: &mut [f64],
    weights: &[f64],
) -> (f64, f64) {
    let top =
        powers.iter().fold(f64::NEG_INFINITY, |top, &power| if power > top { power } else { top });
    powers.iter_mut().for_each(|power| *power -= top);
    exp_in_place(powers);
    for ((height, factor), weight) in powers.iter_mut().zip(factors.iter_mut()).zip(weights) {
        *height *= *factor;
        *factor = *height * weight;
    }
    let sum = dot_lanes(simd, powers, weights);
    (top + sum.ln(), dot_lanes(simd, powers, factors) / (sum * sum))
}
