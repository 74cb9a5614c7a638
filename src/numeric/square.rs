//! Small square matrices, for loops in which a call into faer would cost more than the arithmetic.

use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use super::dot;

/// A pivot below this share of its diagonal entry is rounding error.
const MIN_PIVOT: f64 = 1e-13;

/// By rows. Methods that speak of `L` take it to be lower triangular.
#[derive(Clone, Debug, Default)]
pub struct Square {
    size: usize,
    /// A sampler makes dozens of the smallest in each step.
    values: SmallVec<[f64; 4]>,
}

impl Square {
    pub fn from_fn(size: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut found = Self::zeros(size);
        for (i, row) in found.values.chunks_mut(size.max(1)).enumerate() {
            row.iter_mut().enumerate().for_each(|(j, value)| *value = entry(i, j));
        }
        found
    }

    /// From the first of `values`.
    pub fn new(size: usize, values: &[f64]) -> Self {
        Self { size, values: SmallVec::from_slice(&values[..size * size]) }
    }

    pub fn zeros(size: usize) -> Self {
        Self { size, values: SmallVec::from_elem(0.0, size * size) }
    }

    pub fn identity(size: usize) -> Self {
        Self::from_fn(size, |i, j| f64::from(i == j))
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.size..][..self.size]
    }

    pub fn scaled(mut self, factor: f64) -> Self {
        self.values.iter_mut().for_each(|value| *value *= factor);
        self
    }

    /// Adds `factor` times a matrix.
    pub fn add(&mut self, factor: f64, other: &[f64]) {
        self.values.iter_mut().zip(other).for_each(|(value, term)| *value += factor * term);
    }

    /// Adds `factor * left * right'`.
    pub fn add_outer(&mut self, factor: f64, left: &[f64], right: &[f64]) {
        for (row, left) in self.values.chunks_mut(self.size).zip(left) {
            row.iter_mut().zip(right).for_each(|(value, right)| *value += factor * left * right);
        }
    }

    pub fn transposed(&self) -> Self {
        Self::from_fn(self.size, |i, j| self[(j, i)])
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        (0..self.size).map(|i| dot(self.row(i), vector)).collect()
    }

    pub fn product(&self, right: &Self) -> Self {
        let mut found = Self::zeros(self.size);
        for (i, row) in found.values.chunks_mut(self.size).enumerate() {
            for (k, &factor) in self.row(i).iter().enumerate().filter(|(_, one)| **one != 0.0) {
                row.iter_mut().zip(right.row(k)).for_each(|(value, term)| *value += factor * term);
            }
        }
        found
    }

    /// Itself times its transpose.
    pub fn outer(&self) -> Self {
        self.product(&self.transposed())
    }

    /// Its transpose times itself.
    pub fn inner(&self) -> Self {
        self.transposed().product(self)
    }

    /// The `L` whose [`Self::outer`] is this, unless this is singular to within rounding.
    pub fn cholesky(self) -> Option<Self> {
        let root = self.semidefinite_root();
        (0..root.size).all(|j| root[(j, j)] > 0.0).then_some(root)
    }

    /// The same, with a column of zeros for each one that depends on the earlier ones.
    pub fn semidefinite_root(mut self) -> Self {
        for i in 0..self.size {
            let (earlier, rest) = self.values.split_at_mut(i * self.size);
            let row = &mut rest[..self.size];
            for (j, above) in earlier.chunks(self.size).enumerate() {
                let left = row[j] - dot(&row[..j], above);
                row[j] = if above[j] > 0.0 { left / above[j] } else { 0.0 };
            }
            let pivot = row[i] - dot(&row[..i], row);
            row[i] = if pivot > MIN_PIVOT * row[i] { pivot.sqrt() } else { 0.0 };
            row[i + 1..].fill(0.0);
        }
        self
    }

    /// The logarithm of the determinant of `L L'`.
    pub fn log_determinant(&self) -> f64 {
        2.0 * (0..self.size).map(|j| self[(j, j)].ln()).sum::<f64>()
    }

    /// Replaces `vector` by `L⁻¹ vector`.
    pub fn solve_lower(&self, vector: &mut [f64]) {
        for i in 0..self.size {
            vector[i] = (vector[i] - dot(&vector[..i], self.row(i))) / self[(i, i)];
        }
    }

    /// Replaces `vector` by `L'⁻¹ vector`.
    pub fn solve_upper(&self, vector: &mut [f64]) {
        for i in (0..self.size).rev() {
            let solved = vector[i] / self[(i, i)];
            vector[i] = solved;
            vector[..i].iter_mut().zip(self.row(i)).for_each(|(value, by)| *value -= by * solved);
        }
    }

    pub fn lower_inverse(&self) -> Self {
        let mut found = Self::identity(self.size);
        for i in 0..self.size {
            let (earlier, rest) = found.values.split_at_mut(i * self.size);
            for (k, above) in earlier.chunks(self.size).enumerate() {
                let factor = self[(i, k)];
                rest[..=k].iter_mut().zip(above).for_each(|(value, term)| *value -= factor * term);
            }
            let reciprocal = self[(i, i)].recip();
            rest[..=i].iter_mut().for_each(|value| *value *= reciprocal);
        }
        found
    }

    /// The inverse of `L L'`.
    pub fn inverse_of_outer(&self) -> Self {
        self.lower_inverse().inner()
    }
}

impl Index<(usize, usize)> for Square {
    type Output = f64;

    #[inline(always)]
    fn index(&self, (row, column): (usize, usize)) -> &f64 {
        &self.values[row * self.size + column]
    }
}

impl IndexMut<(usize, usize)> for Square {
    #[inline(always)]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut f64 {
        &mut self.values[row * self.size + column]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_matrix_is_factored_and_inverted() {
        let matrix = Square::new(3, &[4.0, 2.0, -2.0, 2.0, 10.0, 2.0, -2.0, 2.0, 3.0]);
        let root = matrix.clone().cholesky().unwrap();
        assert_eq!(root.values(), [2.0, 0.0, 0.0, 1.0, 3.0, 0.0, -1.0, 1.0, 1.0]);
        let mut error = root.inverse_of_outer().product(&matrix);
        error.add(-1.0, Square::identity(3).values());
        assert!(error.values().iter().all(|value| value.abs() < 1e-14));
        let mut solved = matrix.times(&[1.0, -2.0, 3.0]);
        root.solve_lower(&mut solved);
        root.solve_upper(&mut solved);
        assert_eq!(solved, [1.0, -2.0, 3.0]);
    }

    #[test]
    fn a_dependent_column_has_no_pivot() {
        let matrix = Square::new(3, &[1.0, 2.0, 1.0, 2.0, 4.0, 2.0, 1.0, 2.0, 5.0]);
        assert_eq!(matrix.clone().semidefinite_root().outer().values(), matrix.values());
        assert!(matrix.cholesky().is_none());
    }
}
