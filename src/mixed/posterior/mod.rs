//! Posteriors of models with group effects.
//!
//! - `coefficients` and `variances` are the parameters, and `model` their density with the effects.
//! - `elimination` and `substitution` integrate and draw the effects under a `quadratic`.
//! - `marginal`, `gibbs` and `hamiltonian` are the samplers, and `record` keeps their draws.
//! - `levels` integrates whole levels out, for cross-validation.

#![allow(clippy::large_enum_variant, reason = "a call has only one of each")]
#![allow(clippy::needless_range_loop, reason = "a loop to a known size unrolls")]

mod approximation;
mod coefficients;
mod elimination;
mod gibbs;
mod hamiltonian;
mod level;
mod levels;
mod likelihood;
mod marginal;
mod mode;
mod model;
mod number;
mod quadratic;
mod record;
mod skew;
mod substitution;
mod supervisor;
#[cfg(test)]
mod tests;
mod transport;
mod variances;
mod warm_up;

use elimination::Bordered;
use gibbs::Gibbs;
pub use levels::level_likelihoods;
use likelihood::{Likelihood, OfSums};
use marginal::Marginal;
use model::Model;
pub use model::{Problem, Source};
pub use record::{MAX_EFFECT_VALUES, Record};
pub use variances::{GroupPrior, draw_correlations, orthogonal_bases};

use crate::error::{Refusal, Result};
use crate::evidence::Integral;
use crate::mcmc::{Choice, Fault, Options, Run};
use crate::runtime::Job;

/// Beyond this many variances, proposals that use no gradient are seldom accepted.
const FEW_VARIANCES: usize = 10;
/// An elimination is cheap up to this cost, or up to so many passes over the cross-products.
const CHEAP: usize = 200_000;
const CHEAP_PASSES: usize = 6;

pub struct Sampled {
    /// Its draws are the free coefficients and then the variances' parameters.
    pub run: Run,
    pub record: Record,
    /// Whether the sampler moved only the variances.
    pub is_marginal: bool,
}

impl Model<'_> {
    /// The likelihood and the coefficients' prior, if both are exactly quadratics.
    fn as_normal(&self) -> Option<(&OfSums<'_>, Vec<f64>)> {
        let Likelihood::Sums(likelihood) = &self.likelihood else { return None };
        let coefficients = &self.coefficients;
        coefficients
            .are_normal()
            .then(|| (likelihood, coefficients.prior_gram(&coefficients.centre)))
    }

    fn is_cheap(&self) -> bool {
        let budget = CHEAP.max(
            CHEAP_PASSES * self.likelihood.cost() + 2 * self.size() * (self.rank() + 3).pow(2),
        );
        self.order.as_ref().is_some_and(|order| order.cost(self.rank() + 1) <= budget)
    }

    fn with_marginal<T>(&self, work: impl FnOnce(&Marginal<'_>) -> Result<T>) -> Result<T> {
        let (likelihood, prior) = &self.as_normal().ok_or(Refusal::NotMarginal)?;
        let order = self.order.clone().ok_or(Refusal::TooCrossed)?;
        let system = &Bordered::new(order, likelihood.sums, likelihood.quadratic.clone());
        let [groups, places] =
            &[self.positions.len(), self.variances.dimension].map(|count| Vec::from_iter(0..count));
        work(&Marginal {
            model: self,
            likelihood,
            system,
            prior,
            groups,
            places,
            all: &vec![0.0; places.len()],
        })
    }

    fn has_few_variances(&self) -> bool {
        self.variances.dimension <= FEW_VARIANCES
    }

    fn has_quick_marginal(&self) -> bool {
        self.is_cheap() && self.has_few_variances() && self.as_normal().is_some()
    }

    /// The quickest sampler that suits the model has the first turn, and NUTS the last.
    fn sample(&self, choice: Choice, options: Options, job: &Job) -> Result<Sampled> {
        let first = match (choice, self.as_normal()) {
            (Choice::Nuts, _) | (Choice::Auto, None) => None,
            (Choice::Auto, _) if self.has_quick_marginal() => {
                Some(self.with_marginal(|own| own.sample(choice, options, job))?)
            }
            (Choice::Auto, _) if self.order.is_some() && !self.has_few_variances() => None,
            (Choice::Auto, Some((likelihood, prior))) => {
                Some(Gibbs::new(self, likelihood, &prior, job)?.sample(options, job)?)
            }
            _ => return self.with_marginal(|own| own.sample(choice, options, job)),
        };
        match first.filter(|found| {
            matches!(found.run.fault, None | Some(Fault::TooShort)) || self.order.is_none()
        }) {
            Some(found) => Ok(found),
            None => warm_up::sample(self, options, job),
        }
    }
}

impl Problem<'_> {
    /// With the origin of the line.
    pub fn sample(
        &self,
        choice: Choice,
        options: Options,
        job: &Job,
    ) -> Result<(Sampled, Vec<f64>)> {
        self.with_model(job, |model| {
            Ok((model.sample(choice, options, job)?, model.coefficients.origin.clone()))
        })
    }

    /// The evidence over the priors' own densities, and the values at which those are to be taken.
    pub fn evidence(&self, options: Options, job: &Job) -> Result<(Integral, Vec<f64>)> {
        self.with_model(job, |model| {
            let found = match model.has_quick_marginal() {
                true => model.with_marginal(|marginal| marginal.integral(options, job))?,
                false => warm_up::integral(model, options, job)?,
            };
            let (values, constant) = model.log_constant();
            Ok((Integral { log_value: found.log_value + constant, ..found }, values))
        })
    }
}
