//! One pass for each column's range and moments, and their products. Summaries merge.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::Observations;
use crate::error::Result;
use crate::numeric::gram::add_gram;
use crate::numeric::{Lanes, Panel, Triangle, widest};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// Each column is summarised over its observed values. An infinite one shows in its range.
#[derive(Clone, Serialize, Deserialize)]
pub struct ColumnSummary {
    pub counts: Vec<f64>,
    pub means: Vec<f64>,
    pub squares: Vec<f64>,
    pub lowest: Vec<f64>,
    pub highest: Vec<f64>,
    /// The packed sums of products about the means, if they were wanted. Missing values count as
    /// about their column's mean.
    pub products: Vec<f64>,
}

impl ColumnSummary {
    fn empty(columns: usize, wants_products: bool) -> Self {
        let zeros = vec![0.0; columns];
        Self {
            counts: zeros.clone(),
            means: zeros.clone(),
            squares: zeros,
            lowest: vec![f64::INFINITY; columns],
            highest: vec![f64::NEG_INFINITY; columns],
            products: vec![0.0; if wants_products { columns * (columns + 1) / 2 } else { 0 }],
        }
    }

    pub fn of(observations: &Observations<'_>, wants_products: bool, job: &Job) -> Result<Self> {
        let (x, columns) = (observations.x, observations.x.columns());
        let span = |rows| {
            let mut total = Self::empty(columns, wants_products);
            let (mut own, origin) = (Self::empty(columns, false), vec![0.0; columns]);
            let mut gram = Triangle::zeros(if wants_products { columns } else { 0 });
            let (mut panel, mut weights) = (Panel::new(BLOCK_ROWS, columns), Vec::new());
            for rows in blocks(rows) {
                job.check()?;
                panel.set_rows(rows.len());
                x.read(rows.clone(), &origin, &mut panel);
                weights.clear();
                weights.extend(rows.clone().map(|row| observations.frequency(row)));
                weights.resize(panel.padded_rows(), 0.0);
                centre(&mut panel, &weights, &mut own);
                if wants_products {
                    add_gram(&mut gram, &panel, x.after(rows), job)?;
                }
                total.add_moments(&own);
            }
            total.products.iter_mut().zip(gram.packed()).for_each(|(sum, term)| *sum += term);
            Ok(total)
        };
        job.reduce(x.rows(), span, |first, second| first.merged(&second))
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.add_moments(other);
        self.products.iter_mut().zip(&other.products).for_each(|(sum, term)| *sum += term);
        self
    }

    /// All but the other's own products, by the formula of Chan, Golub and LeVeque.
    fn add_moments(&mut self, other: &Self) {
        let mut gaps = vec![0.0; self.counts.len()];
        for (j, gap) in gaps.iter_mut().enumerate().filter(|(j, _)| other.counts[*j] > 0.0) {
            let total = self.counts[j] + other.counts[j];
            let (share, step) = (other.counts[j] / total, other.means[j] - self.means[j]);
            *gap = step * (self.counts[j] * share).sqrt();
            self.counts[j] = total;
            self.means[j] += share * step;
            self.squares[j] += other.squares[j] + *gap * *gap;
            self.lowest[j] = self.lowest[j].min(other.lowest[j]);
            self.highest[j] = self.highest[j].max(other.highest[j]);
        }
        for i in 0..gaps.len() {
            let Some(row) = self.products.get_mut(i * (i + 1) / 2..(i + 1) * (i + 2) / 2) else {
                return;
            };
            row.iter_mut().zip(&gaps).for_each(|(sum, gap)| *sum += gaps[i] * gap);
        }
    }
}

/// Summarises each column, and leaves its deviations times the roots of their weights.
#[pulp::with_simd(centre = widest())]
#[inline(always)]
fn centre_with<S: Simd>(simd: S, panel: &mut Panel, weights: &[f64], found: &mut ColumnSummary) {
    let (vectors, zero) = (weights.len() / S::F64_LANES, Lanes::splat(simd, 0.0));
    let (above, below) = (zero.constant(f64::INFINITY), zero.constant(f64::NEG_INFINITY));
    let roots = Vec::from_iter(weights.iter().map(|weight| weight.sqrt()));
    for j in 0..panel.columns() {
        let column = &mut panel.column_mut(j)[..weights.len()];
        let first = column.iter().copied().find(|value| !value.is_nan()).unwrap_or(0.0);
        let (mut count, mut sum, mut lowest, mut highest) = (zero, zero, above, below);
        for index in 0..vectors {
            let value = Lanes::load(simd, column, index);
            // Only NaN is neither finite nor infinite.
            let weight = (-value.abs()).if_below(1.0, Lanes::load(simd, weights, index), zero);
            count = count + weight;
            sum = (value - first).unless_zero(weight).mul_add(weight, sum);
            lowest = lowest.min(weight.if_equal(0.0, above, value));
            highest = highest.max(weight.if_equal(0.0, below, value));
        }
        let (count, mut squares) = (count.sum(), zero);
        let mean = first + sum.sum() / count;
        for index in 0..vectors {
            let value = Lanes::load(simd, column, index);
            let deviation = (value - mean) * Lanes::load(simd, &roots, index);
            let deviation = (-value.abs()).if_below(1.0, deviation, zero);
            squares = deviation.mul_add(deviation, squares);
            deviation.store(column, index);
        }
        (found.counts[j], found.means[j], found.squares[j]) = (count, mean, squares.sum());
        found.lowest[j] = lowest.values().iter().copied().fold(f64::INFINITY, f64::min);
        found.highest[j] = highest.values().iter().copied().fold(f64::NEG_INFINITY, f64::max);
        if count == 0.0 {
            column.fill(0.0);
        }
    }
}
