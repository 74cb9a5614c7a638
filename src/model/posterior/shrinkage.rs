//! Priors that are Normal given scales of their own: the regularised horseshoe, and Laplace's.
//!
//! A sampler moves the scales' logarithms, and each coefficient as its distance from its conditional
//! mean, in conditional standard deviations. That is the non-centred form where the prior decides,
//! and the centred one where the rows do, so neither makes a funnel. No step needs a matrix.

use pulp::Simd;

use super::{Posterior, PosteriorOptions};
use crate::density::{LogDensity, Transform, Transformed, Whitening};
use crate::error::Result;
use crate::likelihood::Order;
use crate::loss::Held;
use crate::mcmc::{Options, Run, explore_briefly, sample_uncorrelated};
use crate::model::{Model, Parameter, Shape};
use crate::numeric::arch;
use crate::runtime::Job;

/// Short runs, each of which finds where the rows put the coefficients for the next.
const STAGES: usize = 2;
/// Any vector's width divides it.
const PADDING: usize = 16;

/// For each coefficient, in its variable's units. The padding has no weight.
#[derive(Clone, Default)]
struct Coefficients {
    weight: Vec<f64>,
    is_horseshoe: Vec<f64>,
    loc: Vec<f64>,
    /// The precisions that the local scale and the slab would give, if their variables were zero.
    local: Vec<f64>,
    slab: Vec<f64>,
    /// About what the rows alone say of it, given the others: its distance from `loc`, and the
    /// precision of that.
    centre: Vec<f64>,
    information: Vec<f64>,
}

/// Its variables are the model's free ones, then the local scales, and then any horseshoe's global
/// scale and slab.
#[derive(Clone)]
struct Shrunk<'a> {
    /// With flat priors in place of these.
    inner: &'a Posterior<'a>,
    /// Among the free variables.
    places: Vec<usize>,
    coefficients: Coefficients,
    has_horseshoe: bool,
    /// The place of any sigma that is free, and its variable where the information was found.
    sigma: Option<(usize, f64)>,
}

/// What the shared variables multiply each [`Coefficients`] precision by.
#[derive(Clone, Copy)]
struct Factors {
    local: f64,
    slab: f64,
    information: f64,
}

/// The negative log density of the logarithm of a half-Cauchy global scale, and its derivative.
pub(super) fn global_cost(log: f64) -> [f64; 2] {
    [log.cosh().ln(), log.tanh()]
}

/// The same for the slab, whose square is InverseGamma(2, 2).
pub(super) fn slab_cost(log: f64) -> [f64; 2] {
    let inverse = (-2.0 * log).exp();
    [4.0 * log + 2.0 * inverse, 4.0 - 4.0 * inverse]
}

impl Model<'_> {
    /// This model has flat priors at the positions `shrunk`, which come with their real ones. It
    /// gives the run from `start`, and each draw's linear predictor at the origin.
    pub fn sample_shrunk(
        &self,
        shrunk: &[(usize, Parameter)],
        start: &[f64],
        (posterior, options): (&PosteriorOptions, Options),
        job: &Job,
    ) -> Result<(Run, Vec<f64>)> {
        let inner = &self.posterior(start, posterior, job)?;
        let mut density = Shrunk::new(inner, shrunk);
        let first = Vec::from_iter(inner.free.iter().map(|&j| start[j]));
        let precisions = density.recentre(std::slice::from_ref(&first), job)?;
        let softened = self.softened(&inner.free, &precisions);
        let mut states = vec![density.with_scales(first); options.chains];
        let mut sds = density.sds(&precisions);
        for stage in 0..=STAGES {
            let mut transforms = softened.clone();
            transforms.resize(density.dimension(), Transform::Identity);
            let whole = Transformed { inner: &density, transforms };
            let starts =
                Vec::from_iter(states.iter().map(|state| whole.invert(&density.locate(state))));
            let (fit, state_of) =
                (Whitening::diagonal(starts[0].clone(), &sds), |point: &[f64]| {
                    density.place(&whole.apply(point))
                });
            if stage == STAGES {
                let run = sample_uncorrelated(whole.simplest(), &fit, &starts, options, job)?;
                let points = run.points.chunks(density.dimension());
                let intercepts = points.map(|point| inner.at_origin(&state_of(point))).collect();
                return Ok((run, intercepts));
            }
            let seed = options.seed.wrapping_add(1 + stage as u64);
            let chains =
                explore_briefly(whole.simplest(), &fit, &starts, Options { seed, ..options }, job)?;
            let draws =
                Vec::from_iter(chains.iter().flat_map(|own| own.chunks(sds.len())).map(state_of));
            states = draws
                .chunks(draws.len() / chains.len())
                .map(|own| own[own.len() - 1].clone())
                .collect();
            let precisions = density.recentre(&draws, job)?;
            sds = density.sds(&precisions);
        }
        unreachable!("the last stage returns")
    }
}

impl<'a> Shrunk<'a> {
    fn new(inner: &'a Posterior<'a>, shrunk: &[(usize, Parameter)]) -> Self {
        let model = inner.model;
        let place = |j: usize| inner.free.binary_search(&j).expect("it is free");
        // A horseshoe's global scale is a multiple of any sigma.
        let noise = model.layout.scale().map_or(1.0, |j| match model.free_sigma() {
            Some(_) => model.parameters[j].unit,
            None => model.parameters[j].prior.low,
        });
        let mut own = Coefficients::default();
        for &(_, Parameter { prior, unit, .. }) in shrunk {
            let (is_horseshoe, loc, scale, slab) = match prior.shape {
                Shape::Horseshoe { scale, slab } => (1.0, 0.0, scale * noise, slab),
                Shape::Laplace { loc, scale } => (0.0, loc, scale, f64::INFINITY),
                _ => unreachable!("no other prior has a scale of its own"),
            };
            own.weight.push(1.0);
            own.is_horseshoe.push(is_horseshoe);
            own.loc.push(loc / unit);
            own.local.push((unit / scale).powi(2));
            own.slab.push((unit / slab).powi(2));
        }
        let (has_horseshoe, length) =
            (own.is_horseshoe.contains(&1.0), shrunk.len().next_multiple_of(PADDING));
        own.local.resize(length, 1.0);
        let Coefficients { weight, is_horseshoe, loc, slab, centre, information, .. } = &mut own;
        [weight, is_horseshoe, loc, slab, centre, information]
            .into_iter()
            .for_each(|own| own.resize(length, 0.0));
        Self {
            inner,
            places: shrunk.iter().map(|&(j, _)| place(j)).collect(),
            coefficients: own,
            has_horseshoe,
            sigma: model.free_sigma().map(|j| (place(j), 0.0)),
        }
    }

    /// Learns the centres and the information from some states. It gives each free variable's
    /// precision, given the others.
    fn recentre(&mut self, states: &[Vec<f64>], job: &Job) -> Result<Vec<f64>> {
        let (Posterior { model, free, .. }, count) = (self.inner, states.len() as f64);
        let mean = Vec::from_iter(
            (0..free.len()).map(|k| states.iter().map(|state| state[k]).sum::<f64>() / count),
        );
        let order = if free.len() > 1000 { Order::RoughHessian } else { Order::Hessian };
        let found = model.joined_loss(&self.inner.expand(&mean, Vec::new()), order, job)?;
        let precisions = Vec::from_iter(free.iter().map(|&j| found.hessian[(j, j)].hi.abs()));
        let Coefficients { loc, centre, information, .. } = &mut self.coefficients;
        for (index, &k) in self.places.iter().enumerate() {
            let step =
                if precisions[k] > 0.0 { found.gradient[free[k]] / precisions[k] } else { 0.0 };
            // At the start, each of several like columns would claim all that they share.
            centre[index] = mean[k] - loc[index] - if states.len() > 1 { step } else { 0.0 };
            information[index] = precisions[k];
        }
        self.sigma = self.sigma.map(|(k, _)| (k, mean[k]));
        Ok(precisions.iter().map(|precision| precision.max(1.0)).collect())
    }

    fn sds(&self, precisions: &[f64]) -> Vec<f64> {
        let mut sds = Vec::from_iter(precisions.iter().map(|precision| precision.sqrt().recip()));
        sds.resize(self.dimension(), 1.0);
        self.places.iter().for_each(|&k| sds[k] = 1.0);
        sds
    }

    /// The model's free variables, followed by scales that allow them.
    fn with_scales(&self, mut state: Vec<f64>) -> Vec<f64> {
        let (size, own) = (state.len(), &self.coefficients);
        state.resize(self.dimension(), 0.0);
        let factor = self.factors(&state).local;
        for (index, &k) in self.places.iter().enumerate() {
            let precision =
                own.local[index] * if own.is_horseshoe[index] == 1.0 { factor } else { 1.0 };
            let needed = (state[k] - own.loc[index]).abs() * precision.sqrt();
            state[size + index] = needed.max(1.0).ln() * (0.5 + 0.5 * own.is_horseshoe[index]);
        }
        state
    }

    fn factors(&self, point: &[f64]) -> Factors {
        let [global, slab] =
            if self.has_horseshoe { *point.last_chunk().expect("it has two") } else { [0.0; 2] };
        let (log_sigma, usual) = self.sigma.map_or((0.0, 0.0), |(k, usual)| (point[k], usual));
        let [local, slab, information] =
            [global + log_sigma, slab, log_sigma - usual].map(|log| (-2.0 * log).exp());
        Factors { local, slab, information }
    }

    /// The coefficients' own variables and their local scales, padded.
    fn gather(&self, point: &[f64]) -> [Vec<f64>; 2] {
        let size = self.inner.free.len();
        let mut found = [
            self.places.iter().map(|&k| point[k]).collect(),
            point[size..][..self.places.len()].to_vec(),
        ];
        found
            .iter_mut()
            .for_each(|own: &mut Vec<f64>| own.resize(self.coefficients.loc.len(), 0.0));
        found
    }

    /// The state at a point: the same, with the coefficients themselves.
    fn place(&self, point: &[f64]) -> Vec<f64> {
        let ([mut values, logs], mut state) = (self.gather(point), point.to_vec());
        place(&self.coefficients, self.factors(point), &logs, &mut values);
        self.places.iter().zip(values).for_each(|(&k, value)| state[k] = value);
        state
    }

    /// The inverse of [`Self::place`], which is linear in each coefficient's variable.
    fn locate(&self, state: &[f64]) -> Vec<f64> {
        let mut point = state.to_vec();
        let [zero, one] = [0.0, 1.0].map(|z| {
            self.places.iter().for_each(|&k| point[k] = z);
            self.place(&point)
        });
        self.places.iter().for_each(|&k| {
            point[k] = (state[k] - zero[k]) / (one[k] - zero[k]).max(f64::MIN_POSITIVE)
        });
        point
    }
}

impl LogDensity for Shrunk<'_> {
    fn dimension(&self) -> usize {
        self.reported() + self.places.len() + 2 * usize::from(self.has_horseshoe)
    }

    fn reported(&self) -> usize {
        self.inner.free.len()
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        points.chunks(self.dimension()).map(|point| Ok(self.with_gradient(point, job)?.0)).collect()
    }

    fn with_gradient(&self, point: &[f64], job: &Job) -> Result<(f64, Vec<f64>)> {
        let (size, count) = (self.reported(), self.places.len());
        let (mut total, mut gradient) =
            self.inner.with_gradient(&self.place(point)[..size], job)?;
        let [z, mut logs] = self.gather(point);
        let mut slopes = Vec::from_iter(self.places.iter().map(|&k| gradient[k]));
        slopes.resize(z.len(), 0.0);
        let [value, by_global, by_slab, by_sigma] =
            pull_back(&self.coefficients, self.factors(point), &z, &mut logs, &mut slopes);
        total += value;
        self.places.iter().zip(slopes).for_each(|(&k, slope)| gradient[k] = slope);
        self.sigma.inspect(|&(k, _)| gradient[k] += by_global + by_sigma);
        gradient.extend(&logs[..count]);
        if let [global, slab] = point[size + count..] {
            let (global, slab) = (global_cost(global), slab_cost(slab));
            total -= global[0] + slab[0];
            gradient.extend([by_global - global[1], by_slab - slab[1]]);
        }
        Ok((Posterior::log_density(-total), gradient))
    }

    fn report(&self, point: &[f64]) -> Vec<f64> {
        self.inner.report(&self.place(point)[..self.reported()])
    }
}

/// Some coefficients' conditional distributions, given their scales.
struct Conditional<S: Simd> {
    /// The square of the local scale.
    square: Held<S>,
    /// The two parts of the prior's precision.
    local: Held<S>,
    slab: Held<S>,
    /// The rows' share of the whole precision.
    share: Held<S>,
    variance: Held<S>,
    sd: Held<S>,
    mean: Held<S>,
}

impl Coefficients {
    #[inline(always)]
    fn conditional<S: Simd>(
        &self,
        simd: S,
        factors: Factors,
        logs: &[f64],
        index: usize,
    ) -> Conditional<S> {
        let square = (Held::load_group(simd, logs, index) * 2.0).exp();
        let is_horseshoe = Held::load_group(simd, &self.is_horseshoe, index);
        let local = Held::load_group(simd, &self.local, index) / square;
        let local = is_horseshoe.if_equal(1.0, local * factors.local, local);
        let slab = Held::load_group(simd, &self.slab, index) * factors.slab;
        let information = Held::load_group(simd, &self.information, index) * factors.information;
        let variance = (information + local + slab).recip();
        let share = information * variance;
        let mean = share * Held::load_group(simd, &self.centre, index);
        Conditional { square, local, slab, share, variance, sd: variance.sqrt(), mean }
    }
}

/// Replaces the coefficients' variables by their values.
#[pulp::with_simd(place = arch())]
#[inline(always)]
fn place_with<S: Simd>(
    simd: S,
    own: &Coefficients,
    factors: Factors,
    logs: &[f64],
    values: &mut [f64],
) {
    for index in 0..values.len() / Held::<S>::WIDTH {
        let Conditional { mean, sd, .. } = own.conditional(simd, factors, logs, index);
        let gap = sd.mul_add(Held::load_group(simd, values, index), mean);
        (gap + Held::load_group(simd, &own.loc, index)).store(values, index);
    }
}

/// The log prior of the coefficients and their local scales, with the Jacobian. Its derivatives and
/// the rows' follow: by the global scale, by the slab, and by sigma through the information.
///
/// `slopes` come as the rows' derivatives by the coefficients. They and the `logs` are replaced by
/// the whole derivatives by their own variables.
#[pulp::with_simd(pull_back = arch())]
#[inline(always)]
fn pull_back_with<S: Simd>(
    simd: S,
    own: &Coefficients,
    factors: Factors,
    z: &[f64],
    logs: &mut [f64],
    slopes: &mut [f64],
) -> [f64; 4] {
    let mut sums = [Held::zeros(simd); 4];
    for index in 0..z.len() / Held::<S>::WIDTH {
        let Conditional { square, local, slab, share, variance, sd, mean } =
            own.conditional(simd, factors, logs, index);
        let (spread, log) =
            (sd * Held::load_group(simd, z, index), Held::load_group(simd, logs, index));
        let (gap, precision) = (mean + spread, local + slab);
        let (slope, rest) =
            (Held::load_group(simd, slopes, index) - precision * gap, precision * variance);
        // By the logarithms of the prior's sd, and of the rows'.
        let by_prior = slope * rest * (mean * 2.0 + spread) + precision * gap * gap - share;
        let by_rows = slope * (share * spread - rest * mean * 2.0) + share;
        let by_local = by_prior * local / precision;

        // A horseshoe's local scale is half-Cauchy. The square of Laplace's is exponential.
        let (is_horseshoe, over) =
            (Held::load_group(simd, &own.is_horseshoe, index), (square + 1.0).recip());
        let value = (is_horseshoe.if_equal(1.0, rest * over * over, rest).ln()
            - precision * gap * gap)
            * 0.5
            + is_horseshoe.if_equal(1.0, log, log * 2.0 - square * 0.5);
        (by_local + is_horseshoe.if_equal(1.0, over * 2.0 - 1.0, -square + 2.0)).store(logs, index);
        (slope * sd).store(slopes, index);
        let weight = Held::load_group(simd, &own.weight, index);
        for (sum, term) in
            sums.iter_mut().zip([value, by_local * is_horseshoe, by_prior - by_local, by_rows])
        {
            *sum = *sum + term.unless_zero(weight);
        }
    }
    [sums[0].folded().sum(), sums[1].folded().sum(), sums[2].folded().sum(), sums[3].folded().sum()]
}
