//! The prior precision and the noise under which a linear model's data are most probable.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::diagonal::{Diagonal, ParameterPrior};
use super::mixtures::MIN_SPARE;
use super::predict::Quantities;
use super::quadrature::{Quadrature, maximise, spaced};
use super::{largest, log_sum_exp, safe_norm};
use crate::error::Result;
use crate::linear_map::LinearMap;
use crate::numeric::dot;
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::runtime::Job;
use crate::statistics::{Solution, Statistics};

/// The prior's scale stays within this factor, in logarithm, of where the data can notice it.
const REACH: f64 = 14.0;
const MAX_STEPS: usize = 500;
const GRID_POINTS: usize = 40;
/// A row's own search divides the grid's step by four until it is this many times finer.
const FINENESS: usize = 1024;

/// The evidence under a flat intercept, as a function of the logarithm of the ratio of the
/// coefficients' prior scale to sigma. Inside, that ratio is in multiples of `unit`, and the
/// response and sigma are in multiples of `size`.
#[derive(Serialize, Deserialize)]
pub struct Evidence {
    /// At a ratio of one, with the signal in multiples of `size`.
    diagonal: Diagonal,
    unit: f64,
    /// The norm of the response about any intercept.
    size: f64,
    /// The square of what no column can fit.
    rest: f64,
    /// The rows, less any intercept.
    count: f64,
    weight: f64,
}

/// The fit at one ratio.
struct Fit {
    /// The share of each direction that is left unfitted.
    unfitted: Vec<f64>,
    /// The penalised sum of squares.
    squares: f64,
    /// Of the responses' covariance over sigma².
    log_determinant: f64,
}

/// For a row that is left out: the others' cost at a point of the finest grid, that point, and the
/// row's residual, one less its leverage, and the others' variance there.
type Candidate = (f64, usize, [f64; 3]);

pub struct Maximum {
    /// Of the coefficients' prior.
    pub scale: f64,
    pub sigma: f64,
    /// Whether the evidence is as high at the least scale, and at the greatest. Neither is if no
    /// column varies.
    pub at_ends: [bool; 2],
}

impl Evidence {
    /// `fit` is the least-squares fit on all the columns.
    pub fn new(
        statistics: &Statistics,
        fit: &Solution,
        intercept: bool,
        job: &Job,
    ) -> Result<Self> {
        let diagonal =
            |priors: &[_], origin| Diagonal::independent(statistics, fit, priors, origin, job);
        Self::of(statistics, intercept, fit.factor.norm_max(), diagonal)
    }

    /// From statistics that hold a root.
    pub fn thin(statistics: &Statistics, intercept: bool, job: &Job) -> Result<Self> {
        let diagonal = |priors: &[_], origin| Diagonal::thin(statistics, priors, origin, job);
        let level = f64::from(!intercept) * statistics.totals.weight.hi.sqrt();
        let norms =
            statistics.norms().into_iter().zip(&statistics.mean).take(statistics.predictors());
        Self::of(
            statistics,
            intercept,
            largest(norms.map(|(norm, mean)| norm.max(level * mean.hi.abs()))),
            diagonal,
        )
    }

    /// `largest` is about the norm of the longest column.
    fn of(
        statistics: &Statistics,
        intercept: bool,
        largest: f64,
        diagonal: impl FnOnce(&[ParameterPrior], Vec<f64>) -> Result<Diagonal>,
    ) -> Result<Self> {
        let width = statistics.predictors();
        let unit = if largest > 0.0 { largest.recip() } else { 1.0 };
        let mut priors = vec![ParameterPrior::Normal { loc: 0.0, scale: unit }; 1 + width];
        priors[0] = if intercept { ParameterPrior::Flat } else { ParameterPrior::LeftOut };
        let mut diagonal = diagonal(&priors, vec![0.0; width])?;
        let spectrum = &mut diagonal.spectrum;
        let size = safe_norm(spectrum.signal.iter().copied()).hypot(spectrum.residual_norm);
        spectrum.signal.iter_mut().for_each(|signal| *signal /= size);
        let (rest, count) =
            ((spectrum.residual_norm / size).powi(2), spectrum.count - f64::from(intercept));
        Ok(Self { diagonal, unit, size, rest, count, weight: statistics.totals.weight.hi })
    }

    pub fn origin(&self) -> &[f64] {
        self.diagonal.lift.as_ref().map_or(&self.diagonal.origin, |lift| &lift.origin)
    }

    fn strength(&self) -> &[f64] {
        &self.diagonal.spectrum.strength
    }

    fn signal(&self) -> &[f64] {
        &self.diagonal.spectrum.signal
    }

    fn ends(&self) -> [f64; 2] {
        let closeness = if self.rest > 0.0 { -0.5 * self.rest.ln() } else { 0.0 };
        let logs = self.strength().iter().map(|strength| strength.ln());
        let [high, low] = match self.strength().is_empty() {
            true => [0.0; 2],
            false => [largest(logs.clone()), -largest(logs.map(|log| -log))],
        };
        [-REACH - high, REACH + closeness - low]
    }

    fn grid(&self) -> Vec<f64> {
        let [low, high] = self.ends();
        spaced(low, high, GRID_POINTS)
    }

    fn at(&self, log_ratio: f64) -> Fit {
        let ratio = log_ratio.exp();
        let gains = self.strength().iter().map(|strength| (ratio * strength).powi(2));
        let unfitted: Vec<f64> = gains.clone().map(|gain| 1.0 / (1.0 + gain)).collect();
        let misses =
            unfitted.iter().zip(self.signal()).map(|(share, signal)| share * signal * signal);
        let squares = self.rest + misses.sum::<f64>();
        Fit { unfitted, squares, log_determinant: gains.map(f64::ln_1p).sum() }
    }

    /// At the best sigma, up to a constant.
    fn profile(&self, log_ratio: f64) -> f64 {
        let fit = self.at(log_ratio);
        -0.5 * (self.count * (fit.squares / self.count).ln() + fit.log_determinant)
    }

    /// The maximum, if the intercept has a prior of this scale about the response's mean.
    pub fn maximum(&self, intercept_scale: f64) -> Result<Maximum> {
        let rows = self.diagonal.spectrum.count;
        let intercept_variance = (intercept_scale / self.size).powi(2) * self.weight;
        // The evidence may have several peaks, so a search along the ratio picks the start.
        let ((peak, height), ends) = (maximise(&|x| self.profile(x), &self.grid())?, self.ends());
        let at_ends = ends.map(|end| self.profile(end) >= height - 1e-9 * (1.0 + height.abs()));
        let end = at_ends.iter().position(|&at_end| at_end);
        let log_ratio = end.map_or(peak, |end| ends[end]);
        let (mut ratio, mut variance) = (log_ratio.exp(), self.at(log_ratio).squares / self.count);
        for _ in 0..if end == Some(1) { 0 } else { MAX_STEPS } {
            // MacKay's fixed point. Each direction counts as a parameter as far as the data fix it.
            let (mut fixed, mut squares, mut estimates) = (0.0, self.rest, Vec::new());
            for (strength, signal) in self.strength().iter().zip(self.signal()) {
                let gain = (ratio * strength).powi(2);
                fixed += gain / (1.0 + gain);
                squares += (signal / (1.0 + gain)).powi(2);
                estimates.push(gain / (1.0 + gain) * signal / strength);
            }
            let before = [ratio, variance];
            variance =
                squares / (rows - fixed - intercept_variance / (intercept_variance + variance));
            if end.is_none() {
                ratio = safe_norm(estimates.into_iter()) / (fixed * variance).sqrt();
            }
            if (ratio / before[0] - 1.0).abs().max((variance / before[1] - 1.0).abs()) <= 1e-13 {
                break;
            }
        }
        let sigma = variance.sqrt() * self.size;
        let at_ends = if self.strength().is_empty() { [false; 2] } else { at_ends };
        Ok(Maximum { scale: self.unit * ratio * sigma, sigma, at_ends })
    }

    /// The log of the evidence on average over both scales, as a share of that at these.
    ///
    /// The spreads of the noise and of the linear predictor have Exponential priors, whose mean is
    /// the spread of the response.
    pub fn log_occam_factor(&self, scale: f64, sigma: f64) -> Result<f64> {
        let (ratio, sigma) = (scale / (self.unit * sigma), sigma / self.size);
        let strength = safe_norm(self.strength().iter().copied());
        let log_strength = if strength > 0.0 { strength.ln() } else { 0.0 };
        let log_likelihood = |fit: &Fit, log_sigma: f64| {
            let misfit = fit.squares * (-2.0 * log_sigma).exp();
            -self.count * log_sigma - 0.5 * (misfit + fit.log_determinant)
        };
        let over_sigma = |log_ratio: f64| {
            let (fit, step) = (self.at(log_ratio), 0.5 / self.count.sqrt());
            let best = 0.5 * (fit.squares / self.count).ln();
            let terms = (-12..60).map(|index| {
                let log_sigma = best + step * f64::from(index);
                let spreads =
                    [0.5 * self.count.ln(), log_ratio + log_strength].map(|log| log + log_sigma);
                log_likelihood(&fit, log_sigma)
                    + spreads.iter().map(|log| log - log.exp()).sum::<f64>()
            });
            log_sum_exp(terms.collect::<Vec<_>>().into_iter()) + step.ln()
        };
        let average = Quadrature::new(&over_sigma, &self.grid(), 0.0)?;
        Ok(average.log_integral - log_likelihood(&self.at(ratio.ln()), sigma.ln()))
    }

    /// Replaces `responses` by their log densities under the ratio and sigma that the other rows
    /// would choose.
    pub fn leave_out(&self, rows: &Quantities<'_>, responses: &mut [f64], job: &Job) -> Result<()> {
        let Diagonal { spectrum, base, basis, origin, lift } = &self.diagonal;
        let reduced = lift.as_ref().map(|lift| lift.of_rows(rows, true, job)).transpose()?;
        let reduced = reduced.as_ref().map(|reduced| reduced.with_noise(rows.noise));
        let rows = reduced.as_ref().unwrap_or(rows);
        // The fit without slopes, then the loadings on any flat direction and on the informed ones.
        let count = 1 + spectrum.flat + spectrum.strength.len();
        let map = LinearMap::from_fn(count, base.len(), origin, |function, i| {
            function.checked_sub(1).map_or(base[i], |j| basis[(i, j)] * self.size)
        });
        job.begin("leaving out", responses.len());
        map.fill(&rows.x, responses, job, |range, values, responses| {
            let (flat, informed) = values[1..].split_at(spectrum.flat);
            let mut fits = HashMap::new();
            for (row, (y, index)) in responses.iter_mut().zip(range).enumerate() {
                job.check()?;
                let (net, noise) = (*y - rows.offset[index], rows.noise[index] * self.size);
                let pairs = informed.iter().zip(self.strength());
                let scores: Vec<f64> =
                    pairs.map(|(one, strength)| one[row] / noise / strength).collect();
                let spare = 1.0 - flat.iter().map(|one| (one[row] / noise).powi(2)).sum::<f64>();
                *y = self.left_out((net - values[0][row]) / noise, spare, &scores, &mut fits)
                    - noise.ln();
            }
            Ok(())
        })
    }

    /// Taking a row away changes the sum of squares and the determinant by terms in its residual
    /// and in one less its leverage. `fits` remembers the points of the finest grid.
    fn left_out(&self, y: f64, spare: f64, scores: &[f64], fits: &mut HashMap<usize, Fit>) -> f64 {
        // Rounding would pass for noise in a row that least squares fits exactly.
        let (least_residual, least_spare) = match spare - dot(scores, scores) {
            spare if spare < MIN_SPARE => (0.0, 0.0),
            spare => (y - dot(scores, self.signal()), spare),
        };
        let (last, others) = ((GRID_POINTS - 1) * FINENESS, self.count - 1.0);
        let mut cost_at = |point: usize| {
            let fit = fits.entry(point).or_insert_with(|| {
                let [low, high] = self.ends();
                self.at(low + (high - low) * point as f64 / last as f64)
            });
            let (mut residual, mut spare) = (least_residual, least_spare);
            for ((score, signal), unfitted) in scores.iter().zip(self.signal()).zip(&fit.unfitted) {
                residual += score * unfitted * signal;
                spare += score * unfitted * score;
            }
            let variance = (fit.squares - residual * residual / spare) / others;
            let cost = others * variance.ln() + fit.log_determinant + spare.ln();
            (if cost.is_nan() { f64::INFINITY } else { cost }, point, [residual, spare, variance])
        };
        let lower = |a: Candidate, b: Candidate| if b.0 < a.0 { b } else { a };
        let coarse: Vec<Candidate> = (0..=last).step_by(FINENESS).map(&mut cost_at).collect();
        let mut best = coarse.iter().copied().fold((f64::INFINITY, 0, [f64::NAN; 3]), lower);
        // The grid is too coarse to rank peaks of about one height, so each gets its own search.
        for (k, mut peak) in coarse.iter().copied().enumerate() {
            let neighbours = &coarse[k.saturating_sub(1)..GRID_POINTS.min(k + 2)];
            let rise = largest(neighbours.iter().map(|one| one.0)) - peak.0;
            if neighbours.iter().any(|one| one.0 < peak.0) || peak.0 - rise > best.0 {
                continue;
            }
            let mut step = FINENESS;
            while step > 1 {
                let points = peak.1.saturating_sub(step)..=(peak.1 + step).min(last);
                step /= 4;
                peak = points.step_by(step).map(&mut cost_at).fold(peak, lower);
            }
            best = lower(best, peak);
        }
        let [residual, spare, variance] = best.2;
        -0.5 * (residual * residual / (spare * variance) + (variance / spare).ln())
            - LOG_ROOT_TWO_PI
    }
}
