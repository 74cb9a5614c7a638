//! Positive amounts of variance `mean^2 / shape`, with a log link.

use pulp::Simd;
use rand::RngExt;

use super::{Auxiliary, Declaration, Family, Fitted, Links, Start, Support, UpperTail, Weights};
use crate::constraint::Constraint;
use crate::link::{Link, log};
use crate::loss::{Loss, Row, Terms};
use crate::numeric::special::{LOG_ROOT_TWO_PI, gamma_tails};
use crate::numeric::stirling::remainder;
use crate::runtime::Random;

pub struct Gamma {
    shape: f64,
    /// The part of the loss that holds only the shape, with two derivatives by its logarithm.
    /// Stirling's remainder keeps it from cancelling at large shapes.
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
        let [value, first, second] = remainder(shape);
        let normaliser =
            [value - 0.5 * logs[0], first * shape - 0.5, (first + second * shape) * shape];
        Self { shape, normaliser }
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
        let (log_ratio, [value, first, second]) = (row.y.ln() - row.predictor, self.normaliser);
        let half_deviance = log_ratio.exp_less_tangent();
        let (misfit, gradient) =
            (half_deviance * self.shape, (half_deviance + log_ratio) * -self.shape);
        Terms::new(misfit + value, gradient, log_ratio.exp() * self.shape)
            .with_auxiliary(misfit + first, gradient, misfit + second)
            .weighted(row.weight)
    }
}
