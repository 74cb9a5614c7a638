//! The posterior of sigma under any prior, by quadrature over its logarithm.

use std::sync::Arc;

use super::gauss::Rule;
use super::predict::Query;
use super::quadrature::{NEGLIGIBLE, Quadrature, maximise};
use super::spectrum::Spectrum;
use crate::distribution::Univariate;
use crate::error::Result;
use crate::runtime::Job;

/// Distances from the first guess at log sigma, at which the search starts its panels.
const REACH: [f64; 12] = [0., 1., 2., 4., 8., 16., 32., 64., 128., 192., 256., 320.];
/// Keeps sigma itself within float64.
const LOG_LIMIT: f64 = 700.0;

type SharedLogDensity = Arc<dyn Fn(f64) -> f64 + Send + Sync>;

#[derive(Clone)]
pub struct SigmaPrior {
    /// Normalised over the positive numbers, unless it is flat.
    pub log_density: SharedLogDensity,
    pub support: [f64; 2],
    /// Panels end at these, so that none hides a kink or a spike.
    pub quantiles: Vec<f64>,
    /// The density falls as sigma to minus this power.
    pub tail_power: f64,
}

impl SigmaPrior {
    /// The probabilities of the `quantiles`.
    const MARKS: [f64; 5] = [1e-9, 0.1, 0.5, 0.9, 1.0 - 1e-9];

    /// Only its positive part is used.
    pub fn of(prior: impl Univariate + 'static) -> Self {
        let ([low, high], log_share) = (prior.support(), prior.tails(0.0)[1].ln());
        Self {
            support: [low.max(0.0), high],
            quantiles: Self::MARKS.map(|below| prior.quantile([below, 1.0 - below])).to_vec(),
            tail_power: prior.tail_power(),
            log_density: Arc::new(move |sigma| prior.log_density(sigma) - log_share),
        }
    }

    pub fn flat() -> Self {
        let (support, quantiles) = ([0.0, f64::INFINITY], Vec::new());
        Self { log_density: Arc::new(|_| 0.0), support, quantiles, tail_power: 0.0 }
    }
}

/// Likelihood times prior, as a function of `x = log(sigma) - log_unit`.
struct Joint {
    spectrum: Spectrum,
    prior: SigmaPrior,
    log_unit: f64,
}

impl Joint {
    fn sigma(&self, x: f64) -> f64 {
        (x + self.log_unit).exp().max(self.prior.support[0]).min(self.prior.support[1])
    }

    /// The log prior at `x` plus `rest`, which is given sigma.
    fn log_prior_plus(&self, x: f64, rest: impl Fn(f64) -> f64) -> f64 {
        let sigma = self.sigma(x);
        (self.prior.log_density)(sigma) + rest(sigma)
    }

    /// The log density of `x`, up to the evidence.
    fn log_density(&self, x: f64) -> f64 {
        self.log_prior_plus(x, |sigma| self.spectrum.log_marginal(sigma) + x)
    }

    fn edges(&self) -> Vec<f64> {
        let SigmaPrior { support, quantiles, .. } = &self.prior;
        let [low, high] = support.map(|end| end.ln().clamp(-LOG_LIMIT, LOG_LIMIT) - self.log_unit);
        let marks = support.iter().chain(quantiles).map(|mark| mark.ln() - self.log_unit);
        let mut edges: Vec<f64> = (REACH.into_iter().chain(REACH.map(|reach| 0.0 - reach)))
            .chain(marks.filter(|mark| mark.is_finite()))
            .map(|edge| edge.max(low).min(high))
            .collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        edges
    }
}

pub struct SigmaPosterior {
    joint: Joint,
    edges: Vec<f64>,
    pub(super) quadrature: Quadrature,
    /// As in [`SigmaPrior`]. The posterior is improper unless it is above one.
    pub tail_power: f64,
    /// Whether mass that matters lies beyond the panels.
    pub is_diffuse: bool,
}

impl SigmaPosterior {
    pub fn new(spectrum: Spectrum, prior: SigmaPrior) -> Result<Self> {
        let tail_power = spectrum.count - spectrum.flat as f64 + prior.tail_power;
        // The highest finite moment that is needed. A t intercept's variance grows with sigma too.
        let by_intercept = spectrum.student.as_ref().map_or(0.0, |student| 2.0 - student.df);
        let powers = [1.0, 2.0, by_intercept].into_iter().filter(|power| tail_power > power + 1.0);
        let [low, high] = prior.support;
        let joint =
            Joint { log_unit: spectrum.rough_sigma().max(low).min(high).ln(), spectrum, prior };
        let (edges, tilt) = (joint.edges(), powers.fold(0.0, f64::max));
        let quadrature = Quadrature::new(&|x| joint.log_density(x), &edges, tilt)?;
        let at_ends = [edges[0], edges[edges.len() - 1]].map(|x| joint.log_density(x));
        let leaks = |end: usize| at_ends[end] > quadrature.log_integral - 0.5 * NEGLIGIBLE;
        let is_diffuse = (low == 0.0 && leaks(0)) || (high == f64::INFINITY && leaks(1));
        Ok(Self { joint, edges, quadrature, tail_power, is_diffuse })
    }

    /// The sigmas of a rule over the variable of integration.
    pub(super) fn sigmas(&self, mut rule: Rule) -> Rule {
        rule.nodes.iter_mut().for_each(|node| *node = self.joint.sigma(*node));
        rule
    }

    pub fn log_evidence(&self) -> f64 {
        self.quadrature.log_integral + self.joint.log_unit
    }

    /// The mean of a function that is smooth in sigma.
    pub fn mean_of(&self, function: impl Fn(f64) -> f64) -> f64 {
        self.quadrature.rule.mean_of(|x| function(self.joint.sigma(x)))
    }

    /// The log of a function's mean, by a quadrature of its own, since it may be steep.
    pub fn log_mean_of(&self, log_function: impl Fn(f64) -> f64) -> Result<f64> {
        let joint = &self.joint;
        let log_density = |x| {
            joint.log_prior_plus(x, |sigma| {
                joint.spectrum.log_marginal(sigma) + x + log_function(sigma)
            })
        };
        let tilted = Quadrature::new(&log_density, &self.edges, 0.0)?;
        Ok(tilted.log_integral - self.quadrature.log_integral)
    }

    pub fn mean_and_sd(&self) -> (f64, f64) {
        let (mean, sd) = self.sigmas(self.quadrature.rule.clone()).mean_and_sd();
        let if_finite = |power, value| if self.tail_power > power { value } else { f64::INFINITY };
        (if_finite(2.0, mean), if_finite(3.0, sd))
    }

    fn log_density(&self, sigma: f64) -> f64 {
        let Joint { spectrum, prior, .. } = &self.joint;
        match sigma > 0.0 && sigma < f64::INFINITY {
            true => (prior.log_density)(sigma) + spectrum.log_marginal(sigma) - self.log_evidence(),
            false => f64::NEG_INFINITY,
        }
    }

    /// Whether the density stays above zero as sigma vanishes, so that `1 / sigma` has no mean.
    pub(super) fn reaches_zero(&self) -> bool {
        let logs = [-200.0, -100.0].map(|x| self.log_density((x + self.joint.log_unit).exp()));
        logs[0] - logs[1] > -1e-6
    }

    fn cdf(&self, sigma: f64) -> f64 {
        self.quadrature.cdf(sigma.max(0.0).ln() - self.joint.log_unit)
    }

    pub fn quantile(&self, probability: f64) -> f64 {
        self.joint.sigma(self.quadrature.quantile(probability))
    }

    pub fn support(&self) -> [f64; 2] {
        self.joint.prior.support
    }

    /// Replaces `values` by the answers to a query for the cdf, quantiles or log densities there.
    pub fn ask(&self, query: Query, values: &mut [f64], job: &Job) -> Result<()> {
        let quantile = |probability: f64| match probability {
            0.0 | 1.0 => self.support()[probability as usize],
            _ => self.quantile(probability),
        };
        job.fill(values, |_, values| {
            match query {
                Query::Cdf => values.iter_mut().for_each(|value| *value = self.cdf(*value)),
                Query::Quantile => values.iter_mut().for_each(|value| *value = quantile(*value)),
                _ => values.iter_mut().for_each(|value| *value = self.log_density(*value)),
            }
            Ok(())
        })
    }

    /// Sigma's own mode or, if `joint`, its value at the mode of all the parameters.
    pub fn mode(&self, joint: bool) -> Result<f64> {
        let likelihood = if joint { Spectrum::log_profile } else { Spectrum::log_marginal };
        let density =
            |x| self.joint.log_prior_plus(x, |sigma| likelihood(&self.joint.spectrum, sigma));
        let (x, height) = maximise(&density, &self.edges)?;
        let on_bound = density(self.edges[0]) >= height - 1e-9;
        Ok(if on_bound { self.joint.prior.support[0] } else { self.joint.sigma(x) })
    }
}
