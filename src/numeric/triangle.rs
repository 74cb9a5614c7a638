//! The lower triangle of a symmetric matrix, packed by rows.

use std::ops::{AddAssign, Index, IndexMut};

#[derive(Clone, Debug, PartialEq)]
pub struct Triangle<T> {
    size: usize,
    entries: Vec<T>,
}

#[inline(always)]
fn row_start(row: usize) -> usize {
    row * (row + 1) / 2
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
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.entries[row_start(row)..row_start(row + 1)]
    }

    pub fn plus(mut self, other: &Self) -> Self {
        for (entry, &term) in self.entries.iter_mut().zip(&other.entries) {
            *entry += term;
        }
        self
    }
}

impl<T> Index<(usize, usize)> for Triangle<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &T {
        &self.entries[row_start(i.max(j)) + i.min(j)]
    }
}

impl<T> IndexMut<(usize, usize)> for Triangle<T> {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut T {
        &mut self.entries[row_start(i.max(j)) + i.min(j)]
    }
}
