//! Newton's method, safeguarded by damping and a line search.
//!
//! Where a Hessian costs much more than a gradient, BFGS updates of the first one go first. Only an
//! exact Hessian can end the search.

use super::limited_memory::LimitedMemory;
use super::quadratic::{Minimum, Quadratic};
use super::{Boundedness, Limits, Objective, Outcome, Status, kink_change, kinks};
use crate::error::Result;
use crate::likelihood::{Evaluation, Order};
use crate::numeric::cholesky::PLAIN_AMPLIFICATION;
use crate::numeric::{Double, Triangle, difference, dot, norm};
use crate::runtime::Job;

const MAX_STEPS: usize = 200;
const MAX_ROUGH_STEPS: usize = 12;
/// Up to this many, an exact first Hessian costs less than the steps that it saves.
const FEW_VARIABLES: usize = 40;
/// Beyond this many, the updates are kept as their steps, which makes more of them worth taking.
const MANY_VARIABLES: usize = 100;
/// After so many steps that do not shrink, a search can get no closer.
pub const MAX_IDLE_STEPS: usize = 3;
/// How many tolerances from the minimum a search may end, once it can get no closer.
pub const ROUNDING_ALLOWANCE: f64 = 100.0;
/// Long steps that are shorter than this under the Hessian, so many times running, lead to infinity.
const DRIFT: f64 = 1e-4;
const MAX_DRIFTS: usize = 4;
pub const MAX_TRIALS: usize = 60;
/// Multiples of the rough Hessian, added in turn until the sum is positive definite.
const DAMPING: [f64; 10] = [1e-8, 1e-5, 1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e4, 1e8];
/// Up to this, damping only settles directions in which the function is flat.
const SLIGHT_DAMPING: f64 = 1e-5;
/// The share of the predicted decrease that a step must achieve.
pub const ARMIJO: f64 = 1e-4;

/// Searches from `start` until a step is shorter than `tolerance` under the Hessian, and takes it.
pub fn newton(
    objective: &dyn Objective,
    start: &[f64],
    tolerance: f64,
    job: &Job,
) -> Result<Outcome> {
    job.begin("Newton steps", 0);
    let costly = objective.has_costly_hessian();
    let order =
        if costly && start.len() > FEW_VARIABLES { Order::RoughHessian } else { Order::Hessian };
    let here = objective.evaluate(start, order, job)?;
    let history = vec![here.value + kinks(objective.limits(), start)];
    let mut search = Search { objective, job, point: start.to_vec(), here, order, history };
    if costly {
        search.approach(tolerance)?;
    }
    search.finish(tolerance)
}

struct Search<'a> {
    objective: &'a dyn Objective,
    job: &'a Job,
    point: Vec<f64>,
    here: Evaluation,
    /// What `here.hessian` is.
    order: Order,
    history: Vec<f64>,
}

struct Proposal {
    minimum: Minimum,
    step: Vec<f64>,
    distance: f64,
    damping: f64,
}

impl Search<'_> {
    fn reevaluate(&mut self, order: Order) -> Result<()> {
        self.here.hessian = Triangle::zeros(0);
        (self.here, self.order) = (self.objective.evaluate(&self.point, order, self.job)?, order);
        Ok(())
    }

    /// Quasi-Newton steps, while they make good progress. It leaves an exact Hessian.
    fn approach(&mut self, tolerance: f64) -> Result<()> {
        let mut last_distance = f64::INFINITY;
        // Hoping for too much from the next step would cost a second exact Hessian.
        let best_rate = if self.order == Order::Hessian { 0.01 } else { 0.05 };
        let is_large = self.point.len() > MANY_VARIABLES
            && self.objective.limits().iter().all(Limits::is_smooth_or_fixed);
        let most = if is_large { 2 * MAX_ROUGH_STEPS } else { MAX_ROUGH_STEPS };
        let mut memory: Option<LimitedMemory> = None;
        for count in 1..=most {
            let (end, step, distance) = if let Some(memory) = &memory {
                let step = memory.step(&self.here.gradient);
                let distance = (-dot(&step, &self.here.gradient)).sqrt();
                (self.point.iter().zip(&step).map(|(x, step)| x + step).collect(), step, distance)
            } else {
                let Some(found) = self.propose_under(&self.here.hessian, 0.0)? else { break };
                memory = is_large.then(|| LimitedMemory::new(found.minimum.curvature));
                (found.minimum.point, found.step, found.distance)
            };
            let rate = distance / last_distance;
            // If the next step should be the last, its evaluation may as well be the exact one.
            let last = count == most
                || (count > 1 && distance * rate.max(best_rate) < 0.5 * tolerance)
                || (count > most / 4 && rate > 0.5);
            let order = if last { Order::Hessian } else { Order::Gradient };
            let (start, derivatives) = (self.point.clone(), self.here.gradient.clone());
            let mut hessian = std::mem::replace(&mut self.here.hessian, Triangle::zeros(0));
            if !self.advance(&end, &step, order)? {
                break;
            }
            if last {
                return Ok(());
            }
            let (step, change) =
                (difference(&self.point, &start), difference(&self.here.gradient, &derivatives));
            match &mut memory {
                Some(memory) => memory.update(step, change),
                None => {
                    update_bfgs(&mut hessian, &step, &change);
                    self.here.hessian = hessian;
                }
            }
            last_distance = distance;
        }
        self.reevaluate(Order::Hessian)
    }

    fn finish(mut self, tolerance: f64) -> Result<Outcome> {
        let (mut last_distance, mut arrived) = (f64::INFINITY, false);
        let (mut shortest, mut idle, mut drifts) = (f64::INFINITY, 0, 0);
        for count in 1..=MAX_STEPS {
            let Some(proposal) = self.propose()? else {
                return Ok(self.outcome(Status::Stalled, None));
            };
            let floor = 8.0 * granularity(&self.point, &self.here.hessian);
            // Ill-conditioning can raise that floor. Steps that have stopped shrinking show it.
            idle = if proposal.distance > 0.9 * shortest { idle + 1 } else { 0 };
            shortest = shortest.min(proposal.distance);
            let allowance = if idle >= MAX_IDLE_STEPS { ROUNDING_ALLOWANCE } else { 1.0 };
            let close = proposal.distance <= allowance * tolerance.max(floor)
                && proposal.damping <= SLIGHT_DAMPING;
            // Near a minimum the steps shrink quickly. Towards infinity they do not.
            let slow = count > 3 && proposal.distance > 0.3 * last_distance;
            let boundedness = if close || slow {
                self.objective.boundedness(&proposal.step, self.job)?
            } else {
                Boundedness::Unknown
            };
            if let Boundedness::Unbounded { complete } = boundedness {
                return Ok(self.outcome(Status::Unbounded { complete }, Some(proposal)));
            }
            let is_drift = boundedness == Boundedness::Moving && proposal.distance < DRIFT;
            drifts = if is_drift { drifts + 1 } else { 0 };
            if drifts > MAX_DRIFTS {
                return Ok(self.outcome(Status::Unbounded { complete: false }, Some(proposal)));
            }
            if close && boundedness == Boundedness::Finite {
                // The Hessian gives the standard errors, so a cheap one is renewed at the very end.
                let renew =
                    !std::mem::replace(&mut arrived, true) && !self.objective.has_costly_hessian();
                if renew
                    && proposal.distance > floor.max(1e-4 * tolerance)
                    && self.advance(&proposal.minimum.point, &proposal.step, self.order)?
                {
                    continue;
                }
                self.point.clone_from(&proposal.minimum.point);
                return Ok(self.outcome(Status::Converged, Some(proposal)));
            }
            if !self.advance(&proposal.minimum.point, &proposal.step, self.order)? {
                if idle >= MAX_IDLE_STEPS {
                    return Ok(self.outcome(Status::Stalled, Some(proposal)));
                }
                idle = MAX_IDLE_STEPS;
            }
            last_distance = proposal.distance;
        }
        Ok(self.outcome(Status::OutOfSteps, None))
    }

    fn outcome(self, status: Status, proposal: Option<Proposal>) -> Outcome {
        let (step, distance, curvature) = match proposal {
            Some(found) => (
                found.step,
                found.distance,
                (found.damping == 0.0).then_some(found.minimum.curvature),
            ),
            None => (vec![0.0; self.point.len()], f64::INFINITY, None),
        };
        Outcome {
            status,
            point: self.point,
            history: self.history,
            path: Vec::new(),
            step,
            distance,
            curvature,
        }
    }

    /// The Newton step, with as much precision and as little damping as it takes.
    fn propose(&mut self) -> Result<Option<Proposal>> {
        let mut proposal = self.propose_under(&self.here.hessian, 0.0)?;
        if proposal.is_none() {
            let mut rough =
                self.objective.evaluate(&self.point, Order::RoughHessian, self.job)?.hessian;
            let largest = rough.norms().into_iter().fold(0.0, f64::max).powi(2);
            for j in 0..rough.size() {
                // The rough Hessian is itself singular when columns repeat, or outnumber the rows.
                let diagonal = rough[(j, j)].hi.abs().max(self.here.hessian[(j, j)].hi.abs());
                rough[(j, j)] += (1e-4 * if diagonal > 0.0 { diagonal } else { largest }).into();
            }
            for damping in DAMPING {
                proposal = self.propose_under(
                    &rough.map(|entry| entry * damping).plus(&self.here.hessian),
                    damping,
                )?;
                if proposal.is_some() {
                    break;
                }
            }
        }
        let doubtful = |found: &Proposal| {
            found.damping <= SLIGHT_DAMPING && found.minimum.amplification > PLAIN_AMPLIFICATION
        };
        if self.order == Order::Hessian && proposal.as_ref().is_some_and(doubtful) {
            self.reevaluate(Order::PreciseHessian)?;
            return self.propose();
        }
        Ok(proposal)
    }

    fn propose_under(&self, hessian: &Triangle<Double>, damping: f64) -> Result<Option<Proposal>> {
        let model = Quadratic {
            point: &self.point,
            gradient: &self.here.gradient,
            hessian,
            limits: self.objective.limits(),
        };
        let proposal = model.minimise(self.job)?.map(|minimum| {
            let step = difference(&minimum.point, &self.point);
            // NaN if the step runs along negative curvature, which held variables can hide.
            let distance = dot(&step, &hessian.times(&step)).sqrt();
            Proposal { minimum, step, distance, damping }
        });
        Ok(proposal.filter(|proposal| proposal.distance.is_finite()))
    }

    /// Moves along the step to `end`, as far as the function keeps its promise. False if it never does.
    fn advance(&mut self, end: &[f64], step: &[f64], order: Order) -> Result<bool> {
        let limits = self.objective.limits();
        let derivative = dot(&self.here.gradient, step);
        let promised = derivative + kink_change(limits, &self.point, end);
        let size = self.here.value.abs();
        let noise =
            1e-11 * size + 16.0 * granularity(&self.point, &self.here.hessian) * size.sqrt();
        let mut fraction = limits
            .iter()
            .zip(step)
            .map(|(limits, step)| limits.reach / step.abs())
            .fold(1.0, f64::min);
        for attempt in 0..MAX_TRIALS {
            // The whole step ends exactly on any kinks and bounds.
            let mut trial = end.to_vec();
            if fraction < 1.0 {
                trial = self
                    .point
                    .iter()
                    .zip(step)
                    .map(|(value, step)| value + fraction * step)
                    .collect();
            }
            if trial == self.point {
                break;
            }
            // The whole step nearly always succeeds, so only it pays for a Hessian in advance.
            let tried = if attempt == 0 { order } else { Order::Gradient };
            let there = self.objective.evaluate(&trial, tried, self.job)?;
            let mut change = there.value - self.here.value;
            if change.abs() <= noise {
                // The values differ by little more than their rounding. The gradients still tell.
                change = 0.5 * fraction * (derivative + dot(&there.gradient, step));
            }
            change += kink_change(limits, &self.point, &trial);
            if change.is_finite() && change <= ARMIJO * fraction * promised && promised < 0.0 {
                self.history.push(there.value + kinks(limits, &trial));
                (self.point, self.here, self.order) = (trial, there, order);
                if tried != order {
                    self.reevaluate(order)?;
                }
                self.job.advance(1);
                return Ok(true);
            }
            fraction = backtrack(fraction, promised, change);
        }
        Ok(false)
    }
}

/// The next fraction of a step to try, after one that made this `change`. The whole step `promised`
/// a change too. It is the minimum of the parabola through those, within bounds. NaN gives a tenth.
pub fn backtrack(fraction: f64, promised: f64, change: f64) -> f64 {
    let ideal = 0.5 * fraction * promised / (fraction * promised - change);
    fraction * if ideal > 0.1 { ideal.min(0.5) } else { 0.1 }
}

/// The distance, under the Hessian, between neighbouring floating-point values of `point`.
pub(super) fn granularity(point: &[f64], hessian: &Triangle<Double>) -> f64 {
    f64::EPSILON * norm(point.iter().zip(hessian.norms()).map(|(value, norm)| value * norm))
}

/// Makes `hessian` map `step` to `change`, after scaling it to their curvature.
fn update_bfgs(hessian: &mut Triangle<Double>, step: &[f64], change: &[f64]) {
    let expected = hessian.times(step);
    let (assumed, observed) = (dot(step, &expected), dot(step, change));
    if assumed > 0.0 && observed > 0.0 {
        let scale = (observed / assumed).sqrt().min(1.0);
        *hessian = Triangle::from_fn(step.len(), |i, j| {
            let removed = hessian[(i, j)] - (expected[i] * expected[j] / assumed).into();
            removed * scale + (change[i] * change[j] / observed).into()
        });
    }
}
