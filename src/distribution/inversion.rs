//! Quantiles by Newton's or Halley's method on the smaller tail's logarithm, within a bracket.
//!
//! The steps are in the logarithms of the distances from the support's finite ends. There the Beta,
//! Gamma and half-t densities are log-concave, so that the method converges from any start.

use super::{Tails, Univariate};

/// Within this share of a tail's probability, one more step leaves an error near its square.
const TOLERANCE: f64 = 1e-8;
/// The same for a step that knows the density's slope, and so leaves the cube.
const HALLEY_TOLERANCE: f64 = 5e-6;
/// After these, every other step halves the bracket, which 64 halvings close.
const TRUSTED_STEPS: usize = 12;
/// Keeps rounding from passing over a count whose probability is exactly the one asked for.
const ALLOWANCE: f64 = 1e-14;
/// From here on, neighbouring counts are not worth telling apart.
const HUGE_COUNT: f64 = 1e15;

pub fn invert(distribution: &impl Univariate, [below, above]: Tails, guess: f64) -> f64 {
    let (is_discrete, [least, most]) = (distribution.is_discrete(), distribution.support());
    let (ends, allowance) = if is_discrete {
        ([least - 1.0, most + 1.0], ALLOWANCE * below)
    } else {
        ([least, most], 0.0)
    };
    let (side, sign, target) =
        if below <= above { (0, 1.0, below - allowance) } else { (1, -1.0, above + allowance) };
    // The distribution function is short of the probability at `low`, and not at `high`.
    let (mut low, mut high, mut x, log_target) = (ends[0], most, guess, target.ln());
    for step in 0.. {
        let (first, last) = match (is_discrete, low) {
            (true, _) => ((low + 1.0).max(low.next_up()), (high - 1.0).min(high.next_down())),
            (false, 0.0) => (f64::MIN_POSITIVE, high.next_down()),
            (false, _) => (low.next_up(), high.next_down()),
        };
        if first > last {
            break;
        }
        if x.is_nan() || (step > TRUSTED_STEPS && step % 2 == 0) {
            x = halfway(low, high);
        }
        x = if is_discrete { x.ceil() } else { x }.clamp(first, last);
        let (tails, log_density) = distribution.tails_and_log_density(x);
        if tails[side].is_nan() {
            return f64::NAN;
        }
        *(if sign * (tails[side] - target) < 0.0 { &mut low } else { &mut high }) = x;
        let log_tail = tails[side].ln();
        let (error, run) = (log_tail - log_target, (log_tail - log_density).exp());
        let is_sound = run > 0.0 && run.is_finite();
        let change = -sign * error * run;
        let curvature =
            distribution.slope(x) - sign / run + 1.0 / (x - ends[0]) - 1.0 / (ends[1] - x);
        let (change, tolerance) = match 0.5 * change * curvature {
            correction @ -0.5..0.5 => (change / (1.0 + correction), HALLEY_TOLERANCE),
            _ => (change, TOLERANCE),
        };
        let next = if is_sound { moved(x, change, ends) } else { f64::NAN };
        let is_close = error.abs().max((change * curvature).abs()) <= tolerance || next == x;
        if is_close && (!is_discrete || x > HUGE_COUNT) {
            let is_inside = (low..=high).contains(&next);
            return if is_inside && !is_discrete { next } else { x };
        }
        let has_overshot =
            !is_discrete && ((next <= low && low > least) || (next >= high && high < most));
        x = if has_overshot { f64::NAN } else { next };
    }
    if low == least && !is_discrete { least } else { high }
}

/// Where a step of `change` from `x` leads on a scale that puts finite `ends` infinitely far away.
fn moved(x: f64, change: f64, [low, high]: [f64; 2]) -> f64 {
    let (left, right) = (x - low, high - x);
    let curvature = left.recip() + right.recip();
    let step = change * curvature;
    if curvature == 0.0 {
        return x + change;
    }
    // The shares of the curvature that are due to each end.
    let [of_low, of_high] = [left, right].map(|gap| (gap * curvature).recip());
    if step.abs() < 0.5 {
        let growth = step.exp_m1();
        x + growth / (curvature * (1.0 + of_high * growth))
    } else if low.is_finite() && (left <= right || step < 0.0) {
        low + left / (of_high + of_low * (-step).exp())
    } else {
        high - right / (of_low + of_high * step.exp())
    }
}

/// With as many floats on each side, so that far ends close in on their order of magnitude first.
fn halfway(low: f64, high: f64) -> f64 {
    let rank = |x: f64| x.abs().to_bits() as i64 * x.signum() as i64;
    let middle = rank(low).midpoint(rank(high));
    f64::from_bits(middle.unsigned_abs()).copysign(middle as f64)
}
