//! One block's share of a likelihood: its linear predictors, and its terms times its columns.
//!
//! Points and derivatives are by the coefficients of the columns that are shifted but not scaled.

use std::ops::Range;

use pulp::Simd;

use super::terms::{BlockLoss, BlockTerms, Term};
use super::{Likelihood, Order, Standardisation};
use crate::data::{Block, CrossProducts, DesignBlock, LowParts, Rows};
use crate::error::Result;
use crate::layout::Layout;
use crate::numeric::{Double, Lanes, Panel, Runs, arch};
use crate::runtime::{BLOCK_ROWS, Job};

pub fn add_to(sums: &mut [f64], terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// The products of the rows under their curvatures, with the column of ones last.
pub enum Products {
    Plain(CrossProducts<f64>),
    Precise(CrossProducts<Double>),
}

impl Products {
    pub fn zeros(block: &DesignBlock<'_>, order: Order) -> Self {
        if order == Order::Hessian {
            Self::Plain(CrossProducts::zeros(block))
        } else {
            Self::Precise(CrossProducts::zeros(block))
        }
    }

    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Plain(left), Self::Plain(right)) => Self::Plain(left.plus(&right)),
            (Self::Precise(left), Self::Precise(right)) => Self::Precise(left.plus(&right)),
            _ => unreachable!("one likelihood has one precision"),
        }
    }

    /// Calls `visit` with each pair of columns once, and its sum.
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, Double)) {
        match self {
            Self::Plain(sums) => sums.for_each(|i, j, sum| visit(i, j, sum.into())),
            Self::Precise(sums) => sums.for_each(visit),
        }
    }
}

pub struct Scratch<'a> {
    rows: &'a Rows<'a>,
    units: &'a Standardisation,
    pub layout: Layout,
    pub block: Block<'a>,
    pub terms: BlockTerms,
    /// The low parts that the double-double kernel takes: all zero.
    zeros: Option<LowParts>,
}

impl<'a> Scratch<'a> {
    /// For up to `length` rows.
    pub fn new(likelihood: &'a Likelihood<'a>, length: usize, order: Order) -> Self {
        let (rows, units, layout) = (&likelihood.rows, likelihood.units, likelihood.layout());
        let design = DesignBlock::new(rows.x, &units.shift, length.min(rows.count()), 1);
        let (block, terms) = (Block::of(design), BlockTerms::new(layout, order));
        Self { rows, units, layout, block, terms, zeros: None }
    }

    pub fn read(&mut self, range: Range<usize>) {
        self.block.read(self.rows, range);
        self.block.clear_absent(self.rows);
    }

    /// Finds the linear predictors of the block that has been read, less their offsets.
    pub fn combine(&mut self, point: &[f64], next: Runs<'_>) {
        for (linear, values) in self.layout.linear_predictors().zip(&mut self.terms.predictors) {
            let (intercept, coef) = (point[linear.intercept()], &point[linear.coefficients()]);
            self.block.design.combine(&mut values.0, intercept, coef, next);
        }
    }

    /// Finds the other terms from the linear predictors, and returns the loss.
    pub fn fill(&mut self, loss: &dyn BlockLoss) -> f64 {
        loss.fill(self.units, &self.block.side, &mut self.terms)
    }

    /// The chain rule, from `term`s by the variables of a row to `sums` by the layout's positions.
    /// `add_products` adds the columns' inner products with a term.
    pub fn chain<'t>(
        &self,
        sums: &mut [f64],
        term: impl Fn(usize) -> &'t Term,
        add_products: impl Fn(&mut [f64], &[f64]),
    ) {
        let mut terms = (0..).map(term);
        for (linear, term) in self.layout.linear_predictors().zip(&mut terms) {
            sums[linear.intercept()] += term.total;
            add_products(&mut sums[linear.coefficients()], &term.rows);
        }
        self.layout.auxiliaries().zip(terms).for_each(|(j, term)| sums[j] += term.total);
    }

    pub fn add_gradient(&self, sums: &mut [f64], next: Runs<'_>) {
        self.chain(
            sums,
            |variable| self.terms.gradient(variable),
            |sums, term| self.block.design.add_inner_products(sums, term, next),
        );
    }

    /// Adds the gradient of the derivative by an auxiliary, which is its row of the Hessian.
    pub fn add_auxiliary_row(&self, sums: &mut [f64], auxiliary: usize) {
        let own = self.terms.predictors.len() + auxiliary;
        self.chain(
            sums,
            |variable| self.terms.hessian(own, variable),
            |sums, term| self.block.design.add_inner_products(sums, term, Runs::NONE),
        );
    }

    /// Whether no row's curvature by a `pair` of linear predictors has the given sign.
    pub fn lacks_sign(&self, pair: [usize; 2], sign: f64) -> bool {
        let curvatures =
            &self.terms.hessian(pair[0], pair[1]).rows[..self.block.design.panel.rows()];
        curvatures.iter().all(|curvature| curvature * sign <= 0.0)
    }

    /// Adds the products of the rows whose curvature has that sign, for the standardised columns.
    /// It spoils the block.
    pub fn add_products(
        &mut self,
        sums: &mut Products,
        pair: [usize; 2],
        sign: f64,
        next: Runs<'_>,
        job: &Job,
    ) -> Result<()> {
        let design = &mut self.block.design;
        weigh(design, &self.terms.hessian(pair[0], pair[1]).rows, sign, &self.units.scale);
        match sums {
            Products::Plain(sums) => sums.add(design, next, job),
            Products::Precise(sums) => {
                let zeros = self.zeros.get_or_insert_with(|| LowParts {
                    panel: Panel::new(BLOCK_ROWS, design.panel.columns()),
                    entries: Vec::new(),
                });
                zeros.panel.set_rows(design.panel.rows());
                zeros.entries.resize(design.entries.len(), 0.0);
                sums.add(design, zeros, false, job)
            }
        }
    }
}

/// Scales the columns, and multiplies each row by the square root of its curvature of that sign.
#[pulp::with_simd(weigh = arch())]
#[inline(always)]
fn weigh_with<S: Simd>(
    simd: S,
    block: &mut DesignBlock<'_>,
    curvature: &[f64],
    sign: f64,
    scale: &[f64],
) {
    let length = block.panel.padded_rows();
    let roots = &mut [0.0; BLOCK_ROWS][..length];
    for index in 0..length / S::F64_LANES {
        (Lanes::load(simd, curvature, index) * sign).at_least(0.0).sqrt().store(roots, index);
    }
    let ones = block.dense_columns();
    block.panel.column_mut(ones).copy_from_slice(roots);
    block.scale(simd, roots, scale);
}
