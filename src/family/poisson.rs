//! Counts, with the logarithm of their mean as the linear predictor.

use pulp::Simd;

use super::{DEGREE, Expandable, Family, HELD, Row, Series, Terms};
use crate::numeric::Lanes;

/// From here on, a count's loss leaves out `y - y ln y`, which holds no parameter. The rounding of
/// that term would otherwise drown the differences that a sampler goes by.
pub const LARGE_COUNT: f64 = 1e6;

pub struct Poisson;

impl Family for Poisson {
    const AUXILIARIES: usize = 0;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let mean = row.predictor.exp();
        let mut loss = mean - row.y * row.predictor;
        if has_large_count(row.y) {
            loss = row.y.if_below(LARGE_COUNT, loss, half_deviance(row));
        }
        Terms::new(loss, mean - row.y, mean).weighted(row.weight)
    }
}

#[inline(always)]
pub(super) fn has_large_count<S: Simd, const N: usize>(y: Lanes<S, N>) -> bool {
    y.values().iter().fold(false, |found, &count| found | (count >= LARGE_COUNT))
}

/// `y (exp(d) - 1 - d)`, where `d` is the logarithm of the mean over `y`.
#[inline(always)]
fn half_deviance<S: Simd, const N: usize>(row: Row<S, N>) -> Lanes<S, N> {
    let excess = row.predictor - row.y.at_least(1.0).ln();
    let mut series = excess.constant(1.0);
    for power in (3..=8).rev() {
        series = series * excess * f64::from(power).recip() + 1.0;
    }
    let near = series * excess * excess * 0.5;
    row.y * excess.abs().if_below(0.03, near, excess.exp() - 1.0 - excess)
}

impl Expandable for Poisson {
    #[inline(always)]
    fn series<S: Simd>(&self, row: Row<S, HELD>) -> Series<S> {
        let mean = row.predictor.exp() * row.weight;
        let (mut terms, mut factorial) = ([mean; DEGREE - 2], 2.0);
        for (power, term) in (3..).zip(&mut terms) {
            factorial *= f64::from(power);
            *term = mean * factorial.recip();
        }
        // The added one keeps every accepted move below one, over which the mean grows less than 4.
        Series { terms, envelope: (mean + 1.0) * (4.0 / (factorial * (DEGREE + 1) as f64)) }
    }
}
