//! The linear predictors of a block of rows under each draw in turn, and the mean response.

use std::ops::Range;

use pulp::Simd;

use super::Draws;
use crate::data::DesignBlock;
use crate::error::Result;
use crate::link::Link;
use crate::numeric::products::{LINES, line_group};
use crate::numeric::{Panel, arch};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

impl Draws<'_> {
    /// Calls `visit` with each of some draws' number, a block of `rows`, and its linear predictors.
    pub(super) fn for_each_block(
        &self,
        draws: Range<usize>,
        rows: Range<usize>,
        job: &Job,
        mut visit: impl FnMut(usize, Range<usize>, &mut [f64]),
    ) -> Result<()> {
        let (length, room) = (self.x.columns() + 1, rows.len().min(BLOCK_ROWS));
        let (mut block, mut offsets) =
            (DesignBlock::about(self.x, self.origin, room), Panel::new(room, 1));
        let coefficients = &self.coefficients[draws.start * length..draws.end * length];
        let mut predictors = [[0.0; BLOCK_ROWS]; LINES];
        for range in blocks(rows) {
            offsets.set_rows(range.len());
            block.read(range.clone());
            self.offset.inspect(|offset| offset.read(range.clone(), &[0.0], &mut offsets, 0));
            for (group, first) in draws.clone().step_by(LINES).enumerate() {
                job.check()?;
                let lines = line_group(coefficients, length, group);
                combine(&mut predictors, &block, offsets.column(0), lines);
                for (draw, values) in (first..draws.end).zip(&mut predictors) {
                    visit(draw, range.clone(), &mut values[..range.len()]);
                }
            }
        }
        Ok(())
    }

    /// Writes each row's mean response for one trial, averaged over the draws.
    pub fn mean_response(&self, link: &Link, output: &mut [f64], job: &Job) -> Result<()> {
        job.begin("predicting", output.len());
        job.fill(output, |span, output| {
            self.for_each_block(0..self.count(), span.clone(), job, |_, rows, values| {
                (link.inverse)(values);
                let sums = &mut output[rows.start - span.start..];
                sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += *value);
            })?;
            output.iter_mut().for_each(|sum| *sum /= self.count() as f64);
            job.advance(output.len());
            Ok(())
        })
    }
}

#[pulp::with_simd(combine = arch())]
#[inline(always)]
fn combine_with<S: Simd>(
    simd: S,
    outputs: &mut [[f64; BLOCK_ROWS]; LINES],
    block: &DesignBlock<'_>,
    offset: &[f64],
    lines: [&[f64]; LINES],
) {
    block.combine_lines(simd, outputs, offset, lines);
}
