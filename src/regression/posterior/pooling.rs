//! Rows that the likelihood cannot tell apart, as one row of their total weight.
//!
//! A table of factors has far fewer cells than rows, and a posterior reads them thousands of times.

use rand::{Rng, SeedableRng};
use rand_xoshiro::SplitMix64;
use rustc_hash::FxHashMap;

use crate::data::{DesignBlock, Matrix, OwnedRows, Rows};
use crate::error::Result;
use crate::family::{Family, WithFamily};
use crate::regression::{Regression, Source};
use crate::runtime::{BLOCK_ROWS, Job, blocks_of};

const MIN_ROWS: usize = 1000;
/// A row with a weight costs more than one without, so pooling must leave this many times fewer.
const MIN_GAIN: usize = 3;
/// The copy stays under about 30 MB.
const MAX_VALUES: usize = 1 << 22;
const VALUES_BESIDE_PREDICTORS: usize = 16;

struct Pooled {
    rows: OwnedRows,
    weights: Vec<f64>,
    y: Vec<f64>,
    trials: Vec<f64>,
}

impl Regression<'_> {
    /// Runs `work` on a regression whose loss is the same at every point, with fewer rows if that
    /// can be. Whatever looks at single rows must not use it.
    pub(in crate::regression) fn pooled<T>(
        &self,
        work: impl FnOnce(Regression<'_>) -> Result<T>,
    ) -> Result<T> {
        struct Linearity;

        impl WithFamily for Linearity {
            type Output = f64;

            fn with<F: Family>(self) -> f64 {
                F::LINEAR_BELOW
            }
        }

        let pooled = match self.source {
            Source::Memory { rows, .. } if !self.kind().has_precisions() => {
                let choice = self.choice();
                let linear_below = if choice.is_plain() {
                    choice.family.with(Linearity)
                } else {
                    f64::NEG_INFINITY
                };
                pool(rows, linear_below, self.job)?
            }
            _ => None,
        };
        let Some(Pooled { rows, weights, y, trials }) = &pooled else { return work(*self) };
        let [weights, y, trials] = [weights, y, trials].map(|values| Matrix::from_rows(values, 1));
        let rows = Rows { y, weights: Some(weights), trials: Some(trials), ..rows.view() };
        work(Regression { source: &Source::of(rows), ..*self })
    }
}

/// `None` if too few rows are equal. Responses below `linear_below` need not be, and are averaged.
fn pool(rows: &Rows<'_>, linear_below: f64, job: &Job) -> Result<Option<Pooled>> {
    let most =
        (rows.count() / MIN_GAIN).min(MAX_VALUES / (rows.x.cost() + VALUES_BESIDE_PREDICTORS));
    if rows.count() < MIN_ROWS {
        return Ok(None);
    }
    let zeros = vec![0.0; rows.predictors()];
    let mut block = DesignBlock::new(rows.x, &zeros, rows.x.block_rows(), 0);
    // Among so many rows of `most` kinds, about 25 pairs are equal.
    let mut sample = rows.sample(7 * most.isqrt());
    sample.dedup();
    let mut keys = Vec::new();
    for part in sample.chunks(rows.x.block_rows()) {
        block.gather(part);
        keys.extend(&keys_of(&mut block, rows, part, linear_below)[..part.len()]);
    }
    keys.sort_unstable();
    if keys.windows(2).filter(|pair: &&[u128]| pair[0] == pair[1]).count() < 8 {
        return Ok(None);
    }

    let mut cells = FxHashMap::<u128, usize>::default();
    let (mut firsts, mut sums) = (Vec::new(), Vec::<[f64; 3]>::new());
    for range in blocks_of(0..rows.count(), rows.x.block_rows()) {
        job.check()?;
        block.read(range.clone());
        let indices: Vec<usize> = range.collect();
        let keys = keys_of(&mut block, rows, &indices, linear_below);
        for (row, key) in indices.into_iter().zip(keys).filter(|&(row, _)| rows.weight(row) != 0.0)
        {
            let cell = *cells.entry(key).or_insert(firsts.len());
            if cell == firsts.len() {
                firsts.push(row);
                sums.push([0.0; 3]);
            }
            let (weight, [total, y, trials]) = (rows.weight(row), &mut sums[cell]);
            *total += weight;
            *y += weight * rows.y.get(row, 0);
            *trials += weight * rows.trials_of(row);
        }
        if firsts.len() > most {
            return Ok(None);
        }
    }
    // A response that all of a cell's rows share is not rounded.
    let mean = |part: usize, own: &dyn Fn(usize) -> f64| -> Vec<f64> {
        let is_linear = |row: usize| rows.y.get(row, 0) < linear_below;
        let each = firsts.iter().zip(&sums);
        each.map(|(&row, sums)| if is_linear(row) { sums[part] / sums[0] } else { own(row) })
            .collect()
    };
    Ok(Some(Pooled {
        rows: rows.take(&firsts),
        weights: sums.iter().map(|sums| sums[0]).collect(),
        y: mean(1, &|row| rows.y.get(row, 0)),
        trials: mean(2, &|row| rows.trials_of(row)),
    }))
}

/// A hash of each row of a block. With 128 bits, no two different rows of any table share one.
fn keys_of(
    block: &mut DesignBlock<'_>,
    rows: &Rows<'_>,
    indices: &[usize],
    linear_below: f64,
) -> [u128; BLOCK_ROWS] {
    let mut keys = [0u128; BLOCK_ROWS];
    let mut add = |place: usize, column: usize, value: f64| {
        let [low, high] = [0, 1].map(|half| mix(value.to_bits() ^ mix(2 * column as u64 + half)));
        let term = if value == 0.0 { 0 } else { u128::from(high) << 64 | u128::from(low) };
        keys[place] = keys[place].wrapping_add(term);
    };
    block.for_each(|place, column, value| add(place, column, *value));
    let after = rows.predictors();
    for (place, &row) in indices.iter().enumerate() {
        if rows.offset.is_some() {
            add(place, after, rows.offset_of(row));
        }
        if rows.y.get(row, 0) >= linear_below {
            add(place, after + 1, rows.y.get(row, 0));
            add(place, after + 2, rows.trials_of(row));
        }
    }
    keys
}

fn mix(bits: u64) -> u64 {
    SplitMix64::seed_from_u64(bits).next_u64()
}
