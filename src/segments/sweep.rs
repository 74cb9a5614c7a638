//! Least squares with no allocation, for a small segment that float64 can certainly solve.
//!
//! The ordinary solver works in double-double up to a million products, since no single call
//! notices the microseconds. Here they would be nearly all of the time.

use std::ops::Range;

use crate::data::Rows;
use crate::numeric::gram::add_gram;
use crate::numeric::{Double, Panel, Triangle};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// No variance inflation factor may be larger, nor the response's sum of squares over the
/// residuals'. Rounding errors grow by about this much.
const MAX_INFLATION: f64 = 1e4;
/// A column must vary by this share of its size, or it may be a constant that was rounded.
const MIN_VARIATION: f64 = 1e-10;
const SAFE_SQUARES: Range<f64> = 1e-100..1e100;

/// The columns are the predictors, the response, and ones.
pub struct Sweep {
    panel: Panel,
    shift: Vec<f64>,
    gram: Triangle<f64>,
    /// The same in full, as the pivots change it.
    swept: Vec<f64>,
    pivot_row: Vec<f64>,
}

impl Sweep {
    pub fn new(columns: usize) -> Self {
        let size = columns + 2;
        Self {
            panel: Panel::new(BLOCK_ROWS, size),
            shift: vec![0.0; columns + 1],
            gram: Triangle::zeros(size),
            swept: vec![0.0; size * size],
            pivot_row: vec![0.0; size],
        }
    }

    /// Writes the constant and the coefficients, and gives their errors, unless the rows need care.
    /// Those must have no weights or offsets.
    pub fn solve<'a>(
        &'a mut self,
        rows: &Rows<'_>,
        range: Range<usize>,
        intercept: bool,
        coefficients: &mut [Double],
        job: &Job,
    ) -> Option<impl Iterator<Item = f64> + use<'a>> {
        let (y, size, count) = (rows.predictors(), rows.predictors() + 2, range.len() as f64);
        let freedom = count - (y + usize::from(intercept)) as f64;
        self.sum_products(rows, range, intercept, job)?;
        let Self { shift, gram, swept, pivot_row, .. } = self;
        for (i, row) in swept.chunks_mut(size).enumerate() {
            (0..size).for_each(|j| row[j] = gram[(i.max(j), i.min(j))]);
        }
        // Goodnight's sweep operator (1979) leaves minus the inverse, the estimates, and the
        // residual sum of squares.
        let parameters = intercept.then_some(y + 1).into_iter().chain(0..y);
        for k in parameters.clone() {
            pivot_row.copy_from_slice(&swept[k * size..][..size]);
            let reciprocal = pivot_row[k].recip();
            for (i, row) in swept.chunks_mut(size).enumerate() {
                let (kept, share) =
                    if i == k { (0.0, -reciprocal) } else { (1.0, row[k] * reciprocal) };
                row.iter_mut().zip(&*pivot_row).for_each(|(a, b)| *a = kept * *a - share * b);
                row[k] = share;
            }
        }
        let (shift, swept) = (&*shift, &*swept);
        let at = move |i: usize, j: usize| swept[i * size + j];
        let is_safe = |j: usize| {
            SAFE_SQUARES.contains(&gram[(j, j)])
                && gram[(j, j)] > count * (MIN_VARIATION * shift[j]).powi(2)
        };
        let is_accurate = freedom > 0.0
            && (0..=y).all(is_safe)
            && parameters
                .clone()
                .all(|j| (0.5..MAX_INFLATION).contains(&(-at(j, j) * gram[(j, j)])))
            && gram[(y, y)] < MAX_INFLATION * at(y, y);
        if !is_accurate {
            return None;
        }
        coefficients[0] =
            if intercept { Double::exact_sum(shift[y], at(y + 1, y)) } else { Double::ZERO };
        for j in 0..y {
            coefficients[1 + j] = at(j, y).into();
            coefficients[0] = coefficients[0] - coefficients[1 + j] * shift[j];
        }
        // The constant is the fit at zero, where the shifted row is `(1, -shift)`.
        let moved = move |i: usize| at(i, y + 1) - (0..y).map(|j| at(i, j) * shift[j]).sum::<f64>();
        let variance = move |j: usize| match j < y {
            true => -at(j, j),
            false => (0..y).map(|i| shift[i] * moved(i)).sum::<f64>() - moved(j),
        };
        Some(parameters.map(move |j| (variance(j) * at(y, y) / freedom).sqrt()))
    }

    /// About the first row, if there is an intercept.
    fn sum_products(
        &mut self,
        rows: &Rows<'_>,
        range: Range<usize>,
        intercept: bool,
        job: &Job,
    ) -> Option<()> {
        let y = rows.predictors();
        if intercept {
            (0..=y).for_each(|j| self.shift[j] = rows.value(range.start, j));
        }
        (0..y + 2).for_each(|i| self.gram.row_mut(i).fill(0.0));
        for block in blocks(range) {
            self.panel.set_rows(block.len());
            rows.x.read(block.clone(), &self.shift[..y], &mut self.panel);
            rows.y.read(block.clone(), &self.shift[y..], &mut self.panel, y);
            self.panel.column_mut(y + 1)[..block.len()].fill(1.0);
            add_gram(&mut self.gram, &self.panel, rows.x.after(block), job).ok()?;
        }
        Some(())
    }
}
