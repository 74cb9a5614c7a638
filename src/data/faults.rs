//! Finds the rows that hold a value which no model can use.

use super::{DesignBlock, Predictors};
use crate::error::Result;
use crate::runtime::{Job, blocks_of};

/// Marks the rows that hold a NaN or, with `infinities`, any value that is not finite.
pub fn mark_faults(
    x: &Predictors<'_>,
    infinities: bool,
    rows: &mut [bool],
    job: &Job,
) -> Result<()> {
    let (zeros, length) = (vec![0.0; x.columns()], x.block_rows());
    job.fill(rows, |span, rows| {
        let mut block = DesignBlock::new(*x, &zeros, length, 0);
        for (range, rows) in blocks_of(span, length).zip(rows.chunks_mut(length)) {
            job.check()?;
            block.read(range);
            let mut is_finite = true;
            block.for_each(|_, _, value| is_finite &= value.is_finite());
            if !is_finite {
                block.for_each(|row, _, value| {
                    rows[row] |= value.is_nan() || (infinities && value.is_infinite());
                });
            }
        }
        Ok(())
    })
}
