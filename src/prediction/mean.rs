//! The linear predictors of a block of rows under each draw in turn, and the mean response.

use std::ops::Range;

use pulp::Simd;

use super::{Draws, GroupDraws};
use crate::data::DesignBlock;
use crate::error::Result;
use crate::link::{self, Link};
use crate::numeric::products::{LINES, line_group};
use crate::numeric::{Panel, arch, hermite};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

impl Draws<'_> {
    /// Calls `visit` with each of some draws' number, a block of `rows`, and its linear predictors.
    pub fn for_each_block(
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
                    let values = &mut values[..range.len()];
                    self.effects.iter().for_each(|own| own.add_effects(draw, range.start, values));
                    visit(draw, range.clone(), values);
                }
            }
        }
        Ok(())
    }

    /// Writes each row's mean response for one trial, averaged over the draws, and over the
    /// populations of any `unseen` levels. There is a family's mean ratio for each draw, or one for all.
    pub fn mean_response(
        &self,
        (link, ratios): (&Link, &[f64]),
        unseen: &[GroupDraws<'_>],
        output: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        job.begin("predicting", output.len());
        job.fill(output, |span, output| {
            self.for_each_block(0..self.count(), span.clone(), job, |draw, rows, values| {
                if unseen.is_empty() {
                    (link.inverse)(values);
                } else {
                    let mut variances = vec![0.0; rows.len()];
                    unseen
                        .iter()
                        .for_each(|own| own.add_variances(draw, rows.clone(), &mut variances));
                    mean_over_normals(link, values, &variances);
                }
                let sums = &mut output[rows.start - span.start..];
                let ratio = ratios[draw.min(ratios.len() - 1)];
                sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += ratio * *value);
            })?;
            output.iter_mut().for_each(|sum| *sum /= self.count() as f64);
            job.advance(output.len());
            Ok(())
        })
    }
}

/// Replaces each of `centres` by the mean response, for a Normal linear predictor about it.
fn mean_over_normals(link: &Link, centres: &mut [f64], variances: &[f64]) {
    let sds = Vec::from_iter(variances.iter().map(|variance| variance.sqrt()));
    match link.range {
        link::Range::Real => {}
        link::Range::Positive { normal_moments } => {
            centres.iter_mut().zip(sds).for_each(|(own, sd)| *own = normal_moments(*own, sd)[0]);
        }
        link::Range::Probability { .. } => {
            // The errors are far below those of an average over draws.
            let widest = sds.iter().fold(0.0, |most, sd| sd.max(most));
            let rule = hermite::rule((5.0 + 3.0 * widest * widest).min(60.0) as usize);
            let (mut sums, mut means) = (vec![0.0; sds.len()], sds.clone());
            for (node, weight) in
                rule.nodes.iter().zip(rule.log_weights.iter().map(|log| log.exp()))
            {
                (0..sds.len()).for_each(|row| means[row] = centres[row] + node * sds[row]);
                (link.inverse)(&mut means);
                sums.iter_mut().zip(&means).for_each(|(sum, mean)| *sum += weight * mean);
            }
            centres.copy_from_slice(&sums);
        }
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
