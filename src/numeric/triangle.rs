//! The lower triangle of a symmetric matrix, packed by rows.

use std::borrow::Cow;
use std::ops::{AddAssign, Index, IndexMut, Range};

use serde::{Deserialize, Serialize};

use pulp::Simd;

use super::{Double, arch, dot_double};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Triangle<T> {
    size: usize,
    entries: Vec<T>,
}

#[inline(always)]
fn row_start(row: usize) -> usize {
    row * (row + 1) / 2
}

/// Where an entry is among the packed ones, whichever index is the row.
#[inline(always)]
pub fn packed_index(i: usize, j: usize) -> usize {
    row_start(i.max(j)) + i.min(j)
}

impl<T: Copy + Default + AddAssign> Triangle<T> {
    pub fn zeros(size: usize) -> Self {
        Self { size, entries: vec![T::default(); row_start(size)] }
    }

    /// Calls `entry(row, column)` for each `column <= row`.
    pub fn from_fn(size: usize, mut entry: impl FnMut(usize, usize) -> T) -> Self {
        let mut entries = Vec::with_capacity(row_start(size));
        for row in 0..size {
            entries.extend((0..=row).map(|column| entry(row, column)));
        }
        Self { size, entries }
    }

    pub fn from_packed(size: usize, entries: Vec<T>) -> Option<Self> {
        (entries.len() == row_start(size)).then_some(Self { size, entries })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn packed(&self) -> &[T] {
        &self.entries
    }

    /// The entries of `row` up to the diagonal.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[T] {
        &self.entries[row_start(row)..row_start(row + 1)]
    }

    /// Of some of the rows and columns. It is the matrix itself, if they are all in order.
    pub fn part(&self, indices: &[usize]) -> Cow<'_, Self> {
        if indices.iter().copied().eq(0..self.size) {
            return Cow::Borrowed(self);
        }
        Cow::Owned(Self::from_fn(indices.len(), |i, j| self[(indices[i], indices[j])]))
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.entries[row_start(row)..row_start(row + 1)]
    }

    /// The entries from `column` on, in each row from `row` on.
    #[inline(always)]
    pub(super) fn down_from(&mut self, row: usize, column: usize) -> Descending<'_, T> {
        Descending { entries: &mut self.entries, position: row_start(row) + column, row }
    }

    pub fn map<U>(&self, function: impl Fn(T) -> U) -> Triangle<U> {
        Triangle {
            size: self.size,
            entries: self.entries.iter().map(|&entry| function(entry)).collect(),
        }
    }

    pub fn plus(mut self, other: &Self) -> Self {
        for (entry, &term) in self.entries.iter_mut().zip(&other.entries) {
            *entry += term;
        }
        self
    }
}

/// Steps down the rows of a triangle, with no multiplication to find each.
pub(super) struct Descending<'a, T> {
    entries: &'a mut [T],
    position: usize,
    row: usize,
}

impl<T> Descending<'_, T> {
    /// For prefetching: where the entries are after `rows` more steps.
    #[inline(always)]
    pub fn address(&self, rows: usize) -> *const T {
        self.entries.as_ptr().wrapping_add(self.position + rows * self.row + row_start(rows))
    }

    #[inline(always)]
    pub fn next<const N: usize>(&mut self) -> &mut [T; N] {
        let position = self.position;
        self.row += 1;
        self.position += self.row;
        self.entries[position..].first_chunk_mut().expect("the triangle has that row")
    }
}

impl<T> Index<(usize, usize)> for Triangle<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &T {
        &self.entries[packed_index(i, j)]
    }
}

impl<T> IndexMut<(usize, usize)> for Triangle<T> {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut T {
        &mut self.entries[packed_index(i, j)]
    }
}

impl Triangle<Double> {
    /// The product with a vector, rounded once for each entry.
    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        let vector: Vec<Double> = vector.iter().map(|&value| value.into()).collect();
        self.times_double(&vector).iter().map(|entry| entry.hi).collect()
    }

    pub fn times_double(&self, vector: &[Double]) -> Vec<Double> {
        let mut nonzero = (0..self.size).filter(|&j| vector[j] != Double::ZERO);
        match [nonzero.next(), nonzero.next()] {
            [None, _] => return vec![Double::ZERO; self.size],
            [Some(j), None] => return (0..self.size).map(|i| self[(i, j)] * vector[j]).collect(),
            _ => {}
        }
        // Several whole rows are gathered at once, since their later entries share cache lines.
        const ROWS: usize = 4;
        let (size, mut products) = (self.size, Vec::with_capacity(self.size));
        let mut rows = vec![Double::ZERO; ROWS * size];
        for first in (0..size).step_by(ROWS) {
            let end = size.min(first + ROWS);
            for j in end..size {
                let own: &[Double; ROWS] = self.row(j)[first..].first_chunk().expect("it is below");
                (0..ROWS).for_each(|k| rows[k * size + j] = own[k]);
            }
            for (i, row) in (first..end).zip(rows.chunks_mut(size)) {
                row[..=i].copy_from_slice(self.row(i));
                (i + 1..end).for_each(|j| row[j] = self[(j, i)]);
                products.push(dot_double(row, vector));
            }
        }
        products
    }

    /// Adds `left[i] * right[j]` to each entry in the rows from `first` on.
    pub fn add_outer(&mut self, left: &[Double], right: &[Double], first: usize) {
        (first..self.size).for_each(|i| add_multiple(self.row_mut(i), left[i], right));
    }

    /// The square roots of the diagonal's sizes: of a Gram matrix, the columns' norms.
    pub fn norms(&self) -> Vec<f64> {
        (0..self.size).map(|j| self[(j, j)].hi.abs().sqrt()).collect()
    }

    /// Changes variables so that the `pivot` stands for itself plus `gaps` times the `others`.
    pub fn shear(&mut self, pivot: usize, others: Range<usize>, gaps: &[f64]) {
        let mut gap = vec![0.0; self.size];
        gap[others].copy_from_slice(gaps);
        let before: Vec<Double> = (0..self.size).map(|j| self[(j, pivot)]).collect();
        for i in 0..self.size {
            let moved = before[i] + before[pivot] * gap[i];
            if i != pivot {
                add_two_multiples(self.row_mut(i), moved, &gap, gap[i], &before);
            }
            self[(i, pivot)] = moved;
        }
    }
}

#[pulp::with_simd(add_two_multiples = arch())]
#[inline(always)]
fn add_two_multiples_with<S: Simd>(
    _simd: S,
    sums: &mut [Double],
    a: Double,
    x: &[f64],
    b: f64,
    y: &[Double],
) {
    sums.iter_mut().zip(x.iter().zip(y)).for_each(|(sum, (&x, &y))| *sum += a * x + y * b);
}

#[pulp::with_simd(add_multiple = arch())]
#[inline(always)]
fn add_multiple_with<S: Simd>(_simd: S, sums: &mut [Double], factor: Double, terms: &[Double]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += factor * term);
}
