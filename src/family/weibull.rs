//! Times that exceed `t` with probability `exp(-(t / scale)^shape)`. The linear predictor is the
//! log of the scale.

use libm::lgamma;
use pulp::Simd;
use rand::RngExt;
use rand_distr::Exp1;

use super::censoring::Latent;
use super::{Auxiliary, Declaration, Family, Fitted, Links, Start, Support, UpperTail, Weights};
use crate::constraint::Constraint;
use crate::link::{Link, Probability, cloglog, log};
use crate::loss::{Loss, MAX_AUXILIARIES, Row, Terms};
use crate::numeric::Lanes;
use crate::runtime::Random;

/// The sd of the logarithm, at a shape of one.
const LOG_SD: f64 = 1.282_549_830_161_864;

pub struct Weibull {
    shape: f64,
    log_shape: f64,
}

const SHAPE: Auxiliary = Auxiliary {
    name: "shape",
    constraint: Constraint::Positive,
    is_scale: false,
    // Its reciprocal, which scales the noise in the logarithm, is then exponential.
    default_prior: ("InverseGamma", &[1.0, 0.25]),
    upper_tail: UpperTail::Exponential,
    limit: None,
    starts: &[1.0],
};

impl Family for Weibull {
    const DECLARATION: &Declaration = &Declaration {
        name: "weibull",
        title: "Weibull regression",
        support: Support::Positive,
        weights: Weights::Power,
        links: Links::Only(&log::LINK),
        auxiliaries: &[SHAPE],
        quasi_title: None,
    };

    const HAS_MEAN_RATIO: bool = true;
    const LATENT: Option<Latent> = Some(Latent { noise: &cloglog::LINK, power: -1.0 });

    #[inline(always)]
    fn tails<S: Simd, const N: usize>(noise: Lanes<S, N>) -> [Lanes<S, N>; 2] {
        let [below, above] = cloglog::Cloglog::logs(noise);
        [below[0], above[0]]
    }

    #[inline(always)]
    fn exact_and_censored<S: Simd, const N: usize>(
        &self,
        _: Row<S, N>,
        _: Lanes<S, N>,
        noise: Lanes<S, N>,
    ) -> [Lanes<S, N>; 2] {
        let hazard = noise.quick_exp();
        [hazard - noise - (1.0 + self.log_shape), hazard]
    }

    fn new(_: &Link, logs: &[f64]) -> Self {
        Self { shape: logs[0].exp(), log_shape: logs[0] }
    }

    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        terms(row, row.y.ln(), logs[0], logs[0].exp())
    }

    fn constant(y: f64, _: f64) -> f64 {
        -y.ln() - 1.0
    }

    fn mean_ratio(&self) -> f64 {
        lgamma(1.0 + self.shape.recip()).exp()
    }

    fn sd(&self, predictor: f64, _: f64) -> f64 {
        let spread = self.shape.recip();
        // The difference cancels at a large shape, where its leading term is enough.
        let variation = match spread < 1e-5 {
            true => LOG_SD * spread,
            false => (lgamma(1.0 + 2.0 * spread) - 2.0 * lgamma(1.0 + spread)).exp_m1().sqrt(),
        };
        predictor.exp() * self.mean_ratio() * variation
    }

    fn cdf(&self, y: f64, predictor: f64, _: f64) -> f64 {
        -(-(self.shape * (y.ln() - predictor)).exp()).exp_m1()
    }

    #[inline(always)]
    fn cdf_of_rows<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Lanes<S, N> {
        let hazard = ((row.y.ln() - row.predictor) * self.shape).exp();
        hazard.if_below(0.3, hazard - (-hazard).exp_less_tangent(), -(-hazard).exp() + 1.0)
    }

    fn draw(&self, scale: f64, _: f64, random: &mut Random) -> f64 {
        (scale * random.sample::<f64, _>(Exp1).powf(self.shape.recip())).max(f64::MIN_POSITIVE)
    }

    fn start(rows: &[Fitted]) -> Vec<Start> {
        vec![Start { value: (LOG_SD / Fitted::log_spread(rows)).min(1e6), low: 1e-4, high: 1e12 }]
    }
}

impl Loss for Weibull {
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
        terms(row, log_y, row.y.constant(self.log_shape), row.y.constant(self.shape))
    }
}

#[inline(always)]
fn terms<S: Simd, const N: usize>(
    row: Row<S, N>,
    log_y: Lanes<S, N>,
    log_shape: Lanes<S, N>,
    shape: Lanes<S, N>,
) -> Terms<S, N> {
    let z = (log_y - row.predictor) * shape;
    let (misfit, hazard) = (z.exp_less_tangent(), z.exp());
    let excess = misfit + z;
    let bend = z.mul_add(hazard, excess);
    Terms::new(misfit - log_shape, excess * -shape, hazard * (shape * shape))
        .with_auxiliary(z * excess - 1.0, bend * -shape, z * bend)
        .weighted(row.weight)
}
