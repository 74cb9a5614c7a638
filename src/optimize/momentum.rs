//! The point that gradient descent moves, with its momentum.

use super::Limits;

pub struct MomentumState<'a> {
    pub point: Vec<f64>,
    pub velocity: Vec<f64>,
    pub limits: &'a [Limits],
    /// Where the point may go for now, within the limits.
    fences: Vec<Limits>,
}

impl<'a> MomentumState<'a> {
    pub fn new(start: &[f64], limits: &'a [Limits]) -> Self {
        Self {
            point: start.to_vec(),
            velocity: vec![0.0; start.len()],
            limits,
            fences: limits.to_vec(),
        }
    }

    /// Keeps the coming steps within a share of each variable's reach from here.
    pub fn fence_in(&mut self, share: f64) {
        for ((fence, limits), value) in self.fences.iter_mut().zip(self.limits).zip(&self.point) {
            fence.low = limits.low.max(value - share * limits.reach);
            fence.high = limits.high.min(value + share * limits.reach);
        }
    }

    /// Whether some variable is over a share of its reach from `earlier`.
    pub fn has_left(&self, earlier: &[f64], share: f64) -> bool {
        (0..earlier.len())
            .any(|j| (self.point[j] - earlier[j]).abs() > share * self.limits[j].reach)
    }

    /// A plain step, followed by `momentum` times the move from the last plain step's end.
    pub fn step(&mut self, gradient: &[f64], rates: &[f64], factor: f64, momentum: f64) {
        for (j, limits) in self.fences.iter().enumerate() {
            let rate = rates[j] * factor;
            let plain = limits.nearest(self.point[j] - rate * gradient[j], rate);
            let moved = plain - self.point[j] + self.velocity[j];
            let held = limits.sharpness > 0.0 && plain == limits.kink;
            self.point[j] = if held {
                plain
            } else {
                (plain + momentum * moved).clamp(limits.low, limits.high)
            };
            self.velocity[j] = self.point[j] - plain;
        }
    }

    /// Moves on by `momentum` times the way from `last_end`, which becomes the present point.
    pub fn carry_on(&mut self, last_end: &mut [f64], momentum: f64) {
        for ((value, last), limits) in self.point.iter_mut().zip(last_end).zip(&self.fences) {
            let moved = *value - std::mem::replace(last, *value);
            if !limits.holds(*value) {
                *value = (*value + momentum * moved).clamp(limits.low, limits.high);
            }
        }
    }

    /// The gradient, with kinks and bounds accounted for as a step of these rates would.
    pub fn derivatives(&self, gradient: &[f64], rates: &[f64]) -> Vec<f64> {
        let derivative = |(j, limits): (usize, &Limits)| match limits {
            _ if limits.is_smooth() => gradient[j],
            _ if limits.is_fixed() => 0.0,
            _ => {
                (self.point[j] - limits.nearest(self.point[j] - rates[j] * gradient[j], rates[j]))
                    / rates[j]
            }
        };
        self.limits.iter().enumerate().map(derivative).collect()
    }

    /// Whether momentum has carried the point past the lowest point on its way.
    pub fn uphill(&self, before: &[f64], gradient: &[f64], rates: &[f64]) -> bool {
        let derivatives = self.derivatives(gradient, rates);
        (0..before.len()).map(|j| derivatives[j] * (self.point[j] - before[j])).sum::<f64>() > 0.0
    }
}
