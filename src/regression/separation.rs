//! Finds the columns that send a likelihood's maximum to infinity.

use super::standardised::TOLERANCE;
use super::{Estimate, Query, Regression, StandardisedModel};
use crate::error::{Error, Refusal, Result};
use crate::family::{Kind, Support};
use crate::model::{Joint, Prior};
use crate::optimize::Status;

/// Columns that move the linear predictor by less than this share of the most are not involved.
pub const NEGLIGIBLE: f64 = 1e-6;
/// The same for a step that has proved nothing, and so is less sure.
const INVOLVED: f64 = 3e-3;
const MAX_REFITS: usize = 8;

/// The positions of `sizes`, the largest first.
pub(super) fn by_size(sizes: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
    order
}

impl Regression<'_> {
    /// Fails if a search that did not converge was running off to infinity.
    pub(super) fn refuse_separation(&self, found: &Estimate) -> Result<()> {
        if found.converged() || !self.kind().can_separate() {
            return Ok(());
        }
        if !self.choice().is_plain() {
            return if found.is_separated() { Err(self.running_off(found).into()) } else { Ok(()) };
        } else if found.is_separated() {
            return Err(self.explain_separation(found)?);
        }
        // Nearly dependent columns make Newton's last steps too noisy to show that they separate
        // rows. The columns that do have then run furthest, for their spread given the others.
        let (errors, linear) = (self.regress_on_all()?.unit_errors, self.linear());
        let runs: Vec<f64> =
            linear.coefficients().map(|j| (found.values[j].abs() / errors[j]).max(0.0)).collect();
        let leading = by_size(&runs);
        for count in 1..=leading.len().min(MAX_REFITS) {
            let refit = self.on_columns(&found.model, &leading[..count])?;
            if refit.is_separated() {
                return Err(self.explain_separation(&refit)?);
            }
        }
        Ok(())
    }

    /// Fails if every row is censored on one side, and nothing bounds the intercept.
    pub(super) fn refuse_one_side(&self) -> Result<()> {
        let intercept = self.specification.priors[self.linear().intercept()];
        if self.choice().censored && !intercept.is_proper() {
            let weights = self.ask(&Query::Censored)?;
            if weights.iter().any(|&weight| weight >= self.weight() * (1.0 - 1e-12)) {
                return Err(Refusal::AllCensored.into());
            }
        }
        Ok(())
    }

    /// The parameters that the last step moves most. An intercept counts only if it moves alone.
    fn running_off(&self, found: &Estimate) -> Refusal {
        let (layout, sds) = (self.layout(), self.sds().0);
        let unit = |j: usize| found.model.parameters[layout.holding(j).intercept()].unit;
        let spreads = layout.repeat(1.0, &sds);
        let sizes =
            Vec::from_iter(layout.linear().map(|j| (found.step[j] * spreads[j] / unit(j)).abs()));
        let least = INVOLVED * sizes.iter().copied().fold(0.0, f64::max);
        let mut parameters = by_size(&sizes);
        parameters.retain(|&j| sizes[j] > least);
        if parameters.iter().any(|&j| j != layout.holding(j).intercept()) {
            parameters.retain(|&j| j != layout.holding(j).intercept());
        }
        Refusal::Infinite { parameters }
    }

    fn explain_separation(&self, found: &Estimate) -> Result<Error> {
        let outcomes = self.ask(&Query::Outcomes)?;
        let has_trials = self.choice().declaration().support == Support::Successes;
        if outcomes[0] == 0.0 || (has_trials && outcomes[1] == 0.0) {
            return Ok(Refusal::OneClass { successes: outcomes[0] != 0.0 }.into());
        }
        let complete = found.status == Status::Unbounded { complete: true };
        Ok(Refusal::Separation { columns: self.fewest_columns(found)?, complete }.into())
    }

    /// The leading columns of the separating direction that separate the rows as it does.
    fn fewest_columns(&self, found: &Estimate) -> Result<Vec<usize>> {
        let centre = self.predictor_centres();
        let steps = found.step[self.linear().coefficients()].iter();
        let moves: Vec<f64> = steps
            .zip(self.spreads_about(&centre))
            .map(|(step, spread)| step.abs() * spread)
            .collect();
        let mut involved = by_size(&moves);
        let largest = moves.iter().copied().fold(0.0, f64::max);
        involved.retain(|&column| moves[column] > NEGLIGIBLE * largest);
        for count in 1..involved.len().min(MAX_REFITS + 1) {
            if self.on_columns(&found.model, &involved[..count])?.status == found.status {
                involved.truncate(count);
                break;
            }
        }
        involved.sort_unstable();
        Ok(involved)
    }

    /// The canonical family's fit on the intercept and some of the columns.
    fn on_columns(&self, model: &StandardisedModel, columns: &[usize]) -> Result<Estimate> {
        let linear = self.linear();
        let others = linear.coefficients().filter(|&j| !columns.contains(&linear.column(j)));
        self.canonical_fit(model.with_priors(others.map(|j| (j, Prior::known(0.0)))), TOLERANCE)
    }

    /// The same with only these parameters, under no prior.
    pub(super) fn on_parameters(
        &self,
        model: &StandardisedModel,
        free: &[usize],
    ) -> Result<Estimate> {
        // A noise that varies is not to be held at one.
        let stays =
            |j: usize| self.choice().varied != 0 && j == self.layout().holding(j).intercept();
        let held = |j: usize| if stays(j) { model.parameters[j].prior } else { Prior::known(0.0) };
        let prior = |j: usize| (j, if free.contains(&j) { Prior::ABSENT } else { held(j) });
        let alone = model.with_priors(self.layout().linear().map(prior));
        self.canonical_fit(StandardisedModel { joint: Joint::Independent, ..alone }, 1e-3)
    }

    fn canonical_fit(&self, mut model: StandardisedModel, tolerance: f64) -> Result<Estimate> {
        model.kind = Kind::Family(self.choice().canonical());
        model.parameters.truncate(model.layout().size());
        if !self.choice().is_plain() {
            return self.newton(&model, &self.starts()?.1[0], tolerance);
        }
        let auxiliaries = model.layout().neutral_auxiliaries();
        self.newton(&model, &model.values_of(&self.null_coefficients()?, &auxiliaries), tolerance)
    }
}
