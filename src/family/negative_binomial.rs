//! Counts of variance `mean + dispersion * mean^2`, with a log link.
//!
//! The formulas are in `size = 1 / dispersion`, and tend to Poisson's without cancelling.

use pulp::Simd;

use super::poisson::{LARGE_COUNT, has_large_count};
use super::{Family, Row, Terms};
use crate::numeric::stirling::{SERIES_START, remainder};

pub struct NegativeBinomial {
    size: f64,
    /// The remainders at `size` plus each small count, where they are slow to compute.
    small: [[f64; 3]; SERIES_START as usize],
}

impl NegativeBinomial {
    pub fn new(log_dispersion: f64) -> Self {
        let size = (-log_dispersion).exp();
        Self { size, small: std::array::from_fn(|count| remainder(size + count as f64)) }
    }
}

impl Family for NegativeBinomial {
    const AUXILIARIES: usize = 1;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let (y, size, dispersion) = (row.y, self.size, self.size.recip());
        let mut gamma = [y; 3];
        for (lane, &count) in y.values().iter().enumerate() {
            let found =
                self.small.get(count as usize).copied().unwrap_or_else(|| remainder(size + count));
            for order in 0..3 {
                gamma[order].values_mut()[lane] = found[order] - self.small[0][order];
            }
        }
        let mean = row.predictor.exp();
        let (observed, share) = (y + size, (mean + size).recip());
        let (log_observed, log_expected) = ((y * dispersion).ln_1p(), (mean * dispersion).ln_1p());
        let log_ratio = log_observed - log_expected;
        let mut misfit = y - observed * log_ratio - y * row.predictor;
        if has_large_count(y) {
            // The two logarithms of ratios near one, without the cancelling of a difference.
            let count = y.at_least(1.0);
            let (gap, over_mean) = (count - mean, count / mean);
            let of_sizes = gap * share;
            let of_sizes = of_sizes.abs().if_below(0.5, of_sizes.ln_1p(), log_ratio);
            let of_shares = gap * size / (mean * observed);
            let of_shares =
                of_shares.abs().if_below(0.5, of_shares.ln_1p(), over_mean.ln() - log_ratio);
            misfit = y.if_below(LARGE_COUNT, misfit, y * of_shares - of_sizes * size);
        }
        let loss = misfit + log_observed * 0.5 - gamma[0];

        // The log-likelihood's derivatives by `size`, times `size` and its square.
        let (surprise, fraction) = ((y - mean) * share, y / observed);
        let pull = surprise * size;
        let first = log_ratio * size - pull + fraction * 0.5 + gamma[1] * size;
        let second =
            pull * pull / observed + fraction * (fraction * 0.5 - 1.0) + gamma[2] * size * size;
        Terms::new(loss, -pull, observed * share * mean * share * size)
            .with_auxiliary(first, pull * mean * share, -first - second)
            .weighted(row.weight)
    }
}
