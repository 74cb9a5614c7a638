//! Gradient descent in the user's terms: its start, and its learning rate on standardised columns.

use super::{
    Estimate, LossChoice, Regression, Source, StandardisedModel, first_non_zero, power_of_two,
};
use crate::data::Linear;
use crate::error::Result;
use crate::family::Kind;
use crate::layout::BlockName;
use crate::model::{Model, Prior};
use crate::optimize::{Descent, Status, descend};

pub struct Schedule {
    /// Its tolerance is in standard errors, and it has no rates yet.
    pub descent: Descent,
    pub learning_rate: Option<f64>,
    pub start: Option<Linear>,
    /// Whether the learning rate is for standardised columns, or for those that were given.
    pub standardise: bool,
}

/// Where descent begins, and the units of a standardised response and of its cost.
struct Beginning {
    coefficients: Linear,
    auxiliaries: Vec<f64>,
    response_unit: f64,
    cost_unit: f64,
}

impl Regression<'_> {
    /// The root mean square of the response about its mean or, with no intercept, about zero.
    fn response_spread(&self) -> f64 {
        let centred = self.statistics.norms()[self.layout().columns()] / self.weight().sqrt();
        first_non_zero([centred.hypot(if self.has_intercept() { 0.0 } else { self.means().1 })])
    }

    /// Least squares is the Gaussian likelihood at any known sigma.
    pub(super) fn squares_model(&self, sigma: f64) -> Result<StandardisedModel> {
        let unit = power_of_two(self.response_spread());
        let model =
            self.standardise(self.kind(), &[(Prior::known(sigma), unit)], unit, self.means().1)?;
        Ok(StandardisedModel {
            cost_scale: sigma * sigma,
            cost_offset: -self.rows() * (sigma / unit).ln(),
            ..model
        })
    }

    /// At the residuals' own sigma, the solver's distances are in standard errors.
    pub(super) fn descend_squares(&self, schedule: Schedule) -> Result<Estimate> {
        let spread = self.response_spread();
        let sigma =
            self.regress_on_all()?.residual_norm / (self.rows() - self.rank()).max(1.0).sqrt();
        let sigma = sigma.max(1e-6 * spread * self.mean_weight().sqrt());
        let (coefficients, auxiliaries) = (self.null_coefficients()?, vec![sigma]);
        let beginning = Beginning {
            coefficients,
            auxiliaries,
            response_unit: spread,
            cost_unit: spread * spread,
        };
        self.descend(self.squares_model(sigma)?, beginning, schedule, false)
    }

    /// Descends on the model that Newton's method has shown to have a finite minimum.
    pub(super) fn descend_to(
        &self,
        minimum: Estimate,
        loss: Option<LossChoice>,
        schedule: Schedule,
    ) -> Result<Estimate> {
        let model = minimum.model;
        let mut auxiliaries = model.layout().neutral_auxiliaries();
        let (mut coefficients, mut response_unit, mut cost_unit) =
            (self.null_coefficients()?, 1.0, 1.0);
        if self.choice().link().is_identity() {
            response_unit = self.response_spread();
            let mut sigma = response_unit;
            if model.kind.has_precisions() {
                sigma *= self.mean_weight().sqrt();
                cost_unit = self.mean_weight().recip();
            } else if matches!(model.kind, Kind::Family(_) | Kind::Huber { .. }) {
                let scales = self.scales()?;
                coefficients = self.intercept_only(scales.centre);
                sigma = first_non_zero([scales.spread, sigma]);
            }
            let others = self.choice().auxiliaries()[1..].iter().map(|one| one.starts[0]);
            auxiliaries = std::iter::once(sigma).chain(others).take(auxiliaries.len()).collect();
        }
        match loss {
            Some(LossChoice::Huber | LossChoice::Quantile { .. }) => cost_unit = response_unit,
            Some(LossChoice::Power(power)) => cost_unit = response_unit.powf(power),
            None => {}
        }
        let beginning = Beginning { coefficients, auxiliaries, response_unit, cost_unit };
        self.descend(model, beginning, schedule, loss.is_none())
    }

    fn descend(
        &self,
        mut model: StandardisedModel,
        mut beginning: Beginning,
        schedule: Schedule,
        is_likelihood: bool,
    ) -> Result<Estimate> {
        let Schedule { mut descent, learning_rate, start, standardise } = schedule;
        let (means, layout) = (self.means().0, model.layout());
        if self.specification.origin.is_none() {
            model.origin = if standardise { means.clone() } else { vec![0.0; means.len()] };
        }
        if !standardise {
            (beginning.response_unit, beginning.cost_unit) = (1.0, 1.0);
        }
        descent.tolerance = descent.tolerance.map(|tolerance| self.scaled(&model, tolerance));
        descent.rates = learning_rate.map(|rate| {
            let norms = self.statistics.norms();
            let spread =
                |k: usize| (norms[k] / self.weight().sqrt()).hypot(means[k] - model.origin[k]);
            let each = rate * model.cost_scale / beginning.cost_unit / self.weight();
            layout.map(|block, index| {
                let unit = model.parameters[block.positions.clone()][index].unit;
                let size = match block.name {
                    BlockName::Coefficients(_) if !standardise => unit.recip(),
                    BlockName::Intercept(_) => beginning.response_unit / unit,
                    BlockName::Coefficients(_) => {
                        beginning.response_unit / (unit * first_non_zero([spread(index)]))
                    }
                    BlockName::Auxiliary(_) => 1.0,
                };
                each * size.powi(2)
            })
        });
        let start =
            model.values_of(&start.unwrap_or(beginning.coefficients), &beginning.auxiliaries);
        // Batches need the whole gradient only as a check and a correction, so statistics will do.
        let objective: Model<'_> = match (descent.batch_size, self.source) {
            (None, Source::Memory { .. }) => self.objective(&model).without_summaries(),
            _ => self.objective(&model),
        };
        let outcome = descend(&objective, &model.variables(&start), &descent, self.job)?;
        let mut found = self.estimate(&model, outcome);
        let (first, rise) = (found.history[0], found.cost() - found.history[0]);
        let allowed = match descent.batch_size {
            None => 1e-9 * first.abs(),
            // Batches may hover above a good start, but not at twice the squared error.
            Some(_) if is_likelihood => self.mean_weight() / 2.0,
            Some(_) => first,
        };
        if learning_rate.is_some() && !found.converged() && rise > allowed {
            found.status = Status::Diverged;
        }
        Ok(found)
    }
}
