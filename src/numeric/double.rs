//! Double-double numbers: an unevaluated sum of two floats, good to about 104 bits.
//!
//! The error-free sum is Knuth's and the error-free product Dekker's, by fused multiply-add.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::{Lanes, Real, arch};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[repr(C)]
pub struct Double<T = f64> {
    pub hi: T,
    pub lo: T,
}

// SAFETY: two `f64` in a `repr(C)` struct have no padding, and all zero bits are 0.0.
unsafe impl bytemuck::Zeroable for Double {}
// SAFETY: as above, and every bit pattern is an `f64`.
unsafe impl bytemuck::Pod for Double {}

impl<T: Real> Double<T> {
    #[inline(always)]
    pub fn exact_sum(a: T, b: T) -> Self {
        let hi = a + b;
        let b_part = hi - a;
        Self { hi, lo: (a - (hi - b_part)) + (b - b_part) }
    }

    #[inline(always)]
    pub fn exact_product(a: T, b: T) -> Self {
        let hi = a * b;
        Self { hi, lo: a.fused(b, -hi) }
    }

    /// Adds without renormalising: the step of a compensated sum. End with [`Self::normalised`].
    #[inline(always)]
    pub fn accumulate(self, term: Self) -> Self {
        let sum = Self::exact_sum(self.hi, term.hi);
        Self { hi: sum.hi, lo: self.lo + (sum.lo + term.lo) }
    }

    #[inline(always)]
    pub fn normalised(self) -> Self {
        Self::exact_sum(self.hi, self.lo)
    }

    /// The product with a plain number, not renormalised.
    #[inline(always)]
    pub fn times(self, factor: T) -> Self {
        let product = Self::exact_product(self.hi, factor);
        Self { hi: product.hi, lo: self.lo.fused(factor, product.lo) }
    }

    /// The product with another double-double, not renormalised.
    #[inline(always)]
    fn times_double(self, other: Self) -> Self {
        let product = self.times(other.hi);
        Self { hi: product.hi, lo: self.hi.fused(other.lo, product.lo) }
    }
}

impl<S: Simd> Double<Lanes<S>> {
    #[inline(always)]
    pub fn splat(simd: S, value: Double) -> Self {
        Self { hi: Lanes::splat(simd, value.hi), lo: Lanes::splat(simd, value.lo) }
    }
}

impl Double {
    pub const ZERO: Self = Self { hi: 0.0, lo: 0.0 };

    pub fn sqrt(self) -> Self {
        let root = self.hi.sqrt();
        if root == 0.0 {
            return Self::ZERO;
        }
        Self::exact_sum(root, (self - Self::exact_product(root, root)).hi / (2.0 * root))
    }
}

impl From<f64> for Double {
    #[inline(always)]
    fn from(hi: f64) -> Self {
        Self { hi, lo: 0.0 }
    }
}

impl<T: Real> Add for Double<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.accumulate(other).normalised()
    }
}

impl<T: Real> AddAssign for Double<T> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<T: Real> Neg for Double<T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { hi: -self.hi, lo: -self.lo }
    }
}

impl<T: Real> Sub for Double<T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl<T: Real> Mul for Double<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.times_double(other).normalised()
    }
}

impl Mul<f64> for Double {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f64) -> Self {
        self.times(factor).normalised()
    }
}

impl Div for Double {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        let first = self.hi / divisor.hi;
        Self::exact_sum(first, (self - divisor * first).hi / divisor.hi)
    }
}

impl Sum for Double {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}

/// The inner product over the length of the shorter slice.
#[pulp::with_simd(dot_double = arch())]
#[inline(always)]
pub fn dot_double_with<S: Simd>(simd: S, left: &[Double], right: &[Double]) -> Double {
    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Double]) -> Double<Lanes<S>> {
        let pair: [S::f64s; 2] = bytemuck::pod_read_unaligned(bytemuck::cast_slice(values));
        let [hi, lo] = simd.deinterleave_shfl_f64s(pair);
        Double { hi: Lanes::new(simd, hi), lo: Lanes::new(simd, lo) }
    }

    let length = left.len().min(right.len());
    let left = left[..length].chunks_exact(S::F64_LANES);
    let right = right[..length].chunks_exact(S::F64_LANES);
    let mut total = Double::ZERO;
    for (a, b) in left.remainder().iter().zip(right.remainder()) {
        total = total.accumulate(a.times_double(*b));
    }
    let mut sums = Double::splat(simd, Double::ZERO);
    for (a, b) in left.zip(right) {
        sums = sums.accumulate(load(simd, a).times_double(load(simd, b)));
    }
    for &lane in sums.hi.values() {
        total = total.accumulate(lane.into());
    }
    Double::exact_sum(total.hi, total.lo + sums.lo.sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_of_two_has_31_digits() {
        let root = Double::from(2.0).sqrt();
        assert_eq!(root.hi, std::f64::consts::SQRT_2);
        assert!((root.lo + 9.667293313452913e-17).abs() < 1e-31);
    }

    #[test]
    fn a_third_has_31_digits() {
        let third = Double::from(1.0) / Double::from(3.0);
        assert!((third.lo - 1.850371707708594e-17).abs() < 1e-32);
    }

    #[test]
    fn the_dot_product_matches_integer_arithmetic() {
        for length in [0, 1, 3, 4, 11, 64] {
            let whole = |i: i128| (1 << 45) + i * i * 977 - 13;
            let values: Vec<Double> = (0..length).map(|i| (whole(i) as f64).into()).collect();
            let expected: i128 = (0..length).map(|i| whole(i) * whole(i)).sum();
            for found in
                [dot_double(&values, &values), dot_double_with(pulp::Scalar, &values, &values)]
            {
                assert_eq!(found.hi as i128 + found.lo as i128, expected);
            }
        }
    }
}
