//! One block's share of a likelihood: linear predictor, the family's terms, and their products.

use std::ops::Range;

use pulp::Simd;

use super::Standardisation;
use crate::data::{Block, Rows, Side};
use crate::error::Result;
use crate::loss::{AUXILIARY_PAIRS, HELD, Loss, MAX_AUXILIARIES, Row};
use crate::numeric::products::{add_inner_products, combine};
use crate::numeric::{Double, Lanes, Panel, Runs, Triangle, arch, gram, gram_double};
use crate::runtime::{BLOCK_ROWS, Job};

/// A point as the kernels take it.
pub struct Point {
    pub constant: f64,
    /// For the shifted but unscaled predictors.
    pub coef: Vec<f64>,
}

impl Point {
    pub fn new(units: &Standardisation, point: &[f64]) -> Self {
        Self { constant: point[0], coef: Self::coefficients(units, point).collect() }
    }

    pub fn coefficients(units: &Standardisation, point: &[f64]) -> impl Iterator<Item = f64> {
        units.scale.iter().zip(&point[1..]).map(|(scale, coef)| scale * coef)
    }
}

/// The totals of the terms that multiply no predictor.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub loss: f64,
    pub gradient: f64,
    pub curvature: f64,
    pub auxiliary_gradient: [f64; MAX_AUXILIARIES],
    pub cross: [f64; MAX_AUXILIARIES],
    pub auxiliary_curvature: [f64; AUXILIARY_PAIRS],
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.loss += other.loss;
        self.gradient += other.gradient;
        self.curvature += other.curvature;
        add_to(&mut self.auxiliary_gradient, &other.auxiliary_gradient);
        add_to(&mut self.cross, &other.cross);
        add_to(&mut self.auxiliary_curvature, &other.auxiliary_curvature);
    }

    pub fn entries(&mut self) -> impl Iterator<Item = &mut f64> {
        [&mut self.loss, &mut self.gradient, &mut self.curvature]
            .into_iter()
            .chain(&mut self.auxiliary_gradient)
            .chain(&mut self.cross)
            .chain(&mut self.auxiliary_curvature)
    }
}

pub fn add_to(sums: &mut [f64], terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// The terms of each row in the block.
#[repr(align(64))]
pub struct Columns {
    pub predictor: [f64; BLOCK_ROWS],
    pub gradient: [f64; BLOCK_ROWS],
    pub curvature: [f64; BLOCK_ROWS],
    pub auxiliary_gradient: [[f64; BLOCK_ROWS]; MAX_AUXILIARIES],
    pub cross: [[f64; BLOCK_ROWS]; MAX_AUXILIARIES],
}

/// The products of the rows under their curvatures, with the column of ones last.
pub enum Products {
    Plain(Triangle<f64>),
    Precise(Triangle<Double>),
}

pub struct Scratch {
    pub block: Block,
    pub columns: Box<Columns>,
    /// The low parts that the double-double kernel takes: all zero.
    zeros: Option<Panel>,
}

impl Scratch {
    pub fn new(rows: &Rows<'_>, length: usize) -> Self {
        let zero = [0.0; BLOCK_ROWS];
        let columns = Columns {
            predictor: zero,
            gradient: zero,
            curvature: zero,
            auxiliary_gradient: [zero; MAX_AUXILIARIES],
            cross: [zero; MAX_AUXILIARIES],
        };
        Self { block: Block::of_length(rows, 1, length), columns: Box::new(columns), zeros: None }
    }

    /// Fills `columns` for the block that has been read.
    pub fn evaluate<F: Loss>(
        &mut self,
        family: &F,
        units: &Standardisation,
        point: &Point,
        next: Runs<'_>,
    ) -> Totals {
        combine(&mut self.columns.predictor, &self.block.panel, point.constant, &point.coef, next);
        self.fill_terms(family, units)
    }

    /// Fills the other `columns` from the linear predictor.
    pub fn fill_terms<F: Loss>(&mut self, family: &F, units: &Standardisation) -> Totals {
        fill_terms(family, units, &self.block.side, &mut self.columns)
    }

    pub fn add_gradient(&self, sums: &mut [f64], next: Runs) {
        add_inner_products(sums, &self.block.panel, &self.columns.gradient, next);
    }

    /// Adds the products of the rows whose curvature has the given sign. It spoils the block.
    pub fn add_products(
        &mut self,
        sums: &mut Products,
        units: &Standardisation,
        sign: f64,
        next: Runs<'_>,
        job: &Job,
    ) -> Result<()> {
        let panel = &mut self.block.panel;
        weigh(panel, &self.columns.curvature, sign, &units.scale);
        match sums {
            Products::Plain(sums) => gram::add_gram(sums, panel, next, job),
            Products::Precise(sums) => {
                let zeros =
                    self.zeros.get_or_insert_with(|| Panel::new(BLOCK_ROWS, panel.columns()));
                zeros.set_rows(panel.rows());
                gram_double::add_gram(sums, Double { hi: panel, lo: zeros }, 0, job)
            }
        }
    }
}

#[pulp::with_simd(fill_terms = arch())]
#[inline(always)]
fn fill_terms_with<S: Simd, F: Loss>(
    simd: S,
    family: &F,
    units: &Standardisation,
    side: &Side,
    columns: &mut Columns,
) -> Totals {
    let (vectors, mut totals) = (side.weights().len() / S::F64_LANES, Totals::default());
    let groups = vectors / HELD;
    totals.add(&fill_groups::<S, F, HELD>(simd, family, units, side, columns, 0..groups));
    if groups * HELD < vectors {
        let rest = groups * HELD..vectors;
        totals.add(&fill_groups::<S, F, 1>(simd, family, units, side, columns, rest));
    }
    totals
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn fill_groups<S: Simd, F: Loss, const N: usize>(
    simd: S,
    family: &F,
    units: &Standardisation,
    side: &Side,
    columns: &mut Columns,
    groups: Range<usize>,
) -> Totals {
    let zero = Lanes::splat(simd, 0.0);
    let [mut loss, mut gradient, mut curvature] = [zero; 3];
    let (mut auxiliary_gradient, mut cross, mut auxiliary_curvature) =
        ([zero; MAX_AUXILIARIES], [zero; MAX_AUXILIARIES], [zero; AUXILIARY_PAIRS]);
    let (responses, offsets, weights, trials) =
        (side.response(), side.offset(), side.weights(), side.trials());
    for index in groups {
        let weight = Lanes::<S, N>::load_group(simd, weights, index);
        let offset = Lanes::load_group(simd, offsets, index) * units.response_scale;
        let terms = family.terms(Row {
            y: (Lanes::load_group(simd, responses, index) - units.centre) * units.response_scale,
            predictor: Lanes::load_group(simd, &columns.predictor, index) + offset,
            weight,
            trials: Lanes::load_group(simd, trials, index),
        });
        loss = loss + terms.loss.unless_zero(weight).folded();
        gradient = gradient + kept(terms.gradient, weight, &mut columns.gradient, index);
        curvature = curvature + kept(terms.curvature, weight, &mut columns.curvature, index);
        for k in 0..F::AUXILIARIES {
            auxiliary_gradient[k] = auxiliary_gradient[k]
                + kept(
                    terms.auxiliary_gradient[k],
                    weight,
                    &mut columns.auxiliary_gradient[k],
                    index,
                );
            cross[k] = cross[k] + kept(terms.cross[k], weight, &mut columns.cross[k], index);
        }
        for k in 0..F::AUXILIARIES * (F::AUXILIARIES + 1) / 2 {
            auxiliary_curvature[k] =
                auxiliary_curvature[k] + terms.auxiliary_curvature[k].unless_zero(weight).folded();
        }
    }
    let mut totals = Totals {
        loss: loss.sum(),
        gradient: gradient.sum(),
        curvature: curvature.sum(),
        ..Totals::default()
    };
    for k in 0..F::AUXILIARIES {
        (totals.auxiliary_gradient[k], totals.cross[k]) =
            (auxiliary_gradient[k].sum(), cross[k].sum());
    }
    for k in 0..F::AUXILIARIES * (F::AUXILIARIES + 1) / 2 {
        totals.auxiliary_curvature[k] = auxiliary_curvature[k].sum();
    }
    totals
}

/// Stores the term, as zero in the rows that do not count, and returns the sum of its vectors.
#[inline(always)]
fn kept<S: Simd, const N: usize>(
    term: Lanes<S, N>,
    weight: Lanes<S, N>,
    column: &mut [f64],
    index: usize,
) -> Lanes<S> {
    let term = term.unless_zero(weight);
    term.store(column, index);
    term.folded()
}

/// Scales the predictors, and multiplies each row by the root of its curvature of that sign.
#[pulp::with_simd(weigh = arch())]
#[inline(always)]
fn weigh_with<S: Simd>(simd: S, panel: &mut Panel, curvature: &[f64], sign: f64, scale: &[f64]) {
    let length = panel.padded_rows();
    let roots = &mut [0.0; BLOCK_ROWS][..length];
    for index in 0..length / S::F64_LANES {
        (Lanes::load(simd, curvature, index) * sign).at_least(0.0).sqrt().store(roots, index);
    }
    panel.column_mut(scale.len()).copy_from_slice(roots);
    for (column, &scale) in scale.iter().enumerate() {
        for (value, root) in panel.column_mut(column).iter_mut().zip(&*roots) {
            *value = *value * scale * root;
        }
    }
}
