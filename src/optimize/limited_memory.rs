//! BFGS updates kept as their steps, on top of one factor of a Hessian (Nocedal, 1980).
//!
//! Among many variables, factoring each updated matrix would cost more than the passes do.

use super::Curvature;
use crate::numeric::{Double, dot};

pub struct LimitedMemory {
    first: Curvature,
    /// Each step, the change of the gradient over it, and their inner product.
    updates: Vec<(Vec<f64>, Vec<f64>, f64)>,
}

impl LimitedMemory {
    pub fn new(first: Curvature) -> Self {
        Self { first, updates: Vec::new() }
    }

    pub fn update(&mut self, step: Vec<f64>, change: Vec<f64>) {
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            self.updates.push((step, change, curvature));
        }
    }

    /// The quasi-Newton step. It is zero in the variables that are held.
    pub fn step(&self, gradient: &[f64]) -> Vec<f64> {
        let add = |to: &mut [f64], times: f64, terms: &[f64]| {
            to.iter_mut().zip(terms).for_each(|(value, term)| *value += times * term);
        };
        let (mut rest, mut shares) = (Vec::from_iter(gradient.iter().map(|x| -x)), Vec::new());
        for (step, change, curvature) in self.updates.iter().rev() {
            shares.push(dot(step, &rest) / curvature);
            add(&mut rest, -shares[shares.len() - 1], change);
        }
        let Curvature { free, factor } = &self.first;
        let solved = factor.solve(&free.iter().map(|&j| Double::from(rest[j])).collect::<Vec<_>>());
        let mut found = vec![0.0; gradient.len()];
        free.iter().zip(solved).for_each(|(&j, value)| found[j] = value.hi);
        for ((step, change, curvature), share) in self.updates.iter().zip(shares.iter().rev()) {
            let times = share - dot(change, &found) / curvature;
            add(&mut found, times, step);
        }
        found
    }
}
