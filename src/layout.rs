//! Where each block of parameters lies in a point.

use std::ops::Range;

/// The intercept, then a coefficient for each predictor, then the family's auxiliary parameters.
/// A model with no intercept holds its place at zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub predictors: usize,
    pub auxiliaries: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constraint {
    Free,
    /// Solvers and samplers work with the logarithm.
    Positive,
}

impl Layout {
    pub const INTERCEPT: usize = 0;

    pub fn coefficients(self) -> Range<usize> {
        1..1 + self.predictors
    }

    /// The intercept and the coefficients.
    pub fn linear(self) -> Range<usize> {
        0..self.coefficients().end
    }

    pub fn auxiliaries(self) -> Range<usize> {
        self.linear().end..self.linear().end + self.auxiliaries
    }

    pub fn size(self) -> usize {
        self.auxiliaries().end
    }

    /// The predictor that a coefficient belongs to.
    pub fn predictor(self, position: usize) -> usize {
        position - self.coefficients().start
    }

    pub fn constraint(self, position: usize) -> Constraint {
        if self.auxiliaries().contains(&position) { Constraint::Positive } else { Constraint::Free }
    }

    pub fn join(intercept: f64, coefficients: &[f64], auxiliaries: &[f64]) -> Vec<f64> {
        [&[intercept], coefficients, auxiliaries].concat()
    }
}
