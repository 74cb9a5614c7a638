//! What Stirling's formula leaves of the log-gamma function.
//!
//! Differences of log-gamma values cancel when their arguments are large and close. Written with
//! this remainder, the large parts cancel on paper instead.

use pulp::Simd;

use super::Lanes;

/// From here on, the series is accurate to rounding.
pub const SERIES_START: f64 = 12.0;

/// `B(2k) / (2k (2k - 1))`, for the Bernoulli numbers `B`.
const SERIES: [f64; 7] = [
    1.0 / 12.0,
    -1.0 / 360.0,
    1.0 / 1260.0,
    -1.0 / 1680.0,
    1.0 / 1188.0,
    -691.0 / 360_360.0,
    1.0 / 156.0,
];

/// The remainders at `z`, from those at `z + 1`. It follows from `Γ(z + 1) = z Γ(z)`.
#[inline]
pub fn step_down(z: f64, [value, first, second]: [f64; 3]) -> [f64; 3] {
    let (log_ratio, product) = (z.recip().ln_1p(), z * (z + 1.0));
    [
        value + ((z + 0.5) * log_ratio - 1.0),
        first + (log_ratio - (z + 0.5) / product),
        second + 0.5 / (product * product),
    ]
}

/// `ln Γ(z) - (z - 1/2) ln z + z - ln(2π) / 2` and its first two derivatives, for positive `z`.
#[inline]
pub fn remainder(z: f64) -> [f64; 3] {
    let (mut z, mut sums) = (z, [0.0; 3]);
    while z < SERIES_START && z > 0.0 {
        sums = step_down(z, sums);
        z += 1.0;
    }
    let inverse = z.recip();
    let mut series = [0.0; 3];
    for (index, term) in SERIES.iter().enumerate().rev() {
        let power = (2 * index + 1) as f64;
        for (sum, factor) in series.iter_mut().zip([1.0, -power, power * (power + 1.0)]) {
            *sum = *sum * (inverse * inverse) + term * factor;
        }
    }
    [
        sums[0] + series[0] * inverse,
        sums[1] + series[1] * inverse.powi(2),
        sums[2] + series[2] * inverse.powi(3),
    ]
}

/// The remainder, and its first two derivatives by the logarithm of `z`.
pub fn by_logarithm(z: f64) -> [f64; 3] {
    if z < 1.0 {
        return remainders(Lanes::splat(pulp::Scalar, z)).map(Lanes::sum);
    }
    let [value, first, second] = remainder(z);
    [value, first * z, (first + second * z) * z]
}

/// The same on vectors. Small values go up to the series all at once, so it takes two logarithms.
#[inline(always)]
pub fn remainders<S: Simd, const N: usize>(z: Lanes<S, N>) -> [Lanes<S, N>; 3] {
    let (zero, shifted) = (z.constant(0.0), z.if_below(SERIES_START, z + SERIES_START, z));
    let (inverse, mut series) = (shifted.recip(), [zero; 3]);
    for (index, term) in SERIES.iter().enumerate().rev() {
        let power = (2 * index + 1) as f64;
        for (sum, factor) in series.iter_mut().zip([1.0, -power, power * (power + 1.0)]) {
            *sum = sum.mul_add(inverse * inverse, z.constant(term * factor));
        }
    }
    let (value, share) = (series[0] * inverse, z * inverse);
    let (first, second) = (series[1] * inverse * share, series[2] * inverse * share * share);
    if !z.values().iter().fold(false, |is_small, &z| is_small | (z < SERIES_START)) {
        return [value, first, first + second];
    }
    // The product of `z + 1` and so on up to the shifted value, with its derivatives.
    let (mut product, mut slope, mut bend) = (zero + 1.0, zero, zero);
    for step in 1..SERIES_START as usize {
        let factor = z + step as f64;
        bend = bend.mul_add(factor, slope + slope);
        slope = slope.mul_add(factor, product);
        product = product * factor;
    }
    let (over, log_share) = (product.recip(), share.ln());
    let (slope, bend) = (slope * over * z, bend * over * z * z);
    let mut power = inverse;
    for _ in 1..SERIES_START as usize {
        power = power * inverse;
    }
    let gap = (product * shifted * power).ln();
    let value_gained = -(z + 0.5) * log_share - gap - SERIES_START;
    let first_gained = (share + 1.0) * -0.5 - z * log_share - slope;
    let second_gained = (share * share + 1.0) * 0.5 - share * SERIES_START + (slope * slope - bend);
    let first = first + z.if_below(SERIES_START, first_gained, zero);
    [
        value + z.if_below(SERIES_START, value_gained, zero),
        first,
        first + second + z.if_below(SERIES_START, second_gained, zero),
    ]
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{LN_2, PI};

    use super::*;

    #[test]
    fn vectors_agree_with_single_steps() {
        for z in [1e-100, 1e-3, 0.5, 1.0, 7.3, 11.99, 12.0, 1e9] {
            let [value, first, second] = remainder(z);
            let found = remainders(Lanes::splat(pulp::Scalar, z)).map(Lanes::sum);
            for (found, expected) in
                found.into_iter().zip([value, first * z, (first + second * z) * z])
            {
                assert!((found - expected).abs() < 2e-14 * (1.0 + expected.abs()), "{z}: {found}");
            }
        }
    }

    #[test]
    fn the_values_at_one_half_are_known() {
        const EULER: f64 = 0.577_215_664_901_532_9;
        // From Γ(1/2) = sqrt(π), ψ(1/2) = -γ - 2 ln 2 and ψ'(1/2) = π² / 2.
        let expected = [0.5 - 0.5 * LN_2, 1.0 - EULER - LN_2, PI * PI / 2.0 - 4.0];
        for (found, expected) in remainder(0.5).into_iter().zip(expected) {
            assert!((found - expected).abs() < 1e-14, "{found} against {expected}");
        }
    }
}
