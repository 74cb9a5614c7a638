//! Counts of variance `mean + dispersion * mean^2`, with a log link.
//!
//! The formulas are in `size = 1 / dispersion`, and tend to Poisson's without cancelling.

use pulp::Simd;
use rand::RngExt;

use super::poisson::{LARGE_COUNT, Poisson, has_large_count};
use super::{
    Auxiliary, Declaration, Family, Fitted, Limit, Links, Name, Start, Support, UpperTail, Weights,
};
use crate::constraint::Constraint;
use crate::link::{Link, log};
use crate::loss::{Loss, MAX_AUXILIARIES, Row, Terms};
use crate::numeric::Lanes;
use crate::numeric::special::beta_cdf;
use crate::numeric::stirling::{SERIES_START, remainder, remainders, step_down};
use crate::runtime::Random;

pub struct NegativeBinomial {
    size: f64,
    /// The remainders at `size` plus each small count, where they are slow to compute.
    small: [[f64; 3]; SERIES_START as usize],
}

pub(super) const DISPERSION: Auxiliary = Auxiliary {
    name: "dispersion",
    constraint: Constraint::Positive,
    is_scale: false,
    // Its square root is half-Normal, so it lets counts be as near to Poisson as they are. Counts
    // that are mostly zero need dispersions of up to a hundred.
    default_prior: ("Gamma", &[0.5, 0.01]),
    upper_tail: UpperTail::PositiveRows,
    limit: Some(Limit {
        value: 0.0,
        family: Name::Poisson,
        note: "the counts vary no more than Poisson ones, and this is the Poisson fit",
    }),
    // A large count that the fit can pass through makes a false maximum at low dispersion.
    starts: &[0.05, 3.0],
};

impl Family for NegativeBinomial {
    const DECLARATION: &Declaration = &Declaration {
        name: "negative_binomial",
        title: "Negative binomial regression",
        support: Support::Counts,
        weights: Weights::Power,
        links: Links::Only(&log::LINK),
        auxiliaries: &[DISPERSION],
        quasi_title: None,
    };

    fn new(_: &Link, logs: &[f64]) -> Self {
        let (size, mut small) = ((-logs[0]).exp(), [[0.0; 3]; SERIES_START as usize]);
        for count in (0..small.len()).rev() {
            let z = size + count as f64;
            small[count] = match small.get(count + 1) {
                Some(&above) if z < SERIES_START => step_down(z, above),
                _ => remainder(z),
            };
        }
        Self { size, small }
    }

    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        let dispersion = logs[0].exp();
        let size = dispersion.recip();
        let (upper, lower, share) =
            (remainders(row.y + size), remainders(size), size / (row.y + size));
        let second = (upper[2] - upper[1]) * share * share - (lower[2] - lower[1]);
        terms(row, size, dispersion, [upper[0] - lower[0], upper[1] * share - lower[1], second])
    }

    fn constant(y: f64, trials: f64) -> f64 {
        Poisson::constant(y, trials)
    }

    fn sd(&self, predictor: f64, _: f64) -> f64 {
        let mean = predictor.exp();
        mean.sqrt() * (1.0 + mean / self.size).sqrt()
    }

    fn cdf(&self, y: f64, predictor: f64, _: f64) -> f64 {
        // Squares overflow beyond 1e154. Long before, only the count's ratio to the mean matters.
        let unit = (y / 1e100).max(1.0);
        beta_cdf(self.size, y / unit + 1.0, self.size / (predictor.exp() / unit))
    }

    fn draw(&self, mean: f64, trials: f64, random: &mut Random) -> f64 {
        let multiple = rand_distr::Gamma::new(self.size, self.size.recip())
            .map_or(1.0, |gamma| random.sample(gamma));
        Poisson.draw(if multiple > 0.0 { mean * multiple } else { 0.0 }, trials, random)
    }

    /// By the method of moments.
    fn start(rows: &[Fitted]) -> Vec<Start> {
        let total = |term: fn(&Fitted) -> f64| rows.iter().map(term).sum::<f64>();
        let typical = (total(|row| row.mean) / rows.len() as f64).max(1.0);
        let excess = total(|row| (row.y - row.mean).powi(2) - row.y);
        let value = excess / total(|row| row.mean.powi(2)).max(1e-300);
        vec![Start { value: value.max(0.1 / typical).min(10.0), low: 1e-8 / typical, high: 1e12 }]
    }

    #[inline(always)]
    fn recurrence<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Option<[Lanes<S, N>; 2]> {
        let mean = row.predictor.exp();
        let share = mean / (mean + self.size);
        Some([share, share * (self.size - 1.0)])
    }
}

impl Loss for NegativeBinomial {
    const AUXILIARIES: usize = 1;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let (size, mut gamma) = (self.size, [row.y; 3]);
        for (lane, &count) in row.y.values().iter().enumerate() {
            let found =
                self.small.get(count as usize).copied().unwrap_or_else(|| remainder(size + count));
            for order in 0..3 {
                gamma[order].values_mut()[lane] = found[order] - self.small[0][order];
            }
        }
        let [size, dispersion] = row.y.constants([size, size.recip()]);
        terms(row, size, dispersion, [gamma[0], gamma[1] * size, gamma[2] * size * size])
    }
}

/// `gamma` is the remainder at `y + size` less that at `size`, with its derivatives by `size` times
/// `size` and its square.
#[inline(always)]
fn terms<S: Simd, const N: usize>(
    row: Row<S, N>,
    size: Lanes<S, N>,
    dispersion: Lanes<S, N>,
    gamma: [Lanes<S, N>; 3],
) -> Terms<S, N> {
    let y = row.y;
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
    let first = log_ratio * size - pull + fraction * 0.5 + gamma[1];
    let second = pull * pull / observed + fraction * (fraction * 0.5 - 1.0) + gamma[2];
    Terms::new(loss, -pull, observed * share * mean * share * size)
        .with_auxiliary(first, pull * mean * share, -first - second)
        .weighted(row.weight)
}
