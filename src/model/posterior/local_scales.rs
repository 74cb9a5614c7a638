//! A coefficient's own scale under a shrinkage prior, given the coefficient.

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use crate::runtime::Random;

/// Its variance under a Laplace prior, given its distance from the centre. The inverse is inverse
/// Gaussian, and is drawn in a form of Michael, Schucany and Haas's method that holds at zero too.
pub fn laplace_variance(gap: f64, scale: f64, random: &mut Random) -> f64 {
    let half = 0.5 * scale * random.sample::<f64, _>(StandardNormal).powi(2);
    let (larger, middle) = (scale * (gap + half + (half * (half + 2.0 * gap)).sqrt()), scale * gap);
    match random.random::<f64>() * (larger + middle) <= larger {
        true => larger,
        false => middle * middle / larger,
    }
}

/// The next inverse square of a horseshoe's local scale. The coefficient's precision is that times
/// `local`, plus `slab`.
///
/// With no slab, its density would be `exp(-rate u) / (1 + u)`. The proposal has the second factor up
/// to `1 / rate`, and the first beyond.
pub fn horseshoe_inverse(old: f64, coef: f64, [local, slab]: [f64; 2], random: &mut Random) -> f64 {
    let rate = (0.5 * local * coef * coef).max(1e-200);
    let (body, tail) = (rate.recip().ln_1p(), (-1f64).exp() / (1.0 + rate));
    let new = match random.random::<f64>() * (body + tail) {
        place if place < body => place.exp_m1(),
        _ => (1.0 + random.sample::<f64, _>(Exp1)) / rate,
    };
    let weight = |u: f64| {
        let rest =
            if rate * u < 1.0 { (-rate * u).exp() } else { (1.0 + rate) / (rate + rate * u) };
        rest * (local + slab / u).sqrt()
    };
    if new > 0.0 && random.random::<f64>() * weight(old) < weight(new) { new } else { old }
}
