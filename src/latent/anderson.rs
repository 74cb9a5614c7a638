//! Anderson's acceleration of a fixed-point iteration, with a limit on its reach.
//!
//! Recent points show how the plain step `f` changes with the point: its Jacobian `J`, within their
//! span. The jump solves `(1 / reach - J) jump = f`. That is Newton's step if the reach is infinite,
//! and otherwise goes about as far as so many plain steps would.

use std::cmp::Ordering;
use std::collections::VecDeque;

use crate::numeric::{Square, difference, dot_lanes, widest};

const MEMORY: usize = 12;
/// Successive points lie almost on a line, and this keeps their rounding errors out of the jump.
const RIDGE: f64 = 1e-11;

#[pulp::with_simd(dot = widest())]
#[inline(always)]
fn dot_with<S: pulp::Simd>(simd: S, left: &[f64], right: &[f64]) -> f64 {
    dot_lanes(simd, left, right)
}

#[derive(Clone, Default)]
pub struct Anderson {
    /// Newest first, each with its plain step.
    points: VecDeque<[Vec<f64>; 2]>,
}

impl Anderson {
    pub fn remember(&mut self, point: Vec<f64>, next: &[f64]) {
        let step = difference(next, &point);
        self.points.push_front([point, step]);
        self.points.truncate(MEMORY);
    }

    /// The newest point and its plain step.
    pub fn latest(&self) -> &[Vec<f64>; 2] {
        &self.points[0]
    }

    /// From the newest point. What the others do not explain takes a plain step.
    pub fn jump(&self, reach: f64) -> Vec<f64> {
        let ([here, step], others) = (self.latest(), self.points.range(1..));
        let change = |[point, own]: &[Vec<f64>; 2]| -> Vec<f64> {
            let (moves, steps) = (point.iter().zip(here), own.iter().zip(step));
            let rate = reach.recip();
            moves.zip(steps).map(|((x, here), (f, step))| rate * (x - here) - (f - step)).collect()
        };
        let changes = Vec::from_iter(others.clone().map(change));
        let gram = Square::from_fn(changes.len(), |i, j| match i.cmp(&j) {
            Ordering::Less => 0.0,
            Ordering::Equal => (1.0 + RIDGE) * dot(&changes[i], &changes[i]),
            Ordering::Greater => dot(&changes[i], &changes[j]),
        });
        let (Some(root), mut found) = (gram.cholesky(), step.clone()) else { return step.clone() };
        let mut weights = Vec::from_iter(changes.iter().map(|change| dot(change, step)));
        root.solve_lower(&mut weights);
        root.solve_upper(&mut weights);
        for ((weight, change), [point, _]) in weights.iter().zip(&changes).zip(others) {
            let terms = point.iter().zip(here).zip(change);
            for (value, ((x, here), change)) in found.iter_mut().zip(terms) {
                *value += weight * (x - here - change);
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linear_iteration_is_solved_from_one_more_point_than_its_dimensions() {
        let (rates, limit) = ([0.95, 0.6, 0.2], [1.0, -2.0, 3.0]);
        let (mut anderson, mut point) = (Anderson::default(), vec![0.0; 3]);
        for _ in 0..4 {
            let next = Vec::from_iter((0..3).map(|j| limit[j] + rates[j] * (point[j] - limit[j])));
            anderson.remember(std::mem::replace(&mut point, next.clone()), &next);
        }
        let (here, jump) = (&anderson.latest()[0], anderson.jump(f64::INFINITY));
        (0..3).for_each(|j| assert!((here[j] + jump[j] - limit[j]).abs() < 1e-3, "{jump:?}"));
    }
}
