//! A Student-t prior on the intercept, as a mixture of Normal priors.
//!
//! The t distribution is a Normal whose precision is multiplied by a Gamma(df / 2, df / 2)
//! variable. The trapezoid rule over that variable's logarithm converges geometrically. Each of its
//! nodes changes the posterior under the unmultiplied prior by a term of rank one.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::gauss::Rule;
use super::{log_sum_exp, probabilities};

const NEGLIGIBLE: f64 = 30.0;
/// On each side of a precision of one.
const MAX_NODES: usize = 2000;
/// On both sides, under a Cauchy prior.
const USUAL_NODES: usize = 120;
/// A precision small enough to be as good as flat.
const LOG_FLAT: f64 = -600.0;
const MAX_MODE_STEPS: usize = 500;
/// With less, the data say nothing of the intercept.
pub const MIN_GAIN: f64 = 1e-290;

#[derive(Clone, Serialize, Deserialize)]
pub struct StudentIntercept {
    pub df: f64,
    /// The intercept, in scales from the prior's centre, is the product of this unit vector with `w`.
    pub direction: Vec<f64>,
    #[serde(skip)]
    nodes: OnceLock<[Vec<(f64, f64)>; 2]>,
}

/// The standardised intercept given sigma, under a standard Normal prior.
pub struct Intercept {
    pub mean: f64,
    pub variance: f64,
    /// One less the variance.
    pub gain: f64,
    /// The part of the misfit that would vanish under a flat prior, and the rest.
    pub own_misfit: f64,
    pub other_misfit: f64,
}

impl Intercept {
    /// What a prior of this precision divides the mean and the variance by.
    pub fn divisor(&self, precision: f64) -> f64 {
        self.gain + precision * self.variance
    }

    /// The multiple of its covariance with the intercept, times the intercept's mean, that a prior
    /// of this precision takes from any quantity's mean. Its variance loses the same multiple of
    /// that covariance squared.
    pub fn shrinkage(&self, precision: f64) -> f64 {
        (precision - 1.0) / self.divisor(precision)
    }
}

/// The precisions that matter at one sigma.
pub struct Scales {
    precisions: Vec<f64>,
    /// Their terms of the evidence, less its normaliser under the standard prior and less
    /// `log_common`, which may be large enough to round their differences away.
    log_terms: Vec<f64>,
    log_common: f64,
    /// Whether the nodes ran out first. The last term is then too high, so that it gets noticed.
    pub truncated: bool,
}

impl Scales {
    pub fn log_total(&self) -> f64 {
        self.log_common + log_sum_exp(self.log_terms.iter().copied())
    }

    /// The posterior of the [`Intercept::shrinkage`].
    pub fn shrinkages(&self, intercept: &Intercept) -> Rule {
        let nodes = self.precisions.iter().map(|&one| intercept.shrinkage(one)).collect();
        Rule { nodes, weights: probabilities(self.log_terms.iter().copied()) }
    }

    /// The same on as few nodes as give the intercept's own distribution, which varies the most.
    pub fn few_shrinkages(&self, intercept: &Intercept) -> Rule {
        let (all, variance) = (self.shrinkages(intercept), intercept.variance);
        if !variance.is_normal() {
            return all;
        }
        let log_divisor = |&precision: &f64| match (precision - 1.0) * variance {
            change if change > -0.5 => change.ln_1p(),
            _ => intercept.divisor(precision).ln(),
        };
        let nodes = self.precisions.iter().map(log_divisor).collect();
        let logs = Rule { nodes, weights: all.weights.clone() };
        let distance = intercept.mean / (variance * logs.mean_of(|log| log).exp()).sqrt();
        let probes = |change: f64| {
            let (stretch, shift) = ((0.5 * change).exp(), 2.0 * distance * (0.5 * change).sinh());
            [-stretch + shift, -4.0 * stretch + shift, -4.0 * stretch - shift]
        };
        logs.shortened(&[4, 8, 16], probes).map_or(all, |Rule { nodes, weights }| Rule {
            nodes: nodes.into_iter().map(|log| -(-log).exp_m1() / variance).collect(),
            weights,
        })
    }
}

impl StudentIntercept {
    pub fn new(df: f64, direction: Vec<f64>) -> Self {
        Self { df, direction, nodes: OnceLock::new() }
    }

    /// Precisions and their log probabilities, from one upwards and then downwards.
    fn find_nodes(&self) -> [Vec<(f64, f64)>; 2] {
        let half = 0.5 * self.df;
        let step = (0.6 / (half + 0.5).sqrt()).min(0.4);
        let constant = half * (half.ln() - 1.0) - libm::lgamma(half) + step.ln();
        let side = |first: usize, step: f64| {
            let logs = (first..MAX_NODES).map(|index| index as f64 * step);
            logs.take_while(|log| log.abs() < -LOG_FLAT)
                .map(|log| (log.exp(), constant + half * (log - log.exp_m1())))
                .collect()
        };
        [side(0, step), side(1, -step)]
    }

    /// With `for_variance`, also the precisions on which only the intercept's variance rests.
    pub fn scales(&self, intercept: &Intercept, for_variance: bool) -> Scales {
        let mut found = Scales {
            precisions: Vec::with_capacity(USUAL_NODES),
            log_terms: Vec::with_capacity(USUAL_NODES),
            log_common: -0.5 * intercept.other_misfit,
            truncated: false,
        };
        let (mut top, mut top_spread) = (f64::NEG_INFINITY, f64::NEG_INFINITY);
        let sides = self.nodes.get_or_init(|| self.find_nodes());
        for (nodes, rising) in sides.iter().zip([true, false]) {
            for (index, &(precision, log_prior)) in nodes.iter().enumerate() {
                let divisor = intercept.divisor(precision);
                let ceiling = log_prior + 0.5 * (precision / divisor).ln();
                let mut term = ceiling - 0.5 * intercept.own_misfit * (precision / divisor);
                top = top.max(term);
                // Only towards a flat prior can the misfit fall, and never below zero.
                let mut matters = if rising { term } else { ceiling } > top - NEGLIGIBLE;
                if for_variance {
                    let spread = term - divisor.ln();
                    top_spread = top_spread.max(spread);
                    matters |= spread > top_spread - NEGLIGIBLE;
                }
                if matters && index + 1 == nodes.len() {
                    (found.truncated, term) = (true, ceiling);
                }
                found.precisions.push(precision);
                found.log_terms.push(term);
                if !matters {
                    break;
                }
            }
        }
        found
    }

    /// What takes the place of `-z² / 2` in the log density of a quantity that is standard Normal
    /// under the standard prior, and has this `covariance` with the intercept. It is a ratio of
    /// evidences, so it holds however far `z` moves the intercept.
    pub fn log_height(&self, before: Intercept, z: f64, covariance: f64) -> f64 {
        let (mean, gain) = (before.mean + covariance * z, before.gain + covariance * covariance);
        if gain <= MIN_GAIN {
            return -0.5 * z * z;
        }
        let estimate = if before.gain > MIN_GAIN { before.mean / before.gain } else { 0.0 };
        let after = Intercept {
            mean,
            variance: (before.variance - covariance * covariance).max(0.0),
            gain,
            own_misfit: mean * (mean / gain),
            other_misfit: (z - covariance * estimate).powi(2) * (before.gain / gain),
        };
        let before = Intercept { other_misfit: 0.0, ..before };
        self.scales(&after, false).log_total() - self.scales(&before, false).log_total()
    }

    /// The shrinkage that gives the mode, and the log density there up to a constant. Reweighting
    /// starts from a tight prior and from a flat one, as the modes may be two.
    pub fn mode(&self, intercept: &Intercept) -> (f64, f64) {
        let climb = |mut precision: f64| {
            let square = |precision| (intercept.mean / intercept.divisor(precision)).powi(2);
            for _ in 0..MAX_MODE_STEPS {
                let before = precision;
                precision = ((self.df + 1.0) / (self.df + square(before))).max(LOG_FLAT.exp());
                if (precision / before - 1.0).abs() < 1e-12 {
                    break;
                }
            }
            let pull = (precision / intercept.divisor(precision)).powi(2) * intercept.variance;
            let penalty = (self.df + 1.0) * (square(precision) / self.df).ln_1p();
            let cost = intercept.other_misfit + intercept.own_misfit * pull + penalty;
            (intercept.shrinkage(precision), -0.5 * cost)
        };
        let (tight, flat) = (climb(1.0), climb(LOG_FLAT.exp()));
        if flat.1 > tight.1 { flat } else { tight }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::*;
    use crate::numeric::special::LOG_ROOT_TWO_PI;

    #[test]
    fn precise_data_have_the_cauchy_density_as_their_evidence() {
        for mean in [0.0, 2.0, 1e9] {
            let own_misfit = mean * mean;
            let known = Intercept { mean, variance: 0.0, gain: 1.0, own_misfit, other_misfit: 0.0 };
            let found = StudentIntercept::new(1.0, vec![1.0]).scales(&known, true);
            let expected = -(PI * (1.0 + own_misfit)).ln();
            assert!(!found.truncated);
            assert!((found.log_total() - LOG_ROOT_TWO_PI - expected).abs() < 1e-9);
        }
    }
}
