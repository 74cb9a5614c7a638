//! From each row's log densities in the states to its share in each, with no logarithm for each row.

use pulp::Simd;
use rand::RngExt;
use rand_distr::Binomial;

use crate::latent::blocks::Block;
use crate::latent::prediction::Scratch;
use crate::numeric::{Lanes, widest};
use crate::runtime::Random;

/// A density this far below its row's highest is zero: 1e-150 of it. Products then stay clear of
/// the slow numbers below float64's normal range.
const DEPTH: f64 = -345.0;
/// So many totals can be multiplied without underflow, however unlikely a transition was.
const FACTORS: usize = 5;

type Pair<S> = Lanes<S, 2>;

/// Replaces log densities by densities over each row's highest, which is its peak, and sums them.
#[pulp::with_simd(exponentiate = widest())]
#[inline(always)]
pub fn exponentiate_with<S: Simd>(simd: S, scratch: &mut Scratch) {
    let Scratch { table, peaks, totals } = scratch;
    let (length, zero) = (peaks.len(), Pair::zeros(simd));
    let (groups, totals) = (length / Pair::<S>::WIDTH, &mut totals[..length]);
    peaks.copy_from_slice(table.column(0));
    for state in 1..table.columns() {
        let logs = &table.column(state)[..length];
        for index in 0..groups {
            let peak = Pair::load_group(simd, peaks, index);
            peak.max(Pair::load_group(simd, logs, index)).store(peaks, index);
        }
    }
    totals.fill(0.0);
    for state in 0..table.columns() {
        let values = &mut table.column_mut(state)[..length];
        for index in 0..groups {
            let gap = Pair::load_group(simd, values, index) - Pair::load_group(simd, peaks, index);
            let density = gap.if_below(DEPTH, zero, gap.quick_exp_of_minus_abs());
            density.store(values, index);
            (Pair::load_group(simd, totals, index) + density).store(totals, index);
        }
    }
}

/// The weighted sum of the rows' log densities.
#[pulp::with_simd(log_likelihood = widest())]
#[inline(always)]
pub fn log_likelihood_with<S: Simd>(simd: S, scratch: &Scratch, block: &Block) -> f64 {
    let (mut sum, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
    let (vectors, mut product) = (block.weights.len() / S::F64_LANES, one);
    for index in 0..vectors {
        let weight = Lanes::load(simd, &block.weights, index);
        let total = weight.if_equal(0.0, one, Lanes::load(simd, &scratch.totals, index));
        sum = Lanes::load(simd, &scratch.peaks, index).unless_zero(weight).mul_add(weight, sum);
        if block.has_frequencies {
            sum = total.ln().mul_add(weight, sum);
        } else {
            product = product * total;
            if index % FACTORS == FACTORS - 1 || index + 1 == vectors {
                (sum, product) = (sum + product.ln(), one);
            }
        }
    }
    sum.sum()
}

/// Replaces the peaks by the rows' log densities.
#[pulp::with_simd(write_log_densities = widest())]
#[inline(always)]
pub fn write_log_densities_with<S: Simd>(simd: S, scratch: &mut Scratch) {
    for index in 0..scratch.peaks.len() / S::F64_LANES {
        let log = Lanes::load(simd, &scratch.totals, index).ln();
        (Lanes::load(simd, &scratch.peaks, index) + log).store(&mut scratch.peaks, index);
    }
}

/// Divides each row's weight among the states, in proportion to its densities. It spoils the totals.
#[pulp::with_simd(share_out = widest())]
#[inline(always)]
pub fn share_out_with<S: Simd>(simd: S, scratch: &mut Scratch, weights: &[f64]) {
    let (length, vectors) = (weights.len(), weights.len() / S::F64_LANES);
    let factors = &mut scratch.totals[..length];
    for index in 0..vectors {
        (Lanes::load(simd, weights, index) / Lanes::load(simd, factors, index))
            .store(factors, index);
    }
    for state in 0..scratch.table.columns() {
        let values = &mut scratch.table.column_mut(state)[..length];
        for index in 0..vectors {
            (Lanes::load(simd, values, index) * Lanes::load(simd, factors, index))
                .store(values, index);
        }
    }
}

/// Uniform numbers of 32 bits, which halves the cost of the generator.
#[inline(always)]
pub fn fill_uniform(values: &mut [f64], random: &mut Random) {
    let unit = |bits: u64| f64::from_bits(1f64.to_bits() | (bits << 20) | (1 << 19)) - 1.0;
    for pair in values.as_chunks_mut::<2>().0 {
        let bits = random.random::<u64>();
        *pair = [unit(bits >> 32), unit(bits & 0xffff_ffff)];
    }
}

/// As [`share_out`], but at random, and whole rows at a time. It spoils the peaks.
#[pulp::with_simd(deal_out = widest())]
#[inline(always)]
pub fn deal_out_with<S: Simd>(simd: S, scratch: &mut Scratch, block: &Block, random: &mut Random) {
    if block.has_frequencies {
        return deal_out_repeated(scratch, &block.weights, random);
    }
    let (weights, zero) = (&block.weights[..], Lanes::splat(simd, 0.0));
    let (length, vectors) = (weights.len(), weights.len() / S::F64_LANES);
    let (left, totals) = (&mut scratch.peaks[..length], &scratch.totals[..length]);
    fill_uniform(left, random);
    for index in 0..vectors {
        (Lanes::load(simd, left, index) * Lanes::load(simd, totals, index)).store(left, index);
    }
    for state in 0..scratch.table.columns() {
        let values = &mut scratch.table.column_mut(state)[..length];
        for index in 0..vectors {
            let before = Lanes::load(simd, left, index);
            let after = before - Lanes::load(simd, values, index);
            let share = after.if_below(0.0, Lanes::load(simd, weights, index), zero);
            before.if_below(0.0, zero, share).store(values, index);
            after.store(left, index);
        }
    }
}

/// Multinomial counts, as a binomial one for each state given the later ones.
fn deal_out_repeated(scratch: &mut Scratch, frequencies: &[f64], random: &mut Random) {
    let table = &mut scratch.table;
    let mut cumulative = vec![0.0; table.columns()];
    for (place, &frequency) in frequencies.iter().enumerate() {
        let (mut left, mut total) = (frequency as u64, 0.0);
        for (state, sum) in cumulative.iter_mut().enumerate() {
            total += table.column(state)[place];
            *sum = total;
        }
        for (state, sum) in cumulative.iter().enumerate().rev() {
            let value = &mut table.column_mut(state)[place];
            let count = Binomial::new(left, *value / sum).map_or(0, |one| random.sample(one));
            (*value, left) = (count as f64, left - count);
        }
    }
}
