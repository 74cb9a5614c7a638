//! Passes over rows that other processes hold. Each reads its own, and their shares are joined.

use serde::{Deserialize, Serialize};

use super::{Evaluation, Likelihood, Order, Separation};
use crate::error::Result;
use crate::numeric::{Double, Triangle};
use crate::runtime::Job;

/// What one pass over the rows is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pass {
    /// The loss and its derivatives at one point.
    Sums(Order),
    /// The loss at each of many points.
    Losses,
    Separation,
}

/// Whatever runs a pass on every part of the rows.
pub trait Partitioned: Sync {
    /// The parts' [`Likelihood::share`]s, put together by [`Pass::join`].
    fn pass(&self, likelihood: &Likelihood<'_>, pass: Pass, points: &[f64]) -> Result<Vec<Double>>;
}

impl Pass {
    pub fn join(self, left: &[Double], right: &[Double]) -> Vec<Double> {
        let join = |(&a, &b): (&Double, &Double)| match self {
            Self::Separation => a.hi.max(b.hi).into(),
            // The error term of an infinite sum would be NaN.
            _ if !(a.hi + b.hi).is_finite() => (a.hi + b.hi).into(),
            _ => a + b,
        };
        left.iter().zip(right).map(join).collect()
    }
}

impl Evaluation {
    /// Of so many parameters.
    pub(super) fn from_share(share: &[Double], size: usize) -> Self {
        let (value, rest) = share.split_first().expect("a share begins with its value");
        let (gradient, packed) = rest.split_at(size);
        // A triangle of n rows has between n^2 / 2 and (n + 1)^2 / 2 entries.
        let hessian = Triangle::from_packed((2 * packed.len()).isqrt(), packed.to_vec());
        Self {
            value: value.hi,
            gradient: gradient.iter().map(|entry| entry.hi).collect(),
            hessian: hessian.expect("a share ends with a triangle"),
        }
    }
}

impl Separation {
    pub(super) fn from_share(share: &[Double]) -> Self {
        let [largest, best, negated, rounding] = [0, 1, 2, 3].map(|k| share[k].hi);
        Self { largest, best, worst: -negated, rounding }
    }
}

impl Likelihood<'_> {
    /// What these rows add to a pass.
    pub fn share(&self, pass: Pass, points: &[f64], job: &Job) -> Result<Vec<Double>> {
        let doubles =
            |values: &[f64]| -> Vec<Double> { values.iter().map(|&value| value.into()).collect() };
        Ok(match pass {
            Pass::Sums(order) => {
                let Evaluation { value, gradient, hessian } = self.sum(points, order, job)?;
                [doubles(&[value]), doubles(&gradient), hessian.packed().to_vec()].concat()
            }
            Pass::Losses => doubles(&self.losses(points, job)?),
            Pass::Separation => self.separation(points, job)?.map_or(Vec::new(), |found| {
                doubles(&[found.largest, found.best, -found.worst, found.rounding])
            }),
        })
    }
}
