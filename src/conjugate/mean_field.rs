//! Variational Bayes for the linear model, with the coefficients independent of sigma.
//!
//! Each factor's best form, given the other, is known: Normal for the coefficients, and for sigma
//! its posterior from the expected sum of squares. So coordinate ascent needs only the spectrum.

use super::safe_norm;
use super::sigma::{SigmaPosterior, SigmaPrior};
use super::spectrum::{Normals, Spectrum};
use crate::error::Result;
use crate::numeric::special::LOG_ROOT_TWO_PI;

const MAX_STEPS: usize = 1000;
const TOLERANCE: f64 = 1e-9;

/// The coefficients' factor, and how it was found.
pub struct MeanField {
    pub(super) normals: Normals,
    /// Whether the coefficients' prior scales with sigma, and so acts as further rows.
    scaled: bool,
    /// The sigma at which `normals` is the posterior.
    typical: f64,
    /// The evidence lower bound after each step.
    pub history: Vec<f64>,
    pub converged: bool,
}

impl MeanField {
    /// Both factors, from a first guess at sigma.
    pub fn fit(
        spectrum: &Spectrum,
        prior: &SigmaPrior,
        scaled: bool,
        start: f64,
    ) -> Result<(Self, SigmaPosterior)> {
        let normals = spectrum.given(1.0);
        let mut fit = Self { normals, scaled, typical: start, history: vec![], converged: false };
        loop {
            fit.normals = spectrum.given(if scaled { 1.0 } else { fit.typical });
            if scaled {
                fit.normals.sds.iter_mut().for_each(|sd| *sd *= fit.typical);
            }
            let alone = Spectrum::of_noise(
                spectrum.residual_norm.hypot(fit.expected_misfit(spectrum)),
                spectrum.count + if scaled { spectrum.size as f64 } else { 0.0 },
                spectrum.log_constant,
            );
            let sigma = SigmaPosterior::new(alone, prior.clone())?;
            fit.history.push(sigma.log_evidence() + fit.entropy_and_prior(spectrum));
            let change = sigma.mean_of(|sigma| (fit.typical / sigma).powi(2)).powf(-0.5);
            fit.converged = (change - 1.0).abs() < TOLERANCE;
            if fit.converged || sigma.is_diffuse || fit.history.len() == MAX_STEPS {
                return Ok((fit, sigma));
            }
            fit.typical *= change;
        }
    }

    /// How many variables have sigma as their scale.
    fn own(&self, spectrum: &Spectrum) -> usize {
        if self.scaled { spectrum.size } else { spectrum.flat }
    }

    /// The norm of all that sigma is the scale of at `w`, but for what no column reaches.
    /// The signal is multiplied by `share`.
    fn misfit(&self, spectrum: &Spectrum, w: &[f64], share: f64) -> f64 {
        let informed = spectrum.signal.iter().zip(&spectrum.strength).zip(&w[spectrum.flat..]);
        let residuals = informed.map(|((signal, strength), w)| share * signal - strength * w);
        safe_norm(residuals.chain(w[..self.own(spectrum)].iter().copied()))
    }

    /// The root of its mean square.
    fn expected_misfit(&self, spectrum: &Spectrum) -> f64 {
        let Normals { means, sds } = &self.normals;
        self.misfit(spectrum, means, 1.0).hypot(self.misfit(spectrum, sds, 0.0))
    }

    /// The terms of the bound that sigma has no part in.
    fn entropy_and_prior(&self, spectrum: &Spectrum) -> f64 {
        let Normals { means, sds } = &self.normals;
        let entropy = sds.iter().filter(|&&sd| sd > 0.0).map(|sd| sd.ln() + 0.5 + LOG_ROOT_TWO_PI);
        let others = means.iter().zip(sds).skip(self.own(spectrum));
        let penalty = others.map(|(mean, sd)| 0.5 * (mean * mean + sd * sd) + LOG_ROOT_TWO_PI);
        entropy.sum::<f64>() - penalty.sum::<f64>()
    }

    /// The log of the posterior's density over the approximation's, up to a constant.
    pub fn log_weight(&self, spectrum: &Spectrum, w: &[f64], sigma: f64) -> f64 {
        let (found, expected) = (self.misfit(spectrum, w, 1.0), self.expected_misfit(spectrum));
        let excess = |scale: f64| (found / scale).powi(2) - (expected / scale).powi(2);
        0.5 * (excess(self.typical) - excess(sigma))
    }
}
