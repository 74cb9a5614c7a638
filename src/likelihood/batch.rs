//! The loss at many points in one pass over the rows, with no derivatives.

use std::ops::Range;

use pulp::Simd;

use super::block::add_to;
use super::{Likelihood, Pass};
use crate::data::{Block, DesignBlock, Predictors};
use crate::error::Result;
use crate::family::{Support, WithLosses};
use crate::layout::Layout;
use crate::loss::{Column, MultiLoss, Observed};
use crate::numeric::products::{LINES, line_group};
use crate::numeric::{arch, widest};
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

    fn with<L: MultiLoss>(self, loss_at: impl Fn(&[f64]) -> L) -> Self::Output {
        let Self { likelihood, points, job } = self;
        let (layout, points) = (likelihood.layout(), &likelihood.scaled(points.to_vec()));
        let losses: &Vec<L> = &points
            .chunks(layout.size())
            .map(|point| loss_at(&point[layout.auxiliaries()]))
            .collect();
        sum_blocks(DesignBlock::new, likelihood, losses.len(), job, || {
            let mut predictors = GroupPredictors::new(layout);
            move |sums: &mut [f64], block: &Block, observed: &Observed| {
                for (part, sums) in sums.chunks_mut(UNCHECKED_POINTS).enumerate() {
                    job.check()?;
                    let first = part * UNCHECKED_POINTS;
                    let points = &points[first * layout.size()..];
                    add_losses(sums, &losses[first..], points, &mut predictors, block, observed);
                }
                Ok(())
            }
        })
    }
}

/// Sums `count` numbers over the blocks that `design` makes. Each span of them gets its own
/// function to add them.
pub(super) fn sum_blocks<'a, Add: FnMut(&mut [f64], &Block, &Observed) -> Result<()>>(
    design: fn(Predictors<'a>, &'a [f64], usize, usize) -> DesignBlock<'a>,
    likelihood: &Likelihood<'a>,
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
        let mut block =
            Block::of(design(likelihood.rows.x, &likelihood.units.shift, block_rows, 0));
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

/// Reads a block, and gives its other columns, standardised.
fn observed(likelihood: &Likelihood<'_>, block: &mut Block, range: Range<usize>) -> Observed {
    let units = likelihood.units;
    block.read(&likelihood.rows, range);
    block.clear_absent(&likelihood.rows);
    let (side, mut observed) = (&block.side, Observed::absent(block.design.panel.padded_rows()));
    for (row, &weight) in side.weights().iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
        observed.y[row] = (side.response()[row] - units.centre) * units.response_scale;
        observed.offset[row] = side.offset()[row] * units.response_scale;
        (observed.weight[row], observed.trials[row]) = (weight, side.trials()[row]);
        observed.single &= weight == 1.0 && observed.trials[row] == 1.0;
    }
    if likelihood.kind.declaration().is_some_and(|family| family.support == Support::Positive) {
        observed.log_y = observed.y.map(f64::ln);
    }
    observed
}

/// A block's linear predictors at each of a group of points.
pub(super) struct GroupPredictors {
    layout: Layout,
    /// All those of one point are adjacent.
    columns: Vec<Column>,
    /// From this row on, they are [`Observed::ABSENT`].
    length: usize,
}

impl GroupPredictors {
    pub fn new(layout: Layout) -> Self {
        let count = LINES * layout.linear_predictors().len();
        Self { layout, columns: vec![Column([Observed::ABSENT; BLOCK_ROWS]); count], length: 0 }
    }

    /// For the first points of `points`, which are [scaled](Likelihood::scaled).
    #[inline(always)]
    pub fn find<S: Simd>(&mut self, simd: S, points: &[f64], block: &Block, observed: &Observed) {
        if observed.length < self.length {
            for column in &mut self.columns {
                column.0[observed.length..].fill(Observed::ABSENT);
            }
        }
        self.length = observed.length;
        let (size, count) = (self.layout.size(), self.layout.linear_predictors().len());
        for (k, linear) in self.layout.linear_predictors().enumerate() {
            let coefficients = line_group(points, size, 0).map(|point| &point[linear.positions()]);
            let outputs =
                self.columns.get_disjoint_mut(std::array::from_fn(|point| point * count + k));
            let mut outputs = outputs.expect("each point has its own").map(|column| &mut column.0);
            let offset = if k == 0 { &observed.offset } else { &[0.0; BLOCK_ROWS] };
            block.design.combine_lines(simd, &mut outputs, offset, coefficients);
        }
    }

    #[inline(always)]
    pub fn of(&self, point: usize) -> &[Column] {
        let count = self.layout.linear_predictors().len();
        &self.columns[point * count..][..count]
    }
}

#[pulp::with_simd(add_losses = arch())]
#[inline(always)]
fn add_losses_with<S: Simd, L: MultiLoss>(
    simd: S,
    sums: &mut [f64],
    losses: &[L],
    points: &[f64],
    predictors: &mut GroupPredictors,
    block: &Block<'_>,
    observed: &Observed,
) {
    let groups = losses.chunks(LINES).zip(points.chunks(LINES * predictors.layout.size()));
    for (sums, (losses, points)) in sums.chunks_mut(LINES).zip(groups) {
        predictors.find(simd, points, block, observed);
        add_block_losses(sums, losses, predictors, observed);
    }
}

#[pulp::with_simd(add_block_losses = widest())]
#[inline(always)]
fn add_block_losses_with<S: Simd, L: MultiLoss>(
    simd: S,
    sums: &mut [f64],
    losses: &[L],
    predictors: &GroupPredictors,
    observed: &Observed,
) {
    for (point, (sum, loss)) in sums.iter_mut().zip(losses).enumerate() {
        *sum += loss.block_loss(simd, observed, predictors.of(point));
    }
}
