//! The range and the typical value of a predictor.

use crate::data::{DesignBlock, Predictors, Rows};
use crate::error::Result;
use crate::numeric::Double;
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
                let counted = |row| if rows.weight(row) == 0.0 { 0.0 } else { rows.frequency(row) };
                let frequencies: Vec<f64> = range.map(counted).collect();
                for (column, extent) in found.iter_mut().enumerate() {
                    extent.add(block.panel.column(column), &frequencies);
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

    fn add(&mut self, values: &[f64], frequencies: &[f64]) {
        let Self { mut low, mut high, mut total, mut count, .. } = *self;
        for (&value, &frequency) in values.iter().zip(frequencies).filter(|(_, f)| **f != 0.0) {
            low = if value < low { value } else { low };
            high = if value > high { value } else { high };
            count += frequency;
            if self.by_level.is_empty() {
                total = total.accumulate((value * frequency).into());
            } else if let Some(rows) = self.by_level.get_mut(value as usize) {
                *rows += frequency;
            }
        }
        (self.low, self.high, self.total, self.count) = (low, high, total, count);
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
