//! Amounts that may be zero, of variance `dispersion * mean^power`, with a log link.
//!
//! Each is the total of a Poisson number of Gamma claims. Its loss is half its deviance over the
//! dispersion, less the log density that it would have at a mean of its own value.

use pulp::{Scalar, Simd};
use rand::RngExt;

use super::claims::Claims;
use super::poisson::Poisson;
use super::{Auxiliary, Declaration, Family, Fitted, Links, Start, Support, UpperTail, Weights};
use crate::constraint::Constraint;
use crate::link::{Link, log};
use crate::loss::{Loss, MAX_AUXILIARIES, Row, Terms};
use crate::numeric::Lanes;
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::runtime::Random;

/// Nearer to one, the density has a spike at each multiple of a claim.
const POWERS: [f64; 2] = [1.01, 1.99];

pub struct Tweedie {
    dispersion: f64,
    power: f64,
    /// The log of the expected number of claims, at a mean of one.
    log_rate: f64,
    claims: Claims,
}

const DISPERSION: Auxiliary = Auxiliary {
    name: "dispersion",
    constraint: Constraint::Positive,
    is_scale: false,
    // Its unit is a power of the response's, so only this shape suits every unit.
    default_prior: ("LogUniform", &[1e-30, 1e30]),
    upper_tail: UpperTail::PositiveRows,
    limit: None,
    starts: &[1.0],
};

const POWER: Auxiliary = Auxiliary {
    name: "power",
    constraint: Constraint::Positive,
    is_scale: false,
    default_prior: ("Uniform", &POWERS),
    upper_tail: UpperTail::Bounded([1.0, 2.0]),
    limit: None,
    starts: &[1.5],
};

impl Tweedie {
    fn expected_claims(&self, log_mean: f64) -> f64 {
        ((2.0 - self.power) * log_mean + self.log_rate).exp()
    }
}

impl Family for Tweedie {
    const DECLARATION: &Declaration = &Declaration {
        name: "tweedie",
        title: "Tweedie regression",
        support: Support::NonNegative,
        weights: Weights::Power,
        links: Links::Only(&log::LINK),
        auxiliaries: &[DISPERSION, POWER],
        quasi_title: None,
    };

    fn new(_: &Link, logs: &[f64]) -> Self {
        let power = Some(logs[1].exp()).filter(|&p| 1.0 < p && p < 2.0).unwrap_or(f64::NAN);
        let claims = Claims::new((2.0 - power) / (power - 1.0));
        Self { dispersion: logs[0].exp(), power, log_rate: -logs[0] - (2.0 - power).ln(), claims }
    }

    fn moved_to(&self, link: &'static Link, logs: &[f64]) -> Self {
        if logs[1].exp() != self.power {
            return Self::new(link, logs);
        }
        let log_rate = -logs[0] - (2.0 - self.power).ln();
        Self { dispersion: logs[0].exp(), log_rate, claims: self.claims.clone(), ..*self }
    }

    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        let mut terms = self.terms_under(row, -logs[0] - (2.0 - self.power).ln());
        // The series are prepared for one power, so a row with another goes alone.
        let first = logs[1].values()[0];
        if first.exp() != self.power || logs[1].values().iter().any(|&log| log != first) {
            for lane in 0..Lanes::<S, N>::WIDTH {
                let [y, predictor, logs @ ..] =
                    [row.y, row.predictor, logs[0], logs[1]].map(|own| own.values()[lane]);
                terms.set_lane(lane, self.alone([y, predictor], logs), row.weight.values()[lane]);
            }
        }
        terms
    }

    fn constant(y: f64, _: f64) -> f64 {
        if y > 0.0 { -y.ln() - 2.0 * LOG_ROOT_TWO_PI } else { 0.0 }
    }

    fn sd(&self, predictor: f64, _: f64) -> f64 {
        self.dispersion.sqrt() * (0.5 * self.power * predictor).exp()
    }

    fn cdf(&self, y: f64, predictor: f64, _: f64) -> f64 {
        let expected = self.expected_claims(predictor);
        self.claims.tail(expected * (y.ln() - predictor).exp(), expected, false)
    }

    fn survival(&self, y: f64, predictor: f64) -> f64 {
        let expected = self.expected_claims(predictor);
        match y > 0.0 {
            true => self.claims.tail(expected * (y.ln() - predictor).exp(), expected, true),
            false => 1.0,
        }
    }

    fn draw(&self, mean: f64, trials: f64, random: &mut Random) -> f64 {
        let expected = self.expected_claims(mean.ln());
        let shape = self.claims.shape * Poisson.draw(expected, trials, random);
        match rand_distr::Gamma::new(shape, mean / (expected * self.claims.shape)) {
            Ok(total) => random.sample(total).max(f64::MIN_POSITIVE),
            Err(_) if shape == 0.0 => 0.0,
            Err(_) => mean,
        }
    }

    /// By Pearson's statistic.
    fn start(rows: &[Fitted]) -> Vec<Start> {
        let square = |row: &Fitted| (row.y / row.mean - 1.0).powi(2) * row.mean.sqrt();
        let squares = Vec::from_iter(rows.iter().map(square).filter(|one| one.is_finite()));
        let value = (squares.iter().sum::<f64>() / squares.len() as f64).max(1e-100);
        let [low, high] = POWERS;
        vec![Start { value, low: 1e-200, high: 1e200 }, Start { value: 1.5, low, high }]
    }
}

impl Loss for Tweedie {
    const AUXILIARIES: usize = 2;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        self.terms_under(row, row.y.constant(self.log_rate))
    }
}

impl Tweedie {
    /// The terms of one row, at its own auxiliaries.
    #[inline(never)]
    fn alone(&self, [y, predictor]: [f64; 2], logs: [f64; 2]) -> Terms<Scalar> {
        let [y, predictor, one] = [y, predictor, 1.0].map(Lanes::single);
        self.moved_to(&log::LINK, &logs).terms(Row { y, predictor, weight: one, trials: one })
    }

    /// Derivatives are first by the log dispersion `s`, and by the log-odds `v` of `power - 1`. The
    /// claims' shape is `exp(-v)`.
    #[inline(always)]
    fn terms_under<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        log_rate: Lanes<S, N>,
    ) -> Terms<S, N> {
        let (y, zero) = (row.y, row.y.constant(0.0));
        let (a, q, shape) = (2.0 - self.power, self.power - 1.0, self.claims.shape);
        let (w, turn) = (a * q, a - q);
        // A zero's loss is its expected number of claims, which fits the same formulas.
        let log_y = y.if_equal(0.0, row.predictor, y.ln());
        let log_count = log_y * a + log_rate;
        let count = log_count.exp();
        let (count_v, count_vv) = (log_y * -w + q, log_y * (-w * turn) + w);

        // Half the deviance over the dispersion is `count` times this gap.
        let r = row.predictor - log_y;
        let (upper, lower, u) = ((r * a).exp_less_tangent(), (r * -q).exp_less_tangent(), r * -w);
        let (up, down) = (upper + r * a, lower - r * q);
        let (both, spread) = (up + down * shape, up - down);
        let gap = y.if_equal(0.0, zero + 1.0, upper + lower * shape);
        let gap_r = y.if_equal(0.0, zero + a, spread * a);
        let gap_rr = y.if_equal(0.0, zero + a * a, (up * a + down * q + 1.0) * a);
        let gap_rv = y.if_equal(0.0, zero - w, spread * (u * a - w));
        let gap_v = u * both - lower * shape;
        let gap_vv =
            u * (both * turn + u * (both + (1.0 + shape))) + (lower - u * down * 2.0) * shape;
        let (misfit, gradient) = (count * gap, count * gap_r);
        let misfit_v = count * (count_v * gap + gap_v);
        let misfit_vv =
            count * ((count_vv + count_v * count_v) * gap + count_v * gap_v * 2.0 + gap_vv);

        let log_count = log_count.unless_zero(y * row.weight);
        let mut own = log_count.compiled_apart(
            #[inline(always)]
            move || self.claims.log_density(log_count),
        );
        for part in &mut own {
            *part = part.unless_zero(y);
        }
        let [own, own_c, own_v, own_cc, own_cv, own_vv] = own;
        let mixed = own_cc * count_v + own_cv;
        let by_v = misfit_v - own_c * count_v - own_v;
        let by_vv = misfit_vv - (mixed + own_cv) * count_v - own_c * count_vv - own_vv;

        let stretch = self.power / w;
        let mut terms = Terms::new(misfit - own, gradient, count * gap_rr).with_auxiliary(
            own_c - misfit,
            -gradient,
            misfit - own_cc,
        );
        terms.auxiliary_gradient[1] = by_v * stretch;
        terms.cross[1] = count * (count_v * gap_r + gap_rv) * stretch;
        terms.auxiliary_curvature[1] = (mixed - misfit_v) * stretch;
        terms.auxiliary_curvature[2] = (by_vv - by_v * turn) * (stretch * stretch) + by_v * stretch;
        terms.weighted(row.weight)
    }
}
