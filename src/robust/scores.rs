//! Sums over the rows' scores, in whitened coordinates.

use std::ops::Range;

use faer::{Mat, MatRef};

use crate::data::Predictors;
use crate::error::Result;
use crate::linear_map::LinearMap;
use crate::numeric::gram::add_gram;
use crate::numeric::{Panel, Triangle};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// Whitening the sum of products, rather than each row, may magnify its rounding by this much.
const MAX_MAGNIFICATION: f64 = 1e3;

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

    /// Reads the scores of some rows, and multiplies each of `columns` by its `scales`.
    fn read(&self, rows: Range<usize>, columns: Range<usize>, scales: &[f64], panel: &mut Panel) {
        panel.set_rows(rows.len());
        self.x.read(rows.clone(), self.origin, panel);
        let first_auxiliary = self.x.columns() + usize::from(self.intercept);
        for column in columns {
            let (values, scale) = (panel.column_mut(column), scales[column]);
            if let Some(other) = column.checked_sub(first_auxiliary) {
                for (value, row) in values.iter_mut().zip(rows.clone()) {
                    *value = self.auxiliary[(row, other)] * scale;
                }
                continue;
            }
            if column == self.x.columns() {
                values[..rows.len()].fill(1.0);
            }
            for (value, &multiple) in values.iter_mut().zip(&self.multiples[rows.clone()]) {
                *value = if multiple == 0.0 { 0.0 } else { *value * scale * multiple };
            }
        }
    }

    /// Scales that keep the columns' products within float64, and the root for the scaled columns.
    fn balanced(&self) -> (Vec<f64>, Mat<f64>) {
        let (size, rank) = self.root.shape();
        let scales: Vec<f64> = (0..size).map(|j| self.root.row(self.term(j)).norm_max()).collect();
        let root = Mat::from_fn(size, rank, |j, k| match scales[j] {
            0.0 => 0.0,
            scale => self.root[(self.term(j), k)] / scale,
        });
        (scales, root)
    }

    /// The sum of the products of the scaled scores, or of the `whitening` functions of them.
    fn gram(
        &self,
        scales: &[f64],
        whitening: Option<&LinearMap<'_>>,
        job: &Job,
    ) -> Result<Mat<f64>> {
        let size = whitening.map_or(scales.len(), LinearMap::count);
        job.begin("summing scores", self.x.rows());
        let of_span = |span: Range<usize>| {
            let (mut gram, mut space) = (Triangle::zeros(size), Vec::new());
            let mut panel = Panel::new(span.len().min(BLOCK_ROWS), scales.len());
            let mut whitened = whitening.map(|map| (map, Panel::new(panel.rows(), size)));
            for rows in blocks(span) {
                self.read(rows.clone(), 0..scales.len(), scales, &mut panel);
                if let Some((map, whitened)) = &mut whitened {
                    whitened.set_rows(rows.len());
                    for (column, values) in
                        map.evaluate(&panel, &mut space, job)?.iter().enumerate()
                    {
                        whitened.column_mut(column)[..rows.len()]
                            .copy_from_slice(&values[..rows.len()]);
                    }
                }
                let source = whitened.as_ref().map_or(&panel, |(_, whitened)| whitened);
                add_gram(&mut gram, source, self.x.after(rows.clone()), job)?;
                job.advance(rows.len());
            }
            Ok(gram)
        };
        let gram = job.reduce(self.x.rows(), of_span, |left, right| left.plus(&right))?;
        Ok(Mat::from_fn(size, size, |i, j| gram[(i.max(j), i.min(j))]))
    }

    /// The sum of the whitened scores' products with themselves.
    pub fn products(&self, job: &Job) -> Result<Mat<f64>> {
        let (scales, root) = self.balanced();
        let plain = self.gram(&scales, None, job)?;
        let whitened = root.transpose() * &plain * &root;
        let trace = |matrix: &Mat<f64>| matrix.diagonal().column_vector().sum();
        if trace(&plain) <= MAX_MAGNIFICATION * trace(&whitened) {
            return Ok(whitened);
        }
        let origin = vec![0.0; scales.len()];
        let map = LinearMap::from_fn(root.ncols(), scales.len(), &origin, |k, j| root[(j, k)]);
        self.gram(&scales, Some(&map), job)
    }

    /// The total of the whitened scores in each of `count` clusters, to which `codes` assign the rows.
    pub fn totals(&self, codes: &[usize], count: usize, job: &Job) -> Result<Mat<f64>> {
        let (scales, root) = self.balanced();
        let mut totals = Mat::<f64>::zeros(count, scales.len());
        // Threads share out the columns, so that none needs totals of its own.
        let mut columns: Vec<_> = totals.col_iter_mut().enumerate().collect();
        job.begin("summing scores", self.x.rows());
        job.in_groups(&mut columns, |columns| {
            let Some(&(first, _)) = columns.first() else { return Ok(()) };
            let mut panel = Panel::new(self.x.rows().min(BLOCK_ROWS), scales.len());
            for rows in blocks(0..self.x.rows()) {
                job.check()?;
                self.read(rows.clone(), first..first + columns.len(), &scales, &mut panel);
                for (column, totals) in columns.iter_mut() {
                    for (&code, value) in codes[rows.clone()].iter().zip(panel.column(*column)) {
                        totals[code] += value;
                    }
                }
                if first == 0 {
                    job.advance(rows.len());
                }
            }
            Ok(())
        })?;
        Ok(totals * root)
    }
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
                (scores.totals(&codes, 3, &job).unwrap() - members * whitened).norm_max() < 1e-6
            );
        }
    }
}
