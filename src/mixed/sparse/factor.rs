//! Factorises, solves and inverts. Sparse columns are those of `L D L'`, with `D` on the diagonal.

use std::collections::BTreeMap;
use std::sync::Arc;

use faer::{MatMut, MatRef};

use super::{Pattern, dense};
use crate::error::Result;
use crate::mixed::blocks::sized;
use crate::runtime::Job;

/// Below this cost, other threads would wake too late to help.
const WORTH_THREADS: usize = 1 << 23;

#[derive(Clone)]
pub struct Factor {
    pub pattern: Arc<Pattern>,
    /// The matrix, until it is factorised.
    pub values: Vec<f64>,
    /// In the same places, once it is inverted.
    pub inverse: Vec<f64>,
}

impl Pattern {
    /// Calls `visit` with the index of each of `rows`, and its slot in the column of the first.
    #[inline(always)]
    pub fn down_from(&self, rows: &[u32], mut visit: impl FnMut(usize, usize)) {
        let (column, mut slot) = (rows[0] as usize, self.diagonal(rows[0] as usize));
        if column >= self.sparse() {
            let top = slot - column;
            return rows.iter().enumerate().for_each(|(b, &row)| visit(b, top + row as usize));
        }
        for (b, &row) in rows.iter().enumerate() {
            while self.rows[slot] != row {
                slot += 1;
            }
            visit(b, slot);
        }
    }

    /// The slots below the diagonal of a sparse column.
    #[inline(always)]
    fn below(&self, column: usize) -> std::ops::Range<usize> {
        self.starts[column] + 1..self.starts[column + 1]
    }
}

impl Factor {
    pub fn new(pattern: Arc<Pattern>) -> Self {
        Self { values: vec![0.0; pattern.entries()], inverse: Vec::new(), pattern }
    }

    fn dense(&self) -> MatRef<'_, f64> {
        let size = self.pattern.dense();
        MatRef::from_column_major_slice(&self.values[self.pattern.rows.len()..], size, size)
    }

    /// The logarithm of the determinant, if the matrix is positive definite.
    pub fn factorise(&mut self, job: &Job) -> Result<Option<f64>> {
        let pattern = &*self.pattern;
        for column in 0..pattern.sparse() {
            job.check()?;
            let (below, pivot) = (pattern.below(column), self.values[pattern.starts[column]]);
            if pivot <= 0.0 {
                return Ok(None);
            }
            let (rows, reciprocal) = (&pattern.rows[below.clone()], pivot.recip());
            let (own, later) = self.values[below.start..].split_at_mut(rows.len());
            for a in 0..rows.len() {
                let (multiple, rest) = (own[a] * reciprocal, &own[a..]);
                pattern.down_from(&rows[a..], |b, slot| {
                    later[slot - below.end] -= multiple * rest[b];
                });
                own[a] = multiple;
            }
        }
        let alone = Job::sequential();
        let job = if pattern.cost < WORTH_THREADS { &alone } else { job };
        if !dense::factorise(&mut self.values[pattern.rows.len()..], pattern.dense(), job)? {
            return Ok(None);
        }
        let (mut log, mut product) = (0.0, 1.0);
        for column in 0..pattern.size {
            let entry = self.values[pattern.diagonal(column)];
            product *= if column < pattern.sparse() { entry } else { entry * entry };
            if !(1e-100..1e100).contains(&product) {
                (log, product) = (log + product.ln(), 1.0);
            }
        }
        Ok(Some(log + product.ln()).filter(|log| log.is_finite()))
    }

    /// `table` has a row of `width` for each effect.
    pub fn solve(&self, table: &mut [f64], width: usize) {
        let pattern = &*self.pattern;
        sized!(width => for column in 0..pattern.sparse() {
            let (own, later) = table[column * width..].split_at_mut(width);
            let below = pattern.below(column);
            for (&row, multiple) in pattern.rows[below.clone()].iter().zip(&self.values[below]) {
                let target = &mut later[(row as usize - column - 1) * width..][..width];
                (0..width).for_each(|j| target[j] -= multiple * own[j]);
            }
            let reciprocal = self.values[pattern.starts[column]].recip();
            own.iter_mut().for_each(|value| *value *= reciprocal);
        });
        self.dense().solve_lower_triangular_in_place(self.dense_rows(table, width));
        self.substitute_back(table, width);
    }

    /// Turns standard Normals into a draw whose covariance is the inverse.
    pub fn correlate(&self, normals: &mut [f64]) {
        for (value, &start) in normals.iter_mut().zip(&self.pattern.starts[..self.pattern.sparse()])
        {
            *value /= self.values[start].sqrt();
        }
        self.substitute_back(normals, 1);
    }

    fn dense_rows<'a>(&self, table: &'a mut [f64], width: usize) -> MatMut<'a, f64> {
        let rows = &mut table[self.pattern.sparse() * width..];
        MatMut::from_row_major_slice_mut(rows, self.pattern.dense(), width)
    }

    fn substitute_back(&self, table: &mut [f64], width: usize) {
        let pattern = &*self.pattern;
        self.dense().transpose().solve_upper_triangular_in_place(self.dense_rows(table, width));
        sized!(width => for column in (0..pattern.sparse()).rev() {
            let (own, later) = table[column * width..].split_at_mut(width);
            let below = pattern.below(column);
            for (&row, multiple) in pattern.rows[below.clone()].iter().zip(&self.values[below]) {
                let known = &later[(row as usize - column - 1) * width..][..width];
                (0..width).for_each(|j| own[j] -= multiple * known[j]);
            }
        });
    }

    /// By Takahashi's recursion, from the last column to the first.
    pub fn invert(&mut self, job: &Job) -> Result<()> {
        let (pattern, mut inverse) = (&*self.pattern, std::mem::take(&mut self.inverse));
        inverse.resize(pattern.entries(), 0.0);
        let alone = Job::sequential();
        let for_dense = if pattern.cost < WORTH_THREADS { &alone } else { job };
        dense::invert(self.dense(), &mut inverse[pattern.rows.len()..], for_dense)?;
        for column in (0..pattern.sparse()).rev() {
            job.check()?;
            let below = pattern.below(column);
            let (rows, multiples) = (&pattern.rows[below.clone()], &self.values[below.clone()]);
            let (own, later) = inverse[below.start..].split_at_mut(rows.len());
            own.fill(0.0);
            let mut diagonal = self.values[pattern.starts[column]].recip();
            for a in 0..rows.len() {
                let (rest, multiples) = (&mut own[a..], &multiples[a..]);
                let (before, mut sum) = (rest[0], 0.0);
                pattern.down_from(&rows[a..], |b, slot| {
                    let entry = later[slot - below.end];
                    sum += entry * multiples[b];
                    rest[b] -= entry * multiples[0];
                });
                rest[0] = before - sum;
                diagonal -= rest[0] * multiples[0];
            }
            inverse[pattern.starts[column]] = diagonal;
        }
        self.inverse = inverse;
        Ok(())
    }

    /// Two effects that share a row have an entry.
    pub fn inverse_at(&self, i: usize, j: usize) -> f64 {
        self.inverse[self.pattern.slot(i.max(j), i.min(j))]
    }

    /// `v' inverse v` for a sparse vector, whose entries need not be the factor's.
    pub fn quadratic_form(&self, vector: &[(usize, f64)]) -> f64 {
        let (pattern, mut sum) = (&*self.pattern, 0.0);
        if let Some(sum) = self.stored_form(vector) {
            return sum;
        }
        // Eliminating its sparse entries leaves one in the dense part, where the inverse is whole.
        let mut vector = BTreeMap::from_iter(vector.iter().copied());
        while let Some(first) = vector.first_entry().filter(|own| *own.key() < pattern.sparse()) {
            let (column, value) = first.remove_entry();
            sum += value * value / self.values[pattern.starts[column]];
            for slot in pattern.below(column) {
                *vector.entry(pattern.rows[slot] as usize).or_default() -=
                    self.values[slot] * value;
            }
        }
        sum + self.stored_form(&Vec::from_iter(vector)).expect("the dense part is whole")
    }

    fn stored_form(&self, vector: &[(usize, f64)]) -> Option<f64> {
        let (pattern, mut sum) = (&*self.pattern, 0.0);
        for (a, &(i, left)) in vector.iter().enumerate() {
            sum += left * left * self.inverse[pattern.diagonal(i)];
            for &(j, right) in &vector[a + 1..] {
                let (row, column) = (i.max(j), i.min(j));
                let slot = pattern.slot(row, column);
                let is_stored = column >= pattern.sparse()
                    || (slot < pattern.starts[column + 1] && pattern.rows[slot] as usize == row);
                if !is_stored {
                    return None;
                }
                sum += 2.0 * left * right * self.inverse[slot];
            }
        }
        Some(sum)
    }
}
