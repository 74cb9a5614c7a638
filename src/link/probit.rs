//! The linear predictor is the probability's quantile in the standard Normal distribution.

use pulp::Simd;

use super::probability::{Logs, Probability, inverse_of, logs_of, slopes_of};
use super::{Link, Range};
use crate::numeric::Lanes;
use crate::numeric::special::{LOG_ROOT_TWO_PI, normal_log_density, normal_quantile};

pub static LINK: Link = Link {
    name: "probit",
    scale: "probit",
    range: Range::Probability {
        title: "Probit regression",
        logs: logs_of::<Probit>,
        slopes: slopes_of::<Probit>,
    },
    forward: normal_quantile,
    inverse: inverse_of::<Probit>,
    log_derivative: normal_log_density,
};

/// The Normal hazard at `x >= 0` is `x` plus this polynomial in `(x - 4) / (x + 4)`, over `x + 4`.
/// It interpolates at Chebyshev's nodes, and is accurate to rounding.
const HAZARD: [f64; 28] = [
    1.8048571559157687,
    -1.1822045015192797,
    0.40195670380623516,
    0.06751792792283014,
    -0.13822449147914684,
    0.0337036676512472,
    0.0316565274896319,
    -0.020800454273858873,
    -0.004488589888986743,
    0.00796141079607631,
    -0.00037358598026898405,
    -0.0024857901680142395,
    0.0005948560376954562,
    0.0006654877420034621,
    -0.0002892919343453747,
    -0.0001503099414745899,
    0.00010488780723204895,
    2.5559015582861455e-05,
    -3.170894333965478e-05,
    -1.4060247434863265e-06,
    8.114491573713766e-06,
    -1.1708386948108753e-06,
    -1.6907513438144842e-06,
    5.856091601311411e-07,
    2.5575598560518874e-07,
    -1.4360935380845031e-07,
    -2.0720960346813525e-08,
    1.6032788795386732e-08,
];

pub struct Probit;

impl Probability for Probit {
    /// All follow from the hazard, which neither cancels nor underflows in a far tail.
    #[inline(always)]
    fn logs<S: Simd, const N: usize>(predictor: Lanes<S, N>) -> Logs<Lanes<S, N>> {
        // Its square must not overflow.
        let size = predictor.abs().at_most(1e150);
        let scale = (size + 4.0).recip();
        let excess = ((size - 4.0) * scale).polynomial(&HAZARD) * scale;
        let (hazard, log_density) = (size + excess, size * size * -0.5 - LOG_ROOT_TWO_PI);
        let density = log_density.exp();
        let (tail, pull) = (density / hazard, density * hazard / (hazard - density));
        let likely = [(-tail).ln_1p(), pull, -pull * (size + pull)];
        let unlikely = [log_density - hazard.ln(), -hazard, -hazard * excess];
        Self::by_sign(predictor, likely, unlikely)
    }
}
