//! A density in variables that make its skewed directions near Gaussian.
//!
//! Some variables go through a [`QuantileMap`] each, and then all through one linear map. With a
//! Gaussian fit to the new variables, that is a Gaussian copula with the right marginals.

use faer::Mat;

use super::operator::Operator;
use super::{LogDensity, QuantileMap, Whitening};
use crate::error::Result;
use crate::numeric::norm;
use crate::runtime::Job;

/// In standard deviations, an entry of the basis this small is rounding.
const ROUNDING: f64 = 1e-7;
/// The squares of the fit's entries that are left out, in standard deviations, add up to no more.
const NEGLIGIBLE: f64 = 0.02;

pub struct Transport<'a> {
    inner: &'a dyn LogDensity,
    centre: Vec<f64>,
    basis: Operator,
    /// With the variable that each takes.
    maps: Vec<(usize, QuantileMap)>,
}

impl<'a> Transport<'a> {
    /// The inner point is the centre of `fit`, plus `basis` times the mapped variables. It comes
    /// with a fit of its own, which is sparse if the variables are independent given the last few.
    /// `None` if the basis is singular in float64.
    pub fn new(
        inner: &'a dyn LogDensity,
        fit: &Whitening,
        basis: Mat<f64>,
        maps: Vec<(usize, QuantileMap)>,
        job: &Job,
    ) -> Result<Option<(Self, Whitening)>> {
        let (size, centre) = (inner.dimension(), fit.centre().to_vec());
        let (factor, mut whitened) = (fit.factor(), basis.clone());
        let (reaches, lengths, factor) = job.abandonable(3 * size.pow(3), move || {
            let lengths_of = |matrix: &Mat<f64>| -> Vec<f64> {
                matrix.col_iter().map(|column| column.norm_l2()).collect()
            };
            factor.solve_upper_triangular_in_place(&mut whitened);
            (lengths_of(&inverse(&factor)), lengths_of(&whitened), {
                // The covariance itself would square the condition number.
                inverse(&whitened.qr().thin_R().to_owned())
            })
        })?;
        if !factor.is_all_finite() {
            return Ok(None);
        }
        let sds: Vec<f64> = factor.row_iter().map(|row| norm(row.iter().copied())).collect();
        let basis = Operator::from_fn(size, |i, j| {
            let is_rounding =
                basis[(i, j)].abs() * reaches[i] * sds[j].min(1.0 / lengths[j]) < ROUNDING;
            if is_rounding { 0.0 } else { basis[(i, j)] }
        });
        let effect = |i: usize, j: usize| (factor[(i, j)] * lengths[i]).abs();
        let least = least_kept(size, effect);
        let kept = |i, j| if i == j || effect(i, j) >= least { factor[(i, j)] } else { 0.0 };
        Ok(Some((Self { inner, centre, basis, maps }, Whitening::new(vec![0.0; size], kept))))
    }

    pub fn is_sparse(&self) -> bool {
        self.basis.is_sparse()
    }

    /// The inner point, and the Jacobian's logarithm up to a constant.
    pub fn apply(&self, point: &[f64]) -> (Vec<f64>, f64) {
        let (mut mapped, mut log_jacobian) = (point.to_vec(), 0.0);
        // One logarithm serves several slopes, whose product stays far within range.
        for maps in self.maps.chunks(8) {
            let mut product = 1.0;
            for (j, map) in maps {
                let [value, slope, _] = map.at(point[*j]);
                (mapped[*j], product) = (value, product * slope);
            }
            log_jacobian += f64::ln(product);
        }
        let mut inner = self.basis.times(&mapped);
        inner.iter_mut().zip(&self.centre).for_each(|(value, centre)| *value += centre);
        (inner, log_jacobian)
    }

    fn score(
        &self,
        points: &[f64],
        job: &Job,
        score_inner: impl FnOnce(&[f64]) -> Result<Vec<f64>>,
    ) -> Result<Vec<f64>> {
        let (mut inner, mut log_jacobians) = (Vec::with_capacity(points.len()), Vec::new());
        for point in points.chunks(self.dimension()) {
            job.check()?;
            let (point, log_jacobian) = self.apply(point);
            inner.extend(point);
            log_jacobians.push(log_jacobian);
        }
        Ok(score_inner(&inner)?.iter().zip(log_jacobians).map(|(value, log)| value + log).collect())
    }
}

fn inverse(upper: &Mat<f64>) -> Mat<f64> {
    let mut inverse = Mat::identity(upper.nrows(), upper.nrows());
    upper.solve_upper_triangular_in_place(&mut inverse);
    inverse
}

/// A size below which the entries above the diagonal are negligible, all together.
fn least_kept(size: usize, effect: impl Fn(usize, usize) -> f64) -> f64 {
    let left_out = |least: f64| -> f64 {
        let effects =
            (0..size).flat_map(|j| (0..j).map(move |i| (i, j))).map(|(i, j)| effect(i, j));
        effects.filter(|&effect| effect < least).map(|effect| effect * effect).sum()
    };
    let mut least = 0.01;
    while left_out(least) > NEGLIGIBLE {
        least /= 3.0;
    }
    least
}

impl LogDensity for Transport<'_> {
    fn dimension(&self) -> usize {
        self.centre.len()
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.score(points, job, |inner| self.inner.at_each(inner, job))
    }

    fn in_bulk(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.score(points, job, |inner| self.inner.in_bulk(inner, job))
    }

    fn with_gradient(&self, point: &[f64], job: &Job) -> Result<(f64, Vec<f64>)> {
        let (inner, log_jacobian) = self.apply(point);
        let (value, gradient) = self.inner.with_gradient(&inner, job)?;
        let mut gradient = self.basis.transposed_times(gradient);
        for (j, map) in &self.maps {
            let [_, slope, bend] = map.at(point[*j]);
            gradient[*j] = gradient[*j] * slope + bend / slope;
        }
        Ok(((value + log_jacobian).max(f64::NEG_INFINITY), gradient))
    }

    fn report(&self, point: &[f64]) -> Vec<f64> {
        self.inner.report(&self.apply(point).0)
    }

    fn has_hidden_tails(&self) -> bool {
        self.inner.has_hidden_tails()
    }

    fn is_at_edge(&self, point: &[f64]) -> bool {
        self.inner.is_at_edge(&self.apply(point).0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::density::quantile_map::tests::map_onto;
    use crate::density::testing::Product;

    /// Each variable is the logarithm of an exponential one.
    const SKEWED: fn(f64) -> [f64; 2] = |x| [x - x.exp(), 1.0 - x.exp()];

    fn transport(inner: &Product) -> Transport<'_> {
        // The maps suit some other density, as they may.
        let maps = vec![(0, map_onto(SKEWED, 1.3)), (1, map_onto(|x| [-x.cosh(), 0.0], 1.0))];
        let (fit, basis) =
            (Whitening::diagonal(vec![0.1, -0.2], &[1.0; 2]), faer::mat![[1.0, 0.5], [-0.25, 2.0]]);
        Transport::new(inner, &fit, basis, maps, &Job::sequential()).unwrap().unwrap().0
    }

    #[test]
    fn it_keeps_the_mass() {
        let inner = Product(2, SKEWED);
        let axis = || (-200..200).map(|k| 0.07 * f64::from(k) + 0.005);
        let points: Vec<f64> = axis().flat_map(|a| axis().flat_map(move |b| [a, b])).collect();
        let logs = transport(&inner).at_each(&points, &Job::sequential()).unwrap();
        let mass = 0.07 * 0.07 * 2.125 * logs.iter().map(|log| log.exp()).sum::<f64>();
        assert!((mass - 1.0).abs() < 1e-3, "{mass}");
    }

    #[test]
    fn the_gradient_matches_finite_differences() {
        let (inner, job) = (Product(2, SKEWED), Job::sequential());
        let density = transport(&inner);
        for point in [[0.4, -1.3], [-5.0, 0.1]] {
            let gradient = density.with_gradient(&point, &job).unwrap().1;
            for (i, derivative) in gradient.iter().enumerate() {
                let moved = [-1e-6, 1e-6].map(|h| [0, 1].map(|j| point[j] + h * f64::from(i == j)));
                let values = density.at_each(moved.as_flattened(), &job).unwrap();
                let error = (values[1] - values[0]) / 2e-6 - derivative;
                assert!(error.abs() < 1e-6 * (1.0 + derivative.abs()));
            }
        }
    }
}
