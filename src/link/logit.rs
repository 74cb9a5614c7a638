//! The linear predictor is the log-odds.

use pulp::Simd;

use super::probability::{Logs, Probability, inverse_of, logs_of, slopes_of};
use super::{Link, Range};
use crate::numeric::Lanes;

pub static LINK: Link = Link {
    name: "logit",
    scale: "log-odds",
    range: Range::Probability {
        title: "Logistic regression",
        logs: logs_of::<Logit>,
        slopes: slopes_of::<Logit>,
    },
    forward: |probability| probability.ln() - (-probability).ln_1p(),
    inverse: inverse_of::<Logit>,
    log_derivative: |predictor| -predictor.abs() - 2.0 * (-predictor.abs()).exp().ln_1p(),
};

struct Logit;

impl Probability for Logit {
    #[inline(always)]
    fn logs<S: Simd, const N: usize>(predictor: Lanes<S, N>) -> Logs<Lanes<S, N>> {
        let odds = (-predictor.abs()).exp();
        let likely = (odds + 1.0).recip();
        let (log, curvature) = (-odds.ln_1p_given(likely), -odds * likely * likely);
        let unlikely = [log - predictor.abs(), -likely, curvature];
        Self::by_sign(predictor, [log, odds * likely, curvature], unlikely)
    }

    #[inline(always)]
    fn probability<S: Simd, const N: usize>(predictor: Lanes<S, N>) -> Lanes<S, N> {
        let odds = predictor.exp_of_minus_abs();
        let unlikely = predictor.if_below(-700.0, odds.constant(0.0), odds);
        predictor.if_below(0.0, unlikely, odds.constant(1.0)) / (odds + 1.0)
    }

    #[inline(always)]
    fn slope<S: Simd, const N: usize>(predictor: Lanes<S, N>) -> Lanes<S, N> {
        let odds = predictor.exp_of_minus_abs();
        odds / ((odds + 1.0) * (odds + 1.0))
    }
}
