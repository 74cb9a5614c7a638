//! One function to minimise, in units that suit it, and what comes of minimising it.

use faer::Mat;

use super::query::SampleQuery;
use super::{Query, Regression, Source, power_of_two};
use crate::data::Linear;
use crate::error::{Error, Result};
use crate::family::Kind;
use crate::layout::{BlockName, Layout};
use crate::likelihood::{Order, Standardisation};
use crate::model::{Joint, Model, Parameter, Prior, Shape};
use crate::numeric::{Double, dot};
use crate::optimize::{Curvature, Objective, Outcome, Status, kinks, newton};

/// In standard errors. The step of this length is still taken, and leaves about its square.
pub const TOLERANCE: f64 = 1e-6;

/// Its values are in the user's units, and follow its layout. The intercept is the linear predictor at
/// `origin`, less the response's centre.
#[derive(Clone)]
pub struct Problem {
    pub kind: Kind,
    pub units: Standardisation,
    pub origin: Vec<f64>,
    pub parameters: Vec<Parameter>,
    pub joint: Joint,
    /// The cost that users see is `(the model's value + cost_offset) * cost_scale / rows`.
    pub cost_offset: f64,
    pub cost_scale: f64,
    /// About how long a standard error is under the Hessian: one, for a likelihood.
    pub error_length: f64,
}

impl Problem {
    pub fn layout(&self) -> Layout {
        Layout::of(self.kind, self.units.predictors())
    }

    /// The unit of the linear predictor.
    pub fn unit(&self) -> f64 {
        self.parameters[self.layout().only().intercept()].unit
    }

    /// The positions of the parameters that are not known.
    pub fn free(&self) -> Vec<usize> {
        (0..self.parameters.len()).filter(|&j| !self.parameters[j].prior.is_known()).collect()
    }

    pub fn values_of(&self, line: &Linear, auxiliaries: &[f64]) -> Vec<f64> {
        let coef: Vec<f64> = line.coef.iter().map(|coef| coef.hi).collect();
        self.layout().join(
            (line.at(&self.origin) - self.units.centre.into()).hi,
            &coef,
            auxiliaries,
        )
    }

    pub fn line(&self, values: &[f64]) -> Linear {
        let linear = self.layout().only();
        let level = Double::from(self.units.centre) + values[linear.intercept()].into();
        Linear::through(level, &self.origin, &values[linear.coefficients()])
    }

    /// The model's variables for these values, moved where the priors allow.
    pub fn variables(&self, values: &[f64]) -> Vec<f64> {
        let variable = |(one, &value): (&Parameter, &f64)| one.variable(one.prior.inside(value));
        self.parameters.iter().zip(values).map(variable).collect()
    }

    pub fn values(&self, variables: &[f64]) -> Vec<f64> {
        let value = |(parameter, &variable): (&Parameter, &f64)| {
            let limits = parameter.limits();
            match variable {
                // A constraint's transform would round the bound.
                _ if variable <= limits.low => parameter.prior.low,
                _ if variable >= limits.high => parameter.prior.high,
                _ => parameter.value(variable)[0],
            }
        };
        let variables = self.joint.effective(variables.to_vec(), &self.parameters);
        self.parameters.iter().zip(&variables).map(value).collect()
    }

    /// The same problem with other priors at some positions.
    pub fn with_priors(&self, priors: impl IntoIterator<Item = (usize, Prior)>) -> Self {
        let mut problem = self.clone();
        priors.into_iter().for_each(|(j, prior)| problem.parameters[j].prior = prior);
        problem
    }

    /// It keeps the bounds, and any prior that changes what the variables mean.
    pub fn without_priors(&self) -> Self {
        let mut problem = self.clone();
        problem.parameters.iter_mut().for_each(|one| one.prior.shape = Shape::Flat);
        if let Joint::Quadratic { .. } = problem.joint {
            problem.joint = Joint::Independent;
        }
        problem
    }
}

#[derive(Clone)]
pub struct Estimate {
    pub problem: Problem,
    pub values: Vec<f64>,
    pub status: Status,
    /// The cost at the start and after each step.
    pub history: Vec<f64>,
    /// The values likewise, if they were asked for.
    pub path: Vec<Vec<f64>>,
    /// The last Newton step, and its length under the Hessian.
    pub step: Vec<f64>,
    pub distance: f64,
    /// Times its transpose, the inverse Hessian. The auxiliaries' rows are for their variables.
    pub root: Option<Mat<f64>>,
}

impl Estimate {
    pub fn converged(&self) -> bool {
        self.status == Status::Converged
    }

    pub fn is_separated(&self) -> bool {
        matches!(self.status, Status::Unbounded { .. })
    }

    pub fn cost(&self) -> f64 {
        self.history[self.history.len() - 1]
    }

    pub fn line(&self) -> Linear {
        self.problem.line(&self.values)
    }

    pub fn auxiliaries(&self) -> &[f64] {
        &self.values[self.problem.layout().auxiliaries()]
    }

    /// The one of least cost, among those that converged if any did.
    pub fn lowest(estimates: impl IntoIterator<Item = Self>) -> Self {
        let order = |a: &Self, b: &Self| {
            b.converged().cmp(&a.converged()).then(a.cost().total_cmp(&b.cost()))
        };
        estimates.into_iter().min_by(order).expect("there is a start")
    }
}

impl Regression<'_> {
    /// `unit` is a power of two near the noise, and `centre` a typical response. Each auxiliary
    /// comes with a unit of its own.
    pub(super) fn problem(
        &self,
        kind: Kind,
        auxiliaries: &[(Prior, f64)],
        unit: f64,
        centre: f64,
    ) -> Result<Problem> {
        let (specification, layout) = (self.specification, self.layout());
        let shift = match self.source {
            _ if !self.has_intercept() => vec![0.0; layout.columns()],
            Source::Absent => self.means().0,
            // A median from the column itself keeps indicators exact, and ignores outliers.
            _ => self.quartiles()?.iter().map(|[_, median, _]| *median).collect(),
        };
        let (origin, centre) = match &specification.origin {
            Some(origin) => (origin.clone(), 0.0),
            None => (shift.clone(), centre),
        };
        let scale: Vec<f64> =
            self.spreads_about(&shift).iter().map(|&spread| power_of_two(spread).recip()).collect();
        let mut auxiliaries = auxiliaries.iter().copied();
        let parameters = Layout::of(kind, layout.columns()).map(|block, index| {
            let prior = || specification.priors[block.positions.clone()][index];
            let (prior, unit) = match block.name {
                BlockName::Intercept(_) => (prior(), unit),
                BlockName::Coefficients(_) => (prior(), unit * scale[index]),
                BlockName::Auxiliary(_) => auxiliaries.next().expect("each has a prior"),
            };
            Parameter { prior, unit, constraint: block.constraint }
        });
        if !parameters.iter().all(|one| one.unit.is_normal()) {
            return Err(Error::NotFinite);
        }
        let count = if kind.has_precisions() { self.rows() } else { self.weight() };
        Ok(Problem {
            kind,
            units: Standardisation { shift, scale, centre, response_scale: unit.recip() },
            origin,
            parameters,
            joint: specification.joint.clone(),
            cost_offset: if kind.choice().is_some() { count * unit.ln() } else { 0.0 },
            cost_scale: 1.0,
            error_length: 1.0,
        })
    }

    /// An estimate as the likelihood takes it.
    pub fn point_in_units(&self, estimate: &Estimate) -> Vec<f64> {
        self.model(&estimate.problem).in_units(estimate.problem.variables(&estimate.values))
    }

    pub(super) fn quartiles(&self) -> Result<Vec<[f64; 3]>> {
        Ok(self.ask(&Query::OfSample(SampleQuery::Quartiles))?.as_chunks().0.to_vec())
    }

    /// A Gaussian one reads the rows only for batches.
    pub(super) fn model<'b>(&'b self, problem: &'b Problem) -> Model<'b> {
        let Problem { kind, units, origin, parameters, joint, .. } = problem;
        let likelihood = self.source.likelihood(*kind, units);
        Model::new(self.statistics, units, likelihood, origin, parameters, joint).summarised()
    }

    /// A distance in standard errors as a solver measures it, whatever the weights' units.
    pub(super) fn scaled(&self, problem: &Problem, distance: f64) -> f64 {
        let weight = if problem.kind.has_precisions() { 1.0 } else { self.mean_weight() };
        distance * problem.error_length * weight.sqrt()
    }

    pub(super) fn newton(
        &self,
        problem: &Problem,
        start: &[f64],
        tolerance: f64,
    ) -> Result<Estimate> {
        let (model, tolerance) = (self.model(problem), self.scaled(problem, tolerance));
        Ok(self.estimate(problem, newton(&model, &problem.variables(start), tolerance, self.job)?))
    }

    pub(super) fn best_from(&self, problem: &Problem, starts: &[Vec<f64>]) -> Result<Estimate> {
        let each = starts.iter().map(|start| self.newton(problem, start, TOLERANCE));
        Ok(Estimate::lowest(each.collect::<Result<Vec<_>>>()?))
    }

    fn cost_of(&self, problem: &Problem, value: f64) -> f64 {
        (value + problem.cost_offset) * (problem.cost_scale / self.rows())
    }

    pub(super) fn cost(&self, problem: &Problem, values: &[f64]) -> Result<f64> {
        let (model, point) = (self.model(problem), problem.variables(values));
        let value = model.evaluate(&point, Order::Gradient, self.job)?.value;
        Ok(self.cost_of(problem, value + kinks(model.limits(), &point)))
    }

    pub(super) fn estimate(&self, problem: &Problem, outcome: Outcome) -> Estimate {
        let units: Vec<f64> = problem
            .parameters
            .iter()
            .map(|one| if one.is_constrained() { 1.0 } else { one.unit })
            .collect();
        let root = outcome.curvature.map(|Curvature { free, factor }| {
            let mut root = Mat::zeros(units.len(), free.len());
            for (k, &j) in free.iter().enumerate() {
                (k..free.len()).for_each(|i| root[(j, i)] = factor.inverse[(i, k)] * units[j]);
            }
            root
        });
        Estimate {
            problem: problem.clone(),
            values: problem.values(&outcome.point),
            status: outcome.status,
            history: outcome.history.iter().map(|&value| self.cost_of(problem, value)).collect(),
            path: outcome.path.iter().map(|point| problem.values(point)).collect(),
            step: outcome.step.iter().zip(&units).map(|(step, unit)| step * unit).collect(),
            distance: outcome.distance,
            root,
        }
    }
}

/// The intercept at zero of the line whose value at `origin` is `level`.
pub(super) fn intercept_of(level: f64, origin: &[f64], coef: &[f64]) -> f64 {
    level - dot(origin, coef)
}
