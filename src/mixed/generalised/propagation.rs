//! Expectation propagation, for any number of groups.
//!
//! Each row's quadratic is chosen so that swapping it for the row's own loss leaves the mean and
//! variance of its linear predictor as they are. Laplace's approximation looks only at the mode,
//! and so fails where a level has few rows that say little. This does not, and at its fixed point
//! the gradient needs no third derivatives.

use faer::Mat;

use super::model::Part;
use super::responses::RowLoss;
use super::working::{Block, Working};
use crate::data::Rows;
use crate::error::Result;
use crate::mixed::covariance::Covariance;
use crate::numeric::hermite::Rule;
use crate::numeric::{dot, exp_in_place};
use crate::runtime::Job;

const MAX_SWEEPS: usize = 300;

impl Working<'_> {
    /// From the quadratics as they are, to within `error`. Otherwise as [`Self::laplace`].
    pub fn propagate(
        &mut self,
        covariance: &Covariance<'_>,
        (loss, rule): (&dyn RowLoss, &Rule),
        error: f64,
        slopes: &mut [Mat<f64>],
        job: &Job,
    ) -> Result<Option<f64>> {
        let (rows, mut damping, mut last) = (self.model.rows, 1.0, f64::INFINITY);
        let mut value = None;
        for _ in 0..MAX_SWEEPS {
            if self.factorise(&covariance.factors, job)?.is_none() {
                break;
            }
            self.effects = self.solve();
            let by_level = self.system.effects(&covariance.factors, &self.effects);
            self.set_variances(job)?;
            if value.is_some() {
                self.system.add_outer(slopes, covariance, [&self.effects; 2], -0.5);
                return Ok(value);
            }
            let [of_rows, mismatch] = self.each(job, |part, block| {
                let mut mean = block.fixed.clone();
                part.add_effects(&by_level, &mut mean);
                for (row, slope) in block.terms.slope.iter_mut().enumerate() {
                    *slope += block.terms.curvature[row] * (mean[row] - block.predictor[row]);
                }
                block.predictor = mean;
                match_moments(&rows, part, block, (loss, rule), damping);
            })?;
            let distance = 3.0 * mismatch.sqrt();
            if distance < error || (distance < 1e-7 && distance > 0.9 * last) {
                let of_effects = dot(&self.effects, &self.effects) + self.system.log_determinant;
                value = Some(of_rows + 0.5 * of_effects);
            } else if !distance.is_finite() {
                break;
            } else if distance > 0.9 * last {
                // All rows change at once, so those that say the same thing can overshoot.
                damping = (0.7 * damping).max(0.2);
            }
            last = distance;
        }
        self.value = f64::NAN;
        Ok(None)
    }
}

/// Updates a block's quadratics and sets its scores. Its totals are its share of the criterion, and
/// the squares of the quadratics' changes, in sds.
fn match_moments(
    rows: &Rows<'_>,
    part: &Part,
    block: &mut Block,
    (loss, rule): (&dyn RowLoss, &Rule),
    damping: f64,
) {
    let (own, count) = (&part.responses, part.responses.y.len());
    // Each of the equal rows that one stands for has a quadratic of its own.
    let mut shares = vec![1.0; count];
    let each = shares.iter_mut().zip(part.range.clone()).filter(|_| rows.frequencies.is_some());
    each.for_each(|(share, row)| *share = rows.frequency(row).max(1.0).recip());
    let sds = Vec::from_iter(block.variance.iter().map(|variance| variance.max(1e-80).sqrt()));
    let mut terms = own.terms(block.terms.auxiliary.len());
    loss.write(own, &block.predictor, &mut terms);
    let (centre, mut predictor, mut weights) = (terms.loss.clone(), own.zeros(), own.zeros());
    let (old_slope, old_curvature) = (&block.terms.slope[..count], &block.terms.curvature[..count]);

    // The moments of the node, of the loss's slope, and of its derivative less its square.
    let mut moments: [Vec<f64>; 5] = std::array::from_fn(|_| own.zeros());
    let mut auxiliary = vec![own.zeros(); terms.auxiliary.len()];
    for (&node, &log_weight) in rule.nodes.iter().zip(&rule.log_weights) {
        let moved = predictor.iter_mut().zip(block.predictor.iter().zip(&sds));
        moved.for_each(|(to, (mean, sd))| *to = mean + sd * node);
        loss.write(own, &predictor, &mut terms);
        let (losses, sds, centre, shares) =
            (&terms.loss[..count], &sds[..count], &centre[..count], &shares[..count]);
        for (row, weight) in weights[..count].iter_mut().enumerate() {
            let step = sds[row] * node;
            let quadratic = step * (old_slope[row] + 0.5 * old_curvature[row] * step);
            *weight =
                (log_weight + (quadratic - losses[row] + centre[row]) * shares[row]).min(600.0);
        }
        exp_in_place(&mut weights);
        let [total, first, second, slope, bend] = moments.each_mut().map(|one| &mut one[..count]);
        let (slopes, curvatures) = (&terms.slope[..count], &terms.curvature[..count]);
        for (row, &weight) in weights[..count].iter().enumerate() {
            // A node too far out to count may have overflowed.
            let when_counted = |value: f64| if weight > 1e-200 { weight * value } else { 0.0 };
            total[row] += weight;
            first[row] += weight * node;
            second[row] += weight * node * node;
            slope[row] += when_counted(slopes[row]);
            bend[row] += when_counted(curvatures[row] - slopes[row] * slopes[row] * shares[row]);
        }
        for (sums, values) in auxiliary.iter_mut().zip(&terms.auxiliary) {
            for ((sum, value), &weight) in sums.iter_mut().zip(values).zip(&weights) {
                *sum += if weight > 1e-200 { weight * value } else { 0.0 };
            }
        }
    }

    (block.totals, block.by_auxiliary) = Default::default();
    for row in (0..count).filter(|&row| own.weight[row] != 0.0) {
        let (total, share, sd) = (moments[0][row], shares[row], sds[row]);
        let over = total.recip();
        let [mean, square, slope, bend] = [1, 2, 3, 4].map(|j| moments[j][row] * over);
        let (spread, bend) = (square - mean * mean, bend + slope * slope * share);
        let (old_slope, old_curvature) = (block.terms.slope[row], block.terms.curvature[row]);
        block.totals[0] += centre[row] - total.ln() / share;
        block.score[row] = slope;
        for (sum, values) in block.by_auxiliary.iter_mut().zip(&auxiliary) {
            *sum += values[row] * over;
        }
        let leverage = old_curvature * share * sd * sd;
        if leverage >= 1.0 {
            // Other rows' negative curvatures leave no distribution without this one.
            continue;
        }
        // Moments cancel if the row says little, and derivatives do if it says much.
        let cavity = share * sd * sd / (1.0 - leverage);
        let light = bend / (1.0 - bend * cavity).max(1e-3);
        let light = [slope - light * cavity * (old_slope - slope), light];
        let precision = (share * spread * sd * sd).recip();
        let heavy = [old_slope - mean * sd * precision, old_curvature + (1.0 - spread) * precision];
        let blend = (4.0 * leverage * leverage.max(0.0)).min(1.0);
        let [slope, curvature] = [0, 1].map(|j| (1.0 - blend) * light[j] + blend * heavy[j]);
        let changes = [slope - old_slope, curvature - old_curvature];
        block.totals[1] += share * sd * sd * (changes[0].powi(2) + (sd * changes[1]).powi(2));
        block.terms.slope[row] += damping * changes[0];
        block.terms.curvature[row] += damping * changes[1];
    }
}
