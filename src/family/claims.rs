//! The total of a Poisson number of Gamma claims of mean one: series over that number.
//!
//! The terms are in Stirling's form, so that none cancels. Where there are many, they are so smooth
//! that every few of them give the sum to rounding error.

use std::array::from_fn;
use std::sync::{Arc, LazyLock, OnceLock};

use pulp::Simd;

use crate::numeric::Lanes;
use crate::numeric::special::{LOG_ROOT_TWO_PI, gamma_tails};
use crate::numeric::stirling::{by_logarithm, remainder, remainders};

/// The terms of so many claims are prepared. They are enough up to the expected number below.
const PREPARED: usize = 64;
const MAX_PREPARED: f64 = 14.8;
/// Each of those is a multiple of the last, so they may rise from the first by at most this logarithm.
const MAX_RISE: f64 = 600.0;
/// A term that is this share of their sum is the last.
const NEGLIGIBLE: f64 = 1e-16;
/// Terms are this share of their sd apart, and begin this many sds below their peak.
const STEP: f64 = 0.7;
const REACH: f64 = 8.7;
const MAX_TERMS: usize = 200;
/// Beyond this log of the expected number, the total is as good as Normal at its mean.
const MAX_LOG_COUNT: f64 = 21.0;

#[derive(Clone)]
pub struct Claims {
    /// Of each claim.
    pub shape: f64,
    /// Made on first use, since a sampler has a new shape at each step.
    prepared: Arc<OnceLock<[Prepared; PREPARED]>>,
}

/// For one number of claims.
struct Prepared {
    log: f64,
    /// See [`Sums::add`].
    remainders: [f64; 3],
    /// The next term over its own, if one claim is expected.
    ratio: f64,
}

/// Of the terms, times their derivatives.
struct Sums<S: Simd, const N: usize> {
    /// The logarithm of their unit.
    log_unit: Lanes<S, N>,
    moments: [Lanes<S, N>; 6],
}

impl<S: Simd, const N: usize> Sums<S, N> {
    /// For a number that is `excess` above the expected one, at half this Poisson deviance. The
    /// remainders are Stirling's for both factorials, and these are their two derivatives by the log
    /// of the shape.
    #[inline(always)]
    fn add(
        &mut self,
        (term, shape): (Lanes<S, N>, f64),
        [excess, deviance]: [Lanes<S, N>; 2],
        [first, second]: [Lanes<S, N>; 2],
    ) {
        let slope = deviance * shape + first - 0.5;
        let bend = slope * slope - deviance * shape - second;
        let factors = [term.constant(1.0), excess, slope, excess * excess, excess * slope, bend];
        for (sum, factor) in self.moments.iter_mut().zip(factors) {
            *sum = factor.mul_add(term, *sum);
        }
    }

    /// The term that has this logarithm. If it is the largest so far, it becomes the unit.
    #[inline(always)]
    fn in_unit(&mut self, log: Lanes<S, N>) -> Lanes<S, N> {
        let (rise, one) = (log - self.log_unit, log.constant(1.0));
        let ratio = rise.exp_of_minus_abs();
        for sum in &mut self.moments {
            *sum = *sum * rise.if_below(0.0, one, ratio);
        }
        self.log_unit = self.log_unit.max(log);
        rise.if_below(0.0, ratio, one)
    }

    /// Whether this term is the last in every lane.
    #[inline(always)]
    fn ends_with(&self, term: Lanes<S, N>) -> bool {
        let excess = term - self.moments[0] * NEGLIGIBLE;
        !excess.values().iter().fold(false, |is_open, &excess| is_open | (excess > 0.0))
    }
}

impl Claims {
    pub fn new(shape: f64) -> Self {
        Self { shape, prepared: Arc::default() }
    }

    fn prepare(&self) -> [Prepared; PREPARED] {
        /// Each number's logarithm and remainder.
        static NUMBERS: LazyLock<[[f64; 2]; PREPARED]> = LazyLock::new(|| {
            from_fn(|index| (index + 1) as f64).map(|number| [number.ln(), remainder(number)[0]])
        });
        let mut all = from_fn(|index| {
            let ([log, own], mut remainders) =
                (NUMBERS[index], by_logarithm((index + 1) as f64 * self.shape));
            remainders[0] += own;
            Prepared { log, remainders, ratio: 0.0 }
        });
        for number in 1..PREPARED {
            let (own, next) = (&all[number - 1], &all[number]);
            let rise = (next.log - own.log) * number as f64 + next.log - 1.0;
            let log = own.remainders[0] - next.remainders[0] - (1.0 + self.shape) * rise;
            all[number - 1].ratio = log.exp();
        }
        all
    }

    /// The first number to sum, and the step, about a peak at `count`.
    #[inline(always)]
    fn nodes(&self, count: f64, width: f64) -> [f64; 2] {
        let step = STEP * (count / (1.0 + self.shape)).sqrt();
        // A series that is still large at zero claims is not smooth there.
        let is_smooth = count > 50.0 && step >= 2.0;
        [(count - REACH * width).floor().max(1.0), if is_smooth { step.floor() } else { 1.0 }]
    }

    /// The log of `2 pi` times the total times its density, where it equals its mean. Derivatives
    /// follow, by the log `c` of that mean and by minus the log `v` of the shape: c, v, cc, cv, vv.
    #[inline(always)]
    pub fn log_density<S: Simd, const N: usize>(&self, log_count: Lanes<S, N>) -> [Lanes<S, N>; 6] {
        let (shape, zero, capped) =
            (self.shape, log_count.constant(0.0), log_count.at_most(MAX_LOG_COUNT));
        let count = capped.exp();
        let mut sums = Sums { log_unit: zero + f64::MIN, moments: [zero; 6] };
        let most = MAX_PREPARED.min(MAX_RISE / (1.0 + shape));
        if count.values().iter().fold(true, |are_few, &count| are_few & (count < most)) {
            let prepared = self.prepared.get_or_init(|| self.prepare());
            sums.log_unit = (count - 1.0 - capped) * -(1.0 + shape) - prepared[0].remainders[0];
            let (mut term, growth) = (zero + 1.0, (capped * (1.0 + shape)).exp());
            for (index, &Prepared { log, remainders: [_, first, second], ratio }) in
                prepared.iter().enumerate()
            {
                let number = (index + 1) as f64;
                let excess = -count + number;
                let deviance = (-capped + log) * number - excess;
                sums.add((term, shape), [excess, deviance], [zero + first, zero + second]);
                term = term * (growth * ratio);
                if sums.ends_with(term) {
                    break;
                }
            }
        } else {
            let (mut number, mut step) = (zero, zero);
            for (lane, &count) in count.values().iter().enumerate() {
                let width = (count / (1.0 + shape)).sqrt();
                [number.values_mut()[lane], step.values_mut()[lane]] = self.nodes(count, width);
            }
            for _ in 0..MAX_TERMS {
                let excess = number - count;
                let near = (excess / count).ln_1p();
                let deviance = count.if_below(1.0, number.ln() - capped, near) * number - excess;
                let [value, first, second] = remainders(number * shape);
                let value = value + remainders(number)[0] - step.ln();
                let term = sums.in_unit(deviance * -(1.0 + shape) - value);
                sums.add((term, shape), [excess, deviance], [first, second]);
                if sums.ends_with(term) {
                    break;
                }
                number = number + step;
            }
        }
        let [total, excess, slope, square, product, bend] = sums.moments;
        let (share, rate) = (total.recip(), 1.0 + shape);
        let (excess, slope) = (excess * share, slope * share);
        [
            sums.log_unit + total.ln() + (log_count - capped + shape.ln()) * 0.5,
            excess * rate,
            slope,
            ((square * share - excess * excess) * rate - count) * rate,
            (product * share - excess * slope) * rate - excess * shape,
            bend * share - slope * slope,
        ]
    }

    /// The probability that the total is at most `total`, or else above it, if so many claims are
    /// `expected`.
    pub fn tail(&self, total: f64, expected: f64, is_upper: bool) -> f64 {
        let (shape, side) = (self.shape, usize::from(is_upper));
        if expected > 1e15 {
            let worth = expected * shape / (1.0 + shape);
            return if total.is_finite() {
                gamma_tails(worth, worth * total / expected)[side]
            } else {
                0.0
            };
        }
        // A small total is best explained by fewer claims than are expected, and a large one by more.
        let ratio =
            if is_upper { (total / expected).max(1.0) } else { (total / expected).min(1.0) };
        let (peak, none) = (expected * ratio.powf(shape / (1.0 + shape)), (-expected).exp());
        if total == 0.0 || expected == 0.0 {
            return if is_upper { 1.0 - none } else { none };
        }
        let ([mut number, step], mut sum) =
            (self.nodes(peak, peak.sqrt()), if is_upper { 0.0 } else { none });
        loop {
            let excess = number - expected;
            let ratio = if 2.0 * number < expected {
                (number / expected).ln()
            } else {
                (excess / expected).ln_1p()
            };
            let log = excess - number * ratio - remainder(number)[0] - LOG_ROOT_TWO_PI;
            let term =
                step * log.exp() / number.sqrt() * gamma_tails(number * shape, total * shape)[side];
            sum += term;
            if term.is_nan() || number > 1e16 || (number > peak && term <= 1e-17 * sum) {
                return sum.min(1.0);
            }
            number += step;
        }
    }
}
