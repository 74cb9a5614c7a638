//! Minimises a quadratic model with its kinks and bounds exactly, by an active-set method.
//!
//! Each variable is either held at a breakpoint, or free on the piece between two. Coordinate
//! descent guesses which, and Cholesky solves on the free variables finish the job.

use super::{Curvature, Limits};
use crate::error::Result;
use crate::numeric::cholesky::Factor;
use crate::numeric::{Double, Triangle};
use crate::runtime::Job;

const MAX_SWEEPS: usize = 300;

pub struct Quadratic<'a> {
    pub point: &'a [f64],
    pub gradient: &'a [f64],
    pub hessian: &'a Triangle<Double>,
    pub limits: &'a [Limits],
}

pub struct Minimum {
    pub point: Vec<f64>,
    pub curvature: Curvature,
    /// How much the factor magnifies errors in the Hessian.
    pub amplification: f64,
}

/// An interval on which a variable's kink term is linear.
#[derive(Clone, Copy)]
pub struct Piece {
    pub low: f64,
    pub high: f64,
    pub derivative: f64,
}

impl Limits {
    /// The piece that a move from `value` enters, upwards or downwards.
    pub fn piece(&self, value: f64, upwards: bool) -> Option<Piece> {
        if (upwards && value >= self.high) || (!upwards && value <= self.low) {
            return None;
        }
        let Self { low, high, kink, sharpness, .. } = *self;
        Some(if sharpness == 0.0 {
            Piece { low, high, derivative: 0.0 }
        } else if value > kink || (value == kink && upwards) {
            Piece { low: low.max(kink), high, derivative: sharpness }
        } else {
            Piece { low, high: high.min(kink), derivative: -sharpness }
        })
    }

    pub fn holds(&self, value: f64) -> bool {
        value <= self.low || value >= self.high || (self.sharpness > 0.0 && value == self.kink)
    }
}

impl Quadratic<'_> {
    /// `None` if the Hessian is not positive definite where it matters.
    pub fn minimise(&self, job: &Job) -> Result<Option<Minimum>> {
        let mut at = self.point.to_vec();
        if self.limits.iter().any(|limits| limits.sharpness > 0.0)
            && !self.sweep_coordinates(&mut at, job)?
        {
            return Ok(None);
        }
        let piece = |(limits, &value): (&Limits, &f64)| {
            limits.piece(value, true).filter(|_| !limits.holds(value))
        };
        let mut pieces: Vec<Option<Piece>> = self.limits.iter().zip(&at).map(piece).collect();
        let mut released = None;
        // Each round holds or frees one variable. Only rounding could make them cycle.
        for _ in 0..20 * at.len() {
            let free: Vec<(usize, Piece)> =
                pieces.iter().enumerate().filter_map(|(j, piece)| Some((j, (*piece)?))).collect();
            let variables: Vec<usize> = free.iter().map(|&(j, _)| j).collect();
            let part = self.hessian.part(&variables);
            let Some(factor) = Factor::positive_definite(&part, job)? else { return Ok(None) };
            let derivatives = self.derivatives(&at);
            let step = factor.solve(
                &free
                    .iter()
                    .map(|&(j, piece)| -derivatives[j] - piece.derivative.into())
                    .collect::<Vec<_>>(),
            );

            let ends = free.iter().zip(&step).filter(|(_, step)| step.hi != 0.0).map(
                |(&(j, piece), step)| {
                    let end = if step.hi > 0.0 { piece.high } else { piece.low };
                    ((end - at[j]) / step.hi, j, end)
                },
            );
            let blocker = ends.filter(|end| end.0 < 1.0).min_by(|a, b| a.0.total_cmp(&b.0));
            let fraction = blocker.map_or(1.0, |end| end.0);
            for (&(j, piece), step) in free.iter().zip(&step) {
                at[j] = (at[j] + fraction * step.hi).clamp(piece.low, piece.high);
            }
            if let Some((_, j, end)) = blocker {
                (at[j], pieces[j]) = (end, None);
                if fraction > 0.0 || released != Some(j) {
                    continue;
                }
            } else if let Some((j, piece)) = self.steepest_held(&at, &pieces) {
                (released, pieces[j]) = (Some(j), Some(piece));
                continue;
            }
            let amplification = factor.amplification(&part.norms());
            let curvature = Curvature { free: variables, factor };
            return Ok(Some(Minimum { point: at, curvature, amplification }));
        }
        Ok(None)
    }

    /// The gradient of the smooth part of the model.
    fn derivatives(&self, at: &[f64]) -> Vec<Double> {
        let step: Vec<Double> =
            at.iter().zip(self.point).map(|(&at, &point)| Double::exact_sum(at, -point)).collect();
        let change = self.hessian.times_double(&step);
        change
            .into_iter()
            .zip(self.gradient)
            .map(|(change, &derivative)| change + derivative.into())
            .collect()
    }

    /// The held variable whose release would gain most, and the piece that it would enter.
    fn steepest_held(&self, at: &[f64], pieces: &[Option<Piece>]) -> Option<(usize, Piece)> {
        let held = || (0..at.len()).filter(|&j| pieces[j].is_none() && !self.limits[j].is_fixed());
        held().next()?;
        let derivatives = self.derivatives(at);
        let gains = held().flat_map(|j| [(j, 1.0), (j, -1.0)]).filter_map(|(j, sign)| {
            let piece = self.limits[j].piece(at[j], sign > 0.0)?;
            let gain = -sign * (derivatives[j].hi + piece.derivative);
            (gain > 1e-10 * piece.derivative.abs())
                .then(|| (gain / self.hessian[(j, j)].hi.abs().sqrt(), j, piece))
        });
        gains.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, j, piece)| (j, piece))
    }

    /// Coordinate descent, until it barely moves. False if the model proves not to be convex.
    fn sweep_coordinates(&self, at: &mut [f64], job: &Job) -> Result<bool> {
        let mut derivatives = self.gradient.to_vec();
        let mut first_change = 0.0;
        for sweep in 0..MAX_SWEEPS {
            let mut change: f64 = 0.0;
            for (j, limits) in
                self.limits.iter().enumerate().filter(|(_, limits)| !limits.is_fixed())
            {
                job.check()?;
                let curvature = self.hessian[(j, j)].hi;
                if curvature <= 0.0 {
                    continue;
                }
                let next = limits.nearest(at[j] - derivatives[j] / curvature, curvature.recip());
                let step = next - std::mem::replace(&mut at[j], next);
                if step != 0.0 {
                    derivatives
                        .iter_mut()
                        .enumerate()
                        .for_each(|(i, derivative)| *derivative += step * self.hessian[(i, j)].hi);
                    change += curvature * step * step;
                }
            }
            if sweep == 0 {
                first_change = change;
            }
            if !change.is_finite() || change > 1e6 * first_change {
                return Ok(false);
            }
            if change <= 1e-12 * first_change {
                break;
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinks_hold_exactly_and_bounds_bind() {
        // Minimise x'Hx / 2 - (4, 1, 9) x + |x1|, with x2 at most 1.
        let entries = [[2.0, 0.5, 0.0], [0.5, 2.0, 0.0], [0.0, 0.0, 3.0]];
        let hessian = &Triangle::from_fn(3, |i, j| entries[i][j].into());
        let open = Limits {
            low: f64::NEG_INFINITY,
            high: f64::INFINITY,
            kink: 0.0,
            sharpness: 0.0,
            reach: 1.0,
        };
        let limits = &[open, Limits { sharpness: 1.0, ..open }, Limits { high: 1.0, ..open }];
        let model = Quadratic { point: &[0.0; 3], gradient: &[-4.0, -1.0, -9.0], hessian, limits };
        let minimum = model.minimise(&Job::sequential()).unwrap().unwrap();
        assert!((minimum.point[0] - 2.0).abs() < 1e-14);
        assert_eq!(minimum.point[1..], [0.0, 1.0]);
        assert_eq!(minimum.curvature.free, [0]);
    }
}
