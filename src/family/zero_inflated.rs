//! Counts that are zero with probability `zero`, and otherwise follow another family. The linear
//! predictor is the log of that family's mean.

use pulp::Simd;
use rand::RngExt;

use super::negative_binomial::{DISPERSION, NegativeBinomial};
use super::poisson::Poisson;
use super::{Auxiliary, Declaration, Family, Fitted, Limit, Name, Start, UpperTail};
use crate::constraint::Constraint;
use crate::link::Link;
use crate::loss::{Column, HELD, Held, Loss, MAX_AUXILIARIES, Observed, Row, Terms};
use crate::numeric::Lanes;
use crate::runtime::{BLOCK_ROWS, Random};

/// The product of one lane's share of a block of these does not underflow.
const MIN_FACTOR: f64 = 1e-4;
const _: () = assert!(BLOCK_ROWS / HELD * 4 < 300);

pub struct ZeroInflated<F> {
    zero: f64,
    /// The logarithm of its complement.
    log_rest: f64,
    counts: F,
}

pub type ZeroInflatedPoisson = ZeroInflated<Poisson>;
pub type ZeroInflatedNegativeBinomial = ZeroInflated<NegativeBinomial>;

const ZERO: Auxiliary = Auxiliary {
    name: "zero",
    constraint: Constraint::Positive,
    is_scale: false,
    default_prior: ("Uniform", &[0.0, 1.0]),
    upper_tail: UpperTail::Bounded([0.0, 1.0]),
    limit: None,
    starts: &[0.2],
};

/// A family of counts, with at most one auxiliary, and what it is called once inflated.
pub trait Inflatable: Family {
    const INFLATED: &Declaration;
}

impl Inflatable for Poisson {
    const INFLATED: &Declaration = &Declaration {
        name: "zero_inflated_poisson",
        title: "Zero-inflated Poisson regression",
        auxiliaries: &[Auxiliary {
            limit: Some(Limit {
                value: 0.0,
                family: Name::Poisson,
                note: "there are no zeros to spare, and this is the Poisson fit",
            }),
            ..ZERO
        }],
        ..*NegativeBinomial::DECLARATION
    };
}

impl Inflatable for NegativeBinomial {
    const INFLATED: &Declaration = &Declaration {
        name: "zero_inflated_negative_binomial",
        title: "Zero-inflated negative binomial regression",
        auxiliaries: &[
            ZERO,
            Auxiliary {
                limit: Some(Limit {
                    value: 0.0,
                    family: Name::ZeroInflatedPoisson,
                    note: "the counts vary no more than Poisson ones",
                }),
                ..DISPERSION
            },
        ],
        ..*NegativeBinomial::DECLARATION
    };
}

impl<F: Inflatable> Family for ZeroInflated<F> {
    const DECLARATION: &Declaration = F::INFLATED;
    const HAS_MEAN_RATIO: bool = true;

    fn new(link: &'static Link, logs: &[f64]) -> Self {
        let zero = logs[0].exp();
        Self { zero, log_rest: (-zero).ln_1p(), counts: F::new(link, &logs[1..]) }
    }

    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        let own = self.counts.terms_at(Row { weight: row.y.constant(1.0), ..row }, [logs[1]; 2]);
        let (zero, rest) = (logs[0].exp(), -logs[0].exp_less_tangent() - logs[0]);
        terms(row, own, [zero, zero / rest, rest.ln()])
    }

    fn constant(y: f64, trials: f64) -> f64 {
        F::constant(y, trials)
    }

    fn mean_ratio(&self) -> f64 {
        1.0 - self.zero
    }

    fn sd(&self, predictor: f64, trials: f64) -> f64 {
        let between = self.zero.sqrt() * predictor.exp();
        (1.0 - self.zero).sqrt() * self.counts.sd(predictor, trials).hypot(between)
    }

    fn cdf(&self, y: f64, predictor: f64, trials: f64) -> f64 {
        self.zero + (1.0 - self.zero) * self.counts.cdf(y, predictor, trials)
    }

    fn draw(&self, mean: f64, trials: f64, random: &mut Random) -> f64 {
        let is_extra = random.random::<f64>() < self.zero;
        if is_extra { 0.0 } else { self.counts.draw(mean, trials, random) }
    }

    /// The zeros that a Poisson fit does not expect, less some that dispersion may explain.
    fn start(rows: &[Fitted]) -> Vec<Start> {
        let excess = rows.iter().map(|row| f64::from(row.y == 0.0) - (-row.mean).exp());
        let share = excess.sum::<f64>() / rows.len() as f64 / Self::AUXILIARIES as f64;
        let zero = Start { value: share.clamp(0.05, 0.9), low: 1e-12, high: 1.0 - 1e-12 };
        [vec![zero], F::start(rows)].concat()
    }
}

impl<F: Inflatable> Loss for ZeroInflated<F> {
    const AUXILIARIES: usize = 1 + F::AUXILIARIES;
    const CONVEX: bool = false;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let own = self.counts.terms(Row { weight: row.y.constant(1.0), ..row });
        terms(row, own, row.y.constants([self.zero, self.zero / (1.0 - self.zero), self.log_rest]))
    }

    /// Without weights, one logarithm of a product replaces one for each zero.
    #[inline(always)]
    fn total_loss<S: Simd>(&self, simd: S, observed: &Observed, predictor: &Column) -> f64 {
        if !observed.single || self.zero < MIN_FACTOR {
            return observed.sum_losses(simd, self, std::slice::from_ref(predictor));
        }
        let zero = Held::zeros(simd);
        let (mut sum, mut product) = (Lanes::splat(simd, 0.0), zero + 1.0);
        for index in observed.groups::<S>() {
            let row = observed.row::<S, HELD>(simd, predictor, index);
            let as_count = (self.counts.terms(row).loss - self.log_rest).unless_zero(row.weight);
            let chance = as_count.quick_exp_of_minus_abs() + self.zero;
            // Rows that do not count hold zeros too.
            let is_zero = row.y.if_equal(0.0, row.weight, zero);
            sum = sum + is_zero.if_equal(0.0, as_count, zero).folded();
            product = is_zero.if_equal(0.0, product, product * chance);
        }
        sum.sum() - product.ln().folded().sum()
    }
}

/// From the counts' `own` terms, and the probability of an extra zero, its odds, and the logarithm
/// of its complement.
#[inline(always)]
fn terms<S: Simd, const N: usize>(
    row: Row<S, N>,
    own: Terms<S, N>,
    [zero, odds, log_rest]: [Lanes<S, N>; 3],
) -> Terms<S, N> {
    let (y, one) = (row.y, row.y.constant(1.0));
    let as_count = own.loss - log_rest;
    let chance = (-as_count).exp();
    let total = chance + zero;
    // The probabilities that the row is one of the counts, and that it is an extra zero.
    let share = y.if_equal(0.0, chance / total, one);
    let extra = y.if_equal(0.0, total.recip() * zero, y.constant(0.0));
    let (slope, other) =
        (own.gradient.unless_zero(share), own.auxiliary_gradient[0].unless_zero(share));
    let (doubt, by_zero) = (share * extra, share * odds - extra);
    let mut terms = Terms::new(
        y.if_equal(0.0, -total.ln(), as_count),
        share * slope,
        share * own.curvature.unless_zero(share) - doubt * slope * slope,
    )
    .with_auxiliary(by_zero, doubt * slope * -(odds + 1.0), by_zero * (by_zero + 1.0));
    terms.auxiliary_gradient[1] = share * other;
    terms.cross[1] = share * own.cross[0].unless_zero(share) - doubt * slope * other;
    terms.auxiliary_curvature[1] = doubt * other * -(odds + 1.0);
    terms.auxiliary_curvature[2] =
        share * own.auxiliary_curvature[0].unless_zero(share) - doubt * other * other;
    terms.weighted(row.weight)
}
