//! Widens the default priors of a model with a link until they give way to its likelihood.
//!
//! A least-squares slope is bounded by the spread of the response, so a prior can be scaled to hold
//! it. Log-odds and log rates have no such bound, so their priors are tried against the likelihood.

use faer::Mat;

use super::query::SampleQuery;
use super::{Estimate, Query, Regression, SAMPLED_ROWS, Source, Specification, StandardisedModel};
use crate::constraint::Constraint;
use crate::data::Rows;
use crate::error::Result;
use crate::model::{Joint, Shape};
use crate::runtime::Job;
use crate::statistics::accumulate;

/// The scale of a default prior, in units of the linear predictor or of the response.
pub const PRIOR_WIDTH: f64 = 2.5;
/// The data settle a parameter if its standard error is within one such unit, or if its estimate
/// is this many of them from the prior's centre.
const SETTLED: f64 = 2.0;
/// Priors this many times as wide stand in for none, and keep separated rows' estimates finite.
/// Classes that a narrow gap separates seem to settle a slope under the first, but not the second.
const VAGUE: f64 = 30.0;
const VAGUEST: f64 = 1e6;
/// The priors may move a settled parameter by this share of its sd, and give this share of its
/// precision. Those of other parameters may move any by a whole sd.
const MAX_SHIFT: f64 = 0.1;
const MAX_SHARE: f64 = 0.1;
const MAX_CONFLICT: f64 = 1.0;
const MAX_DOUBLINGS: usize = 20;
/// As a share of its prior's scale, the curvature never gives a separated parameter a smaller sd.
const NARROW: f64 = 0.15;
/// In standard deviations. Short of this, separated rows would still be on their way out.
const TOLERANCE: f64 = 1e-3;

pub struct Widening {
    /// For each default prior, and then for each row of any penalty that was added.
    pub factors: Vec<f64>,
    /// The fit under vague priors, if the defaults did not give way as they were.
    pub vague: Option<Estimate>,
}

impl Widening {
    fn none(defaults: &[usize]) -> Self {
        Self { factors: vec![1.0; defaults.len()], vague: None }
    }
}

/// Posterior modes under the default priors, each widened by some factor.
struct Pilot<'a> {
    regression: Regression<'a>,
    model: StandardisedModel,
    start: Vec<f64>,
    defaults: &'a [usize],
    centres: Vec<f64>,
    scales: Vec<f64>,
}

pub(super) fn give_way(
    specification: &Specification,
    defaults: &[usize],
    rows: &Rows<'_>,
    job: &Job,
) -> Result<bool> {
    let statistics = &accumulate(rows, specification.intercept, job)?.statistics;
    let source = &Source::of(*rows);
    let pilot = Pilot::new(Regression { specification, statistics, source, job }, defaults)?;
    Ok(pilot.gives_way(&pilot.mode(&vec![1.0; defaults.len()], None)?))
}

impl Regression<'_> {
    /// For the Normal priors at the positions `defaults`. A `penalty` on the intercept and the
    /// coefficients is added to them, and widened too.
    pub fn widen_defaults(
        &self,
        defaults: &[usize],
        penalty: Option<Mat<f64>>,
    ) -> Result<Widening> {
        // A prior that gives way to some of the rows does so to all of them.
        let is_costly = !matches!(self.source, Source::Memory { .. })
            || self.source.length() > 2 * SAMPLED_ROWS;
        let query = || {
            Query::OfSample(SampleQuery::PriorsGiveWay(
                self.specification.clone(),
                defaults.to_vec(),
            ))
        };
        if is_costly && self.ask(&query())? == [1.0] {
            return Ok(Widening::none(defaults));
        }
        let pilot = Pilot::new(*self, defaults)?;
        self.pooled(|regression| Self::widen(Pilot { regression, ..pilot }, penalty))
    }

    fn widen(mut pilot: Pilot<'_>, penalty: Option<Mat<f64>>) -> Result<Widening> {
        let defaults = pilot.defaults;
        let (times, unchanged) =
            (|factor: f64| vec![factor; defaults.len()], Ok(Widening::none(defaults)));
        let mut found = pilot.mode(&times(1.0), None)?;
        if pilot.gives_way(&found) {
            return unchanged;
        }
        let vague = pilot.mode(&times(VAGUE), Some(&found))?;
        let Some(covariance_factor) = &vague.covariance_factor else { return unchanged };
        let (mut factors, mut settled) = (times(1.0), pilot.settled(&vague, covariance_factor));
        let vaguest = pilot.mode(&times(VAGUEST), Some(&vague))?;
        if let (Some(covariance_factor), true) = (&vaguest.covariance_factor, vaguest.converged()) {
            factors = pilot.far_beyond(&vaguest, covariance_factor);
            for (k, still) in pilot.settled(&vaguest, covariance_factor).into_iter().enumerate() {
                settled[k] = (settled[k] && still) || factors[k] > 1.0;
            }
            if factors.iter().any(|&factor| factor > 1.0) {
                found = pilot.mode(&factors, Some(&vague))?;
            }
        }
        if let Some(factor) = penalty {
            let mut mean = vec![0.0; factor.ncols()];
            defaults.iter().zip(&pilot.centres).for_each(|(&j, &centre)| mean[j] = centre);
            factors.resize(defaults.len() + factor.nrows(), 1.0);
            pilot.model.joint = Joint::Quadratic { mean, factor };
            found = pilot.mode(&factors, None)?;
        }
        for _ in 0..MAX_DOUBLINGS {
            let blamed = pilot.blamed(&found, &factors, &settled);
            if !blamed.contains(&true) {
                break;
            }
            factors
                .iter_mut()
                .zip(blamed)
                .filter(|(_, blamed)| *blamed)
                .for_each(|(factor, _)| *factor *= 2.0);
            found = pilot.mode(&factors, Some(&found))?;
        }
        Ok(Widening { factors, vague: Some(vague) })
    }
}

impl<'a> Pilot<'a> {
    fn new(regression: Regression<'a>, defaults: &'a [usize]) -> Result<Self> {
        let (mut model, mut starts) = regression.starts()?;
        let layout = model.layout();
        // An auxiliary's own mode may be at an end of its range. That of its logarithm is not.
        for parameter in &mut model.parameters[layout.auxiliaries()] {
            if parameter.constraint == Constraint::Positive {
                parameter.prior.shape = parameter.prior.shape.times_value();
            }
        }
        let normal = |&j: &usize| match model.parameters[j].prior.shape {
            Shape::Normal { loc, scale } => (loc, scale),
            _ => unreachable!("a default prior is Normal"),
        };
        let (centres, scales) = defaults.iter().map(normal).unzip();
        let mut start = starts.swap_remove(0);
        if regression.choice().is_plain() {
            start[layout.auxiliaries()].copy_from_slice(&layout.neutral_auxiliaries());
        }
        Ok(Self { regression, model, start, defaults, centres, scales })
    }

    /// Any `factors` beyond those of the default priors are for the rows of the penalty.
    fn mode(&self, factors: &[f64], near: Option<&Estimate>) -> Result<Estimate> {
        let mut model = self.model.clone();
        for (k, &j) in self.defaults.iter().enumerate() {
            model.parameters[j].prior.shape =
                Shape::Normal { loc: self.centres[k], scale: self.scales[k] * factors[k] };
        }
        if let Joint::Quadratic { factor, .. } = &mut model.joint {
            for (row, widening) in factor.row_iter_mut().zip(&factors[self.defaults.len()..]) {
                row.iter_mut().for_each(|entry| *entry /= widening);
            }
        }
        self.regression.newton(&model, near.map_or(&self.start, |near| &near.values), TOLERANCE)
    }

    /// For each default prior: its parameter's standard error, and distance from the prior's centre.
    fn errors_and_gaps(&self, found: &Estimate, covariance_factor: &Mat<f64>) -> Vec<(f64, f64)> {
        let each = self.defaults.iter().zip(&self.centres);
        each.map(|(&j, centre)| (covariance_factor.row(j).norm_l2(), found.values[j] - centre))
            .collect()
    }

    /// Whether the priors, as they are, leave every parameter to the likelihood.
    fn gives_way(&self, found: &Estimate) -> bool {
        let (Some(covariance_factor), true) = (&found.covariance_factor, found.converged()) else {
            return false;
        };
        let mut each = self.errors_and_gaps(found, covariance_factor).into_iter().zip(&self.scales);
        let count = self.defaults.len();
        each.all(|((error, _), scale)| error < NARROW * scale)
            && !self.blamed(found, &vec![1.0; count], &vec![true; count]).contains(&true)
    }

    fn settled(&self, vague: &Estimate, covariance_factor: &Mat<f64>) -> Vec<bool> {
        let each = self.errors_and_gaps(vague, covariance_factor).into_iter().zip(&self.scales);
        each.map(|((error, gap), &scale)| {
            PRIOR_WIDTH * error <= scale || SETTLED * error <= gap.abs()
        })
        .collect()
    }

    /// The factors that reach any clear estimate which even vague priors would hide. A code such as
    /// 9999 in most rows can make a column's spread that misleading.
    fn far_beyond(&self, found: &Estimate, covariance_factor: &Mat<f64>) -> Vec<f64> {
        let factor = |((error, gap), scale): ((f64, f64), &f64)| {
            let is_clear = SETTLED * error <= gap.abs();
            if is_clear && gap.abs() > VAGUE * scale { gap.abs() / scale } else { 1.0 }
        };
        self.errors_and_gaps(found, covariance_factor)
            .into_iter()
            .zip(&self.scales)
            .map(factor)
            .collect()
    }

    /// The priors that do most to move or narrow a parameter by more than is allowed.
    fn blamed(&self, found: &Estimate, factors: &[f64], settled: &[bool]) -> Vec<bool> {
        let (mut blamed, count) = (vec![false; factors.len()], self.defaults.len());
        let (Some(whole), true) = (&found.covariance_factor, found.converged()) else {
            return blamed;
        };
        let sizes = self.errors_and_gaps(found, whole);
        let covariance_factor =
            Mat::from_fn(count, whole.ncols(), |k, i| whole[(self.defaults[k], i)]);
        // What each prior takes to be standard Normal, for each column of the parameters' values.
        let penalty = Mat::from_fn(factors.len() - count, count, |i, k| match &found.model.joint {
            Joint::Quadratic { factor, .. } => factor[(i, self.defaults[k])],
            _ => 0.0,
        });
        let scores = |values: &Mat<f64>| {
            let penalised = &penalty * values;
            Mat::from_fn(factors.len(), values.ncols(), |i, j| match i.checked_sub(count) {
                Some(row) => penalised[(row, j)],
                None => values[(i, j)] / (self.scales[i] * factors[i]),
            })
        };
        // To first order, with a column for each parameter and a row for each prior that acts on it.
        let covariances = scores(&covariance_factor) * covariance_factor.transpose();
        let pulls = scores(&Mat::from_fn(count, 1, |k, _| sizes[k].1));
        let pulls = pulls.col_as_slice(0);
        for (k, &(error, _)) in sizes.iter().enumerate() {
            let reach = |i: usize| covariances[(i, k)] / error;
            // With a penalty to keep the others modest, any prior can give way to a settled parameter.
            let must_yield =
                |i: usize| f64::from(settled[k] && (factors.len() > count || settled[i]));
            let effects: [(&dyn Fn(usize) -> f64, f64); 3] = [
                (&|i| reach(i) * pulls[i] * must_yield(i), MAX_SHIFT),
                (&|i| reach(i).powi(2) * must_yield(i), MAX_SHARE),
                (&|i| if i < count && i != k { reach(i) * pulls[i] } else { 0.0 }, MAX_CONFLICT),
            ];
            for (effect, allowed) in effects {
                let parts: Vec<f64> = (0..factors.len()).map(effect).collect();
                let total: f64 = parts.iter().sum();
                if total.abs() > allowed {
                    let largest =
                        parts.iter().map(|part| part * total.signum()).fold(0.0, f64::max);
                    (0..parts.len())
                        .for_each(|i| blamed[i] |= parts[i] * total.signum() >= largest / 2.0);
                }
            }
        }
        blamed
    }
}
