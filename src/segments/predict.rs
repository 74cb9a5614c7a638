//! The linear predictor of rows that each have their own segment's coefficients.

use crate::data::{Matrix, Predictors};
use crate::error::Result;
use crate::numeric::{Double, Panel};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// `coefficients` holds each segment's constant and coefficients, end to end.
pub fn predict(
    coefficients: &[Double],
    segments: &[isize],
    x: &Predictors<'_>,
    offset: Option<Matrix<'_>>,
    output: &mut [f64],
    job: &Job,
) -> Result<()> {
    let zeros = vec![0.0; x.columns()];
    job.fill(output, |span, output| {
        let mut panel = Panel::new(BLOCK_ROWS, x.columns());
        for (rows, output) in blocks(span).zip(output.chunks_mut(BLOCK_ROWS)) {
            panel.set_rows(rows.len());
            x.read(rows.clone(), &zeros, &mut panel);
            for (k, (row, value)) in rows.zip(output).enumerate() {
                let own = &coefficients[segments[row] as usize * (1 + x.columns())..];
                let terms = (0..x.columns()).map(|j| own[1 + j] * panel.column(j)[k]);
                let known = offset.map_or(0.0, |offset| offset.get(row, 0));
                *value = (own[0] + terms.sum() + known.into()).hi;
            }
        }
        Ok(())
    })
}
