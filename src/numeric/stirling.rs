//! What Stirling's formula leaves of the log-gamma function.
//!
//! Differences of log-gamma values cancel when their arguments are large and close. Written with
//! this remainder, the large parts cancel on paper instead.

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

#[cfg(test)]
mod tests {
    use std::f64::consts::{LN_2, PI};

    use super::*;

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
