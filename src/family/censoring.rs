//! Responses that are known only to be at least, or at most, their value.
//!
//! The loss of such a row is that of a tail's probability. A continuous family has no trials, so that
//! column says which rows those are: one for an exact value, two for at least, and three for at most.

use std::array::from_fn;

use pulp::Simd;

use super::distributional::{Kernel, Logs, Table, VARIABLES, for_each_lane};
use super::{Family, Given, Values, WIDTH};
use crate::link::{Link, Range, logs_in_lanes};
use crate::loss::{Column, HELD, Held, Observed};
use crate::numeric::{Lanes, arch, packed_index, widest};

const AT_LEAST: f64 = 2.0;
const AT_MOST: f64 = 3.0;
/// Of a difference, in a variable's own scale. It leaves errors near 1e-8 in both derivatives.
const STEP: f64 = 2e-4;

/// For a family in which the linked response is the linear predictor plus a multiple of some noise.
#[derive(Clone, Copy)]
pub struct Latent {
    /// Its inverse is the noise's distribution function.
    pub noise: &'static Link,
    /// The multiple is this power of the first auxiliary.
    pub power: f64,
}

/// One for a row that is at least its response, minus one for at most, and otherwise zero.
pub fn side(code: f64) -> f64 {
    f64::from(code == AT_LEAST) - f64::from(code == AT_MOST)
}

/// Puts the terms of any censored rows in place of those that they would have if they were exact.
/// The family comes with its link, and its number of auxiliaries.
pub(super) fn replace(
    (kernel, link, auxiliaries): (&dyn Kernel, &Link, usize),
    rows: Given<'_>,
    logs: &Logs,
    derivatives: bool,
    table: &mut Table,
) {
    let is_censored = rows.trials.map(|code| side(code) != 0.0);
    if !is_censored.contains(&true) {
        return;
    }
    let tail = match kernel.latent() {
        Some(latent) => by_formula(latent, link.is_identity(), rows, &logs[0]),
        None => {
            let variables = if derivatives { 1 + auxiliaries } else { 0 };
            // The linear predictor's scale is the noise's, which the exact terms show.
            let scale = match link.is_identity() {
                true => logs[0].map(f64::exp),
                false => table.hessian[0].map(|curvature| curvature.abs().max(1.0).sqrt().recip()),
            };
            by_differences(kernel, rows, logs, (is_censored, scale), variables)
        }
    };
    let blend = |to: &mut Values, from: &Values| {
        *to = from_fn(|lane| if is_censored[lane] { from[lane] } else { to[lane] });
    };
    blend(&mut table.loss, &tail.loss);
    if derivatives {
        table.gradient.iter_mut().zip(&tail.gradient).for_each(|(to, from)| blend(to, from));
        table.hessian.iter_mut().zip(&tail.hessian).for_each(|(to, from)| blend(to, from));
    }
}

#[pulp::with_simd(by_formula = arch())]
#[inline(always)]
fn by_formula_with<S: Simd>(
    simd: S,
    latent: Latent,
    is_identity: bool,
    rows: Given<'_>,
    log: &Values,
) -> Table {
    let (Range::Probability { logs, .. }, power) = (latent.noise.range, latent.power) else {
        unreachable!("noise has a distribution function")
    };
    let mut table = Table::default();
    for index in 0..WIDTH / Held::<S>::WIDTH {
        let row = rows.row(simd, index);
        let over = (Lanes::load_group(simd, log, index) * -power).exp();
        let z = (if is_identity { row.y } else { row.y.ln() } - row.predictor) * over;
        let [mut tail, above] = logs_in_lanes(logs, z);
        for (own, above) in tail.iter_mut().zip(above) {
            *own = row.trials.if_equal(AT_LEAST, above, *own);
        }
        let [value, first, second] = tail;
        let bend = second * z + first;
        (-value).store(&mut table.loss, index);
        (first * over).store(&mut table.gradient[0], index);
        (first * z * power).store(&mut table.gradient[1], index);
        (-second * over * over).store(&mut table.hessian[0], index);
        (-bend * over * power).store(&mut table.hessian[packed_index(1, 0)], index);
        (-bend * z).store(&mut table.hessian[packed_index(1, 1)], index);
    }
    table
}

/// The loss of a block, in a family that has a [`Latent`]. It takes whether the link is the identity,
/// and the inverse of the noise's multiple.
#[pulp::with_simd(block_loss = widest())]
#[inline(always)]
pub(super) fn block_loss_with<S: Simd, F: Family>(
    simd: S,
    family: &F,
    observed: &Observed,
    predictor: &Column,
    link: (bool, f64),
) -> f64 {
    if const { F::LATENT.is_none() } {
        unreachable!("only those have tails");
    }
    let (mut sum, (is_identity, over)) = (Lanes::splat(simd, 0.0), link);
    let linked = if is_identity { &observed.y } else { &observed.log_y };
    // Most times are censored only on the right, where the tail may be far quicker.
    let has_left = observed.trials.iter().fold(false, |any, &code| any | (code == AT_MOST));
    for index in observed.groups::<S>() {
        let row = observed.row::<S, HELD>(simd, predictor, index);
        let own = Lanes::load_group(simd, linked, index);
        let noise = (own - row.predictor) * over;
        let [exact, at_least] = family.exact_and_censored(row, own, noise);
        let mut loss = row.trials.if_equal(AT_LEAST, at_least, exact);
        if has_left {
            loss = row.trials.if_equal(AT_MOST, -F::tails(noise)[0], loss);
        }
        sum = sum + (loss * row.weight).unless_zero(row.weight).folded();
    }
    sum.sum()
}

/// The other families' tails have no derivatives by their shapes in closed form. This takes central
/// differences in so many of the variables.
fn by_differences(
    kernel: &dyn Kernel,
    rows: Given<'_>,
    logs: &Logs,
    (is_censored, scale): ([bool; WIDTH], Values),
    variables: usize,
) -> Table {
    let step = |variable: usize, lane: usize| STEP * if variable == 0 { scale[lane] } else { 1.0 };
    let loss_at = |moves: [f64; VARIABLES]| {
        let moved: Logs = from_fn(|j| logs[j].map(|log| log + moves[1 + j] * STEP));
        let mut losses = [0.0; WIDTH];
        for_each_lane(kernel, &moved, is_censored, |family, lane| {
            let (y, predictor) = (rows.y[lane], rows.predictor[lane] + moves[0] * step(0, lane));
            let tail = |is_upper| match is_upper {
                true => family.survival(y, predictor),
                false => family.cdf(y, predictor),
            };
            let is_upper = rows.trials[lane] == AT_LEAST;
            losses[lane] = match tail(is_upper) {
                small @ ..0.99 => -small.ln(),
                _ => -(-tail(!is_upper)).ln_1p(),
            };
        });
        losses.map(|loss| loss.min(f64::INFINITY))
    };
    let along = |pair: [usize; 2]| {
        [1.0, -1.0].map(|sign| loss_at(from_fn(|k| sign * f64::from(pair.contains(&k)))))
    };
    let mut table = Table { loss: loss_at([0.0; VARIABLES]), ..Table::default() };
    let mut bends = [[0.0; WIDTH]; VARIABLES];
    for own in 0..variables {
        let bend = |[above, below]: [Values; 2]| -> Values {
            from_fn(|lane| (above[lane] - table.loss[lane]) + (below[lane] - table.loss[lane]))
        };
        let [above, below] = along([own; 2]);
        table.gradient[own] = from_fn(|lane| (above[lane] - below[lane]) / (2.0 * step(own, lane)));
        bends[own] = bend([above, below]);
        for other in 0..own + 1 {
            let both = if other == own {
                bends[own].map(|one| 4.0 * one)
            } else {
                bend(along([own, other]))
            };
            table.hessian[packed_index(own, other)] = from_fn(|lane| {
                let cross = 0.5 * (both[lane] - bends[own][lane] - bends[other][lane]);
                cross / (step(own, lane) * step(other, lane))
            });
        }
    }
    table
}
