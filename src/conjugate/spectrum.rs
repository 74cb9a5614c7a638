//! A Gaussian likelihood and a Normal prior, diagonalised together once for every sigma.
//!
//! The parameters are linear in variables `w`, which given sigma are independent Normals. Along a
//! direction with a proper prior, `w` is standard Normal a priori and the data say that
//! `signal = strength * w + noise`. Along a flat one, `w` is the noise itself.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::student::{Intercept, MIN_GAIN, StudentIntercept};
use super::{hypot, safe_norm};
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{Lanes, widest};

/// From this many informed directions on, their terms are worth summing in vectors.
const MANY: usize = 32;

/// The sum of the logarithms of the signals' variances, and of the signals' squares over those.
/// Its squares may overflow.
#[pulp::with_simd(log_volume_and_conflict = widest())]
#[inline(always)]
fn log_volume_and_conflict_with<S: Simd>(
    simd: S,
    strength: &[f64],
    signal: &[f64],
    sigma: f64,
) -> f64 {
    let (vectors, mut sum) = (strength.len() / S::F64_LANES, Lanes::splat(simd, 0.0));
    for index in 0..vectors {
        let (strength, signal) =
            (Lanes::load(simd, strength, index), Lanes::load(simd, signal, index));
        let variance = strength * strength + sigma * sigma;
        sum = sum + variance.ln() + signal * signal / variance;
    }
    let rest =
        strength.iter().zip(signal).skip(vectors * S::F64_LANES).map(|(strength, signal)| {
            let variance = strength * strength + sigma * sigma;
            variance.ln() + signal * signal / variance
        });
    sum.sum() + rest.sum::<f64>()
}

/// The variables are the flat ones, then those that the data inform, then the rest.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spectrum {
    pub size: usize,
    pub flat: usize,
    pub strength: Vec<f64>,
    pub signal: Vec<f64>,
    /// Of the part of the response that no column reaches.
    pub residual_norm: f64,
    /// The number of rows.
    pub count: f64,
    /// What the rows' weights and the flat directions' volume add to the log evidence.
    pub log_constant: f64,
    /// If there is one, the rest describes the Normal prior of the same location and scale.
    pub student: Option<StudentIntercept>,
}

/// Independent Normal variables.
#[derive(Clone)]
pub struct Normals {
    pub means: Vec<f64>,
    pub sds: Vec<f64>,
}

impl Spectrum {
    /// That of a model with no parameter but sigma.
    pub fn of_noise(residual_norm: f64, count: f64, log_constant: f64) -> Self {
        Self { residual_norm, count, log_constant, ..Self::default() }
    }

    /// Each informed direction's strength and signal, over the signal's standard deviation.
    fn standardised(&self, sigma: f64) -> impl Iterator<Item = (f64, f64, f64)> + Clone {
        self.strength.iter().zip(&self.signal).map(move |(&strength, &signal)| {
            let total = hypot(sigma, strength);
            (strength / total, signal / total, sigma / total)
        })
    }

    /// The posterior of `w` under the Normal prior.
    pub fn given(&self, sigma: f64) -> Normals {
        let (mut means, mut sds) = (vec![0.0; self.size], vec![1.0; self.size]);
        sds[..self.flat].fill(sigma);
        for (j, (strength, signal, sd)) in (self.flat..).zip(self.standardised(sigma)) {
            (means[j], sds[j]) = (strength * signal, sd);
        }
        Normals { means, sds }
    }

    /// How many dimensions of the response no column reaches.
    pub fn residual_freedom(&self) -> f64 {
        self.count - (self.flat + self.strength.len()) as f64
    }

    /// The order of magnitude of sigma.
    pub fn rough_sigma(&self) -> f64 {
        let by_residual = self.residual_norm / self.residual_freedom().max(1.0).sqrt();
        let by_signal = safe_norm(self.signal.iter().chain(&self.strength).copied());
        [by_residual, by_signal].into_iter().find(|&guess| guess > 0.0).unwrap_or(1.0)
    }

    /// The least sum of squared residuals over sigma², plus squared distance from the Normal prior.
    pub fn misfit(&self, sigma: f64) -> f64 {
        let conflict = self.standardised(sigma).map(|(_, signal, _)| signal * signal);
        (self.residual_norm / sigma).powi(2) + conflict.sum::<f64>()
    }

    /// The part of the log evidence that does not depend on sigma.
    fn constant(&self) -> f64 {
        self.log_constant - (self.count - self.flat as f64) * LOG_ROOT_TWO_PI
    }

    /// What the log evidence under the Normal prior would be with no misfit.
    pub fn log_normaliser(&self, sigma: f64) -> f64 {
        // Multiplying saves most of the logarithms.
        let (mut log_volume, mut volume) = (0.0, 1.0);
        for &strength in &self.strength {
            let total = hypot(sigma, strength);
            if (1e-290..1e290).contains(&(volume * total)) {
                volume *= total;
            } else {
                log_volume += volume.ln();
                volume = total;
            }
        }
        self.constant() - log_volume - volume.ln() - self.residual_freedom() * sigma.ln()
    }

    /// What the data say of a Student-t intercept.
    pub fn intercept(&self, student: &StudentIntercept, sigma: f64) -> Intercept {
        let (informed, rest) = student.direction[self.flat..].split_at(self.strength.len());
        let terms: Vec<_> = self.standardised(sigma).zip(informed).collect();
        let (mut mean, mut gain, mut variance) = (0.0, 0.0, rest.iter().map(|u| u * u).sum());
        for &((strength, signal, sd), u) in &terms {
            mean += u * strength * signal;
            gain += (u * strength).powi(2);
            variance += (u * sd).powi(2);
        }
        // The two misfits are summed apart, since either may be far the larger.
        let estimate = if gain > MIN_GAIN { mean / gain } else { 0.0 };
        let others = terms
            .iter()
            .map(|((strength, signal, _), u)| (signal - *u * strength * estimate).powi(2));
        let other_misfit = (self.residual_norm / sigma).powi(2) + others.sum::<f64>();
        Intercept { mean, variance, gain, own_misfit: mean * estimate, other_misfit }
    }

    /// The log-likelihood of sigma, with the other parameters integrated out.
    pub fn log_marginal(&self, sigma: f64) -> f64 {
        if self.student.is_none() && self.strength.len() >= MANY && (1e-100..1e100).contains(&sigma)
        {
            let terms = log_volume_and_conflict(&self.strength, &self.signal, sigma);
            let misfit = terms + (self.residual_norm / sigma).powi(2);
            if misfit.is_finite() {
                return self.constant() - self.residual_freedom() * sigma.ln() - 0.5 * misfit;
            }
        }
        self.log_normaliser(sigma)
            + match &self.student {
                Some(student) => student.scales(&self.intercept(student, sigma), false).log_total(),
                None => -0.5 * self.misfit(sigma),
            }
    }

    /// The log of likelihood times prior at the best other parameters, up to a constant.
    pub fn log_profile(&self, sigma: f64) -> f64 {
        -self.count * sigma.ln()
            + match &self.student {
                Some(student) => student.mode(&self.intercept(student, sigma)).1,
                None => -0.5 * self.misfit(sigma),
            }
    }
}
