//! The minimum of a quadratic over the points whose matrices have no negative eigenvalue.
//!
//! That problem is convex, so a matrix is singular there only if it should be. It is solved by a
//! primal-dual interior-point method, which is as quick however unequal the curvatures are.

use std::f64::consts::FRAC_1_SQRT_2;

use faer::linalg::solvers::{DenseSolveCore, Solve};
use faer::{Col, ColRef, Mat, MatRef, Side};

use super::space::{Space, lower, pack, unpack};

const MAX_STEPS: usize = 80;
/// A duality gap of this leaves under a millionth of a standard error.
const LEAST_GAP: f64 = 1e-13;

/// The quadratic is about `point`, and its inverse Hessian is `covariance`.
pub fn minimum(
    space: &Space,
    point: &[f64],
    gradient: &[f64],
    covariance: MatRef<'_, f64>,
) -> Vec<f64> {
    let (free, gradient) = (space.free, ColRef::from_slice(gradient));
    let step = covariance * gradient;
    let unbounded = ColRef::from_slice(point) - &step;
    let mut target = Vec::from_iter(unbounded.iter().copied());
    if space.deficiency(&target) == 0 {
        return target;
    }
    let problem = Problem {
        diagonal: BlockDiagonal::of(&space.sizes),
        covariance: covariance.get(free.., free..),
        unbounded: unbounded.get(free..),
    };
    let start = (ColRef::from_slice(&point[free..]), gradient.get(free..));
    let (matrices, slopes) = problem.solve(start, gradient.transpose() * &step);
    let moves = covariance.get(..free, free..) * &slopes;
    (0..free).for_each(|i| target[i] += moves[i]);
    target.splice(free.., matrices.iter().copied());

    // Along each eigenvector, either the variance or its slope is all but zero standard errors.
    let slopes = Vec::from_iter(slopes.iter().copied());
    for ((range, size), mut spectrum) in space.matrices().zip(space.spectra(&target)) {
        let own = covariance.get(range.clone(), range.clone());
        let slopes = unpack(&slopes[range.start - free..], size);
        for (vector, value) in spectrum.vectors.col_iter().zip(&mut spectrum.values) {
            let along = Col::from_iter(pack(size, |i, j| vector[i] * vector[j]));
            let (variance, slope): (f64, f64) =
                (along.transpose() * own * &along, vector.transpose() * &slopes * vector);
            *value = if *value < slope * variance { 0.0 } else { *value };
        }
        target.splice(range, spectrum.packed());
    }
    target
}

/// All the matrices as one. For each packed number it has a place, and what that is multiplied by.
struct BlockDiagonal {
    size: usize,
    places: Vec<(usize, usize, f64)>,
}

impl BlockDiagonal {
    fn of(sizes: &[usize]) -> Self {
        let (mut size, mut places) = (0, Vec::new());
        for &own in sizes {
            let factor = |i: usize, j: usize| if i == j { 0.5 } else { FRAC_1_SQRT_2 };
            places.extend(lower(own).map(|(i, j)| (size + i, size + j, factor(i, j))));
            size += own;
        }
        Self { size, places }
    }

    fn unpack(&self, packed: &Col<f64>) -> Mat<f64> {
        let mut matrix = Mat::zeros(self.size, self.size);
        for (&(i, j, factor), entry) in self.places.iter().zip(packed.iter()) {
            matrix[(i, j)] += factor * entry;
            matrix[(j, i)] += factor * entry;
        }
        matrix
    }

    fn pack(&self, matrix: &Mat<f64>) -> Col<f64> {
        self.places.iter().map(|&(i, j, factor)| 2.0 * factor * matrix[(i, j)]).collect()
    }

    fn is_definite(&self, packed: &Col<f64>) -> bool {
        self.unpack(packed).llt(Side::Lower).is_ok()
    }

    fn inverse(&self, packed: &Col<f64>) -> Option<Mat<f64>> {
        Some(self.unpack(packed).llt(Side::Lower).ok()?.inverse())
    }

    /// Takes a packed `M` to the symmetric part of `left M right`.
    fn kronecker(&self, left: &Mat<f64>, right: &Mat<f64>) -> Mat<f64> {
        Mat::from_fn(self.places.len(), self.places.len(), |p, q| {
            let ((i, j, of_p), (k, l, of_q)) = (self.places[p], self.places[q]);
            let term = |a, b| left[(a, k)] * right[(b, l)] + left[(a, l)] * right[(b, k)];
            of_p * of_q * (term(i, j) + term(j, i))
        })
    }
}

/// With the free numbers eliminated.
struct Problem<'a> {
    diagonal: BlockDiagonal,
    covariance: MatRef<'a, f64>,
    unbounded: ColRef<'a, f64>,
}

impl Problem<'_> {
    /// The matrices and the slopes by them. No step from `point` can gain more than `most`.
    fn solve(
        &self,
        (point, gradient): (ColRef<'_, f64>, ColRef<'_, f64>),
        most: f64,
    ) -> (Col<f64>, Col<f64>) {
        let diagonal = &self.diagonal;
        let inward = |(p, &(i, j, _)): (usize, &(usize, usize, f64))| {
            point[p] + if i == j { self.covariance[(p, p)].sqrt() + 1e-6 * point[p] } else { 0.0 }
        };
        let mut matrices = Col::from_iter(diagonal.places.iter().enumerate().map(inward));
        let Some(inverse) = diagonal.inverse(&matrices) else {
            return (Col::full(point.nrows(), f64::NAN), Col::zeros(point.nrows()));
        };
        let (mut slopes, mut centring) = (diagonal.pack(&inverse) * (1.0 + most.abs()), 0.1);
        for _ in 0..MAX_STEPS {
            let gap: f64 = matrices.transpose() * &slopes;
            let gain: f64 = gradient.transpose() * (point - &matrices);
            let is_open = gap > LEAST_GAP + 1e-8 * gain.min(most).max(0.0);
            let Some(inverse) = is_open.then(|| diagonal.inverse(&slopes)).flatten() else { break };
            // Newton's step toward a product of the two that is a smaller multiple of the identity.
            let central = diagonal.pack(&inverse) * (centring * gap / diagonal.size as f64);
            let product = diagonal.kronecker(&diagonal.unpack(&matrices), &inverse);
            let residual = &central - self.unbounded - self.covariance * &slopes;
            let Ok(factor) = (&product + self.covariance).llt(Side::Lower) else {
                break;
            };
            let of_slopes = factor.solve(residual);
            let of_matrices = central - &matrices - product * &of_slopes;
            let stays_inside = |share: &f64| {
                diagonal.is_definite(&(&matrices + &of_matrices * (1.01 * share)))
                    && diagonal.is_definite(&(&slopes + &of_slopes * (1.01 * share)))
            };
            let Some(share) = (0..30).map(|k| 0.8f64.powi(k)).find(stays_inside) else {
                break;
            };
            (matrices, slopes) = (matrices + of_matrices * share, slopes + of_slopes * share);
            centring = (1.0 - share).clamp(0.02, 0.5);
        }
        (matrices, slopes)
    }
}
