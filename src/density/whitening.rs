//! A Gaussian approximation, as the map from variables in which it is the standard Normal.

use faer::{Mat, MatRef, Side};

use super::operator::Operator;
use crate::numeric::{difference, norm};

/// The point for `z` is `centre + cholesky z`, where `cholesky` is the upper triangular factor of
/// the covariance.
#[derive(Clone)]
pub struct Whitening {
    centre: Vec<f64>,
    cholesky: Operator,
}

impl Whitening {
    pub fn new(centre: Vec<f64>, cholesky: impl Fn(usize, usize) -> f64) -> Self {
        let upper = |i: usize, j: usize| if i <= j { cholesky(i, j) } else { 0.0 };
        Self { cholesky: Operator::from_fn(centre.len(), upper), centre }
    }

    pub fn diagonal(centre: Vec<f64>, scales: &[f64]) -> Self {
        Self::new(centre, |i, j| if i == j { scales[i] } else { 0.0 })
    }

    pub fn centre(&self) -> &[f64] {
        &self.centre
    }

    pub fn cholesky(&self, row: usize, column: usize) -> f64 {
        self.cholesky.column(column)[row]
    }

    pub fn factor(&self) -> Mat<f64> {
        Mat::from_fn(self.centre.len(), self.centre.len(), |i, j| self.cholesky(i, j))
    }

    pub fn sd(&self, variable: usize) -> f64 {
        norm((0..self.centre.len()).map(|column| self.cholesky(variable, column)))
    }

    /// The logarithm of the factor's determinant.
    pub fn log_volume(&self) -> f64 {
        (0..self.centre.len()).map(|j| self.cholesky(j, j).abs().ln()).sum()
    }

    /// The point that is `z` away from `start`.
    pub fn step_from(&self, start: &[f64], z: &[f64]) -> Vec<f64> {
        let mut point = self.cholesky.times(z);
        point.iter_mut().zip(start).for_each(|(value, start)| *value += start);
        point
    }

    pub fn place(&self, z: &[f64]) -> Vec<f64> {
        self.step_from(&self.centre, z)
    }

    /// The inverse of [`Self::place`].
    pub fn locate(&self, point: &[f64]) -> Vec<f64> {
        let mut z = difference(point, &self.centre);
        for j in (0..z.len()).rev() {
            let (column, (earlier, rest)) = (self.cholesky.column(j), z.split_at_mut(j));
            rest[0] /= column[j];
            earlier.iter_mut().zip(column).for_each(|(value, entry)| *value -= entry * rest[0]);
        }
        z
    }

    /// A gradient by the point, as one by `z`.
    pub fn pull_back(&self, gradient: Vec<f64>) -> Vec<f64> {
        self.cholesky.transposed_times(gradient)
    }

    /// The approximation under which `z` has this mean and covariance. It keeps its own covariance
    /// if there is none, or that is not positive definite.
    pub fn refitted(&self, mean: &[f64], covariance: Option<MatRef<'_, f64>>) -> Self {
        // In reverse order, the lower factor is an upper one.
        let factor =
            covariance.and_then(|matrix| matrix.reverse_rows_and_cols().llt(Side::Lower).ok());
        let Some(factor) = factor.filter(|factor| factor.L().is_all_finite()) else {
            return Self::new(self.place(mean), |i, j| self.cholesky(i, j));
        };
        self.composed(mean, factor.L().reverse_rows_and_cols())
    }

    /// The approximation under which `z` has this mean, and this upper triangular factor.
    pub fn composed(&self, mean: &[f64], cholesky: MatRef<'_, f64>) -> Self {
        let product = self.factor() * cholesky;
        Self::new(self.place(mean), |i, j| product[(i, j)])
    }
}
