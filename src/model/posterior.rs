//! A model's posterior as a density of its free variables, and the sampling of it.

use super::Model;
use crate::density::{LogDensity, Transform, Transformed};
use crate::error::Result;
use crate::likelihood::{Evaluation, Factored, OnStatistics, Order, Sweep};
use crate::mcmc::{Choice, Plan, Run, sample_near};
use crate::numeric::{Triangle, dot};
use crate::runtime::Job;

/// A heavy tail is drawn in from this many of the fit's standard deviations on.
const STRETCH: f64 = 2.0;

/// What is known of a posterior before it is sampled.
pub struct Hints {
    /// Points from which to look for modes.
    pub starts: Vec<Vec<f64>>,
    /// For [`Model::modes`].
    pub least_sigma: f64,
    /// The variables whose tails are their priors', and heavy.
    pub heavy: Vec<usize>,
    /// What the intercept that users see adds to the first parameter, and the predictors' values
    /// that the parameter refers to.
    pub centre: f64,
    pub origin: Vec<f64>,
}

pub struct Sampled {
    /// Its draws are of the free parameters, with the intercept at zero.
    pub run: Run,
    /// The first parameter itself, in each draw.
    pub levels: Vec<f64>,
    /// The variables at each mode that was found.
    pub modes: Vec<Vec<f64>>,
}

enum Likelihood<'a> {
    Rows(&'a Sweep<'a>),
    Statistics(Factored),
}

struct Posterior<'a> {
    model: &'a Model<'a>,
    likelihood: Likelihood<'a>,
    hints: &'a Hints,
    free: Vec<usize>,
    /// A point that holds the fixed variables.
    template: &'a [f64],
}

impl Model<'_> {
    pub fn sample(&self, hints: &Hints, choice: Choice, plan: Plan, job: &Job) -> Result<Sampled> {
        let modes = self.modes(&hints.starts, hints.least_sigma, job)?;
        let (best, free) = (&modes[0], self.free());
        let likelihood = match self.swept() {
            Some(sweep) => Likelihood::Rows(sweep),
            None => {
                let exact = OnStatistics { statistics: self.statistics, frame: self.frame };
                Likelihood::Statistics(Factored::near(
                    &self.for_likelihood(&best.point),
                    &exact,
                    job,
                )?)
            }
        };
        let posterior = Posterior { model: self, likelihood, hints, free, template: &best.point };

        let soften =
            |(&j, precision): (&usize, &f64)| match (self.limits[j].low, self.limits[j].high) {
                (f64::NEG_INFINITY, f64::INFINITY) => Transform::Identity,
                (low, high) => {
                    Transform::Softened { low, high, softness: precision.sqrt().recip() }
                }
            };
        let transforms = posterior.free.iter().zip(&best.precisions).map(soften).collect();
        let unbounded = Transformed { inner: &posterior, transforms };
        let fits: Vec<_> = modes.iter().map(|mode| unbounded.carry(&mode.fit)).collect();

        let stretch = |(k, j): (usize, &usize)| match hints.heavy.contains(j) {
            true => {
                Transform::Stretched { centre: fits[0].centre()[k], scale: STRETCH * fits[0].sd(k) }
            }
            false => Transform::Identity,
        };
        let transforms = posterior.free.iter().enumerate().map(stretch).collect();
        let density = Transformed { inner: &unbounded, transforms };
        let fits: Vec<_> = fits.iter().map(|fit| density.carry(fit)).collect();

        let run = sample_near(&density, &fits, choice, plan, job)?;
        let level = |point: &[f64]| match posterior.free[0] {
            0 => unbounded.apply(&density.apply(&point[..1]))[0] * self.parameters[0].unit,
            _ => 0.0,
        };
        let levels = run.points.chunks(posterior.free.len()).map(level).collect();
        Ok(Sampled { run, levels, modes: modes.iter().map(|mode| mode.point.clone()).collect() })
    }
}

impl Posterior<'_> {
    fn expand(&self, free: &[f64]) -> Vec<f64> {
        let mut point = self.template.to_vec();
        self.free.iter().zip(free).for_each(|(&j, &value)| point[j] = value);
        point
    }

    /// The log density and its gradient, from the loss at the effective point.
    fn with_priors(&self, point: &[f64], mut found: Evaluation) -> (f64, Vec<f64>) {
        let Model { joint, parameters, .. } = self.model;
        joint.apply(point, parameters, &mut found);
        for (k, &j) in self.free.iter().enumerate() {
            let [value, slope] = parameters[j].sampling_penalty(point[j]);
            found.value += value;
            found.gradient[k] = -(found.gradient[j] + slope);
        }
        found.gradient.truncate(self.free.len());
        // Only overflow, far out in a tail, makes NaN or an infinite density.
        (if found.value.is_finite() { -found.value } else { f64::NEG_INFINITY }, found.gradient)
    }
}

impl LogDensity for Posterior<'_> {
    fn dimension(&self) -> usize {
        self.free.len()
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        let points: Vec<_> = points.chunks(self.free.len()).map(|free| self.expand(free)).collect();
        let effective = points.iter().map(|point| self.model.for_likelihood(point));
        let losses = match &self.likelihood {
            Likelihood::Rows(sweep) => {
                sweep.losses(&effective.flatten().collect::<Vec<_>>(), job)?
            }
            Likelihood::Statistics(factored) => effective
                .map(|point| job.check().map(|()| factored.loss(&point)))
                .collect::<Result<_>>()?,
        };
        let log_density = |(point, value): (&Vec<f64>, f64)| {
            let (gradient, hessian) = (vec![0.0; point.len()], Triangle::zeros(0));
            self.with_priors(point, Evaluation { value, gradient, hessian }).0
        };
        Ok(points.iter().zip(losses).map(log_density).collect())
    }

    fn with_gradient(&self, free: &[f64], job: &Job) -> Result<(f64, Vec<f64>)> {
        let point = self.expand(free);
        let effective = self.model.for_likelihood(&point);
        let mut found = match &self.likelihood {
            Likelihood::Rows(sweep) => sweep.evaluate(&effective, Order::Gradient, job)?,
            Likelihood::Statistics(factored) => factored.evaluate(&effective),
        };
        self.model.pull_back(&mut found.gradient);
        Ok(self.with_priors(&point, found))
    }

    fn report(&self, free: &[f64]) -> Vec<f64> {
        let Model { joint, parameters, .. } = self.model;
        let mut values = joint.effective(&self.expand(free), parameters);
        values.iter_mut().zip(*parameters).for_each(|(value, one)| *value = one.value(*value)[0]);
        values[0] = (self.hints.centre + values[0]) - dot(&self.hints.origin, &values[1..]);
        self.free.iter().map(|&j| values[j]).collect()
    }
}
