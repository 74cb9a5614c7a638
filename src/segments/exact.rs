//! Each segment's exact posterior, under the default priors that its own rows set.

use faer::Mat;

use super::rows::{Segment, regular_statistics};
use super::{Answer, Estimator, named, student};
use crate::conjugate::{
    Diagonal, Exact, InverseGamma, Noise, ParameterPrior, Query, Scratch, SigmaPrior, Summaries,
};
use crate::distribution::{Named, Univariate};
use crate::error::Result;
use crate::family::SIGMA;
use crate::model::{Joint, Shape};
use crate::priors::{self, Design, Inverse, Response};
use crate::regression::Specification;
use crate::runtime::Job;
use crate::statistics::{Solution, Statistics};

pub enum SigmaChoice {
    Default,
    Known(f64),
    Given(SigmaPrior),
}

pub struct ExactPosteriors {
    pub specification: Specification,
    /// For the intercept and each coefficient: whether it gets a default prior.
    pub unset: Vec<bool>,
    /// A conjugate prior takes its place.
    pub sigma: SigmaChoice,
    /// The probability on each side of an interval.
    pub tail: f64,
}

impl Estimator for ExactPosteriors {
    type Scratch = Scratch;

    fn parameters(&self) -> usize {
        let has_sigma = !matches!(self.sigma, SigmaChoice::Known(_));
        usize::from(self.specification.intercept) + self.specification.columns + has_sigma as usize
    }

    fn estimate(
        &self,
        segment: &mut Segment<'_>,
        answer: Answer<'_>,
        scratch: &mut Scratch,
        job: &Job,
    ) -> Result<Option<u64>> {
        let intercept = self.specification.intercept;
        let Some((statistics, fit)) = regular_statistics(&segment.alone().rows, intercept, job)?
        else {
            return Ok(None);
        };
        let Some((diagonal, noise)) = self.posterior(&statistics, &fit, job)? else {
            return Ok(None);
        };
        let quick = match &noise {
            Noise::Unknown(prior) => diagonal.summaries(prior, self.tail, scratch)?,
            _ => None,
        };
        let whole = || self.summaries(&Exact::new(diagonal, noise, false)?, job);
        let Summaries { coefficients, rows } = quick.map_or_else(whole, Ok)?;
        answer.coefficients[0] = coefficients.constant;
        answer.coefficients[1..].copy_from_slice(&coefficients.coef);
        for (summary, row) in answer.summaries.iter_mut().zip(rows) {
            summary[..4].copy_from_slice(&row);
        }
        Ok(Some(statistics.totals.count))
    }
}

impl ExactPosteriors {
    /// `None` if the priors have no exact posterior, or the rows set no default.
    fn posterior(
        &self,
        statistics: &Statistics,
        fit: &Solution,
        job: &Job,
    ) -> Result<Option<(Diagonal, Noise)>> {
        let Specification { intercept, columns, ref origin, ref joint, .. } = self.specification;
        match *joint {
            Joint::Independent => {}
            Joint::Conjugate { ref mean, ref factor, shape, scale, .. } => {
                let first = usize::from(!intercept);
                let lower: Mat<f64> = factor.get(.., first..).transpose().to_owned();
                let diagonal =
                    Diagonal::joint(statistics, fit, mean[first..].to_vec(), lower, job)?;
                let noise = Noise::Conjugate(InverseGamma { shape, scale });
                return Ok(Some((diagonal, noise)));
            }
            _ => return Ok(None),
        }
        let spread = priors::own_spreads(statistics, intercept)[columns];
        if spread == 0.0 {
            return Ok(None);
        }
        let inverse = Inverse { root: fit.root.clone(), dependencies: fit.dependencies.clone() };
        let (design, response) =
            (Design { intercept, bases: &[], job }, Response::Additive { spread });
        let defaults = priors::defaults(design, statistics, Some(inverse), None, response)?;
        let prior = |j: usize| match self.specification.priors[j] {
            _ if self.unset[j] => {
                defaults.normals[j].map(|(loc, scale)| ParameterPrior::Normal { loc, scale })
            }
            known if known.is_known() => Some(ParameterPrior::LeftOut),
            bounded if bounded.low.is_finite() || bounded.high.is_finite() => None,
            given => match given.shape {
                Shape::Flat => Some(ParameterPrior::Flat),
                Shape::Normal { loc, scale } => Some(ParameterPrior::Normal { loc, scale }),
                Shape::Student { df, loc, scale } if j == 0 => {
                    Some(ParameterPrior::Student { df, loc, scale })
                }
                _ => None,
            },
        };
        let Some(priors) = (0..=columns).map(prior).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let origin = origin.clone().unwrap_or(defaults.origin);
        let noise = match &self.sigma {
            SigmaChoice::Known(sigma) => Noise::Known(*sigma),
            SigmaChoice::Given(prior) => Noise::Unknown(prior.clone()),
            SigmaChoice::Default => {
                let rate =
                    SIGMA.default_prior.1[0] / priors::noise_unit(statistics, intercept, true);
                Noise::Unknown(SigmaPrior::of(named("exponential", &[rate])))
            }
        };
        let diagonal = Diagonal::independent(statistics, fit, &priors, origin, job)?;
        Ok(Some((diagonal, noise)))
    }

    fn summaries(&self, exact: &Exact, job: &Job) -> Result<Summaries> {
        let coefficients = exact.coefficients();
        let constant = self.specification.intercept.then_some(&coefficients.constant);
        let means = constant.into_iter().chain(&coefficients.coef);
        let linear = means.zip(exact.sds()).zip(self.intervals(exact, job)?);
        let linear = linear.map(|((mean, sd), [low, high])| [mean.hi, sd, low, high]);
        let rows = linear.chain(self.sigma_summary(exact)).collect();
        Ok(Summaries { coefficients, rows })
    }

    fn ends(&self, distribution: &Named) -> [f64; 2] {
        [self.tail, 1.0 - self.tail].map(|below| distribution.quantile([below, 1.0 - below]))
    }

    /// Of any intercept and the coefficients.
    fn intervals(&self, exact: &Exact, job: &Job) -> Result<Vec<[f64; 2]>> {
        exact.with_parameters(&(0..exact.size()).collect::<Vec<_>>(), |parameters| {
            let Some(found) = exact.closed_form(parameters, job)? else {
                let mut ends = vec![[self.tail, 1.0 - self.tail]; exact.size()];
                exact.ask(Query::Quantile, parameters, ends.as_flattened_mut(), job)?;
                return Ok(ends);
            };
            let standard = self.ends(&student(found.df));
            let each = found.locs.iter().zip(&found.scales);
            Ok(each.map(|(loc, scale)| standard.map(|end| loc + scale * end)).collect())
        })
    }

    fn sigma_summary(&self, exact: &Exact) -> Option<[f64; 4]> {
        if let Some(InverseGamma { shape, scale }) = exact.variance() {
            let sigma = named("root_inverse_gamma", &[shape, scale]);
            let [low, high] = self.ends(&sigma);
            return Some([sigma.mean(), sigma.sd(), low, high]);
        }
        let sigma = exact.sigma()?;
        let (mean, sd) = sigma.mean_and_sd();
        Some([mean, sd, sigma.quantile(self.tail), sigma.quantile(1.0 - self.tail)])
    }
}
