//! A likelihood and priors together: a function to minimise, and a density to sample.
//!
//! Its variables are those of the likelihood, except that the intercepts may refer to another
//! origin, so that each prior is on one variable.

mod joint;
mod laplace;
mod posterior;
mod prior;
#[cfg(test)]
mod tests;

pub use joint::Joint;
pub use posterior::{PosteriorOptions, Unconstrained};
pub use prior::{Parameter, Prior, Shape};

use crate::error::Result;
use crate::family::{Choice, Kind};
use crate::layout::Layout;
use crate::likelihood::{
    AHEAD_ROWS, Evaluation, Likelihood, OnStatistics, Order, PIECE_ROWS, PartialGradient, Piece,
    Standardisation,
};
use crate::numeric::{Double, Triangle, difference, dot};
use crate::optimize::{Batches, Boundedness, Limits, Objective, Summed};
use crate::runtime::{Job, blocks_of};
use crate::statistics::Statistics;

/// From this many multiplications in a Hessian, quasi-Newton steps save time.
const COSTLY_HESSIAN: usize = 1 << 22;
/// Rows may move the wrong way by this share of the largest move, and still count as separated.
const SEPARATION_TOLERANCE: f64 = 1e-10;
/// A step that moves no row's linear predictors by this much is not on its way to infinity.
const LEAST_DRIFT: f64 = 1e-3;

pub struct Model<'a> {
    kind: Kind,
    layout: Layout,
    statistics: &'a Statistics,
    units: &'a Standardisation,
    /// Absent when a Gaussian model has only its statistics.
    likelihood: Option<Likelihood<'a>>,
    /// Whether evaluations over all rows come from the statistics.
    summarised: bool,
    /// Each column's shift less the intercepts' origin, once standardised.
    gaps: Vec<f64>,
    parameters: &'a [Parameter],
    joint: &'a Joint,
    limits: Vec<Limits>,
}

impl<'a> Model<'a> {
    pub fn new(
        statistics: &'a Statistics,
        units: &'a Standardisation,
        likelihood: Option<Likelihood<'a>>,
        origin: &[f64],
        parameters: &'a [Parameter],
        joint: &'a Joint,
    ) -> Self {
        let gaps = (0..units.predictors())
            .map(|j| (units.shift[j] - origin[j]) * units.scale[j])
            .collect();
        let limits = parameters.iter().map(Parameter::limits).collect();
        let likelihood = likelihood.map(|rows| Likelihood { statistics: Some(statistics), ..rows });
        let kind = likelihood.as_ref().map_or_else(Kind::gaussian, |likelihood| likelihood.kind);
        Self {
            kind,
            layout: Layout::of(kind, units.predictors()),
            statistics,
            units,
            summarised: likelihood.is_none(),
            likelihood,
            gaps,
            parameters,
            joint,
            limits,
        }
    }

    /// Reads the rows only for batches, if the family is Gaussian.
    pub fn summarised(mut self) -> Self {
        self.summarised = self.kind.is_gaussian();
        self
    }

    /// Reads the rows for every evaluation.
    pub fn without_summaries(mut self) -> Self {
        self.summarised = self.likelihood.is_none();
        self
    }

    /// The likelihood, unless the statistics stand in for it.
    fn by_rows(&self) -> Option<&Likelihood<'a>> {
        self.likelihood.as_ref().filter(|_| !self.summarised)
    }

    /// The variables that are not fixed.
    pub fn free(&self) -> Vec<usize> {
        (0..self.limits.len()).filter(|&j| !self.limits[j].is_fixed()).collect()
    }

    /// The intercepts and coefficients among them.
    fn free_linear(&self) -> Vec<usize> {
        self.layout.linear().filter(|&j| !self.limits[j].is_fixed()).collect()
    }

    fn free_sigma(&self) -> Option<usize> {
        self.layout.scale().filter(|&j| !self.limits[j].is_fixed())
    }

    /// How many rows the likelihood counts. Weights that are not precisions repeat rows.
    fn count(&self) -> f64 {
        let totals = &self.statistics.totals;
        if self.kind.has_precisions() { totals.count as f64 } else { totals.weight.hi }
    }

    pub fn for_likelihood(&self, point: Vec<f64>) -> Vec<f64> {
        let mut point = self.in_units(self.joint.effective(point, self.parameters));
        // A scale that varies is in the response's own units.
        let mut varying = self.kind.choice().into_iter().flat_map(Choice::varying);
        if varying.next().is_some_and(|(_, first)| first.is_scale) {
            point[self.layout.linear_predictor(1).intercept()] += self.units.response_scale.ln();
        }
        point
    }

    /// With the intercepts where the likelihood has them.
    fn in_units(&self, mut point: Vec<f64>) -> Vec<f64> {
        for linear in self.layout.linear_predictors() {
            point[linear.intercept()] += dot(&self.gaps, &point[linear.coefficients()]);
        }
        point
    }

    /// Takes a gradient of the likelihood back from its units.
    fn pull_back(&self, gradient: &mut [f64]) {
        for linear in self.layout.linear_predictors() {
            let by_intercept = gradient[linear.intercept()];
            let each = gradient[linear.coefficients()].iter_mut().zip(&self.gaps);
            each.for_each(|(derivative, gap)| *derivative += gap * by_intercept);
        }
    }

    fn pull_back_hessian(&self, hessian: &mut Triangle<Double>) {
        if self.gaps.iter().any(|&gap| gap != 0.0) {
            for linear in self.layout.linear_predictors() {
                hessian.shear(linear.intercept(), linear.coefficients(), &self.gaps);
            }
        }
    }

    /// The loss of the rows, and the penalty of any joint prior.
    fn joined_loss(&self, variables: &[f64], order: Order, job: &Job) -> Result<Evaluation> {
        let point = self.for_likelihood(variables.to_vec());
        let mut found = match self.by_rows() {
            Some(likelihood) => likelihood.evaluate(&point, order, job)?,
            None => OnStatistics { statistics: self.statistics, units: self.units }
                .evaluate(&point, order),
        };
        self.pull_back(&mut found.gradient);
        if order != Order::Gradient {
            self.pull_back_hessian(&mut found.hessian);
        }
        self.joint.apply(variables, self.parameters, &mut found);
        Ok(found)
    }

    /// Where no one step proves anything, it is enough that they go on. Near a minimum they vanish.
    fn drift(likelihood: &Likelihood<'_>, step: &[f64], job: &Job) -> Result<Boundedness> {
        let (layout, statistics) =
            (likelihood.layout(), likelihood.statistics.expect("it has them"));
        let norm = |linear| likelihood.units.norm_bound(statistics, linear, step);
        let totals = &statistics.totals;
        let mean_weight = totals.weight.hi / totals.count as f64;
        if layout.linear_predictors().all(|linear| norm(linear) < LEAST_DRIFT * mean_weight.sqrt())
        {
            return Ok(Boundedness::Finite);
        }
        let moves = likelihood.separation(step, job)?.expect("its rows can separate");
        Ok(if moves.largest < LEAST_DRIFT {
            Boundedness::Finite
        } else if moves.best.max(-moves.worst) > 0.1 * LEAST_DRIFT {
            Boundedness::Moving
        } else {
            Boundedness::Unknown
        })
    }

    /// The parameters that have a prior and are free to move.
    fn with_priors(&self) -> impl Iterator<Item = (usize, &Parameter)> {
        self.parameters.iter().enumerate().filter(|(j, parameter)| {
            parameter.prior.shape != Shape::Flat && !self.limits[*j].is_fixed()
        })
    }
}

impl Objective for Model<'_> {
    fn evaluate(&self, point: &[f64], order: Order, job: &Job) -> Result<Evaluation> {
        let mut found = self.joined_loss(point, order, job)?;
        for (j, parameter) in self.with_priors() {
            found.add_term(j, parameter.smooth_penalty(point[j]), order);
        }
        Ok(found)
    }

    fn limits(&self) -> &[Limits] {
        &self.limits
    }

    fn has_costly_hessian(&self) -> bool {
        // Among partitions, the passes that quasi-Newton steps add cost more than they save.
        // No rows are here then.
        let cost = self.rows() * self.parameters.len().pow(2);
        self.kind.declaration().is_some_and(|family| family.auxiliaries.is_empty())
            && cost >= COSTLY_HESSIAN
    }

    fn is_quadratic(&self) -> bool {
        self.kind.is_gaussian()
            && self.free_sigma().is_none()
            && matches!(self.joint, Joint::Independent)
            && self.limits.iter().all(Limits::is_smooth_or_fixed)
            && self
                .with_priors()
                .all(|(_, parameter)| matches!(parameter.prior.shape, Shape::Normal { .. }))
    }

    /// If a Newton step moves no row's linear predictor by one, the residuals that it predicts
    /// keep their signs and balance exactly, which rules out separation. If it moves no row the
    /// wrong way, it is a separating direction.
    fn boundedness(&self, step: &[f64], job: &Job) -> Result<Boundedness> {
        let Some(likelihood) =
            self.likelihood.as_ref().filter(|likelihood| likelihood.kind.can_separate())
        else {
            return Ok(Boundedness::Finite);
        };
        let mut step = step.to_vec();
        for (j, parameter) in self.parameters.iter().enumerate() {
            if parameter.prior.is_proper() {
                step[j] = 0.0;
            }
        }
        let step = self.in_units(step);
        if !self.kind.choice().is_some_and(Choice::is_plain) {
            return Self::drift(likelihood, &step, job);
        } else if !self.kind.shows_separation() {
            return Ok(Boundedness::Finite);
        }
        // Without weights, no row's move exceeds the norm of all of them.
        let bound = self.units.norm_bound(self.statistics, self.layout.only(), &step);
        let totals = &self.statistics.totals;
        let unweighted = totals.weight.hi == totals.count as f64 && totals.log_weight == 0.0;
        if unweighted && bound < 0.5 {
            return Ok(Boundedness::Finite);
        }
        let moves = likelihood.separation(&step, job)?.expect("its rows can separate");
        let slack = SEPARATION_TOLERANCE * moves.best + moves.rounding;
        Ok(if moves.largest < 0.5 {
            Boundedness::Finite
        } else if moves.worst >= -slack {
            Boundedness::Unbounded { complete: moves.worst > slack }
        } else {
            Boundedness::Unknown
        })
    }
}

impl Summed for Model<'_> {
    fn rows(&self) -> usize {
        self.likelihood.as_ref().map_or(0, |likelihood| likelihood.rows.count())
    }

    fn batches(&self) -> Box<dyn Batches + '_> {
        let likelihood = self.likelihood.as_ref().expect("batches are asked only of rows");
        Box::new(ModelBatches {
            model: self,
            likelihood,
            piece: Piece::new(likelihood, Order::Gradient),
        })
    }
}

struct ModelBatches<'a> {
    model: &'a Model<'a>,
    likelihood: &'a Likelihood<'a>,
    piece: Piece<'a>,
}

impl Batches for ModelBatches<'_> {
    fn gradient(
        &mut self,
        order: &[usize],
        batch: usize,
        point: &[f64],
        anchor: Option<&[f64]>,
        job: &Job,
    ) -> Result<Vec<f64>> {
        let Self { model, likelihood, .. } = *self;
        let begin = |point: &[f64]| PartialGradient::at(likelihood, model.in_units(point.to_vec()));
        let mut partials =
            [Some(point), anchor].map(|point| point.map(|point| (point, begin(point))));
        for range in blocks_of(0..batch, PIECE_ROWS) {
            job.check()?;
            let ahead = order.get(range.start + AHEAD_ROWS..).unwrap_or_default();
            self.piece.gather(&order[range.clone()], &ahead[..ahead.len().min(range.len())]);
            partials.iter_mut().flatten().for_each(|(_, partial)| partial.add(&mut self.piece));
        }
        let share = batch as f64 / model.rows() as f64;
        let gradients = partials.into_iter().flatten().map(|(point, partial)| {
            let mut gradient = partial.finish(likelihood);
            model.pull_back(&mut gradient);
            for (j, parameter) in model.with_priors() {
                gradient[j] += share * parameter.smooth_penalty(point[j])[1];
            }
            gradient
        });
        Ok(gradients.reduce(|here, there| difference(&here, &there)).expect("there is a point"))
    }
}
