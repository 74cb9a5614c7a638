//! Vector registers of `f64` with ordinary operators.

use std::ops::{Add, Div, Mul, Neg, Sub};

use pulp::Simd;

/// What `f64` and [`Lanes`] share, so that a formula is written once for both.
pub trait Real:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// `self * factor + addend` with one rounding, even where that takes software.
    fn fused(self, factor: Self, addend: Self) -> Self;
}

impl Real for f64 {
    #[inline(always)]
    fn fused(self, factor: Self, addend: Self) -> Self {
        self.mul_add(factor, addend)
    }
}

/// `N` vectors. Each operation is applied to all of them in turn, so that a long formula does not
/// wait on its own last step.
#[derive(Clone, Copy, Debug)]
pub struct Lanes<S: Simd, const N: usize = 1> {
    pub(super) simd: S,
    raw: [S::f64s; N],
}

/// Lanes like `$like`, whose `$k`-th vector is `$vector`.
macro_rules! each {
    ($like:ident, |$k:ident| $vector:expr) => {
        $like.compiled_apart(
            #[inline(always)]
            move || {
                let mut found = $like;
                for $k in 0..N {
                    found.raw[$k] = $vector;
                }
                found
            },
        )
    };
}

impl<S: Simd, const N: usize> Lanes<S, N> {
    pub const WIDTH: usize = N * S::F64_LANES;

    #[inline(always)]
    pub fn zeros(simd: S) -> Self {
        Self { simd, raw: [simd.splat_f64s(0.0); N] }
    }

    /// Runs `work` as a function of its own that has the instruction set, which a plain closure
    /// would lose. LLVM then simplifies it once before inlining it, and not once for each use.
    #[inline(always)]
    pub fn compiled_apart<T>(self, work: impl FnOnce() -> T) -> T {
        // pulp would pass a few vectors through integer registers.
        if const { N < 4 } { work() } else { self.simd.vectorize(work) }
    }

    /// The `index`-th whole group of `N` vectors in `values`.
    #[inline(always)]
    pub fn load_group(simd: S, values: &[f64], index: usize) -> Self {
        Self { simd, raw: S::as_simd_f64s(values).0.as_chunks().0[index] }
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f64], index: usize) {
        S::as_mut_simd_f64s(values).0.as_chunks_mut().0[index] = self.raw;
    }

    /// `self * factor + addend`, fused only where the processor does that quickly.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        each!(self, |k| self.simd.mul_add_e_f64s(self.raw[k], factor.raw[k], addend.raw[k]))
    }

    /// `value` in every lane, on the same instruction set.
    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        Self { simd: self.simd, raw: [self.simd.splat_f64s(value); N] }
    }

    #[inline(always)]
    pub fn constants<const M: usize>(self, values: [f64; M]) -> [Self; M] {
        let mut found = [self; M];
        for (lanes, value) in found.iter_mut().zip(values) {
            *lanes = self.constant(value);
        }
        found
    }

    /// Zero in the lanes where `weight` is zero, even if `self` is NaN there.
    #[inline(always)]
    pub fn unless_zero(self, weight: Self) -> Self {
        weight.if_equal(0.0, self.constant(0.0), self)
    }

    #[inline(always)]
    pub fn if_equal(self, value: f64, then: Self, otherwise: Self) -> Self {
        each!(self, |k| {
            let mask = self.simd.equal_f64s(self.raw[k], self.simd.splat_f64s(value));
            self.simd.select_f64s(mask, then.raw[k], otherwise.raw[k])
        })
    }

    /// NaN is below nothing.
    #[inline(always)]
    pub fn if_below(self, bound: f64, then: Self, otherwise: Self) -> Self {
        each!(self, |k| {
            let mask = self.simd.less_than_f64s(self.raw[k], self.simd.splat_f64s(bound));
            self.simd.select_f64s(mask, then.raw[k], otherwise.raw[k])
        })
    }

    /// Keeps NaN, as do [`Self::at_most`] and [`Self::abs`].
    #[inline(always)]
    pub fn at_least(self, bound: f64) -> Self {
        self.if_below(bound, self.constant(bound), self)
    }

    #[inline(always)]
    pub fn at_most(self, bound: f64) -> Self {
        (-self).if_below(-bound, self.constant(bound), self)
    }

    /// One instruction, like [`Self::max`], but it may lose NaN.
    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        each!(self, |k| self.simd.min_f64s(self.raw[k], other.raw[k]))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        each!(self, |k| self.simd.max_f64s(self.raw[k], other.raw[k]))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        // pulp's own is not always inlined, and a call costs many times the work.
        let mask = self.simd.splat_f64s(f64::from_bits(u64::MAX >> 1));
        each!(self, |k| self.simd.and_f64s(self.raw[k], mask))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        each!(self, |k| self.simd.sqrt_f64s(self.raw[k]))
    }

    #[inline(always)]
    pub fn recip(self) -> Self {
        self.constant(1.0) / self
    }

    #[inline(always)]
    pub fn values(&self) -> &[f64] {
        bytemuck::cast_slice(&self.raw)
    }

    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.raw)
    }

    /// The sum of the `N` vectors.
    #[inline(always)]
    pub fn folded(self) -> Lanes<S> {
        let mut sum = self.raw[0];
        for &vector in &self.raw[1..] {
            sum = self.simd.add_f64s(sum, vector);
        }
        Lanes::new(self.simd, sum)
    }
}

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn new(simd: S, raw: S::f64s) -> Self {
        Self { simd, raw: [raw] }
    }

    #[inline(always)]
    pub(super) fn raw(self) -> S::f64s {
        self.raw[0]
    }

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self::new(simd, simd.splat_f64s(value))
    }

    /// The `index`-th whole vector of `values`.
    #[inline(always)]
    pub fn load(simd: S, values: &[f64], index: usize) -> Self {
        Self::load_group(simd, values, index)
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        self.simd.reduce_sum_f64s(self.raw())
    }

    /// The sums of four vectors, which AVX finds together in a third of the instructions.
    #[inline(always)]
    pub fn sum_each([a, b, c, d]: [Self; 4]) -> [f64; 4] {
        #[cfg(target_arch = "x86_64")]
        {
            use pulp::x86::{V3, V4};
            let (simd, raw): (&dyn std::any::Any, _) =
                (&a.simd, [a.raw(), b.raw(), c.raw(), d.raw()]);
            if let Some(V3 { avx, .. }) = simd.downcast_ref() {
                let [a, b, c, d] = bytemuck::cast(raw);
                // Halves go first, because adding neighbours is slow and then happens only once.
                let halves = |a, b| {
                    let crossed = avx._mm256_permute2f128_pd::<0x21>(a, b);
                    avx._mm256_add_pd(avx._mm256_blend_pd::<0b1100>(a, b), crossed)
                };
                return bytemuck::cast(avx._mm256_hadd_pd(halves(a, c), halves(b, d)));
            }
            if let Some(V4 { avx, avx512f: wide, .. }) = simd.downcast_ref() {
                let [a, b, c, d] = bytemuck::cast(raw);
                let neighbours = |a, b| {
                    wide._mm512_add_pd(wide._mm512_unpacklo_pd(a, b), wide._mm512_unpackhi_pd(a, b))
                };
                let (ab, cd) = (neighbours(a, b), neighbours(c, d));
                // Each pair of bits picks a quarter. These give ab, ab, cd, cd, and then ab, cd twice.
                let sums = wide._mm512_add_pd(
                    wide._mm512_shuffle_f64x2::<0b01_00_01_00>(ab, cd),
                    wide._mm512_shuffle_f64x2::<0b11_10_11_10>(ab, cd),
                );
                let [low, high] =
                    bytemuck::cast(wide._mm512_shuffle_f64x2::<0b11_01_10_00>(sums, sums));
                return bytemuck::cast(avx._mm256_add_pd(low, high));
            }
        }
        [a.sum(), b.sum(), c.sum(), d.sum()]
    }
}

impl Lanes<pulp::Scalar> {
    /// One number, for a formula that is written on lanes.
    #[inline(always)]
    pub fn single(value: f64) -> Self {
        Self::splat(pulp::Scalar, value)
    }
}

impl<S: Simd> Real for Lanes<S> {
    #[inline(always)]
    fn fused(self, factor: Self, addend: Self) -> Self {
        Self::new(self.simd, self.simd.mul_add_f64s(self.raw(), factor.raw(), addend.raw()))
    }
}

impl<S: Simd, const N: usize> Neg for Lanes<S, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        each!(self, |k| self.simd.xor_f64s(self.raw[k], self.simd.splat_f64s(-0.0)))
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd, const N: usize> $name for Lanes<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self, |k| self.simd.$instruction(self.raw[k], other.raw[k]))
            }
        }

        impl<S: Simd, const N: usize> $name<f64> for Lanes<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.constant(other))
            }
        }
    };
}

operator!(Add, add, add_f64s);
operator!(Sub, sub, sub_f64s);
operator!(Mul, mul, mul_f64s);
operator!(Div, div, div_f64s);
