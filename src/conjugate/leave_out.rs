//! Leaves out each training row of a model whose columns can fit nearly all of them.
//!
//! One less a row's leverage is then tiny at a small sigma. Here it is a sum of positive terms, one
//! for each direction of the spectrum, so that it keeps its digits.

use faer::{Col, Mat};

use super::mixtures::{MAX_LEFT_OUT_TILT, MIN_SPARE};
use super::posterior::Posterior;
use super::predict::Quantities;
use super::{hypot, largest};
use crate::error::Result;
use crate::numeric::exp_in_place;
use crate::numeric::special::LOG_ROOT_TWO_PI;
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
        let shares = Mat::from_fn(sigmas.nodes.len(), informed, |node, k| {
            (unit / hypot(sigmas.nodes[node], spectrum.strength[k])).powi(2)
        });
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
                let [without, with] = log_densities(&sigmas, unit, [spare, residual / unit], own);
                let is_alone = spare + spanned < MIN_SPARE;
                let constant = unit.ln() + noise.ln() + LOG_ROOT_TWO_PI;
                *found = [if is_alone { f64::NAN } else { without - constant }, with - constant];
            }
            Ok(())
        })?;
        Ok([0, 1].map(|which| found.iter().map(|pair| pair[which]).collect()))
    }
}

/// Of one row without it and with it, but for a constant. One less its leverage, and its residual
/// over `unit`, are their `least` plus the square of sigma over `unit` times their `growth`.
fn log_densities(
    sigmas: &super::Rule,
    unit: f64,
    least: [f64; 2],
    growth: [&[f64]; 2],
) -> [f64; 2] {
    let count = sigmas.nodes.len();
    let (mut powers, mut factors) = (vec![0.0; 2 * count], vec![0.0; 2 * count]);
    let ((without, with), (inverse, direct)) =
        (powers.split_at_mut(count), factors.split_at_mut(count));
    for (k, sigma) in sigmas.nodes.iter().enumerate() {
        let variance = (sigma / unit).powi(2);
        // Both over that variance.
        let (spare, residual) =
            (least[0] / variance + growth[0][k], least[1] / variance + growth[1][k]);
        (without[k], inverse[k]) = (0.5 * residual * residual / spare, spare.recip().sqrt());
        let precision = (2.0 - spare * variance).recip();
        with[k] = -0.5 * residual * residual * variance * precision;
        direct[k] = (precision / variance).sqrt();
    }
    let mean = |powers: &mut [f64], factors: &[f64]| {
        let top = largest(powers.iter().copied());
        powers.iter_mut().for_each(|power| *power -= top);
        exp_in_place(powers);
        let (mut sum, mut squares) = (0.0, 0.0);
        for ((height, factor), weight) in powers.iter().zip(factors).zip(&sigmas.weights) {
            sum += weight * (height * factor);
            squares += weight * (height * factor).powi(2);
        }
        (top + sum.ln(), squares / (sum * sum))
    };
    // The reciprocal of the density sought is the posterior mean of the reciprocals.
    let (reciprocal, tilt) = mean(without, inverse);
    [if tilt < MAX_LEFT_OUT_TILT { -reciprocal } else { f64::NAN }, mean(with, direct).0]
}
