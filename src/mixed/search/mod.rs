//! Minimises a criterion of covariance matrices, by Fisher scoring with BFGS corrections.
//!
//! It works in the variances themselves. The gradient by an sd vanishes at zero, so a search in sds
//! can stop there falsely. Steps are measured in standard errors, which have no units.

mod bounded;
mod hessian;
mod profile;
mod space;

use faer::linalg::solvers::DenseSolveCore;
use faer::{Col, ColRef, Mat, Side};
pub use hessian::{axes, curvature};
pub use profile::profile_interval;
pub use space::{Space, Spectrum, lower, pack, unpack};

use crate::error::{Error, Result};
use crate::numeric::{difference, dot};
use crate::runtime::Job;

const MAX_STEPS: usize = 300;
/// The search ends when its next step would be this many standard errors.
pub const TOLERANCE: f64 = 2e-5;
/// Or this many, if rounding keeps it from doing better in a few more steps.
const TOLERATED: f64 = 1e-2;
const PATIENCE: usize = 20;
/// Over a step shorter than this, two slopes tell the fall better than two values do.
const SHORT: f64 = 0.1;

/// Minus a log-likelihood.
pub trait Criterion {
    fn space(&self) -> &Space;
    /// `None` where it has no finite value.
    fn evaluate(&mut self, point: &[f64], wanted: Wanted, job: &Job) -> Result<Option<Evaluation>>;
}

#[derive(Clone, Copy)]
pub struct Wanted {
    pub information: bool,
    /// The error that inner iterations may leave, in standard errors.
    pub error: f64,
}

pub struct Evaluation {
    pub value: f64,
    pub gradient: Vec<f64>,
    /// About the expected Hessian. It only steers the search, and is empty unless it was wanted.
    pub information: Mat<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Converged,
    OutOfSteps,
    Stalled,
    /// No approximation of the likelihood could be trusted.
    Inexact,
}

#[derive(Clone)]
pub struct Minimum {
    pub point: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    /// The Hessian, as the search last took it to be.
    pub metric: Metric,
    pub status: Status,
    pub history: Vec<f64>,
}

/// A positive definite matrix and its inverse.
#[derive(Clone)]
pub struct Metric {
    pub matrix: Mat<f64>,
    inverse: Mat<f64>,
}

impl Minimum {
    /// Whether it is lower by more than rounding, or as low and the only one that converged.
    pub fn improves_on(&self, other: &Self) -> bool {
        let margin = if other.status == Status::Converged { -1e-7 } else { 1e-7 };
        self.value < other.value + margin
    }
}

impl Evaluation {
    pub fn if_finite(self) -> Option<Self> {
        let is_finite = self.gradient.iter().chain([&self.value]).all(|value| value.is_finite());
        (is_finite && self.information.is_all_finite()).then_some(self)
    }
}

fn form(matrix: &Mat<f64>, vector: &[f64]) -> f64 {
    (0..vector.len()).map(|j| vector[j] * dot(matrix.col_as_slice(j), vector)).sum()
}

impl Metric {
    /// Any eigenvalue that is negative, or nearly zero, is mended.
    pub fn near(matrix: &Mat<f64>) -> Self {
        let size = matrix.nrows();
        let units = Vec::from_iter((0..size).map(|j| matrix[(j, j)].abs().max(1e-200).sqrt()));
        let over =
            |of: &Mat<f64>| Mat::from_fn(size, size, |i, j| of[(i, j)] / units[i] / units[j]);
        let scaled = over(matrix);
        if let Ok(factor) = scaled.llt(Side::Lower)
            && (0..size).all(|j| factor.L()[(j, j)] > 1e-7)
        {
            return Self { matrix: matrix.clone(), inverse: over(&factor.inverse()) };
        }
        let eigen = scaled.self_adjoint_eigen(Side::Lower);
        let power = |exponent: i32| match &eigen {
            Ok(eigen) => {
                let value = |j: usize| eigen.S()[j].abs().max(1e-13).powi(exponent);
                Mat::from_fn(size, size, |i, j| eigen.U()[(i, j)] * value(j))
                    * eigen.U().transpose()
            }
            Err(_) => Mat::identity(size, size),
        };
        let mended = power(1);
        let matrix = Mat::from_fn(size, size, |i, j| mended[(i, j)] * units[i] * units[j]);
        Self { matrix, inverse: over(&power(-1)) }
    }

    /// BFGS's update, with Powell's damping where the criterion is flat or concave.
    fn learn(&mut self, step: &[f64], change: &[f64]) {
        let (step, change) = (ColRef::from_slice(step), ColRef::from_slice(change));
        let expected = &self.matrix * step;
        let (before, seen): (f64, f64) = (step.transpose() * &expected, step.transpose() * change);
        let share = if seen < 0.2 * before { 0.8 * before / (before - seen) } else { 1.0 };
        let change =
            Col::from_fn(step.nrows(), |i| share * change[i] + (1.0 - share) * expected[i]);
        let (after, undone) = (share * seen + (1.0 - share) * before, &self.inverse * &change);
        let excess: f64 = change.transpose() * &undone;
        for j in 0..step.nrows() {
            for i in 0..step.nrows() {
                self.matrix[(i, j)] +=
                    change[i] * change[j] / after - expected[i] * expected[j] / before;
                self.inverse[(i, j)] += ((1.0 + excess / after) * step[i] * step[j]
                    - step[i] * undone[j]
                    - undone[i] * step[j])
                    / after;
            }
        }
    }

    /// Where a Newton step leads, and its length in standard errors.
    pub fn step(&self, space: &Space, point: &[f64], gradient: &[f64]) -> (Vec<f64>, f64) {
        let target = bounded::minimum(space, point, gradient, self.inverse.as_ref());
        let length = self.length(&difference(&target, point));
        (target, length)
    }

    pub fn length(&self, step: &[f64]) -> f64 {
        form(&self.matrix, step).abs().sqrt()
    }
}

/// The criterion is left as it was evaluated at the minimum.
pub fn minimise(
    criterion: &mut dyn Criterion,
    start: &[f64],
    tolerance: f64,
    job: &Job,
) -> Result<Minimum> {
    let space = criterion.space().clone();
    let wanted = |length: f64| Wanted {
        information: true,
        error: (0.01 * length * length.min(1.0)).clamp(0.01 * tolerance, 0.01),
    };
    let mut point = start.to_vec();
    let mut here = criterion.evaluate(&point, wanted(0.0), job)?.ok_or(Error::NotFinite)?;
    let (mut history, mut idle_steps, mut lowest) = (vec![here.value], 0, here.value);
    let mut secants: Vec<[Vec<f64>; 2]> = Vec::new();
    loop {
        let mut metric = Metric::near(&here.information);
        secants.iter().for_each(|[step, change]| metric.learn(step, change));
        let (target, length) = metric.step(&space, &point, &here.gradient);
        let is_near = length < TOLERATED;
        let is_falling = here.value < lowest - 1e-8 - 1e-13 * here.value.abs();
        (idle_steps, lowest) =
            if is_near && !is_falling { (idle_steps + 1, lowest) } else { (0, here.value) };
        // However short the step, one that ends on the boundary is taken.
        let is_there = length < tolerance && space.deficiency(&target) <= space.deficiency(&point);
        let status = if is_there || idle_steps > PATIENCE {
            Status::Converged
        } else if history.len() > MAX_STEPS {
            if is_near { Status::Converged } else { Status::OutOfSteps }
        } else if let Some((next, there)) =
            descend(criterion, (&point, &here), (target, length), wanted(length), job)?
        {
            // A secant stands for the Hessian only while the information has changed little.
            let step = difference(&next, &point);
            let ratio = form(&there.information, &step) / form(&here.information, &step);
            match (0.6..1.0 / 0.6).contains(&ratio) {
                true => secants.push([step, difference(&there.gradient, &here.gradient)]),
                false => secants.clear(),
            }
            secants.drain(..secants.len().saturating_sub(2 * space.length().min(10)));
            (point, here) = (next, there);
            history.push(here.value);
            job.advance(1);
            continue;
        } else {
            here = criterion.evaluate(&point, wanted(0.0), job)?.unwrap_or(here);
            if !is_near && !secants.is_empty() {
                secants.clear();
                continue;
            }
            if is_near { Status::Converged } else { Status::Stalled }
        };
        let Evaluation { value, gradient, .. } = here;
        return Ok(Minimum { point, value, gradient, metric, status, history });
    }
}

/// Backtracks from `target`. The space is convex, so the whole segment lies in it.
fn descend(
    criterion: &mut dyn Criterion,
    (point, here): (&[f64], &Evaluation),
    (target, length): (Vec<f64>, f64),
    wanted: Wanted,
    job: &Job,
) -> Result<Option<(Vec<f64>, Evaluation)>> {
    let step = difference(&target, point);
    let (slope, mut share, mut trial) = (dot(&here.gradient, &step), 1.0, target);
    for _ in 0..if length < TOLERATED { 6 } else { 25 } {
        let mut shrink = 0.2;
        if let Some(there) = criterion.evaluate(&trial, wanted, job)? {
            let mut rise = there.value - here.value;
            if share * length < SHORT && rise < SHORT {
                rise = 0.5 * share * (slope + dot(&there.gradient, &step));
            }
            if rise <= 1e-4 * share * slope.min(0.0) || length < 0.01 * TOLERANCE {
                return Ok(Some((trial, there)));
            }
            shrink = (0.5 * slope / (slope - rise / share)).clamp(0.1, 0.6);
        }
        share *= shrink;
        trial = point.iter().zip(&step).map(|(from, step)| from + share * step).collect();
    }
    Ok(None)
}
