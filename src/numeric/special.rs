//! Distribution functions that hold their digits in far tails and at huge arguments.
//!
//! Most come from CDFLIB, which has DiDonato and Morris's algorithms. Each gives NaN for NaN.

use std::sync::LazyLock;

use cdflib::special::{beta_log, error_fc_scaled, try_beta_inc, try_gamma_inc};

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
        _ => normal_deviate([probability, 1.0 - probability]),
    }
}

/// The standard Normal value that has these probabilities below it and above it.
pub fn normal_deviate([below, above]: [f64; 2]) -> f64 {
    let outside = 2.0 * below.min(above);
    half_normal_quantile([1.0 - outside, outside]).copysign(below - above)
}

/// The same of its absolute value, by the rational approximations of Wichura (1988).
#[allow(clippy::excessive_precision)]
pub fn half_normal_quantile([below, above]: [f64; 2]) -> f64 {
    /// Numerators and denominators, from the highest power down.
    const CENTRE: [[f64; 2]; 8] = [
        [2.5090809287301226727e3, 5.2264952788528545610e3],
        [3.3430575583588128105e4, 2.8729085735721942674e4],
        [6.7265770927008700853e4, 3.9307895800092710610e4],
        [4.5921953931549871457e4, 2.1213794301586595867e4],
        [1.3731693765509461125e4, 5.3941960214247511077e3],
        [1.9715909503065514427e3, 6.8718700749205790830e2],
        [1.3314166789178437745e2, 4.2313330701600911252e1],
        [3.3871328727963666080, 1.0],
    ];
    const NEAR: [[f64; 2]; 8] = [
        [7.74545014278341407640e-4, 1.05075007164441684324e-9],
        [2.27238449892691845833e-2, 5.47593808499534494600e-4],
        [2.41780725177450611770e-1, 1.51986665636164571966e-2],
        [1.27045825245236838258, 1.48103976427480074590e-1],
        [3.64784832476320460504, 6.89767334985100004550e-1],
        [5.76949722146069140550, 1.67638483018380384940],
        [4.63033784615654529590, 2.05319162663775882187],
        [1.42343711074968357734, 1.0],
    ];
    const FAR: [[f64; 2]; 8] = [
        [2.01033439929228813265e-7, 2.04426310338993978564e-15],
        [2.71155556874348757815e-5, 1.42151175831644588870e-7],
        [1.24266094738807843860e-3, 1.84631831751005468180e-5],
        [2.65321895265761230930e-2, 7.86869131145613259100e-4],
        [2.96560571828504891230e-1, 1.48753612908506148525e-2],
        [1.78482653991729133580, 1.36929880922735805310e-1],
        [5.46378491116411436990, 5.99832206555887937690e-1],
        [6.65790464350110377720, 1.0],
    ];
    let rational = |terms: &[[f64; 2]; 8], x: f64| {
        let step = |sums: [f64; 2], term: &[f64; 2]| [sums[0] * x + term[0], sums[1] * x + term[1]];
        let [numerator, denominator] = terms[1..].iter().fold(terms[0], step);
        numerator / denominator
    };
    if below <= 0.85 {
        return 0.5 * below * rational(&CENTRE, 0.180625 - 0.25 * below * below);
    }
    match (std::f64::consts::LN_2 - above.ln()).sqrt() {
        depth @ ..=5.0 => rational(&NEAR, depth - 1.6),
        f64::INFINITY => f64::INFINITY,
        depth => rational(&FAR, depth - 5.0),
    }
}

/// The Normal probability above `z`, over the density there.
pub fn mills_ratio(z: f64) -> f64 {
    std::f64::consts::FRAC_PI_2.sqrt() * error_fc_scaled(z * std::f64::consts::FRAC_1_SQRT_2)
}

/// The probabilities that a Gamma variable of scale one lies below `x`, and above it.
pub fn gamma_tails(shape: f64, x: f64) -> [f64; 2] {
    if x == f64::INFINITY {
        return [1.0, 0.0];
    } else if shape.is_nan() || x.is_nan() {
        return [f64::NAN; 2];
    } else if shape < 1e-15 && x < 1e-15 {
        // CDFLIB takes an underflow of their product for a value of zero.
        const EULER: f64 = 0.577_215_664_901_532_9;
        let log_below = shape * (x.ln() + EULER);
        return [log_below.exp(), -log_below.exp_m1()];
    }
    // The one failure is at a shape so large that `x` differs from it only by rounding.
    try_gamma_inc(shape, x).map_or([0.5; 2], Into::into)
}

/// The same for a Beta variable, at a value that is given with its distance from one.
pub fn beta_tails(a: f64, b: f64, [x, complement]: [f64; 2]) -> [f64; 2] {
    let is_whole = |shape: f64| shape >= 1.0 && f64::from(shape as u8) == shape;
    // Beyond these bounds the first binomial term could underflow, or the terms would be many.
    if is_whole(a) && is_whole(b) && a + b <= 40.0 && x > 1e-7 && complement > 1e-7 {
        return binomial_tails(a as i32, (a + b) as i32 - 1, [x, complement]);
    }
    try_beta_inc(a, b, x, complement).map_or([f64::NAN; 2], Into::into)
}

/// The probabilities of at least so many `successes`, and of fewer.
fn binomial_tails(successes: i32, trials: i32, [x, complement]: [f64; 2]) -> [f64; 2] {
    let (odds, mut term, mut tails) = (x / complement, complement.powi(trials), [0.0; 2]);
    for count in 0..=trials {
        tails[usize::from(count < successes)] += term;
        term *= odds * (f64::from(trials - count) / f64::from(count + 1));
    }
    tails.map(|tail| tail / (tails[0] + tails[1]))
}

/// The probability that a Beta variable's odds are at most `odds`.
pub fn beta_cdf(a: f64, b: f64, odds: f64) -> f64 {
    beta_tails(a, b, [(1.0 + odds.recip()).recip(), (1.0 + odds).recip()])[0]
}

/// The logarithm of the beta function.
pub fn log_beta(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { beta_log(a, b) }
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
        -trials.ln_1p() - log_beta(successes + 1.0, failures + 1.0)
    }
}
