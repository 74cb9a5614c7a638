//! The complementary log-log: the linear predictor is the logarithm of a cumulative hazard.

use pulp::Simd;

use super::probability::{Logs, Probability, inverse_of, logs_of, slopes_of};
use super::{Link, Range};
use crate::numeric::Lanes;

pub static LINK: Link = Link {
    name: "cloglog",
    scale: "log cumulative hazard",
    range: Range::Probability {
        title: "Complementary log-log regression",
        logs: logs_of::<Cloglog>,
        slopes: slopes_of::<Cloglog>,
    },
    forward: |probability| (-(-probability).ln_1p()).ln(),
    inverse: inverse_of::<Cloglog>,
    log_derivative: |predictor| predictor - predictor.exp(),
};

pub struct Cloglog;

impl Probability for Cloglog {
    #[inline(always)]
    fn logs<S: Simd, const N: usize>(predictor: Lanes<S, N>) -> Logs<Lanes<S, N>> {
        // It stays finite and positive, so that no ratio below is NaN.
        let hazard = predictor.at_least(-700.0).at_most(700.0).exp();
        let (survival, inverse) = ((-hazard).exp(), hazard.recip());
        // The probability is the hazard times `share`. Under a small hazard, one less the survival
        // would cancel, so the formulas go by the `shortfall` of that share from one.
        let shortfall = (-hazard).exp_less_tangent() * inverse;
        let share = hazard.if_below(0.5, -shortfall + 1.0, (-survival + 1.0) * inverse);
        let log = (-hazard.if_below(0.5, shortfall, survival)).ln_1p();
        let gradient = survival / share;
        let success =
            [hazard.if_below(0.5, log + predictor, log), gradient, -gradient * shortfall / share];
        [success, [-hazard; 3]]
    }
}
