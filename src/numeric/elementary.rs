//! The exponential and the logarithm on vectors: unless named quick, to two units in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use pulp::Simd;

use super::{Lanes, arch};

/// The logarithm of two, split so that the high part times any exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(0x3fe6_2e42_fee0_0000);
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
/// Adding this rounds to a whole number, and leaves that in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
const BIAS: f64 = 1023.0;

/// `1 / k!` from `k = 2`. Further terms are below rounding for `|r| <= ln(2) / 2`.
const EXP_SERIES: [f64; 12] = {
    let (mut terms, mut factorial, mut index) = ([0.0; 12], 1.0, 0);
    while index < terms.len() {
        factorial *= (index + 2) as f64;
        terms[index] = 1.0 / factorial;
        index += 1;
    }
    terms
};

/// The polynomial through `2^r` at nine Chebyshev points of `|r| <= 1/2`, highest power first.
const QUICK_POWER: [f64; 9] = [
    1.325_522_487_866_882e-6,
    1.531_007_940_224_93e-5,
    1.540_345_585_245_384e-4,
    1.333_345_056_800_065e-3,
    9.618_129_159_402_558e-3,
    5.550_410_941_205_933e-2,
    2.402_265_069_581_299e-1,
    6.931_471_805_459_335e-1,
    1.0,
];

/// `2 / (2k + 3)`: the series of `2 atanh(s)` after its first term, for `|s| <= 0.172`.
const ATANH_SERIES: [f64; 10] = {
    let (mut terms, mut index) = ([0.0; 10], 0);
    while index < terms.len() {
        terms[index] = 2.0 / (2 * index + 3) as f64;
        index += 1;
    }
    terms
};

impl<S: Simd, const N: usize> Lanes<S, N> {
    #[inline(always)]
    fn map_bits(mut self, function: impl Fn(u64) -> u64) -> Self {
        for value in self.values_mut() {
            *value = f64::from_bits(function(value.to_bits()));
        }
        self
    }

    /// From the constant up. Even and odd terms go separately, which halves the chain of steps.
    #[inline(always)]
    pub fn polynomial<const M: usize>(self, terms: &[f64; M]) -> Self {
        let square = self * self;
        let (mut even, mut odd) = (self.constant(terms[M - 2]), self.constant(terms[M - 1]));
        for pair in (0..M / 2 - 1).rev() {
            even = even.mul_add(square, self.constant(terms[2 * pair]));
            odd = odd.mul_add(square, self.constant(terms[2 * pair + 1]));
        }
        odd.mul_add(self, even)
    }

    #[inline(always)]
    fn rounded(self) -> Self {
        (self + ROUNDER) - ROUNDER
    }

    /// Two to the power of a whole number between -1022 and 1023.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        (self + (ROUNDER + BIAS)).map_bits(|bits| bits << 52)
    }

    /// The exponential as `fraction * 2^exponent`, and what the fraction has beyond its tangent.
    #[inline(always)]
    fn exp_parts(self) -> [Self; 3] {
        let exponent = (self * LOG2_E).rounded();
        let rest = exponent.mul_add(self.constant(-LN_2_HIGH), self);
        let rest = exponent.mul_add(self.constant(-LN_2_LOW), rest);
        let (square, series) = (rest * rest, rest.polynomial(&EXP_SERIES));
        [square.mul_add(series, rest) + 1.0, exponent, square * series]
    }

    /// The exponential and, if its exponent is zero, what it has beyond its tangent.
    #[inline(always)]
    fn exp_and_rest(self) -> [Self; 2] {
        let [fraction, exponent, rest] = self.at_least(-750.0).at_most(750.0).exp_parts();
        // In two steps, the scaling overflows and underflows just as it should.
        let half = (exponent * 0.5).rounded();
        [fraction * half.power_of_two() * (exponent - half).power_of_two(), rest]
    }

    #[inline(always)]
    pub fn exp(self) -> Self {
        self.exp_and_rest()[0]
    }

    /// `exp(self) - 1 - self`, which does not cancel near zero.
    #[inline(always)]
    pub fn exp_less_tangent(self) -> Self {
        let [whole, near] = self.exp_and_rest();
        self.abs().if_below(0.3, near, whole - 1.0 - self)
    }

    /// `exp(-|self|)`, but never below 1e-304. It is quicker than [`Self::exp`].
    #[inline(always)]
    pub fn exp_of_minus_abs(self) -> Self {
        let [fraction, exponent, _] = (-self.abs()).at_least(-700.0).exp_parts();
        fraction * exponent.power_of_two()
    }

    /// As [`Self::exp_of_minus_abs`] to twelve digits, in half the instructions. NaN gives anything.
    #[inline(always)]
    pub fn quick_exp_of_minus_abs(self) -> Self {
        self.abs().min(self.constant(700.0)).quick_power(-LOG2_E)
    }

    /// The same for [`Self::exp`], which it keeps between 1e-304 and 1e304.
    #[inline(always)]
    pub fn quick_exp(self) -> Self {
        self.max(self.constant(-700.0)).min(self.constant(700.0)).quick_power(LOG2_E)
    }

    /// Two to the power of `self * factor`.
    #[inline(always)]
    fn quick_power(self, factor: f64) -> Self {
        let (factor, rounder) = (self.constant(factor), self.constant(ROUNDER));
        let shifted = self.mul_add(factor, rounder);
        let (rest, mut sum) =
            (self.mul_add(factor, rounder - shifted), self.constant(QUICK_POWER[0]));
        for &term in &QUICK_POWER[1..] {
            sum = sum.mul_add(rest, self.constant(term));
        }
        // The whole power is in the low bits, and adds to the exponent.
        for (sum, whole) in sum.values_mut().iter_mut().zip(shifted.values()) {
            *sum = f64::from_bits(sum.to_bits().wrapping_add(whole.to_bits() << 52));
        }
        sum
    }

    /// `ln(self * 2^extra) + correction`, for a positive normal number.
    #[inline(always)]
    fn ln_normal(self, extra: Self, correction: Self) -> Self {
        // Moves the exponent's boundary to sqrt(1/2), so that the fraction straddles one.
        const LOW: u64 = FRAC_1_SQRT_2.to_bits();
        const MOVE: u64 = 1f64.to_bits() - LOW;
        let exponent = self.map_bits(|bits| (bits.wrapping_add(MOVE) >> 52) | ROUNDER.to_bits());
        let exponent = exponent - (ROUNDER + BIAS) + extra;
        let excess = self.map_bits(|bits| (bits.wrapping_add(MOVE) & ((1 << 52) - 1)) + LOW) - 1.0;
        // ln(1 + f) = 2 atanh(s) = f - s (f - tail), with s = f / (2 + f).
        let ratio = excess / (excess + 2.0);
        let square = ratio * ratio;
        let tail = square * square.polynomial(&ATANH_SERIES);
        let small =
            ratio.mul_add(tail - excess, exponent.mul_add(self.constant(LN_2_LOW), correction));
        exponent.mul_add(self.constant(LN_2_HIGH), excess + small)
    }

    /// `logarithm` for positive finite values, and the logarithm's limits elsewhere.
    #[inline(always)]
    fn with_limits(self, logarithm: Self) -> Self {
        let logarithm = self.if_below(f64::INFINITY, logarithm, self);
        self.if_equal(
            0.0,
            self.constant(f64::NEG_INFINITY),
            self.if_below(0.0, self.constant(f64::NAN), logarithm),
        )
    }

    #[inline(always)]
    pub fn ln(self) -> Self {
        let zero = self.constant(0.0);
        let normal = self.if_below(f64::MIN_POSITIVE, self * (1u64 << 54) as f64, self);
        self.with_limits(
            normal.ln_normal(self.if_below(f64::MIN_POSITIVE, self.constant(-54.0), zero), zero),
        )
    }

    /// `ln(1 + self)`.
    #[inline(always)]
    pub fn ln_1p(self) -> Self {
        let sum = self + 1.0;
        sum.with_limits(self.ln_1p_given(sum.recip()))
    }

    /// As [`Self::ln_1p`] for a finite value above -1, given `1 / (1 + self)`.
    #[inline(always)]
    pub fn ln_1p_given(self, reciprocal: Self) -> Self {
        let sum = self + 1.0;
        sum.ln_normal(self.constant(0.0), (self - (sum - 1.0)) * reciprocal)
    }
}

#[pulp::with_simd(exp_in_place = arch())]
#[inline(always)]
pub fn exp_in_place_with<S: Simd>(simd: S, values: &mut [f64]) {
    let (vectors, rest) = S::as_mut_simd_f64s(values);
    for vector in vectors {
        *vector = Lanes::new(simd, *vector).exp().raw();
    }
    for value in rest {
        *value = Lanes::splat(simd, *value).exp().values()[0];
    }
}

/// The `exp`, `ln` and `ln_1p` of one value, by the vector code.
#[pulp::with_simd(exp_and_logs = arch())]
#[inline(always)]
pub fn exp_and_logs_with<S: Simd>(simd: S, value: f64) -> [f64; 3] {
    let value = Lanes::splat(simd, value);
    [value.exp().values()[0], value.ln().values()[0], value.ln_1p().values()[0]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_exponentials_have_twelve_digits() {
        for step in -70_000..70_000 {
            let value = f64::from(step) * 0.009_99;
            let found = Lanes::splat(pulp::Scalar, value).quick_exp_of_minus_abs();
            assert!((found.sum() / (-value.abs()).exp() - 1.0).abs() < 1.5e-12, "at {value}");
            let found = Lanes::single(value).quick_exp();
            assert!((found.sum() / value.exp() - 1.0).abs() < 1.5e-12, "at {value}");
        }
    }
}
