//! Sums over the rows' scores, in whitened coordinates.

use std::collections::VecDeque;
use std::ops::Range;

use faer::{Mat, MatRef, Row};
use pulp::Simd;

use crate::data::{CrossProducts, DesignBlock, Entry, Predictors};
use crate::error::Result;
use crate::linear_map::LinearMap;
use crate::numeric::gram::add_gram;
use crate::numeric::{Panel, Runs, Triangle, arch};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// Whitening the sum of products, rather than each row, may magnify its rounding by this much.
const MAX_MAGNIFICATION: f64 = 1e3;
/// A cluster's totals cost about as much to make and to add up as this many rows.
const TOTALS_COST: usize = 12;
const MAX_PARTS: usize = 8;

/// A row's score is its multiple of `(1, x - origin)`, and then its auxiliary scores.
pub struct Scores<'a> {
    pub x: Predictors<'a>,
    pub origin: &'a [f64],
    pub intercept: bool,
    /// Where one is zero, `x` may hold anything.
    pub multiples: &'a [f64],
    pub auxiliary: MatRef<'a, f64>,
    /// A score times this is the whitened score.
    pub root: MatRef<'a, f64>,
}

impl Scores<'_> {
    /// The row of `root` for a column of the panels, which have the predictors first.
    fn term(&self, column: usize) -> usize {
        let columns = self.x.columns();
        match self.intercept {
            true if column < columns => column + 1,
            true if column == columns => 0,
            _ => column,
        }
    }

    /// A block whose spare columns are for the intercept and the auxiliaries.
    fn block<'a>(&'a self, shift: &'a [f64]) -> DesignBlock<'a> {
        let spare = self.root.nrows() - self.x.columns();
        DesignBlock::new(self.x, shift, self.x.rows().min(BLOCK_ROWS), spare)
    }

    /// Reads the scores of some rows, each column times its scale.
    fn read(&self, rows: Range<usize>, scales: &[f64], block: &mut DesignBlock<'_>) {
        block.read(rows.clone());
        let (ones, intercept) = (block.dense_columns(), usize::from(self.intercept));
        if self.intercept {
            block.panel.column_mut(ones)[..rows.len()].fill(1.0);
        }
        let mut multiples = [0.0; BLOCK_ROWS];
        multiples[..rows.len()].copy_from_slice(&self.multiples[rows.clone()]);
        let (linear, others) = scales.split_at(self.x.columns() + intercept);
        scale(block, &multiples, linear);
        for (other, scale) in others.iter().enumerate() {
            let values = block.panel.column_mut(ones + intercept + other);
            for (value, row) in values.iter_mut().zip(rows.clone()) {
                *value = self.auxiliary[(row, other)] * scale;
            }
        }
    }

    /// The root for rows that are shifted only as far as keeps them sparse, and are scaled so that
    /// their products stay within float64.
    fn balanced(&self) -> Balanced {
        let (shift, (size, rank)) = (self.x.shift_near(self.origin), self.root.shape());
        let mut root = Mat::from_fn(size, rank, |j, k| self.root[(self.term(j), k)]);
        if shift != self.origin {
            assert!(self.intercept, "only an intercept has an origin");
            let gaps = Row::from_fn(shift.len(), |j| shift[j] - self.origin[j]);
            let moves = gaps * root.subrows(0, shift.len());
            root.row_mut(shift.len()).iter_mut().zip(moves.iter()).for_each(|(to, by)| *to += by);
        }
        let mut scales = vec![0.0f64; size];
        for column in root.col_iter() {
            scales.iter_mut().zip(column.iter()).for_each(|(scale, x)| *scale = scale.max(x.abs()));
        }
        for column in root.col_iter_mut() {
            column
                .iter_mut()
                .zip(&scales)
                .filter(|(_, by)| **by != 0.0)
                .for_each(|(x, by)| *x /= by);
        }
        Balanced { shift, scales, root }
    }

    /// The sum of the products of the scaled scores.
    fn gram(&self, Balanced { shift, scales, .. }: &Balanced, job: &Job) -> Result<Triangle<f64>> {
        job.begin("summing scores", self.x.rows());
        let of_span = |span: Range<usize>| {
            let mut block = self.block(shift);
            let mut sums = CrossProducts::<f64>::zeros(&block);
            for rows in blocks(span) {
                self.read(rows.clone(), scales, &mut block);
                sums.add(&block, self.x.after(rows.clone()), job)?;
                job.advance(rows.len());
            }
            Ok(sums)
        };
        Ok(job.reduce(self.x.rows(), of_span, |left, right| left.plus(&right))?.into_triangle())
    }

    /// The same, with each row whitened first, and added to so many before it. Those sums go on past
    /// the last row, until they hold none.
    fn whitened_gram(&self, balanced: &Balanced, lags: usize, job: &Job) -> Result<Triangle<f64>> {
        let (Balanced { shift, scales, root }, rank) = (balanced, balanced.root.ncols());
        let origin = vec![0.0; scales.len()];
        let map = LinearMap::from_fn(rank, scales.len(), &origin, |k, j| root[(j, k)]);
        job.begin("summing scores", self.x.rows());
        let of_span = |span: Range<usize>| {
            let (mut gram, mut space, mut block) =
                (Triangle::zeros(rank), Vec::new(), self.block(shift));
            let mut whitened = Panel::new(BLOCK_ROWS, rank);
            let mut windows = vec![MovingSum::new(lags); rank];
            for rows in
                blocks(span.start.saturating_sub(lags)..span.start).chain(blocks(span.clone()))
            {
                self.read(rows.clone(), scales, &mut block);
                whitened.set_rows(rows.len());
                for (column, values) in map.evaluate(&block, &mut space, job)?.iter().enumerate() {
                    windows[column].write(&values[..rows.len()], whitened.column_mut(column));
                }
                if rows.start >= span.start {
                    add_gram(&mut gram, &whitened, self.x.after(rows.clone()), job)?;
                    job.advance(rows.len());
                }
            }
            for rows in blocks(0..if span.end == self.x.rows() { lags } else { 0 }) {
                whitened.set_rows(rows.len());
                for (column, window) in windows.iter_mut().enumerate() {
                    window.write(&[0.0; BLOCK_ROWS][..rows.len()], whitened.column_mut(column));
                }
                add_gram(&mut gram, &whitened, Runs::NONE, job)?;
            }
            Ok(gram)
        };
        job.reduce(self.x.rows(), of_span, |left, right| left.plus(&right))
    }

    /// The sum of the whitened scores' products with those up to `lags` rows away, under Bartlett's
    /// weights. Two rows are together in as many moving sums as their weight says.
    pub fn lagged_products(&self, lags: usize, job: &Job) -> Result<Mat<f64>> {
        if lags == 0 {
            return self.products(job);
        }
        Ok(square(self.whitened_gram(&self.balanced(), lags, job)?) / (lags + 1) as f64)
    }

    /// The sum of the whitened scores' products with themselves.
    pub fn products(&self, job: &Job) -> Result<Mat<f64>> {
        let balanced = self.balanced();
        let plain = square(self.gram(&balanced, job)?);
        let whitened = balanced.root.transpose() * &plain * &balanced.root;
        let trace = |matrix: &Mat<f64>| matrix.diagonal().column_vector().sum();
        if trace(&plain) <= MAX_MAGNIFICATION * trace(&whitened) {
            return Ok(whitened);
        }
        self.whitened_gram(&balanced, 0, job).map(square)
    }

    /// The total of the whitened scores in each of `count` clusters, to which `codes` assign the rows.
    pub fn totals(&self, codes: &[i32], count: usize, job: &Job) -> Result<Mat<f64>> {
        let Balanced { shift, scales, root } = self.balanced();
        let (size, rows) = (scales.len(), self.x.rows());
        // Each part has totals of its own, so there are only as many as the rows pay for.
        let parts = (rows / (TOTALS_COST * count).max(BLOCK_ROWS)).clamp(1, MAX_PARTS);
        let mut totals = vec![Vec::new(); parts];
        job.begin("summing scores", rows);
        job.each(&mut totals, |part, totals| {
            let mut block = self.block(&shift);
            *totals = vec![0.0; count * size];
            for rows in blocks(part * rows / parts..(part + 1) * rows / parts) {
                job.check()?;
                self.read(rows.clone(), &scales, &mut block);
                let codes = &codes[rows.clone()];
                // A cluster's totals are adjacent, so that the later columns find them in cache.
                for place in 0..block.panel.columns() {
                    let column = &mut totals[block.column_at(place)..];
                    for (&code, value) in codes.iter().zip(block.panel.column(place)) {
                        column[code as usize * size] += value;
                    }
                }
                for &Entry { row, column, value } in &block.entries {
                    totals[codes[row as usize] as usize * size + column as usize] += value;
                }
                job.advance(rows.len());
            }
            Ok(())
        })?;
        let mut sums = totals.swap_remove(0);
        totals.iter().for_each(|part| sums.iter_mut().zip(part).for_each(|(sum, x)| *sum += x));
        Ok(MatRef::from_row_major_slice(&sums, count, size) * root)
    }
}

fn square(gram: Triangle<f64>) -> Mat<f64> {
    Mat::from_fn(gram.size(), gram.size(), |i, j| gram[(i, j)])
}

/// Of each value of a series and some before it.
#[derive(Clone)]
struct MovingSum {
    earlier: VecDeque<f64>,
    total: f64,
}

impl MovingSum {
    fn new(lags: usize) -> Self {
        Self { earlier: vec![0.0; lags].into(), total: 0.0 }
    }

    fn write(&mut self, values: &[f64], sums: &mut [f64]) {
        self.earlier.extend(values);
        for ((sum, value), oldest) in
            sums.iter_mut().zip(values).zip(self.earlier.drain(..values.len()))
        {
            *sum = self.total + value;
            self.total += value - oldest;
        }
    }
}

struct Balanced {
    shift: Vec<f64>,
    scales: Vec<f64>,
    root: Mat<f64>,
}

#[pulp::with_simd(scale = arch())]
#[inline(always)]
fn scale_with<S: Simd>(simd: S, block: &mut DesignBlock<'_>, rows: &[f64], columns: &[f64]) {
    block.scale(simd, rows, columns);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Matrix;
    use crate::numeric::irregular;

    /// The second column differs from the first by `gap` times a third, which the root recovers.
    #[test]
    fn products_and_totals_match_plain_sums_however_collinear_the_columns() {
        let rows = 700;
        for gap in [1.0, 2f64.powi(-20)] {
            let whole = |index: usize| (8.0 * irregular(index)).round();
            let x: Vec<f64> =
                (0..rows).flat_map(|i| [whole(i), whole(i) + gap * whole(i + 900)]).collect();
            let multiples: Vec<f64> = (0..rows).map(|i| whole(i + 2000)).collect();
            let auxiliary = Mat::from_fn(rows, 1, |i, _| whole(i + 3000));
            let mut root = Mat::<f64>::identity(4, 4);
            (root[(1, 2)], root[(2, 2)]) = (-1.0 / gap, 1.0 / gap);
            let scores = Scores {
                x: Predictors::Array(Matrix::from_rows(&x, 2)),
                origin: &[1.0, 1.0],
                intercept: true,
                multiples: &multiples,
                auxiliary: auxiliary.as_ref(),
                root: root.as_ref(),
            };
            let whitened = Mat::from_fn(rows, 4, |i, j| match j {
                3 => auxiliary[(i, 0)],
                _ => multiples[i] * [1.0, whole(i) - 1.0, whole(i + 900)][j],
            });
            let (job, codes) = (Job::sequential(), (0..rows).map(|i| i % 3).collect::<Vec<_>>());
            let members = Mat::from_fn(3, rows, |code, i| f64::from(codes[i] == code));
            assert!(
                (scores.products(&job).unwrap() - whitened.transpose() * &whitened).norm_max()
                    < 1e-6
            );
            assert!(
                (scores
                    .totals(&codes.iter().map(|&k| k as i32).collect::<Vec<_>>(), 3, &job)
                    .unwrap()
                    - members * whitened)
                    .norm_max()
                    < 1e-6
            );
        }
    }
}
