//! Gradients of some rows with no Hessian: the inner loop of descent and of quasi-Newton steps.

use std::ops::Range;

use super::block::Scratch;
use super::terms::BlockLoss;
use super::{Likelihood, Order};
use crate::data::RowSlices;
use crate::numeric::Runs;
use crate::numeric::row_products::{GROUP, RowList, add_multiples, combine};

/// Few enough rows that they are still in the first-level cache for their second product.
pub const PIECE_ROWS: usize = 32;
/// Rows that come in order go best in longer pieces.
pub(super) const RANGE_ROWS: usize = 2 * PIECE_ROWS;
/// How far ahead rows are fetched, which must outlast the memory's delay.
pub const AHEAD_ROWS: usize = 3 * PIECE_ROWS;

/// Holds a few rows: by reference if their values are adjacent, else in a panel.
pub struct Piece<'a> {
    likelihood: &'a Likelihood<'a>,
    scratch: Scratch<'a>,
    slices: Option<RowSlices<'a>>,
    rows: [&'a [f64]; RANGE_ROWS],
    ahead: [*const u8; RANGE_ROWS / 2],
    /// The next rows, for a panel's two products to fetch.
    halves: [Runs<'a>; 2],
}

impl<'a> Piece<'a> {
    pub fn new(likelihood: &'a Likelihood<'a>, order: Order) -> Self {
        Self {
            likelihood,
            scratch: Scratch::new(likelihood, RANGE_ROWS, order),
            slices: likelihood.rows.x.row_slices(),
            rows: [&[]; RANGE_ROWS],
            ahead: [std::ptr::null(); RANGE_ROWS / 2],
            halves: [Runs::NONE; 2],
        }
    }

    pub(super) fn read(&mut self, range: Range<usize>) {
        let rows = &self.likelihood.rows;
        let next = range.start + AHEAD_ROWS;
        let (middle, end) = (next + RANGE_ROWS / 2, next + RANGE_ROWS);
        if let Some(slices) = self.slices {
            self.scratch.block.read_side(rows, range.clone());
            self.refer(slices, range, (next..end).step_by(2));
        } else {
            self.scratch.read(range);
            self.halves = [rows.x.runs(next..middle), rows.x.runs(middle..end)];
        }
    }

    /// Takes the rows of `indices`. Those of `ahead` will be next.
    pub fn gather(&mut self, indices: &[usize], ahead: &[usize]) {
        let rows = &self.likelihood.rows;
        rows.fetch_side(ahead);
        self.scratch.block.gather_side(rows, indices);
        if let Some(slices) = self.slices {
            self.refer(slices, indices.iter().copied(), ahead.iter().step_by(2).copied());
        } else {
            rows.x.fetch(ahead);
            self.scratch.block.design.gather(indices);
            self.scratch.block.clear_absent(rows);
        }
    }

    fn refer(
        &mut self,
        x: RowSlices<'a>,
        indices: impl Iterator<Item = usize>,
        ahead: impl Iterator<Item = usize>,
    ) {
        let shift = &self.likelihood.units.shift[..];
        let weights = self.scratch.block.side.weights();
        // The shift itself is a row that adds nothing.
        self.rows[weights.len() - 8..weights.len()].fill(shift);
        for ((row, index), &weight) in self.rows.iter_mut().zip(indices).zip(weights) {
            *row = if weight == 0.0 { shift } else { x.get(index) };
        }
        self.ahead.iter_mut().zip(ahead).for_each(|(address, index)| *address = x.address(index));
    }

    /// Adds the gradient of the rows held, and returns their loss.
    pub(super) fn add(&mut self, loss: &dyn BlockLoss, point: &[f64], gradient: &mut [f64]) -> f64 {
        let scratch = &mut self.scratch;
        if self.slices.is_none() {
            scratch.combine(point, self.halves[0]);
            let value = scratch.fill(loss);
            scratch.add_gradient(gradient, self.halves[1]);
            return value;
        }
        let (length, shift) =
            (scratch.block.design.panel.padded_rows(), &self.likelihood.units.shift);
        let list = RowList { rows: &self.rows[..length], ahead: &self.ahead, shift };
        for (linear, values) in
            scratch.layout.linear_predictors().zip(&mut scratch.terms.predictors)
        {
            combine(&mut values.0, list, point[linear.intercept()], &point[linear.coefficients()]);
        }
        let value = scratch.fill(loss);
        let list = RowList { ahead: &self.ahead[length / GROUP..], ..list };
        scratch.chain(
            gradient,
            |variable| scratch.terms.gradient(variable),
            |sums, term| add_multiples(sums, list, term),
        );
        value
    }

    /// Of the rows last added, by a pair of linear predictors.
    pub(super) fn total_curvature(&self, [first, second]: [usize; 2]) -> f64 {
        self.scratch.terms.hessian(first, second).total
    }
}

/// The gradient at one point, summed over pieces.
pub struct PartialGradient {
    point: Vec<f64>,
    gradient: Vec<f64>,
}

impl PartialGradient {
    pub fn at(likelihood: &Likelihood<'_>, point: Vec<f64>) -> Self {
        Self { gradient: vec![0.0; point.len()], point: likelihood.scaled(point) }
    }

    pub fn add(&mut self, piece: &mut Piece<'_>) {
        let Self { point, gradient } = self;
        piece.likelihood.with_loss(point, |loss| piece.add(loss, point, gradient));
    }

    pub fn finish(self, likelihood: &Likelihood<'_>) -> Vec<f64> {
        likelihood.scaled(self.gradient)
    }
}
