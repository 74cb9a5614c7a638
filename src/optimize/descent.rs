//! Gradient descent, on all rows or on shuffled batches, with Nesterov's momentum.
//!
//! After the first epoch, each batch's gradient is corrected by the same batch's error at the
//! epoch's start (Johnson and Zhang's SVRG). The noise then shrinks with the distance to the
//! minimum, so that batches converge at a constant rate.

use super::newton::rounding_distance;
use super::shuffle::Shuffle;
use super::{Batches, Curvature, Limits, Objective, Outcome, Status, kinks};
use crate::error::Result;
use crate::likelihood::{Evaluation, Order};
use crate::numeric::cholesky::{Factor, PLAIN_AMPLIFICATION};
use crate::numeric::{Double, Triangle, dot, norm};
use crate::runtime::{BLOCK_ROWS, Job};

/// A batch's curvature along its own rows is about `trace / size`. Steps stay this far below that limit.
const NOISE_MARGIN: f64 = 3.0;
/// Epochs of batches before momentum also carries over between them.
const PATIENCE: f64 = 8.0;
const MOST_BATCH_MOMENTUM: f64 = 0.9;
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
    objective: &dyn Objective,
    start: &[f64],
    settings: &Descent,
    job: &Job,
) -> Result<Outcome> {
    job.begin("epochs", settings.max_epochs);
    let limits = objective.limits();
    let mut batches = settings.batch_size.and_then(|size| {
        let source = objective.batches().filter(|source| size < source.rows())?;
        Some(Epochs {
            shuffle: Shuffle::new(source.rows(), size, settings.seed),
            source,
            size,
            indices: Vec::new(),
        })
    });
    let mut walker = Walker { point: start.to_vec(), velocity: vec![0.0; start.len()], limits };
    let exact = if objective.is_quadratic() { Order::RoughHessian } else { Order::Hessian };
    let mut here = objective.evaluate(start, exact, job)?;
    let mut terrain = Terrain::new(&mut here, start, limits, batches.as_ref(), job)?;
    let mut history = vec![here.value + kinks(limits, start)];
    let mut path = if settings.keep_path { vec![start.to_vec()] } else { Vec::new() };
    let automatic = settings.rates.is_none();
    let (mut caution, mut streak) = (1.0, 0);
    let mut last_end = start.to_vec();

    let status = loop {
        let epoch = history.len() - 1;
        let arrived = |terrain: &Terrain, here: &Evaluation| {
            settings.tolerance.is_some_and(|tolerance| {
                terrain.distance(&walker, here) <= tolerance.max(terrain.floor(&walker.point))
            })
        };
        // Curvature changes less and less, so it is measured more and more rarely.
        let due = automatic && (epoch.is_power_of_two() || epoch % 256 == 255);
        if !objective.is_quadratic() && (due || arrived(&terrain, &here)) {
            terrain = Terrain::at(objective, &walker.point, batches.as_ref(), job)?;
        }
        if arrived(&terrain, &here) {
            break Status::Converged;
        }
        if epoch == settings.max_epochs {
            break if settings.tolerance.is_some() { Status::OutOfSteps } else { Status::Finished };
        }

        let chosen = terrain.rates.iter().map(|rate| rate * caution);
        let rates = settings.rates.clone().unwrap_or_else(|| chosen.collect());
        let rising = f64::from(streak) / (f64::from(streak) + 3.0);
        let momentum = settings.momentum.unwrap_or(if automatic {
            terrain.momentum.unwrap_or(rising)
        } else {
            0.0
        });
        let before = walker.point.clone();
        match &mut batches {
            None => walker.step(&here.gradient, &rates, 1.0, momentum),
            Some(batches) => {
                let anchor = (settings.reduce_variance && epoch > 0)
                    .then_some((&before[..], &here.gradient[..]));
                // Without the correction, only falling rates can settle.
                let fade = if automatic && anchor.is_none() {
                    Some(1.0 / (epoch + 1) as f64)
                } else {
                    None
                };
                batches.run(&mut walker, anchor, &rates, fade, momentum, job)?;
            }
        }
        if automatic && settings.momentum.is_none() && settings.reduce_variance && batches.is_some()
        {
            // Noise limits momentum within an epoch. Slow runs also get it from one to the next.
            let carry = (f64::from(streak) - PATIENCE).max(0.0)
                / (f64::from(streak) + 3.0 - PATIENCE).max(1.0);
            walker.carry_on(&mut last_end, carry);
        }
        let there = objective.evaluate(&walker.point, Order::Gradient, job)?;
        let (cost, previous) = (there.value + kinks(limits, &walker.point), history[epoch]);
        let worse = !(cost.is_finite() && cost <= previous + 1e-11 * previous.abs().max(1.0));
        let uphill = walker.uphill(&before, &there.gradient, &rates);
        if automatic && worse {
            // Take the epoch back. If momentum cannot be to blame, the rate is.
            walker.point = before;
            if streak == 0 || (batches.is_some() && f64::from(streak) <= PATIENCE) {
                caution *= 0.5;
            }
            history.push(previous);
        } else if !(cost.is_finite() && cost <= history[0] + BLOW_UP * history[0].abs().max(1.0)) {
            walker.point = before;
            break Status::Diverged;
        } else {
            here = there;
            history.push(cost);
            caution = (caution * 1.02).min(1.0);
        }
        streak += 1;
        if automatic && (worse || (uphill && batches.is_none() && settings.momentum.is_none())) {
            streak = 0;
            walker.velocity.fill(0.0);
        }
        if settings.keep_path {
            path.push(walker.point.clone());
        }
        job.advance(1);
    };

    if !objective.is_quadratic() && status != Status::Converged {
        terrain = Terrain::at(objective, &walker.point, batches.as_ref(), job)?;
    }
    let rose = !automatic
        && status != Status::Converged
        && history[history.len() - 1] > history[0] + history[0].abs();
    let distance = terrain.distance(&walker, &here);
    Ok(Outcome {
        status: if rose { Status::Diverged } else { status },
        step: vec![0.0; start.len()],
        point: walker.point,
        history,
        path,
        distance,
        curvature: terrain.curvature,
    })
}

struct Walker<'a> {
    point: Vec<f64>,
    velocity: Vec<f64>,
    limits: &'a [Limits],
}

impl Walker<'_> {
    /// A plain step, followed by `momentum` times the move from the last plain step's end.
    fn step(&mut self, gradient: &[f64], rates: &[f64], factor: f64, momentum: f64) {
        for (j, limits) in self.limits.iter().enumerate() {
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
    fn carry_on(&mut self, last_end: &mut [f64], momentum: f64) {
        for ((value, last), limits) in self.point.iter_mut().zip(last_end).zip(self.limits) {
            let moved = *value - std::mem::replace(last, *value);
            if !limits.holds(*value) {
                *value = (*value + momentum * moved).clamp(limits.low, limits.high);
            }
        }
    }

    /// The gradient, with kinks and bounds accounted for as a step of these rates would.
    fn slopes(&self, gradient: &[f64], rates: &[f64]) -> Vec<f64> {
        let slope = |(j, limits): (usize, &Limits)| match limits {
            _ if limits.is_smooth() => gradient[j],
            _ if limits.is_fixed() => 0.0,
            _ => {
                (self.point[j] - limits.nearest(self.point[j] - rates[j] * gradient[j], rates[j]))
                    / rates[j]
            }
        };
        self.limits.iter().enumerate().map(slope).collect()
    }

    /// Whether momentum has carried the walk past the lowest point on its way.
    fn uphill(&self, before: &[f64], gradient: &[f64], rates: &[f64]) -> bool {
        let slopes = self.slopes(gradient, rates);
        (0..before.len()).map(|j| slopes[j] * (self.point[j] - before[j])).sum::<f64>() > 0.0
    }
}

/// What one Hessian says about step sizes and distances.
struct Terrain {
    hessian: Triangle<Double>,
    curvature: Option<Curvature>,
    amplification: f64,
    rates: Vec<f64>,
    /// As much as the noise of batches allows. `None` without them.
    momentum: Option<f64>,
}

impl Terrain {
    fn at(
        objective: &dyn Objective,
        point: &[f64],
        batches: Option<&Epochs<'_>>,
        job: &Job,
    ) -> Result<Self> {
        let measure = |order| {
            Self::new(
                &mut objective.evaluate(point, order, job)?,
                point,
                objective.limits(),
                batches,
                job,
            )
        };
        let terrain = measure(Order::Hessian)?;
        if terrain.amplification > PLAIN_AMPLIFICATION {
            measure(Order::PreciseHessian)
        } else {
            Ok(terrain)
        }
    }

    fn new(
        here: &mut Evaluation,
        point: &[f64],
        limits: &[Limits],
        batches: Option<&Epochs<'_>>,
        job: &Job,
    ) -> Result<Self> {
        let hessian = std::mem::replace(&mut here.hessian, Triangle::zeros(0));
        let moving = |j: &usize| !limits[*j].is_fixed();
        let free: Vec<usize> =
            (0..point.len()).filter(moving).filter(|&j| !limits[j].holds(point[j])).collect();
        let part = Triangle::from_fn(free.len(), |i, j| hessian[(free[i], free[j])]);
        let factor = Factor::positive_definite(&part, job)?;
        let amplification =
            factor.as_ref().map_or(1.0, |factor| factor.amplification(&part.norms()));

        // In units that give every variable a curvature of one, the largest eigenvalue sets the rate.
        let norms = hessian.norms();
        let least = 1e-6 * (0..point.len()).filter(moving).map(|j| norms[j]).fold(1e-100, f64::max);
        let units: Vec<f64> = (0..point.len())
            .map(|j| if moving(&j) { norms[j].max(least).recip() } else { 0.0 })
            .collect();
        let steepest = largest_eigenvalue(&hessian, &units, job)?;
        let trace = (0..point.len()).filter(moving).count() as f64;
        let noise = batches.map_or(0.0, |batches| NOISE_MARGIN * trace / batches.size as f64);
        let rate = (steepest + noise).recip();
        Ok(Self {
            rates: units.iter().map(|unit| rate * unit * unit).collect(),
            momentum: batches.map(|_| (1.0 - 2.0 * rate * noise).clamp(0.0, MOST_BATCH_MOMENTUM)),
            curvature: factor.map(|factor| Curvature { free, factor }),
            amplification,
            hessian,
        })
    }

    fn floor(&self, point: &[f64]) -> f64 {
        self.amplification * rounding_distance(point, &self.hessian, 1.0)
    }

    /// The gradient's length under the inverse Hessian: about the distance to the minimum.
    fn distance(&self, walker: &Walker<'_>, here: &Evaluation) -> f64 {
        let slopes = walker.slopes(&here.gradient, &self.rates);
        let alone = norm(slopes.iter().zip(&self.rates).map(|(slope, rate)| slope * rate.sqrt()));
        let Some(Curvature { free, factor }) = &self.curvature else { return 1e3 * alone };
        let free_slopes: Vec<Double> = free.iter().map(|&j| slopes[j].into()).collect();
        norm(factor.solve_lower(&free_slopes).iter().map(|entry| entry.hi)).max(alone)
    }
}

/// The largest size of an eigenvalue of the matrix in the given units, by power iteration.
fn largest_eigenvalue(matrix: &Triangle<Double>, units: &[f64], job: &Job) -> Result<f64> {
    // An irregular start is unlikely to miss the leading direction.
    let mut vector: Vec<f64> = (0..units.len()).map(|j| 1.2 + (j as f64 * 2.4).sin()).collect();
    let mut size = 0.0;
    for _ in 0..40 {
        job.check()?;
        let length = dot(&vector, &vector).sqrt().max(1e-300);
        vector.iter_mut().zip(units).for_each(|(entry, unit)| *entry *= unit / length);
        vector =
            matrix.times(&vector).iter().zip(units).map(|(entry, unit)| entry * unit).collect();
        size = dot(&vector, &vector).sqrt();
    }
    Ok(size.max(1.0))
}

struct Epochs<'a> {
    source: Box<dyn Batches + 'a>,
    shuffle: Shuffle,
    size: usize,
    indices: Vec<usize>,
}

impl Epochs<'_> {
    /// One epoch. `anchor` is a point with its whole gradient. Rates fall to zero from `fade` times theirs.
    fn run(
        &mut self,
        walker: &mut Walker<'_>,
        anchor: Option<(&[f64], &[f64])>,
        rates: &[f64],
        fade: Option<f64>,
        momentum: f64,
        job: &Job,
    ) -> Result<()> {
        let (rows, run) = (self.source.rows(), self.shuffle.run());
        let mut gradient = vec![0.0; rates.len()];
        self.shuffle.reshuffle();
        for start in (0..rows).step_by(self.size) {
            let end = rows.min(start + self.size);
            gradient.fill(0.0);
            for first in (start..end).step_by(BLOCK_ROWS) {
                job.check()?;
                let positions = first..end.min(first + BLOCK_ROWS);
                let ahead = positions.start + BLOCK_ROWS..rows.min(positions.end + BLOCK_ROWS);
                for row in ahead.step_by(run).map(|position| self.shuffle.row(position)) {
                    self.source.fetch(row..row + run);
                }
                self.indices.clear();
                self.indices.extend(positions.map(|position| self.shuffle.row(position)));
                self.source.add_gradient(
                    &self.indices,
                    &walker.point,
                    anchor.map(|anchor| anchor.0),
                    &mut gradient,
                );
            }
            // A short last batch takes a step in proportion, so that every row counts alike.
            let share = (end - start) as f64 / self.size as f64;
            for (j, slope) in gradient.iter_mut().enumerate() {
                *slope = *slope * (rows as f64 / (end - start) as f64)
                    + anchor.map_or(0.0, |anchor| anchor.1[j]);
            }
            let faded = fade.map_or(1.0, |fade| fade * (1.0 - start as f64 / rows as f64).powi(2));
            walker.step(&gradient, rates, share * faded, momentum);
        }
        Ok(())
    }
}
