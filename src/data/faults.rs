//! Finds the rows that hold a value which no model can use.

use super::{DesignBlock, Predictors};
use crate::error::Result;
use crate::runtime::{BLOCK_ROWS, Job, blocks_of};

/// Marks the rows that hold a NaN or, with `infinities`, any value that is not finite.
pub fn mark_faults(
    x: &Predictors<'_>,
    infinities: bool,
    rows: &mut [bool],
    job: &Job,
) -> Result<()> {
    let (zeros, length) = (vec![0.0; x.columns()], x.block_rows());
    job.fill(rows, |span, rows| {
        let mut block = DesignBlock::as_stored(*x, &zeros, 0);
        for (range, rows) in blocks_of(span, length).zip(rows.chunks_mut(length)) {
            job.check()?;
            block.read(range.clone());
            // Zero times a value is zero, just if that is finite.
            let mut products = [0.0; BLOCK_ROWS];
            block.combine(&mut products, 0.0, &zeros, x.after(range));
            if products.iter().fold(0, |bits, product| bits | product.to_bits()) != 0 {
                block.for_each(|row, _, value| {
                    rows[row] |= value.is_nan() || (infinities && value.is_infinite());
                });
            }
        }
        Ok(())
    })
}
