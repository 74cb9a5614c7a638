//! Takes away the funnel between a scale and the variables whose spread it sets.
//!
//! Suppose that given the scale they are Gaussian, from a prior and from data of that noise. Their
//! standard scores under that Gaussian are then nearly independent of the scale.

use faer::{Col, Mat, Side};

use super::{LogDensity, Whitening};
use crate::error::Result;
use crate::numeric::{Dense, difference};
use crate::runtime::Job;

/// A negative log density about some point: its Hessian and its gradient.
pub type Quadratic = (Mat<f64>, Col<f64>);

/// The first variables are scores, the next is the scale's logarithm, and the rest are unchanged.
pub struct NonCentred<'a> {
    inner: &'a dyn LogDensity,
    /// Of the first variables, and then the scale's logarithm.
    reference: Vec<f64>,
    /// Directions along which both the data and the prior are independent.
    basis: Dense,
    inverse: Dense,
    /// Along each, the data's share of the precision at the reference, and the two gradients.
    directions: Vec<[f64; 3]>,
    log_volume: f64,
}

impl<'a> NonCentred<'a> {
    /// `data` is at the reference's scale. `None` if the two are singular in float64.
    pub fn new(
        inner: &'a dyn LogDensity,
        reference: Vec<f64>,
        data: Quadratic,
        prior: Quadratic,
    ) -> Option<Self> {
        let size = reference.len() - 1;
        let lower = (&data.0 + &prior.0).llt(Side::Lower).ok()?.L().to_owned();
        let mut unit = Mat::identity(size, size);
        lower.solve_lower_triangular_in_place(&mut unit);
        let eigen = (&unit * &data.0 * unit.transpose()).self_adjoint_eigen(Side::Lower).ok()?;
        let (basis, inverse) =
            (unit.transpose() * eigen.U(), (&lower * eigen.U()).transpose().to_owned());
        let (data_gradients, prior_gradients) =
            (basis.transpose() * data.1, basis.transpose() * prior.1);
        let direction = |k: usize| match eigen.S()[k] {
            // Rounding must not pass for data, which a small scale would magnify.
            ..1e-10 => [0.0, 0.0, prior_gradients[k]],
            share => [share.min(1.0), data_gradients[k], prior_gradients[k]],
        };
        Some(Self {
            inner,
            reference,
            basis: Dense::from_fn(size, size, |i, j| basis[(i, j)]),
            inverse: Dense::from_fn(size, size, |i, j| inverse[(i, j)]),
            directions: (0..size).map(direction).collect(),
            log_volume: (0..size).map(|k| unit[(k, k)].ln()).sum(),
        })
    }

    /// Along each direction: the mean, the standard deviation, and the derivatives of the mean and
    /// of the deviation's logarithm by `log_scale`.
    fn given(&self, log_scale: f64) -> impl Iterator<Item = [f64; 4]> {
        let gain = (2.0 * (self.reference[self.directions.len()] - log_scale)).exp();
        self.directions.iter().map(move |&[share, data_gradient, prior_gradient]| {
            let variance = (1.0 - share + share * gain).recip();
            let (mean, growth) =
                (-(gain * data_gradient + prior_gradient) * variance, share * gain * variance);
            [mean, variance.sqrt(), 2.0 * (gain * data_gradient * variance + mean * growth), growth]
        })
    }

    /// The inner point, and the Jacobian's logarithm.
    pub fn apply(&self, point: &[f64]) -> (Vec<f64>, f64) {
        let size = self.directions.len();
        let (moves, logs): (Vec<f64>, Vec<f64>) = self
            .given(point[size])
            .zip(point)
            .map(|([mean, sd, ..], z)| (mean + sd * z, sd.ln()))
            .unzip();
        let mut inner = self.basis.times(&moves);
        inner.iter_mut().zip(&self.reference).for_each(|(value, start)| *value += start);
        inner.extend(&point[size..]);
        (inner, self.log_volume + logs.iter().sum::<f64>())
    }

    /// The point that [`Self::apply`] takes to `inner`.
    pub fn invert(&self, inner: &[f64]) -> Vec<f64> {
        let size = self.directions.len();
        let moves = self.inverse.times(&difference(&inner[..size], &self.reference));
        let scores =
            self.given(inner[size]).zip(moves).map(|([mean, sd, ..], moved)| (moved - mean) / sd);
        scores.chain(inner[size..].iter().copied()).collect()
    }

    /// A fit to the inner density as one to this.
    pub fn carry(&self, fit: &Whitening) -> Whitening {
        let cholesky = |i: usize, j: usize| {
            if i < self.directions.len() { f64::from(i == j) } else { fit.cholesky(i, j) }
        };
        Whitening::new(self.invert(fit.centre()), cholesky)
    }
}

impl LogDensity for NonCentred<'_> {
    fn dimension(&self) -> usize {
        self.inner.dimension()
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        let (inner, logs): (Vec<_>, Vec<_>) =
            points.chunks(self.dimension()).map(|point| self.apply(point)).unzip();
        // Overflow makes the sum NaN, and `max` then gives its other value.
        let add = |(value, log): (f64, f64)| (value + log).max(f64::NEG_INFINITY);
        Ok(self.inner.at_each(&inner.concat(), job)?.into_iter().zip(logs).map(add).collect())
    }

    fn with_gradient(&self, point: &[f64], job: &Job) -> Result<(f64, Vec<f64>)> {
        let (size, (inner, log_jacobian)) = (self.directions.len(), self.apply(point));
        let (value, mut gradient) = self.inner.with_gradient(&inner, job)?;
        let along = self.basis.transposed_times(gradient[..size].to_vec());
        for (k, [_, sd, drift, growth]) in self.given(point[size]).enumerate() {
            gradient[k] = along[k] * sd;
            gradient[size] += along[k] * (drift + growth * sd * point[k]) + growth;
        }
        Ok(((value + log_jacobian).max(f64::NEG_INFINITY), gradient))
    }

    fn report(&self, point: &[f64]) -> Vec<f64> {
        self.inner.report(&self.apply(point).0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::density::testing::Product;

    #[test]
    fn the_gradient_matches_finite_differences() {
        let (inner, job) = (Product(4, |x| [-x.cosh(), -x.sinh()]), Job::sequential());
        let data = (faer::mat![[4.0, 2.0], [2.0, 1.0]], faer::col![0.6, 0.3]);
        let prior = (faer::mat![[0.5, 0.0], [0.0, 2.0]], faer::col![-0.2, 0.4]);
        let density = NonCentred::new(&inner, vec![0.3, -0.1, 0.2], data, prior).unwrap();
        let point = [0.5, -1.2, -0.7, 0.9];
        let gradient = density.with_gradient(&point, &job).unwrap().1;
        for (i, derivative) in gradient.iter().enumerate() {
            let moved = [-1e-6, 1e-6]
                .map(|h| std::array::from_fn::<_, 4, _>(|j| point[j] + h * f64::from(i == j)));
            let values = density.at_each(moved.as_flattened(), &job).unwrap();
            assert!(((values[1] - values[0]) / 2e-6 - derivative).abs() < 1e-7);
        }
    }
}
