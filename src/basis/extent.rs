//! The range and the typical value of a predictor.

use pulp::Simd;

use crate::data::{DesignBlock, Predictors, Rows};
use crate::error::Result;
use crate::numeric::{Double, Lanes, arch};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// Of one predictor, in some rows that count.
pub struct Extent {
    pub low: f64,
    pub high: f64,
    total: Double,
    /// How many rows each level has, if the values are positions among levels.
    pub by_level: Vec<f64>,
    pub count: f64,
}

impl Extent {
    /// Of each column of `given`, which lies beside `rows`. Each has so many `levels`, or none.
    pub fn of_each(
        given: Predictors<'_>,
        levels: &[usize],
        rows: &Rows<'_>,
        job: &Job,
    ) -> Result<Vec<Self>> {
        let zeros = vec![0.0; levels.len()];
        let of_span = |span| {
            let mut found: Vec<Self> = levels.iter().map(|&levels| Self::empty(levels)).collect();
            let mut block = DesignBlock::whole(given, &zeros, given.rows().min(BLOCK_ROWS), 0);
            for range in blocks(span) {
                job.check()?;
                block.read(range.clone());
                let mut frequencies = [0.0; BLOCK_ROWS];
                frequencies[..range.len()].fill(1.0);
                for (frequency, row) in
                    frequencies.iter_mut().zip(range).filter(|_| rows.weights.is_some())
                {
                    *frequency = if rows.weight(row) == 0.0 { 0.0 } else { rows.frequency(row) };
                }
                for (column, extent) in found.iter_mut().enumerate() {
                    add(extent, block.panel.column(column), &frequencies);
                }
            }
            Ok(found)
        };
        job.reduce(given.rows(), of_span, |a, b| a.into_iter().zip(b).map(Self::merged).collect())
    }

    fn empty(levels: usize) -> Self {
        let (low, high, by_level) = (f64::INFINITY, f64::NEG_INFINITY, vec![0.0; levels]);
        Self { low, high, total: Double::ZERO, by_level, count: 0.0 }
    }

    fn merged((first, second): (Self, Self)) -> Self {
        Self {
            low: first.low.min(second.low),
            high: first.high.max(second.high),
            total: first.total.accumulate(second.total),
            by_level: first.by_level.iter().zip(second.by_level).map(|(a, b)| a + b).collect(),
            count: first.count + second.count,
        }
    }

    /// The sum of its values.
    pub fn total(&self) -> f64 {
        if self.total.hi.is_finite() { self.total.hi + self.total.lo } else { self.total.hi }
    }
}

#[pulp::with_simd(add = arch())]
#[inline(always)]
fn add_with<S: Simd>(simd: S, extent: &mut Extent, values: &[f64], frequencies: &[f64]) {
    let [mut count, mut lowest, mut highest] =
        [0.0, -extent.low, extent.high].map(|x| Lanes::splat(simd, x));
    let mut total = Double::splat(simd, Double::ZERO);
    for index in 0..values.len() / S::F64_LANES {
        let (value, frequency) =
            (Lanes::load(simd, values, index), Lanes::load(simd, frequencies, index));
        // The lowest is negated.
        lowest = lowest.max(frequency.if_equal(0.0, lowest, -value));
        highest = highest.max(frequency.if_equal(0.0, highest, value));
        total = total.accumulate(Double {
            hi: (value * frequency).unless_zero(frequency),
            lo: value.constant(0.0),
        });
        count = count + frequency;
    }
    for lane in 0..S::F64_LANES {
        extent.low = extent.low.min(-lowest.values()[lane]);
        extent.high = extent.high.max(highest.values()[lane]);
        let part = Double { hi: total.hi.values()[lane], lo: total.lo.values()[lane] };
        extent.total = extent.total.accumulate(part);
    }
    extent.count += count.sum();
    if extent.by_level.is_empty() {
        return;
    }
    for (&value, frequency) in values.iter().zip(frequencies) {
        if let Some(rows) = extent.by_level.get_mut(value as u32 as usize) {
            *rows += frequency;
        }
    }
}
