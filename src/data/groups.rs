//! The rows of a grouping factor.

use super::Matrix;

/// A grouping factor in some rows, with the columns whose coefficients vary by its levels.
#[derive(Clone, Copy)]
pub struct GroupRows<'a> {
    /// Negative in a row that has none of the levels.
    pub codes: &'a [i32],
    pub levels: usize,
    /// If so, that is the first column, and `z` has the others.
    pub has_intercept: bool,
    pub z: Matrix<'a>,
}

impl GroupRows<'_> {
    pub fn width(&self) -> usize {
        usize::from(self.has_intercept) + self.z.columns()
    }

    /// Writes a row's columns.
    #[inline(always)]
    pub fn row(&self, row: usize, values: &mut [f64]) {
        let first = usize::from(self.has_intercept);
        for (column, value) in values.iter_mut().enumerate() {
            *value = if column < first { 1.0 } else { self.z.get(row, column - first) };
        }
    }

    /// Adds the `effects`, levels by columns, to the rows from `start` that have a level.
    pub fn add_effects(&self, effects: &[f64], start: usize, values: &mut [f64]) {
        let (k, first) = (self.width(), usize::from(self.has_intercept));
        for ((row, value), &code) in (start..).zip(values).zip(&self.codes[start..]) {
            if let Ok(level) = usize::try_from(code) {
                let (intercept, slopes) = effects[level * k..][..k].split_at(first);
                let of_slopes =
                    slopes.iter().enumerate().map(|(j, slope)| slope * self.z.get(row, j));
                *value += of_slopes
                    .fold(intercept.first().copied().unwrap_or(0.0), |sum, term| sum + term);
            }
        }
    }
}
