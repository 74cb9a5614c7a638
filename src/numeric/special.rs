//! Distribution functions that hold their digits in far tails and at huge arguments.
//!
//! They come from CDFLIB, which has DiDonato and Morris's algorithms. Each gives NaN for NaN.

use std::sync::LazyLock;

use cdflib::special::{dinvnr, try_beta_inc, try_gamma_inc};

pub const LOG_ROOT_TWO_PI: f64 = 0.918_938_533_204_672_8;

pub fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z * std::f64::consts::FRAC_1_SQRT_2)
}

pub fn normal_log_density(z: f64) -> f64 {
    -0.5 * z * z - LOG_ROOT_TWO_PI
}

pub fn normal_quantile(probability: f64) -> f64 {
    match probability {
        ..=0.0 => f64::NEG_INFINITY,
        1.0.. => f64::INFINITY,
        _ if probability.is_nan() => f64::NAN,
        _ => dinvnr(probability, 1.0 - probability),
    }
}

/// The probabilities that a Gamma variable of scale one lies below `x`, and above it.
pub fn gamma_tails(shape: f64, x: f64) -> [f64; 2] {
    if x == f64::INFINITY {
        return [1.0, 0.0];
    }
    // The one failure is at a shape so large that `x` differs from it only by rounding.
    try_gamma_inc(shape, x).map_or([0.5; 2], Into::into)
}

/// The probability that a Beta variable's odds are at most `odds`.
pub fn beta_cdf(a: f64, b: f64, odds: f64) -> f64 {
    let (x, complement) = ((1.0 + odds.recip()).recip(), (1.0 + odds).recip());
    try_beta_inc(a, b, x, complement).map_or(f64::NAN, |(below, _)| below)
}

/// Of any number that is not negative.
pub fn log_factorial(count: f64) -> f64 {
    static SMALL: LazyLock<[f64; 256]> =
        LazyLock::new(|| std::array::from_fn(|count| libm::lgamma(count as f64 + 1.0)));
    match SMALL.get(count as usize) {
        Some(&found) if (count as usize) as f64 == count => found,
        _ => libm::lgamma(count + 1.0),
    }
}

/// The logarithm of the binomial coefficient.
pub fn log_choose(trials: f64, successes: f64) -> f64 {
    let failures = trials - successes;
    if successes == 0.0 || failures == 0.0 {
        0.0
    } else if trials < 256.0 {
        log_factorial(trials) - log_factorial(successes) - log_factorial(failures)
    } else {
        -trials.ln_1p() - cdflib::special::beta_log(successes + 1.0, failures + 1.0)
    }
}
