//! A whole regression: from its specification and rows to an estimate or to draws.
//!
//! This chooses the units and the starts, follows a solver through limiting cases, and refuses a
//! model that has no answer. It knows a family only by its declaration.

mod approximation;
mod default_priors;
mod descent;
mod heavy_tails;
mod losses;
mod maximum;
mod posterior;
mod query;
mod separation;
mod standardised;
mod starts;
mod tails;
mod wide;

pub use approximation::Approximation;
pub use default_priors::{PRIOR_WIDTH, Widening};
pub use descent::Schedule;
pub use losses::LossChoice;
pub use maximum::Fit;
pub use posterior::PreparedPosterior;
pub use query::{Query, Remote, SAMPLED_ROWS, Source};
use serde::{Deserialize, Serialize};
pub use standardised::{Estimate, StandardisedModel};
pub use wide::with_columns;

use crate::data::Linear;
use crate::error::{Refusal, Result};
use crate::family::{Choice, Kind};
use crate::layout::{Layout, LinearPredictor};
use crate::model::{Joint, Prior};
use crate::runtime::Job;
use crate::statistics::{Solution, Statistics};

#[derive(Clone, Serialize, Deserialize)]
pub struct Specification {
    pub choice: Choice,
    pub intercept: bool,
    pub columns: usize,
    /// In the order of the [`Layout`]. A column that is left out is known to be zero.
    pub priors: Vec<Prior>,
    /// The predictors' values at which the intercept's prior applies, unless that is flat.
    pub origin: Option<Vec<f64>>,
    pub joint: Joint,
    /// Which columns the rows have beside the predictors and the response.
    pub has_weights: bool,
    pub has_offset: bool,
    pub has_trials: bool,
}

impl Specification {
    pub fn layout(&self) -> Layout {
        Layout::of(Kind::Family(self.choice), self.columns)
    }

    /// Whether any parameter has a prior other than a flat one or a known value.
    pub fn has_priors(&self) -> bool {
        matches!(self.joint, Joint::Thresholds { .. })
            || self.priors.iter().any(|prior| !prior.is_absent() && !prior.is_known())
    }
}

#[derive(Clone, Copy)]
pub struct Regression<'a> {
    pub specification: &'a Specification,
    pub statistics: &'a Statistics,
    pub source: &'a Source<'a>,
    pub job: &'a Job,
}

impl Regression<'_> {
    fn choice(&self) -> Choice {
        self.specification.choice
    }

    fn layout(&self) -> Layout {
        self.specification.layout()
    }

    /// The first.
    fn linear(&self) -> LinearPredictor {
        self.layout().linear_predictor(0)
    }

    fn has_intercept(&self) -> bool {
        self.specification.intercept
    }

    fn auxiliary_priors(&self) -> &[Prior] {
        &self.specification.priors[self.layout().auxiliaries()]
    }

    fn rows(&self) -> f64 {
        self.statistics.totals.count as f64
    }

    fn weight(&self) -> f64 {
        self.statistics.totals.weight.hi
    }

    fn mean_weight(&self) -> f64 {
        self.weight() / self.rows()
    }

    /// How many of the intercept and the coefficients are estimated.
    fn rank(&self) -> f64 {
        let priors = &self.specification.priors[self.layout().linear()];
        priors.iter().filter(|prior| !prior.is_known()).count() as f64
    }

    /// The means of the predictors, and that of the response less its offset.
    fn means(&self) -> (Vec<f64>, f64) {
        let mut means: Vec<f64> = self.statistics.means().iter().map(|mean| mean.hi).collect();
        let response = means.pop().expect("there is a response");
        (means, response)
    }

    /// The same for the standard deviations, which divide by n - 1.
    fn sds(&self) -> (Vec<f64>, f64) {
        let mut sds = self.statistics.sds();
        let response = sds.pop().expect("there is a response");
        (sds, response)
    }

    /// The predictors' means or, with no intercept, zeros.
    fn predictor_centres(&self) -> Vec<f64> {
        if self.has_intercept() { self.means().0 } else { vec![0.0; self.layout().columns()] }
    }

    /// Each predictor's root mean square distance from `point`.
    fn spreads_about(&self, point: &[f64]) -> Vec<f64> {
        let (means, sds) = (self.means().0, self.sds().0);
        (0..point.len()).map(|j| sds[j].hypot(means[j] - point[j])).collect()
    }

    fn regress(&self, columns: &[usize]) -> Result<Solution> {
        let solution = self.statistics.solve(columns, self.has_intercept(), self.job)?;
        if solution.is_finite() { Ok(solution) } else { Err(Refusal::Overflow.into()) }
    }

    fn regress_on_all(&self) -> Result<Solution> {
        self.regress(&(0..self.layout().columns()).collect::<Vec<_>>())
    }

    /// On the columns that are not left out.
    fn least_squares(&self) -> Result<Linear> {
        let (linear, priors) = (self.linear(), &self.specification.priors);
        let present = linear.coefficients().filter(|&j| !priors[j].is_known());
        Ok(self.regress(&present.map(|j| linear.column(j)).collect::<Vec<_>>())?.coefficients)
    }

    /// The linear predictor that is `value` in every row, but for their offsets.
    fn intercept_only(&self, value: f64) -> Linear {
        Linear { constant: value.into(), coef: vec![0.0.into(); self.layout().columns()] }
    }

    fn ask(&self, query: &Query) -> Result<Vec<f64>> {
        Ok(self.source.ask(query, self.job)?.iter().map(|value| value.hi).collect())
    }

    fn kind(&self) -> Kind {
        Kind::Family(self.choice())
    }
}

/// A power of two near `size`, or one if that is zero.
fn power_of_two(size: f64) -> f64 {
    if size == 0.0 { 1.0 } else { libm::ldexp(1.0, libm::frexp(size).1 - 1) }
}

/// The first of `values` that is not zero, or else one.
fn first_non_zero<const N: usize>(values: [f64; N]) -> f64 {
    values.into_iter().find(|&value| value != 0.0).unwrap_or(1.0)
}
