//! Loadings are known only up to a rotation. These choose one, and bring draws into line with it.

use faer::linalg::solvers::SolveLstsq;
use faer::{Mat, Side};

use super::{square, view};
use crate::numeric::Square;

const MAX_SWEEPS: usize = 1000;
/// Varimax ends with a sweep of angles below this. Rounding can make one of a flat criterion.
const MIN_ANGLE: f64 = 1e-7;
const FLAT: f64 = 1e-12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rotation {
    /// The loadings' products, weighted by the inverse uniquenesses, are diagonal.
    Canonical,
    Varimax,
    Promax,
}

impl Rotation {
    /// The orthogonal loadings that others are aligned with. Once rotated, their columns are in
    /// order of their sums of squares, and have positive sums.
    pub fn target(self, loadings: Mat<f64>, uniquenesses: &[f64]) -> Mat<f64> {
        let (columns, factors) = loadings.shape();
        let weighted = Mat::from_fn(columns, factors, |j, f| loadings[(j, f)] / uniquenesses[j]);
        let mut found = match (loadings.transpose() * weighted).self_adjoint_eigen(Side::Lower) {
            Ok(eigen) => loadings * eigen.U(),
            Err(_) => loadings,
        };
        if self != Self::Canonical {
            found = varimax(found);
        }
        let shown = self.apply(found.clone()).0;
        let mut order = Vec::from_iter(0..factors);
        order.sort_by(|&a, &b| shown.col(b).norm_l2().total_cmp(&shown.col(a).norm_l2()));
        Mat::from_fn(columns, factors, |j, f| {
            found[(j, order[f])] * shown.col(order[f]).sum().signum()
        })
    }

    /// Procrustes' rotation turns the loadings to face the target, and this one goes on from there.
    pub fn towards(self, loadings: Mat<f64>, target: &Mat<f64>) -> (Mat<f64>, Square) {
        self.apply(match (loadings.transpose() * target).svd() {
            Ok(svd) => loadings * (svd.U() * svd.V().transpose()),
            Err(_) => loadings,
        })
    }

    /// The nearest loadings that meet the criterion, and the factors' correlations.
    pub fn apply(self, loadings: Mat<f64>) -> (Mat<f64>, Square) {
        let identity = Square::identity(loadings.ncols());
        match self {
            Self::Canonical => (loadings, identity),
            Self::Varimax => (varimax(loadings), identity),
            Self::Promax => {
                let orthogonal = varimax(loadings);
                promax(&orthogonal).unwrap_or((orthogonal, identity))
            }
        }
    }
}

/// Kaiser's method, a pair of factors at a time, on rows of unit length.
fn varimax(loadings: Mat<f64>) -> Mat<f64> {
    let (columns, factors) = loadings.shape();
    let lengths =
        Vec::from_iter(loadings.row_iter().map(|row| row.norm_l2().max(f64::MIN_POSITIVE)));
    let mut unit = Mat::from_fn(columns, factors, |j, f| loadings[(j, f)] / lengths[j]);
    for _ in 0..MAX_SWEEPS {
        let mut largest = 0.0f64;
        for (a, b) in (0..factors).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let [mut u, mut v, mut cosine, mut sine] = [0.0; 4];
            for (x, y) in unit.col_as_slice(a).iter().zip(unit.col_as_slice(b)) {
                let (real, imaginary) = (x * x - y * y, 2.0 * x * y);
                (u, v) = (u + real, v + imaginary);
                cosine += real * real - imaginary * imaginary;
                sine += 2.0 * real * imaginary;
            }
            sine -= 2.0 * u * v / columns as f64;
            cosine -= (u * u - v * v) / columns as f64;
            let angle =
                if sine.abs() + cosine.abs() > FLAT { 0.25 * sine.atan2(cosine) } else { 0.0 };
            largest = largest.max(angle.abs());
            let (sin, cos) = angle.sin_cos();
            let (first, second) = unit.as_mut().two_cols_mut(a, b);
            for (x, y) in first.iter_mut().zip(second.iter_mut()) {
                (*x, *y) = (cos * *x + sin * *y, cos * *y - sin * *x);
            }
        }
        if largest < MIN_ANGLE {
            break;
        }
    }
    Mat::from_fn(columns, factors, |j, f| unit[(j, f)] * lengths[j])
}

/// Hendrickson and White's, with the fourth power. `None` if a factor has no loadings to speak of.
fn promax(loadings: &Mat<f64>) -> Option<(Mat<f64>, Square)> {
    let (columns, factors) = loadings.shape();
    let simple =
        Mat::from_fn(columns, factors, |j, f| loadings[(j, f)].powi(3) * loadings[(j, f)].abs());
    let change = square(loadings.qr().solve_lstsq(simple));
    let covariance = change.inner().cholesky()?.inverse_of_outer();
    let sd = |f: usize| covariance[(f, f)].sqrt();
    let change = Square::from_fn(factors, |i, f| change[(i, f)] * sd(f));
    Some((
        loadings * view(&change),
        Square::from_fn(factors, |i, j| covariance[(i, j)] / (sd(i) * sd(j))),
    ))
}
