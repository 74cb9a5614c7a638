//! Gradient descent, on all rows or on shuffled batches, with Nesterov's momentum.
//!
//! After the first epoch, each batch's gradient is corrected by the same batch's error at the
//! epoch's start (Johnson and Zhang's SVRG). The noise then shrinks with the distance to the
//! minimum, so that batches converge at a constant rate.

use super::epochs::{Anchor, Epochs};
use super::momentum::MomentumState;
use super::preconditioner::Preconditioner;
use super::{Outcome, Status, Summed, kinks};
use crate::error::Result;
use crate::likelihood::{Evaluation, Order};
use crate::runtime::Job;

/// Epochs of batches before momentum also carries over between them.
const PATIENCE: f64 = 8.0;
/// Scales change the curvature, so an epoch moves them by only this share of their reach.
const EPOCH_REACH: f64 = 0.2;
/// A run whose cost has risen by this many times its first size has diverged.
const BLOW_UP: f64 = 1e8;

pub struct Descent {
    pub batch_size: Option<usize>,
    /// What multiplies the gradient of each variable. By default, it comes from the curvature.
    pub rates: Option<Vec<f64>>,
    pub momentum: Option<f64>,
    pub reduce_variance: bool,
    pub max_epochs: usize,
    /// The distance to the minimum, under the Hessian, at which to stop.
    pub tolerance: Option<f64>,
    pub seed: u64,
    pub keep_path: bool,
}

pub fn descend(
    objective: &dyn Summed,
    start: &[f64],
    options: &Descent,
    job: &Job,
) -> Result<Outcome> {
    job.begin("epochs", options.max_epochs);
    let limits = objective.limits();
    let batch_size = options.batch_size.filter(|&size| size < objective.rows());
    let mut batches = batch_size.map(|size| Epochs::new(objective, size, options.seed));
    let mut state = MomentumState::new(start, limits);
    let exact = if objective.is_quadratic() { Order::RoughHessian } else { Order::Hessian };
    let mut here = objective.evaluate(start, exact, job)?;
    let mut preconditioner = Preconditioner::new(&mut here, start, limits, batch_size, job)?;
    let mut history = vec![here.value + kinks(limits, start)];
    let mut path = if options.keep_path { vec![start.to_vec()] } else { Vec::new() };
    let automatic = options.rates.is_none();
    let (mut caution, mut streak) = (1.0, 0);
    let (mut last_end, mut last_measured) = (start.to_vec(), start.to_vec());

    let status = loop {
        let epoch = history.len() - 1;
        if !history[epoch].is_finite() {
            break Status::Diverged;
        }
        let arrived = |preconditioner: &Preconditioner, here: &Evaluation| {
            options.tolerance.is_some_and(|tolerance| {
                preconditioner.distance(&state, here)
                    <= tolerance.max(preconditioner.floor(&state.point))
            })
        };
        // Curvature changes less and less, so it is measured more and more rarely.
        let scheduled = epoch.is_power_of_two() || epoch % 256 == 255;
        let due = automatic && (scheduled || state.has_left(&last_measured, EPOCH_REACH / 2.0));
        if !objective.is_quadratic() && (due || arrived(&preconditioner, &here)) {
            preconditioner = Preconditioner::at(objective, &state.point, batch_size, job)?;
            last_measured.clone_from(&state.point);
        }
        if arrived(&preconditioner, &here) {
            break Status::Converged;
        }
        if epoch == options.max_epochs {
            break if options.tolerance.is_some() { Status::OutOfSteps } else { Status::Finished };
        }

        let chosen = preconditioner.rates.iter().map(|rate| rate * caution);
        let rates = options.rates.clone().unwrap_or_else(|| chosen.collect());
        let rising = f64::from(streak) / (f64::from(streak) + 3.0);
        let momentum = options.momentum.unwrap_or(if automatic {
            preconditioner.momentum.unwrap_or(rising)
        } else {
            0.0
        });
        let before = state.point.clone();
        if automatic {
            state.fence_in(EPOCH_REACH);
        }
        match &mut batches {
            None => state.step(&here.gradient, &rates, 1.0, momentum),
            Some(batches) => {
                let anchor = Anchor { point: &before, gradient: &here.gradient };
                let anchor = (options.reduce_variance && epoch > 0).then_some(anchor);
                // Without the correction, only falling rates can settle.
                let fading = automatic && anchor.is_none();
                // A short last batch takes a step in proportion, so that every row counts alike.
                let step = |gradient: &[f64], gone: f64, share: f64| {
                    let fade = if fading { (1.0 - gone).powi(2) / (epoch + 1) as f64 } else { 1.0 };
                    state.step(gradient, &rates, share * fade, momentum);
                    state.point.clone()
                };
                batches.run(&before, anchor, step, job)?;
            }
        }
        if automatic && options.momentum.is_none() && options.reduce_variance && batches.is_some() {
            // Noise limits momentum within an epoch. Slow runs also get it from one to the next.
            let carry = (f64::from(streak) - PATIENCE).max(0.0)
                / (f64::from(streak) + 3.0 - PATIENCE).max(1.0);
            state.carry_on(&mut last_end, carry);
        }
        let there = objective.evaluate(&state.point, Order::Gradient, job)?;
        let (cost, previous) = (there.value + kinks(limits, &state.point), history[epoch]);
        let worse = !(cost.is_finite() && cost <= previous + 1e-11 * previous.abs().max(1.0));
        let uphill = state.uphill(&before, &there.gradient, &rates);
        if automatic && worse {
            // Take the epoch back. If momentum cannot be to blame, the rate is.
            state.point = before;
            if streak == 0 || (batches.is_some() && f64::from(streak) <= PATIENCE) {
                caution *= 0.5;
            }
            history.push(previous);
        } else if !(cost.is_finite() && cost <= history[0] + BLOW_UP * history[0].abs().max(1.0)) {
            state.point = before;
            break Status::Diverged;
        } else {
            here = there;
            history.push(cost);
            caution = (caution * 1.02).min(1.0);
        }
        streak += 1;
        if automatic && (worse || (uphill && batches.is_none() && options.momentum.is_none())) {
            streak = 0;
            state.velocity.fill(0.0);
        }
        if options.keep_path {
            path.push(state.point.clone());
        }
        job.advance(1);
        job.check()?;
    };

    if !objective.is_quadratic() && status != Status::Converged {
        preconditioner = Preconditioner::at(objective, &state.point, batch_size, job)?;
    }
    let distance = preconditioner.distance(&state, &here);
    Ok(Outcome {
        status,
        step: vec![0.0; start.len()],
        point: state.point,
        history,
        path,
        distance,
        curvature: preconditioner.curvature,
    })
}
