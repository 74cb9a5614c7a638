//! Minimisers. They know an [`Objective`], and nothing of regression.

mod descent;
mod epochs;
mod limited_memory;
mod momentum;
mod newton;
mod preconditioner;
mod quadratic;
mod shuffle;

pub use descent::{Descent, descend};
pub use newton::{ARMIJO, MAX_IDLE_STEPS, MAX_TRIALS, ROUNDING_ALLOWANCE, backtrack, newton};
pub use quadratic::Piece;

use crate::error::Result;
use crate::likelihood::{Evaluation, Order};
use crate::numeric::cholesky::Factor;
use crate::runtime::Job;

/// A smooth function, plus the kinks and within the bounds of its [`Limits`].
pub trait Objective: Sync {
    fn evaluate(&self, point: &[f64], order: Order, job: &Job) -> Result<Evaluation>;

    fn limits(&self) -> &[Limits];

    /// Whether quasi-Newton steps are likely to save time, before the exact ones.
    fn has_costly_hessian(&self) -> bool;

    /// Whether the Hessian is the same everywhere.
    fn is_quadratic(&self) -> bool;

    /// What a Newton step shows about where the minimum is.
    fn boundedness(&self, step: &[f64], job: &Job) -> Result<Boundedness>;
}

/// A function that is a sum over rows, as gradient descent needs.
pub trait Summed: Objective {
    /// Zero if batches of them cannot be had.
    fn rows(&self) -> usize;

    fn batches(&self) -> Box<dyn Batches + '_>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundedness {
    Finite,
    Unknown,
    /// The step is long, although it may gain next to nothing.
    Moving,
    /// The function falls for ever along the step: in every row, or only in some.
    Unbounded {
        complete: bool,
    },
}

pub trait Batches {
    /// The gradient of the share of the function in `order[..batch]`, at `point` less at `anchor`.
    /// The rest of `order` are the rows that come next.
    fn gradient(
        &mut self,
        order: &[usize],
        batch: usize,
        point: &[f64],
        anchor: Option<&[f64]>,
        job: &Job,
    ) -> Result<Vec<f64>>;
}

/// One variable's bounds, and a term `sharpness * |x - kink|` of the function.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub low: f64,
    pub high: f64,
    pub kink: f64,
    pub sharpness: f64,
    /// The furthest that one step should go, however confident a quadratic model is.
    pub reach: f64,
}

impl Limits {
    pub fn is_fixed(&self) -> bool {
        self.low == self.high
    }

    pub fn is_smooth(&self) -> bool {
        self.sharpness == 0.0 && self.low == f64::NEG_INFINITY && self.high == f64::INFINITY
    }

    /// Whether no step can meet a kink or a bound.
    pub fn is_smooth_or_fixed(&self) -> bool {
        self.is_smooth() || self.is_fixed()
    }

    /// `value`, or the nearest that is clear of the bounds.
    pub fn inside(&self, value: f64) -> f64 {
        let margin = (1e-3 + 1e-12 * value.abs().min(1e300)).min((self.high - self.low) / 4.0);
        value.max(self.low + margin).min(self.high - margin)
    }

    /// The minimum of the kink's term plus `(x - target)^2 / (2 reach)`, within the bounds.
    pub fn nearest(&self, target: f64, reach: f64) -> f64 {
        let pull = self.sharpness * reach;
        let gap = target - self.kink;
        let free = if gap.abs() <= pull { self.kink } else { target - pull.copysign(gap) };
        free.clamp(self.low, self.high)
    }
}

/// The kinks' part of the function.
pub fn kinks(limits: &[Limits], point: &[f64]) -> f64 {
    limits
        .iter()
        .zip(point)
        .map(|(limits, value)| limits.sharpness * (value - limits.kink).abs())
        .sum()
}

/// How much [`kinks`] rises between two points. Term by term, a small change keeps its digits.
pub fn kink_change(limits: &[Limits], from: &[f64], to: &[f64]) -> f64 {
    let each = limits.iter().zip(to.iter().zip(from));
    each.map(|(l, (new, old))| l.sharpness * ((new - l.kink).abs() - (old - l.kink).abs())).sum()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Converged,
    /// Ran the epochs that were asked for, with no test of convergence.
    Finished,
    OutOfSteps,
    Stalled,
    Diverged,
    Unbounded {
        complete: bool,
    },
}

/// The factor of the Hessian, over the variables that are not held.
pub struct Curvature {
    pub free: Vec<usize>,
    pub factor: Factor,
}

pub struct Outcome {
    pub status: Status,
    pub point: Vec<f64>,
    /// The function at the start and after each step.
    pub history: Vec<f64>,
    /// The point at the start and after each step, if it was asked for.
    pub path: Vec<Vec<f64>>,
    /// The last Newton step. If the function is unbounded, it falls for ever along this.
    pub step: Vec<f64>,
    /// The length of that step under the Hessian: for a log-likelihood, in standard errors.
    pub distance: f64,
    pub curvature: Option<Curvature>,
}
