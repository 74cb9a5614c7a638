//! The Gaussian loss near one point, from a triangular factor of the statistics.
//!
//! Only the move from that point is multiplied out, so float64 does here what takes double-double
//! in [`OnStatistics`], at a tenth of the cost.

use faer::{Col, Mat};

use super::{Evaluation, OnStatistics, Order};
use crate::error::Result;
use crate::layout::Layout;
use crate::numeric::cholesky::Factor;
use crate::numeric::{Dense, Double, Triangle, difference, dot};
use crate::runtime::Job;

pub struct Factored {
    layout: Layout,
    /// The intercept and the coefficients that moves start from.
    reference: Vec<f64>,
    /// Half the sum of squares there.
    half_square: f64,
    /// The residuals there, along the rows of `factor`.
    residuals: Vec<f64>,
    factor: Dense,
    count: f64,
}

/// The same sum of squares, as that of `target` less `design` times the moves from some point.
pub struct LeastSquares {
    pub design: Mat<f64>,
    pub target: Col<f64>,
    /// The rows beyond the design's own, and their sum of squares, which no move changes.
    pub spare_rows: f64,
    pub spare_square: f64,
}

impl Factored {
    /// The `point` has an intercept and coefficients.
    pub fn about(&self, point: &[f64]) -> LeastSquares {
        let (moves, size) =
            (self.factor.times(&difference(point, &self.reference)), self.residuals.len());
        let spare_rows = self.count - size as f64;
        let spare_square = 2.0 * self.half_square - dot(&self.residuals, &self.residuals);
        LeastSquares {
            design: Mat::from_fn(size, point.len(), |i, j| self.factor.column(j)[i]),
            target: Col::from_fn(size, |i| -self.residuals[i] - moves[i]),
            spare_rows,
            spare_square: if spare_rows > 0.0 { spare_square.max(0.0) } else { 0.0 },
        }
    }

    pub fn near(point: &[f64], exact: &OnStatistics<'_>, job: &Job) -> Result<Self> {
        let (layout, mut at_unit_sigma) = (exact.layout(), point.to_vec());
        at_unit_sigma[layout.auxiliary(0)] = 0.0;
        let there = exact.evaluate(&at_unit_sigma, Order::Gradient);
        let (whole, size) =
            (exact.units.gram(exact.statistics, layout, &[1.0]), layout.linear().len());
        let gram = Triangle::from_fn(size, |i, j| whole[(i, j)]);
        let tolerance: Vec<f64> = gram.norms().iter().map(|norm| 1e-14 * norm).collect();
        let factor = match Factor::plain(&gram, &tolerance, job)? {
            Some(factor) => factor,
            None => Factor::double(&gram, &tolerance, job)?,
        };
        let gradient: Vec<Double> = factor.kept.iter().map(|&j| there.gradient[j].into()).collect();
        Ok(Self {
            layout,
            reference: point[layout.linear()].to_vec(),
            half_square: there.value,
            residuals: factor.solve_lower(&gradient).iter().map(|entry| entry.hi).collect(),
            factor: Dense::from_fn(gradient.len(), size, |i, j| factor.lower[(j, i)]),
            count: exact.statistics.totals.count as f64,
        })
    }

    /// The loss, the sum of squares over the variance, and the residuals over the variance.
    fn parts(&self, point: &[f64]) -> (f64, f64, Vec<f64>) {
        let log_sigma = point[self.layout.auxiliary(0)];
        let precision = (-2.0 * log_sigma).exp();
        let mut moves =
            self.factor.times(&difference(&point[self.layout.linear()], &self.reference));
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
