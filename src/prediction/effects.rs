//! What groups add to the linear predictors of draws.

use std::ops::Range;

use crate::data::GroupRows;
use crate::numeric::dot;

/// A group's rows, with a table for each draw: levels by columns, or a factor of the covariance.
#[derive(Clone, Copy)]
pub struct GroupDraws<'a> {
    pub rows: GroupRows<'a>,
    pub tables: &'a [f64],
}

/// Writes the sd of what the `unseen` levels add to each of some rows, in one draw.
pub fn write_unseen_sds(
    unseen: &[GroupDraws<'_>],
    draw: usize,
    rows: Range<usize>,
    sds: &mut [f64],
) {
    sds.fill(0.0);
    unseen.iter().for_each(|own| own.add_variances(draw, rows.clone(), sds));
    sds.iter_mut().for_each(|variance| *variance = variance.sqrt());
}

impl GroupDraws<'_> {
    /// Calls `visit` with each draw's number, and its effect on one row. A row may have none.
    #[inline(always)]
    pub fn along_draws(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let Ok(level) = usize::try_from(self.rows.codes[row]) else { return };
        let (k, mut z) = (self.rows.width(), vec![0.0; self.rows.width()]);
        self.rows.row(row, &mut z);
        for (draw, effects) in self.tables.chunks_exact(self.rows.levels * k).enumerate() {
            visit(draw, dot(&z, &effects[level * k..]));
        }
    }

    pub fn add_effects(&self, draw: usize, start: usize, values: &mut [f64]) {
        let size = self.rows.levels * self.rows.width();
        self.rows.add_effects(&self.tables[draw * size..][..size], start, values);
    }

    /// Adds the variance under a draw's factor to the rows that have no level.
    fn add_variances(&self, draw: usize, rows: Range<usize>, variances: &mut [f64]) {
        let k = self.rows.width();
        let (factor, mut z) = (&self.tables[draw * k * k..][..k * k], vec![0.0; k]);
        for (row, variance) in rows.zip(variances).filter(|(row, _)| self.rows.codes[*row] < 0) {
            self.rows.row(row, &mut z);
            *variance += (0..k)
                .map(|b| (0..k).map(|a| z[a] * factor[a * k + b]).sum::<f64>().powi(2))
                .sum::<f64>();
        }
    }
}
