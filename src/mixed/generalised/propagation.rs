//! Expectation propagation, for any number of groups.
//!
//! A site is the rows that share a row of `Z`. Its quadratic is chosen so that swapping it for the
//! rows' own loss leaves the mean and variance of their effect as they are. Laplace's approximation
//! looks only at the mode, and so fails where a level has few rows that say little. With nested
//! intercepts a site is a whole level of the finest group, which is then integrated exactly.

use faer::Mat;

use super::responses::{ByAuxiliary, RowLoss, RowTerms};
use super::runs::Run;
use super::working::{Block, Working};
use crate::error::Result;
use crate::mixed::covariance::Covariance;
use crate::numeric::hermite::Rule;
use crate::numeric::{difference, dot, exp_in_place, sum};
use crate::runtime::Job;

const MAX_SWEEPS: usize = 300;
/// The sweeps have failed if so many in a row come no nearer.
const PATIENCE: usize = 30;

/// A site's quadratic about the mean of its effect, with the sd of that, and its loss there.
#[derive(Clone, Copy, Default)]
struct Site {
    slope: f64,
    curvature: f64,
    sd: f64,
    loss: f64,
}

/// What a sweep makes of a run.
#[derive(Default)]
struct Update {
    value: f64,
    /// Of the sites' slopes and curvatures, in sds.
    changes: Vec<f64>,
    by_auxiliary: ByAuxiliary,
    /// For each row: the slope and curvature of its share of the quadratic, and its score.
    rows: Vec<[f64; 3]>,
}

impl Site {
    /// The slope and curvature that match some moments: the mean and variance of the node, the mean
    /// of the loss's slope, and that of its curvature less the slope's variance.
    fn matching(&self, [mean, spread, slope, bend]: [f64; 4]) -> [f64; 2] {
        let (sd, leverage) = (self.sd, self.curvature * self.sd * self.sd);
        if leverage >= 1.0 {
            // Only rounding, or the negative curvatures at a mode, can leave so little without it.
            return [self.slope, self.curvature];
        }
        // Moments cancel if the site says little, and derivatives do if it says much.
        let cavity = sd * sd / (1.0 - leverage);
        let light = bend / (1.0 - bend * cavity).max(1e-3);
        let light = [slope - light * cavity * (self.slope - slope), light];
        // Far from the fixed point, one node may have all the weight.
        let spread = spread.max(0.25);
        let precision = (spread * sd * sd).recip();
        let heavy =
            [self.slope - mean * sd * precision, self.curvature + (1.0 - spread) * precision];
        let blend = (4.0 * leverage * leverage.max(0.0)).min(1.0);
        let [slope, curvature] = [0, 1].map(|j| (1.0 - blend) * light[j] + blend * heavy[j]);
        // Negative curvatures can leave another site with no distribution, and the sweeps with no
        // fixed point. So outliers, which would widen their effect, match only its mean.
        [slope + curvature.min(0.0) * mean * sd, curvature.max(0.0)]
    }
}

/// A run's sites, with their own losses in place of their quadratics.
pub struct Tilted<'a> {
    run: &'a Run,
    loss: &'a dyn RowLoss,
    sites: Vec<Site>,
    /// The rows' mean predictors, and room for others.
    centre: Vec<f64>,
    predictor: Vec<f64>,
    /// Of the rows and of the sites, at the last node.
    terms: RowTerms,
    pub weights: Vec<f64>,
}

impl<'a> Tilted<'a> {
    pub fn new(working: &Working<'_>, run: &'a Run, loss: &'a dyn RowLoss) -> Self {
        let (own, mut sites) = (&run.responses, vec![Site::default(); run.set_count()]);
        let (mut centre, mut terms) = (own.zeros(), own.terms(working.model.auxiliaries().len()));
        for (site, rows) in sites.iter_mut().zip(run.sets()) {
            for place in rows {
                let [part, row] = run.row(place);
                let block = &working.blocks[part];
                site.slope += block.terms.slope[row];
                site.curvature += block.terms.curvature[row];
                site.sd = block.variance[row].max(1e-80).sqrt();
                centre[place] = block.predictor[row];
            }
        }
        loss.write(own, &centre, &mut terms);
        sites
            .iter_mut()
            .zip(run.sets())
            .for_each(|(site, rows)| site.loss = sum(&terms.loss[rows]));
        Self {
            run,
            loss,
            weights: vec![0.0; sites.len()],
            sites,
            centre,
            predictor: own.zeros(),
            terms,
        }
    }

    /// Weighs each site at a node, which is in its sds.
    pub fn weigh(&mut self, log_weight: f64, node: impl Fn(usize) -> f64) {
        for (index, (site, rows)) in self.sites.iter().zip(self.run.sets()).enumerate() {
            let step = site.sd * node(index);
            self.weights[index] =
                log_weight + site.loss + step * (site.slope + 0.5 * site.curvature * step);
            rows.for_each(|row| self.predictor[row] = self.centre[row] + step);
        }
        self.loss.write(&self.run.responses, &self.predictor, &mut self.terms);
        for (weight, rows) in self.weights.iter_mut().zip(self.run.sets()) {
            *weight = (*weight - self.terms.loss[rows].iter().sum::<f64>()).min(600.0);
        }
        exp_in_place(&mut self.weights);
    }
}

impl Working<'_> {
    /// From the quadratics as they are, to within `error`. Otherwise as [`Self::laplace`]. At the
    /// fixed point, the gradient needs no derivatives of the quadratics.
    pub fn propagate(
        &mut self,
        covariance: &Covariance<'_>,
        (loss, rule): (&dyn RowLoss, &Rule),
        error: f64,
        slopes: &mut [Mat<f64>],
        job: &Job,
    ) -> Result<Option<f64>> {
        let (model, mut value) = (self.model.clone(), None);
        let (runs, mut share, mut last) = (model.by_site(), 1.0f64, Vec::new());
        let mut nearest = (f64::INFINITY, 0);
        for sweep in 0..MAX_SWEEPS {
            if self.factorise(&covariance.factors, job)?.is_none() {
                break;
            }
            self.move_to_mean(job)?;
            if value.is_some() {
                self.system.add_outer(slopes, covariance, [&self.effects; 2], -0.5);
                return Ok(value);
            }
            let update = |run: &Run| self.update(run, (loss, rule), job);
            let updates = model.map_runs((runs, rule.nodes.len()), job, update)?;
            // All sites change at once, so those that say the same thing can overshoot. Aitken's
            // rule sets the share of the change to take.
            let changes = Vec::from_iter(updates.iter().flat_map(|one| &one.changes).copied());
            let gaps = difference(&last, &changes);
            let aitken = share * dot(&last, &gaps) / dot(&gaps, &gaps);
            share = if aitken > 0.0 { aitken.clamp(0.1, 1.3) } else { share.min(1.0) };
            for (run, update) in runs.iter().zip(&updates) {
                for ([part, row], &[slope, curvature, score]) in run.rows().zip(&update.rows) {
                    let Block { terms, score: scores, .. } = &mut self.blocks[part];
                    terms.slope[row] += share * (slope - terms.slope[row]);
                    terms.curvature[row] += share * (curvature - terms.curvature[row]);
                    scores[row] = score;
                }
            }
            self.set_by_auxiliary(updates.iter().map(|update| update.by_auxiliary.clone()));
            let [distance, before] = [&changes, &last].map(|own| 3.0 * dot(own, own).sqrt());
            if distance < error || (distance < 1e-7 && distance > before && before > 0.0) {
                let of_effects = dot(&self.effects, &self.effects) + self.system.log_determinant;
                value = Some(updates.iter().map(|one| one.value).sum::<f64>() + 0.5 * of_effects);
            } else if distance < nearest.0 {
                nearest = (distance, sweep);
            } else if !distance.is_finite() || sweep > nearest.1 + PATIENCE {
                break;
            }
            last = changes;
        }
        self.value = f64::NAN;
        Ok(None)
    }

    /// Writes the same quadratics about the effects' mean, and finds the variances.
    fn move_to_mean(&mut self, job: &Job) -> Result<()> {
        self.effects = self.solve();
        let by_level = self.system.effects(&self.system.factors, &self.effects);
        self.each(job, |part, block| {
            let mut mean = block.fixed.clone();
            part.add_effects(&by_level, &mut mean);
            for (row, slope) in block.terms.slope.iter_mut().enumerate() {
                *slope += block.terms.curvature[row] * (mean[row] - block.predictor[row]);
            }
            block.predictor = mean;
        })?;
        self.set_variances(job)
    }

    fn update(&self, run: &Run, (loss, rule): (&dyn RowLoss, &Rule), job: &Job) -> Result<Update> {
        // By site: the powers of the node, the square of the slope, and the auxiliaries' slopes.
        let mut sums = vec![([0.0; 4], ByAuxiliary::default()); run.set_count()];
        let mut by_row = vec![[0.0; 3]; run.responses.y.len()];
        let mut tilted = Tilted::new(self, run, loss);
        for (&node, &log_weight) in rule.nodes.iter().zip(&rule.log_weights) {
            job.check()?;
            tilted.weigh(log_weight, |_| node);
            let Tilted { terms, weights, .. } = &tilted;
            for (((moments, auxiliary), &weight), rows) in
                sums.iter_mut().zip(weights).zip(run.sets())
            {
                // A node too far out to count may have overflowed.
                if weight < 1e-200 {
                    continue;
                }
                let mut slope = 0.0;
                for row in rows.clone() {
                    slope += terms.slope[row];
                    by_row[row][1] += weight * terms.curvature[row];
                    by_row[row][2] += weight * terms.slope[row];
                }
                let powers = [1.0, node, node * node, slope * slope];
                moments.iter_mut().zip(powers).for_each(|(sum, power)| *sum += weight * power);
                let total = |values: &Vec<f64>| weight * values[rows.clone()].iter().sum::<f64>();
                auxiliary.add(terms.auxiliary.iter().map(total));
            }
        }
        let mut update = Update::default();
        for ((site, (moments, auxiliary)), rows) in tilted.sites.iter().zip(sums).zip(run.sets()) {
            let (over, rows) = (moments[0].recip(), &mut by_row[rows]);
            let total = |of: fn(&[f64; 3]) -> f64| over * rows.iter().map(of).sum::<f64>();
            let (slope, mean, size) =
                (total(|row| row[2]), moments[1] * over, total(|row| row[1].abs() + 1e-100));
            let bend = total(|row| row[1]) - moments[3] * over + slope * slope;
            let found = site.matching([mean, moments[2] * over - mean * mean, slope, bend]);
            update.changes.push(site.sd * (found[0] - site.slope));
            update.changes.push(site.sd.powi(2) * (found[1] - site.curvature));
            update.value += site.loss - moments[0].ln();
            update.by_auxiliary.add(auxiliary.0.iter().map(|sum| sum * over));
            // The rows share it as they do the curvature.
            for row in rows {
                let (share, score) = ((row[1].abs() + 1e-100) * over / size, row[2] * over);
                *row = [score + share * (found[0] - slope), share * found[1], score];
            }
        }
        Ok(Update { rows: by_row, ..update })
    }
}
