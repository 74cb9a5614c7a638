//! One number, or several that go through the same arithmetic together.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};

pub const LANES: usize = 8;

pub trait Number:
    Copy
    + From<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
{
    fn map(self, function: impl Fn(f64) -> f64) -> Self;
    fn is_any_below(self, bound: f64) -> bool;
}

/// A value for each of several proposals. They share every index and every branch.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Pack(pub [f64; LANES]);

impl Number for f64 {
    #[inline(always)]
    fn map(self, function: impl Fn(f64) -> f64) -> Self {
        function(self)
    }

    #[inline(always)]
    fn is_any_below(self, bound: f64) -> bool {
        self < bound
    }
}

impl Number for Pack {
    #[inline(always)]
    fn map(mut self, function: impl Fn(f64) -> f64) -> Self {
        for value in &mut self.0 {
            *value = function(*value);
        }
        self
    }

    #[inline(always)]
    fn is_any_below(self, bound: f64) -> bool {
        self.0.iter().fold(false, |found, &value| found | (value < bound))
    }
}

impl Pack {
    pub fn from_fn(value: impl FnMut(usize) -> f64) -> Self {
        Self(from_fn(value))
    }
}

impl From<f64> for Pack {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self([value; LANES])
    }
}

macro_rules! operator {
    ($name:ident::$method:ident $(, $assigning:ident::$assign:ident)?) => {
        impl $name for Pack {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for lane in 0..LANES {
                    self.0[lane] = self.0[lane].$method(other.0[lane]);
                }
                self
            }
        }

        $(impl $assigning for Pack {
            #[inline(always)]
            fn $assign(&mut self, other: Self) {
                *self = self.$method(other);
            }
        })?
    };
}

operator!(Add::add, AddAssign::add_assign);
operator!(Sub::sub, SubAssign::sub_assign);
operator!(Mul::mul);
operator!(Div::div);

/// The sum of `$term` over a range. A closure might not be inlined, and would then lose both the
/// instruction set and the sizes that are known.
macro_rules! sum {
    ($index:ident in $range:expr => $term:expr) => {{
        let mut sum = (-0.0).into();
        for $index in $range {
            $crate::mixed::posterior::number::add(&mut sum, $term);
        }
        sum
    }};
}
pub(super) use sum;

#[inline(always)]
pub fn add<T: Number>(sum: &mut T, term: T) {
    *sum += term;
}

/// The logarithm of a product of many factors, none of which is much above one.
pub struct LogProduct<T> {
    log: T,
    product: T,
}

impl<T: Number> LogProduct<T> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { log: 0.0.into(), product: 1.0.into() }
    }

    #[inline(always)]
    pub fn times(&mut self, factor: T) {
        self.product = self.product * factor;
        if self.product.is_any_below(1e-200) {
            *self = Self { log: self.value(), product: 1.0.into() };
        }
    }

    #[inline(always)]
    pub fn value(&self) -> T {
        self.log + self.product.map(f64::ln)
    }
}

/// Replaces a matrix's lower triangle, which is stored by rows, by its Cholesky factor with the
/// reciprocals on the diagonal. It stops after `columns`, with what is left of the next pivot.
#[inline(always)]
pub fn cholesky<T: Number>(matrix: &mut [T], size: usize, columns: usize) {
    for i in 0..size {
        for j in 0..=i {
            let known: T = sum!(c in 0..j => matrix[i * size + c] * matrix[j * size + c]);
            let left = matrix[i * size + j] - known;
            matrix[i * size + j] = match (j < i, j < columns) {
                (true, _) => left * matrix[j * size + j],
                (false, true) => T::from(1.0) / left.map(f64::sqrt),
                (false, false) => left,
            };
        }
    }
}
