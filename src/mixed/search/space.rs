//! Points of some free numbers and then some covariance matrices, which may be singular.
//!
//! A matrix is stored as its lower triangle, with the entries off the diagonal times the root of
//! two. Lengths and inner products are then those of the matrices.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::ops::Range;

use faer::linalg::solvers::DenseSolveCore;
use faer::{Col, ColRef, Mat, MatRef, Side};

use crate::numeric::packed_index;

/// An eigenvalue below this share of the largest is rounding error.
const NEGLIGIBLE: f64 = 1e-13;
const MAX_PROJECTIONS: usize = 3000;

#[derive(Clone)]
pub struct Space {
    pub free: usize,
    /// Of each matrix.
    pub sizes: Vec<usize>,
}

/// The eigenvalues of a matrix, from the largest, and their vectors. None is negative.
pub struct Spectrum {
    pub values: Vec<f64>,
    pub vectors: Mat<f64>,
}

pub fn unpack(packed: &[f64], size: usize) -> Mat<f64> {
    let factor = |i: usize, j: usize| if i == j { 1.0 } else { FRAC_1_SQRT_2 };
    Mat::from_fn(size, size, |i, j| packed[packed_index(i.max(j), i.min(j))] * factor(i, j))
}

/// The symmetric part of a matrix.
pub fn pack(size: usize, entry: impl Fn(usize, usize) -> f64) -> impl Iterator<Item = f64> {
    lower(size).map(move |(i, j)| match i == j {
        true => entry(i, i),
        false => (entry(i, j) + entry(j, i)) * FRAC_1_SQRT_2,
    })
}

/// The places in a lower triangle, in the order in which they are stored.
pub fn lower(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(|i| (0..=i).map(move |j| (i, j)))
}

impl Spectrum {
    pub fn of(packed: &[f64], size: usize) -> Self {
        let (values, vectors) = match size {
            1 => (vec![packed[0]], Mat::identity(1, 1)),
            _ => match unpack(packed, size).self_adjoint_eigen(Side::Lower) {
                Ok(eigen) => (
                    (0..size).rev().map(|j| eigen.S()[j]).collect(),
                    eigen.U().reverse_cols().to_owned(),
                ),
                Err(_) => (vec![f64::NAN; size], Mat::identity(size, size)),
            },
        };
        let least = NEGLIGIBLE * values.first().map_or(0.0, |largest| largest.abs());
        let values = values.iter().map(|&value| if value <= least { 0.0 } else { value });
        Self { values: values.collect(), vectors }
    }

    pub fn rank(&self) -> usize {
        self.values.iter().filter(|&&value| value > 0.0).count()
    }

    fn packed(&self) -> impl Iterator<Item = f64> {
        let (size, vectors) = (self.values.len(), &self.vectors);
        pack(size, move |i, j| {
            (0..size).map(|c| vectors[(i, c)] * self.values[c] * vectors[(j, c)]).sum()
        })
    }

    /// The packed matrix of length one that is the entry `(i, j)` among the eigenvectors.
    pub fn direction(&self, i: usize, j: usize) -> impl Iterator<Item = f64> {
        let factor = if i == j { 1.0 } else { SQRT_2 };
        pack(self.values.len(), move |a, b| factor * self.vectors[(a, i)] * self.vectors[(b, j)])
    }
}

impl Space {
    pub fn length(&self) -> usize {
        self.matrices().last().map_or(self.free, |(range, _)| range.end)
    }

    /// Where each is in a point, and its size.
    pub fn matrices(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        self.sizes.iter().scan(self.free, |start, &size| {
            let range = *start..*start + size * (size + 1) / 2;
            *start = range.end;
            Some((range, size))
        })
    }

    pub fn spectra(&self, point: &[f64]) -> Vec<Spectrum> {
        self.matrices().map(|(range, size)| Spectrum::of(&point[range], size)).collect()
    }

    /// How many eigenvalues are zero.
    pub fn deficiency(&self, point: &[f64]) -> usize {
        self.spectra(point).iter().map(|one| one.values.len() - one.rank()).sum()
    }

    /// Moves a point to the nearest whose matrices have no negative eigenvalue.
    pub fn project(&self, point: &mut [f64]) {
        for (range, size) in self.matrices() {
            let spectrum = Spectrum::of(&point[range.clone()], size);
            if spectrum.rank() < size {
                point[range].iter_mut().zip(spectrum.packed()).for_each(|(to, from)| *to = from);
            }
        }
    }

    /// The minimum in this space of a quadratic about `point`, whose inverse Hessian is
    /// `covariance`. That problem is convex, so a matrix is singular there only if it should be.
    pub fn minimum(
        &self,
        point: &[f64],
        gradient: &[f64],
        covariance: MatRef<'_, f64>,
    ) -> Vec<f64> {
        let newton = ColRef::from_slice(point) - covariance * ColRef::from_slice(gradient);
        let mut target: Vec<f64> = newton.iter().copied().collect();
        if self.deficiency(&target) == 0 {
            return target;
        }
        // The alternating direction method of multipliers, in units of about a standard error.
        let (free, own) = (self.free, Self { free: 0, sizes: self.sizes.clone() });
        let of_matrices = covariance.get(free.., free..);
        let (rotation, units) = own.standard_units(&point[free..], of_matrices);
        let count = units.len();
        let forward = Mat::from_fn(count, count, |i, j| rotation[(j, i)] / units[i]);
        let back = Mat::from_fn(count, count, |i, j| rotation[(i, j)] * units[j]);
        let start = &forward * ColRef::from_slice(&point[free..]);
        let wanted = &forward * newton.get(free..) - &start;
        let damped =
            &forward * of_matrices * forward.transpose() + Mat::<f64>::identity(count, count);
        let damping = damped.partial_piv_lu().inverse();
        let mut multiplier = back.transpose() * ColRef::from_slice(&gradient[free..]);
        let (mut feasible, mut step) = (Vec::from_iter(start.iter().copied()), Col::zeros(count));
        for _ in 0..MAX_PROJECTIONS {
            let pulled: Col<f64> = &step + &multiplier;
            let trial = &damping * (&wanted - &pulled) + pulled;
            (0..count).for_each(|i| feasible[i] = start[i] + trial[i] - multiplier[i]);
            own.project(&mut feasible);
            let next = ColRef::from_slice(&feasible) - &start;
            let (gap, change) = (&next - trial, (&next - &step).norm_l2());
            (multiplier, step) = (multiplier + &gap, next);
            if gap.norm_l2() + change <= 1e-6 * step.norm_l2() + 1e-10 {
                break;
            }
        }
        let moves = covariance.get(..free, free..) * (forward.transpose() * multiplier);
        (0..free).for_each(|i| target[i] += moves[i]);
        target.splice(free.., (back * ColRef::from_slice(&feasible)).iter().copied());
        self.project(&mut target);
        target
    }

    /// Axes along the eigenvectors, and a unit for each that keeps the matrices semidefinite.
    fn standard_units(&self, point: &[f64], covariance: MatRef<'_, f64>) -> (Mat<f64>, Vec<f64>) {
        let (mut rotation, mut units) = (Mat::zeros(point.len(), point.len()), Vec::new());
        for ((range, size), spectrum) in self.matrices().zip(self.spectra(point)) {
            for (axis, (i, j)) in range.clone().zip(lower(size)) {
                let entries = range.clone().zip(spectrum.direction(i, j));
                entries.for_each(|(row, value)| rotation[(row, axis)] = value);
            }
            let root_of_error = |i: usize| {
                let axis = rotation.col(range.start + packed_index(i, i));
                let variance: f64 = axis.transpose() * covariance * axis;
                variance.abs().powf(0.25)
            };
            let roots: Vec<f64> = (0..size).map(root_of_error).collect();
            units.extend(lower(size).map(|(i, j)| roots[i] * roots[j]));
        }
        (rotation, units)
    }
}
