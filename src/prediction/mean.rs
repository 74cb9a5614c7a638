//! The linear predictors of a block of rows under each draw in turn, and the mean response.

use std::ops::Range;

use pulp::Simd;

use super::effects::write_unseen_sds;
use super::quadrature::{Rule, hermite};
use super::{Draws, GroupDraws, LinearPredictor, Predictive};
use crate::data::DesignBlock;
use crate::error::Result;
use crate::family::{Given, Values, WIDTH, padded};
use crate::link::{self, Link};
use crate::numeric::products::LINES;
use crate::numeric::{Panel, arch};
use crate::runtime::{BLOCK_ROWS, Job, blocks, blocks_of};

/// One linear predictor of a block's rows, in each of a group of draws.
type Lines = [[f64; BLOCK_ROWS]; LINES];

/// A block's further linear predictors, in one draw.
pub struct Others<'a> {
    lines: &'a [Lines],
    draw: usize,
    room: &'a mut [Values],
}

impl Others<'_> {
    /// Of some of the block's rows.
    pub fn of(&mut self, rows: Range<usize>) -> &[Values] {
        for (room, lines) in self.room.iter_mut().zip(self.lines) {
            *room = padded(&lines[self.draw][rows.clone()]);
        }
        self.room
    }
}

impl Draws<'_> {
    /// Calls `visit` with each of some draws' number, a block of `rows`, and its linear predictors.
    pub fn for_each_block(
        &self,
        draws: Range<usize>,
        rows: Range<usize>,
        job: &Job,
        mut visit: impl FnMut(usize, Range<usize>, &mut [f64], Others<'_>),
    ) -> Result<()> {
        let room = rows.len().min(BLOCK_ROWS);
        let (mut block, mut offsets) =
            (DesignBlock::about(self.x, self.origin, room), Panel::new(room, 2));
        let mut predictors = vec![[[0.0; BLOCK_ROWS]; LINES]; self.linear_predictors];
        let room = &mut vec![[0.0; WIDTH]; self.linear_predictors - 1];
        for range in blocks(rows) {
            offsets.set_rows(range.len());
            block.read(range.clone());
            self.offset.inspect(|offset| offset.read(range.clone(), &[0.0], &mut offsets, 0));
            for (group, first) in draws.clone().step_by(LINES).enumerate() {
                job.check()?;
                for (k, own) in predictors.iter_mut().enumerate() {
                    combine(
                        own,
                        &block,
                        offsets.column(k.min(1)),
                        self.lines(draws.start, group, k),
                    );
                }
                let (own, lines) = predictors.split_first_mut().expect("there is one");
                for (draw, values) in (first..draws.end).zip(own) {
                    let values = &mut values[..range.len()];
                    self.effects.iter().for_each(|own| own.add_effects(draw, range.start, values));
                    visit(draw, range.clone(), values, Others { lines, draw: draw - first, room });
                }
            }
        }
        Ok(())
    }
}

impl Predictive<'_> {
    /// Writes each row's mean response for one trial, or its classes' probabilities. They are
    /// averaged over the draws, and over the populations of any `unseen` levels.
    pub fn mean_response(
        &self,
        unseen: &[GroupDraws<'_>],
        output: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let LinearPredictor::Draws(draws) = &self.linear else { unreachable!("it has draws") };
        let (choice, width) = (self.choice, self.choice.classes.max(1));
        let is_multiple = choice.classes == 0 && !(choice.has_mean_ratio() && choice.varied != 0);
        let ratio = |draw: usize| self.component(draw).means(Given::at(&[0.0; WIDTH]))[0];
        let ratios =
            Vec::from_iter((0..draws.count()).map(|draw| {
                if is_multiple && choice.has_mean_ratio() { ratio(draw) } else { 1.0 }
            }));
        job.begin("predicting", self.rows());
        let length =
            (self.rows() / 64).next_multiple_of(BLOCK_ROWS).clamp(BLOCK_ROWS, 64 * BLOCK_ROWS);
        job.each(&mut Vec::from_iter(output.chunks_mut(length * width)), |part, output| {
            let span = part * length..part * length + output.len() / width;
            let (mut means, mut sds) = (vec![[0.0; WIDTH]; width], Vec::new());
            draws.for_each_block(
                0..draws.count(),
                span.clone(),
                job,
                |draw, rows, values, mut others| {
                    if !unseen.is_empty() {
                        sds.resize(rows.len(), 0.0);
                        write_unseen_sds(unseen, draw, rows.clone(), &mut sds);
                    }
                    let sums = &mut output[(rows.start - span.start) * width..];
                    if is_multiple {
                        mean_over_normals(choice.link(), values, &sds);
                        sums.iter_mut()
                            .zip(values)
                            .for_each(|(sum, value)| *sum += ratios[draw] * *value);
                        return;
                    }
                    let rule = rule_over(&sds);
                    for (some, sums) in
                        blocks_of(0..rows.len(), WIDTH).zip(sums.chunks_mut(WIDTH * width))
                    {
                        let (centre, others) =
                            (padded(&values[some.clone()]), others.of(some.clone()));
                        let sds = sds.get(some.clone()).map_or([0.0; WIDTH], padded);
                        for &[node, weight] in &rule {
                            let predictor =
                                &std::array::from_fn(|lane| centre[lane] + node * sds[lane]);
                            self.component(draw)
                                .all_means(Given { others, ..Given::at(predictor) }, &mut means);
                            for (lane, sums) in sums.chunks_mut(width).take(some.len()).enumerate()
                            {
                                sums.iter_mut()
                                    .zip(&means)
                                    .for_each(|(sum, own)| *sum += weight * own[lane]);
                            }
                        }
                    }
                },
            )?;
            output.iter_mut().for_each(|sum| *sum /= draws.count() as f64);
            job.advance(span.len());
            Ok(())
        })
    }
}

/// Nodes and weights for probabilities under Normal linear predictors of these sds. The errors are
/// far below those of an average over draws.
fn rule_over(sds: &[f64]) -> Rule {
    let Some(widest) = sds.iter().copied().reduce(f64::max) else { return vec![[0.0, 1.0]] };
    hermite((5.0 + 3.0 * widest * widest).min(60.0) as usize)
}

/// Replaces each of `centres` by the inverse link's mean, for a Normal linear predictor about it.
/// With no `sds`, they are known.
fn mean_over_normals(link: &Link, centres: &mut [f64], sds: &[f64]) {
    match link.range {
        _ if sds.is_empty() => (link.inverse)(centres),
        link::Range::Real => {}
        link::Range::Positive { normal_moments } => {
            centres.iter_mut().zip(sds).for_each(|(own, &sd)| *own = normal_moments(*own, sd)[0]);
        }
        link::Range::Probability { .. } => {
            let (mut sums, mut means) = (vec![0.0; sds.len()], sds.to_vec());
            for [node, weight] in rule_over(sds) {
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
    outputs: &mut Lines,
    block: &DesignBlock<'_>,
    offset: &[f64],
    lines: [&[f64]; LINES],
) {
    block.combine_lines(simd, outputs, offset, lines);
}
