//! The standardised columns' products with vectors, from the caller's own memory.

use std::ops::Range;
use std::sync::OnceLock;

use faer::Mat;

use super::lines::Lines;
use super::subset::{Subset, add_multiple, inner_product, moments, sum_parts};
use crate::data::{DesignBlock, Predictors, RowSlices, Rows};
use crate::error::Result;
use crate::likelihood::Standardisation;
use crate::numeric::Runs;
use crate::numeric::row_products::{self, GROUP, RowList};
use crate::runtime::{Job, blocks_of};
use crate::statistics::{in_parts, tall};

/// A dense design of up to this many values is copied, which makes each pass quicker.
const COPIED_VALUES: usize = 1 << 21;

/// Along its lines, a sparse design is shifted after its products. That loses this many times the
/// rounding error at most, and the square of it in the columns' curvatures.
const MAX_LATE_SHIFT: f64 = 1e4;

pub struct Design<'a> {
    rows: Rows<'a>,
    units: &'a Standardisation,
    copy: Option<Subset>,
    lines: Option<Lines<'a>>,
    /// How many values that are not zero each column of a sparse design has.
    counts: OnceLock<Vec<usize>>,
}

/// Some columns of a design of any form, with zeros in the rows that do not count.
pub fn dense_columns(rows: &Rows<'_>, columns: &[usize]) -> Mat<f64> {
    let mut found = Mat::zeros(columns.len(), rows.count());
    for row in rows.counted() {
        let each = found.col_as_slice_mut(row).iter_mut().zip(columns);
        match rows.x.row_slices().map(|slices| slices.get(row)) {
            Some(values) => each.for_each(|(value, &j)| *value = values[j]),
            None => each.for_each(|(value, &j)| *value = rows.x.get(row, j)),
        }
    }
    found
}

fn combination(group: RowList<'_>, coef: &[f64]) -> [f64; GROUP] {
    let mut values = [0.0; GROUP];
    row_products::combine(&mut values, group, 0.0, coef);
    values
}

/// The last group may have fewer `factors`.
fn times_each(values: [f64; GROUP], factors: &[f64]) -> [f64; GROUP] {
    std::array::from_fn(|k| values[k] * factors.get(k).unwrap_or(&0.0))
}

impl<'a> Design<'a> {
    pub fn new(rows: Rows<'a>, units: &'a Standardisation, job: &Job) -> Result<Self> {
        let mut design = Self { rows, units, copy: None, lines: None, counts: OnceLock::new() };
        if let Predictors::Compressed(matrix) = rows.x {
            let is_near =
                units.shift.iter().zip(&units.scale).all(|(a, b)| (a * b).abs() <= MAX_LATE_SHIFT);
            // A row that does not count may hold anything, and only blocks leave it out.
            let is_modest = |k: usize| matrix.values.get(k, 0).abs() < 1e100;
            let is_safe =
                rows.counted().count() == rows.count() || (0..matrix.values.rows()).all(is_modest);
            design.lines = (is_near && is_safe).then(|| Lines::new(matrix));
        }
        if !rows.x.is_sparse() && rows.count() * rows.predictors() <= COPIED_VALUES {
            let mut copy = Mat::zeros(rows.count(), rows.predictors());
            design.visit(0..rows.count(), job, |block, range| {
                for (j, scale) in units.scale.iter().enumerate() {
                    let column = copy.col_as_slice_mut(j)[range.clone()].iter_mut();
                    column.zip(block.panel.column(j)).for_each(|(own, value)| *own = value * scale);
                }
            })?;
            design.copy = Some(Subset::Dense(copy));
        }
        Ok(design)
    }

    pub fn rows(&self) -> usize {
        self.rows.count()
    }

    pub fn columns(&self) -> usize {
        self.rows.predictors()
    }

    pub fn is_sparse(&self) -> bool {
        self.rows.x.is_sparse()
    }

    /// Reads the blocks of a span, whose columns are shifted but not scaled.
    fn visit(
        &self,
        span: Range<usize>,
        job: &Job,
        mut work: impl FnMut(&mut DesignBlock<'_>, Range<usize>),
    ) -> Result<()> {
        let length = self.rows.x.block_rows();
        let mut block = DesignBlock::new(self.rows.x, &self.units.shift, length, 0);
        for range in blocks_of(span, length) {
            job.check()?;
            block.read(range.clone());
            if self.rows.weights.is_some() {
                block.clear_absent(
                    &range.clone().map(|row| self.rows.weight(row)).collect::<Vec<_>>(),
                );
            }
            work(&mut block, range);
        }
        Ok(())
    }

    /// A pass in which `work` writes a value for each row of a block, in space that has padding.
    fn by_row(
        &self,
        job: &Job,
        work: impl Fn(&mut DesignBlock<'_>, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let parts = in_parts(&self.rows.x, job, |span| {
            let mut found = Vec::with_capacity(span.len() + 8);
            self.visit(span, job, |block, range| {
                let done = found.len();
                found.resize(done + block.panel.padded_rows(), 0.0);
                work(block, &mut found[done..]);
                found.truncate(done + range.len());
            })?;
            Ok(found)
        })?;
        Ok(parts.concat())
    }

    /// A pass in which `work` adds to `count` sums for each column.
    fn by_column(
        &self,
        count: usize,
        job: &Job,
        work: impl Fn(&mut DesignBlock<'_>, Range<usize>, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let parts = in_parts(&self.rows.x, job, |span| {
            let mut sums = vec![0.0; count * self.columns()];
            self.visit(span, job, |block, range| work(block, range, &mut sums)).map(|()| sums)
        })?;
        Ok(sum_parts(parts))
    }

    /// A pass over groups of rows that are adjacent in memory, and so need no copying into blocks.
    /// For each part of the rows, `work` builds on `count` zeros.
    fn by_group(
        &self,
        slices: RowSlices<'_>,
        count: usize,
        job: &Job,
        work: impl Fn(RowList<'_>, Range<usize>, &mut Vec<f64>) + Sync,
    ) -> Result<Vec<Vec<f64>>> {
        let shift = &self.units.shift[..];
        in_parts(&self.rows.x, job, |span| {
            let mut found = vec![0.0; count];
            for range in blocks_of(span, GROUP) {
                job.check()?;
                // The shift stands in for a row that does not count, and makes zeros.
                let counts = |row: usize| row < range.end && self.rows.weight(row) != 0.0;
                let rows: [_; GROUP] = std::array::from_fn(|k| range.start + k);
                let rows = &rows.map(|row| if counts(row) { slices.get(row) } else { shift });
                work(RowList { rows, ahead: &[shift.as_ptr().cast()], shift }, range, &mut found);
            }
            Ok(found)
        })
    }

    fn scaled(&self, mut values: Vec<f64>) -> Vec<f64> {
        values.iter_mut().zip(&self.units.scale).for_each(|(value, scale)| *value *= scale);
        values
    }

    pub fn times(&self, coef: &[f64], job: &Job) -> Result<Vec<f64>> {
        if let Some(copy) = &self.copy {
            return Ok(copy.combine(coef.iter().copied().enumerate()));
        }
        if coef.iter().all(|&coef| coef == 0.0) {
            return Ok(vec![0.0; self.rows()]);
        }
        let coef = &self.scaled(coef.to_vec());
        if let Some(lines) = &self.lines {
            let (mut values, level) =
                (lines.times(coef, false, job)?, inner_product(&self.units.shift, coef));
            values.iter_mut().for_each(|value| *value -= level);
            return Ok(values);
        }
        if let Some(slices) = self.rows.x.row_slices() {
            let parts = self.by_group(slices, 0, job, |list, range, found| {
                found.extend(&combination(list, coef)[..range.len()]);
            })?;
            return Ok(parts.concat());
        }
        self.by_row(job, |block, found| block.combine(found, 0.0, coef, Runs::NONE))
    }

    pub fn transposed_times(&self, vector: &[f64], job: &Job) -> Result<Vec<f64>> {
        if let Some(copy) = &self.copy {
            return Ok((0..self.columns()).map(|j| copy.dot(j, vector)).collect());
        }
        if let Some(lines) = &self.lines {
            let mut sums = lines.times(vector, true, job)?;
            add_multiple(&mut sums, &self.units.shift, -vector.iter().sum::<f64>(), None);
            return Ok(self.scaled(sums));
        }
        if let Some(slices) = self.rows.x.row_slices() {
            let parts = self.by_group(slices, self.columns(), job, |list, range, sums| {
                row_products::add_multiples(sums, list, &times_each([1.0; GROUP], &vector[range]));
            })?;
            return Ok(self.scaled(sum_parts(parts)));
        }
        let sums = self.by_column(1, job, |block, range, sums| {
            let mut own = vector[range].to_vec();
            own.resize(block.panel.padded_rows(), 0.0);
            block.add_inner_products(sums, &own, Runs::NONE);
        })?;
        Ok(self.scaled(sums))
    }

    /// The weighted cross-products times `coef`, in one pass.
    pub fn products_times(&self, weights: &[f64], coef: &[f64], job: &Job) -> Result<Vec<f64>> {
        if self.copy.is_some() || self.lines.as_ref().is_some_and(|lines| !lines.matrix.by_rows) {
            let mut values = self.times(coef, job)?;
            values.iter_mut().zip(weights).for_each(|(value, weight)| *value *= weight);
            return self.transposed_times(&values, job);
        }
        let coef = &self.scaled(coef.to_vec());
        if let Some(lines) = &self.lines {
            let (level, last) = (inner_product(&self.units.shift, coef), self.columns());
            let mut sums = lines.sum(last + 1, job, |row, sums| {
                let value = (lines.dot(row, coef) - level) * weights[row];
                lines.add(row, value, sums);
                sums[last] += value;
            })?;
            let total = sums.pop().expect("it is there");
            add_multiple(&mut sums, &self.units.shift, -total, None);
            return Ok(self.scaled(sums));
        }
        if let Some(slices) = self.rows.x.row_slices() {
            let parts = self.by_group(slices, self.columns(), job, |list, range, sums| {
                let values = times_each(combination(list, coef), &weights[range]);
                row_products::add_multiples(sums, list, &values);
            })?;
            return Ok(self.scaled(sum_parts(parts)));
        }
        let sums = self.by_column(1, job, |block, range, sums| {
            let mut values = vec![0.0; block.panel.padded_rows()];
            block.combine(&mut values, 0.0, coef, Runs::NONE);
            values.iter_mut().zip(&weights[range]).for_each(|(value, weight)| *value *= weight);
            block.add_inner_products(sums, &values, Runs::NONE);
        })?;
        Ok(self.scaled(sums))
    }

    /// Each column's [`moments`].
    pub fn moments(&self, slopes: &[f64], weights: &[f64], job: &Job) -> Result<Vec<[f64; 3]>> {
        if let Some(Subset::Dense(copy)) = &self.copy {
            let mut space = vec![0.0; self.rows()];
            let each = |j: usize| moments(copy.col_as_slice(j), slopes, weights, &mut space);
            return Ok((0..self.columns()).map(each).collect());
        }
        let Standardisation { shift, scale, .. } = self.units;
        if let Some(lines) = &self.lines {
            let mut sums = lines.column_sums(job, |row, j, value| {
                let value = value * scale[j];
                [value * slopes[row], value * weights[row], value * value * weights[row]]
            })?;
            let [slope, weight] = [slopes, weights].map(|terms| terms.iter().sum::<f64>());
            for ([a, b, c], shift) in sums.iter_mut().zip(self.scaled(shift.clone())) {
                (*a, *b, *c) = (
                    *a - shift * slope,
                    *b - shift * weight,
                    *c - shift * (2.0 * *b - shift * weight),
                );
            }
            return Ok(sums);
        }
        let sums = self.by_column(3, job, |block, range, sums| {
            let (sums, slopes, weights) =
                (sums.as_chunks_mut::<3>().0, &slopes[range.clone()], &weights[range]);
            let add = |[a, b, c]: [f64; 3], row: usize, value: f64| {
                [
                    a + value * slopes[row],
                    b + value * weights[row],
                    c + value * value * weights[row],
                ]
            };
            for place in 0..block.dense_columns() {
                let (j, values) =
                    (block.column_at(place), &block.panel.column(place)[..slopes.len()]);
                let each = values.iter().enumerate();
                sums[j] = each.fold(sums[j], |sums, (row, value)| add(sums, row, value * scale[j]));
            }
            for entry in &block.entries {
                let j = entry.column as usize;
                sums[j] = add(sums[j], entry.row as usize, entry.value * scale[j]);
            }
        })?;
        Ok(sums.as_chunks().0.to_vec())
    }

    /// The diagonal of [`Self::kernel`].
    pub fn row_squares(&self, factors: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.by_row(job, |block, found| {
            block.for_each(|row, j, value| {
                found[row] += factors[j] * (*value * self.units.scale[j]).powi(2)
            });
        })
    }

    fn counts(&self, job: &Job) -> Result<&[usize]> {
        if let Some(counts) = self.counts.get() {
            return Ok(counts);
        }
        let mut counts = match &self.lines {
            Some(lines) => {
                lines.column_sums(job, |_, _, value| [f64::from(value != 0.0)])?.concat()
            }
            None => self.by_column(1, job, |block, _, sums| {
                block.for_each(|_, j, value| sums[j] += f64::from(*value != 0.0));
            })?,
        };
        let shifted = counts.iter_mut().zip(&self.units.shift).filter(|(_, shift)| **shift != 0.0);
        shifted.for_each(|(count, _)| *count = self.rows() as f64);
        Ok(self.counts.get_or_init(|| counts.into_iter().map(|count| count as usize).collect()))
    }

    pub fn subset(&self, columns: &[usize], job: &Job) -> Result<Subset> {
        let Standardisation { shift, scale, .. } = self.units;
        if let Some(Subset::Dense(copy)) = &self.copy {
            let mut found = Mat::zeros(self.rows(), columns.len());
            for (k, &j) in columns.iter().enumerate() {
                found.col_as_slice_mut(k).copy_from_slice(copy.col_as_slice(j));
            }
            return Ok(Subset::Dense(found));
        }
        if !self.is_sparse() {
            let values = dense_columns(&self.rows, columns);
            let counts: Vec<f64> =
                (0..self.rows()).map(|row| f64::from(self.rows.weight(row) != 0.0)).collect();
            let entry = |i: usize, k: usize| {
                (values[(k, i)] - shift[columns[k]]) * scale[columns[k]] * counts[i]
            };
            return Ok(Subset::Dense(Mat::from_fn(self.rows(), columns.len(), entry)));
        }
        let (counts, mut starts) = (self.counts(job)?, vec![0]);
        let mut next = vec![usize::MAX; self.columns()];
        for (k, &j) in columns.iter().enumerate() {
            next[j] = starts[k];
            starts.push(starts[k] + counts[j]);
        }
        let total = starts[columns.len()];
        let (mut rows, mut values) = (vec![0; total], vec![0.0; total]);
        for &j in columns.iter().filter(|&&j| shift[j] != 0.0) {
            let level = if self.lines.is_some() { -shift[j] * scale[j] } else { 0.0 };
            values[next[j]..][..self.rows()].fill(level);
            rows[next[j]..].iter_mut().zip(0..self.rows() as u32).for_each(|(own, row)| *own = row);
        }
        let mut put = |row: usize, j: usize, value: f64| match next[j] {
            place if place >= total || value == 0.0 => {}
            place if shift[j] != 0.0 => values[place + row] += value * scale[j],
            place => {
                (rows[place], values[place], next[j]) = (row as u32, value * scale[j], place + 1)
            }
        };
        match &self.lines {
            Some(lines) if lines.matrix.by_rows => (0..self.rows()).try_for_each(|row| {
                job.check().map(|()| lines.fold(row, (), |(), j, value| put(row, j, value)))
            }),
            Some(lines) => columns.iter().try_for_each(|&j| {
                job.check().map(|()| lines.fold(j, (), |(), row, value| put(row, j, value)))
            }),
            None => self.visit(0..self.rows(), job, |block, range| {
                block.for_each(|row, j, value| put(range.start + row, j, *value));
            }),
        }?;
        Ok(Subset::Sparse { length: self.rows(), starts, rows, values })
    }

    /// The lower triangle of the rows' products with each other, with the columns' `factors`.
    pub fn kernel(&self, factors: &[f64], job: &Job) -> Result<Mat<f64>> {
        let columns: Vec<usize> = (0..factors.len()).filter(|&j| factors[j] != 0.0).collect();
        if !self.is_sparse() {
            return tall::sum_pieces(self.rows(), columns.len(), job, |sums, piece| {
                let columns = &columns[piece];
                let Standardisation { shift, scale, .. } = self.units;
                let (shifts, roots): (Vec<f64>, Vec<f64>) =
                    columns.iter().map(|&j| (shift[j], scale[j] * factors[j].sqrt())).unzip();
                let mut values = dense_columns(&self.rows, columns);
                for row in self.rows.counted() {
                    let each = values.col_as_slice_mut(row).iter_mut().zip(&shifts).zip(&roots);
                    each.for_each(|((value, shift), root)| *value = (*value - shift) * root);
                }
                tall::add_cross_products(sums, values.as_ref());
            });
        }
        let subset = self.subset(&columns, job)?;
        tall::sum_pieces(self.rows(), columns.len(), job, |sums, piece| {
            for k in piece {
                let (rows, values) = subset.entries(k);
                for (first, (&row, value)) in rows.iter().zip(values).enumerate() {
                    let (sums, factor) =
                        (sums.col_as_slice_mut(row as usize), value * factors[columns[k]]);
                    let later = rows[first..].iter().zip(&values[first..]);
                    later.for_each(|(&row, value)| sums[row as usize] += factor * value);
                }
            }
        })
    }
}
