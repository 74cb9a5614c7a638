//! Positive amounts of variance `mean^2 / shape`, with a log link.

use pulp::Simd;
use rand::RngExt;

use super::{Auxiliary, Declaration, Family, Fitted, Links, Start, Support, UpperTail, Weights};
use crate::constraint::Constraint;
use crate::link::{Link, log};
use crate::loss::{Loss, MAX_AUXILIARIES, Row, Terms};
use crate::numeric::Lanes;
use crate::numeric::special::{LOG_ROOT_TWO_PI, gamma_tails};
use crate::numeric::stirling::remainders;
use crate::runtime::Random;

pub struct Gamma {
    shape: f64,
    normaliser: [f64; 3],
}

const SHAPE: Auxiliary = Auxiliary {
    name: "shape",
    constraint: Constraint::Positive,
    is_scale: false,
    // The coefficient of variation is then half-Normal, so the noise may be as small as it is.
    default_prior: ("InverseGamma", &[0.5, 0.01]),
    upper_tail: UpperTail::Exponential,
    limit: None,
    starts: &[1.0],
};

/// The part of the loss that holds only the shape, with two derivatives by its logarithm. Stirling's
/// remainder keeps it from cancelling at large shapes.
#[inline(always)]
fn normaliser<S: Simd, const N: usize>(log: Lanes<S, N>, shape: Lanes<S, N>) -> [Lanes<S, N>; 3] {
    let [value, first, second] = remainders(shape);
    [value - log * 0.5, first - 0.5, second]
}

impl Family for Gamma {
    const DECLARATION: &Declaration = &Declaration {
        name: "gamma",
        title: "Gamma regression",
        support: Support::Positive,
        weights: Weights::Power,
        links: Links::Only(&log::LINK),
        auxiliaries: &[SHAPE],
        quasi_title: None,
    };

    fn new(_: &Link, logs: &[f64]) -> Self {
        let shape = logs[0].exp();
        Self {
            shape,
            normaliser: normaliser(Lanes::single(logs[0]), Lanes::single(shape)).map(Lanes::sum),
        }
    }

    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        let shape = logs[0].exp();
        terms(row, row.y.ln(), shape, normaliser(logs[0], shape))
    }

    fn constant(y: f64, _: f64) -> f64 {
        -y.ln() - LOG_ROOT_TWO_PI
    }

    fn sd(&self, predictor: f64, _: f64) -> f64 {
        predictor.exp() / self.shape.sqrt()
    }

    fn cdf(&self, y: f64, predictor: f64, _: f64) -> f64 {
        gamma_tails(self.shape, self.shape * (y.ln() - predictor).exp())[0]
    }

    fn survival(&self, y: f64, predictor: f64) -> f64 {
        gamma_tails(self.shape, self.shape * (y.ln() - predictor).exp())[1]
    }

    fn draw(&self, mean: f64, _: f64, random: &mut Random) -> f64 {
        let multiple = rand_distr::Gamma::new(self.shape, self.shape.recip())
            .map_or(f64::NAN, |gamma| random.sample(gamma));
        // Under a tiny shape, a draw can round to zero, which the family does not allow.
        (mean * multiple).max(f64::MIN_POSITIVE)
    }

    /// By the method of moments.
    fn start(rows: &[Fitted]) -> Vec<Start> {
        let squares = rows.iter().map(|row| (row.y / row.mean - 1.0).powi(2)).sum::<f64>();
        let value = (rows.len() as f64 / squares).clamp(0.1, 1e12);
        vec![Start { value, low: 1e-8, high: 1e24 }]
    }
}

impl Loss for Gamma {
    const AUXILIARIES: usize = 1;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        self.terms_given(row, row.y.ln())
    }

    #[inline(always)]
    fn terms_given<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        log_y: Lanes<S, N>,
    ) -> Terms<S, N> {
        terms(row, log_y, row.y.constant(self.shape), row.y.constants(self.normaliser))
    }
}

#[inline(always)]
fn terms<S: Simd, const N: usize>(
    row: Row<S, N>,
    log_y: Lanes<S, N>,
    shape: Lanes<S, N>,
    normaliser: [Lanes<S, N>; 3],
) -> Terms<S, N> {
    let (log_ratio, [value, first, second]) = (log_y - row.predictor, normaliser);
    let half_deviance = log_ratio.exp_less_tangent();
    let (misfit, gradient) = (half_deviance * shape, (half_deviance + log_ratio) * -shape);
    Terms::new(misfit + value, gradient, log_ratio.exp() * shape)
        .with_auxiliary(misfit + first, gradient, misfit + second)
        .weighted(row.weight)
}
