//! Gradients of some rows with no Hessian: the inner loop of descent and of quasi-Newton steps.

use std::ops::Range;

use super::Likelihood;
use super::block::{Point, Scratch, Totals};
use crate::data::RowSlices;
use crate::family::WithLoss;
use crate::loss::Loss;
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
    scratch: Scratch,
    slices: Option<RowSlices<'a>>,
    rows: [&'a [f64]; RANGE_ROWS],
    ahead: [*const u8; RANGE_ROWS / 2],
    /// The next rows, for a panel's two products to fetch.
    halves: [Runs<'a>; 2],
}

impl<'a> Piece<'a> {
    pub(super) fn new(likelihood: &'a Likelihood<'a>) -> Self {
        Self {
            likelihood,
            scratch: Scratch::new(&likelihood.rows, RANGE_ROWS),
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
            self.likelihood.read(&mut self.scratch, range);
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
            rows.x.gather(indices, &self.likelihood.units.shift, &mut self.scratch.block.panel);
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

    /// The totals of the rows held, whose slopes times their predictors are added to `products`.
    pub(super) fn add<F: Loss>(
        &mut self,
        family: &F,
        point: &Point,
        products: &mut [f64],
    ) -> Totals {
        let units = self.likelihood.units;
        if self.slices.is_none() {
            let totals = self.scratch.evaluate(family, units, point, self.halves[0]);
            self.scratch.add_gradient(products, self.halves[1]);
            return totals;
        }
        let length = self.scratch.block.panel.padded_rows();
        let list = RowList { rows: &self.rows[..length], ahead: &self.ahead, shift: &units.shift };
        combine(&mut self.scratch.columns.predictor, list, point.constant, &point.coef);
        let totals = self.scratch.fill_terms(family, units);
        let list = RowList { ahead: &self.ahead[length / GROUP..], ..list };
        add_multiples(products, list, &self.scratch.columns.gradient);
        totals
    }
}

/// The gradient at one point, summed over pieces.
pub struct PartialGradient {
    point: Point,
    auxiliaries: Vec<f64>,
    totals: Totals,
    products: Vec<f64>,
}

impl PartialGradient {
    pub fn at(likelihood: &Likelihood<'_>, point: &[f64]) -> Self {
        Self {
            point: Point::new(likelihood.units, point),
            auxiliaries: likelihood.auxiliaries(point).to_vec(),
            totals: Totals::default(),
            products: vec![0.0; likelihood.units.predictors()],
        }
    }

    pub fn add(&mut self, piece: &mut Piece<'_>) {
        struct Add<'a, 'b>(&'a mut Piece<'b>, &'a Point, &'a mut [f64]);

        impl WithLoss for Add<'_, '_> {
            type Output = Totals;

            fn with<F: Loss>(self, family: &F) -> Totals {
                self.0.add(family, self.1, self.2)
            }
        }

        let kind = piece.likelihood.kind;
        self.totals.add(&kind.at(&self.auxiliaries, Add(piece, &self.point, &mut self.products)));
    }

    pub fn finish(self, likelihood: &Likelihood<'_>) -> Vec<f64> {
        likelihood.gradient(&self.totals, &self.products)
    }
}
