//! Which posteriors go to the sampler for shrinkage priors, and where it begins.

use super::PreparedPosterior;
use crate::error::Result;
use crate::mcmc::{Choice, Options, Run};
use crate::model::{Joint, Parameter, Prior, Shape};
use crate::regression::Regression;

/// With fewer Laplace priors than this, a fit at the mode serves the other samplers well.
const MANY_LAPLACE: usize = 40;
/// A step of Gibbs sampling costs the cube of the rows or of the columns, whichever are fewer.
const MAX_GIBBS_SIDE: f64 = 300.0;

impl Regression<'_> {
    /// The coefficients whose priors that sampler takes, or none if it is not wanted.
    pub(super) fn shrunk(
        &self,
        prepared: &PreparedPosterior,
        choice: Choice,
    ) -> Vec<(usize, Parameter)> {
        let (model, layout) = (&prepared.model, self.layout());
        let is_mixture = |(_, own): &(usize, Parameter)| {
            matches!(own.prior.shape, Shape::Horseshoe { .. } | Shape::Laplace { .. })
        };
        let coefficients = layout.linear_predictors().flat_map(|linear| linear.coefficients());
        let found =
            Vec::from_iter(coefficients.map(|j| (j, model.parameters[j])).filter(is_mixture));
        let has_horseshoe =
            found.iter().any(|(_, own)| matches!(own.prior.shape, Shape::Horseshoe { .. }));
        let suits_laplace = matches!(choice, Choice::Auto | Choice::Nuts)
            && matches!(model.joint, Joint::Independent)
            && found.len() >= MANY_LAPLACE
            && self.rows() < found.len() as f64;
        if has_horseshoe || suits_laplace { found } else { Vec::new() }
    }

    /// By Gibbs sampling, if that suits the model.
    pub(super) fn sample_by_gibbs(
        &self,
        prepared: &PreparedPosterior,
        options: Options,
    ) -> Result<Option<(Run, Vec<f64>)>> {
        let PreparedPosterior { model, options: posterior, .. } = prepared;
        let count = |is_kind: fn(Shape) -> bool| {
            model.parameters.iter().filter(|own| is_kind(own.prior.shape)).count() as f64
        };
        let is_wide = self.rows() < 2.0 * count(|shape| matches!(shape, Shape::Laplace { .. }));
        let has_horseshoe = count(|shape| matches!(shape, Shape::Horseshoe { .. })) > 0.0;
        let is_quick = is_wide || (has_horseshoe && self.rows().min(self.rank()) <= MAX_GIBBS_SIDE);
        let objective = self.objective(model);
        if !(is_quick && matches!(model.joint, Joint::Independent) && objective.suits_gibbs()) {
            return Ok(None);
        }
        let start = objective.inside(&posterior.starts[0]);
        objective.sample_by_gibbs(&start, (posterior, options), self.job).map(Some)
    }

    pub(super) fn sample_shrunk(
        &self,
        prepared: &PreparedPosterior,
        shrunk: &[(usize, Parameter)],
        options: Options,
    ) -> Result<(Run, Vec<f64>)> {
        let PreparedPosterior { model, options: posterior, .. } = prepared;
        let flat = model.with_priors(shrunk.iter().map(|&(j, _)| (j, Prior::ABSENT)));
        self.pooled(|pooled| {
            let objective = pooled.objective(model);
            // With few rows, a mode would fit their noise.
            let start = match self.rows() > 2.0 * self.rank() {
                true => objective.modes(&posterior.starts, 0.0, self.job)?.swap_remove(0).point,
                false => objective.inside(&posterior.starts[0]),
            };
            pooled.objective(&flat).sample_shrunk(shrunk, &start, (posterior, options), self.job)
        })
    }
}
