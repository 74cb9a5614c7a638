//! A model in units that suit the solvers, and the estimate that comes of minimising it.

use faer::Mat;

use super::query::SampleQuery;
use super::{Query, Regression, Source, power_of_two};
use crate::data::Linear;
use crate::error::{Error, Result};
use crate::family::Kind;
use crate::layout::{BlockName, Layout};
use crate::likelihood::{Order, Standardisation};
use crate::model::{Joint, Model, Parameter, Prior, Shape};
use crate::numeric::{Double, by_tiles};
use crate::optimize::{Curvature, Objective, Outcome, Status, kinks, newton};

/// In standard errors. The step of this length is still taken, and leaves about its square.
pub const TOLERANCE: f64 = 1e-6;

/// Its values are in the user's units, and follow its layout. The intercept is the linear predictor
/// at `origin`, less the response's centre.
#[derive(Clone)]
pub struct StandardisedModel {
    pub kind: Kind,
    pub units: Standardisation,
    pub origin: Vec<f64>,
    pub parameters: Vec<Parameter>,
    pub joint: Joint,
    /// The cost that users see is `(the objective's value + cost_offset) * cost_scale / rows`.
    pub cost_offset: f64,
    pub cost_scale: f64,
    /// About how long a standard error is under the Hessian: one, for a likelihood.
    pub error_length: f64,
}

impl StandardisedModel {
    pub fn layout(&self) -> Layout {
        Layout::of(self.kind, self.units.predictors())
    }

    /// The unit of the first linear predictor. Any others have none.
    pub fn unit(&self) -> f64 {
        self.parameters[self.layout().linear_predictor(0).intercept()].unit
    }

    /// The positions of the parameters that are not known.
    pub fn free(&self) -> Vec<usize> {
        (0..self.parameters.len()).filter(|&j| !self.parameters[j].prior.is_known()).collect()
    }

    /// Any further linear predictors are zero.
    pub fn values_of(&self, coefficients: &Linear, auxiliaries: &[f64]) -> Vec<f64> {
        self.values_of_all(std::slice::from_ref(coefficients), auxiliaries)
    }

    pub fn values_of_all(&self, coefficients: &[Linear], auxiliaries: &[f64]) -> Vec<f64> {
        let mut values = Vec::new();
        for (k, own) in coefficients.iter().enumerate() {
            values.push((own.at(&self.origin) - self.centre(k).into()).hi);
            values.extend(own.coef.iter().map(|coef| coef.hi));
        }
        values.resize(self.layout().linear().len(), 0.0);
        [&values, auxiliaries].concat()
    }

    fn centre(&self, linear_predictor: usize) -> f64 {
        if linear_predictor == 0 { self.units.centre } else { 0.0 }
    }

    /// Of the first linear predictor.
    pub fn coefficients(&self, values: &[f64]) -> Linear {
        self.all_coefficients(values).next().expect("there is one")
    }

    pub fn all_coefficients(&self, values: &[f64]) -> impl Iterator<Item = Linear> {
        self.layout().linear_predictors().enumerate().map(|(k, linear)| {
            let at_origin = Double::from(self.centre(k)) + values[linear.intercept()].into();
            Linear::through(at_origin, &self.origin, &values[linear.coefficients()])
        })
    }

    /// The objective's variables for these values, moved where the priors allow.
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

    /// The same model with other priors at some positions.
    pub fn with_priors(&self, priors: impl IntoIterator<Item = (usize, Prior)>) -> Self {
        let mut model = self.clone();
        priors.into_iter().for_each(|(j, prior)| model.parameters[j].prior = prior);
        model
    }

    /// It keeps the bounds, and any prior that changes what the variables mean.
    pub fn without_priors(&self) -> Self {
        let mut model = self.clone();
        model.parameters.iter_mut().for_each(|one| one.prior.shape = Shape::Flat);
        if !matches!(model.joint, Joint::Simplex { .. } | Joint::Conjugate { .. }) {
            model.joint = Joint::Independent;
        }
        model
    }
}

#[derive(Clone)]
pub struct Estimate {
    pub model: StandardisedModel,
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
    pub covariance_factor: Option<Mat<f64>>,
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

    pub fn coefficients(&self) -> Linear {
        self.model.coefficients(&self.values)
    }

    pub fn auxiliaries(&self) -> &[f64] {
        &self.values[self.model.layout().auxiliaries()]
    }

    /// The derivative of each by its variable.
    pub fn auxiliary_slopes(&self) -> Vec<f64> {
        let slope =
            |j: usize| if self.model.parameters[j].is_constrained() { self.values[j] } else { 1.0 };
        self.model.layout().auxiliaries().map(slope).collect()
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
    pub(super) fn standardise(
        &self,
        kind: Kind,
        auxiliaries: &[(Prior, f64)],
        unit: f64,
        centre: f64,
    ) -> Result<StandardisedModel> {
        let (specification, layout) = (self.specification, self.layout());
        let shift = match self.source {
            _ if self.is_wide() => self.wide_shift(),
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
        let unit_of = |linear_predictor: usize| if linear_predictor == 0 { unit } else { 1.0 };
        let parameters = Layout::of(kind, layout.columns()).map(|block, index| {
            let prior = || specification.priors[block.positions.clone()][index];
            let (prior, unit) = match block.name {
                BlockName::Intercept(k) => (prior(), unit_of(k)),
                BlockName::Coefficients(k) => (prior(), unit_of(k) * scale[index]),
                BlockName::Auxiliary(_) => auxiliaries.next().expect("each has a prior"),
            };
            Parameter { prior, unit, constraint: block.constraint }
        });
        if !parameters.iter().all(|one| one.unit.is_normal()) {
            return Err(Error::NotFinite);
        }
        let mut count = if kind.has_precisions() { self.rows() } else { self.weight() };
        // A censored row has a probability, which has no unit.
        if specification.choice.censored && unit != 1.0 {
            count -= self.ask(&Query::Censored)?.iter().sum::<f64>();
        }
        Ok(StandardisedModel {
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
        self.objective(&estimate.model).for_likelihood(estimate.model.variables(&estimate.values))
    }

    pub(super) fn quartiles(&self) -> Result<Vec<[f64; 3]>> {
        Ok(self.ask(&Query::OfSample(SampleQuery::Quartiles))?.as_chunks().0.to_vec())
    }

    /// A Gaussian one reads the rows only for batches.
    pub(super) fn objective<'b>(&'b self, model: &'b StandardisedModel) -> Model<'b> {
        let StandardisedModel { kind, units, origin, parameters, joint, .. } = model;
        let likelihood = self.source.likelihood(*kind, units);
        Model::new(self.statistics, units, likelihood, origin, parameters, joint).summarised()
    }

    /// A distance in standard errors as a solver measures it, whatever the weights' units.
    pub(super) fn scaled(&self, model: &StandardisedModel, distance: f64) -> f64 {
        let weight = if model.kind.has_precisions() { 1.0 } else { self.mean_weight() };
        distance * model.error_length * weight.sqrt()
    }

    pub(super) fn newton(
        &self,
        model: &StandardisedModel,
        start: &[f64],
        tolerance: f64,
    ) -> Result<Estimate> {
        if self.is_wide() {
            return self.wide_newton(model, start, tolerance);
        }
        let (objective, tolerance) = (self.objective(model), self.scaled(model, tolerance));
        Ok(self.estimate(model, newton(&objective, &model.variables(start), tolerance, self.job)?))
    }

    pub(super) fn best_from(
        &self,
        model: &StandardisedModel,
        starts: &[Vec<f64>],
    ) -> Result<Estimate> {
        let each = starts.iter().map(|start| self.newton(model, start, TOLERANCE));
        Ok(Estimate::lowest(each.collect::<Result<Vec<_>>>()?))
    }

    fn cost_of(&self, model: &StandardisedModel, value: f64) -> f64 {
        (value + model.cost_offset) * (model.cost_scale / self.rows())
    }

    pub(super) fn cost(&self, model: &StandardisedModel, values: &[f64]) -> Result<f64> {
        let (objective, point) = (self.objective(model), model.variables(values));
        let value = objective.evaluate(&point, Order::Gradient, self.job)?.value;
        Ok(self.cost_of(model, value + kinks(objective.limits(), &point)))
    }

    pub(super) fn estimate(&self, model: &StandardisedModel, outcome: Outcome) -> Estimate {
        let units: Vec<f64> = model
            .parameters
            .iter()
            .map(|one| if one.is_constrained() { 1.0 } else { one.unit })
            .collect();
        let covariance_factor = outcome.curvature.map(|Curvature { free, factor }| {
            let mut covariance_factor = Mat::zeros(units.len(), free.len());
            by_tiles((free.len(), free.len()), |k, i| {
                if k <= i {
                    covariance_factor[(free[k], i)] = factor.inverse[(i, k)] * units[free[k]];
                }
            });
            covariance_factor
        });
        Estimate {
            model: model.clone(),
            values: model.values(&outcome.point),
            status: outcome.status,
            history: outcome.history.iter().map(|&value| self.cost_of(model, value)).collect(),
            path: outcome.path.iter().map(|point| model.values(point)).collect(),
            step: outcome.step.iter().zip(&units).map(|(step, unit)| step * unit).collect(),
            distance: outcome.distance,
            covariance_factor,
        }
    }
}
