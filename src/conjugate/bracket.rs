//! The safeguard of Newton's method for the root of a rising function.

/// Enough to cross float64's range tenfold at a step, or to halve it down to rounding.
pub const MAX_STEPS: usize = 400;
/// After this many steps, every other one halves the bracket.
const TRUSTED_STEPS: usize = 8;

#[derive(Clone, Copy)]
pub struct Bracket {
    low: f64,
    high: f64,
    steps: usize,
}

impl Bracket {
    pub fn new(low: f64, high: f64) -> Self {
        Self { low, high, steps: 0 }
    }

    /// The point to try after `x`, where the function is `excess` and Newton would take `step`.
    pub fn next(&mut self, x: f64, excess: f64, step: f64) -> f64 {
        *(if excess < 0.0 { &mut self.low } else { &mut self.high }) = x;
        self.steps += 1;
        let (middle, reach) = (0.5 * (self.low + self.high), 10.0 * (1.0 + x.abs()));
        let slow = middle.is_finite() && self.steps > TRUSTED_STEPS && self.steps.is_multiple_of(2);
        if !slow && step.abs() < reach && (self.low..=self.high).contains(&(x + step)) {
            x + step
        } else if middle.is_finite() {
            middle
        } else {
            x + reach.copysign(middle)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_rescues_a_start_from_which_newton_diverges() {
        let (mut bracket, mut x) = (Bracket::new(f64::NEG_INFINITY, f64::INFINITY), -500.0_f64);
        for _ in 0..60 {
            let excess = (x - 3.0).atan();
            x = bracket.next(x, excess, -excess * (1.0 + (x - 3.0).powi(2)));
            if (x - 3.0).abs() < 1e-12 {
                return;
            }
        }
        panic!("it stopped at {x}");
    }
}
