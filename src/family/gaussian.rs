//! Normal noise of standard deviation `sigma / sqrt(weight)`.

use pulp::Simd;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::censoring::Latent;
use super::{Declaration, Family, Links, SIGMA, Support, Weights};
use crate::link::{Link, Probability, identity, probit};
use crate::loss::{Loss, MAX_AUXILIARIES, Row, Terms};
use crate::numeric::Lanes;
use crate::numeric::special::{LOG_ROOT_TWO_PI, normal_cdf};
use crate::runtime::Random;

pub struct Gaussian {
    log_sigma: f64,
    sigma: f64,
}

impl Family for Gaussian {
    const DECLARATION: &Declaration = &Declaration {
        name: "gaussian",
        title: "Linear regression",
        support: Support::Real,
        weights: Weights::Precision,
        links: Links::Only(&identity::LINK),
        auxiliaries: &[SIGMA],
        quasi_title: None,
    };

    const LATENT: Option<Latent> = Some(Latent { noise: &probit::LINK, power: 1.0 });

    #[inline(always)]
    fn tails<S: Simd, const N: usize>(noise: Lanes<S, N>) -> [Lanes<S, N>; 2] {
        let [below, above] = probit::Probit::logs(noise);
        [below[0], above[0]]
    }

    fn new(_: &Link, logs: &[f64]) -> Self {
        Self { log_sigma: logs[0], sigma: logs[0].exp() }
    }

    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        terms(row, logs[0], (-logs[0]).exp())
    }

    fn constant(_: f64, _: f64) -> f64 {
        -LOG_ROOT_TWO_PI
    }

    fn sd(&self, _: f64, _: f64) -> f64 {
        self.sigma
    }

    fn cdf(&self, y: f64, predictor: f64, _: f64) -> f64 {
        normal_cdf((y - predictor) / self.sigma)
    }

    fn draw(&self, mean: f64, _: f64, random: &mut Random) -> f64 {
        mean + self.sigma * random.sample::<f64, _>(StandardNormal)
    }
}

impl Loss for Gaussian {
    const AUXILIARIES: usize = 1;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        terms(row, row.y.constant(self.log_sigma), row.y.constant(self.sigma.recip()))
    }
}

/// `inverse` is that of sigma.
#[inline(always)]
fn terms<S: Simd, const N: usize>(
    row: Row<S, N>,
    log_sigma: Lanes<S, N>,
    inverse: Lanes<S, N>,
) -> Terms<S, N> {
    let z = (row.predictor - row.y) * inverse;
    let (gradient, square) = (z * row.weight * inverse, z * z * row.weight);
    Terms::new(square * 0.5 + log_sigma, gradient, row.weight * (inverse * inverse)).with_auxiliary(
        -square + 1.0,
        gradient * -2.0,
        square * 2.0,
    )
}
