//! A model's posterior as a density of its free variables, and the easier ones that samplers get.

mod gibbs;
mod levels;
mod local_scales;
mod shrinkage;
mod skew;

use faer::{Col, Mat};
use skew::Surroundings;

use super::laplace::Mode;

use super::{Joint, Model};
use crate::density::{LogDensity, NonCentred, Transform, Transformed, Transport, Whitening};
use crate::error::Result;
use crate::likelihood::{Expansion, Factored, Likelihood, OnStatistics, Order};
use crate::numeric::dot;
use crate::runtime::Job;

/// A heavy tail is drawn in from this many of the fit's standard deviations on.
const STRETCH: f64 = 2.0;
/// A logarithm with a larger standard deviation than this reaches the flat part of its likelihood.
const LOOSE: f64 = 0.3;
/// With more rows than this beyond the coefficients, sigma varies too little to make a funnel.
const SPARE_ROWS: usize = 30;

/// Where to look for modes, which tails to draw in, and how to report the intercepts.
pub struct PosteriorOptions {
    /// Points from which to look for modes.
    pub starts: Vec<Vec<f64>>,
    /// For [`Model::modes`].
    pub min_sigma: f64,
    /// The variables whose tails are their priors', and heavy.
    pub heavy: Vec<usize>,
    /// The auxiliaries along which the likelihood levels off. Their tails are long if it is near.
    pub open_ended: Vec<usize>,
    /// What users see added to the first linear predictor, and the columns' values that the
    /// intercepts refer to.
    pub centre: f64,
    pub origin: Vec<f64>,
}

/// The posterior in variables that have no bounds, funnel or heavy tails.
pub struct Unconstrained<'a> {
    /// It reports the free parameters, with the intercept at zero.
    pub density: &'a dyn LogDensity,
    /// At each mode, the largest first.
    pub fits: Vec<Whitening>,
    /// The first linear predictor at the origin, at a point.
    pub intercept: &'a (dyn Fn(&[f64]) -> f64 + Sync),
    /// The point that stands for some values of the model's variables.
    pub locate: &'a dyn Fn(&[f64]) -> Vec<f64>,
    /// Whether the intercept and the coefficients are linear in the density's variables.
    pub is_linear: bool,
    /// The posterior with its skewed directions made near Gaussian, if it has any, and a fit to it.
    pub transport: &'a dyn Fn() -> Result<Option<(Transport<'a>, Whitening)>>,
    /// The point of `density` for what a transport [gives](Transport::apply).
    pub restore: &'a (dyn Fn(&[f64]) -> Vec<f64> + Sync),
}

enum Source<'a> {
    Rows(&'a Likelihood<'a>, Option<Expansion<'a>>),
    Statistics(Factored),
}

struct Posterior<'a> {
    model: &'a Model<'a>,
    source: Source<'a>,
    options: &'a PosteriorOptions,
    free: Vec<usize>,
    /// A point that holds the fixed variables.
    template: &'a [f64],
}

impl Model<'_> {
    pub fn unconstrained<T>(
        &self,
        options: &PosteriorOptions,
        job: &Job,
        explore: impl FnOnce(&Unconstrained<'_>) -> Result<T>,
    ) -> Result<T> {
        let modes = self.modes(&options.starts, options.min_sigma, job)?;
        let best = &modes[0];
        let (posterior, peak) =
            (self.posterior(&best.point, options, job)?, self.for_likelihood(best.point.clone()));

        let non_centred = posterior.non_centred(job)?;
        let inner = non_centred.as_ref().map_or(&posterior as &dyn LogDensity, |one| one);
        let carry =
            |mode: &Mode| non_centred.as_ref().map_or(mode.fit.clone(), |one| one.carry(&mode.fit));

        let transforms = self.softened(&posterior.free, &best.precisions);
        let unbounded = Transformed { inner, transforms };
        let fits: Vec<_> = modes.iter().map(|mode| unbounded.carry(&carry(mode))).collect();

        let stretch = |(k, j): (usize, &usize)| {
            let (centre, sd) = (fits[0].centre()[k], fits[0].sd(k));
            // One that is loose only along a narrow ridge stays as it is, or that ridge would bend.
            let is_loose = sd > LOOSE && best.precisions[k].sqrt().recip() > LOOSE / 2.0;
            if options.heavy.contains(j) || (options.open_ended.contains(j) && is_loose) {
                Transform::Stretched { centre, scale: STRETCH * sd }
            } else {
                Transform::Identity
            }
        };
        let transforms = posterior.free.iter().enumerate().map(stretch).collect();
        let density = Transformed { inner: unbounded.simplest(), transforms };
        // A transport draws in heavy tails itself, along directions that a stretch would bend.
        let is_heavy = |k: usize| options.heavy.contains(&posterior.free[k]);
        let stretches = |heavy: bool| {
            let each = density.transforms.iter().enumerate();
            each.map(|(k, &one)| if is_heavy(k) == heavy { one } else { Transform::Identity })
                .collect()
        };
        let unstretched = Transformed { inner: unbounded.simplest(), transforms: stretches(false) };
        let stretched = Transformed { inner: &unstretched, transforms: stretches(true) };
        let transport = || {
            if non_centred.is_some() || !self.suits_a_transport() {
                return Ok(None);
            }
            let slope = |k: usize| {
                let (outer, inner) = (unbounded.transforms[k], unstretched.transforms[k]);
                let slope = outer.apply(fits[0].centre()[k]).log_jacobian[0].exp();
                ([outer, inner] != [Transform::Identity; 2]).then_some(slope)
            };
            let surroundings = Surroundings {
                model: self,
                free: &posterior.free,
                density: unstretched.simplest(),
                fit: unstretched.carry(&fits[0]),
                peak: &peak,
                slopes: (0..posterior.free.len()).map(slope).collect(),
            };
            surroundings.transport(job)
        };
        let fits: Vec<_> = fits.iter().map(|fit| density.carry(fit)).collect();

        let intercept = self.layout.linear_predictor(0).intercept();
        let place = posterior.free.iter().position(|&j| j == intercept);
        let at_origin = |point: &[f64]| {
            let variable = match (place, &non_centred) {
                (Some(k), None) => {
                    unbounded.transforms[k].apply(density.transforms[k].apply(point[k]).value).value
                }
                (Some(k), Some(one)) => one.apply(&unbounded.apply(&density.apply(point))).0[k],
                (None, _) => best.point[intercept],
            };
            variable * self.parameters[intercept].unit + options.centre
        };
        let straight = |k: usize| {
            unbounded.transforms[k] == Transform::Identity
                && density.transforms[k] == Transform::Identity
        };
        let mut linear = (0..posterior.free.len())
            .filter(|&k| self.layout.linear().contains(&posterior.free[k]));
        let locate = |variables: &[f64]| {
            let free: Vec<f64> = posterior.free.iter().map(|&j| variables[j]).collect();
            let inner = non_centred.as_ref().map_or_else(|| free.clone(), |one| one.invert(&free));
            density.invert(&unbounded.invert(&inner))
        };
        let is_linear = non_centred.is_none() && linear.all(straight);
        explore(&Unconstrained {
            density: density.simplest(),
            fits,
            intercept: &at_origin,
            locate: &locate,
            is_linear,
            transport: &transport,
            restore: &|point| stretched.invert(point),
        })
    }

    /// For points near `template`, which also holds the fixed variables.
    fn posterior<'a>(
        &'a self,
        template: &'a [f64],
        options: &'a PosteriorOptions,
        job: &Job,
    ) -> Result<Posterior<'a>> {
        let peak = self.for_likelihood(template.to_vec());
        let source = match self.by_rows() {
            Some(likelihood) => Source::Rows(likelihood, Expansion::about(peak, likelihood, job)?),
            None => {
                let exact = OnStatistics { statistics: self.statistics, units: self.units };
                Source::Statistics(Factored::near(&peak, &exact, job)?)
            }
        };
        Ok(Posterior { model: self, source, options, free: self.free(), template })
    }

    /// For each free variable, a transform that keeps it within any bounds.
    fn softened(&self, free: &[usize], precisions: &[f64]) -> Vec<Transform> {
        let soften =
            |(&j, precision): (&usize, &f64)| match (self.limits[j].low, self.limits[j].high) {
                (f64::NEG_INFINITY, f64::INFINITY) => Transform::Identity,
                (low, high) => {
                    Transform::Softened { low, high, softness: precision.sqrt().recip() }
                }
            };
        free.iter().zip(precisions).map(soften).collect()
    }

    /// Whether rows can skew the posterior, and are enough for each level to have some of its own.
    fn suits_a_transport(&self) -> bool {
        self.by_rows().is_some()
            && self.layout.linear_predictors().len() == 1
            && !matches!(self.joint, Joint::Simplex { .. } | Joint::Conjugate { .. })
            && self.statistics.totals.count as usize >= self.free_linear().len()
    }
}

impl Posterior<'_> {
    /// With few rows to spare, sigma may be near zero, where it holds the coefficients tight.
    fn non_centred(&self, job: &Job) -> Result<Option<NonCentred<'_>>> {
        let (model, point) = (self.model, self.template);
        let Some(sigma) = model.free_sigma() else { return Ok(None) };
        let linear = model.free_linear();
        let bent = |j: &usize| {
            model.limits[*j].low.is_finite()
                || model.limits[*j].high.is_finite()
                || self.options.heavy.contains(j)
        };
        let (size, independent) = (linear.len(), matches!(model.joint, Joint::Independent));
        if model.statistics.totals.count as usize > size + SPARE_ROWS
            || size == 0
            || model.layout.linear_predictors().len() > 1
            || !independent
            || linear.iter().any(bent)
        {
            return Ok(None);
        }
        job.check()?;
        let exact = OnStatistics { statistics: model.statistics, units: model.units };
        let mut data = exact.evaluate(&model.in_units(point.to_vec()), Order::Hessian);
        model.pull_back(&mut data.gradient);
        model.pull_back_hessian(&mut data.hessian);
        let priors: Vec<_> = linear.iter().map(|&j| model.parameters[j].as_normal()).collect();
        if model.by_rows().is_some() {
            // The rows' own fit is at the mode. Outliers drag least squares far from it.
            data.gradient.fill(0.0);
        }
        Ok(NonCentred::new(
            self,
            linear.iter().chain([&sigma]).map(|&j| point[j]).collect(),
            (
                Mat::from_fn(size, size, |i, j| data.hessian[(linear[i], linear[j])].hi),
                Col::from_fn(size, |k| data.gradient[linear[k]]),
            ),
            (
                Mat::from_fn(size, size, |i, j| f64::from(i == j) * priors[i][1]),
                Col::from_fn(size, |k| priors[k][1] * (point[linear[k]] - priors[k][0])),
            ),
        ))
    }

    /// The first linear predictor at the origin.
    fn at_origin(&self, free: &[f64]) -> f64 {
        let intercept = self.model.layout.linear_predictor(0).intercept();
        let variable = if self.free[0] == intercept { free[0] } else { self.template[intercept] };
        variable * self.model.parameters[intercept].unit + self.options.centre
    }

    /// All the variables, in the room that `point` has.
    fn expand(&self, free: &[f64], mut point: Vec<f64>) -> Vec<f64> {
        self.template.clone_into(&mut point);
        self.free.iter().zip(free).for_each(|(&j, &value)| point[j] = value);
        point
    }

    fn score(&self, points: &[f64], in_bulk: bool, job: &Job) -> Result<Vec<f64>> {
        let Model { joint, parameters, .. } = self.model;
        let (mut effective, mut penalties, mut point) = (Vec::new(), Vec::new(), Vec::new());
        for free in points.chunks(self.free.len()) {
            point = self.expand(free, point);
            let own = self.free.iter().map(|&j| parameters[j].sampling_penalty(point[j])[0]);
            penalties.push(own.sum::<f64>() + joint.penalty(&point, parameters));
            point = self.model.for_likelihood(point);
            effective.extend_from_slice(&point);
        }
        let losses = match &self.source {
            Source::Rows(_, Some(expansion)) if in_bulk => expansion.losses(&effective, job)?,
            Source::Rows(likelihood, _) => likelihood.losses(&effective, job)?,
            Source::Statistics(factored) => effective
                .chunks(parameters.len())
                .map(|point| job.check().map(|()| factored.loss(point)))
                .collect::<Result<_>>()?,
        };
        Ok(losses
            .iter()
            .zip(penalties)
            .map(|(loss, penalty)| Self::log_density(loss + penalty))
            .collect())
    }

    /// Only overflow, far out in a tail, makes NaN or an infinite density.
    fn log_density(penalty: f64) -> f64 {
        if penalty.is_finite() { -penalty } else { f64::NEG_INFINITY }
    }
}

impl LogDensity for Posterior<'_> {
    fn dimension(&self) -> usize {
        self.free.len()
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.score(points, false, job)
    }

    fn in_bulk(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.score(points, true, job)
    }

    fn with_gradient(&self, free: &[f64], job: &Job) -> Result<(f64, Vec<f64>)> {
        let point = self.expand(free, Vec::new());
        let effective = self.model.for_likelihood(point.clone());
        let mut found = match &self.source {
            Source::Rows(likelihood, _) => likelihood.evaluate(&effective, Order::Gradient, job)?,
            Source::Statistics(factored) => factored.evaluate(&effective),
        };
        self.model.pull_back(&mut found.gradient);
        let Model { joint, parameters, .. } = self.model;
        joint.apply(&point, parameters, &mut found);
        for &j in &self.free {
            let [value, derivative] = parameters[j].sampling_penalty(point[j]);
            found.add_term(j, [value, derivative, 0.0], Order::Gradient);
        }
        Ok((
            Self::log_density(found.value),
            self.free.iter().map(|&j| -found.gradient[j]).collect(),
        ))
    }

    fn report(&self, free: &[f64]) -> Vec<f64> {
        let Model { joint, parameters, .. } = self.model;
        let mut values = joint.effective(self.expand(free, Vec::new()), parameters);
        values.iter_mut().zip(*parameters).for_each(|(value, one)| *value = one.value(*value)[0]);
        let layout = self.model.layout;
        values[layout.linear_predictor(0).intercept()] += self.options.centre;
        for linear in layout.linear_predictors() {
            values[linear.intercept()] -= dot(&self.options.origin, &values[linear.coefficients()]);
        }
        self.free.iter().map(|&j| values[j]).collect()
    }
}
