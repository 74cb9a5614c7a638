//! Counts, with the logarithm of their mean as the linear predictor.

use pulp::Simd;
use rand::RngExt;

use super::{Declaration, Family, Links, Support, Weights};
use crate::link::{Link, log};
use crate::loss::{DEGREE, Expandable, HELD, Loss, Row, Series, Terms};
use crate::numeric::Lanes;
use crate::numeric::special::{LOG_ROOT_TWO_PI, gamma_tails, log_factorial};
use crate::numeric::stirling::remainder;
use crate::runtime::Random;

/// From here on, a count's loss leaves out `y - y ln y`, which holds no parameter. The rounding of
/// that term would otherwise drown the differences that a sampler goes by.
pub(super) const LARGE_COUNT: f64 = 1e6;

pub struct Poisson;

impl Family for Poisson {
    const DECLARATION: &Declaration = &Declaration {
        name: "poisson",
        title: "Poisson regression",
        support: Support::Counts,
        weights: Weights::Power,
        links: Links::Only(&log::LINK),
        auxiliaries: &[],
        quasi_title: Some("Quasi-Poisson regression"),
    };

    const LINEAR_BELOW: f64 = LARGE_COUNT;

    fn new(_: &Link, _: &[f64]) -> Self {
        Self
    }

    fn constant(y: f64, _: f64) -> f64 {
        match y < LARGE_COUNT {
            true => -log_factorial(y),
            false => -0.5 * y.ln() - LOG_ROOT_TWO_PI - remainder(y)[0],
        }
    }

    fn sd(&self, predictor: f64, _: f64) -> f64 {
        (0.5 * predictor).exp()
    }

    fn cdf(&self, y: f64, predictor: f64, _: f64) -> f64 {
        gamma_tails(y + 1.0, predictor.exp())[1]
    }

    fn draw(&self, mean: f64, _: f64, random: &mut Random) -> f64 {
        // It refuses a mean of zero, and one so large that the noise is negligible.
        rand_distr::Poisson::new(mean).map_or_else(|_| mean.floor(), |counts| random.sample(counts))
    }

    #[inline(always)]
    fn recurrence<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Option<[Lanes<S, N>; 2]> {
        Some([row.y.constant(0.0), row.predictor.exp()])
    }
}

impl Loss for Poisson {
    const AUXILIARIES: usize = 0;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let mean = row.predictor.exp();
        let mut loss = mean - row.y * row.predictor;
        if has_large_count(row.y) {
            let half_deviance =
                row.y * (row.predictor - row.y.at_least(1.0).ln()).exp_less_tangent();
            loss = row.y.if_below(LARGE_COUNT, loss, half_deviance);
        }
        Terms::new(loss, mean - row.y, mean).weighted(row.weight)
    }
}

#[inline(always)]
pub(super) fn has_large_count<S: Simd, const N: usize>(y: Lanes<S, N>) -> bool {
    y.values().iter().fold(false, |found, &count| found | (count >= LARGE_COUNT))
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
