//! Each row's derivatives in one block, by the linear predictors and the auxiliaries.

use std::ops::Range;

use pulp::Simd;

use super::{Order, Standardisation};
use crate::data::Side;
use crate::layout::Layout;
use crate::loss::{Column, Derivatives, HELD, MultiLoss, MultiRow, Row};
use crate::numeric::{Lanes, arch, packed_index};
use crate::runtime::BLOCK_ROWS;

/// One derivative of the loss.
#[derive(Clone)]
pub struct Term {
    /// Zero in the rows that do not count.
    pub rows: Column,
    /// The part of the total that is still in a vector. No [`arch`] has wider ones.
    partial: [f64; 4],
    pub total: f64,
}

/// The variables are numbered as in [`Derivatives`].
pub struct BlockTerms {
    pub predictors: Vec<Column>,
    variables: usize,
    /// The gradient and then, if it is wanted, the Hessian's lower triangle.
    terms: Vec<Term>,
}

impl BlockTerms {
    pub fn new(layout: Layout, order: Order) -> Self {
        let (zeros, count) = (Column([0.0; BLOCK_ROWS]), layout.linear_predictors().len());
        let variables = count + layout.auxiliaries().len();
        let pairs = if order == Order::Gradient { 0 } else { packed_index(variables, 0) };
        let terms =
            vec![Term { rows: zeros.clone(), partial: [0.0; 4], total: 0.0 }; variables + pairs];
        Self { predictors: vec![zeros; count], variables, terms }
    }

    pub fn gradient(&self, variable: usize) -> &Term {
        &self.terms[..self.variables][variable]
    }

    pub fn hessian(&self, first: usize, second: usize) -> &Term {
        &self.terms[self.variables + packed_index(first, second)]
    }
}

/// Any loss, a block at a time. This is all of a pass that is compiled for each loss.
pub trait BlockLoss: Sync {
    fn is_convex(&self) -> bool;

    /// Finds the derivatives from the linear predictors, and returns the block's loss.
    fn fill(&self, units: &Standardisation, side: &Side, block: &mut BlockTerms) -> f64;
}

impl<L: MultiLoss> BlockLoss for L {
    fn is_convex(&self) -> bool {
        MultiLoss::is_convex(self)
    }

    fn fill(&self, units: &Standardisation, side: &Side, block: &mut BlockTerms) -> f64 {
        fill(self, units, side, block)
    }
}

#[pulp::with_simd(fill = arch())]
#[inline(always)]
fn fill_with<S: Simd, L: MultiLoss>(
    simd: S,
    loss: &L,
    units: &Standardisation,
    side: &Side,
    block: &mut BlockTerms,
) -> f64 {
    block.terms.iter_mut().for_each(|term| term.total = 0.0);
    let vectors = side.weights().len() / S::F64_LANES;
    let groups = vectors / HELD;
    let mut total = fill_groups::<S, L, HELD>(simd, loss, units, side, block, 0..groups);
    if groups * HELD < vectors {
        total += fill_groups::<S, L, 1>(simd, loss, units, side, block, groups * HELD..vectors);
    }
    total
}

#[inline(always)]
fn fill_groups<S: Simd, L: MultiLoss, const N: usize>(
    simd: S,
    loss: &L,
    units: &Standardisation,
    side: &Side,
    block: &mut BlockTerms,
    groups: Range<usize>,
) -> f64 {
    let (zero, predictors) = (Lanes::<S>::zeros(simd), &block.predictors[..]);
    let (gradient, hessian) = block.terms.split_at_mut(block.variables);
    let (responses, offsets, weights, trials) =
        (side.response(), side.offset(), side.weights(), side.trials());
    let Standardisation { centre, response_scale, .. } = *units;
    let mut sum = zero;
    for group in groups {
        let weight = Lanes::<S, N>::load_group(simd, weights, group);
        let offset = Lanes::load_group(simd, offsets, group) * response_scale;
        let row = Row {
            y: (Lanes::load_group(simd, responses, group) - centre) * response_scale,
            predictor: Lanes::load_group(simd, &predictors[0], group) + offset,
            weight,
            trials: Lanes::load_group(simd, trials, group),
        };
        let mut store = Store { simd, gradient, hessian, weight, group };
        let losses = loss.differentiate(MultiRow::new(simd, row, predictors, group), &mut store);
        sum = sum + losses.unless_zero(weight).folded();
    }
    for term in &mut block.terms {
        term.total += Lanes::load(simd, &term.partial, 0).sum();
        zero.store(&mut term.partial, 0);
    }
    sum.sum()
}

/// Keeps the derivatives of one group of rows.
struct Store<'a, S: Simd, const N: usize> {
    simd: S,
    gradient: &'a mut [Term],
    hessian: &'a mut [Term],
    weight: Lanes<S, N>,
    group: usize,
}

impl Term {
    #[inline(always)]
    fn set<S: Simd, const N: usize>(&mut self, simd: S, group: usize, value: Lanes<S, N>) {
        value.store(&mut self.rows.0, group);
        (Lanes::load(simd, &self.partial, 0) + value.folded()).store(&mut self.partial, 0);
    }
}

impl<S: Simd, const N: usize> Derivatives<S, N> for Store<'_, S, N> {
    #[inline(always)]
    fn order(&self) -> usize {
        if self.hessian.is_empty() { 1 } else { 2 }
    }

    #[inline(always)]
    fn gradient(&mut self, variable: usize, value: Lanes<S, N>) {
        self.gradient[variable].set(self.simd, self.group, value.unless_zero(self.weight));
    }

    #[inline(always)]
    fn hessian(&mut self, first: usize, second: usize, value: Lanes<S, N>) {
        if !self.hessian.is_empty() {
            let term = &mut self.hessian[packed_index(first, second)];
            term.set(self.simd, self.group, value.unless_zero(self.weight));
        }
    }
}
