//! The joint density of all the parameters and the effects.

use std::sync::Arc;

use super::coefficients::{Coefficients, like_normal};
use super::elimination::Order;
use super::likelihood::{Likelihood, OfRows, OfSums, Point, Scores};
use super::quadratic::Quadratic;
use super::substitution::Effects;
use super::variances::{GroupPrior, Values, Variances};
use crate::data::Rows;
use crate::error::{Error, Refusal, Result};
use crate::family::component;
use crate::family::{Auxiliary, Choice};
use crate::mixed::{Fixed, GroupRows, GroupSums};
use crate::numeric::sum_of;
use crate::regression::Specification;
use crate::runtime::Job;
use crate::statistics::Statistics;

/// Below this share of the model's unit, cross-products lose the noise.
const LEAST_NOISE: f64 = 1e-5;

pub struct Problem<'a> {
    pub specification: &'a Specification,
    pub statistics: &'a Statistics,
    pub source: Source<'a>,
    pub priors: &'a [GroupPrior],
}

pub enum Source<'a> {
    /// Of a Gaussian model.
    Sums(&'a GroupSums),
    Rows(Rows<'a>, &'a [GroupRows<'a>]),
}

pub struct Model<'a> {
    pub coefficients: Coefficients,
    pub variances: Variances,
    pub likelihood: Likelihood<'a>,
    /// Empty if the likelihood needs no rows.
    pub groups: &'a [GroupRows<'a>],
    /// None if the effects' factor would be too large.
    pub order: Option<Arc<Order>>,
    pub positions: Vec<Vec<u32>>,
    /// Where a search for the auxiliaries begins.
    pub auxiliaries: Vec<f64>,
    least_noise: Option<(Choice, f64)>,
}

/// A value of everything.
#[derive(Clone)]
pub struct State {
    /// The coefficients' variables, and then the variances'.
    pub variables: Vec<f64>,
    pub coordinates: Vec<f64>,
    pub line: Vec<f64>,
    pub values: Values,
    pub effects: Effects<f64>,
}

impl Problem<'_> {
    pub(super) fn with_model<T>(
        &self,
        job: &Job,
        work: impl FnOnce(&Model<'_>) -> Result<T>,
    ) -> Result<T> {
        let (Self { specification, statistics, .. }, mut blocks) = (self, Vec::new());
        let (sums, groups) = match self.source {
            Source::Sums(sums) => (sums, &[][..]),
            Source::Rows(rows, groups) => (
                &GroupSums::of(&rows, groups, job, |range, block| {
                    blocks.push((range, block.clone()))
                })?,
                groups,
            ),
        };
        let order = match Order::of(sums, job) {
            Err(Error::Refused(Refusal::TooCrossed)) if groups.is_empty() => None,
            found => Some(Arc::new(found?)),
        };
        let positions =
            order.as_ref().map_or_else(|| in_turn(sums), |own| own.pattern.positions.clone());
        let (choice, totals) = (specification.choice, statistics.totals);
        let coefficients =
            Coefficients::new(specification, statistics, choice.link().is_identity(), job)?;
        let (unit, mut noise) = (coefficients.unit, coefficients.unit);
        let likelihood = match self.source {
            Source::Sums(_) => {
                let plain = coefficients.least_squares(statistics, job)?;
                let quadratic = Quadratic::new(&coefficients, (&plain, sums), &positions);
                noise *= (totals.weight.hi / totals.count as f64).sqrt();
                Likelihood::Sums(OfSums::new(sums, &positions, quadratic, totals, unit))
            }
            Source::Rows(rows, _) => {
                let shift = &sums.shift[..rows.predictors()];
                Likelihood::Rows(OfRows::new(
                    (rows, choice),
                    (blocks, shift),
                    &positions,
                    &coefficients,
                ))
            }
        };
        let priors = &specification.priors[specification.layout().auxiliaries()];
        let (whole, columns) = (statistics.whole(job)?, Vec::from_iter(0..specification.columns));
        let fixed = Fixed::new(&whole, &columns, specification.intercept, job)?;
        let variances = Variances::new(priors, self.priors, sums, &fixed, unit);
        let start = |own: &Auxiliary| {
            if own.is_scale {
                noise
            } else {
                own.starts.iter().product::<f64>().powf(1.0 / own.starts.len() as f64)
            }
        };
        let auxiliaries = choice.auxiliaries().iter().map(start).collect();
        let least_noise =
            (!choice.declaration().support.has_ends()).then_some((choice, LEAST_NOISE * noise));
        work(&Model {
            coefficients,
            variances,
            likelihood,
            groups,
            order,
            positions,
            auxiliaries,
            least_noise,
        })
    }
}

/// Positions that go group by group.
fn in_turn(sums: &GroupSums) -> Vec<Vec<u32>> {
    let (mut positions, mut start) = (Vec::new(), 0);
    for group in &sums.groups {
        let end = start + (group.levels * group.width()) as u32;
        positions.push((std::mem::replace(&mut start, end)..end).step_by(group.width()).collect());
    }
    positions
}

impl State {
    pub fn point(&self) -> Point<'_> {
        let Self { coordinates, line, values, effects, .. } = self;
        Point { coordinates, line, effects: &effects.values, auxiliaries: &values.auxiliaries }
    }
}

impl Model<'_> {
    pub fn rank(&self) -> usize {
        self.coefficients.rank()
    }

    /// How many effects there are.
    pub fn size(&self) -> usize {
        self.positions
            .iter()
            .zip(&self.variances.groups)
            .map(|(own, group)| own.len() * group.k)
            .sum()
    }

    /// Refuses a model whose noise vanishes, since the effects can fit every row.
    pub fn check_noise(&self, values: &Values) -> Result<()> {
        let Some((choice, least)) = self.least_noise else { return Ok(()) };
        // Student's t may have no sd, but it has a scale. Under a log link, this sd is a share of the mean.
        let noise = match choice.link().is_identity() {
            true => values.auxiliaries[0],
            false => component(choice, &values.auxiliaries).sd(0.0),
        };
        if noise < least { Err(Refusal::ExactFit.into()) } else { Ok(()) }
    }

    /// With no effects.
    pub fn state(&self, variables: Vec<f64>) -> State {
        let (values, mut coordinates) =
            (self.variances.at(&variables[self.rank()..]), vec![0.0; self.rank()]);
        let mut line = Vec::new();
        self.coefficients.apply(&variables[..self.rank()], &mut coordinates, &mut line);
        State { variables, coordinates, line, values, effects: Effects::zeros(self.size()) }
    }

    /// Brings what the variables stand for up to date.
    pub fn apply(&self, state: &mut State) {
        let (of_line, of_variances) = state.variables.split_at(self.rank());
        self.coefficients.apply(of_line, &mut state.coordinates, &mut state.line);
        self.variances.apply(of_variances, &mut state.values);
    }

    pub fn scores(&self) -> Scores {
        Scores {
            by_coordinates: vec![0.0; self.rank()],
            by_line: vec![0.0; self.coefficients.centre.len()],
            by_effects: vec![0.0; self.size()],
            by_logs: vec![0.0; self.auxiliaries.len()],
            room: None,
        }
    }

    /// Of the variables and the spherical effects, without its [constant](Self::log_constant).
    /// The scores are the likelihood's, with the prior's by the line.
    pub fn log_density(&self, state: &State, scores: &mut Scores, job: &Job) -> Result<f64> {
        if !state.values.log_prior.is_finite() {
            return Ok(f64::NEG_INFINITY);
        }
        let (spherical, variables) = (&state.effects.spherical, &state.variables);
        let total = self.likelihood.evaluate(state.point(), scores, job)?
            + self.coefficients.log_prior(variables, &state.line, &mut scores.by_line)
            + state.values.log_prior
            - 0.5 * sum_of(spherical, spherical, |a, b| a * b);
        Ok(if total.is_finite() { total } else { f64::NEG_INFINITY })
    }

    /// A value for each prior of one parameter, and what a log density lacks but for those priors'
    /// own log densities there. It leaves out the Normal constant of the effects.
    pub fn log_constant(&self) -> (Vec<f64>, f64) {
        let mut total = self.likelihood.constant()
            + self.coefficients.log_constant()
            + self.variances.log_constant();
        let sds = self.variances.groups.iter().flat_map(|group| &group.sds);
        let mut values = Vec::new();
        for own in self.coefficients.parameters.iter().chain(&self.variances.auxiliaries).chain(sds)
        {
            let variable = own.variable(like_normal(own.prior, 0.0)[0]);
            let variable = if variable.is_finite() { variable } else { 0.0 };
            let [value, derivative, _] = own.value(variable);
            values.push(if own.prior.is_known() { own.prior.low } else { value });
            total += if own.prior.is_known() {
                0.0
            } else {
                own.sampling_penalty(variable)[0] + derivative.ln()
            };
        }
        (values, total)
    }
}
