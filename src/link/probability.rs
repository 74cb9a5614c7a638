//! Makes a link of probabilities from one formula on vectors.

use std::marker::PhantomData;

use pulp::Simd;

use crate::loss::Held;
use crate::numeric::{Lanes, arch};

/// The logarithms of a probability and of its complement, each with its first two derivatives.
pub type Logs<T> = [[T; 3]; 2];

pub trait Probability {
    /// They keep their digits in both tails, and are never NaN for a number.
    fn logs<S: Simd, const N: usize>(predictor: Lanes<S, N>) -> Logs<Lanes<S, N>>;

    #[inline(always)]
    fn probability<S: Simd, const N: usize>(predictor: Lanes<S, N>) -> Lanes<S, N> {
        Self::logs(predictor)[0][0].exp()
    }

    #[inline(always)]
    fn slope<S: Simd, const N: usize>(predictor: Lanes<S, N>) -> Lanes<S, N> {
        let [[log, slope, _], _] = Self::logs(predictor);
        log.exp() * slope
    }

    /// For a symmetric link, from those of the likelier and the other outcome at `|predictor|`.
    #[inline(always)]
    fn by_sign<S: Simd, const N: usize>(
        predictor: Lanes<S, N>,
        likely: [Lanes<S, N>; 3],
        unlikely: [Lanes<S, N>; 3],
    ) -> Logs<Lanes<S, N>> {
        let mut logs = [likely, unlikely];
        for (side, [value, first, second]) in logs.iter_mut().zip([unlikely, likely]) {
            for (log, mirrored) in side.iter_mut().zip([value, -first, second]) {
                *log = predictor.if_below(0.0, mirrored, *log);
            }
        }
        logs
    }
}

/// Each of `logs` is as long as `predictors`.
pub fn logs_of<P: Probability>(predictors: &[f64], logs: Logs<&mut [f64]>) {
    write_logs(PhantomData::<P>, predictors, logs);
}

pub fn inverse_of<P: Probability>(values: &mut [f64]) {
    invert(PhantomData::<P>, values, false);
}

pub fn slopes_of<P: Probability>(values: &mut [f64]) {
    invert(PhantomData::<P>, values, true);
}

#[pulp::with_simd(write_logs = arch())]
#[inline(always)]
fn write_logs_with<S: Simd, P: Probability>(
    simd: S,
    _link: PhantomData<P>,
    predictors: &[f64],
    logs: Logs<&mut [f64]>,
) {
    let (mut logs, groups) = (logs, predictors.len() / Held::<S>::WIDTH);
    for index in 0..groups {
        let found = P::logs(Held::load_group(simd, predictors, index));
        for (log, found) in logs.as_flattened_mut().iter_mut().zip(found.as_flattened()) {
            found.store(log, index);
        }
    }
    for (row, &predictor) in predictors.iter().enumerate().skip(groups * Held::<S>::WIDTH) {
        let found = P::logs(Lanes::splat(simd, predictor));
        for (log, found) in logs.as_flattened_mut().iter_mut().zip(found.as_flattened()) {
            log[row] = found.values()[0];
        }
    }
}

#[pulp::with_simd(invert = arch())]
#[inline(always)]
fn invert_with<S: Simd, P: Probability>(
    simd: S,
    _link: PhantomData<P>,
    values: &mut [f64],
    of_slopes: bool,
) {
    let groups = values.len() / Held::<S>::WIDTH;
    for index in 0..groups {
        let own = Held::load_group(simd, values, index);
        if of_slopes { P::slope(own) } else { P::probability(own) }.store(values, index);
    }
    for value in &mut values[groups * Held::<S>::WIDTH..] {
        let own = Lanes::splat(simd, *value);
        *value = if of_slopes { P::slope(own) } else { P::probability(own) }.values()[0];
    }
}
