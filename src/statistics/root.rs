//! A square root of the cross-products, for fewer rows than columns.
//!
//! The centred, weighted rows are one, and those of two sets stack. Rotated, they also show their
//! rank, and tell no more of any one row than the cross-products do.

use std::borrow::Cow;
use std::sync::OnceLock;

use faer::{Mat, MatRef};

use super::gram::{MAX_SIDE, Wide};
use super::solve::{DEPENDENCE, ROUNDING};
use super::{Statistics, tall};
use crate::error::{Refusal, Result};
use crate::numeric::{Double, Panel, Triangle, gram_double};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// A pivot may be this much smaller than the largest that there is.
const WEAKEST_PIVOT: f64 = 1e-3;
/// Columns to choose the pivots from, beyond as many as are wanted.
const SPARE_CANDIDATES: usize = 8;

/// Its columns are those of the Gram matrix, scaled as they are.
#[derive(Debug)]
pub struct Root {
    /// Absent if the root came rotated.
    stacked: Option<Mat<f64>>,
    /// Of the columns about zero, and about their means.
    rotated: [OnceLock<Rotated>; 2],
}

/// Independent rows, and a last one that has only the norm of what they leave of the response.
#[derive(Debug)]
pub struct Rotated {
    /// Each row is a column here, so that its values are adjacent.
    transposed: Mat<f64>,
}

impl Rotated {
    pub fn rows(&self) -> MatRef<'_, f64> {
        self.transposed.transpose()
    }

    pub fn row(&self, row: usize) -> &[f64] {
        self.transposed.col_as_slice(row)
    }

    pub fn rank(&self) -> usize {
        self.transposed.ncols() - 1
    }

    /// In the scaled response's units. It is zero if the columns fit that but for rounding.
    pub fn residual_norm(&self) -> f64 {
        self.transposed[(self.transposed.nrows() - 1, self.rank())]
    }

    /// Each round pivots among the columns that have most left, and rotates all the others by one
    /// product. `units` are the norms that what is left of each column is measured in.
    fn of(rows: MatRef<'_, f64>, units: &[f64], job: &Job) -> Result<Self> {
        let (count, response) = (rows.nrows(), rows.ncols() - 1);
        let inverses: Vec<f64> =
            units.iter().map(|&u| if u > 0.0 { 1.0 / u } else { 0.0 }).collect();
        let (mut transposed, mut rank) = (Mat::zeros(response + 1, count + 1), 0);
        let mut rest: Option<Mat<f64>> = None;
        loop {
            let source = rest.as_ref().map_or(rows.transpose(), Mat::as_ref);
            let left = row_norms(source, &inverses);
            let largest = left[..response].iter().copied().fold(0.0, f64::max);
            if largest <= DEPENDENCE {
                transposed.truncate(response + 1, rank + 1);
                transposed.col_mut(rank).fill(0.0);
                if left[response] > DEPENDENCE {
                    transposed[(response, rank)] = left[response] * units[response];
                }
                return Ok(Self { transposed });
            }
            let chosen = candidates(&left[..response], count - rank + SPARE_CANDIDATES);
            let entry = |i, k: usize| source[(chosen[k], i)] * inverses[chosen[k]];
            let block = Mat::from_fn(count - rank, chosen.len(), entry);
            let (rotation, pivots) = job.abandonable(8 * (count - rank).pow(3), move || {
                let factors = block.col_piv_qr();
                let diagonal = factors.R().diagonal().column_vector();
                let is_strong =
                    |pivot: &&f64| pivot.abs() > DEPENDENCE.max(WEAKEST_PIVOT * largest);
                (factors.compute_Q(), diagonal.iter().take_while(is_strong).count().max(1))
            })?;
            tall::multiply(transposed.get_mut(.., rank..count), source, rotation.as_ref(), job)?;
            rank += pivots;
            rest = Some(transposed.get(.., rank..count).to_owned());
        }
    }
}

/// Of each row of `matrix`, times its factor.
fn row_norms(matrix: MatRef<'_, f64>, factors: &[f64]) -> Vec<f64> {
    let mut squares = vec![0.0; matrix.nrows()];
    if matrix.col_stride() == 1 {
        squares
            .iter_mut()
            .zip(matrix.row_iter())
            .for_each(|(sum, row)| *sum = row * row.transpose());
    } else {
        for column in matrix.col_iter() {
            squares.iter_mut().zip(column.iter()).for_each(|(sum, value)| *sum += value * value);
        }
    }
    squares.iter().zip(factors).map(|(square, factor)| square.sqrt() * factor).collect()
}

/// The positions of so many of the largest `sizes`.
fn candidates(sizes: &[f64], count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    if count < order.len() {
        order.select_nth_unstable_by(count, |&a, &b| sizes[b].total_cmp(&sizes[a]));
        order.truncate(count);
    }
    order
}

impl Root {
    pub(super) fn stacked(rows: Mat<f64>) -> Self {
        Self { stacked: Some(rows), rotated: Default::default() }
    }

    /// From the [rows](Rotated::rows) of one about the means, of which there is at least one.
    pub fn rotated(rows: MatRef<'_, f64>) -> Self {
        let rotated = Rotated { transposed: rows.transpose().to_owned() };
        Self { stacked: None, rotated: [OnceLock::new(), rotated.into()] }
    }

    pub fn rows(&self) -> MatRef<'_, f64> {
        match &self.stacked {
            Some(rows) => rows.as_ref(),
            None => self.rotated[1].get().expect("a root has one form or the other").rows(),
        }
    }
}

impl Wide {
    pub(super) fn of_rows(rows: Mat<f64>) -> Self {
        let squares = rows.col_iter().map(|column| column.transpose() * column).collect();
        Self { squares, root: Some(Root::stacked(rows)) }
    }
}

impl Statistics {
    /// The root of the products about the means or, with no intercept, about zero.
    pub fn rotated(&self, intercept: bool, job: &Job) -> Result<&Rotated> {
        let Some(Wide { squares, root: Some(root) }) = self.gram.wide() else {
            return Err(Refusal::TooWide.into());
        };
        let known = &root.rotated[usize::from(intercept)];
        if let Some(known) = known.get() {
            return Ok(known);
        }
        let weight = self.totals.weight.hi.sqrt();
        let level = |j: usize| self.mean[j].hi * self.scale[j] * weight;
        let share = if intercept { ROUNDING / DEPENDENCE } else { 1.0 };
        let unit = |j: usize| squares[j].sqrt().hypot(share * level(j));
        let units: Vec<f64> = (0..squares.len()).map(unit).collect();
        let found = if intercept {
            Rotated::of(root.rows(), &units, job)?
        } else {
            let levels = Mat::from_fn(1, squares.len(), |_, j| level(j));
            let rows = faer::concat![[levels], [self.rotated(true, job)?.rows()]];
            Rotated::of(rows.as_ref(), &units, job)?
        };
        Ok(known.get_or_init(|| found))
    }

    /// The same statistics with the whole matrix.
    pub fn whole(&self, job: &Job) -> Result<Cow<'_, Self>> {
        if self.gram.wide().is_none() {
            return Ok(Cow::Borrowed(self));
        }
        if self.predictors() > MAX_SIDE {
            return Err(Refusal::TooWide.into());
        }
        let gram = cross_products(self.rotated(true, job)?.rows(), job)?.into();
        Ok(Cow::Owned(Self { gram, ..self.clone() }))
    }
}

pub(super) fn cross_products(rows: MatRef<'_, f64>, job: &Job) -> Result<Triangle<Double>> {
    let mut sums = Triangle::zeros(rows.ncols());
    let mut zeros = Panel::new(rows.nrows().min(BLOCK_ROWS), rows.ncols());
    for range in blocks(0..rows.nrows()) {
        let panel = Panel::from_fn(range.len(), rows.ncols(), |i, j| rows[(range.start + i, j)]);
        zeros.set_rows(range.len());
        gram_double::add_gram(&mut sums, Double { hi: &panel, lo: &zeros }, 0, job)?;
    }
    Ok(sums)
}
