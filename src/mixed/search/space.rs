//! Points of some free numbers and then some covariance matrices, which may be singular.
//!
//! A matrix is stored as its lower triangle, with the entries off the diagonal times the root of
//! two. Lengths and inner products are then those of the matrices.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::ops::Range;

use faer::{Mat, Side, mat};

use crate::numeric::packed_index;

/// An eigenvalue below this share of the largest is rounding error.
const NEGLIGIBLE: f64 = 1e-13;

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
            2 => {
                // One Jacobi rotation, which is many times quicker than the general method.
                let (mean, gap) = (0.5 * (packed[0] + packed[2]), 0.5 * (packed[0] - packed[2]));
                let off = packed[1] * FRAC_1_SQRT_2;
                let (radius, (sin, cos)) = (gap.hypot(off), (0.5 * off.atan2(gap)).sin_cos());
                (vec![mean + radius, mean - radius], mat![[cos, -sin], [sin, cos]])
            }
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

    pub(super) fn packed(&self) -> impl Iterator<Item = f64> {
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
}
