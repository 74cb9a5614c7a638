//! The passes over the rows. Each sums the products of `sqrt(weight) [X - shift, r - shift, 1]`.

use std::ops::Range;

use pulp::Simd;

use super::merge::scale_for;
use super::{Statistics, Totals};
use crate::data::{Block, CrossProducts, Fingerprint, LowParts, Rows};
use crate::error::{Error, Result};
use crate::numeric::{Double, Lanes, Panel, Runs, Triangle, arch};
use crate::runtime::{BLOCK_ROWS, Job, blocks_of};

/// Sums of squares between these keep every later step clear of overflow and underflow.
const SAFE_SQUARES: Range<f64> = 1e-100..1e100;

/// The outcome of the float64 pass.
pub struct FirstPass {
    pub statistics: Statistics,
    /// The scaled norms of the columns about their shifts. Rounding errors are relative to these.
    pub summed_norms: Vec<f64>,
    pub fingerprint: Fingerprint,
}

/// Reads the rows once in float64, or again if their magnitudes call for scaling.
pub fn first_pass(rows: &Rows<'_>, job: &Job) -> Result<FirstPass> {
    let shift = rows.typical();
    let mut scale = vec![1.0; shift.len()];
    let mut sums = plain_sums(rows, &shift, &scale, job)?;
    let ones = shift.len();
    let mean_weight = sums.products[(ones, ones)] / sums.count.max(1) as f64;
    let mut largest = None;
    for (column, scale) in scale.iter_mut().enumerate() {
        let square = sums.products[(column, column)];
        if square.is_nan() {
            return Err(Error::NotFinite);
        }
        // Differences from a value of ordinary size cannot underflow, so zero means constant.
        let constant =
            square == 0.0 && SAFE_SQUARES.contains(&(shift[column].powi(2) * mean_weight));
        if !constant && !SAFE_SQUARES.contains(&square) {
            let magnitudes = match &largest {
                Some(magnitudes) => magnitudes,
                None => largest.insert(largest_magnitudes(rows, job)?),
            };
            *scale = scale_for(magnitudes[column]);
        }
    }
    if scale.iter().any(|&scale| scale != 1.0) {
        sums = plain_sums(rows, &shift, &scale, job)?;
    }
    if !sums.products.packed().iter().all(|sum| sum.is_finite()) {
        return Err(Error::NotFinite);
    }
    let product = |i: usize, j: usize| Double::from(sums.products[(i, j)]);
    let mut statistics = Statistics {
        totals: Totals { count: sums.count, weight: Double::ZERO, log_weight: sums.log_weight },
        anchor: vec![0.0; rows.predictors()],
        mean: vec![Double::ZERO; ones],
        scale,
        gram: Triangle::zeros(ones).into(),
    };
    statistics.centre(product, &shift, 0);
    let summed_norms = (0..ones).map(|j| product(j, j).hi.sqrt()).collect();
    Ok(FirstPass { statistics, summed_norms, fingerprint: sums.fingerprint })
}

impl Statistics {
    /// Recomputes every product in double-double.
    pub(super) fn recompute(&mut self, rows: &Rows<'_>, job: &Job) -> Result<()> {
        job.begin("precise pass", rows.count());
        self.double_pass(rows, 0, job)
    }

    /// Moves the anchor to `coef`, and recomputes the residuals' products in double-double.
    pub(super) fn reanchor(&mut self, rows: &Rows<'_>, coef: &[Double], job: &Job) -> Result<()> {
        job.begin("refining", rows.count());
        let last = self.predictors();
        let rounded: Vec<Double> = coef.iter().map(|coef| coef.hi.into()).collect();
        self.mean[last] = self.residual_mean(&rounded);
        self.anchor = coef.iter().map(|coef| coef.hi).collect();
        self.double_pass(rows, last, job)
    }

    fn double_pass(&mut self, rows: &Rows<'_>, first_row: usize, job: &Job) -> Result<()> {
        let (columns, only_spare) = (rows.predictors(), first_row > 0);
        let mut shift: Vec<f64> = self.mean.iter().map(|mean| mean.hi).collect();
        // A sparse column keeps its zeros, unless its spread would be lost beside its mean.
        for (j, near) in rows.x.shift_near(&shift[..columns]).into_iter().enumerate() {
            if self.level_norm(self.mean[j], j).hi.powi(2) <= self.gram[(j, j)].hi {
                shift[j] = near;
            }
        }
        let negated_anchor: Vec<Double> =
            self.anchor.iter().map(|&anchor| (-anchor).into()).collect();
        let sum_span = |span| {
            let design = Block::new(rows, &shift, 2).design.unshifted();
            let panel = Panel::new(design.panel.rows(), design.panel.columns());
            let mut low = LowParts { panel, entries: Vec::new() };
            let (mut products, mut block) =
                (CrossProducts::<Double>::zeros(&design), Block::of(design));
            for range in blocks_of(span, rows.x.block_rows()) {
                block.read(rows, range.clone());
                low.panel.set_rows(range.len());
                let next = rows.x.after(range.clone());
                prepare_double(&mut block, &mut low, &negated_anchor, &shift, &self.scale, next);
                products.add(&block.design, &low, only_spare, job)?;
                job.advance(range.len());
            }
            Ok(products)
        };
        let products = job.reduce(rows.count(), sum_span, |left, right| left.plus(&right))?;
        let products = products.into_triangle();
        if !products.packed().iter().all(|sum| sum.hi.is_finite()) {
            return Err(Error::NotFinite);
        }
        self.centre(|i, j| products[(i, j)], &shift, first_row);
        Ok(())
    }

    /// Sets the means, and the rows of `gram` from `first_row` on, from products about `shift`.
    fn centre(
        &mut self,
        product: impl Fn(usize, usize) -> Double,
        shift: &[f64],
        first_row: usize,
    ) {
        let ones = shift.len();
        self.totals.weight = product(ones, ones);
        if self.totals.count == 0 {
            return;
        }
        let moves: Vec<Double> = (0..ones).map(|j| product(ones, j) / self.totals.weight).collect();
        for i in 0..ones {
            self.mean[i] = Double::from(shift[i]) + moves[i] * self.scale[i].recip();
        }
        for i in first_row..ones {
            let row = self.gram.row_mut(i).iter_mut();
            row.enumerate().for_each(|(j, entry)| *entry = product(i, j));
        }
        let totals: Vec<Double> = (0..ones).map(|i| -product(ones, i)).collect();
        self.gram.add_outer(&totals, &moves, first_row);
    }
}

struct PlainSums<Products = Triangle<f64>> {
    products: Products,
    count: u64,
    log_weight: f64,
    fingerprint: Fingerprint,
}

fn plain_sums(rows: &Rows<'_>, shift: &[f64], scale: &[f64], job: &Job) -> Result<PlainSums> {
    job.begin("reading rows", rows.count());
    let is_scaled = scale.iter().any(|&scale| scale != 1.0);
    let sum_span = |span| {
        let mut block = Block::new(rows, shift, 2);
        let mut sums = PlainSums {
            products: CrossProducts::<f64>::zeros(&block.design),
            count: 0,
            log_weight: 0.0,
            fingerprint: Fingerprint::default(),
        };
        for range in blocks_of(span, rows.x.block_rows()) {
            sums.fingerprint = sums.fingerprint.and(block.read_and_hash(rows, range.clone()));
            if rows.weights.is_some() {
                let (count, log_weight) = count_and_log_weight(block.side.weights());
                sums.count += count;
                sums.log_weight += log_weight;
            } else {
                sums.count += range.len() as u64;
            }
            prepare_plain(
                &mut block,
                rows.weights.is_some() || is_scaled,
                shift[rows.predictors()],
                scale,
            );
            let next = rows.x.after(range.clone());
            sums.products.add(&block.design, next, job)?;
            job.advance(range.len());
        }
        Ok(sums)
    };
    let PlainSums { products, count, log_weight, fingerprint } =
        job.reduce(rows.count(), sum_span, |left, right| PlainSums {
            products: left.products.plus(&right.products),
            count: left.count + right.count,
            log_weight: left.log_weight + right.log_weight,
            fingerprint: left.fingerprint.and(right.fingerprint),
        })?;
    Ok(PlainSums { products: products.into_triangle(), count, log_weight, fingerprint })
}

#[pulp::with_simd(count_and_log_weight = arch())]
#[inline(always)]
fn count_and_log_weight_with<S: Simd>(simd: S, weights: &[f64]) -> (u64, f64) {
    let [mut count, mut logs] = [Lanes::splat(simd, 0.0); 2];
    for index in 0..weights.len() / S::F64_LANES {
        let weight = Lanes::load(simd, weights, index);
        count = count + weight.constant(1.0).unless_zero(weight);
        logs = logs + weight.ln().unless_zero(weight);
    }
    (count.sum() as u64, logs.sum())
}

/// The largest weighted value of each predictor, and then of the response.
fn largest_magnitudes(rows: &Rows<'_>, job: &Job) -> Result<Vec<f64>> {
    let (response, zeros) = (rows.predictors(), vec![0.0; rows.predictors()]);
    let of_span = |span| {
        let (mut block, mut largest) = (Block::new(rows, &zeros, 0), vec![0.0f64; response + 1]);
        for range in blocks_of(span, rows.x.block_rows()) {
            job.check()?;
            block.read(rows, range.clone());
            let roots: Vec<f64> = block.side.weights().iter().map(|weight| weight.sqrt()).collect();
            // In a row of weight zero, the product is zero or else a NaN, which `max` ignores.
            let mut note = |row: usize, j: usize, value: f64| {
                largest[j] = largest[j].max((value * roots[row]).abs());
            };
            block.design.for_each(|row, column, value| note(row, column, *value));
            range.enumerate().for_each(|(k, row)| note(k, response, rows.value(row, response)));
        }
        Ok(largest)
    };
    let merge = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a.max(b)).collect();
    job.reduce(rows.count(), of_span, merge)
}

/// The response less its offset and `shift`.
#[inline(always)]
fn shifted_response<S: Simd>(
    simd: S,
    columns: [&[f64]; 2],
    shift: f64,
    index: usize,
) -> Double<Lanes<S>> {
    let response = Lanes::load(simd, columns[0], index);
    let net = Double::exact_sum(response, -Lanes::load(simd, columns[1], index));
    net.accumulate(Double::splat(simd, (-shift).into()))
}

/// Fills the spare columns with the response and the roots of the weights. It applies those and
/// the scales, if any are `uneven`.
#[pulp::with_simd(prepare_plain = arch())]
#[inline(always)]
fn prepare_plain_with<S: Simd>(
    simd: S,
    block: &mut Block<'_>,
    uneven: bool,
    response_shift: f64,
    scale: &[f64],
) {
    let Block { design, side } = block;
    let (response, ones) = (design.dense_columns(), design.dense_columns() + 1);
    let vectors = design.panel.padded_rows() / S::F64_LANES;
    let (side, weights) = ([side.response(), side.offset()], side.weights());
    let values = design.panel.column_mut(response);
    for index in 0..vectors {
        let value = shifted_response(simd, side, response_shift, index);
        (value.hi + value.lo).unless_zero(Lanes::load(simd, weights, index)).store(values, index);
    }
    design.panel.column_mut(ones).copy_from_slice(weights);
    if !uneven {
        return;
    }
    let roots = &mut [0.0; BLOCK_ROWS][..weights.len()];
    roots.iter_mut().zip(weights).for_each(|(root, weight)| *root = weight.sqrt());
    design.panel.column_mut(ones).copy_from_slice(roots);
    design.scale(simd, roots, scale);
}

/// As [`prepare_plain`], from unshifted predictors, with every rounding error kept in `low`.
///
/// The roots of the weights stay rounded: that changes each weight in its last place, but
/// alike in every column, which conditioning does not amplify.
#[pulp::with_simd(prepare_double = arch())]
#[inline(always)]
fn prepare_double_with<S: Simd>(
    simd: S,
    block: &mut Block<'_>,
    low: &mut LowParts,
    negated_anchor: &[Double],
    shift: &[f64],
    scale: &[f64],
    next: Runs<'_>,
) {
    let Block { design, side } = block;
    let (response, ones) = (design.dense_columns(), design.dense_columns() + 1);
    let length = design.panel.padded_rows();
    let [mut hi, mut lo, mut roots] = [[0.0; BLOCK_ROWS]; 3];
    for index in 0..length / S::F64_LANES {
        let columns = [side.response(), side.offset()];
        let value = shifted_response(simd, columns, shift[design.columns()], index);
        value.hi.store(&mut hi, index);
        value.lo.store(&mut lo, index);
    }
    design.add_precisely(Double { hi: &mut hi[..], lo: &mut lo[..] }, negated_anchor, next);
    for (root, weight) in roots.iter_mut().zip(side.weights()) {
        *root = weight.sqrt();
    }
    design.panel.column_mut(ones).copy_from_slice(&roots[..length]);
    for place in 0..ones {
        let column = design.column_at(place);
        let (upper, lower) = (design.panel.column_mut(place), low.panel.column_mut(place));
        for index in 0..length / S::F64_LANES {
            let (first, second) = if place == response {
                (Lanes::load(simd, &hi, index), Lanes::load(simd, &lo, index))
            } else {
                (Lanes::load(simd, upper, index), Lanes::splat(simd, -shift[column]))
            };
            let root = Lanes::load(simd, &roots, index);
            let value = Double::exact_sum(first, second).times(root * scale[column]);
            value.hi.unless_zero(root).store(upper, index);
            value.lo.unless_zero(root).store(lower, index);
        }
    }
    design.entries.retain(|entry| roots[entry.row as usize] != 0.0);
    low.entries.clear();
    for entry in &mut design.entries {
        let factor = roots[entry.row as usize] * scale[entry.column as usize];
        let value = Double::exact_product(entry.value, factor);
        entry.value = value.hi;
        low.entries.push(value.lo);
    }
}
