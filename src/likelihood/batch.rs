//! The loss at many points in one pass over the rows, with no derivatives.

use std::ops::Range;

use pulp::Simd;

use super::block::add_to;
use super::{Likelihood, Pass};
use crate::data::Block;
use crate::error::Result;
use crate::family::WithLosses;
use crate::loss::{Loss, Observed};
use crate::numeric::arch;
use crate::numeric::products::{LINES, combine_lines, line_group};
use crate::runtime::{BLOCK_ROWS, Job, blocks_of};

/// Below this many predictors, a whole block stays in the first-level cache.
const FEW_PREDICTORS: usize = 12;
/// Points between checks for cancellation.
const UNCHECKED_POINTS: usize = 64;

impl Likelihood<'_> {
    /// The loss at each of `points`, which lie end to end.
    pub fn losses(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        if let Some(parts) = self.partitioned {
            return Ok(parts
                .pass(self, Pass::Losses, points)?
                .iter()
                .map(|loss| loss.hi)
                .collect());
        }
        self.kind.with(Batch { likelihood: self, points, job })
    }
}

struct Batch<'a> {
    likelihood: &'a Likelihood<'a>,
    points: &'a [f64],
    job: &'a Job,
}

impl WithLosses for Batch<'_> {
    type Output = Result<Vec<f64>>;

    fn with<F: Loss>(self, loss_at: impl Fn(&[f64]) -> F) -> Self::Output {
        let Self { likelihood, points, job } = self;
        let (length, (families, lines)) =
            (likelihood.layout().linear().len(), prepare(likelihood, points, loss_at));
        let add = |losses: &mut [f64], block: &Block, observed: &Observed| {
            for (part, losses) in losses.chunks_mut(UNCHECKED_POINTS).enumerate() {
                job.check()?;
                let first = part * UNCHECKED_POINTS;
                add_losses(losses, &families[first..], &lines[first * length..], block, observed);
            }
            Ok(())
        };
        sum_blocks(likelihood, families.len(), job, || add)
    }
}

/// Sums `count` numbers over the blocks. Each span of them gets its own function to add them.
pub(super) fn sum_blocks<Add: FnMut(&mut [f64], &Block, &Observed) -> Result<()>>(
    likelihood: &Likelihood<'_>,
    count: usize,
    job: &Job,
    adder: impl Fn() -> Add + Sync,
) -> Result<Vec<f64>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let few = likelihood.units.predictors() < FEW_PREDICTORS;
    let block_rows = if few { BLOCK_ROWS } else { BLOCK_ROWS / 2 };
    let sum_span = |span| {
        let mut block = Block::of_length(&likelihood.rows, 0, block_rows);
        let (mut sums, mut add) = (vec![0.0; count], adder());
        for range in blocks_of(span, block_rows) {
            let observed = observed(likelihood, &mut block, range);
            add(&mut sums, &block, &observed)?;
        }
        Ok(sums)
    };
    let join = |mut left: Vec<f64>, right: Vec<f64>| {
        add_to(&mut left, &right);
        left
    };
    job.reduce(likelihood.rows.count(), sum_span, join)
}

/// Each point's family, and their [`lines`].
pub(super) fn prepare<F: Loss>(
    likelihood: &Likelihood<'_>,
    points: &[f64],
    loss_at: impl Fn(&[f64]) -> F,
) -> (Vec<F>, Vec<f64>) {
    let each = points.chunks(likelihood.layout().size());
    (each.map(|point| loss_at(likelihood.auxiliaries(point))).collect(), lines(likelihood, points))
}

/// The points' intercepts and coefficients, end to end as the kernels take them.
pub(super) fn lines(likelihood: &Likelihood<'_>, points: &[f64]) -> Vec<f64> {
    let mut lines = Vec::with_capacity(points.len());
    let layout = likelihood.layout();
    for point in points.chunks(layout.size()) {
        let start = lines.len();
        lines.extend(&point[layout.linear()]);
        likelihood.units.scale_coefficients(layout, &mut lines[start..]);
    }
    lines
}

/// Reads a block, and gives its other columns in the units's units.
pub(super) fn observed(
    likelihood: &Likelihood<'_>,
    block: &mut Block,
    range: Range<usize>,
) -> Observed {
    let units = likelihood.units;
    block.read(&likelihood.rows, range, &units.shift);
    block.clear_absent(&likelihood.rows);
    let (side, mut observed) = (&block.side, Observed::absent(block.panel.padded_rows()));
    for (row, &weight) in side.weights().iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
        observed.y[row] = (side.response()[row] - units.centre) * units.response_scale;
        observed.offset[row] = side.offset()[row] * units.response_scale;
        (observed.weight[row], observed.trials[row]) = (weight, side.trials()[row]);
        observed.single &= weight == 1.0 && observed.trials[row] == 1.0;
    }
    observed
}

/// The linear predictors of a block under a group of lines.
#[repr(align(64))]
pub(super) struct LineValues(pub [[f64; BLOCK_ROWS]; LINES]);

impl LineValues {
    pub fn absent() -> Self {
        Self([[Observed::ABSENT; BLOCK_ROWS]; LINES])
    }
}

#[pulp::with_simd(add_losses = arch())]
#[inline(always)]
fn add_losses_with<S: Simd, F: Loss>(
    simd: S,
    losses: &mut [f64],
    families: &[F],
    lines: &[f64],
    block: &Block,
    observed: &Observed,
) {
    let mut predictors = LineValues::absent();
    for (group, losses) in losses.chunks_mut(LINES).enumerate() {
        let lines = line_group(lines, block.panel.columns() + 1, group);
        combine_lines(simd, &mut predictors.0, &block.panel, &observed.offset, lines);
        for (k, loss) in losses.iter_mut().enumerate() {
            *loss += families[group * LINES + k].total_loss(simd, observed, &predictors.0[k]);
        }
    }
}
