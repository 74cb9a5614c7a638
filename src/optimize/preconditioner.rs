//! Step sizes and distances for gradient descent, from the curvature at one point.

use super::momentum::MomentumState;
use super::newton::granularity;
use super::{Curvature, Limits, Objective};
use crate::error::Result;
use crate::likelihood::{Evaluation, Order};
use crate::numeric::cholesky::{Factor, PLAIN_AMPLIFICATION};
use crate::numeric::{Double, Triangle, dot, norm};
use crate::runtime::Job;

/// A batch's curvature along its own rows is about `trace / size`. Steps keep this margin.
const NOISE_MARGIN: f64 = 3.0;
const MAX_BATCH_MOMENTUM: f64 = 0.9;

/// What one Hessian says about step sizes and distances.
pub struct Preconditioner {
    hessian: Triangle<Double>,
    pub curvature: Option<Curvature>,
    amplification: f64,
    pub rates: Vec<f64>,
    /// As much as the noise of batches allows. `None` without them.
    pub momentum: Option<f64>,
}

impl Preconditioner {
    pub fn at(
        objective: &dyn Objective,
        point: &[f64],
        batch_size: Option<usize>,
        job: &Job,
    ) -> Result<Self> {
        let measure = |order| {
            Self::new(
                &mut objective.evaluate(point, order, job)?,
                point,
                objective.limits(),
                batch_size,
                job,
            )
        };
        let preconditioner = measure(Order::Hessian)?;
        if preconditioner.amplification > PLAIN_AMPLIFICATION {
            measure(Order::PreciseHessian)
        } else {
            Ok(preconditioner)
        }
    }

    pub fn new(
        here: &mut Evaluation,
        point: &[f64],
        limits: &[Limits],
        batch_size: Option<usize>,
        job: &Job,
    ) -> Result<Self> {
        let hessian = std::mem::replace(&mut here.hessian, Triangle::zeros(0));
        let moving = |j: &usize| !limits[*j].is_fixed();
        let free: Vec<usize> =
            (0..point.len()).filter(moving).filter(|&j| !limits[j].holds(point[j])).collect();
        let part = Triangle::from_fn(free.len(), |i, j| hessian[(free[i], free[j])]);
        let factor = Factor::positive_definite(&part, job)?;
        let amplification =
            factor.as_ref().map_or(1.0, |factor| factor.amplification(&part.norms()));

        // In units that make every curvature one, the largest eigenvalue sets the rate.
        let norms = hessian.norms();
        let least = 1e-6 * (0..point.len()).filter(moving).map(|j| norms[j]).fold(1e-100, f64::max);
        let units: Vec<f64> = (0..point.len())
            .map(|j| if moving(&j) { norms[j].max(least).recip() } else { 0.0 })
            .collect();
        let steepest = largest_eigenvalue(&hessian, &units, job)?;
        let trace = (0..point.len()).filter(moving).count() as f64;
        let noise = batch_size.map_or(0.0, |size| NOISE_MARGIN * trace / size as f64);
        let rate = (steepest + noise).recip();
        Ok(Self {
            rates: units.iter().map(|unit| rate * unit * unit).collect(),
            momentum: batch_size.map(|_| (1.0 - 2.0 * rate * noise).clamp(0.0, MAX_BATCH_MOMENTUM)),
            curvature: factor.map(|factor| Curvature { free, factor }),
            amplification,
            hessian,
        })
    }

    pub fn floor(&self, point: &[f64]) -> f64 {
        self.amplification * 8.0 * (granularity(point, &self.hessian) + 10.0 * f64::EPSILON)
    }

    /// The gradient's length under the inverse Hessian: about the distance to the minimum.
    pub fn distance(&self, state: &MomentumState<'_>, here: &Evaluation) -> f64 {
        let derivatives = state.derivatives(&here.gradient, &self.rates);
        let alone = norm(
            derivatives.iter().zip(&self.rates).map(|(derivative, rate)| derivative * rate.sqrt()),
        );
        let Some(Curvature { free, factor }) = &self.curvature else { return 1e3 * alone };
        let free_gradient: Vec<Double> = free.iter().map(|&j| derivatives[j].into()).collect();
        norm(factor.solve_lower(&free_gradient).iter().map(|entry| entry.hi)).max(alone)
    }
}

/// The largest size of an eigenvalue of the matrix in the given units, by power iteration.
fn largest_eigenvalue(matrix: &Triangle<Double>, units: &[f64], job: &Job) -> Result<f64> {
    // An irregular start is unlikely to miss the leading direction.
    let mut vector: Vec<f64> = (0..units.len()).map(|j| 1.2 + (j as f64 * 2.4).sin()).collect();
    let mut size = 0.0;
    for _ in 0..40 {
        job.check()?;
        let length = dot(&vector, &vector).sqrt().max(1e-300);
        vector.iter_mut().zip(units).for_each(|(entry, unit)| *entry *= unit / length);
        vector =
            matrix.times(&vector).iter().zip(units).map(|(entry, unit)| entry * unit).collect();
        size = dot(&vector, &vector).sqrt();
    }
    Ok(size.max(1.0))
}
