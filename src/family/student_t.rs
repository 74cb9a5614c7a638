//! Noise that is `sigma` times Student's t with `df` degrees of freedom.

use pulp::Simd;
use rand::RngExt;

use super::{
    Auxiliary, Declaration, Family, Limit, Links, Name, SIGMA, Support, UpperTail, Weights,
};
use crate::constraint::Constraint;
use crate::link::{Link, identity};
use crate::loss::{Loss, MAX_AUXILIARIES, Row, Terms};
use crate::numeric::Lanes;
use crate::numeric::special::{LOG_ROOT_TWO_PI, beta_cdf};
use crate::numeric::stirling::remainders;
use crate::runtime::Random;

/// Beyond this square of a residual, a tail's probability is too small to find as a difference.
const MAX_CENTRAL_SQUARE: f64 = 12.0;

pub struct StudentT {
    df: f64,
    inverse_sigma: f64,
    floor: [f64; 3],
}

const DF: Auxiliary = Auxiliary {
    name: "df",
    constraint: Constraint::Positive,
    is_scale: false,
    // Lower, a few ties would make a spike at a sigma of zero. Higher, the noise is as good as Normal.
    default_prior: ("LogUniform", &[0.5, 100.0]),
    upper_tail: UpperTail::Level,
    limit: Some(Limit {
        value: f64::INFINITY,
        family: Name::Gaussian,
        note: "the residuals' tails are not heavy, and this is the Gaussian fit",
    }),
    starts: &[4.0],
};

/// The loss at a residual of zero, and its derivatives by the logarithm of `df`.
#[inline(always)]
fn floor<S: Simd, const N: usize>(log_sigma: Lanes<S, N>, df: Lanes<S, N>) -> [Lanes<S, N>; 3] {
    let (half, over) = (df * 0.5, (df + 1.0).recip());
    let (upper, lower, share) = (remainders(half + 0.5), remainders(half), df * over);
    let log_ratio = df.recip().ln_1p();
    // ln Γ(half + 1/2) - ln Γ(half) - ln(half) / 2, which vanishes in the Gaussian limit.
    let value = half * log_ratio - 0.5 + upper[0] - lower[0];
    let first = half * (log_ratio - over) + upper[1] * share - lower[1];
    let second = (upper[2] - upper[1]) * share * share - (lower[2] - lower[1]) - half * over * over;
    [log_sigma - value, -first, -first - second]
}

impl Family for StudentT {
    const DECLARATION: &Declaration = &Declaration {
        name: "student_t",
        title: "Student-t regression",
        support: Support::Real,
        weights: Weights::Power,
        links: Links::Only(&identity::LINK),
        auxiliaries: &[SIGMA, DF],
        quasi_title: None,
    };

    fn new(_: &Link, logs: &[f64]) -> Self {
        let df = logs[1].exp();
        let floor = floor(Lanes::single(logs[0]), Lanes::single(df)).map(Lanes::sum);
        Self { df, inverse_sigma: (-logs[0]).exp(), floor }
    }

    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        let df = logs[1].exp();
        terms(row, (-logs[0]).exp(), df, floor(logs[0], df))
    }

    fn constant(_: f64, _: f64) -> f64 {
        -LOG_ROOT_TWO_PI
    }

    fn sd(&self, _: f64, _: f64) -> f64 {
        (self.df / (self.df - 2.0).max(0.0)).sqrt() / self.inverse_sigma
    }

    fn cdf(&self, y: f64, predictor: f64, _: f64) -> f64 {
        let z = (y - predictor) * self.inverse_sigma;
        let tail = 0.5 * beta_cdf(0.5 * self.df, 0.5, self.df / (z * z));
        if z < 0.0 { tail } else { 1.0 - tail }
    }

    fn survival(&self, y: f64, predictor: f64) -> f64 {
        self.cdf(predictor, y, 1.0)
    }

    fn draw(&self, mean: f64, _: f64, random: &mut Random) -> f64 {
        let z = rand_distr::StudentT::new(self.df).map_or(f64::NAN, |noise| random.sample(noise));
        mean + z / self.inverse_sigma
    }

    /// By the hypergeometric series about the centre or about infinity, whichever is nearer. On
    /// vectors that takes a tenth of the time of the incomplete beta function.
    #[inline(always)]
    fn cdf_of_rows<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Lanes<S, N> {
        let (df, residual) = (self.df, row.y - row.predictor);
        let z = residual * self.inverse_sigma;
        let ratio = z * z * df.recip();
        let inner = (ratio + 1.0).recip();
        let central = (z * z).if_below(MAX_CENTRAL_SQUARE, ratio * inner, z.constant(0.0));
        let variable = ratio.if_below(1.0, central, inner);
        let (mut term, mut sum, mut k) = (z.constant(1.0), z.constant(1.0), 0.0);
        while term.values().iter().fold(false, |open, &value| open | (value > 1e-16)) {
            for _ in 0..4 {
                let rise = 0.5 * (df + 1.0) + k;
                let (near, far) = (rise / (1.5 + k), rise / (0.5 * df + 1.0 + k));
                term = term * (variable * ratio.if_below(1.0, z.constant(near), z.constant(far)));
                (sum, k) = (sum + term, k + 1.0);
            }
        }
        let area = residual.abs() * (-self.terms(row).loss - LOG_ROOT_TWO_PI).exp() * sum;
        let tail = ratio.if_below(1.0, -area + 0.5, area * df.recip());
        let mut found = z.if_below(0.0, tail, -tail + 1.0);
        for (lane, &z) in z.values().iter().enumerate() {
            if (MAX_CENTRAL_SQUARE..=df).contains(&(z * z)) || z.is_infinite() {
                found.values_mut()[lane] = self.cdf(residual.values()[lane], 0.0, 1.0);
            }
        }
        found
    }
}

impl Loss for StudentT {
    const AUXILIARIES: usize = 2;
    const CONVEX: bool = false;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let [inverse_sigma, df] = row.y.constants([self.inverse_sigma, self.df]);
        terms(row, inverse_sigma, df, row.y.constants(self.floor))
    }
}

#[inline(always)]
fn terms<S: Simd, const N: usize>(
    row: Row<S, N>,
    inverse_sigma: Lanes<S, N>,
    df: Lanes<S, N>,
    floor: [Lanes<S, N>; 3],
) -> Terms<S, N> {
    let z = (row.predictor - row.y) * inverse_sigma;
    let ratio = z * z * df.recip();
    // These sum to one: the shares of `df` and of `z^2` in their total.
    let inner = (ratio + 1.0).recip();
    let outer = ratio * inner;
    let (log_term, influence) = (ratio.ln_1p(), inner * (df.recip() + 1.0));
    let gradient = z * influence * inverse_sigma;
    let curvature = influence * (inner - outer) * (inverse_sigma * inverse_sigma);
    let (pull, tail) = (outer * (df + 1.0), (log_term - outer) * (df * 0.5));
    let mut terms = Terms::new(log_term * ((df + 1.0) * 0.5) + floor[0], gradient, curvature)
        .with_auxiliary(-pull + 1.0, gradient * inner * -2.0, pull * inner * 2.0);
    terms.auxiliary_gradient[1] = tail - outer * 0.5 + floor[1];
    terms.cross[1] = gradient * (outer - (df + 1.0).recip());
    let mixed = outer * (inner - outer * df);
    terms.auxiliary_curvature[1] = mixed;
    terms.auxiliary_curvature[2] = tail + mixed * 0.5 + floor[2];
    terms.weighted(row.weight)
}
