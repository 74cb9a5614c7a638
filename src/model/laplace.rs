//! Gaussian fits to a posterior, from the minima of a smooth stand-in for it.
//!
//! The posterior's own mode can lie on a bound or a kink, where curvature says nothing of its
//! spread. The stand-in only starts and scales the samplers, so it costs no accuracy.

use faer::Mat;

use super::Model;
use crate::density::Whitening;
use crate::error::{Error, Result};
use crate::likelihood::{Evaluation, Order};
use crate::numeric::norm;
use crate::optimize::{Boundedness, Limits, Objective, newton};
use crate::runtime::Job;

/// In standard deviations.
const TOLERANCE: f64 = 1e-3;
/// Modes nearer than this many standard deviations are one.
const DISTINCT: f64 = 3.0;
/// A mode matters unless its mass is smaller than the largest by this much in logarithm.
const NEGLIGIBLE: f64 = 6.0;

pub struct Mode {
    /// Of all the variables.
    pub point: Vec<f64>,
    /// Of the free variables.
    pub fit: Whitening,
    /// Each free variable's precision, given the others.
    pub precisions: Vec<f64>,
    log_mass: f64,
}

struct Laplace<'a> {
    model: &'a Model<'a>,
    limits: Vec<Limits>,
    min_sigma: f64,
}

impl Model<'_> {
    /// The nearest point that is clear of the bounds.
    pub fn inside(&self, point: &[f64]) -> Vec<f64> {
        self.limits.iter().zip(point).map(|(limits, &value)| limits.inside(value)).collect()
    }

    /// The modes that matter among those found from `starts`, the largest first. The search keeps
    /// any sigma above about `min_sigma`.
    pub fn modes(&self, starts: &[Vec<f64>], min_sigma: f64, job: &Job) -> Result<Vec<Mode>> {
        let open = |limits: &Limits| match limits.is_fixed() {
            true => *limits,
            false => {
                Limits { low: f64::NEG_INFINITY, high: f64::INFINITY, sharpness: 0.0, ..*limits }
            }
        };
        let laplace =
            Laplace { model: self, limits: self.limits.iter().map(open).collect(), min_sigma };
        let mut found = Vec::new();
        for start in starts {
            found.extend(laplace.mode_from(start, job)?);
        }
        found.sort_by(|a, b| b.log_mass.total_cmp(&a.log_mass));
        let least = found.first().ok_or(Error::NotFinite)?.log_mass - NEGLIGIBLE;
        let mut modes: Vec<Mode> = Vec::new();
        for mode in found {
            let apart = |other: &Mode| norm(other.fit.locate(mode.fit.centre())) > DISTINCT;
            if modes.is_empty() || (mode.log_mass > least && modes.iter().all(apart)) {
                modes.push(mode);
            }
        }
        Ok(modes)
    }
}

impl Laplace<'_> {
    fn mode_from(&self, start: &[f64], job: &Job) -> Result<Option<Mode>> {
        let outcome = newton(self, &self.model.inside(start), TOLERANCE, job)?;
        let (free, value) = (self.model.free(), outcome.history[outcome.history.len() - 1]);
        let size = free.len();
        let (cholesky, precisions, log_mass) = if let Some(curvature) = outcome.curvature {
            let (lower, inverse) = (curvature.factor.lower, curvature.factor.inverse);
            let log_volume: f64 = (0..size).map(|k| inverse[(k, k)].ln()).sum();
            let precisions = (0..size).map(|k| lower.row(k).squared_norm_l2()).collect();
            (inverse.transpose().to_owned(), precisions, log_volume - value)
        } else {
            // No minimum was reached. The samplers can still begin from rough scales.
            let rough = self.evaluate(&outcome.point, Order::RoughHessian, job)?.hessian;
            let precisions: Vec<f64> = free.iter().map(|&j| rough[(j, j)].hi.abs()).collect();
            let cholesky =
                Mat::from_fn(size, size, |i, j| f64::from(i == j) / precisions[i].sqrt());
            (cholesky, precisions, f64::MIN)
        };
        let usable = value.is_finite() && cholesky.is_all_finite();
        let fit = Whitening::new(free.iter().map(|&j| outcome.point[j]).collect(), |i, j| {
            cholesky[(i, j)]
        });
        Ok(usable.then_some(Mode { point: outcome.point, fit, precisions, log_mass }))
    }
}

impl Objective for Laplace<'_> {
    fn evaluate(&self, point: &[f64], order: Order, job: &Job) -> Result<Evaluation> {
        let model = self.model;
        let mut found = model.joined_loss(point, order, job)?;
        for j in model.free() {
            found.add_term(j, model.parameters[j].rounded_penalty(point[j]), order);
        }
        if let Some(j) = model.free_sigma() {
            // A joint mode underestimates sigma, as if no coefficients had been fitted.
            let count = model.count();
            let fitted = (model.free_linear().len() as f64).min(count / 2.0);
            let floor = count * (self.min_sigma / model.parameters[j].value(point[j])[0]).powi(2);
            found.add_term(
                j,
                [0.5 * floor - fitted * point[j], -floor - fitted, 2.0 * floor],
                order,
            );
        }
        Ok(found)
    }

    fn limits(&self) -> &[Limits] {
        &self.limits
    }

    fn has_costly_hessian(&self) -> bool {
        self.model.has_costly_hessian()
    }

    fn is_quadratic(&self) -> bool {
        false
    }

    /// Only a proper posterior is approximated.
    fn boundedness(&self, _: &[f64], _: &Job) -> Result<Boundedness> {
        Ok(Boundedness::Finite)
    }
}
