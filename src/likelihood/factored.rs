//! The Gaussian loss near one point, from a triangular factor of the statistics.
//!
//! Only the move from that point is multiplied out, so float64 does here what takes double-double
//! in [`OnStatistics`], at a tenth of the cost.

use super::{Evaluation, OnStatistics, Order};
use crate::error::Result;
use crate::numeric::cholesky::Factor;
use crate::numeric::{Dense, Double, Triangle, difference};
use crate::runtime::Job;

pub struct Factored {
    /// The intercept and the coefficients that moves start from.
    reference: Vec<f64>,
    /// Half the sum of squares there.
    half_square: f64,
    /// The residuals there, along the rows of `factor`.
    residuals: Vec<f64>,
    factor: Dense,
    count: f64,
}

impl Factored {
    pub fn near(point: &[f64], exact: &OnStatistics<'_>, job: &Job) -> Result<Self> {
        let size = point.len() - 1;
        let reference = point[..size].to_vec();
        let there = exact.evaluate(&[&reference[..], &[0.0]].concat(), Order::Gradient);
        let gram = exact.units.gram(exact.statistics, 1.0, size);
        let tolerance: Vec<f64> = gram.norms().iter().map(|norm| 1e-14 * norm).collect();
        let factor = match Factor::plain(&gram, &tolerance, job)? {
            Some(factor) => factor,
            None => Factor::double(&gram, &tolerance, job)?,
        };
        let slopes: Vec<Double> = factor.kept.iter().map(|&j| there.gradient[j].into()).collect();
        Ok(Self {
            reference,
            half_square: there.value,
            residuals: factor.solve_lower(&slopes).iter().map(|entry| entry.hi).collect(),
            factor: Dense::from_fn(slopes.len(), size, |i, j| factor.lower[(j, i)]),
            count: exact.statistics.totals.count as f64,
        })
    }

    /// The loss, the sum of squares over the variance, and the residuals over the variance.
    fn parts(&self, point: &[f64]) -> (f64, f64, Vec<f64>) {
        let log_sigma = point[self.reference.len()];
        let precision = (-2.0 * log_sigma).exp();
        let mut moves = self.factor.times(&difference(point, &self.reference));
        let mut square = 2.0 * self.half_square;
        for (moved, residual) in moves.iter_mut().zip(&self.residuals) {
            square += *moved * (2.0 * residual + *moved);
            *moved = precision * (residual + *moved);
        }
        let square = precision * square.abs();
        (0.5 * square + self.count * log_sigma, square, moves)
    }

    pub fn loss(&self, point: &[f64]) -> f64 {
        self.parts(point).0
    }

    pub fn evaluate(&self, point: &[f64]) -> Evaluation {
        let (value, square, residuals) = self.parts(point);
        let mut gradient = self.factor.transposed_times(residuals);
        gradient.push(self.count - square);
        Evaluation { value, gradient, hessian: Triangle::zeros(0) }
    }
}
