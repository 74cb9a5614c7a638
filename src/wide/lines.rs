//! Products with a compressed sparse matrix, along its own lines.
//!
//! A wide fit takes hundreds of passes that do little with each entry. Copying those into blocks of
//! rows would cost more than the arithmetic, and far more if the lines are columns.

use std::ops::Range;

use super::subset::sum_parts;
use crate::data::{Compressed, Indices};
use crate::error::Result;
use crate::runtime::{Job, blocks_of};

/// Each part of a pass may have sums of its own, so it has this many entries for each of those.
const ENTRIES_PER_SUM: usize = 8;
const MIN_PART: usize = 1 << 16;
const MAX_PARTS: usize = 16;
const UNCHECKED_LINES: usize = 1024;

pub struct Lines<'a> {
    pub matrix: Compressed<'a>,
    /// Ranges of lines with about equally many entries.
    parts: Vec<Range<usize>>,
}

fn at(indices: Indices<'_>, position: usize) -> usize {
    match indices {
        Indices::I32(values) => values[position] as usize,
        Indices::I64(values) => values[position] as usize,
    }
}

impl<'a> Lines<'a> {
    pub fn new(matrix: Compressed<'a>) -> Self {
        let count = matrix.shape[usize::from(!matrix.by_rows)];
        let (length, total) = (matrix.shape[usize::from(matrix.by_rows)], at(matrix.starts, count));
        let wanted =
            1 << (total / MIN_PART.max(ENTRIES_PER_SUM * length)).clamp(2, MAX_PARTS).ilog2();
        let mut ends = vec![0];
        for line in 1..count {
            if at(matrix.starts, line) >= ends.len() * (total / wanted + 1).max(MIN_PART) {
                ends.push(line);
            }
        }
        ends.push(count);
        Self { matrix, parts: ends.windows(2).map(|ends| ends[0]..ends[1]).collect() }
    }

    /// Folds a line's entries: each one's place along it, and its value.
    #[inline(always)]
    pub fn fold<T>(&self, line: usize, start: T, mut step: impl FnMut(T, usize, f64) -> T) -> T {
        let Compressed { starts, indices, values, .. } = self.matrix;
        let own = at(starts, line)..at(starts, line + 1);
        let mut step = |sum: T, (k, index): (usize, usize)| step(sum, index, values.get(k, 0));
        match indices {
            Indices::I32(all) => {
                own.clone().zip(all[own].iter().map(|&i| i as usize)).fold(start, &mut step)
            }
            Indices::I64(all) => {
                own.clone().zip(all[own].iter().map(|&i| i as usize)).fold(start, &mut step)
            }
        }
    }

    #[inline(always)]
    pub fn dot(&self, line: usize, vector: &[f64]) -> f64 {
        self.fold(line, 0.0, |sum, index, value| sum + value * vector[index])
    }

    #[inline(always)]
    pub fn add(&self, line: usize, factor: f64, sums: &mut [f64]) {
        if factor != 0.0 {
            self.fold(line, (), |(), index, value| sums[index] += factor * value);
        }
    }

    /// Something of each line.
    pub fn map<T: Send>(&self, job: &Job, of_line: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
        let mut parts: Vec<Vec<T>> =
            self.parts.iter().map(|part| Vec::with_capacity(part.len())).collect();
        job.each(&mut parts, |part, found| {
            blocks_of(self.parts[part].clone(), UNCHECKED_LINES)
                .try_for_each(|lines| job.check().map(|()| found.extend(lines.map(&of_line))))
        })?;
        Ok(parts.into_iter().flatten().collect())
    }

    /// So many sums, to which each line has added.
    pub fn sum(
        &self,
        count: usize,
        job: &Job,
        add: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let mut parts = vec![Vec::new(); self.parts.len()];
        job.each(&mut parts, |part, sums| {
            *sums = vec![0.0; count];
            blocks_of(self.parts[part].clone(), UNCHECKED_LINES)
                .try_for_each(|lines| job.check().map(|()| lines.for_each(|line| add(line, sums))))
        })?;
        Ok(sum_parts(parts))
    }

    /// The matrix times `vector` or, if it is to be `transposed`, its transpose.
    pub fn times(&self, vector: &[f64], transposed: bool, job: &Job) -> Result<Vec<f64>> {
        if self.matrix.by_rows != transposed {
            return self.map(job, |line| self.dot(line, vector));
        }
        let count = self.matrix.shape[usize::from(transposed)];
        self.sum(count, job, |line, sums| self.add(line, vector[line], sums))
    }

    /// For each column, the sums of the `terms` of its entries' rows, columns and values.
    pub fn column_sums<const N: usize>(
        &self,
        job: &Job,
        terms: impl Fn(usize, usize, f64) -> [f64; N] + Sync,
    ) -> Result<Vec<[f64; N]>> {
        let plus = |sums: [f64; N], terms: [f64; N]| std::array::from_fn(|k| sums[k] + terms[k]);
        if !self.matrix.by_rows {
            return self.map(job, |j| {
                self.fold(j, [0.0; N], |sums, row, value| plus(sums, terms(row, j, value)))
            });
        }
        let sums = self.sum(N * self.matrix.shape[1], job, |row, sums| {
            let sums = sums.as_chunks_mut::<N>().0;
            self.fold(row, (), |(), j, value| sums[j] = plus(sums[j], terms(row, j, value)));
        })?;
        Ok(sums.as_chunks().0.to_vec())
    }
}
