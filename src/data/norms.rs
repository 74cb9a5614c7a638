//! The length of each row after a linear map: a prediction's standard error, or a row's leverage.

use faer::MatRef;
use pulp::Simd;

use super::{DesignBlock, Predictors};
use crate::error::Result;
use crate::numeric::products::{LINES, line_group};
use crate::numeric::{Lanes, arch};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// Lines between checks for cancellation.
const UNCHECKED_LINES: usize = 64;
/// Sums of squares between these have lost nothing to overflow or underflow.
const SAFE_SQUARES: std::ops::Range<f64> = 1e-280..1e280;

/// For each row, the norm of the values of some lines. Each is a column of `root`: its value at
/// `origin`, which may be left out if it is zero, and then its coefficients.
pub fn row_norms(
    root: MatRef<'_, f64>,
    origin: &[f64],
    x: &Predictors<'_>,
    output: &mut [f64],
    job: &Job,
) -> Result<()> {
    let length = x.columns() + 1;
    let padded = |line| {
        std::iter::repeat_n(0.0, length - root.nrows()).chain(root.col(line).iter().copied())
    };
    let lines: Vec<f64> = (0..root.ncols()).flat_map(padded).collect();
    job.begin("measuring rows", output.len());
    job.fill(output, |span, output| {
        let mut block = DesignBlock::about(*x, origin, x.rows().min(BLOCK_ROWS));
        for (range, output) in blocks(span).zip(output.chunks_mut(BLOCK_ROWS)) {
            block.read(range.clone());
            let mut squares = [0.0; BLOCK_ROWS];
            for lines in lines.chunks(UNCHECKED_LINES * length) {
                job.check()?;
                add_squares(&mut squares, &block, lines);
            }
            for ((norm, square), row) in output.iter_mut().zip(squares).zip(range) {
                let value = |line: &[f64]| {
                    let term = |j: usize| line[1 + j] * (x.get(row, j) - origin[j]);
                    line[0] + (0..x.columns()).map(term).sum::<f64>()
                };
                *norm = match SAFE_SQUARES.contains(&square) || square.is_nan() {
                    true => square.sqrt(),
                    false => lines.chunks(length).map(value).fold(0.0, f64::hypot),
                };
            }
            job.advance(output.len());
        }
        Ok(())
    })
}

#[pulp::with_simd(add_squares = arch())]
#[inline(always)]
fn add_squares_with<S: Simd>(simd: S, squares: &mut [f64], block: &DesignBlock<'_>, lines: &[f64]) {
    let (length, mut values) = (block.columns() + 1, [[0.0; BLOCK_ROWS]; LINES]);
    for (group, present) in lines.chunks(LINES * length).enumerate() {
        let lines = line_group(lines, length, group);
        block.combine_lines(simd, &mut values, &[0.0; BLOCK_ROWS], lines);
        for values in &values[..present.len() / length] {
            for index in 0..block.panel.padded_rows() / S::F64_LANES {
                let value = Lanes::load(simd, values, index);
                value.mul_add(value, Lanes::load(simd, squares, index)).store(squares, index);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Matrix;

    #[test]
    fn norms_hold_at_any_magnitude() {
        for unit in [1.0, 2f64.powi(700), 2f64.powi(-700)] {
            let (x, mut found) = (Predictors::Array(Matrix::from_rows(&[2.0, 1.0], 1)), [0.0; 2]);
            let root = faer::mat![[3.0 * unit, 0.0], [0.0, 4.0 * unit]];
            row_norms(root.as_ref(), &[1.0], &x, &mut found, &Job::sequential()).unwrap();
            assert_eq!(found, [5.0 * unit, 3.0 * unit]);
        }
    }
}
