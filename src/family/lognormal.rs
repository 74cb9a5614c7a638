//! Positive amounts whose logarithms are Normal. The linear predictor is the log of the median.

use pulp::Simd;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::censoring::Latent;
use super::{Auxiliary, Declaration, Family, Fitted, Links, SIGMA, Start, Support, Weights};
use crate::link::{Link, Probability, log, probit};
use crate::loss::{Loss, MAX_AUXILIARIES, Row, Terms};
use crate::numeric::Lanes;
use crate::numeric::special::{LOG_ROOT_TWO_PI, normal_cdf};
use crate::runtime::Random;

pub struct LogNormal {
    sigma: f64,
    log_sigma: f64,
}

impl Family for LogNormal {
    const DECLARATION: &Declaration = &Declaration {
        name: "lognormal",
        title: "Log-normal regression",
        support: Support::Positive,
        weights: Weights::Power,
        links: Links::Only(&log::LINK),
        auxiliaries: &[Auxiliary {
            is_scale: false,
            default_prior: ("Exponential", &[0.25]),
            ..SIGMA
        }],
        quasi_title: None,
    };

    const HAS_MEAN_RATIO: bool = true;
    const LATENT: Option<Latent> = Some(Latent { noise: &probit::LINK, power: 1.0 });

    #[inline(always)]
    fn tails<S: Simd, const N: usize>(noise: Lanes<S, N>) -> [Lanes<S, N>; 2] {
        let [below, above] = probit::Probit::logs(noise);
        [below[0], above[0]]
    }

    fn new(_: &Link, logs: &[f64]) -> Self {
        Self { sigma: logs[0].exp(), log_sigma: logs[0] }
    }

    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        terms(row, row.y.ln(), logs[0], (logs[0] * -2.0).exp())
    }

    fn constant(y: f64, _: f64) -> f64 {
        -y.ln() - LOG_ROOT_TWO_PI
    }

    fn mean_ratio(&self) -> f64 {
        (0.5 * self.sigma.powi(2)).exp()
    }

    fn sd(&self, predictor: f64, _: f64) -> f64 {
        predictor.exp() * self.mean_ratio() * self.sigma.powi(2).exp_m1().sqrt()
    }

    fn cdf(&self, y: f64, predictor: f64, _: f64) -> f64 {
        normal_cdf((y.ln() - predictor) / self.sigma)
    }

    fn draw(&self, median: f64, _: f64, random: &mut Random) -> f64 {
        let noise = self.sigma * random.sample::<f64, _>(StandardNormal);
        (median * noise.exp()).max(f64::MIN_POSITIVE)
    }

    fn start(rows: &[Fitted]) -> Vec<Start> {
        vec![Start { value: Fitted::log_spread(rows).max(1e-6), low: 1e-12, high: 1e4 }]
    }
}

impl Loss for LogNormal {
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
        terms(row, log_y, row.y.constant(self.log_sigma), row.y.constant(self.sigma.powi(-2)))
    }
}

#[inline(always)]
fn terms<S: Simd, const N: usize>(
    row: Row<S, N>,
    log_y: Lanes<S, N>,
    log_sigma: Lanes<S, N>,
    precision: Lanes<S, N>,
) -> Terms<S, N> {
    let excess = row.predictor - log_y;
    let gradient = excess * precision;
    let square = gradient * excess;
    Terms::new(square * 0.5 + log_sigma, gradient, precision)
        .with_auxiliary(-square + 1.0, gradient * -2.0, square * 2.0)
        .weighted(row.weight)
}
