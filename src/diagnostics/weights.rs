//! Importance weights, and how far they can be trusted.

use super::pareto::Tail;
use crate::numeric::{dot, exp_in_place};

/// Weights that all stay below this many times their mean are harmless, whatever their shape.
const HARMLESS_WEIGHT: f64 = 5.0;
/// Weights that differ by less than this share differ by their rounding.
const EQUAL: f64 = 1e-6;
/// Fewer weights than this say nothing of their tail.
const FEWEST: usize = 25;

/// With a mean of one, or all NaN if every one is zero.
pub struct Weights {
    pub values: Vec<f64>,
    /// The logarithm of the mean that they had.
    pub log_mean: f64,
}

impl Weights {
    pub fn from_logs(logs: &[f64]) -> Self {
        let largest = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut values: Vec<f64> = logs.iter().map(|log| log - largest).collect();
        exp_in_place(&mut values);
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        values.iter_mut().for_each(|weight| *weight /= mean);
        Self { values, log_mean: largest + mean.ln() }
    }

    pub fn largest(&self) -> f64 {
        self.values.iter().copied().fold(f64::NAN, f64::max)
    }

    /// The Pareto shape, and the tail if there is one to fit.
    fn tail(&self, efficiency: f64) -> (f64, Option<Tail>) {
        let largest = self.largest();
        match Tail::of(&self.values, efficiency).filter(|_| largest > 1.0 + EQUAL) {
            Some(tail) => (tail.shape, Some(tail)),
            None if self.values.is_empty() => (f64::NAN, None),
            None if largest <= HARMLESS_WEIGHT && self.values.len() >= FEWEST => {
                (f64::NEG_INFINITY, None)
            }
            None => (f64::INFINITY, None),
        }
    }

    pub fn shape(&self) -> f64 {
        self.tail(1.0).0
    }

    /// Whether weights far larger than those seen are to be expected. Their region is then missed
    /// in most runs, and no diagnostic of the draws could tell.
    pub fn are_heavy(&self, most_shape: f64) -> bool {
        !(0.0..=HARMLESS_WEIGHT).contains(&self.largest()) && self.shape() > most_shape
    }

    /// A chain accepts at the rate of the mean of the smaller of two weights.
    pub fn acceptance(&self) -> f64 {
        let mut sorted = self.values.clone();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        let count = sorted.len() as f64;
        let total: f64 = sorted.iter().enumerate().map(|(larger, w)| larger as f64 * w).sum();
        (2.0 * total / (count * (count - 1.0))).max(0.0)
    }

    /// About how many steps of such a chain make an independent draw.
    pub fn correlation_time(&self) -> f64 {
        let mean_square = dot(&self.values, &self.values) / self.values.len() as f64;
        (2.0 * mean_square - 1.0).max(2.0 / self.acceptance() - 1.0)
    }
}

/// From one row's log-likelihood in each draw: the logarithm of its predictive density without it
/// by Pareto-smoothed importance sampling, the same with it, the weights' shape, and the largest of
/// them. The draws have `log_weights` of their own, whose exponentials have a mean of one.
pub fn leave_one_out(log_likelihoods: &[f64], log_weights: &[f64], efficiency: f64) -> [f64; 4] {
    let weighted = |sign: f64| {
        let logs: Vec<f64> =
            log_weights.iter().zip(log_likelihoods).map(|(w, l)| w + sign * l).collect();
        Weights::from_logs(&logs)
    };
    let (with, without) = (weighted(1.0), weighted(-1.0));
    let (shape, tail) = without.tail(efficiency);
    // Before smoothing, both the weights and their products with the likelihood have a known mean.
    let (mut total, mut predicted, largest) = (0.0, 0.0, without.largest());
    for (&k, smoothed) in tail.iter().flat_map(|tail| tail.members.iter().zip(tail.smoothed())) {
        let change = smoothed.min(largest) - without.values[k];
        total += change;
        predicted += change / without.values[k] * log_weights[k].exp();
    }
    let count = log_likelihoods.len() as f64;
    [
        (predicted / count).ln_1p() - (total / count).ln_1p() - without.log_mean,
        with.log_mean,
        shape,
        largest,
    ]
}
