//! Proportions strictly between zero and one, of variance `mean (1 - mean) / (1 + precision)`.
//!
//! Stirling's formula turns the log density into `precision` times a Kullback-Leibler divergence,
//! and remainders, none of which cancel at a large precision.

use pulp::Simd;
use rand::RngExt;

use super::{Auxiliary, Declaration, Family, Fitted, Links, Start, Support, UpperTail, Weights};
use crate::constraint::Constraint;
use crate::link::{Link, logit};
use crate::loss::{Loss, MAX_AUXILIARIES, Row, Terms};
use crate::numeric::Lanes;
use crate::numeric::special::{LOG_ROOT_TWO_PI, beta_cdf};
use crate::numeric::stirling::remainders;
use crate::runtime::Random;

/// Beyond these log-odds, the smaller of the Beta distribution's shapes could underflow.
const MAX_LOG_ODDS: f64 = 600.0;

pub struct Beta {
    precision: f64,
    normaliser: [f64; 3],
}

const PRECISION: Auxiliary = Auxiliary {
    name: "precision",
    constraint: Constraint::Positive,
    is_scale: false,
    // As for the Gamma family's shape, the noise may be as small as it is.
    default_prior: ("InverseGamma", &[0.5, 0.01]),
    upper_tail: UpperTail::Exponential,
    limit: None,
    starts: &[10.0],
};

impl Beta {
    fn shapes(&self, predictor: f64) -> [f64; 2] {
        [-predictor, predictor].map(|log| self.precision / (1.0 + log.min(MAX_LOG_ODDS).exp()))
    }
}

/// The part of the loss that holds only the precision, with two derivatives by its logarithm.
#[inline(always)]
fn normaliser<S: Simd, const N: usize>(
    log: Lanes<S, N>,
    precision: Lanes<S, N>,
) -> [Lanes<S, N>; 3] {
    let [value, first, second] = remainders(precision);
    [-value - log * 0.5, -first - 0.5, -second]
}

impl Family for Beta {
    const DECLARATION: &Declaration = &Declaration {
        name: "beta",
        title: "Beta regression",
        support: Support::Proportions,
        weights: Weights::Power,
        links: Links::Only(&logit::LINK),
        auxiliaries: &[PRECISION],
        quasi_title: None,
    };

    fn new(_: &Link, logs: &[f64]) -> Self {
        let precision = logs[0].exp();
        let normaliser = normaliser(Lanes::single(logs[0]), Lanes::single(precision));
        Self { precision, normaliser: normaliser.map(Lanes::sum) }
    }

    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        let precision = logs[0].exp();
        terms(row, precision, normaliser(logs[0], precision))
    }

    fn constant(y: f64, _: f64) -> f64 {
        -y.ln() - (-y).ln_1p() - LOG_ROOT_TWO_PI
    }

    fn sd(&self, predictor: f64, _: f64) -> f64 {
        let [a, b] = self.shapes(predictor).map(f64::sqrt);
        a * b / (self.precision * (1.0 + self.precision).sqrt())
    }

    fn cdf(&self, y: f64, predictor: f64, _: f64) -> f64 {
        let [a, b] = self.shapes(predictor);
        beta_cdf(a, b, y / (1.0 - y))
    }

    fn survival(&self, y: f64, predictor: f64) -> f64 {
        self.cdf(1.0 - y, -predictor, 1.0)
    }

    fn draw(&self, mean: f64, _: f64, random: &mut Random) -> f64 {
        let found = rand_distr::Beta::new(mean * self.precision, (1.0 - mean) * self.precision)
            .map_or(mean, |beta| random.sample(beta));
        // A draw can round to either end, which the family does not allow.
        found.clamp(f64::MIN_POSITIVE, 1f64.next_down())
    }

    /// By the method of moments.
    fn start(rows: &[Fitted]) -> Vec<Start> {
        let total = |term: fn(&Fitted) -> f64| rows.iter().map(term).sum::<f64>();
        let ratio =
            total(|row| row.mean * (1.0 - row.mean)) / total(|row| (row.y - row.mean).powi(2));
        vec![Start { value: (ratio - 1.0).clamp(0.1, 1e12), low: 1e-8, high: 1e24 }]
    }
}

impl Loss for Beta {
    const AUXILIARIES: usize = 1;
    const CONVEX: bool = false;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        terms(row, row.y.constant(self.precision), row.y.constants(self.normaliser))
    }
}

#[inline(always)]
fn terms<S: Simd, const N: usize>(
    row: Row<S, N>,
    precision: Lanes<S, N>,
    normaliser: [Lanes<S, N>; 3],
) -> Terms<S, N> {
    let predictor = row.predictor.at_least(-MAX_LOG_ODDS).at_most(MAX_LOG_ODDS);
    let odds = predictor.exp_of_minus_abs();
    let likely = (odds + 1.0).recip();
    let (unlikely, log_likely) = (odds * likely, -odds.ln_1p_given(likely));
    let mean = predictor.if_below(0.0, unlikely, likely);
    let rest = predictor.if_below(0.0, likely, unlikely);
    let log_mean = log_likely + predictor.at_most(0.0);
    let log_rest = log_likely - predictor.at_least(0.0);
    let (of_mean, of_rest) = (row.y.ln() - log_mean, (-row.y).ln_1p() - log_rest);
    let misfit =
        (mean * of_mean.exp_less_tangent() + rest * of_rest.exp_less_tangent()) * precision;

    let (a, b) = (remainders(mean * precision), remainders(rest * precision));
    let (variance, [value, first, second]) = (mean * rest, normaliser);
    let pull = variance * (of_rest - of_mean) * precision;
    let curvature = variance * (-a[1] - b[1] + (precision + 1.0))
        + (rest - mean) * pull
        + (rest * rest * a[2] + mean * mean * b[2]);
    Terms::new(
        misfit + a[0] + b[0] - (log_mean + log_rest) * 0.5 + value,
        pull + rest * (a[1] - 0.5) - mean * (b[1] - 0.5),
        curvature,
    )
    .with_auxiliary(
        misfit + a[1] + b[1] + first,
        pull + rest * a[2] - mean * b[2],
        misfit + a[2] + b[2] + second,
    )
    .weighted(row.weight)
}
