//! Ranks, and the Normal scores that replace draws so that no tail is too heavy to diagnose.

use std::f64::consts::TAU;

use crate::numeric::special::normal_cdf;

/// The Normal quantile for each rank among some values, and for each rank halfway between two.
pub struct Scores(Vec<f64>);

impl Scores {
    pub fn new(count: usize) -> Self {
        let (mut scores, mut z) = (vec![0.0; 2 * count - 1], 0.0);
        for place in (0..count - 1).rev() {
            // Blom's offsets, and Halley's method from the neighbouring score.
            let probability = (place as f64 / 2.0 + 0.625) / (count as f64 + 0.25);
            loop {
                let excess = normal_cdf(z) - probability;
                let step = excess * TAU.sqrt() * (0.5 * z * z).exp();
                z -= step / (1.0 + 0.5 * z * step);
                if step.abs() < 4e-4 {
                    break;
                }
            }
            (scores[place], scores[2 * count - 2 - place]) = (z, -z);
        }
        Self(scores)
    }
}

/// Values in order, each with its first position.
pub struct Ranking(Vec<(f64, usize)>);

impl Ranking {
    pub fn of(values: &[f64]) -> Self {
        // Integers in the order of the floats sort twice as fast.
        let flip = |bits: i64| bits ^ (((bits >> 63) as u64) >> 1) as i64;
        let mut keys: Vec<_> =
            values.iter().map(|value| flip(value.to_bits() as i64)).zip(0..).collect();
        keys.sort_unstable_by_key(|pair| pair.0);
        Self(
            keys.into_iter()
                .map(|(key, place)| (f64::from_bits(flip(key) as u64), place))
                .collect(),
        )
    }

    /// The ranking of the distances from the median, of an even number of values.
    pub fn folded(mut self) -> Self {
        let half = self.0.len() / 2;
        let median = self.0[half - 1].0 / 2.0 + self.0[half].0 / 2.0;
        self.0.iter_mut().for_each(|(value, _)| *value = (*value - median).abs());
        // This leaves two ascending runs, which the stable sort only has to merge.
        self.0[..half].reverse();
        self.0.sort_by_key(|pair| pair.0.to_bits());
        self
    }

    /// Each value's score, in their first order. Equal values share their average rank.
    pub fn scores(&self, scores: &Scores) -> Vec<f64> {
        let (mut found, mut first) = (vec![0.0; self.0.len()], 0);
        for equal in self.0.chunk_by(|a, b| a.0 == b.0) {
            equal
                .iter()
                .for_each(|&(_, place)| found[place] = scores.0[2 * first + equal.len() - 1]);
            first += equal.len();
        }
        found
    }
}
