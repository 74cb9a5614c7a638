//! The range and the typical value of a predictor.

use crate::numeric::Double;

/// Of one predictor, in some rows that count.
pub struct Extent {
    pub low: f64,
    pub high: f64,
    pub total: f64,
    /// How many rows each level has, if the values are positions among levels.
    pub by_level: Vec<f64>,
    pub count: f64,
}

impl Extent {
    /// Of values, each with how many rows it stands for.
    pub fn of(points: impl Iterator<Item = (f64, f64)>, levels: usize) -> Self {
        let (mut low, mut high, mut count) = (f64::INFINITY, f64::NEG_INFINITY, 0.0);
        let (mut total, mut by_level) = (Double::ZERO, vec![0.0; levels]);
        for (value, frequency) in points {
            low = if value < low { value } else { low };
            high = if value > high { value } else { high };
            count += frequency;
            match by_level.get_mut(value as usize) {
                Some(rows) => *rows += frequency,
                None => total = total.accumulate((value * frequency).into()),
            }
        }
        let total = if total.hi.is_finite() { total.hi + total.lo } else { total.hi };
        Self { low, high, total, by_level, count }
    }
}
